"""The stages of measuring: type the sources, take their census, scan the units, and assemble."""

from collections.abc import Callable
from datetime import date
from typing import TypeVar

from abtest.engines.base import Engine
from abtest.engines.session import Session
from abtest.ingest.reader import Reader
from abtest.ingest.source import until_settled
from abtest.ingest.spelling import SampledSpelling
from abtest.measure.assembly import metric_data, parts_of
from abtest.measure.assignment import assignment_of
from abtest.measure.calendar import calendar_of, notes_on_times
from abtest.measure.census import Census, take_census
from abtest.measure.left_out import left_out
from abtest.measure.measurements import Assignment, Calendar, Horizon, Measurements
from abtest.measure.sampling import can_sample, scan_by_sample
from abtest.measure.scanning import Scanned, every_query, first_assumptions, scan
from abtest.planner.binding import Inputs, bind
from abtest.planner.profile import Times
from abtest.planner.queries import plan_queries
from abtest.planner.sums import plan_sums
from abtest.planner.units import plan_units
from abtest.quality.labels import named_variants
from abtest.query.clock import Clock
from abtest.spec.models import Spec

T = TypeVar("T")
_OPEN_PLAN_YEARS = 5


def measure(
    spec: Spec, engine: Engine, horizon: Horizon, on_start: Callable[[], object] = lambda: None
) -> Measurements:
    """`on_start` is called once the spec's expressions are compiled, and the scans begin."""

    def measured(session: Session, inputs: Inputs) -> Measurements:
        on_start()
        return measure_inputs(session, inputs, inputs, horizon)

    return with_inputs(spec, engine, measured)


def measure_inputs(
    session: Session, inputs: Inputs, as_written: Inputs, horizon: Horizon
) -> Measurements:
    """`as_written` reads the sources themselves, where `inputs` may read copies of them."""
    if can_sample(inputs) and (sampled := scan_by_sample(session, inputs, horizon)):
        return _assembled(session, *sampled, as_written, horizon)
    census = take_census(session, inputs.parsed_once(), horizon)
    if census.enrolment.enrolled:
        return _assembled(session, census, scan(session, census), as_written, horizon)
    nothing = no_units(inputs.spec, calendar_of(session, census, None, horizon))
    nothing.left_out = left_out(session, census, None, {}, nothing.calendar.as_of)
    return nothing


def statements(spec: Spec, engine: Engine, horizon: Horizon) -> list[str]:
    """What a run sends. Over a connection, the census is run and the join is not."""

    def planned(session: Session, inputs: Inputs) -> list[str]:
        if not spec.data.connection:
            measure_inputs(session, inputs, inputs, horizon)
            return session.statements
        census = take_census(session, inputs, horizon, guesses_levels=True)
        if not census.enrolment.enrolled:
            return session.statements
        sums = plan_sums(plan_units(census.times), first_assumptions(session, census))
        return session.statements + session.script(every_query(sums, plan_queries(sums)))

    return with_inputs(spec, engine, planned)


def with_inputs(spec: Spec, engine: Engine, work: Callable[[Session, Inputs], T]) -> T:
    """Does the work, and starts it again whenever a source proves not to be as it was typed."""
    spellings = spellings_of(spec, engine)
    return until_settled(lambda: work(Session(engine), typed_inputs(spec, engine, spellings)))


def spellings_of(spec: Spec, engine: Engine) -> dict[str, SampledSpelling]:
    return {
        name: SampledSpelling(Session(engine), name, source, engine.relations[name])
        for name, source in spec.sources.items()
    }


def typed_inputs(spec: Spec, engine: Engine, spellings: dict[str, SampledSpelling]) -> Inputs:
    clock = Clock(engine.dialect)
    if plan := spec.plan:
        # Whole years, so that specs of about the same time type their times alike.
        features = (feature for name in spec.metrics for feature in spec.features_of(name))
        years = 2 + max((it.window.end.days for it in features if it.window.end), default=0) // 365
        last = plan.end.year if plan.end else plan.start.year + _OPEN_PLAN_YEARS
        span = date(plan.start.year - years, 1, 1), date(last + years, 1, 1)
        clock = Clock(engine.dialect, plan.timezone, *span)
    readers = {name: Reader(name, it.relation, it, clock) for name, it in spellings.items()}
    return bind(spec, readers)


def no_units(spec: Spec, calendar: Calendar) -> Measurements:
    variants = named_variants(spec)
    control = spec.variants.control_among(variants)
    zeros = dict.fromkeys(variants, 0.0)
    return Measurements(variants, control, zeros, Assignment(zeros), calendar)


def _assembled(
    session: Session, census: Census, scanned: Scanned, as_written: Inputs, horizon: Horizon
) -> Measurements:
    labels, plan, spec = census.enrolment.labels, scanned.sums, as_written.spec
    parts = parts_of(session, scanned, len(labels.variants))
    calendar = calendar_of(session, census, scanned, horizon)
    for (_, day), added in parts.daily.items():
        units = float(added[:, plan.unit_count].clip(0).sum())
        calendar.daily_units[day] = calendar.daily_units.get(day, 0) + units
    metrics = {it: metric_data(session, scanned, parts, labels.variants, it) for it in spec.metrics}

    times = Times(as_written, census.times.profile._replace(is_for_report=True))
    shown = plan_queries(plan_sums(plan_units(times), plan.assumptions._replace(centres={})))
    return Measurements(
        labels.variants,
        labels.control,
        dict(zip(labels.variants, parts.total.sums[:, plan.unit_count].tolist(), strict=True)),
        assignment_of(session, scanned, parts, labels),
        calendar,
        metrics,
        left_out(session, census, scanned, metrics, calendar.as_of),
        notes_on_times(census, calendar),
        session.script(shown.main),
    )
