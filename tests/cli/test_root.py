import subprocess
from pathlib import Path

import duckdb
import pytest

from tests.helpers import COMMAND, write

ROWS = "arm,x\nA,1\nA,2\nB,3\nB,5\n"
REST = "variants: {control: A}\nmetrics: {x: {type: mean}}\n"


def spec(source, name="repo/test.yaml"):
    return write(name, f"data: {{{source}, variant: arm}}\n{REST}")


@pytest.fixture(autouse=True)
def files(folder):
    write("repo/data/own.csv", ROWS), write("repo-private/salaries.csv", ROWS)
    with duckdb.connect("repo-private/all.duckdb") as database:
        database.execute("CREATE TABLE t AS FROM 'repo/data/own.csv'")
    Path("repo/file.csv").symlink_to(folder / "repo-private/salaries.csv")
    Path("repo/linked").symlink_to(folder / "repo-private")
    Path("repo/inner.csv").symlink_to("data/own.csv")


@pytest.mark.parametrize(
    "source",
    [
        "path: ../repo-private/salaries.csv",
        "path: ../repo-private/*.csv",
        "path: ../repo-private",
        "path: ../repo-private/salary.csv",
        "path: linked/salary.csv",
        "path: file.csv",
        "path: l*/*.csv",
        "path: [data/own.csv, file.csv]",
        "connection: linked/all.duckdb, table: t",
    ],
)
def test_data_outside_is_neither_read_nor_listed(cli, source):
    status, printed = cli("run", spec(source), "--root", "repo")
    assert status == 1 and "outside" in printed and "salaries" not in printed


@pytest.mark.parametrize("path", ["data/*.csv", "../repo/data/own.csv", "inner.csv", "data"])
def test_data_inside_is_read_even_where_the_root_is_a_link(cli, path):
    Path("alias").symlink_to("repo")
    assert cli("run", spec(f"path: {path}"), "--root", "alias")[0] == 0


@pytest.mark.parametrize("command", ["run", "validate --data", "sql", "plan", "calibrate"])
def test_every_command_is_confined(cli, command):
    Path("repo/link.yaml").symlink_to(spec("path: own.csv", "repo-private/s.yaml").absolute())
    for file in (spec("path: file.csv"), "repo/link.yaml", "repo-private/s.yaml"):
        status, printed = cli(*command.split(), file, "--root", "repo")
        assert status == 1 and "outside" in printed


def test_an_inherited_file_outside_is_not_read(cli):
    write("repo-private/_base.yaml", "hidden_key: 1")
    for name in ("_base", "_absent"):
        write("repo/test.yaml", f"extends: linked/{name}.yaml")
        status, printed = cli("validate", "repo", "--root", "repo")
        assert status == 1 and "outside" in printed and "hidden_key" not in printed


def test_no_link_leads_reports_or_templates_outside(cli):
    run = ["run", spec("path: inner.csv"), "--root", "repo"]
    assert "outside" in cli(*run, "--out", "repo/linked")[1]
    assert not Path("repo-private/test.json").exists()
    write("repo/house/report.md.j2", "{% include 'part' %}")
    Path("repo/house/part").symlink_to("../file.csv")
    assert "outside" in cli(*run, "--templates", "repo/house")[1]
    Path("repo/reports").mkdir()
    Path("repo/reports/a.refused.txt").symlink_to(write("p.txt", "a.yaml:1: hidden").absolute())
    assert cli(*run, "--out", "repo/reports")[0] == 0
    assert "hidden" not in Path("repo/reports/index.md").read_text("utf-8")


def test_workers_are_confined(cli):
    for index in range(30):
        spec("path: file.csv", f"repo/t{index}.yaml")
    arguments = ["run", "repo", "--root", "repo"]
    forked = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True).stderr
    assert forked.count("outside") == cli(*arguments)[1].count("outside") == 30
