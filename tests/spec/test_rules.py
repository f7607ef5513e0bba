"""Keys that do not go together are refused on their own line, before any data is read."""

import json
from itertools import pairwise

import jsonschema
import pytest
import yaml

import abtest
from abtest.spec.loader import load
from tests.helpers import write

pytestmark = pytest.mark.usefixtures("folder")

SHARED = """\
data: {path: seen.csv, unit: user, variant: arm, time: at}
variants: {control: A}
tables:
  orders: {path: orders.csv, time: at}
  users: {path: users.csv}
  invoices: {path: invoices.csv, unit: account, via: users}
library:
  revenue: {type: mean, table: orders, value: amount, window: 7d}
  basket: {type: ratio, table: orders, numerator: amount, denominator: 1}
metrics: {billed: {type: mean, table: invoices}}
"""
STEPS = "type: funnel, table: orders, steps: "
EVEN = "split: {A: 1, B: 1}"


def loaded(text):
    write("_shared.yaml", SHARED)
    return load(write("spec.yaml", f"extends: _shared.yaml\n{text}\n"))


def error_of(text):
    with pytest.raises(abtest.AbtestError) as raised:
        loaded(text)
    return str(raised.value)


def steps(count):
    return STEPS + str({f"step {it}": "amount > 0" for it in range(count)})


@pytest.mark.parametrize(
    ("keys", "key", "message"),
    [
        ("use: revenue, window: {from: 7d, to: 3d}", ".window", "must end after it starts"),
        ("use: revenue, window: {from: 7d}", ".window", "a start and an end"),
        ("use: revenue, periods: 2d", ".periods", "equal parts"),
        ("use: revenue, window: 27d, periods: 1d", ".periods", "from 2 to 26"),
        ("use: basket, periods: 1d", ".periods", "needs a `window`"),
        ("use: revenue, periods: 1d, test: welch_ranks", ".periods", "compares means"),
        ("type: mean, formula: revenu - 1", ".formula", 'Did you mean "revenue"?'),
        ("type: mean, formula: m + 1", ".formula", "depends on itself"),
        ("type: mean, formula: 3", ".formula", "names no metric"),
        ("type: mean, formula: basket", ".formula", "no single value for a unit"),
        ("type: mean, formula: revenue, table: orders", ".table", "cannot go with a formula"),
        ("type: ratio, numerator: {formula: m}, denominator: 1", ".numerator", "is a ratio"),
        ("type: quantile, quantile: 0.5, formula: revenue", ".formula", "does not apply"),
        (steps(1), ".steps", "from 2 to 10"),
        (steps(11), ".steps", "from 2 to 10"),
        (STEPS + "{a: x, b: {table: users}}", ".steps", "needs `time`"),
        (STEPS + "{a: x, b: {table: order}}", ".steps", 'Did you mean "orders"?'),
        (STEPS + "{a: x, b: {tabel: orders}}", ".steps.b.tabel", 'Did you mean "table"?'),
        (STEPS + "{a: {table: data}, b: {table: data}}, where: x", ".where", "no step reads"),
        ("type: time_to, table: orders", "", "needs a `window`"),
        ("type: mean, covariates: auto", ".covariates", "needs a `table`"),
    ],
    ids=lambda it: it[:40],
)
def test_refused_metrics(keys, key, message):
    error = error_of(f"metrics:\n  m: {{{keys}}}")
    assert error.startswith(f"spec.yaml:3: metrics.m{key}: ") and message in error


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: {exclude: [user]}", 'Did you mean "users"?'),
        ("data: {trigger: {table: users}}", "needs `time`"),
        ("data: {trigger: {table: data}}", "List the same source in `tables`"),
        ("tables: {invoices: {via: invoices}}", "no `via` of its own"),
        ("segments: {age: {value: age, bins: [50, 30]}}", "in rising order"),
        ("segments: [{value: age, bins: [30]}]", "or a mapping like"),
        ("covariates: always", "is not allowed"),
        ("plan: {start: 2026-03-02 25:00}", "is not a date or time"),
        ("variants: {phases: [{start: 2026-03-02, split: {A: 0, B: 1}}]}", "a full rollout"),
        (f"variants: {{{EVEN}, phases: [{{start: 2026-03-02, {EVEN}}}]}}", "in place of `split`"),
        (
            f"variants: {{phases: [{{start: 2026-03-09, {EVEN}}}, {{start: 2026-03-02, {EVEN}}}]}}",
            "after the previous phase",
        ),
    ],
)
def test_refused_populations(text, message):
    error = error_of(text)
    assert error.startswith("spec.yaml:2: ") and message in error


def test_periods_need_a_unit():
    metric = {"type": "mean", "window": "2d", "periods": "1d"}
    data = {"path": "seen.csv", "variant": "arm", "time": "at"}
    with pytest.raises(abtest.AbtestError, match=r"needs `data\.unit`"):
        load({"data": data, "variants": {"control": "A"}, "metrics": {"m": metric}})


def nested(depth):
    names = ["revenue", *(f"level_{it}" for it in range(depth))]
    entries = (f"  {b}: {{type: mean, formula: {a} + 1}}" for a, b in pairwise(names))
    return "\n".join(["metrics:", *entries])


def test_the_limits_themselves_are_allowed():
    assert len(loaded(nested(5)).spec.metrics) == 6
    assert "nested more than 5 deep" in error_of(nested(6))
    text = f"metrics: {{a: {{{steps(10)}}}, b: {{use: revenue, window: 26w, periods: 1w}}}}"
    assert len(loaded(text).spec.metrics["a"].steps) == 10


def test_the_schema_takes_every_form_that_the_loader_does(cli):
    text = f"""\
tags: web
covariates: auto
plan: {{start: 2026-03-02 14:00}}
data: {{exclude: users, where: {{a: x}}, trigger: {{table: orders, where: x}}}}
tables: {{orders: {{query: select * from source}}}}
variants: {{phases: [{{start: 2026-03-02, {EVEN}}}]}}
segments: {{age: {{value: users.age, bins: [30, 50]}}, tier: users.plan}}
metrics:
  a: {{use: revenue, window: {{from: 7d, to: 21d}}, periods: 7d, covariates: auto, title: A}}
  b: {{type: ratio, numerator: {{formula: revenue}}, denominator: 1, among: x}}
  c: {{{STEPS}{{one: x, two: {{table: orders, where: {{named: x}}}}}}}}
  d: {{type: time_to, table: orders, window: 7d, covariates: [{{before: auto}}, x]}}
  e: {{use: revenue, per_unit: distinct}}"""
    schema = json.loads(cli("schema")[1])
    for typed in (text, "metrics: [revenue]\nsegments: [x]"):
        form = loaded(typed).spec.normal_form()
        for tree in (yaml.load(typed, yaml.BaseLoader), yaml.safe_load(SHARED), form):
            jsonschema.validate(tree, schema)
        assert load(form).spec.normal_form() == form
