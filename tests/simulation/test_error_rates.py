"""Limits allow for the simulation's own error: about 2.5 standard errors."""

import json

import numpy as np
import pytest
import yaml
from statsmodels.stats.power import TTestIndPower
from statsmodels.stats.proportion import samplesize_proportions_2indep_onetail

from tests.helpers import write
from tests.simulation import daily_looks, one_look
from tests.simulation.daily_looks import EFFECT, UNITS
from tests.stats.samples import run_counts

ALWAYS_WITHHELD = (one_look.FILTERED_UNEQUALLY, one_look.LEFT_OUT)


@pytest.mark.parametrize(
    "name", [name for name in one_look.SCENARIOS if name not in ALWAYS_WITHHELD]
)
def test_one_look_keeps_its_level_without_giving_up_its_power(name):
    null = one_look.rates(name, 1000)
    assert max(null["higher"], null["lower"]) <= 0.045
    assert null["withheld"] <= (0.2 if name == one_look.HEAVIER_TAIL else 0.05)
    assert one_look.rates(name, 100, has_effect=True)["higher"] >= 0.45


@pytest.mark.parametrize("name", ALWAYS_WITHHELD)
def test_variants_of_different_people_give_no_verdict(name):
    assert one_look.rates(name, 200)["withheld"] >= 0.99


def test_segments_differ_only_when_their_lifts_do():
    assert one_look.segments_differ((0.15, 0.15), 600) <= 0.075
    assert one_look.segments_differ((0.0, 0.15), 100) >= 0.9


@pytest.mark.parametrize("rule", ["fixed", "sequential", "anytime"])
def test_daily_looks_keep_false_verdicts_at_half_alpha(rule):
    rates = daily_looks.under(rule, UNITS, {}, 4000)
    assert max(rates["ship"], rates["do_not_ship"]) <= 0.031
    assert rates["ship"] >= (0.002 if rule == "anytime" else 0.017)


@pytest.mark.parametrize("name", daily_looks.SITUATIONS)
def test_daily_looks_keep_their_level_when_information_comes_unevenly(name):
    rates = daily_looks.outcomes(daily_looks.SITUATIONS[name], {}, 2000)
    assert min(rates["ship"], rates["do_not_ship"]) >= 0.01
    assert max(rates["ship"], rates["do_not_ship"]) <= 0.035


def test_daily_looks_keep_a_guardrails_false_alarms_at_half_alpha():
    rates = daily_looks.under("sequential", UNITS, {}, 2000, "guardrail")
    assert 0.035 <= rates["do_not_ship"] <= 0.062  # The primary's 2.5%, and the guardrail's.


def test_an_early_win_seldom_ships_past_a_harmed_guardrail():
    harmed, sound = (
        daily_looks.under("sequential", UNITS, {"x": 3 * EFFECT, "y": loss}, runs, "guardrail")
        for loss, runs in ((-EFFECT, 250), (0, 60))
    )
    assert harmed["ship"] <= 0.31
    assert sound["ship"] >= 0.9 and sound["ship_day"] < 22


def test_sequential_needs_at_most_15_percent_more_units():
    assert daily_looks.under("sequential", round(1.15 * UNITS), {"x": EFFECT}, 1000)["ship"] >= 0.8


def test_daily_checks_keep_their_false_alarm_rates():
    rates = daily_looks.alarms(400)
    assert rates.get(("sample_ratio", "warn"), 0) <= 0.02
    assert sum(rate for (_, status), rate in rates.items() if status == "fail") <= 0.005


def planned_units(cli, metric, *flags, **keys):
    spec = {"data": {"variant": "arm"}, "variants": {"control": "A"}, "metrics": {"x": metric}}
    status, text = cli("plan", write("spec.yaml", yaml.safe_dump(spec | keys)), "--json", *flags)
    assert status == 0, text
    return json.loads(text)["metrics"]["x"]["units_by_variant"]


@pytest.mark.parametrize(("power", "ratio"), [(0.8, 1), (0.9, 0.25)])
def test_fixed_plans_agree_with_statsmodels(cli, power, ratio):
    keys = {"variants": {"control": "A", "split": {"A": 1, "B": ratio}}}
    mean = {"type": "mean", "mde": "5%"}
    found = planned_units(cli, mean, "--baseline=20", "--sd=8", f"--power={power}", **keys)
    oracle = TTestIndPower().solve_power(1 / 8, None, 0.05, power, ratio)
    assert found["A"] == pytest.approx(oracle, abs=2 / ratio)
    rate = {"type": "conversion", "mde": "1pp", "test": "z"}
    found = planned_units(cli, rate, "--baseline=10%", f"--power={power}", **keys)
    oracle = samplesize_proportions_2indep_onetail(0.01, 0.1, power, 1 / ratio)
    assert found["B"] == pytest.approx(oracle, abs=1)


@pytest.mark.parametrize("rule", ["fixed", "sequential", "anytime"])
def test_simulated_power_at_the_planned_size(cli, rule):
    plan = daily_looks.planned(rule, UNITS).normal_form()["plan"]
    metric = {"type": "mean", "mde": {"absolute": EFFECT}}
    units = sum(planned_units(cli, metric, "--baseline=1", "--sd=1", plan=plan).values())
    power = daily_looks.under(rule, units, {"x": EFFECT}, 800)["ship"]
    assert power == pytest.approx(0.8, abs=0.035)


def test_simulated_power_of_a_conversion_at_the_planned_size(cli):
    from scipy import stats

    size = planned_units(cli, {"type": "conversion", "mde": "5pp"}, "--baseline=10%")["A"]
    draws = np.random.default_rng(4).binomial(size, [0.1, 0.15], (4000, 2))
    tables = np.stack([draws, size - draws], axis=2)
    p_values = np.array([stats.chi2_contingency(it).pvalue for it in tables])
    assert run_counts(tables[0]).comparisons["B"].p_value == pytest.approx(p_values[0])
    assert np.mean(p_values < 0.05) == pytest.approx(0.8, abs=0.02)
