"""The tutorial prints what it quotes, and each recipe finds an effect that was planted."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import abtest
from tests.helpers import COMMAND, ROOT, write

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.M | re.S)
START = pd.Timestamp("2026-03-02")
DAY = pd.Timedelta(days=1)


def blocks(page):
    return BLOCK.findall((ROOT / "docs" / page).read_text("utf-8"))


def type_in(line):
    """Runs one of the tutorial's commands, and gives what it printed."""
    if line.startswith("cd "):
        os.chdir(line.removeprefix("cd "))
        return ""
    programs = {"abtest": shlex.join(COMMAND), "python": shlex.quote(sys.executable)}
    program, arguments = line.split(" ", 1)
    command = f"{programs.get(program, program)} {arguments}"
    finished = subprocess.run(command, shell=True, capture_output=True, encoding="utf-8")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def test_the_tutorial_prints_what_it_quotes(folder, monkeypatch):
    settings = write(folder / "gitconfig", "[user]\nname = test\nemail = test@test\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    spec = Path("experiments/visitors.yaml")
    _install, *steps = blocks("tutorial.md")
    for language, text in steps:
        if language == "python":
            write("make_data.py", text)
        elif language == "yaml":
            write(spec, text if text.startswith("#") else spec.read_text("utf-8") + text)
        elif language == "sh":
            for line in text.splitlines():
                type_in(line)
        else:
            for step in re.split(r"^\$ ", text, flags=re.M)[1:]:
                line, quoted = step.split("\n", 1)
                assert type_in(line).strip() == quoted.strip()

    merged = abtest.Result.from_json(type_in("git show main:reports/visitors.json"))
    low, high = merged.metrics["bought"].comparisons["one_page"].lift_ci
    assert 0 < low < 0.2 < high
    assert merged.decision.outcome == "shipped"
    Path("visitors.csv").unlink()
    type_in("abtest run")
    assert type_in("git status --short") == "?? make_data.py\n"


@pytest.fixture
def random():
    return np.random.default_rng(1)


@pytest.fixture
def run_recipe(cli):
    """Runs the page's spec of that name on the files in the working directory."""

    def run(name):
        (spec,) = [text for _, text in blocks("recipes.md") if text.startswith(f"# {name}.yaml")]
        status, printed = cli("run", write(f"{name}.yaml", spec))
        assert status == 0, printed
        return abtest.Result.from_json(Path(f"reports/{name}.json").read_bytes())

    return run


def expose(random, size=4000, days=14, variants=("old", "new"), split=(0.5, 0.5)):
    seconds = random.integers(0, days * 86_400, size)
    return pd.DataFrame(
        {
            "user_id": np.arange(size),
            "variant": random.choice(variants, size, p=split),
            "exposed_at": START + pd.to_timedelta(seconds, unit="s"),
        }
    )


def draw(random, users, old, new):
    """True for each user with the chance that their variant has."""
    return random.random(len(users)) < np.where(users.variant == "new", new, old)


def rows_after(users, days, time, **columns):
    """One row for each user, that many days after their exposure."""
    return pd.DataFrame({"user_id": users.user_id, time: users.exposed_at + days * DAY, **columns})


def save(name, *frames):
    pd.concat(frames).to_csv(f"{name}.csv", index=False)


def assert_values(groups, users, values):
    expected = pd.Series(values, users.index).groupby(users.variant).mean().to_dict()
    assert {name: group.value for name, group in groups.items()} == pytest.approx(expected, 1e-5)


def assert_covers(comparison, true_lift):
    low, high = comparison.lift_ci
    assert low < true_lift < high


def test_every_recipe_has_a_test():
    names = [re.match(r"# (\w+)\.yaml", text)[1] for _, text in blocks("recipes.md")]
    assert [name for name in names if f"test_{name}" not in globals()] == []


def test_funnel(random, run_recipe):
    users = expose(random)
    viewed = draw(random, users, 0.8, 0.8)
    carted = viewed & draw(random, users, 0.4, 0.56)
    paid = carted & draw(random, users, 0.5, 0.5)
    save("exposures", users)
    save(
        "events",
        rows_after(users[viewed], 1, "happened_at", event="view"),
        rows_after(users[carted], 2, "happened_at", event="cart"),
        rows_after(users[paid], 3, "happened_at", event="pay"),
        # Too late for the window, so these finish no funnel.
        rows_after(users[~paid], 8, "happened_at", event="pay"),
    )
    result = run_recipe("funnel")
    funnel = result.metrics["checkout"]
    assert result.recommendation.verdict == "ship"
    assert_values(funnel.groups, users, paid)
    assert_covers(funnel.comparisons["new"], 0.4)
    outcomes = [step.comparisons["new"].outcome for step in funnel.steps.values()]
    assert outcomes == ["unclear", "better", "better"]


def test_retention(random, run_recipe):
    users = expose(random, days=28)
    returned = draw(random, users, 0.3, 0.42)
    sessions = pd.concat(
        [rows_after(users, 0.01, "started_at"), rows_after(users[returned], 10, "started_at")]
    )
    exported_at = START + 28 * DAY
    save("exposures", users)
    save("sessions", sessions[sessions.started_at < exported_at])
    result = run_recipe("retention")
    retention = result.metrics["second_week"]
    closed = users.exposed_at + 14 * DAY <= exported_at
    assert result.recommendation.verdict == "ship"
    assert_values(retention.groups, users[closed], returned[closed])
    assert sum(group.pending for group in retention.groups.values()) == (~closed).sum()
    assert_covers(retention.comparisons["new"], 0.4)
    assert result.metrics["first_week_sessions"].groups["new"].value == 1


def test_ramp(random, run_recipe):
    users = expose(random, size=8000)
    second_week = users.exposed_at >= START + 7 * DAY
    is_new = random.random(len(users)) < np.where(second_week, 0.5, 0.1)
    users["variant"] = np.where(is_new, "new", "old")
    users["bought"] = random.random(len(users)) < np.where(second_week, 0.5, 0.2)
    pooled = users.groupby("variant").bought.mean()
    assert pooled["new"] > 1.3 * pooled["old"]
    save("visitors", users)
    result = run_recipe("ramp")
    assert result.recommendation.verdict == "no_effect"
    assert_covers(result.metrics["bought"].comparisons["new"], 0)


def test_holdout(random, run_recipe):
    users = expose(random, variants=("held_out", "launched"), split=(0.1, 0.9))
    habit = random.uniform(20, 80, len(users))
    launched = users.variant == "launched"
    gains_by_day = {-5: 0, 10: 0.3, 40: 0.1, 60: 0}
    amounts = {
        day: habit * (1 + gain * launched) * random.uniform(0.7, 1.3, len(users))
        for day, gain in gains_by_day.items()
    }
    save("exposures", users)
    save("orders", *(rows_after(users, day, "ordered_at", amount=amounts[day]) for day in amounts))
    result = run_recipe("holdout")
    revenue = result.metrics["revenue"]
    assert result.recommendation.verdict == "ship"
    assert_covers(revenue.comparisons["launched"], 0.2)
    assert_values(revenue.periods[1].groups, users, amounts[40])
    assert revenue.trend["launched"].finding == "fades"
    assert revenue.adjustment.variance_removed > 0.5


def test_ads(random, run_recipe):
    ads = pd.DataFrame({"day": pd.date_range(START, periods=14).repeat(2)})
    ads["name"] = ["Plain", "With price"] * 14
    ads["shown"] = random.poisson(5000, len(ads))
    ads["clicks"] = random.binomial(ads.shown, [0.02, 0.025] * 14)
    lines = [
        "Campaign report",
        "Day,Ad name,Impressions,Link clicks",
        *(f'{ad.day:%Y-%m-%d},{ad.name},"{ad.shown:,}",{ad.clicks}' for ad in ads.itertuples()),
        f'Total,,"{ads.shown.sum():,}","{ads.clicks.sum():,}"',
    ]
    write("ads.csv", "\n".join(lines))
    result = run_recipe("ads")
    click_rate = result.metrics["click_rate"]
    totals = ads.groupby("name")[["shown", "clicks"]].sum()
    assert result.recommendation.verdict == "ship"
    assert result.units == totals.shown.to_dict()
    for name, rate in (totals.clicks / totals.shown).items():
        assert click_rate.groups[name].value == pytest.approx(rate, 1e-5)
    assert_covers(click_rate.comparisons["With price"], 0.25)


def test_dbt(random, run_recipe):
    users = expose(random)
    bought = draw(random, users, 0.4, 0.3)
    amount = random.uniform(20, 80, len(users))
    save(
        "fct_exposures",
        users.assign(experiment="free_shipping"),
        expose(random).assign(experiment="other"),
    )
    save(
        "fct_orders",
        rows_after(users[bought], 1, "ordered_at", amount=amount[bought], status="paid"),
        rows_after(users, 2, "ordered_at", amount=amount, status="cancelled"),
        rows_after(users, 8, "ordered_at", amount=amount, status="paid"),
    )
    with duckdb.connect("warehouse.duckdb") as warehouse:
        warehouse.execute("create schema marts")
        for model in ("fct_exposures", "fct_orders"):
            warehouse.execute(f"create table marts.{model} as from '{model}.csv'")
    result = run_recipe("dbt")
    assert result.recommendation.verdict == "do_not_ship"
    assert_values(result.metrics["revenue"].groups, users, amount * bought)
    assert_covers(result.metrics["revenue"].comparisons["new"], -0.25)


@pytest.mark.parametrize("lift_with_new_banner", [0, 0.6])
def test_interaction(random, run_recipe, lift_with_new_banner):
    users = expose(random, size=6000)
    banners = users.assign(
        variant=random.choice(["old", "new"], len(users)), exposed_at=users.exposed_at - DAY
    )
    lift = np.where(banners.variant == "new", lift_with_new_banner, 0.6)
    bought = draw(random, users, 0.25, 0.25 * (1 + lift))
    save("exposures", users.assign(experiment="coupon"), banners.assign(experiment="banner"))
    save("orders", rows_after(users[bought], 1, "ordered_at"), rows_after(users, 8, "ordered_at"))
    metric = run_recipe("interaction").metrics["bought"]
    for banner, segment in metric.segments["banner"].items():
        saw_it = banners.variant == banner
        assert_values(segment.groups, users[saw_it], bought[saw_it])
    assert_covers(metric.segments["banner"]["new"].comparisons["new"], lift_with_new_banner)
    differs = metric.heterogeneity["banner"]["new"].p_value < 0.05
    assert differs == (lift_with_new_banner == 0)
