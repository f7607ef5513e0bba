"""The stages in order: spec, engine, measurements, result. No arithmetic, and no printing."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date, datetime, timedelta
from importlib import import_module
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from abtest.engines.connect import connect
from abtest.errors import refusal
from abtest.measure.measurements import Calendar, Horizon, Measurements
from abtest.report.folder import Folder, Report
from abtest.result import Result
from abtest.spec.loader import LoadedSpec, load
from abtest.spec.models import Spec
from abtest.spec.values import read_date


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
    return evaluate(loaded, horizon_of(loaded.spec, last_day), frame=data)


def report(loaded: LoadedSpec, folder: Folder, as_of: date | None, repeats: bool) -> Report:
    """Follows on from the folder's last report, and writes nothing. `repeats` keeps its day."""
    spec, previous = loaded.spec, folder.read(loaded.spec.name)
    horizon = horizon_of(spec, as_of)
    if repeats and previous and not as_of:
        horizon = _horizon_to_repeat(spec, previous)
    return folder.render(evaluate(loaded, horizon, previous, preload=["abtest.report.render"]))


def evaluate(
    loaded: LoadedSpec,
    horizon: Horizon,
    previous: Result | None = None,
    frame: object = None,
    preload: Sequence[str] = (),
) -> Result:
    """`previous` is the report that the last run left."""
    spec = loaded.spec
    if spec.decision and previous and previous.spec_hash == spec.digest():
        return replace(previous, out_of_date=None)
    found = measure_spec(loaded, horizon, frame, ["abtest.decide.analysis", *preload])
    from abtest.decide.analysis import analyse

    return analyse(spec, found, horizon, previous)


def measure_spec(
    loaded: LoadedSpec, horizon: Horizon, frame: object = None, preload: Sequence[str] = ()
) -> Measurements:
    """`preload` names modules to import in a thread, as Python is idle while the engine works."""
    spec = loaded.spec
    if spec.plan and horizon.last_day and horizon.last_day < spec.plan.first_day:
        from abtest.measure.pipeline import no_units

        return no_units(spec, Calendar(as_of=horizon.last_day if horizon.given else None))
    with loaded.locating_errors(), ThreadPoolExecutor(1) as pool:
        opening = connect(loaded, frame)
        pipeline = pool.submit(import_module, "abtest.measure.pipeline")
        with opening as engine:
            pipeline.result()
            from abtest.measure.pipeline import measure

            return measure(spec, engine, horizon, lambda: pool.map(import_module, preload))


def horizon_of(spec: Spec, as_of: date | None) -> Horizon:
    if given := as_of or (spec.decision and spec.decision.date):
        return Horizon(given, given=True)
    if spec.plan:  # Today is not over, so its rows are not read.
        return Horizon(datetime.now(ZoneInfo(spec.plan.timezone)).date() - timedelta(days=1))
    return Horizon()


def _horizon_to_repeat(spec: Spec, report: Result) -> Horizon:
    """The horizon that gives this report again, unless the spec or its rows have changed."""
    if report.as_of:
        return Horizon(date.fromisoformat(report.as_of), report.as_of_given)
    if report.progress and not report.progress.started:
        return Horizon(date.fromisoformat(report.progress.start) - timedelta(days=1))
    return horizon_of(spec, None)
