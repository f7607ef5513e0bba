"""`abtest learn`, and what it takes from a report."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import yaml

import abtest
from abtest.learn.definitions import definition_of
from abtest.learn.effects import standard_error
from abtest.learn.history import LEAST_EXPERIMENTS
from abtest.result import Decision, Result
from tests.helpers import ROOT, write
from tests.learn.programmes import TRUTHS, Scenario, draw, programme, report_of


def save(reports):
    for report in reports:
        write(f"reports/{report.name}.json", report.to_json())


def learnt(cli, *arguments):
    status, printed = cli("learn", "--json", *arguments)
    assert status == 0, printed
    return json.loads(printed)


def spec_of(units, conversions, **keys):
    rows = [{"arm": arm, "n": units, "k": k} for arm, k in zip("ABC", conversions, strict=False)]
    return {
        "data": {"variant": "arm", "count": "n", "rows": rows},
        "variants": {"control": "A"},
        "metrics": {"bought": {"type": "conversion", "conversions": "k", **keys}},
    }


def with_verdict(report, verdict):
    return replace(report, recommendation=replace(report.recommendation, verdict=verdict))


def test_real_reports_teach_what_the_simulated_ones_do_and_the_prior_fits_a_spec(cli):
    random = np.random.default_rng(5)
    draws = [draw(random, TRUTHS["normal"](random, 2)) for _ in range(LEAST_EXPERIMENTS)]
    save(report_of(number, *counts) for number, counts in enumerate(draws))
    simulated = learnt(cli)["metrics"]["bought"]
    for number, (units, conversions, _) in enumerate(draws):
        save([replace(abtest.run(spec_of(units, conversions)), name=f"test-{number}")])
    real = learnt(cli)["metrics"]["bought"]
    assert real["experiments"] == LEAST_EXPERIMENTS
    assert real["prior"] == pytest.approx(simulated["prior"], rel=1e-3)
    assert 0 < real["winners"]["expected_lift"] < real["winners"]["observed_lift"]

    prior = yaml.safe_load(re.search("prior: .*", cli("learn")[1])[0])
    result = abtest.run(spec_of(10_000, [1000, 1100], **prior))
    assert 0 < result.metrics["bought"].comparisons["B"].expected_lift < 0.1


def test_only_finished_valid_reports_of_one_definition_count(cli):
    reports, _ = programme(Scenario("normal", experiments=45), seed=0)
    save(reports[:40])
    before = learnt(cli)["metrics"]["bought"]
    other = {
        "data": {"variant": "arm"},
        "metrics": {"bought": {"type": "conversion", "window": "1d"}},
    }
    save([with_verdict(reports[40], "invalid"), with_verdict(reports[41], "keep_running")])
    save([replace(reports[42], spec=other)])
    assert learnt(cli)["metrics"]["bought"] == before | {"defined_otherwise": 1}
    given_up = Decision("2026-01-01", "abandoned")
    save([replace(with_verdict(reports[41], "keep_running"), decision=given_up)])
    assert learnt(cli)["metrics"]["bought"]["experiments"] == 41


def test_too_few(cli):
    save(programme(Scenario("normal", 3, experiments=LEAST_EXPERIMENTS - 1), seed=0)[0])
    answer = learnt(cli)
    assert (answer["metrics"], answer["too_few"]) == ({}, {"bought": LEAST_EXPERIMENTS - 1})
    assert "Too few experiments" in cli("learn")[1]


def test_a_programme_with_no_winner(cli):
    save(report_of(number, 10_000, [1000, 1000], 2) for number in range(LEAST_EXPERIMENTS))
    answer = learnt(cli)["metrics"]["bought"]
    assert answer["winners"]["count"] == 0 and 0 < answer["prior"]["sd"] < 0.02  # One error is 4%.


def test_tags(cli):
    reports, _ = programme(Scenario("normal", experiments=50), seed=0)
    save([*reports[:10], *(replace(report, tags=["Checkout"]) for report in reports[10:])])
    assert learnt(cli, "--tag", "checkout")["metrics"]["bought"]["experiments"] == 40
    status, printed = cli("learn", "--tag", "chekout")
    assert status == 1 and 'Did you mean "Checkout"?' in printed


def test_a_folder_with_no_reports_or_a_damaged_one_is_refused(cli):
    assert cli("learn", "nowhere") == (
        1,
        "nowhere: holds no reports. Name the folder that `abtest run` writes to.\n",
    )
    write("reports/bad.json", '{"format": 1, "spec_hash": <<<<<<<')
    status, printed = cli("learn")
    assert status == 1 and "bad.json: is damaged" in printed


@pytest.mark.parametrize("name", ["won", "spend", "rate", "median"])
def test_a_report_from_the_first_release_implies_its_standard_errors(name):
    folder = ROOT / "tests/formats/1"
    old = Result.from_json((folder / "everything.json").read_bytes())
    new = abtest.run(folder / "everything.yaml")
    assert definition_of(old.spec, name) == definition_of(json.loads(new.to_json())["spec"], name)
    for key, comparison in old.metrics[name].comparisons.items():
        stated = new.metrics[name].comparisons[key].standard_error
        assert comparison.standard_error is None
        implied = standard_error(old, old.metrics[name], comparison)
        assert implied == pytest.approx(stated, rel=0.25 if name == "median" else 0.03)


NET = {"type": "mean", "formula": "revenue - 1"}
REVENUE = {"type": "mean", "table": "orders", "window": "7d"}
ORDERS = {"path": "a.csv", "where": "paid"}


@pytest.mark.parametrize(
    ("net", "revenue", "orders", "is_same"),
    [
        ({"role": "guardrail", "title": "Net", "covariates": "auto"}, {}, {}, True),
        ({}, {"value": "revenue"}, {"path": "b.csv"}, True),
        ({"cap": "p99"}, {}, {}, False),
        ({}, {"window": "14d"}, {}, False),
        ({}, {}, {"where": "true"}, False),
    ],
)
def test_definitions(net, revenue, orders, is_same):
    def definition(net, revenue, orders):
        metrics = {"net": NET | net, "revenue": REVENUE | revenue}
        return definition_of({"metrics": metrics, "tables": {"orders": ORDERS | orders}}, "net")

    assert (definition(net, revenue, orders) == definition({}, {}, {})) == is_same


def test_a_funnels_steps_count_in_their_order_and_with_their_tables():
    def definition(*steps, where="paid"):
        metric = {"type": "funnel", "steps": {step: {"table": step} for step in steps}}
        return definition_of({"metrics": {"m": metric}, "tables": {"b": {"where": where}}}, "m")

    assert len({definition(*"ab"), definition(*"ba"), definition(*"ab", where="true")}) == 3
