"""Fills in what rank, quantile and bootstrap tests need beyond sums."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from abtest.engines.session import Session
from abtest.measure.measurements import Slice
from abtest.planner.queries import OrderQueries
from abtest.query.relation import Row
from abtest.stats.summaries import Array, Histogram, OrderStatistics, RankSums


def add_order(
    session: Session, queries: OrderQueries, slices: Mapping[str, Slice], variants: list[str]
) -> None:
    """`slices` are by a segment's value, or under `all`."""
    for pairs, query in queries.ranks.items():
        for part, *sums in session.fetch(query):
            for (a, b), row in zip(pairs, np.array(sums, dtype=float).reshape(-1, 7), strict=True):
                ranks = rank_sums(row[:6].reshape(2, 3), bool(row[6] > 1))
                slices[part].ranks[variants[a], variants[b]] = ranks
    if queries.histogram:
        for (part, variant), bins in _grouped(session.fetch(queries.histogram)).items():
            centres, _, *sums = np.array(sorted(bins), dtype=np.float64).T
            slices[part].histograms[variants[variant]] = histogram_of(np.array(sums), centres[0])
    if queries.statistics:
        runs = _grouped(session.fetch(queries.statistics))
        found = {group: OrderStatistics.of_runs(rows) for group, rows in runs.items()}
        below = session.fetch(queries.shares_below) if queries.shares_below else []
        for part, variant, clusters, *sums in below:
            effect = design_effect(clusters, *map(float, sums))
            statistics = replace(found[part, variant], design_effect=effect, clusters=clusters)
            found[part, variant] = statistics
        for (part, variant), statistics in found.items():
            slices[part].orders[variants[variant]] = statistics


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


def histogram_of(sums: Array, centre: float) -> Histogram:
    """From each bin's count, and its sum and sum of squares about the centre."""
    counts, totals, squares = sums
    variances = squares / counts - (totals / counts) ** 2
    variances[variances < 1e-12 * squares / counts] = 0
    return Histogram(counts, centre + totals / counts, variances)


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
