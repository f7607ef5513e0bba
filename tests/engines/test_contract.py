"""Every engine gives the report that the same rows give as files."""

import json

import pytest
import yaml

import abtest
from tests.engines import warehouse
from tests.engines.helpers import ENGINES, on
from tests.helpers import differences, findings, refusal, write

on_each_engine = on(*ENGINES)


@on_each_engine
@pytest.mark.parametrize("name", warehouse.SPECS)
def test_results_agree(spec_on, engine, name):
    expected = findings(abtest.run(spec_on("files", name)))
    tested = [it["comparisons"]["it's new"]["p_value"] for it in expected["metrics"].values()]
    assert None not in tested
    assert differences(findings(abtest.run(spec_on(engine, name))), expected, 1e-7) == []


@on_each_engine
@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ({"type": "mean", "value": "tenure"}, 'column "tenure" is empty in 15'),
        ({"type": "mean", "value": "plan"}, 'in column "plan" is not a finite number (1,500 rows)'),
        ({"type": "conversion", "value": "visits"}, "write visits > 0"),
        ({"type": "mean", "value": "scor"}, 'Did you mean "score"?'),
        ({"type": "mean", "value": "joined"}, "holds dates"),
    ],
)
def test_bad_cells_are_refused_by_name(spec_on, engine, metric, message):
    spec = spec_on(engine, "order") | {"metrics": {"m": metric}, "segments": []}
    assert message in refusal(spec)


@on_each_engine
def test_ids_that_match_nothing_are_refused(spec_on, engine):
    spec = spec_on(engine, "dates and times as text")
    spec["tables"]["orders"]["unit"] = "status"
    spec["metrics"].pop("same_day")
    del spec["plan"]
    assert "no id in" in refusal(spec)


@on_each_engine
def test_calibrate_and_plan_run(spec_on, engine, cli):
    spec = spec_on(engine, "order") | {"segments": []}
    spec["metrics"] = {"score": {"type": "mean", "mde": "5%"}, "tied": spec["metrics"]["tied"]}
    write("spec.yaml", yaml.safe_dump(spec))
    metrics = json.loads(cli("calibrate", "spec.yaml", "--json")[1])["metrics"]
    assert all(0.025 < it["false_positives"]["rate"] < 0.075 for it in metrics.values())
    assert json.loads(cli("plan", "spec.yaml", "--json")[1])["metrics"]["score"]["units"] > 1000


@on_each_engine
@pytest.mark.parametrize(
    "query",
    [
        "delete from users",
        "select 1; commit; drop table users",
        "with gone as (delete from users returning *) select * from gone",
        "select * into copied from users",
    ],
)
def test_a_query_that_writes_is_refused(spec_on, engine, query):
    spec = spec_on(engine, "order")
    spec["data"] = {"connection": "${WAREHOUSE_URL}", "query": query, "variant": "arm"}
    assert refusal(spec).startswith("data.query: ")


@on_each_engine
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"unit": "buyer || '.0'"}, 'has the id "'),
        ({"where": "status = 'refunded'"}, 'would match "refunded" but for its case'),
    ],
)
def test_a_table_that_is_spelt_differently_is_refused(spec_on, engine, keys, message):
    spec = spec_on(engine, "dates and times as text")
    spec["tables"]["orders"] |= keys
    assert message in refusal(spec)
