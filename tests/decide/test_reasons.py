"""The verdict's sentences, and the harm that must keep them from saying "Ship"."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.helpers import run_frame

START = pd.Timestamp("2026-03-02")
RATE = {"type": "conversion", "conversions": "k"}


def shop(metrics, amounts, tables=None, **keys):
    """Each of 400 visitors orders once a week. `amounts` is what B adds in each week."""
    random = np.random.default_rng(0)
    seen = pd.DataFrame({"visitor_id": range(400), "arm": list("AB") * 200, "at": START})
    orders = [
        {"visitor_id": visitor, "at": str(START + pd.Timedelta(days=7 * week + 6))}
        | {"amount": random.normal(20, 3) + extra * (visitor % 2)}
        for visitor in range(400)
        for week, extra in enumerate(amounts)
    ]
    tables = {"orders": {"rows": orders, "time": "at"}} | (tables or {})
    return run_frame(seen, metrics, {"unit": "visitor_id", "time": "at"}, tables=tables, **keys)


REVENUE = {"type": "mean", "table": "orders", "value": "amount", "title": "Revenue"}


def test_a_metric_is_named_with_its_cap_unit_and_window():
    reason = shop({"m": REVENUE | {"window": "7d", "cap": 30}}, [3]).recommendation.reasons[0]
    assert reason.startswith("Ship B. It raises capped revenue per visitor over 7 days by 1")


@pytest.mark.parametrize(
    ("amounts", "finding"), [([4, 0], "fades"), ([0, 4], "grows"), ([2, 2], "unclear")]
)
def test_a_winning_effect_that_fades_says_so(amounts, finding):
    result = shop({"m": REVENUE | {"window": "14d", "periods": "7d"}}, amounts)
    metric, advice = result.metrics["m"], result.recommendation
    effects = [period.comparisons["B"].effect for period in metric.periods]
    assert effects == pytest.approx(amounts, abs=0.9)
    assert metric.trend["B"].change == pytest.approx(effects[1] - effects[0])
    assert (advice.verdict, metric.trend["B"].finding) == ("ship", finding)
    assert any("fades" in reason for reason in advice.reasons) == (finding == "fades")


@pytest.mark.parametrize("margin", [{}, {"margin": "5%"}])
def test_an_empty_guardrail_table_neither_stalls_a_plan_nor_blocks_a_ship(folder, margin):
    (folder / "refunds.csv").write_text("visitor_id,at\n")
    guardrail = {"type": "conversion", "table": "refunds", "window": "7d", "role": "guardrail"}
    result = shop(
        {"m": REVENUE | {"window": "7d"}, "refunded": guardrail | {"better": "lower"} | margin},
        [3, 3],
        {"refunds": {"path": "refunds.csv", "time": "at"}},
        plan={"start": "2026-03-02", "end": "2026-03-02"},
    )
    assert result.progress.complete and result.recommendation.verdict == "ship"
    assert "finds no row of refunds" in result.recommendation.reasons[-1]


@pytest.mark.parametrize(("whales", "verdict"), [(40, "inconclusive"), (0, "ship")])
def test_a_capped_win_does_not_ship_against_an_uncapped_loss(whales, verdict):
    frame = pd.DataFrame({"arm": ["A"] * 4000 + ["B"] * 4000, "x": 0})
    frame.loc[:399, "x"], frame.loc[4000:4549, "x"] = 40, 40
    frame.loc[1000 : 999 + whales, "x"] = 3000
    advice = run_frame(frame, {"x": {"type": "mean", "cap": 50}}).recommendation
    assert advice.verdict == verdict and "raises capped x" in advice.reasons[0]


def test_a_correction_does_not_let_a_win_ship_past_a_loss():
    frame = pd.DataFrame({"arm": ["A", "B"], "n": 10_000, "k": 1000})
    frame["up"], frame["down"] = [1000, 1200], [1000, 900]
    metrics = {name: RATE | {"conversions": name} for name in ("up", "down")}
    metrics |= {f"same_{index}": RATE for index in range(6)}
    advice = run_frame(frame, metrics, {"count": "n"}).recommendation
    assert advice.verdict == "inconclusive" and "harm to down is not ruled out" in advice.reasons[0]


def test_an_inconclusive_result_says_how_many_units_and_days_it_would_take():
    frame = pd.DataFrame({"arm": list("AB") * 10, "n": 200, "k": [20, 21] * 10})
    frame["day"] = START + pd.to_timedelta(frame.index // 2, "D")
    result = run_frame(frame, {"m": RATE | {"mde": "10%"}}, {"count": "n", "time": "day"})
    reasons = result.recommendation.reasons
    # 4 (1.96 + 0.84)² p (1 - p) / 0.01² units, at p = 0.1025 and 400 a day.
    assert "10% in m takes about 29,000 units, or 73 days" in reasons[-1]
    assert not re.search(r"`|mde|\de-\d", " ".join(reasons))


def test_a_funnels_steps_are_over_all_units():
    steps = {"ordered": "amount > 0", "large": "amount > 1000"}
    funnel = {"type": "funnel", "table": "orders", "window": "7d", "steps": steps}
    result = shop({"m": REVENUE | {"window": "7d", "role": "primary"}, "path": funnel}, [0])
    groups = [step.groups["B"] for step in result.metrics["path"].steps.values()]
    assert [(group.n, group.value) for group in groups] == [(200, 1), (200, 0)]
    assert result.recommendation.verdict == "inconclusive"
