"""Cells that could be misread in silence, and rarer spellings that must be read."""

import csv
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import abtest
from abtest.ingest.frames import readable_frame
from tests.helpers import run_frame

pytestmark = pytest.mark.usefixtures("folder")

MEAN = {"x": {"type": "mean"}}
SIZES = pytest.mark.parametrize("rows", [600, 200_000], ids=["tidied", "in place"])


def analysed(cells, metric=None, **data):
    """Each variant has a row for each cell, in the column `x`."""
    with open("d.csv", "w", newline="", encoding="utf-8") as file:  # noqa: PTH123
        rows = ((arm, cell, 1) for cell in cells for arm in "AB")
        csv.writer(file).writerows([("arm", "x", "one"), *rows])
    return run_frame(
        None, {"m": {"type": "mean", "value": "x", **(metric or {})}}, {"path": "d.csv", **data}
    )


def mean(cells, **metric):
    return analysed(cells, metric).metrics["m"].groups["A"].value


@SIZES
@pytest.mark.parametrize("cell", ["1_2", "1e1_0", "+-1", "0x1F"])
def test_what_only_a_programming_language_takes_for_a_number(cell, rows):
    with pytest.raises(abtest.AbtestError, match="is not a finite number"):
        mean(["1.5"] * rows + [cell] + ["2"] * 2000)


@pytest.mark.parametrize(
    "cells",
    [["999", "1.006"], ["0", "1.250"], ["950"] * 600 + ["1.006"], ["950"] * 200_000 + ["1.006"]],
    ids=["hundreds", "a last zero", "late", "late in a large file"],
)
def test_a_dot_that_may_part_thousands(cells):
    with pytest.raises(abtest.AbtestError, match="`decimal`"):
        mean(cells)
    expected = sum(int(cell.replace(".", "")) for cell in cells) / len(cells)
    assert analysed(cells, decimal=",").metrics["m"].groups["A"].value == pytest.approx(expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["999", "1.006", "0.5"],
        ["1.250", "2.000"],
        ["2", "1.672"],
        ["999", "1.006"] * 300 + ["1.25"],
        ["950"] * 200_000 + ["1.006", "12.5"],
    ],
    ids=range(5),
)
def test_a_dot_that_is_shown_to_be_decimal(cells):
    assert mean(cells) == pytest.approx(sum(map(float, cells)) / len(cells))


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("0:01:40", 100),
        ("26:00:01.5", 93_601.5),
        ("1 days 00:00:05", 86_405),
        ("2 days, 0:00:05", 172_805),
        ("1m 40s", 100),
        ("PT1H2S", 3602),
    ],
)
def test_durations_are_seconds(cell, seconds):
    assert mean([cell, "0:00:00"]) == seconds / 2


def test_durations_and_times_of_day_are_compared():
    cells = ["09:30:00", "13:00:00", "14:00:00"]
    for where in ("x > '12:00'", "x > '12:00:00'", "x > 43200"):
        assert analysed(cells, where=where).units["A"] == 2
    with pytest.raises(abtest.AbtestError, match='"1:40"'):  # Hours, or minutes?
        mean(["1:40", "2:10"])


@pytest.mark.parametrize("word", [" --", ".", "(not set)", "n.a.", "[NULL]", "undefined"])
def test_other_words_for_an_empty_cell(word):
    assert mean(["1", "3", word], missing="drop") == 2


@pytest.mark.parametrize(
    "cell",
    [
        "20260313T090000Z",
        "20260313T110000+0200",
        "20260313T090000.000Z",
        "20260313100000",
        "202603131000",
        "20260313 10:00",
        "2026-03-13T10",
        "2026-03-13 10:00:00,000",
        "2026-03-13_10-00-00",
        "2026-03-13 09:00:00 +0000 UTC",
        "2026-03-13T11:00+02:00[Europe/Athens]",
        "Fri Mar 13 2026 11:00:00 GMT+0200 (Eastern European Standard Time)",
        "Fri Mar 13 10:00:00 2026",
        "Fri Mar 13 09:00:00 +0000 2026",
        "Fri Mar 13 09:00:00 UTC 2026",
        "Fri, 13 Mar 2026 09:00:00 GMT",
        "13/Mar/2026:04:00:00 -0500",
        "13MAR2026:10:00:00",
        "13-MAR-26 10.00.00.000000 AM",
        "13.03.2026 10.00.00",
        "10:00 13/03/2026",
        "3/13/2026 10 AM",
        "2026年3月13日 10:00",
    ],
)
def test_ten_in_the_morning_in_paris(cell):
    pd.DataFrame({"arm": [*"AB"], "at": cell, "x": 1}).to_csv("d.csv", index=False)
    data = {"path": "d.csv", "time": "at", "where": "at = cast('2026-03-13 10:00' as timestamp)"}
    plan = {"start": "2026-03-01", "end": "2026-03-20", "timezone": "Europe/Paris"}
    assert run_frame(None, MEAN, data, plan=plan).units == {"A": 1, "B": 1}


@pytest.mark.parametrize("int96", [True, False])
def test_nanoseconds_in_parquet_are_instants(int96):
    times = pa.array([datetime(2026, 3, 3, 2, tzinfo=UTC)] * 2, pa.timestamp("ns", "UTC"))
    table = pa.table({"arm": [*"AB"], "x": [1, 2], "at": times})
    pq.write_table(table, "d.parquet", use_deprecated_int96_timestamps=int96, store_schema=False)
    plan = {"start": "2026-03-02", "end": "2026-03-02", "timezone": "America/Los_Angeles"}
    for frame in (None, table):
        result = run_frame(frame, MEAN, {"path": "d.parquet", "time": "at"}, plan=plan)
        assert result.units == {"A": 1, "B": 1}


@SIZES
@pytest.mark.parametrize(
    "value",
    [
        "x = 'paid'",
        "'paid' <> x",
        "x in ('void', 'paid')",
        "case x when 'paid' then 1 else 0 end",
        "x like 'pa%'",
        "contains(x, 'pai')",
        "coalesce(x, 'open') = 'paid'",
        "nullif(x, 'paid') is null",
    ],
)
def test_a_text_in_two_cases_is_refused(value, rows):
    with pytest.raises(abtest.AbtestError, match=r'"Paid".* but for its case \(2 rows\)'):
        mean(["paid", "open"] * (rows // 2) + ["Paid"], value=value)


@pytest.mark.parametrize(
    ("value", "share"),
    [
        ("lower(x) = 'paid'", 0.5),
        ("x ilike 'PAID'", 0.5),
        ("x in ('paid', 'Paid')", 0.5),
        ("x = 'paid' and x <> 'Paid'", 0.25),
        ("x = 'open'", 0.5),
    ],
)
def test_an_expression_that_settles_the_case(value, share):
    assert mean(["paid", "Paid", "open", "open"], value=value) == share


def test_lower_case_never_equals_a_capital():
    with pytest.raises(abtest.AbtestError, match="Write 'paid'"):
        mean(["paid", "open"], value="lower(x) = 'Paid'")


def test_pandas_columns_that_duckdb_lacks():
    frame = pd.DataFrame({"arm": [*"AABB"], "x": pd.arrays.SparseArray([1, 0, 0, 3])})
    frame["month"] = pd.PeriodIndex(["2026-01", "2026-02", "2026-01", None], freq="M")
    frame["band"] = pd.cut([1, 2, 3, 4], 2)
    frame["wait"] = pd.to_timedelta([1, 2, 3, 4], "min")
    metrics = MEAN | {"wait": {"type": "mean"}}
    result = run_frame(readable_frame(frame), metrics, {"where": "month is not null"})
    assert [metric.groups["A"].value for metric in result.metrics.values()] == [0.5, 90]
    assert result.units == {"A": 2, "B": 1} and frame.month.dtype == "period[M]"
