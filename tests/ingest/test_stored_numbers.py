"""Files that hold numbers as numbers: workbooks, JSON and Parquet."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

import abtest
from tests.helpers import run_frame, write

pytestmark = pytest.mark.usefixtures("folder")


def analysed(form, cells, metric=None, **data):
    """Each variant has a row for each cell, in the column `x`."""
    rows = [{"arm": arm, "x": cell} for cell in cells for arm in "AB"]
    path = "d.xlsx" if form == "workbook" else "d.jsonl"
    if form == "workbook":
        book = openpyxl.Workbook()
        for row in [("arm", "x"), *(tuple(row.values()) for row in rows)]:
            book.active.append(row)
        book.save(path)
    else:
        padding = {"note": "." * 50_000 * (form == "large JSON")}
        write(path, "".join(f"{json.dumps(row | padding)}\n" for row in rows))
    spec = {"data": {"path": path, "variant": "arm", **data}, "variants": {"control": "A"}}
    return abtest.run(spec | {"metrics": {"x": {"type": "mean", **(metric or {})}}})


FORMS = pytest.mark.parametrize("form", ["workbook", "JSON", "large JSON"])


@FORMS
@pytest.mark.parametrize("data", [{}, {"decimal": ","}])
def test_a_stored_point_is_a_point_beside_typed_decimal_commas(form, data):
    result = analysed(form, ["2,5", 1.125, "1.250", 0.5, 0.75, 4], **data)
    assert result.metrics["x"].groups["A"].value == pytest.approx(1258.875 / 6)


@FORMS
def test_a_stored_number_is_spelt_as_it_was_shown(form):
    result = analysed(form, [1.125, 2.5, 1.125, "beta", None], where="x = '1.125'")
    assert result.units == {"A": 2, "B": 2}


@FORMS
def test_null_is_an_empty_cell(form):
    assert analysed(form, [1.5, None, 2], where="x is not null").units == {"A": 2, "B": 2}


@pytest.mark.parametrize(
    ("where", "units"),
    [
        ("x > 0.1", 2),
        ("0.7 <= x", 1),
        ("x = '0.1'", 1),
        ("x in (0.1, -0.3)", 2),
        ("x between -0.3 and 0.1", 2),
        ("abs(x) <= (0.3)", 3),
        ("coalesce(x, 0.1) = 0.1", 2),
        ("nullif(x, 0.1) is null", 2),
        ("x < 1e60", 4),
    ],
)
def test_a_32_bit_float_equals_the_decimal_that_it_was_made_from(where, units):
    x = np.array([0.1, 0.2, 0.7, -0.3, np.nan] * 2, dtype=np.float32)
    frame = pd.DataFrame({"arm": [*"AAAAABBBBB"], "x": x, "won": 1})
    frame.to_parquet("d.parquet")
    for given, data in ((frame, {}), (None, {"path": "d.parquet"})):
        result = run_frame(given, {"won": {"type": "conversion"}}, data | {"where": where})
        assert result.units == {"A": units, "B": units}
