import numpy as np
import pytest

from abtest.quality.running_totals import CountedRow, look_like_running_totals


def simulated(random, days, traffic=1000, growth=0.0):
    """Units and conversions by variant and day. Traffic and the rate vary from day to day."""
    visitors = traffic * (1 + growth) ** np.arange(days) * random.lognormal(0, 0.05, days)
    units = random.poisson(visitors / 2, (2, days))
    return np.stack([units, random.binomial(units, 0.1 * random.lognormal(0, 0.1, days))], axis=2)


def as_rows(counts, dated=True):
    return [
        CountedRow(variant, day if dated else None, (), units, [conversions])
        for day in range(counts.shape[1])
        for variant, (units, conversions) in enumerate(counts[:, day])
    ]


def corrected(totals):
    totals[:, 8] = totals[:, 7] * 0.98
    return totals


def interleaved(random):
    platforms = [simulated(random, 14, traffic).cumsum(axis=1) for traffic in (1000, 300)]
    return np.stack(platforms, axis=2).reshape(2, 28, 2)


def closed(random):
    """Everyone was enrolled at once, and conversions still come in."""
    totals = simulated(random, 14).cumsum(axis=1)
    totals[:, :, 0] = totals[:, -1:, 0]
    return totals


def ramped(random, traffic):
    """The second variant goes from a tenth of the units to a half."""
    share = np.where(np.arange(14) < 5, 0.1, 0.5)
    units = random.poisson(traffic * np.array([1 - share, share]))
    return np.stack([units, random.binomial(units, 0.1)], axis=2)


def campaigns(random):
    """Nothing is randomised, so each has good and bad days of its own."""
    units = random.poisson(2000 * random.lognormal(0, 0.2, (2, 14)))
    return np.stack([units, random.binomial(units, random.uniform(0.05, 0.1, (2, 14)))], axis=2)


def by_size(random):
    units = random.poisson(np.sort(random.lognormal(7, 1, 12))[::-1], (2, 12))
    return np.stack([units, random.binomial(units, random.uniform(0.05, 0.15, 12))], axis=2)


def running(days, traffic=1000):
    return lambda random: simulated(random, days, traffic).cumsum(axis=1)


RUNNING = {
    "5 days": lambda random: as_rows(running(5)(random)),
    "14 days": lambda random: as_rows(running(14)(random)),
    "14 quiet days": lambda random: as_rows(running(14, 40)(random)),
    "14 busy days": lambda random: as_rows(running(14, 10**6)(random)),
    "the last 7 of 21 days": lambda random: as_rows(running(21)(random)[:, -7:]),
    "the last 7 of 90 days": lambda random: as_rows(running(90)(random)[:, -7:]),
    "a corrected day": lambda random: as_rows(corrected(running(14)(random))),
    "no time": lambda random: as_rows(running(14)(random), dated=False),
    "no time, newest first": lambda random: as_rows(running(14)(random)[:, ::-1], dated=False),
    "no time, two platforms": lambda random: as_rows(interleaved(random), dated=False),
    "a ramp": lambda random: as_rows(ramped(random, 1000).cumsum(axis=1)),
    "a busy ramp": lambda random: as_rows(ramped(random, 10**6).cumsum(axis=1)),
    "the end of a ramp": lambda random: as_rows(ramped(random, 10**4).cumsum(axis=1)[:, -7:]),
    "campaigns": lambda random: as_rows(campaigns(random).cumsum(axis=1)),
    "closed enrolment": lambda random: as_rows(closed(random)),
}
ORDINARY = {
    **{
        f"{days} days growing {growth:.0%}, {dated=}": (
            lambda random, days=days, growth=growth, dated=dated: as_rows(
                simulated(random, days, growth=growth), dated
            )
        )
        for days in (3, 7, 28)
        for growth in (0, 0.03, 0.1)
        for dated in (True, False)
    },
    "a ramp": lambda random: as_rows(ramped(random, 1000)),
    "campaigns": lambda random: as_rows(campaigns(random)),
    "countries by size": lambda random: as_rows(by_size(random), dated=False),
}


def share_refused(scenario, runs=100):
    random = np.random.default_rng(1)
    return np.mean([look_like_running_totals(scenario(random)) for _ in range(runs)])


@pytest.mark.parametrize("name", RUNNING)
def test_running_totals_are_found(name):
    assert share_refused(RUNNING[name]) >= 0.9


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_counts_pass(name):
    assert share_refused(ORDINARY[name]) <= 0.04


@pytest.mark.parametrize(("first", "dated"), [(15, True), (1, False), (15, False)])
def test_totals_with_no_noise(first, dated):
    counts = np.array([[[500 * day, k * day] for day in range(first, 22)] for k in (50, 53)])
    assert look_like_running_totals(as_rows(counts, dated))


def test_each_segment_is_a_series():
    random = np.random.default_rng(2)
    rows = [
        row._replace(segment=(segment,))
        for segment in range(3)
        for row in as_rows(running(12)(random))
        if row.day % 3 != segment
    ]
    assert look_like_running_totals(rows)


@pytest.mark.parametrize("days", [0, 1, 2, 20])
def test_level_counts_and_empty_cells_pass(days):
    rows = [CountedRow(arm, day, (), 500, [50, None]) for day in range(days) for arm in "AB"]
    assert not look_like_running_totals(rows)
