"""Whatever is typed, the only error is the product's own."""

import json
import operator
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import abtest
from abtest.metrics.derived import needs_of
from abtest.spec.loader import load
from tests.helpers import ROOT, refusal
from tests.metrics import shop

EXAMPLES = [
    (ROOT / "experiments/shop/_defaults.yaml").read_text("utf-8") + "metrics: [purchase_funnel]",
    (ROOT / "experiments/signup.yaml").read_text("utf-8"),
    (ROOT / "tests/formats/1/everything.yaml").read_text("utf-8"),
]
YAML = [*"{}[]:,&*!|>'\"#%@-?\t\n\\", "<<: ", "\n  ", "&a ", "*a", "1e999", "\\ud800", "---\n", ""]
OPERANDS = ["x", "word", "day", "1", "0", "1e300", "'a'", "'2026-03-01'", "null", "true", "*", "?"]
FORMS = [f"{{}} {it} {{}}" for it in ("+", "/", "%", "^", "||", "=", "<", "and", "like", "is", ";")]
FORMS += [f"{it}({{}})" for it in ("", "not ", "-", "ln", "exp", "trim", "round", "sum", "length")]
FORMS += [
    f"{it}({{}}, {{}})" for it in ("left", "power", "least", "coalesce", "round", "log", "if")
]
FORMS += [f"cast({{}} as {it})" for it in ("int", "date", "text", "boolean", "blob")]
FORMS += ["case when {} then {} end", "{} in ({})", "{} + interval {} day", "{}[{}]", "{}.{}"]
expressions = st.recursive(
    st.sampled_from(OPERANDS),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner),
    max_leaves=8,
)


def spec_with(expression, kind="mean"):
    rows = [
        {"arm": "AB"[it % 2], "x": it - 2, "word": f"w{it}", "day": f"2026-03-0{it + 1}"}
        for it in range(6)
    ]
    metric = {"type": kind, "value": expression, "missing": "drop"}
    return {
        "data": {"rows": rows, "variant": "arm"},
        "variants": {"control": "A"},
        "metrics": {"m": metric},
    }


@settings(max_examples=400)
@given(
    st.sampled_from(EXAMPLES),
    st.lists(
        st.tuples(st.integers(0, 10**4), st.integers(0, 12), st.sampled_from(YAML) | st.text()),
        min_size=1,
        max_size=3,
    ),
)
def test_damaged_specs(tmp_path, text, edits):
    for at, length, inserted in edits:
        text = text[: at % len(text)] + inserted + text[at % len(text) + length :]
    (tmp_path / "spec.yaml").write_text(text, "utf-8")
    try:
        assert load(tmp_path / "spec.yaml").spec.digest()
    except abtest.AbtestError as error:
        assert all(problem.file and problem.message for problem in error.problems)


def whole_spec():
    tables = {name: {"path": name, "time": "at"} for name in ("events", "orders", "refunds")}
    tables |= {name: {"path": name} for name in ("users", "bots", "logins")}
    tables["invoices"] = {"path": "x", "time": "at", "unit": "account", "via": "logins"}
    data = {"path": "seen", "unit": "user", "variant": "arm", "time": "at", "exclude": ["bots"]}
    data |= {"where": {"named": "x"}, "trigger": {"table": "events", "where": "x"}}
    spec = {"data": data, "tables": tables, "variants": shop.RAMP, "library": shop.LIBRARY}
    spec["metrics"] = {name: {"use": name} for name in list(shop.LIBRARY)[3:]}
    spec["segments"] = {"age": {"value": "users.age", "bins": [30]}}
    return json.loads(json.dumps(spec | {"covariates": "auto"}))


def places_in(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places_in(tree[key])


WORDS = st.sampled_from(
    [
        *("use", "formula", "table", "where", "steps", "via", "from", "to", "before", "value"),
        *("type", "periods", "window", "covariates", "among", "numerator", "per_unit", "count"),
        *("revenue", "net", "checkout", "wait", "orders", "data", "auto", "7d", "funnel", "ratio"),
    ]
)
VALUES = st.recursive(
    WORDS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2)
)


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, 10**4), st.none() | WORDS, VALUES), max_size=2))
def test_any_value_under_any_key(edits):
    spec = whole_spec()
    for index, new_key, value in edits:
        places = list(places_in(spec))
        holder, key = places[index % len(places)]
        holder[new_key if new_key and isinstance(holder, dict) else key] = value
    try:
        loaded = load(spec).spec
    except abtest.AbtestError as error:
        assert edits and all(problem.key for problem in error.problems)
    else:
        assert loaded.digest() and all(needs_of(loaded, name) for name in loaded.metrics)


@settings(max_examples=400)
@given(expressions | st.text(max_size=12), st.sampled_from(["mean", "conversion", "category"]))
def test_no_expression_gives_a_traceback(expression, kind):
    with suppress(abtest.AbtestError):
        assert abtest.run(spec_with(expression, kind)).to_json()


ARITHMETIC = {
    "({} + {})": operator.add,
    "({} - {})": operator.sub,
    "({} * {})": operator.mul,
    "({} / {})": lambda a, b: a / b if b else None,
    "least({}, {})": min,
    "greatest({}, {})": max,
    "abs({} - {})": lambda a, b: abs(a - b),
    "case when {0} < {1} then {1} else {0} * 2 end": lambda a, b: b if a < b else a * 2,
}


def combined(form, left, right):
    """Each side is a text, with its values in the rows of the variant B."""
    pairs = zip(left[1], right[1], strict=True)
    values = [None if None in pair else ARITHMETIC[form](*pair) for pair in pairs]
    return form.format(left[0], right[0]), values


@settings(max_examples=100)
@given(
    st.recursive(
        st.sampled_from([("x", [-1, 1, 3]), ("length(word)", [2] * 3), ("0.5", [0.5] * 3)]),
        lambda inner: st.builds(combined, st.sampled_from(list(ARITHMETIC)), inner, inner),
        max_leaves=6,
    ).filter(lambda example: None not in example[1])
)
def test_a_sound_expression_is_accepted_and_gives_its_value(example):
    text, values = example
    group = abtest.run(spec_with(text)).metrics["m"].groups["B"]
    assert (group.n, group.value) == (3, pytest.approx(sum(values) / 3))


@pytest.mark.parametrize(
    ("expression", "mean"),
    [
        ("x / 4", 0.25),
        ("1 / (x - 1)", 0),
        ("least(x, null)", None),
        ("round(x / 2)", 2 / 3),
        ("x % 2", 1 / 3),
        ("upper(word) in ('W1', 'W2')", 1 / 3),
        ("day + interval 1 day > '2026-03-05'", 1 / 3),
    ],
)
def test_what_expressions_mean(expression, mean):
    found = abtest.run(spec_with(expression)).metrics["m"].groups["B"].value
    assert found == (None if mean is None else pytest.approx(mean))


@pytest.mark.parametrize(
    "expression",
    ["1; drop table t", "(select 1)", "read_text('d.csv')", "getenv('HOME')", "sum(x)", "random()"],
)
def test_only_listed_functions_of_one_row(expression):
    assert refusal(spec_with(expression)).startswith("metrics.m.value: ")
