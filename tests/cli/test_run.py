import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import abtest
from tests.helpers import COMMAND, ROOT, write


def spec(name="test", converted=50, keys=""):
    return write(
        f"experiments/{name}.yaml",
        f"""
        data:
          variant: v
          count: n
          rows: [{{v: A, n: 500, k: 23}}, {{v: B, n: 500, k: {converted}}}]
        variants: {{control: A}}
        metrics: {{m: {{type: conversion, conversions: k}}}}
        {keys}
        """,
    )


def contents(folder="reports"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_a_refused_spec_stops_no_other_and_its_last_report_is_marked(cli):
    spec("first"), spec("second")
    assert cli("run")[0] == 0
    good = contents()
    spec("first", keys="alpha: high"), spec("second", 5)
    status, text = cli("run")
    assert status == 1 and "first.yaml:7: alpha" in text and "second: do_not_ship" in text
    assert b"out of date" in contents()["first.html"]
    assert b"Refused" in contents()["index.md"] and b"first.yaml:7: alpha" in contents()["index.md"]
    spec("first"), spec("second")
    assert cli("run")[0] == 0 and contents() == good


def test_gates_and_usage(cli):
    spec()
    assert cli("run", "--check")[0] == 3 and not Path("reports").exists()
    assert cli("run", "--fail-on", "invalid,ship")[0] == 3
    assert cli("run", "--check", "--fail-on", "invalid")[0] == 0
    spec(converted=51)
    assert cli("run", "--check")[0] == 3
    assert cli("run", "--fail-on", "nonsense")[0] == 2
    assert cli("--version") == (0, f"abtest {abtest.__version__}\n")


def test_no_report_overwrites_another_file(cli):
    spec("one", keys="name: same"), spec("two", keys="name: Same"), spec("README")
    write("reports/README.md", "Mine.")
    status, text = cli("run")
    assert status == 1 and "is also the name of" in text and "is not a report" in text
    assert Path("reports/README.md").read_text() == "Mine."


def test_a_full_disk_leaves_the_earlier_reports_whole(cli):
    cli("run", spec())
    earlier = {name: text for name, text in contents().items() if name.startswith("test")}
    done = subprocess.run(
        [*COMMAND, "run", spec(converted=5)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "cannot be written" in done.stderr
    assert "Traceback" not in done.stderr
    assert earlier.items() <= contents().items()
    assert not [name for name in contents() if name.endswith(".tmp")]


def test_an_interrupt_leaves_the_earlier_reports_whole(cli, monkeypatch):
    cli("run", spec())
    earlier, write_bytes = contents(), Path.write_bytes
    spec(converted=5)

    def interrupted(path, content):
        write_bytes(path, content[:50])
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_bytes", interrupted)
    assert cli("run")[0] == 130 and contents() == earlier


def test_github_gets_annotations_and_a_summary(cli, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    spec(), spec("bad", keys='alpha: "x\\n::warning::forged"')
    lines = cli("run")[1].splitlines()
    (command,) = (line for line in lines if line.lstrip().startswith("::"))
    assert command.startswith("::error file=experiments/bad.yaml,line=7::alpha")
    assert Path("summary.md").read_text() == Path("reports/index.md").read_text()


def test_templates_override_single_blocks_in_a_sandbox(cli):
    write("own/report.html.j2", "{% block footer %}<p>Ask {{ result.name }}</p>{% endblock %}")
    assert cli("run", spec(), "--templates", "own")[0] == 0
    assert all(it in contents()["test.html"] for it in (b"<p>Ask test</p>", b"Ship B"))
    write("own/report.html.j2", "{% block footer %}{{ view.__class__.__mro__ }}{% endblock %}")
    status, text = cli("run", "--templates", "own")
    assert status == 1 and "unsafe" in text


@pytest.mark.parametrize("arguments", [["--help"], ["validate", str(ROOT / "experiments")]])
def test_quick_commands_import_no_engine(arguments):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "abtest.cli" in imported and not any(it in imported for it in (" duckdb", " scipy"))


def test_the_process_leaves_no_temporary_data(folder):
    environment = os.environ | {"TMPDIR": str(folder)}
    subprocess.run([*COMMAND, "run", spec()], env=environment, check=True, capture_output=True)
    assert not list(folder.glob("abtest-*"))


@pytest.mark.parametrize(
    ("one_core", "settings"),
    [(False, {}), (True, {"TZ": "Pacific/Auckland", "LC_ALL": "C", "PYTHONUTF8": "0"})],
)
def test_the_committed_reports_are_what_any_machine_writes(folder, one_core, settings):
    is_limited = one_core and hasattr(os, "sched_setaffinity")
    shutil.copytree(ROOT / "experiments", "some where/experiments")
    subprocess.run(
        [*COMMAND, "run", folder / "some where/experiments", "--out", "some where/reports"],
        env=os.environ | settings,
        preexec_fn=lambda: is_limited and os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]),
        check=True,
        capture_output=True,
    )
    assert contents("some where/reports") == contents(ROOT / "reports")


@pytest.mark.parametrize("path", sorted((ROOT / "tests/formats").glob("*/*.json")), ids=str)
def test_committed_specs_and_reports_of_every_format_open_whole(path, cli):
    def holds(new, old):
        if isinstance(old, list):
            return len(new) == len(old) and all(map(holds, new, old))
        if not isinstance(old, dict):
            return new == old
        return all(holds(new[key], value) for key, value in old.items())

    old = json.loads(path.read_text("utf-8"))
    assert holds(json.loads(abtest.Result.from_json(path.read_bytes()).to_json()), old)
    assert abtest.run(path.with_suffix(".yaml")).spec_hash == old["spec_hash"]
    shutil.copytree(path.parent, "reports")
    assert cli("run", path.with_suffix(".yaml"))[0] == 0


def test_a_newer_or_damaged_report_is_not_overwritten(cli):
    cli("run", spec())
    text = Path("reports/test.json").read_text()
    for changed, message in (
        (text.replace('"format": 1', '"format": 99'), "newer abtest"),
        (f"<<<<<<< HEAD\n{text}", "is damaged"),
    ):
        write("reports/test.json", changed)
        status, printed = cli("run")
        assert status == 1 and message in printed
        assert Path("reports/test.json").read_text() == changed


@pytest.mark.parametrize("key", ["as_of", "read_until"])
def test_a_report_whose_date_is_no_date_is_damaged(cli, key):
    cli("run", spec())
    report = json.loads(Path("reports/test.json").read_text("utf-8"))
    write("reports/test.json", json.dumps(report | {"as_of": "2026-03-01", key: "soon"}))
    status, printed = cli("run", "--check")
    assert status == 1 and "test.json: is damaged" in printed


def test_broken_yaml_marks_the_report_of_its_name(cli):
    cli("run", spec("file", keys="name: other"))
    assert cli("run", spec("file", keys="name: other\n        title: [unclosed"))[0] == 1
    assert b"out of date" in contents()["other.html"] and "file.refused.txt" not in contents()


def test_deleted_specs(cli):
    spec(), spec("good"), spec("bad", keys="alpha: high")
    cli("run")
    Path("experiments/good.yaml").unlink(), Path("experiments/bad.yaml").unlink()
    assert "good.* has no spec" in cli("run")[1]
    assert "good.json" in contents() and b"Refused" not in contents()["index.md"]


def test_a_new_name_hides_no_change_of_rules(cli):
    cli("run", spec("first"), "--out", "old")
    cli("run", spec("second", keys="alpha: 0.2"), "--out", "new")
    assert "alpha: 0.05 → 0.2" in cli("diff", "old", "new")[1]


def test_many_specs_in_workers_give_what_each_gives_alone(cli, folder):
    for index in range(30):
        spec(f"t{index:02}", converted=20 + index)
    spec("t05", keys="alpha: many")
    spec("t07", keys="name: T06")
    write("experiments/t09.yaml", spec("t09").read_text().replace("k: 23", "k: 501"))
    environment = os.environ | {"TMPDIR": str(folder)}
    done = subprocess.run([*COMMAND, "run"], env=environment, capture_output=True, text=True)
    assert not list(folder.glob("abtest-*"))
    paths = sorted(Path("experiments").iterdir())
    halves = [cli("run", *it, "--out", "alone")[1] for it in (paths[:15], paths[15:])]
    cli("run", "--out", "spawned")  # This process has DuckDB open, and so is not forked.
    assert contents() == contents("alone") == contents("spawned")
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 3
    assert all(line in halves[0] for line in done.stderr.splitlines())
    shown = [line.partition(":")[0] for line in done.stdout.splitlines() if line.startswith("t")]
    assert shown == [it.stem for it in paths if it.stem not in ("t05", "t07", "t09")]
