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
from abtest.engines.session import Session
from abtest.errors import refusal
from abtest.measure import orders
from abtest.measure.cells import Part, SeriesReader, cells_of
from abtest.measure.census import take_census
from abtest.measure.measurements import Horizon, Slice
from abtest.measure.pipeline import with_inputs
from abtest.measure.scanning import scan
from abtest.planner.binding import Inputs
from abtest.planner.order import BINS_PER_SD
from abtest.planner.queries import observations, quantile_queries
from abtest.planner.sums import SumsPlan, plan_sums
from abtest.query.nodes import aggregate
from abtest.spec.models import Spec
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
    plan: SumsPlan
    sums: Array
    """As [bucket][place]."""
    values: dict[str, _Values] = field(default_factory=dict)
    _dealt: dict[tuple[object, ...], Array] = field(default_factory=dict)

    def categories(self, name: str) -> list[str]:
        return self.plan.metrics[name].categories

    def obstacle(self, name: str) -> str | None:
        metric = self.spec.metrics[name]
        if metric.target is not None:
            return "It is tested against a target, which no re-split makes true."
        if self._is_aggregated and (metric.kind.summary != "rate" or metric.covariates):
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
        reader = self._reader(name)
        parts = (reader.slice(Part(sums, {})) for sums in self._dealt[shares, splits, seed])
        if name not in self.values:
            yield from parts
            return
        for part, deal in zip(parts, self._deals(shares, splits, seed), strict=True):
            yield self._with_order(name, part, deal)

    @property
    def _is_aggregated(self) -> bool:
        inputs = self.plan.units.times.inputs
        return bool(inputs.weight and not inputs.cluster)

    def _reader(self, name: str) -> SeriesReader:
        return SeriesReader(self.plan, self.plan.metrics[name].main, ARMS)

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
            self._reader(name).sums(self.sums.sum(axis=0), 0),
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
        if metric.needs == "ranks":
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
    return with_inputs(spec, engine, _pool)


def _pool(session: Session, inputs: Inputs) -> Pool:
    spec, dialect = inputs.spec, session.dialect
    census = take_census(session, inputs.parsed_once(), Horizon())
    if not census.enrolment.enrolled:
        raise refusal("has no units in the plan yet. Remove `plan` to use earlier data.", "data")
    settled = scan(session, census).sums
    # Units of any variant will be added together, so they must all have the same centre.
    centres = {sql: (max(each, key=abs),) for sql, each in settled.assumptions.centres.items()}
    plan, units = (
        plan_sums(settled.units, settled.assumptions._replace(centres=centres)),
        settled.units,
    )
    identity = "cluster_id" if inputs.cluster else "unit"
    if not (inputs.cluster or inputs.data.unit):
        # Ordered by every value, so that the same rows give the same buckets in any order.
        columns = [column.sql for column in units.columns.values()]
        columns += [*(units.attributes[it] for it in inputs.covariates.values()), "variant"]
        identity = f"ROW_NUMBER() OVER (ORDER BY {', '.join(dict.fromkeys(columns))})"
    bucket = dialect.bucket(dialect.to_text(identity), _BUCKETS)
    queries = plan.cells.queries(plan.source, [bucket], units.current)
    cells = cells_of(map(session.fetch, queries), 1, plan.cells.width)
    if not cells.keys:
        raise refusal("has no unit that saw just one variant.", "data")
    pool = Pool(spec, census.enrolment.labels.variants, plan, cells.sums)
    places = {key[0]: index for index, key in enumerate(cells.keys)}
    for name, metric in spec.metrics.items():
        if not metric.uses_order:
            continue
        source = observations(plan, name, bucket)
        per_value = aggregate(source, ["part", "x"], ["SUM(amount)"], limit=_MOST_VALUES + 1)
        if not 0 < len(rows := session.fetch(per_value)) <= _MOST_VALUES:
            continue
        pooled = {"all": Slice({})}
        if metric.quantile:
            whole = observations(plan, name, dialect.to_text("'all'"), dialect.integer("0"))
            orders.add_order(session, quantile_queries(plan, name, whole), pooled, ["all"])
        values, counts = np.array([row[1:] for row in rows], dtype=np.float64).T
        distinct, positions = np.unique(values, return_inverse=True)
        buckets = np.array([places.get(row[0], 0) for row in rows])
        pool.values[name] = _Values(
            buckets, positions, counts, distinct, pooled["all"].orders.get("all")
        )
    return pool
