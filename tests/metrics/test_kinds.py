"""Each kind of metric from its rows to its result, alone and beside the other keys."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import yaml
from scipy import stats

import abtest
from tests.helpers import differences, findings, write
from tests.metrics import shop
from tests.metrics.simulations import run


@pytest.fixture(scope="module")
def frames():
    return shop.simulate(3, lift=0.6)


def with_days(frames, table):
    rows = frames[table].merge(frames["seen"], on="user", suffixes=("", "_seen"))
    return rows.assign(days=(rows["at"] - rows.at_seen) / pd.Timedelta(days=1))


def test_a_time_to_an_event_is_a_t_test_of_the_restricted_times(frames):
    seen, orders = frames["seen"], with_days(frames, "orders").query("0 <= days < 7")
    waits = seen.user.map(orders.groupby("user").days.min()).fillna(7)
    expected = stats.ttest_ind(waits[seen.arm == "B"], waits[seen.arm == "A"], equal_var=False)
    metric = run(frames, ["wait"]).metrics["wait"]
    assert metric.comparisons["B"].p_value == pytest.approx(expected.pvalue)
    assert metric.comparisons["B"].outcome == "better" and metric.comparisons["B"].effect < 0
    assert metric.curve.shares["A"][3] == pytest.approx((waits[seen.arm == "A"] < 3).mean())


def test_automatic_covariates_are_a_regression_on_the_history(frames):
    seen, orders = frames["seen"], with_days(frames, "orders")

    def totals(start, end):
        rows = orders[(start <= orders.days) & (orders.days < end)].groupby("user").amount
        return [seen.user.map(total).fillna(0) for total in (rows.sum(), rows.count())]

    history = [total for days in (7, 28, 91) for total in totals(-days, 0)]
    columns = [seen.arm == "B", history[-1] > 0, *history, *map(np.sqrt, history)]
    design = sm.add_constant(np.column_stack(columns).astype(float))
    fit = sm.OLS(totals(0, 7)[0].to_numpy(), design).fit()
    comparison = run(frames, ["adjusted"]).metrics["adjusted"].comparisons["B"]
    assert comparison.effect == pytest.approx(fit.params[1])
    assert fit.HC1_se[1] <= comparison.standard_error <= 1.05 * fit.HC3_se[1]


def test_an_adjustment_does_not_depend_on_the_other_metrics(frames):
    alone, together = (run(frames, names) for names in (["adjusted"], list(shop.LIBRARY)))
    effects = [it.metrics["adjusted"].comparisons["B"].effect for it in (alone, together)]
    assert effects[0] == pytest.approx(effects[1])


def test_a_formula_may_divide_by_zero_in_its_history(frames):
    metric = {"type": "mean", "formula": "revenue / sessions", "covariates": "auto"}
    seen = frames["seen"].assign(kind="view", session=-1)
    events = pd.concat([frames["events"], seen.drop(columns="arm")])
    result = run(frames | {"events": events}, {"m": metric})
    assert sum(group.n for group in result.metrics["m"].groups.values()) == len(seen)


def test_a_formula_reads_uncapped_values_and_may_cast(frames):
    metrics = {"revenue": {"cap": 1}, "plain": {"use": "revenue"}}
    metrics["m"] = {
        "type": "mean",
        "formula": "cast(Revenue as double precision) + 0 * bought::int",
    }
    found = run(frames, metrics).metrics
    assert found["m"].groups["B"].value == pytest.approx(found["plain"].groups["B"].value)


@pytest.mark.parametrize(
    ("lift", "finding"), [(lambda day: 1.2 * (day < 7), "fades"), (1.2, "unclear")]
)
def test_an_effect_that_ends_after_a_week_is_said_to_fade(lift, finding):
    result = run(shop.simulate(1, 6000, lift), ["weekly"])
    assert result.metrics["weekly"].trend["B"].finding == finding
    assert ("fade" in " ".join(result.recommendation.reasons)) == (finding == "fades")


def test_a_trigger_that_the_treatment_changes_gives_no_winner(frames):
    result = run(frames, ["sessions"], data={"trigger": {"table": "orders"}})
    assert result.recommendation.verdict == "invalid"
    sound = run(frames, ["bought"], data={"trigger": {"table": "events"}})
    comparison, share = sound.metrics["bought"].comparisons["B"], sum(sound.units.values()) / 2000
    assert sound.recommendation.verdict == "ship"
    assert comparison.diluted_effect == pytest.approx(comparison.effect * share)


@pytest.mark.parametrize("metric", ["revenue", "first_order", "net", "wait", "per_session"])
def test_an_among_that_the_treatment_changes_gives_no_winner(frames, metric):
    """The table has no time, so nothing but the counts shows that its cells came later."""
    spent = with_days(frames, "orders").query("days >= 0").groupby("user").size()
    users = frames["users"].assign(orders=lambda it: it.user.map(spent).fillna(0))
    metrics = {"m": {"use": metric, "among": "users.orders > 1"}}
    result = run(frames | {"users": users}, metrics)
    assert result.recommendation.verdict != "ship"
    assert (
        not result.metrics["m"].comparisons["B"].decides or result.checks["among"].status == "fail"
    )


EVEN = {"A": 1, "B": 1}
EVERYTHING = {
    "data": {"cluster": "store", "exclude": "bots", "trigger": {"table": "events"}},
    "variants": {
        "control": "A",
        "phases": [{"start": start, "split": EVEN} for start in ("2026-03-02", "2026-03-09 14:00")],
    },
    "plan": {"start": "2026-03-02 09:00", "end": "2026-03-15", "timezone": "Asia/Kolkata"},
    "covariates": "auto",
    "segments": {"age": {"value": "users.age", "bins": [30, 50]}, "tier": "users.plan"},
}


def test_every_feature_goes_with_every_other_in_every_command(frames, cli):
    seen = frames["seen"].assign(store=lambda it: it.user // 4 * 2 + (it.arm == "B"))
    metrics = {name: {} for name in shop.LIBRARY} | {"bought": {"role": "primary", "mde": "10%"}}
    spec = shop.spec_of(frames | {"seen": seen}, ".", metrics, **EVERYTHING)
    path = write("spec.yaml", yaml.safe_dump(spec, sort_keys=False))
    result = abtest.run(path, as_of=shop.LAST_DAY)
    assert result.recommendation.verdict == "ship"
    for metric in result.metrics.values():
        assert metric.adjustment and metric.groups["B"].clusters
        assert metric.segments["age"]["under 30"].comparisons["B"].p_value is not None
    status, printed = cli("sql", path)
    assert status == 0 and all(f"{name}_" in printed for name in ("triggers", "excluded", "funnel"))
    assert json.loads(cli("plan", path, "--json")[1])["metrics"]["bought"]["units"] > 1000
    spec["metrics"] = ["net", "checkout", "wait", "week_2"]
    write(path, yaml.safe_dump(spec, sort_keys=False))
    rates = json.loads(cli("calibrate", path, "--json")[1])["metrics"].values()
    assert [0.025 < it["false_positives"]["rate"] < 0.075 for it in rates] == [True] * 4


def test_a_plan_counts_the_gain_from_automatic_covariates(frames, cli):
    units = []
    for name in ("revenue", "adjusted"):
        spec = shop.spec_of(frames, ".", {"m": {"use": name, "mde": "10%"}})
        printed = cli("plan", write("spec.yaml", yaml.safe_dump(spec)), "--json")[1]
        units.append(json.loads(printed)["metrics"]["m"]["units"])
    assert units[1] < 0.9 * units[0]


def test_shuffled_text_files_give_what_typed_ones_do(frames, tmp_path):
    """With dates only, the two users of an account are often exposed at once."""
    seen = frames["seen"].assign(at=lambda it: it["at"].dt.date)
    logins = frames["logins"].assign(account=lambda it: it.user % 900)
    frames = frames | {"seen": seen, "logins": logins}
    spec = shop.spec_of(frames, tmp_path, list(shop.LIBRARY), segments="users.age")
    expected = findings(abtest.run(spec))
    for name, source in {"seen": spec["data"], **spec["tables"]}.items():
        source["path"] = tmp_path / f"{name}.csv"
        frames[name].sample(frac=1, random_state=0).to_csv(source["path"], index=False)
    assert differences(findings(abtest.run(spec)), expected, 1e-7) == []
