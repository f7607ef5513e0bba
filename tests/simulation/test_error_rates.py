"""Limits allow for the simulation's own error: about 2.5 standard errors."""

import json

import numpy as np
import pytest
import yaml
from statsmodels.stats.power import TTestIndPower
from statsmodels.stats.proportion import samplesize_proportions_2indep_onetail

from tests.helpers import write
from tests.simulation import scenarios
from tests.simulation.scenarios import EFFECT, UNITS
from tests.stats.samples import run_counts


@pytest.mark.parametrize("name", [it for it in scenarios.ONE_LOOK if it != scenarios.HARDEST])
def test_false_positives_and_coverage(name):
    rates = scenarios.one_look(name, 3000)
    assert max(rates["higher"], rates["lower"]) <= 0.035
    assert rates["covers"] >= 0.935
    assert rates["covers"] <= 0.972 or name == "Conversion of 1%"  # Exact tests are cautious.


def test_skew_with_unequal_spreads_is_not_taken_for_an_effect():
    rates = scenarios.one_look(scenarios.HARDEST, 1500)
    assert rates["higher"] <= 0.035 and rates["lower"] <= 0.065  # Relabelling alone: 7% and 12%.


@pytest.mark.parametrize("rule", ["fixed", "sequential", "anytime"])
def test_daily_looks_keep_false_verdicts_at_half_alpha(rule):
    rates = scenarios.daily_looks(scenarios.planned(rule, UNITS), UNITS, 0, 4000)
    assert max(rates.values()) <= 0.031
    assert rates["ship"] >= (0.002 if rule == "anytime" else 0.017)


def test_daily_looks_keep_a_guardrails_false_alarms_at_half_alpha():
    spec = scenarios.planned("sequential", UNITS, role="guardrail")
    assert 0.015 <= scenarios.daily_looks(spec, UNITS, 0, 2000)["do_not_ship"] <= 0.034


def test_sequential_needs_at_most_15_percent_more_units():
    units = round(1.15 * UNITS)
    power = scenarios.daily_looks(scenarios.planned("sequential", units), units, EFFECT, 1000)
    assert power["ship"] >= 0.8


def test_daily_checks_keep_their_false_alarm_rates():
    rates = scenarios.daily_checks(400)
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
    plan = scenarios.planned(rule, UNITS).normal_form()["plan"]
    metric = {"type": "mean", "mde": {"absolute": EFFECT}}
    units = sum(planned_units(cli, metric, "--baseline=1", "--sd=1", plan=plan).values())
    power = scenarios.daily_looks(scenarios.planned(rule, units), units, EFFECT, 2500)["ship"]
    assert power == pytest.approx(0.8, abs=0.02)


def test_simulated_power_of_a_conversion_at_the_planned_size(cli):
    from scipy import stats

    size = planned_units(cli, {"type": "conversion", "mde": "5pp"}, "--baseline=10%")["A"]
    draws = np.random.default_rng(4).binomial(size, [0.1, 0.15], (4000, 2))
    tables = np.stack([draws, size - draws], axis=2)
    p_values = np.array([stats.chi2_contingency(it).pvalue for it in tables])
    assert run_counts(tables[0]).comparisons["B"].p_value == pytest.approx(p_values[0])
    assert np.mean(p_values < 0.05) == pytest.approx(0.8, abs=0.02)
