"""A profile from a large file's first rows, which saves every scan of it but one.

That scan proves the profile right. After any surprise or bad cell, the caller takes a full census,
which can explain it.
"""

import math
from dataclasses import replace

from abtest.engines.session import Session
from abtest.errors import AbtestError
from abtest.measure.cells import better_centres, cells_of
from abtest.measure.census import Census, take_census
from abtest.measure.measurements import Horizon
from abtest.measure.scanning import Scanned, scan
from abtest.planner.binding import Inputs
from abtest.planner.census import unit_ids
from abtest.planner.exposures import UNKNOWN_VARIANT
from abtest.planner.levels import MISSING, Subject
from abtest.planner.profile import Times
from abtest.planner.queries import plan_queries
from abtest.planner.sums import plan_sums
from abtest.planner.units import plan_units
from abtest.quality.last_day import last_day
from abtest.query.clock import day_of_number

_FIRST_ROWS = 5000
_MOST_SEGMENT_CELLS = 200


def can_sample(inputs: Inputs) -> bool:
    spec, data = inputs.spec, inputs.data
    needs_census = spec.plan or spec.tables or spec.variants.phases or data.kept
    is_plain = all(metric.needs_only_sums and not metric.window for metric in spec.metrics.values())
    is_by_row = not (inputs.cluster or inputs.weight or any(it.after for it in inputs.features))
    return data.reader.relation.is_large and is_plain and is_by_row and not needs_census


def scan_by_sample(
    session: Session, inputs: Inputs, horizon: Horizon
) -> tuple[Census, Scanned] | None:
    """None if the first rows were not like the rest."""
    head = replace(inputs, sources={"data": inputs.data.first_rows(_FIRST_ROWS)})
    try:
        census = take_census(session, head, horizon)
        guessed = scan(session, census).sums.assumptions
    except AbtestError:
        return None
    profile, variants = census.times.profile, len(census.enrolment.labels.variants)
    levels = guessed.levels.values()
    is_settled = all(it.role == "segment" for it in guessed.levels) and not (
        any(it.has_other or it.bins for it in levels)
        or math.prod(len(it.values) for it in levels) > _MOST_SEGMENT_CELLS
    )
    has_every_variant = len(set(profile.variants.values())) == variants and not profile.strays
    if profile.repeats or guessed.has_empty_covariates or not (is_settled and has_every_variant):
        return None

    times = Times(inputs, profile._replace(is_sampled=True))
    sums = plan_sums(plan_units(times), guessed)
    queries = plan_queries(sums)
    (only,), data = queries.scans, inputs.data
    if len(only.queries) > 1 or sums.constants:
        return None
    (query,) = only.queries
    if data.unit and data.reader.relation.is_parsed:  # Parsing the ids again would cost too much.
        prints = ("fingerprints", "LIST(HASH(unit))")  # A FILTER would cost as much again.
        answer = session.fetch_if_unique(query._replace(outputs=(*query.outputs, prints)))
    else:
        repeats = data.unit and session.has_repeats(unit_ids(times), math.inf)
        answer = None if repeats else session.fetch(query)
    if answer is None:
        return None

    cells = cells_of([answer], len(query.keys), sums.cells.width)
    if cells.faults or any(key[0] == UNKNOWN_VARIANT for key in cells.keys):
        return None
    for position, name in enumerate(only.segments, start=1 + len(only.times)):
        known = guessed.levels.get(Subject("segment", name))
        if known and {key[position] for key in cells.keys} - {*known.values, MISSING}:
            return None
    total = cells.total(variants)
    if total[:, sums.empty_covariates].any() or better_centres(sums, total) != guessed.centres:
        return None
    if data.time:
        days = cells.added_by(lambda key: day_of_number(key[1]), variants)
        daily = {day: float(added[:, sums.unit_count].sum()) for day, added in days.items()}
        census = census._replace(last_days={"data": last_day(daily)})
    return census, Scanned(sums, queries, [cells], {})
