import pytest

import abtest
from abtest.spec.loader import load
from tests.helpers import refusal, write

pytestmark = pytest.mark.usefixtures("folder")

SHARED = """\
data:
  path: seen.csv
  unit: user
  variant: arm
  time: at
  where: {no_staff: not is_staff}
variants: {control: A}
tables:
  orders: {path: orders.csv, time: at}
  bots: {path: bots.csv}
  testers: {path: testers.csv}
library:
  revenue: {type: mean, table: orders, value: amount, window: 7d, title: Revenue}
  bought: {type: conversion, table: orders, window: 7d}
  score: {type: mean}
  margin: {type: mean, formula: revenue / 4}
"""


def spec(text, shared=SHARED):
    seen = [f"{it},{'AB'[it % 2]},2026-03-02,{it > 17},{it}" for it in range(20)]
    write("seen.csv", "\n".join(["user,arm,at,is_staff,score", *seen]))
    write("orders.csv", "user,at,amount\n0,2026-03-02,18\n1,2026-03-05,36\n2,2026-03-20,5\n")
    write("bots.csv", "user\n16\n")
    write("testers.csv", "user\n14\n")
    write("_shared.yaml", shared)
    return write("spec.yaml", f"extends: _shared.yaml\n{text}\n")


def values(text, shared=SHARED):
    metrics = abtest.run(spec(text, shared)).metrics
    return {name: [it.value for it in metric.groups.values()] for name, metric in metrics.items()}


def test_only_the_metrics_that_are_named_run():
    assert values("metrics: [margin]") == {"margin": [0.5, 1]}
    assert values("metrics: bought") == {"bought": pytest.approx([1 / 9, 1 / 9])}
    assert values("metrics: {revenue: {role: primary}, early: {use: revenue, window: 1d}}") == {
        "revenue": [2, 4],
        "early": [2, 0],
    }


def test_an_entry_reads_its_own_column_under_another_name():
    found = values("metrics: {capped: {use: score, cap: 1}, again: {use: capped, floor: 0.5}}")
    assert found == {"capped": pytest.approx([8 / 9, 1]), "again": pytest.approx([8.5 / 9, 1])}


@pytest.mark.parametrize(
    ("inherited", "own"),
    [("{bought: {role: guardrail}}", "[revenue]"), ("[bought]", "{revenue: {role: primary}}")],
)
def test_a_list_of_names_keeps_the_inherited_metrics(inherited, own):
    assert list(values(f"metrics: {own}", f"{SHARED}metrics: {inherited}")) == ["bought", "revenue"]


def test_a_second_view_of_a_guardrail_is_no_guardrail():
    text = "metrics: {revenue: {role: guardrail, margin: 1%}, early: {use: revenue, window: 1d}}"
    assert load(spec(text)).spec.metrics["early"].role is None


@pytest.mark.parametrize(
    ("where", "units"), [("score > 1", 8), ("{late: score > 1}", 8), ("{no_staff: 'true'}", 10)]
)
def test_named_conditions_add_up_and_one_name_replaces_its_own(where, units):
    assert abtest.run(spec(f"metrics: [score]\ndata: {{where: {where}}}")).units["A"] == units


@pytest.mark.parametrize(("own", "units"), [("[testers]", 7), ("bots", 8), ("[]", 9)])
def test_exclusions_add_up_until_a_spec_clears_them(own, units):
    shared = SHARED.replace("  unit: user", "  unit: user\n  exclude: bots")
    path = spec(f"metrics: [score]\ndata: {{exclude: {own}}}", shared)
    assert abtest.run(path).units["A"] == units


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("library:", "library:\n  gone: {type: meen, table: nowhere, formula: gone +}"),
        ("library:", "library:\n  amount: {type: mean, table: bots}\n  user: {use: nothing}"),
        ("tables:", "tables:\n  retired: {path: no_such.csv, colour: red, via: bots}"),
        ("tables:", "tables:\n  far: {connection: '${NOT_SET}', table: t}"),
        ("bought: {type: conversion, table: orders", "bought: {type: conversion, table: bots"),
    ],
)
def test_what_a_spec_does_not_use_changes_no_byte_of_its_report(old, new):
    text = "metrics: [margin, score]\ncovariates: auto"
    before = abtest.run(spec(text)).to_json()
    assert abtest.run(spec(text, SHARED.replace(old, new))).to_json() == before


def test_an_entry_that_only_a_formula_reads_is_in_the_hash():
    before = load(spec("metrics: [margin]")).spec.digest()
    assert load(spec("metrics: [margin]", SHARED.replace("7d", "8d"))).spec.digest() != before


def test_shared_covariates_go_to_each_metric_that_can_take_them():
    text = """\
covariates: auto
metrics:
  revenue: {}
  margin: {}
  score: {}
  plain: {use: revenue, covariates: []}
  ranked: {use: revenue, test: mann_whitney}"""
    metrics = load(spec(text)).spec.metrics
    assert [name for name, metric in metrics.items() if metric.covariates] == ["revenue", "margin"]


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("metrics:\n- score\n- revenu", 4, 'Did you mean "revenue"?'),
        ("metrics:\n  revenu: {role: primary}", 3, "has no `type`, and is not in `library`. Did"),
        ("metrics:\n  m:\n    use: revenu", 4, 'Did you mean "revenue"?'),
        ("metrics:\n  a: {use: b}\n  b: {use: a}", 3, "leads back to itself"),
        ("metrics:\n  m:\n    use: margin\n    window: 1d", 5, "cannot go with a formula"),
    ],
)
def test_errors_are_on_their_line(text, line, message):
    error = refusal(spec(text))
    assert error.startswith(f"spec.yaml:{line}: ") and message in error


def test_an_error_in_an_entry_points_into_the_library():
    error = refusal(spec("metrics: {m: {use: revenue}}", SHARED.replace("amount", "amuont")))
    assert error.startswith("_shared.yaml:13: metrics.m.value: ")
