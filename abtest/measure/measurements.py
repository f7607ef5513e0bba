"""Everything that the data had to say. No row, and no connection, outlives this."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING, NamedTuple

from abtest.result import Clip, Curve, LeftOut

if TYPE_CHECKING:  # NumPy is imported later, while the engine starts.
    from abtest.stats.summaries import Array, Histogram, OrderStatistics, RankSums, Sums


class Horizon(NamedTuple):
    """The last day that may be read, and whether someone vouched that the data reaches it."""

    last_day: date | None = None
    given: bool = False


class Stratum(NamedTuple):
    """Units that were dealt by one split."""

    phase: int
    day: date | None
    """Set only when the spec waives `balance`."""


class Term(NamedTuple):
    """One column of a regression adjustment."""

    label: str
    covariate: str
    """What it comes from. A category's levels share this, and so do a history's parts."""
    is_level: bool = False
    """Whether it marks one level of a category, which `Assignment.by_level` counts."""


@dataclass
class Slice:
    """One metric over some of the units, by variant."""

    sums: dict[str, Sums]
    pending: dict[str, float] = field(default_factory=dict)
    ranks: dict[tuple[str, str], RankSums] = field(default_factory=dict)
    histograms: dict[str, Histogram] = field(default_factory=dict)
    orders: dict[str, OrderStatistics] = field(default_factory=dict)
    eligible: dict[str, float] = field(default_factory=dict)
    """Every unit here: those with a value, those pending, and those that the metric leaves out."""
    strata: dict[Stratum, Slice] = field(default_factory=dict)
    """The same units, split up, under `variants.phases` or a waiver of `balance`. Sums only."""


@dataclass
class MetricData:
    total: Slice
    segments: dict[str, dict[str, Slice]] = field(default_factory=dict)
    days: dict[date, Slice] = field(default_factory=dict)
    """Cumulative: the units first exposed up to each day."""
    uncapped: Slice | None = None
    clips: list[Clip] = field(default_factory=list)
    covariates: list[Term] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    steps: dict[str, Slice] = field(default_factory=dict)
    """Of a funnel: who reached each step. They have no covariates."""
    periods: dict[str, Slice] = field(default_factory=dict)
    """By label, each over the units whose period has closed. They have no covariates or caps."""
    change: Slice | None = None
    """With periods: each unit's last less its first, as a mean. For a ratio, None."""
    curve: Curve | None = None
    is_growing: bool = False
    """Whether a unit's value can still change on later days, as it has no window."""


@dataclass
class Assignment:
    """Counts of what was randomised: units, or clusters. Tables have a row for each variant."""

    counts: dict[str, float]
    mixed: float = 0
    """Those seen in more than one variant."""
    by_day: Array | None = None
    by_level: dict[str, Array] = field(default_factory=dict)
    """For each segment and categorical covariate."""
    unordered: float = 0
    """Those of `mixed` whose first variant is unknown, which `counts` leaves out."""
    phases: list[Assignment] = field(default_factory=list)
    """For each of `variants.phases`: its own `counts`, `by_day` and `by_level`."""
    exposed: dict[str, float] | None = None
    """With a `trigger`: all that were exposed, of which `counts` are those that triggered."""
    strays: dict[str, float] = field(default_factory=dict)
    """By label: the few rows that were left out because their label is no variant."""


@dataclass
class Calendar:
    as_of: date | None = None
    closed: date | None = None
    """The last day of enrolment, once it is known."""
    reached: dict[str, date | None] = field(default_factory=dict)
    """The last day of each source that has times."""
    counted_rows: dict[str, int] = field(default_factory=dict)
    """Of each table."""
    window_ends: dict[str, date] = field(default_factory=dict)
    """For each metric with a window, the last day of its last one."""
    daily_units: dict[date, float] = field(default_factory=dict)
    read_until: date | None = None
    """The last day with a row, where isolated ones lie past `as_of`."""
    empty_tables: list[str] = field(default_factory=list)
    """Those with no row for any unit, so that their metrics are zero throughout."""


@dataclass
class Measurements:
    variants: list[str]
    control: str | None
    units: dict[str, float]
    assignment: Assignment
    calendar: Calendar
    metrics: dict[str, MetricData] = field(default_factory=dict)
    """Empty while there are no units."""
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sql: list[str] = field(default_factory=list)
    """With :names for the constants that depend on the day, or on a sample."""


def pairs(variants: list[str], control: str | None, compare: str) -> list[tuple[str, str]]:
    """The comparisons, each as baseline and treatment."""
    if compare == "all_pairs":
        return [(a, b) for index, a in enumerate(variants) for b in variants[index + 1 :]]
    return [(control, variant) for variant in variants if control and variant != control]
