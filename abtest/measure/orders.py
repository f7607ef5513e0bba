"""Fills in what rank, quantile and bootstrap tests need beyond sums."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from abtest.measure.measurements import Measurements, Slice, pairs
from abtest.measure.population import Population
from abtest.measure.session import Session
from abtest.measure.vectors import Vectors
from abtest.query.relation import Row, all_of, nested, select
from abtest.sql import order
from abtest.stats.summaries import Array, Histogram, OrderStatistics, RankSums


def add_order(
    session: Session, vectors: Vectors, population: Population, found: Measurements, name: str
) -> None:
    metric, data, variants = vectors.spec.metrics[name], found.metrics[name], found.variants
    parts = [(session.dialect.to_text("'all'"), {"all": data.total})]
    parts += [(vectors.segments[segment].sql, it) for segment, it in data.segments.items()]
    for part, slices in parts:
        source = observations(vectors, population, name, part)
        if metric.quantile is not None:
            clustered = bool(vectors.layout.cluster) or is_over_rows(population, name)
            add_order_statistics(session, source, slices, variants, metric.quantile, clustered)
        elif metric.test == "bootstrap":
            _add_histograms(session, source, slices, variants, data.total)
        else:
            # The totals also serve to compare the best treatment with the others.
            compare = "all_pairs" if "all" in slices else vectors.spec.variants.compare
            compared = pairs(variants, found.control, compare)
            _add_ranks(session, source, slices, variants, compared)


def observations(
    vectors: Vectors, population: Population, name: str, part: str, variant: str = "variant"
) -> str:
    """The metric's values: one for each unit, or for a quantile, each row."""
    reading, queries = vectors.readings[name], population.queries
    rows, columns = queries.layout.metrics[name], reading.columns
    source, where, value = vectors.source, columns.present, reading.sides[0]
    if is_over_rows(population, name):
        source, counted = queries.counted_rows(rows, population.relation)
        where, value = all_of(where, counted), rows.sides[0]
    elif columns.is_added_up and reading.metric.test != "bootstrap":
        value = order.without_rounding_noise(value)
    cells = [
        f"{part} AS part",
        f"{variant} AS variant",
        "cluster" if queries.layout.cluster else "unit AS cluster",
        f"{value} + 0 AS x",
        f"{columns.weight or 1} AS weight",
    ]
    return nested(select(cells, source, all_of(where, vectors.current)), "observations")


def is_over_rows(population: Population, name: str) -> bool:
    queries = population.queries
    rows = queries.layout.metrics[name]
    return rows.roll_up == "rows" and (queries.is_joined(rows) or queries.scope.repeats)


def _add_ranks(
    session: Session,
    source: str,
    slices: Mapping[str, Slice],
    variants: list[str],
    compared: list[tuple[str, str]],
) -> None:
    most = session.dialect.most_columns // 8
    for batch in (compared[start : start + most] for start in range(0, len(compared), most)):
        indices = [(variants.index(a), variants.index(b)) for a, b in batch]
        query = order.rank_sums(session.dialect, source, list(slices), len(variants), indices)
        for part, *sums in session.fetch(query, shown=True):
            for pair, found in zip(batch, np.array(sums, dtype=float).reshape(-1, 7), strict=True):
                slices[part].ranks[pair] = rank_sums(found[:6].reshape(2, 3), bool(found[6] > 1))


def rank_sums(sides: Array, has_ties: bool) -> RankSums:
    """From each side's count, sum of ranks and sum of squared ranks."""
    counts, ranks, squares = sides.T
    middle = (counts.sum() + 1) / 2
    centred = squares - middle * (2 * ranks - middle * counts)
    centred[centred < 1e-13 * squares] = 0
    return RankSums(
        tuple(counts.tolist()),
        tuple((ranks - middle * counts).tolist()),
        tuple(centred.tolist()),
        has_ties,
    )


def _add_histograms(
    session: Session, source: str, slices: Mapping[str, Slice], variants: list[str], total: Slice
) -> None:
    sums = max(total.sums.values(), key=lambda it: it.units)
    if not sums.units:
        return
    offset = sums.totals[1] / sums.units
    spread = math.sqrt(max(sums.products[1, 1] / sums.units - offset**2, 0)) or 1.0
    # Rounded, so that noise in their last digits cannot move a value to another bin.
    grid = 2.0 ** math.floor(math.log2(spread * 1.2345))
    centre = round((sums.origin[1] + offset) / grid + 0.12345) * grid
    query = order.histogram(session.dialect, source, *map(session.dialect.number, (centre, grid)))
    for (part, variant), bins in _grouped(session.fetch(query, shown=True)).items():
        binned = np.array(sorted(bins), dtype=np.float64).T[1:]
        slices[part].histograms[variants[variant]] = histogram_of(binned, centre)


def histogram_of(sums: Array, centre: float) -> Histogram:
    """From each bin's count, and its sum and sum of squares about the centre."""
    counts, totals, squares = sums
    variances = squares / counts - (totals / counts) ** 2
    variances[variances < 1e-12 * squares / counts] = 0
    return Histogram(counts, centre + totals / counts, variances)


def add_order_statistics(
    session: Session,
    source: str,
    slices: Mapping[str, Slice],
    variants: list[str],
    level: float,
    clustered: bool,
) -> None:
    runs = _grouped(session.fetch(order.order_statistics(session.dialect, source, level), True))
    found = {group: OrderStatistics.of_runs(rows) for group, rows in runs.items()}
    if clustered and found:
        # At the largest value, every row is at or below the quantile, which would show nothing.
        tests = {
            group: ("<" if it.at(level) == it.values[-1] else "<=", it.at(level))
            for group, it in found.items()
        }
        query = order.shares_below(session.dialect, source, tests)
        for part, variant, clusters, *sums in session.fetch(query):
            effect = design_effect(clusters, *map(float, sums))
            found[part, variant] = replace(
                found[part, variant], design_effect=effect, clusters=clusters
            )
    for (part, variant), statistics in found.items():
        slices[part].orders[variants[variant]] = statistics


def design_effect(
    clusters: int,
    rows: float,
    below: float,
    rows_squared: float,
    cross: float,
    below_squared: float,
) -> float:
    share = below / rows
    if not 0 < share < 1 or clusters < 2:
        return rows_squared / rows  # The worst case: a cluster's rows are all alike.
    squares = below_squared - 2 * share * cross + share**2 * rows_squared
    return max(1.0, squares / (rows * share * (1 - share)))


def _grouped(rows: list[Row]) -> dict[tuple[str, int], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[0], row[1]].append(row[2:])
    return groups
