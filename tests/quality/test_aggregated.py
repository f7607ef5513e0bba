"""Rows that stand for many units."""

import numpy as np
import pandas as pd
import pytest

import abtest
from tests.helpers import refusal, run_frame

DAYS = pd.date_range("2026-03-01", periods=20)


def daily(**columns):
    return pd.DataFrame({"day": DAYS.repeat(2), "arm": [*"AB"] * 20, **columns})


def spec(metric, **data):
    source = {"variant": "arm", "count": "n", **data}
    return {"data": source, "variants": {"control": "A"}, "metrics": {"x": metric}}


@pytest.mark.parametrize(
    ("values", "data"), [(np.linspace(0, 2000, 40), {}), (np.arange(40) % 7 + 9, {"time": "day"})]
)
def test_totals_are_not_taken_for_each_units_value(values, data):
    frame = daily(n=50_000, x=values)
    for metric in ({"type": "mean"}, {"type": "quantile", "quantile": "p50"}):
        assert "totals or averages" in refusal(spec(metric, **data), frame)
    alike = abtest.run(spec({"type": "mean"}, frequencies=True, **data), frame)
    assert alike.metrics["x"].groups["A"].value == pytest.approx(values[::2].mean())


@pytest.mark.parametrize("values", [[1, 2, 4, 5], [150, 150, 900, 900], [0, 0, 9.99, 12.99]])
def test_a_table_of_frequencies_is_read(values):
    frame = pd.DataFrame({"arm": [*"ABAB"], "n": 100, "x": values})
    groups = abtest.run(spec({"type": "mean"}), frame).metrics["x"].groups
    assert groups["B"].value == pytest.approx(np.mean(values[1::2]))


def test_counts_that_look_like_running_totals_need_saying_which():
    frame = daily(n=500 * np.arange(1, 21).repeat(2), x=50)
    metric = {"type": "conversion", "conversions": "x"}
    assert "`cumulative: true`" in refusal(spec(metric, time="day"), frame)
    for cumulative, units in ((True, 10_000), (False, 105_000)):
        assert (
            abtest.run(spec(metric, time="day", cumulative=cumulative), frame).units["A"] == units
        )
    for counts in (frame.n.clip(upper=4000), (20 * frame.n**0.5).round()):
        assert "`cumulative: true`" in refusal(spec(metric, time="day"), frame.assign(n=counts))
    growing = frame.assign(n=frame.n // 100 + 500)
    assert abtest.run(spec(metric, time="day"), growing).units["A"] == 11_050


@pytest.mark.parametrize(
    ("snapshots", "segments", "message"),
    [
        (["1 0 web 50", "1 0 ios 30", "2 0 ios 40"], [], "fewer rows at its latest time"),
        (["1 0 web 50", "1 1 ios 30", "2 0 web 60", "2 1 ios 40"], [], "falls and rises"),
        (["1 0 web 60", "1 0 ios 30", "2 0 iOS 40"], ["os"], "spells a segment in two ways"),
    ],
)
def test_running_totals_whose_series_are_tangled(snapshots, segments, message):
    rows = [
        {"arm": arm, "at": f"2026-03-0{day} 0{hour}:00", "os": os, "n": n, "x": 5}
        for day, hour, os, n in map(str.split, snapshots)
        for arm in "AB"
    ]
    whole = spec({"type": "conversion", "conversions": "x"}, rows=rows, time="at", cumulative=True)
    assert message in refusal(whole | {"segments": segments})
    units = abtest.run(whole | {"segments": ["lower(os)"]}).units["A"]
    assert units == (90 if "fewer" in message else 100)


def test_summary_rows_pool_to_the_units_own_statistics():
    x = np.random.default_rng(1).normal(1e6, 3, (2, 3, 40))
    summaries = [
        {"arm": arm, "n": 40, "mean": day.mean(), "sd": day.std(ddof=1)}
        for arm, days in zip("AB", x, strict=True)
        for day in days
    ]
    metric = {"type": "mean", "mean": "mean", "sd": "sd"}
    group = (
        run_frame(pd.DataFrame(summaries), {"m": metric}, {"count": "n"}).metrics["m"].groups["B"]
    )
    assert (group.n, group.value, group.sd) == pytest.approx((120, x[1].mean(), x[1].std(ddof=1)))


def test_running_totals_take_the_latest():
    totals = [
        {"arm": arm, "day": f"2026-03-0{day}", "n": 100 * day, "k": day**2}
        for arm in "AB"
        for day in (3, 1, 2)
    ]
    keys = {"count": "n", "time": "day", "cumulative": True}
    result = run_frame(
        pd.DataFrame(totals), {"m": {"type": "conversion", "conversions": "k"}}, keys
    )
    assert result.units == {"A": 300, "B": 300}
    assert [it.value for it in result.metrics["m"].groups.values()] == [0.03, 0.03]


def running_totals(*lines, **keys):
    rows = [dict(zip(("arm", "day", "os", "n"), it.split(), strict=True)) for it in lines]
    data = {"rows": rows, "variant": "arm", "time": "day"}
    data |= {"count": "n", "cumulative": True}
    metrics = {"m": {"type": "conversion", "conversions": "n / 10"}}
    return {"data": data, "variants": {"control": "A"}, "metrics": metrics, **keys}


def test_each_segment_has_its_own_running_total():
    lines = [f"{arm} {rest}" for arm in "AB" for rest in ("2026-03-01 ios 50", "2026-03-02 web 70")]
    assert abtest.run(running_totals(*lines, segments="os")).units == {"A": 120, "B": 120}


def test_a_missing_snapshot_is_no_change_of_split_and_a_repeated_one_is_refused():
    lines = [f"{arm} 2026-03-0{day} ios {day}000" for arm in "AB" for day in (1, 2, 3)]
    assert abtest.run(running_totals(*lines[:4], lines[5])).checks["balance"].status == "pass"
    assert "two running totals" in refusal(running_totals(*lines, "B 2026-03-03 ios 3010"))


def summaries(**columns):
    return pd.DataFrame({"arm": [*"AABB"], "n": 50, "m": [1, 2, 3, 4], "s": 1.0} | columns)


@pytest.mark.parametrize("sd", ["s", "sqrt(s)"])
def test_an_empty_spread_is_never_taken_for_zero(sd):
    frame, metric = summaries(s=[1, 1, None, 1]), {"type": "mean", "mean": "m", "sd": sd}
    for keys in ({}, {"missing": "zero"}):
        error = refusal(spec(metric | keys), frame)
        assert "no known error" in error and "missing: zero" not in error
    group = abtest.run(spec(metric | {"missing": "drop"}), frame).metrics["x"].groups["B"]
    assert (group.n, group.value, group.sd) == pytest.approx((50, 4, 1))


def test_one_unit_needs_no_spread():
    frame = summaries(n=[50, 50, 1, 50], s=[1, 1, None, 1])
    result = abtest.run(spec({"type": "mean", "mean": "m", "sd": "s"}), frame)
    assert result.metrics["x"].groups["B"].value == pytest.approx(203 / 51)


@pytest.mark.parametrize("days", [1, 3])
@pytest.mark.parametrize("on_data", [True, False])
def test_a_row_for_each_metric_counts_the_units_once(days, on_data):
    rows = [
        {"arm": arm, "day": day, "name": name, "n": n, "k": n // 10, "s": 2, "os": os}
        for day in DAYS[:days]
        for os in ("ios", "web")
        for name, sizes in (("won", (5000, 5030)), ("kept", (5000, 5030)), ("basket", (500, 530)))
        for arm, n in zip("AB", sizes, strict=True)
    ]
    count = {} if on_data else {"count": "n"}
    metrics = {
        "basket": {"type": "mean", "mean": "k", "sd": "s"},
        "won": {"type": "conversion", "conversions": "k", "role": "primary"},
        "kept": {"type": "conversion", "conversions": "k"},
    }
    metrics = {name: it | count | {"where": f"name = '{name}'"} for name, it in metrics.items()}
    data = {"time": "day"} | ({"count": "n"} if on_data else {})
    result = run_frame(pd.DataFrame(rows), metrics, data, segments="os")
    assert result.units == {"A": 10_000 * days, "B": 10_060 * days}
    assert result.metrics["basket"].groups["B"].n == 1060 * days
    assert result.checks["sample_ratio"].status == "pass"
    assert result.metrics["won"].comparisons["B"].decides


@pytest.mark.parametrize(("rate", "text"), [(0.07, "rate * n"), (7, "n * rate / 100")])
def test_a_count_that_is_whole_but_for_rounding(rate, text):
    assert 0.07 * 100 != 7
    frame = pd.DataFrame({"arm": [*"AB"], "n": [100, 3_000_000_000], "rate": rate})
    whole = spec({"type": "conversion", "conversions": text})
    assert [it.value for it in abtest.run(whole, frame).metrics["x"].groups.values()] == [0.07] * 2
    assert "whole number of units" in refusal(whole, frame.assign(n=110))


def test_a_rate_saved_to_a_spreadsheets_digits_is_whole():
    conversions, units = np.array([41_234, 42_001]), np.array([1_234_567, 1_230_001])
    frame = pd.DataFrame({"arm": [*"AB"], "n": units, "rate": (conversions / units).round(9)})
    result = abtest.run(spec({"type": "conversion", "conversions": "rate * n"}), frame)
    assert result.metrics["x"].groups["B"].value == 42_001 / 1_230_001
