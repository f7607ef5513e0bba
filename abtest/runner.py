"""The stages in order: spec, engine, measurements, result. No arithmetic, and no printing."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from abtest.engines.connect import connect
from abtest.errors import AbtestError, Problem, refusal
from abtest.measure.measurements import Calendar, Horizon, Measurements
from abtest.report import decided
from abtest.report.folder import Folder, Report
from abtest.result import Result
from abtest.spec.loader import LoadedSpec, load
from abtest.spec.models import Spec
from abtest.spec.values import read_date
from abtest.zones import time_zone

Wait = Literal["opening", "scanning"]
OnWait = Callable[[Wait], object]
"""Called as the engine begins work that leaves Python idle."""


Measure = Callable[[LoadedSpec, Horizon], Measurements]


class Request(NamedTuple):
    """What a run asks of each report."""

    as_of: date | None = None
    repeats: bool = False
    """Whether to read up to the day that the last report did."""
    reopens: bool = False
    """Whether to recompute a decided report."""


def run(
    spec: str | os.PathLike[str] | Mapping[str, Any],
    data: object = None,
    *,
    as_of: date | str | None = None,
) -> Result:
    """Analyses one experiment, and writes nothing.

    `spec` is a YAML file's path, or the same keys as a mapping. `data` is a pandas, Polars or Arrow
    table that stands in for the source of the spec's `data`. Raises AbtestError on a refusal.
    """
    try:
        last_day = None if as_of is None else read_date(str(as_of)[:10])
    except ValueError as error:
        raise refusal(str(error), "as_of") from None
    loaded = load(
        spec if isinstance(spec, Mapping) else Path(spec),
        frozenset([] if data is None else ["source"]),
    )
    return evaluate(loaded, horizon_of(loaded.spec, last_day), partial(measure_spec, frame=data))


def report(
    loaded: LoadedSpec, folder: Folder, request: Request, measure: Measure | None = None
) -> Report:
    """Follows on from the folder's last report, and writes nothing."""
    spec, spec_file = loaded.spec, folder.spec_file(Path(str(loaded.document.file)))
    previous = folder.read(spec.name) or _decided_under_another_name(spec, spec_file, folder)
    if previous and previous.decision and not request.reopens:
        if not spec.decision and previous.spec_file not in (None, spec_file):
            message = (
                f'"{spec.name}" is the name of a decided experiment. Set another `name`, or '
                "replace its report with --reopen."
            )
            raise AbtestError(loaded.document.locate(Problem(message, ("name",), public=True)))
        with folder.blaming(previous.name):
            return folder.render(decided.kept(previous, spec, spec_file))
    horizon = horizon_of(spec, request.as_of)
    if request.repeats and previous and not request.as_of:
        horizon = _horizon_to_repeat(spec, previous)
    result = evaluate(loaded, horizon, measure or measure_spec, previous)
    return folder.render(replace(result, spec_file=spec_file))


def _decided_under_another_name(spec: Spec, spec_file: str | None, folder: Folder) -> Result | None:
    """The report of a decided spec that has a new `name`, or whose file has."""
    if not spec.decision:
        return None
    for candidate in folder.readable_reports():
        if not (candidate.decision and candidate.spec_file):
            continue
        if candidate.spec_file == spec_file or not folder.spec_of(candidate):
            with folder.blaming(candidate.name):
                if not decided.kept(candidate, spec, spec_file).edited_since_decision:
                    return candidate
    return None


def evaluate(
    loaded: LoadedSpec, horizon: Horizon, measure: Measure, previous: Result | None = None
) -> Result:
    """`previous` is the report that the last run left."""
    if _has_started(loaded.spec, horizon):
        measurements = measure(loaded, horizon)
    else:
        from abtest.measure.pipeline import no_units

        calendar = Calendar(as_of=horizon.last_day if horizon.given else None)
        measurements = no_units(loaded.spec, calendar)
    from abtest.decide.analysis import analyse

    return analyse(loaded.spec, measurements, horizon, previous)


def measure_spec(
    loaded: LoadedSpec, horizon: Horizon, frame: object = None, on_wait: OnWait = lambda wait: None
) -> Measurements:
    with loaded.locating_errors():
        opening = connect(loaded, frame)
        on_wait("opening")
        with opening as engine:
            from abtest.measure.pipeline import measure

            return measure(loaded.spec, engine, horizon, lambda: on_wait("scanning"))


def statements(loaded: LoadedSpec, horizon: Horizon) -> list[str]:
    from abtest.measure import pipeline

    if not _has_started(loaded.spec, horizon):
        return []
    with loaded.locating_errors(), connect(loaded) as engine:
        return pipeline.statements(loaded.spec, engine, horizon)


def check_data(loaded: LoadedSpec) -> None:
    """Refuses whatever a run would."""
    if _has_started(loaded.spec, horizon := horizon_of(loaded.spec, None)):
        measure_spec(loaded, horizon)


def _has_started(spec: Spec, horizon: Horizon) -> bool:
    return not (spec.plan and horizon.last_day and horizon.last_day < spec.plan.first_day)


def horizon_of(spec: Spec, as_of: date | None) -> Horizon:
    if given := as_of or (spec.decision and spec.decision.date):
        return Horizon(given, given=True)
    if spec.plan:  # Today is not over, so its rows are not read.
        return Horizon(datetime.now(time_zone(spec.plan.timezone)).date() - timedelta(days=1))
    return Horizon()


def _horizon_to_repeat(spec: Spec, report: Result) -> Horizon:
    """The horizon that gives this report again, unless the spec or its rows have changed."""
    if report.as_of:
        return Horizon(
            date.fromisoformat((report.read_until or report.as_of)[:10]), report.as_of_given
        )
    if report.progress and not report.progress.started:
        return Horizon(date.fromisoformat(report.progress.start[:10]) - timedelta(days=1))
    return horizon_of(spec, None)
