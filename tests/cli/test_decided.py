import json
import shutil
from pathlib import Path

import pytest

from tests.cli.test_run import contents
from tests.helpers import ROOT, write

SPEC = """\
data: {path: ../d.csv, variant: arm, time: day, unit: id}
variants: {control: A}
metrics:
  x: {type: mean, cap: 30}
decision: {date: 2026-03-10, outcome: shipped, variant: B}
"""


def data(units):
    rows = [f"{unit},{'AB'[unit % 2]},{unit % 7},2026-03-02" for unit in range(units)]
    write("d.csv", "\n".join(["id,arm,x,day", *rows]))


def report(name="test"):
    return json.loads(Path(f"reports/{name}.json").read_text("utf-8"))


@pytest.fixture
def decided(cli):
    """The files of a decided report of 400 units, of which 20 are left in the data."""
    data(400)
    write("experiments/test.yaml", SPEC)
    assert cli("run")[0] == 0
    data(20)
    return contents()


def test_new_wording_gives_what_a_run_on_the_whole_data_would(cli, decided):
    text = SPEC.replace("cap: 30", "cap: 30, description: Minutes.").replace("B}", "B, note: Won.}")
    write("experiments/test.yaml", f"{text}owner: growth\ntitle: New\nhypothesis: More.\n")
    status, printed = cli("run")
    assert status == 0 and "--reopen" not in printed and cli("run", "--check")[0] == 0
    data(400)
    cli("run", "--out", "fresh")
    assert contents() == contents("fresh") != decided


@pytest.mark.parametrize(
    ("old", "new", "keys"),
    [
        ("cap: 30", "cap: 3", ["metrics.x.cap"]),
        ("  x:", "  y: {type: mean, value: x}\n  x:", ["metrics.y"]),
        ("03-10", "03-11", ["decision.date"]),
        ("decision:", "alpha: 0.1\n# decision:", ["alpha", "decision"]),
        ("metrics:", "tables: {d: {path: nowhere.csv}}\nmetrics:", []),
        ("metrics:", "tags: [web]\nalpha: 5%\nmetrics:", []),
    ],
)
def test_an_edit_is_pointed_out_until_it_is_undone(cli, decided, old, new, keys):
    write("experiments/test.yaml", SPEC.replace(old, new))
    for _ in range(2):
        status, printed = cli("run")
        assert status == 0 and ("--reopen" in printed) == bool(keys)
        assert (report()["units"]["A"], report()["edited_since_decision"]) == (200, keys)
    write("experiments/test.yaml", SPEC)
    assert cli("run")[0] == 0 and contents() == decided


def test_reopen_recomputes(cli, decided):
    write("experiments/test.yaml", SPEC.replace("cap: 30", "cap: 3"))
    assert cli("run", "--reopen")[0] == 0
    assert (report()["units"]["A"], report()["edited_since_decision"]) == (10, [])


@pytest.mark.parametrize("options", [[], ["--reopen"]])
def test_a_refusal_loses_nothing(cli, decided, options):
    Path("d.csv").unlink()
    write("experiments/test.yaml", SPEC if options else f"{SPEC}title: [")
    assert cli("run", *options)[0] == 1 and report()["out_of_date"]
    write("experiments/test.yaml", SPEC)
    assert cli("run")[0] == 0 and contents() == decided


@pytest.mark.parametrize("name", ["test", "renamed"])
def test_a_moved_spec_keeps_its_numbers(cli, decided, name):
    Path("experiments/test.yaml").unlink()
    write(f"experiments/done/{name}.yaml", SPEC.replace("../", "../../"))
    assert cli("run")[0] == 0
    assert (report(name)["units"]["A"], report(name)["edited_since_decision"]) == (200, [])
    assert report(name)["spec_file"] == f"../experiments/done/{name}.yaml"


def test_another_experiment_takes_neither_the_name_nor_the_numbers(cli, decided):
    assert cli("run", write("experiments/copy.yaml", SPEC))[0] == 0
    assert report("copy")["units"]["A"] == 10
    Path("experiments/test.yaml").unlink()
    status, printed = cli("run", write("other/test.yaml", SPEC.partition("decision")[0]))
    assert status == 1 and "name of a decided experiment" in printed
    assert report()["units"]["A"] == 200


def test_a_decided_report_of_the_first_format_stays_decided(cli):
    first = ROOT / "tests/formats/1"
    shutil.copytree(first, "experiments", ignore=shutil.ignore_patterns("*.csv", "*.json"))
    old = json.loads((first / "everything.json").read_text("utf-8"))
    old["spec"].setdefault("tables", {})["shared"] = {"path": ["shared.csv"]}
    write("reports/everything.json", json.dumps(old))
    status, printed = cli("run")
    assert old["decision"] and status == 0 and "--reopen" not in printed
    assert report("everything")["recommendation"] == old["recommendation"]
