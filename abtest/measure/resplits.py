"""The spec's own units, pooled over its variants and dealt out again at random.

The engine deals units (or clusters) into many small buckets, and each re-split deals the buckets.
That is as random as dealing units, and its cost does not grow with them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from abtest.engines.base import Engine
from abtest.errors import refusal
from abtest.measure import orders
from abtest.measure.cells import CellPlan, fetch_cells
from abtest.measure.diagnosis import refuse_faults
from abtest.measure.enrolment import enrol
from abtest.measure.measurements import Horizon, Slice
from abtest.measure.population import populate
from abtest.measure.session import Session
from abtest.measure.sources import stage, with_layout
from abtest.measure.vectors import Vectors
from abtest.query.relation import select
from abtest.spec.models import Spec
from abtest.sql.layout import Layout
from abtest.sql.order import BINS_PER_SD
from abtest.stats.summaries import Array, Histogram, OrderStatistics

ARMS = ("first", "second")
_BUCKETS = 20_000
_MOST_VALUES = 2_000_000


class _Values(NamedTuple):
    """Each bucket's count of each distinct value."""

    buckets: NDArray[np.intp]
    positions: NDArray[np.intp]
    counts: Array
    distinct: Array
    pooled: OrderStatistics | None


@dataclass
class Pool:
    spec: Spec
    variants: list[str]
    plan: CellPlan
    sums: Array
    """As [bucket][place]."""
    values: dict[str, _Values] = field(default_factory=dict)
    _dealt: dict[tuple[object, ...], Array] = field(default_factory=dict)

    def categories(self, name: str) -> list[str]:
        return list(self.plan.vectors.readings[name].categories)

    def obstacle(self, name: str) -> str | None:
        metric = self.spec.metrics[name]
        if metric.target is not None:
            return "It is tested against a target, which no re-split makes true."
        if self._is_aggregated and (metric.type != "conversion" or metric.covariates):
            return "Each row stands for many units, and so the units cannot be dealt again."
        if metric.uses_order and name not in self.values:
            return f"It has no values, or over {_MOST_VALUES:,}. Calibrate on a part, with `where`."
        return None

    def resplit(
        self, name: str, shares: tuple[float, float], splits: int, seed: int
    ) -> Iterator[Slice]:
        if self._is_aggregated:
            yield from self._conversions(name, shares, splits, seed)
            return
        if (shares, splits, seed) not in self._dealt:
            dealt = [deal @ self.sums for deal in self._deals(shares, splits, seed)]
            self._dealt[shares, splits, seed] = np.array(dealt)
        parts = (
            self.plan.metrics[name].slice(it, ARMS) for it in self._dealt[shares, splits, seed]
        )
        if name not in self.values:
            yield from parts
            return
        for part, deal in zip(parts, self._deals(shares, splits, seed), strict=True):
            yield self._with_order(name, part, deal)

    @property
    def _is_aggregated(self) -> bool:
        layout = self.plan.vectors.layout
        return bool(layout.weight and not layout.cluster)

    def _deals(self, shares: tuple[float, float], splits: int, seed: int) -> Iterator[Array]:
        """Each has a row for each arm, which marks its buckets."""
        random = np.random.default_rng(seed)
        for _ in range(splits):
            draws = random.random(len(self.sums))
            yield np.array([draws < shares[0], draws >= 1 - shares[1]], dtype=np.float64)

    def _conversions(
        self, name: str, shares: tuple[float, float], splits: int, seed: int
    ) -> Iterator[Slice]:
        """Converted units are all alike, and so are the rest: their counts are enough."""
        whole, random = (
            self.plan.metrics[name].sums(self.sums.sum(axis=0), 0),
            np.random.default_rng(seed),
        )
        chances = [*shares, max(0.0, 1 - sum(shares))]
        yes, no = (
            random.multinomial(round(it), chances, splits)
            for it in (whole.totals[1], whole.units - whole.totals[1])
        )
        for totals in np.stack([yes + no, yes], axis=2).astype(np.float64):
            arms = zip(ARMS, totals, strict=False)
            yield Slice(
                {
                    arm: whole._replace(
                        observations=it[0],
                        totals=it,
                        products=np.array([it, it[[1, 1]]]),
                        cubes=None,
                    )
                    for arm, it in arms
                }
            )

    def _with_order(self, name: str, part: Slice, deal: Array) -> Slice:
        values, metric = self.values[name], self.spec.metrics[name]
        size = len(values.distinct)
        counts = np.array(
            [
                np.bincount(values.positions, values.counts * arm[values.buckets], size)
                for arm in deal
            ]
        )
        if metric.type == "mean" and metric.test != "bootstrap":
            both = counts.sum(axis=0)
            ranks = both.cumsum() - (both - 1) / 2
            sides = np.column_stack([counts.sum(axis=1), counts @ ranks, counts @ ranks**2])
            part.ranks[ARMS] = orders.rank_sums(sides, bool(both.max() > 1))
            return part
        for arm, own in zip(ARMS, counts, strict=True):
            present, amounts = values.distinct[own > 0], own[own > 0]
            if amounts.size and values.pooled:
                ends = amounts.cumsum()
                ranks = np.column_stack([ends - amounts, ends - 1]).ravel()
                clusters = values.pooled.clusters and part.sums[arm].observations
                part.orders[arm] = replace(
                    values.pooled,
                    count=ends[-1],
                    ranks=ranks,
                    values=present.repeat(2),
                    clusters=clusters,
                )
            elif amounts.size:
                part.histograms[arm] = _binned(present, amounts)
        return part


def _binned(values: Array, counts: Array) -> Histogram:
    centre = np.average(values, weights=counts)
    gaps = values - centre
    spread = np.sqrt(np.average(gaps**2, weights=counts)) or 1.0
    _, bins = np.unique(np.floor(BINS_PER_SD * np.arcsinh(gaps / spread)), return_inverse=True)
    sums = np.array([np.bincount(bins, counts * gaps**power) for power in range(3)], float)
    return orders.histogram_of(sums, float(centre))


def pool_units(spec: Spec, engine: Engine) -> Pool:
    session = Session(engine)
    return with_layout(session, spec, lambda layout: _pool(session, spec, layout))


def _pool(session: Session, spec: Spec, layout: Layout) -> Pool:
    horizon = Horizon()
    stage(session, layout)
    enrolment = enrol(session, spec, layout, horizon)
    if enrolment.is_empty:
        raise refusal("has no units in the plan yet. Remove `plan` to use earlier data.", "data")
    population = populate(session, spec, layout, enrolment, horizon)
    vectors = Vectors(session, spec, population, 1)
    plan, dialect = CellPlan(vectors), session.dialect
    identity = "cluster" if layout.cluster else "unit"
    if not (layout.cluster or layout.data.unit):
        # Ordered by every value, so that the same rows give the same buckets in any order.
        columns = [side for it in population.units.metrics.values() for side in it.sides]
        columns += [*population.units.covariates.values(), "variant"]
        identity = f"ROW_NUMBER() OVER (ORDER BY {', '.join(columns)})"
    bucket = dialect.bucket(dialect.to_text(identity), _BUCKETS)
    queries = plan.query.queries(population.relation, [bucket], vectors.current)
    cells = fetch_cells(session.fetch, queries, 1)
    refuse_faults(session, population.queries.faults, cells.faults)
    if not cells.keys:
        raise refusal("has no unit that saw just one variant.", "data")
    pool = Pool(spec, enrolment.labels.variants, plan, cells.sums)
    places = {key[0]: index for index, key in enumerate(cells.keys)}
    for name, metric in spec.metrics.items():
        if not metric.uses_order:
            continue
        source = orders.observations(vectors, population, name, bucket)
        tail = f"LIMIT {_MOST_VALUES + 1}"
        rows = session.fetch(select(["part", "x", "SUM(weight)"], source, None, 2, tail))
        if not 0 < len(rows) <= _MOST_VALUES:
            continue
        pooled = {"all": Slice({})}
        if metric.quantile:
            whole = orders.observations(vectors, population, name, dialect.to_text("'all'"), "0")
            clustered = bool(layout.cluster) or orders.is_over_rows(population, name)
            orders.add_order_statistics(session, whole, pooled, ["all"], metric.quantile, clustered)
        values, counts = np.array([row[1:] for row in rows], dtype=np.float64).T
        distinct, positions = np.unique(values, return_inverse=True)
        buckets = np.array([places.get(row[0], 0) for row in rows])
        pool.values[name] = _Values(
            buckets, positions, counts, distinct, pooled["all"].orders.get("all")
        )
    return pool
