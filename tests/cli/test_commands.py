import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.helpers import commit_everything, write

SPEC = "data: {path: d.csv, unit: user_id, variant: group, time: day}\nvariants: {control: old}\n"


@pytest.fixture
def frame(folder):
    random = np.random.default_rng(6)
    frame = pd.DataFrame({"user_id": range(8000), "group": ["old", "new"] * 4000})
    frame["day"] = [f"2026-03-{1 + it // 1000:02}" for it in range(8000)]
    frame["bought"] = random.random(8000) < np.where(frame.group == "new", 0.16, 0.1)
    frame["pre_minutes"] = random.normal(20, 4, 8000)
    frame["minutes"] = frame.pre_minutes + random.normal(0, 3, 8000)
    frame.to_csv("d.csv", index=False)
    return frame


def test_init_writes_a_spec_that_runs_and_never_overwrites(cli, frame):
    assert cli("init", "d.csv")[0] == 0 and cli("run")[0] == 0
    report = json.loads(Path("reports/d.json").read_text())
    assert (report["control"], list(report["metrics"])) == ("old", ["bought", "minutes"])
    assert report["spec"]["data"]["unit"] == "user_id"
    write("experiments/d.yaml", "mine")
    assert cli("init", "d.csv")[0] == 1 and Path("experiments/d.yaml").read_text() == "mine"


def test_validate_reads_the_data_only_when_asked(cli, frame):
    write("t.yaml", SPEC + "metrics: {minuts: {type: mean}}")
    assert cli("validate", "t.yaml")[0] == 0
    status, text = cli("validate", "t.yaml", "--data")
    assert status == 1 and 'Did you mean "minutes"?' in text


def test_sql_prints_queries_and_writes_no_report(cli, frame):
    status, text = cli("sql", write("t.yaml", SPEC + "metrics: {minutes: {type: mean}}"))
    assert status == 0 and "GROUP BY" in text and not Path("reports").exists()


def test_plan_from_history_counts_covariates_and_days(cli, frame):
    frame.drop(columns="group").to_csv("d.csv", index=False)

    def planned(keys):
        write("t.yaml", SPEC + f"metrics: {{minutes: {{type: mean, mde: 1%, {keys}}}}}")
        return json.loads(cli("plan", "t.yaml", "--json")[1])["metrics"]["minutes"]

    plain, adjusted = planned(""), planned("covariates: pre_minutes")
    assert plain["units"] == pytest.approx(4 * (2.8016 * 5 / 0.2) ** 2, rel=0.05)
    assert adjusted["units"] / plain["units"] == pytest.approx(9 / 25, rel=0.05)
    assert plain["days"] == -(-plain["units"] // 1000)
    assert "To find 1%" in cli("plan", "t.yaml")[1]


def test_calibrate_finds_a_test_that_errs_and_is_repeatable(cli, frame):
    metrics = (
        "metrics: {minutes: {type: mean}, bold: {type: mean, value: minutes, test: z, sigma: 3}}"
    )
    printed = cli("calibrate", write("t.yaml", SPEC + metrics), "--json")[1]
    found = json.loads(printed)["metrics"]
    assert [it["status"] for it in found.values()] == ["ok", "too_high"]
    assert found["bold"]["higher"]["rate"] == pytest.approx(0.12, abs=0.03)  # P(z > 1.96 * 3 / 5)
    assert cli("calibrate", "t.yaml", "--json")[1] == printed
    assert "use `test: auto`" in cli("calibrate", "t.yaml")[1]


def test_the_review_loop(cli, frame):
    text = SPEC + "plan: {start: 2026-03-01, units: 8000}\nmetrics: {bought: {type: conversion}}\n"
    write("t.yaml", text)
    frame[:6000].to_csv("d.csv", index=False)
    assert cli("run", "t.yaml")[0] == 0
    commit_everything()
    assert "No rule, verdict or number changed." in cli("diff", "HEAD", "reports")[1]

    frame[:7000].to_csv("d.csv", index=False)
    assert cli("run", "t.yaml", "--check")[0] == 0  # At its own `as_of`, the report still holds.
    write("t.yaml", text + "alpha: 0.1\n")
    assert cli("run", "t.yaml")[0] == 0
    comment = cli("diff", "HEAD", "reports")[1]
    parts = ["alpha: 0.05 → 0.1", "`keep_running` → `ship` (new)", "| 6,000 | 7,000 |"]
    assert sorted(parts, key=comment.index) == parts
    assert cli("diff", "no-such-ref", "reports")[0] == 1


def test_init_guesses_which_way_is_better_and_reads_summaries(cli):
    names = ["churned", "not_churned", "crash_free", "loadTime", "order_errors", "minutes"]
    rows = [f"{'AB'[it % 2]},{it % 3 % 2},1{it},1{it},1{it},1{it},1{it}" for it in range(30)]
    write("d.csv", "\n".join([",".join(["arm", *names]), *rows, ",1,1,1,1,1,1"]))
    write("e.csv", "group,n,mean,sd\nA,500,20.4,8.1\nB,500,21,8.6\n")
    assert [cli(*it.split())[0] for it in ("init d.csv", "init e.csv", "run")] == [0, 0, 0]
    d, e = (json.loads(Path(f"reports/{it}.json").read_text()) for it in "de")
    lower = [name for name in names if d["metrics"][name]["better"] == "lower"]
    assert lower == ["churned", "loadTime", "order_errors"] and d["units"] == {"A": 15, "B": 15}
    assert e["metrics"]["mean"]["comparisons"]["B"]["effect"] == 0.6


def test_init_takes_a_sheet_and_tables(cli, frame):
    with pd.ExcelWriter("book.xlsx") as book:
        for sheet in ("Pilot", "Main"):
            frame[:200].to_excel(book, sheet_name=sheet, index=False)
    frame[["user_id", "day", "minutes"]][:50].to_csv("visits.csv", index=False)
    assert cli("init", "book.xlsx", "visits.csv", "--sheet", "Main")[0] == 0
    text = Path("experiments/book.yaml").read_text("utf-8")
    assert "sheet: Main" in text and "visits.csv" in text
