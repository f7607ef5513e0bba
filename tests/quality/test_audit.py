"""Ids, times and tables that would join wrongly, and end in a confident verdict."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import abtest
from tests.helpers import run_frame, write

pytestmark = pytest.mark.usefixtures("folder")

DAYS = pd.date_range("2026-03-01", periods=20)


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
    with pytest.raises(abtest.AbtestError, match=r'"Refund" .* but for its case'):
        guarded(exposures, events, where=where)


def test_two_cases_are_told_apart_when_both_are_named(exposures):
    where = "kind = 'refund' and kind <> 'Refund'"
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


def test_one_variant_with_dates_beside_one_with_times_is_refused(exposures):
    exposures.assign(day=exposures.day + pd.Timedelta(hours=9)).to_parquet("o.parquet")
    exposures["day"] += pd.to_timedelta(12 * (exposures.arm == "B"), "h")
    with pytest.raises(abtest.AbtestError, match=r"data.time: .* mixes times of day with dates"):
        joined(exposures, "o.parquet")


@pytest.mark.parametrize("rounded", ["5.41200E+12", "5,412E+12", "1E+15", "5.412e+12"])
@pytest.mark.parametrize("file", ["seen.csv", "o.csv"])
def test_an_id_that_a_spreadsheet_rounded_is_refused(exposures, rounded, file):
    exposures.to_csv("seen.csv", index=False)
    exposures[:900].to_csv("o.csv", index=False)
    with Path(file).open("a") as rows:
        rows.write(f'"{rounded}",A,2026-03-02,True\n')
    with pytest.raises(abtest.AbtestError, match="a spreadsheet has rounded"):
        joined(pd.read_csv("seen.csv", dtype=str), "o.csv")


def test_hexadecimal_ids_are_not_taken_for_rounded_ones(exposures):
    exposures["id"] = [f"{it % 9 + 1}e{it}" for it in range(4000)]
    exposures[:400].to_csv("o.csv", index=False)
    assert joined(exposures, "o.csv").metrics["bought"].groups["A"].value == 0.1


@pytest.mark.parametrize(("grain", "word"), [("min", "minute"), ("h", "hour"), ("s", None)])
def test_rows_with_coarser_times_still_follow_their_exposure(exposures, grain, word):
    exposures["day"] += pd.to_timedelta(36_000.25 + exposures.id * 7, "s")
    orders = exposures[:400].assign(day=lambda it: (it.day + pd.Timedelta("0.5s")).dt.floor(grain))
    earlier = exposures[400:800].assign(day=lambda it: it.day.dt.floor(grain) - pd.Timedelta("1h"))
    pd.concat([orders, earlier]).to_parquet("o.parquet")
    result = joined(exposures, "o.parquet")
    assert result.metrics["bought"].groups["A"].value == 0.1
    assert any(f"times to the {word}" in note for note in result.notes) == bool(word)


@pytest.mark.parametrize("strangers", [0, 3])
@pytest.mark.parametrize("spelling", [int, str, "u-{}".format])
def test_a_guardrail_with_nothing_about_the_units_is_zero(exposures, strangers, spelling):
    refunds = exposures.assign(id=(exposures.id + 9000).map(spelling))[:strangers]
    found = guarded(exposures.assign(id=exposures.id.map(spelling)), refunds, window="7d")
    assert found.verdict == "ship" and "refund" in " ".join(found.reasons[1:])


@pytest.mark.parametrize(
    "ids", [["0007", "0009"], ["user_7", "user_9"], ["7.0"], list(map(str, range(9000, 9100)))]
)
def test_a_guardrail_whose_ids_are_of_another_kind_is_refused(exposures, ids):
    with pytest.raises(abtest.AbtestError, match="Ids are exact text"):
        guarded(exposures, pd.DataFrame({"id": ids, "day": DAYS[-1]}))


def excluding(exposures, ids):
    staff = {"rows": [{"id": it} for it in ids]}
    data = {"unit": "id", "exclude": "staff"}
    return run_frame(exposures, {"won": {"type": "conversion"}}, data, tables={"staff": staff})


def test_a_list_to_exclude_may_hold_none_of_the_units(exposures):
    result = excluding(exposures, range(9000, 9200))
    assert result.units == {"A": 2000, "B": 2000} and "No unit is in staff" in result.notes[0]
    assert not excluding(exposures, [0, 9000]).notes
    for ids in (["user-1", "user-2"], ["0001", "2"]):
        with pytest.raises(abtest.AbtestError, match="Ids are exact text"):
            excluding(exposures, ids)
