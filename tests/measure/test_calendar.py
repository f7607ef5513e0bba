"""Which windows have closed, and when a report holds still."""

import pandas as pd
import pytest

import abtest
from tests.metrics import shop

PLAN = {"start": "2026-03-02", "end": "2026-03-29"}


def until(frames, day):
    """The shop as it was exported at the end of a day."""
    end = pd.Timestamp(day) + pd.Timedelta(days=1)
    frames = {name: it[it["at"] < end] if "at" in it else it for name, it in frames.items()}
    known = frames["seen"].user
    return {name: it if "at" in it else it[it.user.isin(known)] for name, it in frames.items()}


@pytest.fixture(scope="module")
def frames():
    return shop.simulate(0, units=1500)


def pending(result):
    return {name: metric.groups["A"].pending for name, metric in result.metrics.items()}


@pytest.mark.parametrize("keys", [{}, {"plan": PLAN}], ids=["no plan", "plan"])
@pytest.mark.parametrize("source", ["seen", "orders"])
@pytest.mark.parametrize(
    "dates",
    [["2026-03-17"], ["2026-04-20"] * 3, ["2026-03-24", "2026-06-01", "2031-01-01", "2099-12-31"]],
    ids=len,
)
def test_isolated_late_dates_close_no_window(frames, tmp_path, keys, source, dates):
    live = until(frames, "2026-03-12")
    clean = abtest.run(shop.spec_of(live, tmp_path, ["bought"], **keys))
    late = live[source].tail(len(dates)).assign(at=pd.to_datetime(dates) + pd.Timedelta("3h"))
    live[source] = pd.concat(
        [live[source], late.assign(user=late.user + 5000 * (source == "seen"))]
    )
    result = abtest.run(shop.spec_of(live, tmp_path, ["bought"], **keys))
    assert result.as_of == clean.as_of == "2026-03-12"
    assert result.metrics["bought"].groups["B"].n == clean.metrics["bought"].groups["B"].n
    assert result.recommendation.verdict == clean.recommendation.verdict
    assert any("isolated" in note for note in result.notes) and not clean.notes


def test_a_longer_table_closes_only_its_own_windows(frames, tmp_path):
    live, metrics = until(frames, "2026-03-12"), ["bought", "sessions", "per_session", "checkout"]
    before = pending(abtest.run(shop.spec_of(live, tmp_path, metrics)))
    after = pending(
        abtest.run(shop.spec_of(live | {"events": frames["events"]}, tmp_path, metrics))
    )
    assert min(before.values()) > 0 and after == before | {"sessions": 0}


@pytest.mark.parametrize(
    "plan",
    [
        {"end": "2026-03-06"},
        {"units": 150, "min_days": 2, "timezone": "America/New_York"},
        {"end": "2026-03-06", "timezone": "Asia/Kolkata", "stopping": "anytime"},
    ],
    ids=["end", "units", "anytime"],
)
@pytest.mark.parametrize(
    "data",
    [{}, {"where": "user % 9 <> 0"}, {"exclude": "bots", "trigger": {"table": "events"}}],
    ids=["plain", "where", "trigger"],
)
def test_a_complete_report_holds_still_as_the_logs_grow(frames, tmp_path, plan, data):
    again = frames["seen"][::4].assign(at=lambda it: it["at"] + pd.Timedelta(days=3))
    switched = frames["seen"][::50].assign(arm="B", at=lambda it: it["at"] + pd.Timedelta(days=12))
    frames = frames | {"seen": pd.concat([frames["seen"], again, switched])}
    metrics = {name: {"use": name, "window": "3d"} for name in ("bought", "checkout", "billed")}
    metrics["pro"] = {"use": "pro_revenue", "window": "2d", "periods": "1d", "cap": "p90"}
    metrics["ever"] = {"type": "conversion", "table": "events", "where": "kind = 'cart'"}
    keys = {"plan": {"start": "2026-03-03", **plan}, "segments": "users.age", "covariates": "auto"}
    reports = []
    for day in ("2026-03-14", "2026-03-15", shop.LAST_DAY):
        spec = shop.spec_of(until(frames, day), tmp_path, metrics, data, **keys)
        spec["tables"]["orders"]["where"] = "amount > 10"
        result = abtest.run(spec)
        assert result.progress.complete
        reports.append(result.to_json().splitlines())
    assert reports[0] == reports[1] == reports[2]


def test_a_plan_waits_for_the_table_of_its_trigger(frames, tmp_path):
    keys = {"data": {"trigger": {"table": "events"}}, "plan": PLAN | {"end": "2026-03-15"}}
    stalled = frames | {"events": until(frames, "2026-03-07")["events"]}
    progress = abtest.run(shop.spec_of(stalled, tmp_path, ["bought"], **keys)).progress
    assert (progress.complete, progress.waiting_for) == (False, ["events"])
    assert abtest.run(shop.spec_of(frames, tmp_path, ["bought"], **keys)).progress.complete
