"""A `query` over a file."""

import pytest

import abtest
from tests.helpers import refusal, write

pytestmark = pytest.mark.usefixtures("folder")


def spec(query, text="arm,x\nA,1\nA,2\nB,3\nB,5\n", data=None, **keys):
    write("d.csv", text)
    source = {"path": "d.csv", "query": query, "variant": "arm", **(data or {})}
    return {
        "data": source,
        "variants": {"control": "A"},
        "metrics": {"x": {"type": "mean"}},
        **keys,
    }


def means(spec):
    return [group.value for group in abtest.run(spec).metrics["x"].groups.values()]


def test_a_wide_export_is_made_long_from_cells_as_people_save_them():
    query = "select * from (unpivot source on A, B into name arm value x)"
    assert means(spec(query, "day;A;B\n1;1,5;1.000,5\n2;2,5;2.000,5\n")) == [2, 1500.5]


def test_ids_keep_their_zeros_and_a_reserved_word_needs_no_quotes():
    text = "id,arm,at,x\n007,A,2026-03-02,1\n7,A,2026-03-03,2\n8,B,2026-03-03,3\n9,B,2026-03-09,5\n"
    query = "select id, arm, 'é' as e, at, source.x from source where at < date '2026-03-05'"
    result = abtest.run(spec(query, text, {"unit": "id", "time": "at"}))
    assert (result.units, result.as_of) == ({"A": 2, "B": 1}, "2026-03-03")


@pytest.mark.parametrize(("zone", "mean"), [("", 1.5), ("Z", 1)])
def test_times_keep_their_meaning_in_the_plans_zone(zone, mean):
    rows = [("A", "02T10", 1), ("A", "02T23", 2), ("B", "02T10", 3), ("B", "04T10", 4)]
    text = "arm,at,x\n" + "".join(f"{arm},2026-03-{at}:30{zone},{x}\n" for arm, at, x in rows)
    plan = {"start": "2026-03-02", "end": "2026-03-02", "timezone": "Europe/Berlin"}
    assert means(spec("select * from source", text, {"time": "at"}, plan=plan)) == [mean, 3]


def test_a_bad_cell_is_refused_and_not_passed_on_as_empty():
    text = "arm,x\n" + "A,1\nB,2\n" * 500 + "B,oops\n"
    assert '"oops"' in refusal(spec("select arm, x + 1 as x from source", text))


@pytest.mark.parametrize(
    "query",
    [
        "select * from 'other.csv'",
        "select * from read_csv('other.csv')",
        "select arm, (select max(x) from read_csv('other.csv')) as x from source",
        "select * from source join orders using (arm)",
    ],
)
def test_a_query_reads_only_its_source(query):
    write("other.csv", "arm,x\nA,1\nB,2\n")
    assert "can read only `source`" in refusal(spec(query))


@pytest.mark.parametrize("query", ["select nope from source", "selec 1", "delete from source"])
def test_a_wrong_query_is_refused_by_its_key(query):
    assert refusal(spec(query)).startswith("data.query: ")
