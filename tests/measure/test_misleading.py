"""Specs that read their data wrongly in a way that would end in a confident verdict."""

import numpy as np
import pandas as pd
import pytest

import abtest
from tests.helpers import refusal, run_frame, write

pytestmark = pytest.mark.usefixtures("folder")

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


@pytest.fixture
def exposures():
    """B clearly wins on `won`."""
    frame = pd.DataFrame({"id": range(4000), "arm": [*"AB"] * 2000, "day": DAYS.repeat(200)})
    return frame.assign(won=frame.id // 2 % 10 < np.where(frame.arm == "B", 6, 3))


def guarded(exposures, refunds, as_of=None, **keys):
    refunds.to_parquet("refunds.parquet")
    guardrail = {"type": "conversion", "table": "refunds", "role": "guardrail", "better": "lower"}
    whole = {
        "data": {"variant": "arm", "unit": "id", "time": "day"},
        "tables": {"refunds": {"path": "refunds.parquet", "time": "day"}},
        "variants": {"control": "A"},
        "metrics": {"won": {"type": "conversion"}, "refund": guardrail | {"margin": "2pp", **keys}},
    }
    return abtest.run(whole, exposures, as_of=as_of).recommendation


def test_with_no_plan_a_busy_table_that_stops_early_withholds_the_verdict(exposures):
    refunds = exposures[exposures.id % 20 < 2]
    assert guarded(exposures, refunds).verdict == "ship"
    stalled = guarded(exposures, refunds[:100])
    assert stalled.verdict == "inconclusive" and "refunds ends on 2026-03-05" in stalled.reasons[0]
    assert guarded(exposures, refunds[:100], as_of="2026-03-20").verdict == "ship"
    assert guarded(exposures, refunds[:300:99]).verdict == "ship"
    returning = exposures[:1].assign(day=pd.Timestamp("2026-04-09"))
    assert guarded(pd.concat([exposures, returning]), refunds).verdict == "ship"


@pytest.mark.parametrize(
    "where", ["kind = 'refund'", "'REFUND' <> kind", "kind in ('x', 'refund')"]
)
def test_a_text_that_the_data_has_only_in_another_case_is_refused(exposures, where):
    events = exposures.assign(kind=np.where(exposures.id > 3000, "Refund", "view"))
    with pytest.raises(abtest.AbtestError, match='but does hold "Refund"'):
        guarded(exposures, events, where=where)


@pytest.mark.parametrize("where", ["kind = 'refund'", "kind in ('REFUND', 'refund')"])
def test_a_text_that_the_data_has_is_compared_exactly(exposures, where):
    exposures["kind"] = ["Refund"] * 3998 + ["refund"] * 2
    result = run_frame(exposures, {"won": {"type": "conversion"}}, {"where": where})
    assert result.units == {"A": 1, "B": 1}


def test_a_ship_says_when_a_guardrail_found_no_rows(exposures):
    found = guarded(exposures, exposures.assign(kind="view"), where="kind = 'refund'")
    assert found.verdict == "ship" and "refund is zero for every unit" in " ".join(found.reasons)


def joined(exposures, paths, **table):
    data = {"variant": "arm", "unit": "id", "time": "day"}
    orders = {"path": paths, "time": "day", **table}
    metrics = {"bought": {"type": "conversion", "table": "orders"}}
    whole = {"data": data, "tables": {"orders": orders}, "variants": {"control": "A"}}
    return abtest.run(whole | {"metrics": metrics}, exposures, as_of="2026-03-25")


@pytest.mark.parametrize(
    ("exposed", "ordered"),
    [("7", "7.0"), ("007", "7"), ("7", " 7"), ("Someone@example.com", "someone@example.com")],
)
def test_one_id_written_differently_is_found_behind_many_strangers(exposures, exposed, ordered):
    exposures["id"] = [exposed, *map(str, range(10, 4009))]
    ids = [*map(str, range(3000, 9000)), ordered]
    pd.DataFrame({"id": ids, "day": DAYS[-1]}).to_parquet("o.parquet")
    with pytest.raises(abtest.AbtestError, match=f'has the id "{ordered}" where .* "{exposed}"'):
        joined(exposures, "o.parquet")


def test_long_ids_in_which_case_counts_are_told_apart(exposures):
    exposures["id"] = [f"001A{it:09}aB" for it in range(4000)]
    ids = [*exposures.id[:400], *exposures.id.str.replace("aB", "Ab")]
    pd.DataFrame({"id": ids, "day": DAYS[-1]}).to_parquet("o.parquet")
    assert joined(exposures, "o.parquet").metrics["bought"].groups["A"].value == 0.1


@pytest.mark.parametrize("timed", ["0,2026-03-02 09:30,void", "0,2026-03-29 09:30,paid", None])
def test_a_time_among_dates_never_drops_the_orders_of_the_first_day(exposures, timed):
    rows = [f"{it.id},{it.day:%Y-%m-%d},paid" for it in exposures[:400].itertuples()]
    write("o.csv", "\n".join(["id,day,status", *rows, timed or "0,2026-03-02 09:30,paid"]))
    exposures["day"] += pd.Timedelta(hours=10)
    keys = {"where": "status = 'paid'"}
    if not timed:
        with pytest.raises(abtest.AbtestError, match=r"write time: date\(day\)"):
            joined(exposures, "o.csv", **keys)
        as_times = joined(exposures, "o.csv", time="cast(day as timestamp)", **keys)
        assert as_times.metrics["bought"].groups["A"].value == 1 / 2000
        keys["time"] = "date(day)"
    assert joined(exposures, "o.csv", **keys).metrics["bought"].groups["A"].value == 0.1


@pytest.mark.parametrize("key", ["unit", "cluster"])
@pytest.mark.parametrize("word", ["NA", "NULL", "\\N", "nan"])
def test_a_word_for_no_id_is_not_one_large_unit(exposures, key, word):
    exposures["id"] = exposures.id.mask((exposures.id > 3000) & (exposures.arm == "A"))
    exposures.to_csv("d.csv", na_rep=word)
    with pytest.raises(abtest.AbtestError, match="stands for no id, in 499 rows"):
        run_frame(None, {"won": {"type": "conversion"}}, {"path": "d.csv", key: "id"})


def test_namibia_is_a_cluster(exposures):
    exposures["land"] = ["NA", "ZA", "BW", "MZ"] * 1000
    result = run_frame(exposures, {"won": {"type": "conversion"}}, {"cluster": "land"})
    assert result.units == {"A": 2000, "B": 2000}


@pytest.mark.parametrize("zeros", [600, 600_000])
@pytest.mark.parametrize(
    ("cells", "outcome"),
    [
        (["$10", "¥1500"], "mixes currencies"),
        (["1.250 €", "2.500 €"], "`decimal`"),
        (["€2,50"], 2.5),
    ],
)
def test_prices_that_start_late_are_read_as_if_they_came_first(zeros, cells, outcome):
    rows = [f'{arm},"{cell}"' for cell in cells * 50 for arm in "AB"]
    write("d.csv", "arm,x\n" + "A,0\nB,0\n" * (zeros // 2) + "\n".join(rows))
    whole = spec({"type": "mean"}, path="d.csv")
    del whole["data"]["count"]
    if isinstance(outcome, str):
        assert outcome in refusal(whole)
    else:
        group = abtest.run(whole).metrics["x"].groups["A"]
        assert group.value * group.n == pytest.approx(50 * outcome)


def test_one_variant_with_dates_beside_one_with_times_is_refused(exposures):
    exposures.assign(day=exposures.day + pd.Timedelta(hours=9)).to_parquet("o.parquet")
    exposures["day"] += pd.to_timedelta(12 * (exposures.arm == "B"), "h")
    with pytest.raises(abtest.AbtestError, match=r"data.time: .* mixes times of day with dates"):
        joined(exposures, "o.parquet")


@pytest.mark.parametrize("rows", [20, 1000])
def test_both_kinds_of_unclear_number_in_one_column_are_refused(rows):
    write("d.csv", "arm,x\n" + "A,4.871\n" * rows + 'B,"4,871"\n' * rows)
    with pytest.raises(abtest.AbtestError, match="`decimal`"):
        run_frame(None, {"x": {"type": "mean"}}, {"path": "d.csv"})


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
