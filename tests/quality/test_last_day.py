from datetime import date, timedelta

import numpy as np
import pytest

from abtest.quality.last_day import last_day

START, DAYS = date(2026, 3, 2), np.arange(60)
IS_WEEKDAY = DAYS % 7 < 5


def judged(counts):
    return last_day({START + timedelta(day): int(rows) for day, rows in enumerate(counts) if rows})


def share_flagged(means):
    """Of tables that are exported on any day after their first week."""
    random = np.random.default_rng(0)
    found = [judged(random.poisson(means[: random.integers(7, 61)])) for _ in range(300)]
    return np.mean([bool(it and it.isolated_rows) for it in found])


@pytest.mark.parametrize("rows_a_day", [0.2, 1, 3, 10, 100, 10_000])
@pytest.mark.parametrize(
    ("shape", "most"),
    [
        pytest.param(np.ones(60), 0, id="steady"),
        pytest.param(IS_WEEKDAY, 0.01, id="weekdays"),
        pytest.param(DAYS % 7 == 0, 0, id="weekly"),
        pytest.param((DAYS < 40) | (DAYS > 45), 0.01, id="holiday"),
        pytest.param(np.exp(-np.maximum(DAYS - 14, 0) / 4), 0.07, id="tapering"),
    ],
)
def test_ordinary_tables_are_seldom_flagged(rows_a_day, shape, most):
    assert share_flagged(rows_a_day * shape) <= most


def test_the_trickle_after_a_mailing_is_no_wrong_clock():
    assert judged([50_000, 300, 120, 80, 0, 40, 25, 20, 9, 11]).reached == date(2026, 3, 11)
    assert judged([50_000, 0, 0, 0, 0, 0, 0, 0, 0, 11]).reached == START


@pytest.mark.parametrize("rows_a_day", [10, 1000])
@pytest.mark.parametrize("later", [[0, 0, 0, 1], [0] * 400 + [3], [0] * 9 + [1, 0, 0, 0, 1, 1]])
def test_a_few_late_rows_are_isolated(rows_a_day, later):
    found = judged([rows_a_day] * 10 + later)
    assert (found.reached, found.isolated_rows) == (date(2026, 3, 11), sum(later))


def test_a_large_log_has_wrong_clocks_on_every_later_day():
    found = judged([1_000_000] * 4 + [40, 9, 3, 5, 1, 2] * 20)
    assert found.reached == date(2026, 3, 5)
