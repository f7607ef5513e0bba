"""A row is a total when it is the sum of others, whatever it is called."""

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import abtest
from abtest.ingest.files.totals import sum_of_the_others
from tests.helpers import refusal
from tests.ingest.samples import saved

pytestmark = pytest.mark.usefixtures("folder")

ARMS = "A,5000,500|B,5000,580"
DAYS = "Mon,A,90,8|Tue,A,110,12|Mon,B,140,20|Tue,B,160,25"


def counted(text, name="d.csv", **data):
    path = saved(text.replace("|", "\n"), name)
    return {
        "data": {"path": path, "variant": "arm", "count": "n", **data},
        "variants": {"control": "A"},
        "metrics": {"m": {"type": "conversion", "conversions": "k"}},
    }


def units(text, **data):
    return abtest.run(counted(text, **data)).units


@pytest.mark.parametrize("order", ["{0}|{1}", "{1}|{0}"])
@pytest.mark.parametrize(
    "label", ["Total", "", " --", "NULL", "Grand Total", "Total: Account", "All users", "Итого"]
)
def test_a_total_first_or_last(label, order):
    rows = order.format(ARMS, f'{label},"10,000",1080')
    assert units(f"arm,n,k|{rows}") == {"A": 5000, "B": 5000}


@pytest.mark.parametrize("label", ["", "Total"])
def test_a_total_does_not_fall_into_an_else(label):
    variant = "case when arm = 'A' then 'A' else 'B' end"
    assert units(f"arm,n,k|{label},10000,1080|{ARMS}", variant=variant) == {"A": 5000, "B": 5000}
    pd.read_csv("d.csv").to_parquet("d.parquet")
    assert units("", variant=variant, path="d.parquet") == {"A": 5000, "B": 5000}


@pytest.mark.parametrize(
    "rows",
    [
        "Total,A,200,20|{}",
        "{}|Total,A,200,20|Total,B,300,45",
        "{}|Total (2 days),A,200,20",
        "{}|All,Both,500,65",
        "{}|,A,200,20|,B,300,45",
        "{}|Mon,,230,28|Tue,,270,37|,,500,65",
        "Mon,A,90,8|Tue,A,110,12|,A Total,200,20|Mon,B,140,20|Tue,B,160,25|,B Total,300,45",
        "Mon,A,90,8|Tue,A,110,12|Subtotal,,200,20|Mon,B,140,20|Tue,B,160,25|Subtotal,,300,45",
        ",,500,65,Grand total|{}",
    ],
)
def test_subtotals(rows):
    assert units(f"day,arm,n,k|{rows.format(DAYS)}") == {"A": 200, "B": 300}


def test_a_total_with_rates_rounded_sums_and_people_counted_once():
    rows = "A,5000,500,10%,1.33,900|B,5000,580,11.6%,2.33,800|,10000,1080,10.8%,3.67,1500"
    assert units(f"arm,n,k,rate,spend,reach|{rows}") == {"A": 5000, "B": 5000}


def test_totals_in_json_and_inline_rows():
    rows = [row.split(",") for row in f"{ARMS}|total,10000,1080".split("|")]
    rows = [{"arm": arm, "n": int(n), "k": int(k)} for arm, n, k in rows]
    spec = counted(json.dumps(rows), "d.json")
    assert list(abtest.run(spec).units) == ["A", "B"]
    spec["data"] = {"rows": rows, "variant": "arm", "count": "n"}
    assert list(abtest.run(spec).units) == ["A", "B"]


@pytest.mark.parametrize(
    "row", ["Total redesign,10000,1500", "All Access,10000,1000", "C,10000,1080"]
)
def test_a_variant_as_large_as_the_others_together(row):
    assert units(f"arm,n,k|{ARMS}|{row}")[row.split(",")[0]] == 10_000


@pytest.mark.parametrize("row", ["Total,9900,1070", "Total,9900,1080"])
def test_a_total_that_nearly_adds_up_is_refused(row):
    assert 'line 4: "Total" looks like a row of totals' in refusal(counted(f"arm,n,k|{ARMS}|{row}"))
    assert list(units(f"arm,n,k|{ARMS}|{row}", where="arm <> 'Total'")) == ["A", "B"]


def test_where_may_ask_for_the_totals():
    text = "device,arm,n,k|ios,A,90,8|web,A,110,12|All,A,200,20|All,B,200,30"
    assert units(text, where="device = 'All'") == {"A": 200, "B": 200}


def of_units(lines, **data):
    path = saved("\n".join(["id,arm,plan,x,y", *lines]))
    spec = {"data": {"path": path, "variant": "arm", **data}, "variants": {"control": "A"}}
    return abtest.run(spec | {"metrics": {"x": {"type": "mean"}}})


@pytest.mark.parametrize("plan", ["All Access", "Total", "all", ""])
def test_a_units_row_is_never_a_total(plan):
    lines = ["u1,A,Pro,1,2", "u2,B,Pro,2,3", "u3,B,Basic,3,4", f"u4,A,{plan},6,9"]
    assert of_units(lines, unit="id").units == {"A": 2, "B": 2}


@pytest.mark.parametrize("place", [0, 20_000])
@pytest.mark.parametrize("labels", [",,", "Total,,", ",Total,", ",All users,"])
def test_the_total_of_a_large_file(labels, place):
    lines = [f"u{row},{'AB'[row % 2]},Pro,{row % 7},1.25" for row in range(20_000)]
    lines.insert(place, f"{labels},{sum(row % 7 for row in range(20_000))},25000")
    result = of_units(lines, variant="case when arm = 'A' then 'A' else 'B' end")
    assert result.units == {"A": 10_000, "B": 10_000}


@pytest.mark.parametrize("rows", [60, 20_000])
def test_a_plan_named_total_is_data(rows):
    plans = ["Pro", "Total", "All Access"]
    lines = [f"u{row},{'AB'[row % 2]},{plans[row % 3]},{row % 7},{row % 3}" for row in range(rows)]
    assert sum(of_units(lines).units.values()) == rows


@given(st.lists(st.tuples(st.integers(1, 10**6), st.integers(1, 10**4)), min_size=2, max_size=5))
def test_only_the_sum_is_the_total_among_variants(counts):
    variants = {f"v{index}": pair for index, pair in enumerate(counts)}
    total = [sum(column) for column in zip(*counts, strict=True)]
    assert sum_of_the_others(variants | {"Total": total}) == "Total"
    assert sum_of_the_others(variants | {"Total": counts[0]}) is None
    assert sum_of_the_others(variants | {"last": total}) is None
