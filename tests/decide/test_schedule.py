import json
from datetime import date, timedelta
from pathlib import Path

import pytest

from tests.helpers import write

START = date(2026, 3, 2)


@pytest.fixture
def report(cli):
    """Runs a spec on so many days of 1,000 units a variant, of which A converts 100."""

    def run(days, converted, keys="", *flags):
        lines = [
            f"{START + timedelta(days=day)},{arm},1000,{count}\n"
            for day in range(days)
            for arm, count in (("A", 100), ("B", converted))
        ]
        write("d.csv", "day,arm,n,k\n" + "".join(lines))
        head = "data: {path: d.csv, variant: arm, count: n, time: day}\nvariants: {control: A}\n"
        write("t.yaml", head + "metrics: {m: {type: conversion, conversions: k}}\n" + keys)
        status, text = cli("run", "t.yaml", *flags)
        assert status == 0, text
        found = json.loads(Path("reports/t.json").read_text())
        return found | {"verdict": found["recommendation"]["verdict"]}

    return run


FIXED, SEQUENTIAL = (
    f"plan: {{start: {START}, {it}}}\n" for it in ("end: 2026-03-15", "units: 28000")
)


@pytest.mark.parametrize(
    ("plan", "days", "converted", "stopping", "verdict"),
    [
        (FIXED, 13, 200, "fixed", "keep_running"),
        (FIXED, 14, 110, "fixed", "ship"),
        (FIXED, 3, 50, "fixed", "do_not_ship"),
        (SEQUENTIAL, 6, 200, "sequential", "keep_running"),
        (SEQUENTIAL, 7, 200, "sequential", "ship"),
        (SEQUENTIAL, 7, 112, "sequential", "keep_running"),
        (SEQUENTIAL, 14, 101, "sequential", "inconclusive"),
        (f"plan: {{start: {START}}}", 30, 106, "anytime", "keep_running"),
        (f"plan: {{start: {START}}}", 30, 115, "anytime", "ship"),
        ("plan: {start: 2999-01-01, units: 900}", 0, 0, "sequential", "keep_running"),
    ],
)
def test_stopping(report, plan, days, converted, stopping, verdict):
    found = report(days, converted, plan)
    assert (found["stopping"], found["verdict"]) == (stopping, verdict)


@pytest.mark.parametrize("plan", [FIXED, SEQUENTIAL])
def test_a_complete_plan_stays_frozen(report, plan):
    assert report(14, 104, plan)["metrics"] == report(40, 104, plan)["metrics"]


def test_a_stalled_feed_completes_no_plan_unless_a_day_is_given(report):
    stalled = report(10, 150, FIXED)
    assert (stalled["verdict"], stalled["progress"]["waiting_for"]) == ("keep_running", ["data"])
    assert report(10, 150, FIXED, "--as-of", "2026-03-20")["verdict"] == "ship"


def test_as_of_hides_later_rows(report):
    assert report(14, 104, FIXED, "--as-of", "2026-03-04")["units"] == {"A": 3000, "B": 3000}


def test_progress(report):
    progress = report(7, 100, SEQUENTIAL)["progress"]
    assert (progress["share"], progress["expected_end"]) == (0.5, "2026-03-15")
    assert 0.15 < progress["detectable"]["m"]["amount"] < 0.25


def test_data_that_grows_without_a_plan_is_watched_from_then_on(report):
    assert [report(days, 105)["stopping"] for days in (5, 5, 6, 6)] == 2 * ["fixed"] + 2 * [
        "anytime"
    ]
    assert report(6, 105, FIXED)["stopping"] == "fixed"


def test_a_decided_report_is_kept_without_its_data(report, cli):
    decided = report(14, 150, "decision: {date: 2026-03-08, outcome: shipped, variant: B}")
    assert decided["units"]["A"] == 7000
    kept = Path("reports/t.html").read_bytes()
    Path("d.csv").unlink()
    assert cli("run", "t.yaml", "--fail-on", "ship")[0] == 0
    assert Path("reports/t.html").read_bytes() == kept
