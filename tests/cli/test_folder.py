"""What a run may write to the folder of reports, and what it must leave alone."""

import copy
import json
import os
import random
import subprocess
from pathlib import Path

import pytest

from tests.cli.test_run import contents, spec
from tests.helpers import COMMAND, ROOT, write


def test_two_specs_with_one_stem(cli, monkeypatch):
    second, first = spec("a/test", 5), spec("b/test")
    assert cli("run", first)[0] == 0
    good = contents()
    for arguments in ([second], [], [spec("c/test", keys="alpha: high")]):
        status, printed = cli("run", *arguments)
        assert status == 1 and contents() == good, printed
    assert "also the name of b/test.yaml" in cli("run", second)[1]
    monkeypatch.chdir("experiments/b")
    assert cli("run", "test.yaml", "--out", "../../reports")[0] == 0
    assert contents("../../reports") == good


def test_a_name_is_free_once_its_spec_has_moved_or_taken_another(cli):
    cli("run", spec("a/test"))
    Path("experiments/a").rename("experiments/b")
    assert cli("run")[0] == 0
    spec("b/test", keys="name: other")
    assert cli("run", spec("c/test"))[0] == 0


@pytest.mark.parametrize(
    "rows",
    [
        "arm,x\nA,1\nB,secret",
        "arm,secret\nA,1\nB,2",
        "secret1,secret2\nA,1\nB,2",
        "arm,x\nsecret,1\nB,2",
    ],
)
def test_only_the_terminal_sees_the_data(cli, monkeypatch, rows):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    text = "data: {path: d.csv, variant: arm}\nvariants: {control: A}\nmetrics: {x: {type: mean}}"
    write("d.csv", "arm,x\nA,1\nA,2\nB,3\nB,5")
    cli("run", write("t.yaml", text), "--out", "old"), cli("run", "t.yaml")
    write("d.csv", rows)
    status, printed = cli("run", "t.yaml")
    assert status == 1 and "secret" in printed and "Reports are in" not in printed
    public = [line for line in printed.splitlines() if line.startswith("::error")]
    public += [Path("summary.md").read_text("utf-8"), *map(bytes.decode, contents().values())]
    public += [cli("diff", "old", "reports", *options)[1] for options in ([], ["--json"])]
    assert not [text for text in public if "secret" in text]
    assert contents()["t.refused.txt"].startswith(b"t.yaml:")


def test_a_users_own_refused_file_is_left_alone(cli):
    for name in ("notes", "test"):
        write(f"reports/{name}.refused.txt", "Ideas that we turned down.")
    write("reports/gone.refused.txt", "gone.yaml:3: alpha: as version 0.2.0 wrote it.")
    spec()
    assert cli("run")[0] == 0 and b"Refused" not in contents()["index.md"]
    spec(keys="alpha: high")
    assert cli("run")[0] == 1 and b"test.yaml:7" in contents()["index.md"]
    refusals = [text for name, text in contents().items() if name.endswith(".refused.txt")]
    assert refusals == [b"Ideas that we turned down."] * 2


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value))[:1]:
            yield from places(value[key], (*path, key))


def test_a_report_edited_by_hand_never_crashes_a_command(cli):
    first = ROOT / "tests/formats/1"
    good = json.loads((first / "everything.json").read_text("utf-8"))
    good["metrics"] = dict(list(good["metrics"].items())[:1])
    write("old/everything.json", json.dumps(good))
    chooser, statuses = random.Random(1), set()
    shallow = [path for path in places(good) if 0 < len(path) <= 3]
    for *path, last in chooser.sample(shallow, 80):
        parent = report = copy.deepcopy(good)
        for key in path:
            parent = parent[key]
        parent[last] = chooser.choice([None, "soon", [], {}, -1, type(parent[last])()])
        write("reports/everything.json", json.dumps(report))
        assert cli("diff", "old", "reports")[0] in (0, 1)
        statuses.add(cli("run", first / "everything.yaml")[0])
    assert statuses == {0, 1}


def test_a_report_that_lost_its_format_is_still_followed(cli):
    cli("run", spec(keys="decision: {date: 2026-03-01, outcome: abandoned}"))
    good = contents()
    write("reports/test.json", good["test.json"].replace(b'"format": 1,', b"", 1))
    spec(converted=5, keys="decision: {date: 2026-03-01, outcome: abandoned}")
    cli("run")
    assert json.loads(contents()["test.json"])["recommendation"]["verdict"] == "ship"


def test_a_checkout_with_crlf_changes_no_report(cli):
    for name in ("checkout.yaml", "_defaults.yaml", "data/exposures.csv", "data/orders.csv"):
        write(f"experiments/{name}", (ROOT / "experiments/shop" / name).read_bytes())
    assert cli("run")[0] == 0
    for file in [*Path("experiments").rglob("*.*"), *Path("reports").iterdir()]:
        file.write_bytes(file.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    assert cli("run", "--check")[0] == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_output_to_a_full_disk(folder):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*COMMAND, "schema"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "No space left" in done.stderr
    assert "Traceback" not in done.stderr


def test_redirected_output_keeps_its_minus_signs(folder):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    command = [*COMMAND, "run", spec(converted=5)]
    assert "−78" in subprocess.check_output(command, env=environment).decode()


def test_the_systems_time_zones_are_not_used(folder):
    from importlib.resources import files

    write("zones/Mars/Base", (files("tzdata") / "zoneinfo/UTC").read_bytes())
    environment = os.environ | {"PYTHONTZPATH": str(folder / "zones")}
    for zone, status in (("Mars/Base", 1), ("Asia/Tokyo", 0)):
        file = spec(keys=f"plan: {{start: 2099-01-01, timezone: {zone}}}")
        assert subprocess.call([*COMMAND, "validate", file], env=environment) == status
