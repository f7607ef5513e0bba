import json
import shutil
from pathlib import Path

import duckdb
import pytest

from tests.cli.github import BOT, GitHub, git
from tests.helpers import write

pytestmark = pytest.mark.skipif(
    not (shutil.which("jq") and shutil.which("bash")), reason="needs jq and bash, as runners have"
)

SPEC = """
data: {path: NAME.csv, variant: v, count: n}
variants: {control: A}
metrics: {m: {type: conversion, conversions: k}}
owner: "@team/growth"
"""


def experiment(name, units, control, treated, keys=""):
    write(f"experiments/{name}.yaml", SPEC.replace("NAME", name) + keys)
    write(f"experiments/{name}.csv", f"v,n,k\nA,{units},{control}\nB,{units},{treated}\n")


def push(branch="main"):
    git("add", "--all")
    git("commit", "--message", "Change")
    git("push", "--force", "origin", f"HEAD:refs/heads/{branch}")


@pytest.fixture
def github(folder, monkeypatch):
    site = GitHub(folder)
    git("init", "--initial-branch=main", "clone")
    monkeypatch.chdir("clone")
    git("remote", "add", "origin", site.origin)
    return site


def proposed(github, name):
    return git("show", f"experiment-reports:reports/{name}", folder=github.origin)


def test_a_week_of_scheduled_runs(github):
    def day(passes=True):
        assert github.run("schedule.yml") == passes
        return github.state["pulls"], [comment["body"] for comment in github.state["comments"]]

    experiment("watched", 1000, 100, 110)
    experiment("retired", 1000, 100, 105)
    write("reports/notes.refused.txt", "Mine.")
    push()
    (pull,), (announcement,) = day()
    assert "watched: inconclusive" in pull["title"] and "@team/growth" in announcement

    # Nobody has merged, and the data has grown until one look at it would ship.
    experiment("watched", 8000, 800, 888)
    push()
    (pull,), comments = day()
    report = json.loads(proposed(github, "watched.json"))
    assert (report["stopping"], report["recommendation"]["verdict"]) == ("anytime", "keep_running")
    assert "watched" not in pull["title"] and "retired" not in comments[1]

    experiment("watched", 30_000, 3000, 3600)
    write("experiments/retired.csv", "v,n,k\nA,1000,100\nB,1000,ann@example.com\n")
    push()
    (pull,), comments = day(passes=False)
    assert pull["title"] == "retired: refused; watched: ship B"
    assert "`keep_running` → `ship` (B)" in comments[2] and "@team/growth" in comments[2]
    everything = git("show", "experiment-reports", folder=github.origin) + str(github.state)
    assert "ann@example" not in everything

    experiment("retired", 1000, 100, 105)
    push()
    (pull,), comments = day()
    assert "watched: ship B" in pull["title"] and "watched" not in comments[-1]
    files = git("ls-tree", "-r", "experiment-reports", folder=github.origin)
    assert "notes.refused.txt" in files and "retired.refused.txt" not in files

    # Squashed, with the branch left behind. It must not bring a retired report back.
    git("pull", "--squash", "origin", "experiment-reports")
    git("commit", "--message", "Merge")
    github.state["pulls"][0]["open"] = False
    for file in [*Path("reports").glob("retired.*"), Path("experiments/retired.yaml")]:
        file.unlink()
    push()
    pulls, later_comments = day()
    assert len(pulls) == 2 and later_comments == comments
    assert "retired" not in proposed(github, "index.md")


def test_a_proposal_that_no_longer_holds_is_closed(github, cli):
    experiment("test", 1000, 100, 110)
    cli("run")
    push()
    assert github.run("schedule.yml") and not github.state["pulls"]
    for treated, is_open in ((190, True), (110, False)):
        experiment("test", 1000, 100, treated)
        push()
        assert github.run("schedule.yml") and github.state["pulls"][0]["open"] == is_open


def test_reviews_of_a_pull_request(github, cli):
    def review():
        """As GitHub does, merges the branch into the base as that now is."""
        push("feature")
        git("switch", "--detach", "main")
        git("merge", "--no-ff", "feature")
        git("push", "--force", "origin", "HEAD:refs/heads/merge")
        git("switch", "feature")
        return github.run("review.yml", "merge"), github.state["comments"]

    experiment("edited", 5000, 500, 556)
    experiment("other", 1000, 100, 110)
    cli("run")
    push()
    git("branch", "feature")
    experiment("other", 1000, 100, 110, "alpha: 0.01\n")  # The base moves on.
    cli("run")
    push()

    git("switch", "feature")
    experiment("edited", 5000, 500, 556, "alpha: 0.1\n")
    with duckdb.connect("experiments/warehouse.duckdb") as database:
        database.execute("CREATE TABLE t AS FROM 'experiments/edited.csv'")
    source = 'connection: "${WAREHOUSE_URL}", table: t'
    write("experiments/stored.yaml", SPEC.replace("path: NAME.csv", source))
    github.secret = "warehouse.duckdb"
    passed, (ours,) = review()
    assert passed and "alpha: 0.05 → 0.1" in ours["body"] and "other" not in ours["body"]
    assert "**stored**: new → `inconclusive`" in ours["body"]

    github.state["comments"].append({"id": 1, "user": {"login": BOT}, "body": "Coverage: 90%"})
    private = write(github.home / "private.csv", "v,n,k\nA,77777,1\nB,77777,2\n")
    write("experiments/nosy.yaml", SPEC.replace("NAME.csv", str(private)))
    write("experiments/broken.yaml", SPEC + "alpha: high\n")
    passed, (ours, theirs) = review()
    assert not passed and theirs["body"] == "Coverage: 90%"
    assert all(part in ours["body"] for part in ("alpha: 0.05 → 0.1", "broken.yaml:5", "outside"))
