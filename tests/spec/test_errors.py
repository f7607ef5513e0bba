import json

import jsonschema
import pytest
import yaml

import abtest
from abtest.spec.loader import load
from tests.helpers import ROOT, refusal, write

HEAD = "data: {path: d.csv, variant: arm}\nvariants: {control: A}\n"
METRICS = "metrics:\n  m: {type: mean}\n"


def test_every_error_is_shown_with_its_line_and_a_suggestion(folder):
    text = f"{HEAD}alpah: 0.05\nmetrics:\n  a: {{type: convertion}}\n  b: {{type: ratio}}\n"
    lines = refusal(write("spec.yaml", text)).splitlines()
    assert [line.split(": ")[:2] for line in lines] == [
        ["spec.yaml:3", "alpah"],
        ["spec.yaml:5", "metrics.a.type"],
        ["spec.yaml:6", "metrics.b"],
    ]
    assert 'Did you mean "alpha"?' in lines[0] and 'Did you mean "conversion"?' in lines[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("alpha: 0.05\nalpha: 0.1", "is repeated"),
        ("title:", "has no value"),
        ("alpha: 5", "Write it like 0.05 or 5%"),
        ("name: ../outside", "cannot name the report files"),
        ("name: index", "is taken"),
        ("title: ! draft", "takes for a tag"),
        ("title: [unclosed", "is not valid YAML"),
        ("plan: {start: 03/04/2026}", "is not a date"),
        ("plan: {start: 2026-03-02, end: 2026-03-01}", "is before the start"),
        ("plan: {start: 2026-03-02, timezone: Europe/Berlim}", 'Did you mean "Europe/Berlin"'),
        ("plan: {start: 2026-03-02, stopping: sequential}", "needs `units`"),
        ("extends: spec.yaml", "cycle"),
        ("extends: absent.yaml", "there is no file"),
        ("title: " + "[" * 30 + "]" * 30, "20 levels"),
        ("title: " + "x" * 1_000_001, "over 1 MB"),
        (
            "a0: &a0 [x, x]\n"
            + "\n".join(f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}x]" for i in range(1, 12)),
            "200,000 values",
        ),
    ],
    ids=lambda it: it[:24],
)
def test_refused_keys(folder, text, message):
    assert message in refusal(write("spec.yaml", HEAD + METRICS + text))


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("{type: mean, test: fisher}", "Use auto, welch, student"),
        ("{type: mean, mde: 3}", "needs a suffix"),
        ("{type: mean, window: 7}", "is not a duration"),
        ("{type: mean, window: 7d}", "needs `time`"),
        ("{type: mean, cap: 99%}", "is ambiguous"),
        ("{type: mean, test: z}", "`sigma` go together"),
        ("{type: mean, table: orders}", "is not in `tables`"),
        ("{type: category, role: primary}", "never primary"),
        ("{type: mean, value: '(select max(x) from t)'}", "no subquery"),
        ("{type: conversion, test: fisher}\nplan: {start: 2026-03-02}", "one look only"),
    ],
)
def test_refused_metrics(folder, metric, message):
    assert message in refusal(write("spec.yaml", f"{HEAD}metrics:\n  m: {metric}\n"))


def test_labels_stay_as_typed(folder):
    write("d.csv", "arm,m\n" + "".join(f"{v},{x}\n" for v in ("no", "010", "1.10") for x in (1, 2)))
    result = abtest.run(write("spec.yaml", HEAD.replace(": A", ": no") + METRICS))
    assert set(result.units) == {"no", "010", "1.10"}


def test_extends_merges_and_errors_point_into_the_right_file(folder):
    write("_shared.yaml", f"{HEAD}alpha: 1%\nmetrics:\n  m: {{type: mean, cap: 9}}\n")
    path = write("spec.yaml", "extends: _shared.yaml\nalpha: 10%\nmetrics: {m: {floor: 1}}")
    spec = load(path).spec
    assert (spec.alpha, spec.metrics["m"].cap.amount, spec.metrics["m"].floor.amount) == (0.1, 9, 1)
    write("_shared.yaml", f"{HEAD}metrics:\n  m: {{type: meen}}\n")
    assert refusal(path).startswith("_shared.yaml:4: metrics.m.type")


def test_the_schema_describes_every_key_and_accepts_the_examples(cli):
    schema = json.loads(cli("schema")[1])
    models = [schema, *schema["$defs"].values()]
    assert all(key["description"] for model in models for key in model["properties"].values())
    for path in (ROOT / "experiments").rglob("*.yaml"):
        spec = json.loads(json.dumps(yaml.safe_load(path.read_text("utf-8")), default=str))
        jsonschema.validate(spec, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"metrics": {"m": {"type": "meen"}}}, schema)


def test_a_spec_copied_from_a_web_page(folder):
    pasted = write("spec.yaml", (HEAD + METRICS).replace(" ", "\N{NO-BREAK SPACE}"))
    assert load(pasted).spec.metrics["m"].type == "mean"


@pytest.mark.parametrize("mark", ["", "\N{BYTE ORDER MARK}"])
def test_a_spec_is_utf_8_however_late_its_first_accent(folder, mark):
    text = HEAD + METRICS + "# Plain words.\n" * 20_000 + "title: Café crème"
    assert load(write("spec.yaml", (mark + text).encode())).spec.title == "Café crème"
    assert "Save it as UTF-8" in refusal(write("spec.yaml", text.encode("cp1252")))
