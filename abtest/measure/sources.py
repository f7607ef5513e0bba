"""From an open engine to a layout whose every source can be selected from."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import TypeVar

from abtest.ingest.reader import Reader
from abtest.ingest.spelling import SampledSpelling
from abtest.measure.diagnosis import Respelt
from abtest.measure.session import Session
from abtest.query.clock import Clock
from abtest.query.relation import POSITION, nested
from abtest.spec.models import Spec
from abtest.sql.layout import Layout, lay_out

T = TypeVar("T")
_OPEN_PLAN = timedelta(days=5 * 366)


def with_layout(session: Session, spec: Spec, scans: Callable[[Layout], T]) -> T:
    """Runs the scans, and again whenever they find that a column's first cells misled."""
    clock, relations = _clock(session, spec), session.engine.relations
    spellings = {
        name: SampledSpelling(session, name, source, relations[name])
        for name, source in spec.sources.items()
    }
    while True:
        readers = {name: Reader(name, relations[name], it, clock) for name, it in spellings.items()}
        layout = lay_out(spec, readers)
        for rows in layout.sources.values():
            rows.typed = nested(rows.reader.typed_query(), "typed")
        with suppress(Respelt):
            return scans(layout)


def stage(session: Session, layout: Layout) -> None:
    """Parses text once, into a table. Other sources are cheap to scan again."""
    for index, rows in enumerate(layout.sources.values()):
        if rows.reader.relation.is_parsed and rows.reader.typed.columns:
            # Numbering rows as they are parsed would leave the work to one thread.
            kept = session.keep(f"typed_{index}", rows.reader.typed_query(numbered=False))
            rows.typed = f"(SELECT *, rowid AS {POSITION} FROM {kept}) AS typed"


def _clock(session: Session, spec: Spec) -> Clock:
    if not (plan := spec.plan):
        return Clock(session.dialect)
    durations = (it for metric in spec.metrics.values() for it in metric.durations)
    margin = max(durations, default=timedelta()) + timedelta(days=366)
    last = (plan.end or plan.first_day + _OPEN_PLAN) + margin
    return Clock(session.dialect, plan.timezone, plan.first_day - margin, last)
