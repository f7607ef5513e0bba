"""Counts of what was randomised, where the cells cannot give them."""

import numpy as np

from abtest.measure.labels import Labels
from abtest.measure.measurements import Assignment
from abtest.measure.population import Population
from abtest.measure.session import Session
from abtest.measure.vectors import Vectors
from abtest.query.relation import nested, select
from abtest.stats.summaries import Array


def count_assignment(
    session: Session,
    vectors: Vectors,
    population: Population,
    labels: Labels,
    assignment: Assignment,
) -> None:
    """Adds counts of clusters, and by categorical covariate."""
    dialect, clustered = session.dialect, vectors.layout.cluster

    def by_level(key: str) -> Array:
        source, where, weight = vectors.source, vectors.current, "SUM(weight)"
        if clustered:
            first = dialect.first(key, "exposed_at", "TRUE")
            clusters = select(["cluster", "variant", f"{first} AS level"], source, where, 2)
            source, where, weight, key = nested(clusters, "clusters"), None, "COUNT(*)", "level"
        return table(select([key, "variant", weight], source, where, group_by=2))

    def table(query: str) -> Array:
        rows = session.fetch(query)
        levels = {level: index for index, level in enumerate(sorted({row[0] for row in rows}))}
        counts = np.zeros((len(labels.variants), len(levels)))
        for level, variant, amount in rows:
            counts[variant, levels[level]] = amount
        return counts

    attributes = vectors.categorical | (vectors.segments if clustered else {})
    assignment.by_level |= {
        name: by_level(dialect.by_code_point(levels.sql))
        for name, levels in attributes.items()
        if clustered or name not in assignment.by_level
    }
    if population.clusters:
        columns = [population.queries.first_day, "lowest", "COUNT(*)"]
        by_day = table(select(columns, f"{population.clusters} AS clusters", "lowest = highest", 2))
        assignment.counts = dict(zip(labels.variants, by_day.sum(axis=1).tolist(), strict=True))
        assignment.by_day = by_day if vectors.layout.data.time else None
