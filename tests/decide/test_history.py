"""What earlier looks showed, and what an early look may not yet conclude."""

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.helpers import run_frame, write

RATE = {"type": "conversion", "conversions": "k", "role": "primary"}
PLAN = {"start": "2026-03-02", "units": 56_000}


def run(conversions, metrics=None, plan=PLAN, kept=500):
    """From each treatment's conversions day by day, where A has 100 of 1,000, and keeps 500."""
    days = len(conversions["B"])
    rows = [
        {"day": pd.Timestamp("2026-03-02") + pd.Timedelta(days=day), "arm": arm, "n": 1000}
        | {"k": count, "kept": 500 if arm == "A" else kept}
        for arm, counts in ({"A": [100] * days} | conversions).items()
        for day, count in enumerate(counts)
    ]
    data = {"count": "n", "time": "day"}
    return run_frame(pd.DataFrame(rows), {"m": RATE} | (metrics or {}), data, plan=plan)


@pytest.mark.parametrize("plan", [PLAN, {"start": "2026-03-02", "end": "2026-03-29"}])
def test_harm_stands_from_the_day_that_it_was_first_reported(plan):
    counts = [70] * 10 + [160] * 5
    verdicts = [
        run({"B": counts[:days]}, plan=plan).recommendation.verdict for days in range(1, 11)
    ]
    first = f"2026-03-{2 + verdicts.index('do_not_ship'):02}"
    later = run({"B": counts}, plan=plan)
    comparison = later.metrics["m"].comparisons["B"]
    assert (comparison.effect, comparison.harm_since) == (0, first)
    assert (
        later.recommendation.verdict == "do_not_ship" and first in later.recommendation.reasons[0]
    )


def test_a_dip_that_crossed_no_bound_is_forgotten():
    assert run({"B": [80] * 4 + [110] * 8}).recommendation.verdict == "keep_running"


def test_harm_to_a_quantile_stands_through_the_last_report(cli):
    frame = pd.DataFrame(
        {"arm": list("AB") * 1500, "x": np.random.default_rng(0).normal(9, 1, 3000)}
    )
    frame["day"] = np.where(frame.index < 1500, "2026-03-02", "2026-03-03")
    frame["x"] += (frame.arm == "B") * np.where(frame.index < 1500, -1, 1)
    frame.to_csv("d.csv", index=False)
    spec = {
        "data": {"path": "d.csv", "variant": "arm", "time": "day"},
        "variants": {"control": "A"},
    }
    spec |= {
        "plan": {"start": "2026-03-02"},
        "metrics": {"x": {"type": "quantile", "quantile": 0.5}},
    }
    write("t.yaml", yaml.safe_dump(spec))
    cli("run", "t.yaml", "--as-of", "2026-03-02")
    assert "on 2026-03-02. That stands" in " ".join(cli("run", "t.yaml")[1].split())


def test_a_ship_that_has_lapsed_says_so():
    advice = run({"B": [140] * 7 + [60] * 5}).recommendation
    assert advice.verdict == "keep_running"
    assert any("On 2026-03-08" in reason and "lapsed" in reason for reason in advice.reasons)


@pytest.mark.parametrize("role", ["guardrail", "primary"])
@pytest.mark.parametrize(
    ("days", "kept", "verdict"),
    [(9, 490, "keep_running"), (9, 500, "keep_running"), (9, 520, "ship"), (19, 500, "ship")],
)
def test_an_early_win_waits_until_a_second_metric_is_known_well_enough(role, days, kept, verdict):
    second = {"kept": RATE | {"conversions": "kept", "role": role}}
    assert run({"B": [135] * days}, second, kept=kept).recommendation.verdict == verdict


def test_one_harmful_variant_of_several_is_stopped():
    advice = run({"B": [101] * 8, "C": [50] * 8}).recommendation
    assert advice.by_variant == {"B": "keep_running", "C": "do_not_ship"}
    assert advice.reasons[0].startswith("Stop C. It lowers the m rate by 50%")
    assert advice.reasons[1].startswith("Keep the others running.")


def test_units_that_come_early_do_not_cut_min_days_short():
    plan = PLAN | {"units": 4000, "min_days": 14}
    # One look at these three days would find harm, at z = 2.7.
    assert run({"B": [80] * 3}, plan=plan).recommendation.verdict == "keep_running"
    assert run({"B": [130] * 13}, plan=plan).recommendation.verdict == "keep_running"
    assert run({"B": [130] * 14}, plan=plan).recommendation.verdict == "ship"
