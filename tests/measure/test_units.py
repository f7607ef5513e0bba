import numpy as np
import pandas as pd
import pytest

import abtest
from abtest.engines import repeats
from tests.helpers import refusal, run_frame


def rows(header, *lines):
    return [dict(zip(header.split(), line.split(), strict=True)) for line in lines]


EXPOSURES = rows("id arm at", *(f"{it} {'AB'[it % 2]} 2026-03-28T12:00" for it in range(1, 5)))


def joined(orders, metric, exposures=EXPOSURES, **keys):
    return {
        "data": {"rows": exposures, "unit": "id", "variant": "arm", "time": "at"},
        "tables": {"orders": {"rows": orders, "time": "at"}},
        "variants": {"control": "A"},
        "metrics": {"m": {"table": "orders", **metric}},
        **keys,
    }


def values(result):
    return [group.value for group in result.metrics["m"].groups.values()]


def test_a_repeated_unit_is_never_counted_twice():
    frame = pd.DataFrame({"id": [1, 1, 2, 3, 4], "arm": list("AAABB"), "m": [1, 1, 0, 0, 1]})
    assert run_frame(frame, {"m": {"type": "conversion"}}, {"unit": "id"}).units == {"A": 2, "B": 2}
    with pytest.raises(abtest.AbtestError, match="per_unit"):
        run_frame(frame, {"m": {"type": "mean"}}, {"unit": "id"})


@pytest.mark.parametrize("spread", [1, -(10**14), "text"])
@pytest.mark.parametrize("repeat", [False, True])
def test_one_repeat_is_found_among_serial_sparse_and_text_ids(spread, repeat, monkeypatch):
    answers, has_repeats = [], repeats.has_repeats

    def recorded(*arguments):
        answers.append(has_repeats(*arguments))
        return answers[-1]

    monkeypatch.setattr(repeats, "has_repeats", recorded)
    monkeypatch.setattr(repeats, "_FINGERPRINTS_AT_ONCE", 7000)
    units = 2 * repeats.FEW_ROWS
    ids = np.append(np.arange(units), 2 if repeat else units)
    frame = pd.DataFrame({"id": ids.astype(str) if spread == "text" else ids * spread})
    frame["arm"], frame["m"] = np.where(ids % 2, "B", "A"), ids % 3 == 0
    result = run_frame(frame, {"m": {"type": "conversion"}}, {"unit": "id"})
    assert result.units == {"A": units // 2 + 1 - repeat, "B": units // 2}
    assert answers == [repeat]


def test_a_date_on_either_side_compares_dates():
    orders = rows("id at", "1 2026-03-28", "2 2026-03-27", "3 2026-03-29", "4 2026-03-30")
    result = abtest.run(joined(orders, {"type": "conversion", "window": "2d"}))
    assert values(result) == [0, 1]


def test_times_with_no_zone_are_in_the_plans():
    orders = rows("id at", "1 2026-03-28T11:30Z", "2 2026-03-28T10:30Z")
    plan = {"start": "2026-03-01", "timezone": "Europe/Berlin"}
    assert values(abtest.run(joined(orders, {"type": "conversion"}, plan=plan))) == [0, 0.5]


@pytest.mark.parametrize("spelling", ["00{}", "{}.0", "user-{}"])
def test_ids_spelt_differently_are_refused(spelling):
    orders = [{"id": spelling.format(it), "at": "2026-03-29T12:00"} for it in range(1, 4)]
    assert "Ids are exact text" in refusal(joined(orders, {"type": "conversion"}))


def test_rows_that_no_metric_wants_still_date_the_table_and_prove_its_ids():
    orders = rows("id at kind", "9 2026-03-28T13:00 buy", "1 2026-04-09T13:00 view")
    result = abtest.run(joined(orders, {"type": "conversion", "where": "kind = 'buy'"}))
    assert result.as_of == "2026-04-09" and values(result) == [0, 0]
    steps = {it.step: it.by_variant for it in result.left_out}
    assert steps == {"orders: for no unit, window or metric": {"(none)": 2}}


def test_a_bad_cell_cannot_hide_behind_a_metrics_where():
    orders = rows("id at sum", *(f"1 2026-03-29T13:00 {it}" for it in (1, 2, 3, "oops")))
    assert '"oops"' in refusal(joined(orders, {"type": "conversion", "where": "sum < 5"}))


def test_a_percentile_cap_is_over_the_values_that_are_not_zero():
    x = np.append(np.zeros(500), np.arange(1, 101))
    frame = pd.DataFrame({"arm": list("AB") * 300, "m": x})
    metric = run_frame(frame, {"m": {"type": "mean", "cap": "p90"}}).metrics["m"]
    cap = np.percentile(x[x > 0], 90)
    assert metric.clips[0].at == pytest.approx(cap) and metric.clips[0].units == {"A": 5, "B": 5}
    assert metric.groups["B"].value == pytest.approx(np.minimum(x, cap)[1::2].mean())
    assert metric.comparisons["B"].uncapped.effect == pytest.approx(x[1::2].mean() - x[::2].mean())


def test_segments_and_the_timeline_equal_runs_on_their_own_rows():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"arm": list("AB") * 600, "m": random.normal(size=1200)})
    frame["day"] = pd.Timestamp("2026-03-01") + pd.to_timedelta(random.integers(0, 3, 1200), "D")
    frame["os"] = [None] * 30 + ["rare"] * 9 + list(random.choice(["ios", "web"], 1161))
    metrics = {"m": {"type": "mean"}}
    whole = run_frame(frame, metrics, {"time": "day"}, segments=["os"]).metrics["m"]
    assert set(whole.segments["os"]) == {"ios", "web", "(other)", "(missing)"}
    for found, part in (
        (whole.segments["os"]["ios"].comparisons["B"], frame[frame.os == "ios"]),
        (whole.comparisons["B"].timeline[1], frame[frame.day <= "2026-03-02"]),
    ):
        alone = run_frame(part, metrics).metrics["m"].comparisons["B"]
        assert found.effect_ci == pytest.approx(alone.effect_ci)


def test_values_that_differ_only_in_case_or_normal_form_are_one():
    frame = pd.DataFrame(
        {"arm": list("AB") * 60, "m": ["Café"] * 50 + ["café.", "Cafe\u0301"] * 5 + ["tea"] * 60}
    )
    metric = run_frame(frame, {"m": {"type": "category"}}, segments=["m"]).metrics["m"]
    assert metric.groups["A"].counts == {"Café": 30, "tea": 30}
    assert [it.groups["A"].n for it in metric.segments["m"].values()] == [30, 30]


def test_rows_from_before_the_plan_do_not_count_for_undated_units():
    orders = rows("id at", "1 2025-06-01", "2 2026-03-05")
    spec = joined(orders, {"type": "conversion"}, plan={"start": "2026-03-01"})
    del spec["data"]["time"]
    assert values(abtest.run(spec)) == [0.5, 0]


def test_a_covariate_is_not_read_from_the_day_of_the_exposure():
    days = rows(
        "id at x",
        *(f"{it} 2026-03-2{day} {it * (day - 7)}" for it in range(1, 5) for day in (7, 8)),
    )
    metric = {"type": "mean", "value": "x", "covariates": "orders.x"}
    assert abtest.run(joined(days, metric)).metrics["m"].adjustment.dropped == ["orders.x"]


@pytest.mark.parametrize("column", ["user", "store"])
@pytest.mark.parametrize("empty", [None, " "])
@pytest.mark.parametrize("rows", [[0], [0, 1, 2]])
def test_an_empty_id_is_refused_and_does_not_pass_for_one_in_two_variants(column, empty, rows):
    frame = pd.DataFrame({"arm": [*"AB"] * 100, "user": [f"u{it % 100}" for it in range(200)]})
    frame["store"], frame["won"] = [f"s{it % 20}" for it in range(200)], 1
    frame.loc[rows, column] = empty
    data = {"variant": "arm", "unit" if column == "user" else "cluster": column}
    spec = {"data": data, "variants": {"control": "A"}, "metrics": {"won": {"type": "conversion"}}}
    assert f'"{column}" is empty in {len(rows)} row' in refusal(spec, frame)
