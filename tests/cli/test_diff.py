import json
from pathlib import Path

import pytest

from tests.cli.test_run import spec
from tests.helpers import commit_everything, write


def changes(cli, old="HEAD"):
    return json.loads(cli("diff", old, "reports", "--json")[1])


def rules(cli):
    return [(it["key"], it["before"], it["after"]) for it in changes(cli)["rules"]]


def test_an_inherited_rule_shows_once_with_or_without_a_rerun(cli):
    write("experiments/_base.yaml", "owner: growth")
    cli("run", spec(keys="extends: _base.yaml"))
    commit_everything()
    write("experiments/_base.yaml", "owner: sales\nalpha: 0.1")
    assert "after the start" in cli("diff", "HEAD", "reports")[1]
    assert rules(cli) == [("alpha", "0.05", "0.1")]
    assert changes(cli)["not_rerun"] == {"test": ["alpha"]}
    cli("run")
    assert rules(cli) == [("alpha", "0.05", "0.1")] and not changes(cli)["not_rerun"]


@pytest.mark.parametrize(
    ("was", "now", "is_late"),
    [("2020", "2020", True), ("2099", "2099", False), ("2020", "2099", True)],
)
def test_the_start_is_the_plans_even_with_no_report(cli, was, now, is_late):
    spec(keys=f"plan: {{start: {was}-01-01}}")
    commit_everything()
    spec(keys=f"plan: {{start: {now}-01-01, min_days: 1}}")
    Path("reports").mkdir()
    assert {rule["after_start"] for rule in changes(cli)["rules"]} == {is_late}


def test_a_spec_outside_experiments_is_found_by_its_report(cli):
    file = spec().rename("own.yaml")
    cli("run", file)
    commit_everything()
    write(file, file.read_text().replace("{m:", "{g: {type: conversion, conversions: k}, m:"))
    assert "metric g added as primary" in cli("diff", "HEAD", "reports")[1]


def test_a_renamed_spec_hides_nothing_though_its_old_report_stays(cli):
    cli("run", file := spec())
    commit_everything()
    file.unlink(), spec("renamed", keys="alpha: 0.2")
    assert rules(cli) == [("alpha", "0.05", "0.2")]


def test_a_refused_spec_or_damaged_report_stops_no_other(cli):
    cli("run", spec("one"), spec("two"), spec("three"))
    commit_everything()
    spec("one", keys="alpha: high"), spec("three", keys="alpha: 0.1")
    write("reports/two.json", '<<<<<<< "spec_hash"')
    status, comment = cli("diff", "HEAD", "reports")
    assert status == 0 and all(it in comment for it in ("one.yaml:7", "damaged", "0.05 → 0.1"))


@pytest.mark.parametrize(
    ("owner", "shown"),
    [("Ann (@ann), @org/team", "@ann @org/team"), ("growth", "growth"), ("a@b.org", "a@b.org")],
)
def test_a_new_verdict_is_announced_to_its_owner(cli, owner, shown):
    cli("run", spec(converted=25), "--out", "old")
    cli("run", spec(keys=f'owner: "{owner}"'))
    news = changes(cli, "old")
    assert news["title"] == "test: ship B" and news["announcement"].endswith(f"Owner: {shown}\n")
    assert news["verdicts"][0]["before"]["verdict"] == "inconclusive"
    assert changes(cli, "reports")["announcement"] is None


def test_specs_that_are_not_part_of_the_comparison_raise_no_alarm(cli):
    write(".gitignore", "vendor"), write("vendor/_base.yaml", "owner: growth")
    cli("run", spec(keys="extends: ../vendor/_base.yaml"))
    spec("broken", keys="alpha: high")
    commit_everything()
    for old in ("HEAD", "reports"):
        assert "No rule, verdict or number changed." in cli("diff", old, "reports")[1]
