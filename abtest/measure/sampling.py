"""A profile from a large file's first rows, which saves every scan of it but one.

That scan proves the profile right. After any surprise or bad cell, the caller takes a full census,
which can explain it.
"""

import math
from contextlib import suppress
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
from abtest.planner.queries import Queries, plan_queries
from abtest.planner.sums import SumsPlan, plan_sums
from abtest.planner.units import plan_units
from abtest.quality.last_day import last_day
from abtest.query.clock import day_of_number

_FIRST_ROWS = 5000
_MOST_SEGMENT_CELLS = 200


def can_sample(inputs: Inputs) -> bool:
    spec, data = inputs.spec, inputs.data
    needs_census = spec.plan or spec.tables or spec.variants.phases or data.kept or data.stand_in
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

    has_cheap_ids = inputs.data.unit and not inputs.data.reader.relation.is_parsed
    if has_cheap_ids and session.has_repeats(unit_ids(Times(inputs, profile)), math.inf):
        return None
    segments = [
        it.sql for name, it in inputs.segments.items() if not inputs.spec.segments[name].bins
    ]
    names = [column.name for column in inputs.data.parsed_by_reader.values()]
    # A file's own reader parses numbers a third quicker, but fails at any that is not plain.
    for numbers_from in dict.fromkeys([session.engine.with_numbers("data", names), None]):
        hasty = replace(inputs, sources={"data": inputs.data.hastily(segments, numbers_from)})
        sums = plan_sums(plan_units(Times(hasty, profile._replace(is_sampled=True))), guessed)
        queries = plan_queries(sums)
        with suppress(AbtestError):
            return _verified(session, census, sums, queries)
    return None


def _verified(
    session: Session, census: Census, sums: SumsPlan, queries: Queries
) -> tuple[Census, Scanned] | None:
    (only,), data, guessed = queries.scans, census.times.inputs.data, sums.assumptions
    if len(only.queries) > 1 or sums.constants:
        return None
    (query,), variants = only.queries, len(census.enrolment.labels.variants)
    if data.unit and data.reader.relation.is_parsed:  # Parsing the ids again would cost too much.
        prints = ("fingerprints", "LIST(HASH(unit))")  # A FILTER would cost as much again.
        answer = session.fetch_if_unique(query._replace(outputs=(*query.outputs, prints)))
    else:
        answer = session.fetch(query)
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
