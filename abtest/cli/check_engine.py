"""`abtest check-engine`: whether a server computes what the embedded engine does."""

import math
import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import duckdb

from abtest import runner
from abtest.cli import DONE, REFUSED, terminal
from abtest.engines.connect import connect
from abtest.engines.probes import disagreements, probes
from abtest.engines.samples import sample_specs
from abtest.engines.scratch import workspace
from abtest.engines.secrets import Connection
from abtest.errors import AbtestError, Problem
from abtest.formatting import count
from abtest.ingest.duckdb_dialect import DIALECT
from abtest.root import confined_to
from abtest.spec.loader import load

_TOLERANCE = 1e-7
_VARIABLE = "ABTEST_CHECKED_CONNECTION"


def check_engine(options: Namespace) -> int:
    with _as_variable(options.connection) as connection:
        data = {"connection": connection, "query": "SELECT 1 AS arm", "variant": "arm"}
        keys = {"variants": {"control": "old"}, "metrics": {"arm": {"type": "mean"}}}
        with (
            terminal.working("Checking functions"),
            connect(load({"name": "check-engine", "data": data, **keys})) as engine,
        ):
            dialect, faults = engine.dialect, list(disagreements(engine))
        passed = [_report(count(len(probes(dialect)), "function check"), faults)]
        expected = sample_specs(DIALECT, _empty_database())
        for name, spec in sample_specs(dialect, connection).items():
            with terminal.working(f"Checking {name}"):
                faults = _differences_from(expected[name], spec)
            passed.append(_report(name, faults))
    if not all(passed):
        terminal.say("Results from this engine could be wrong.", "bad")
        return REFUSED
    terminal.say("This engine agrees with the embedded one.", "good")
    return DONE


@contextmanager
def _as_variable(typed: str) -> Iterator[str]:
    """A spec may hold no password, and what is in a variable is kept out of every message."""
    try:
        url = Connection(typed, ()).url
        # Every folder has the same engine, and no table is needed.
        os.environ[_VARIABLE] = "chdb://" if url.lower().startswith("chdb://") else url or "-"
        yield f"${{{_VARIABLE}}}"
    except AbtestError as error:
        problems = (Problem(problem.message, ("CONNECTION",)) for problem in error.problems)
        raise AbtestError(*problems) from None
    finally:
        os.environ.pop(_VARIABLE, None)


def _empty_database() -> str:
    path = Path(mkdtemp(dir=workspace().name)) / "empty.duckdb"
    duckdb.connect(path).close()
    return str(path)


def _differences_from(embedded: dict[str, Any], spec: dict[str, Any]) -> list[str]:
    with confined_to(None):
        expected = _findings(embedded)
    try:
        answers = _findings(spec)
    except AbtestError as error:
        return [problem.message for problem in error.problems]
    return [
        f"{place} is {answers.get(place)!r}, not {expected.get(place)!r}."
        for place in expected | answers
        if not _is_close(answers.get(place), expected.get(place))
    ][:5]


def _findings(spec: dict[str, Any]) -> dict[str, object]:
    result = asdict(runner.run(spec))
    return dict(_leaves({part: result[part] for part in ("units", "metrics")}, ""))


def _leaves(tree: object, place: str) -> Iterator[tuple[str, object]]:
    if not isinstance(tree, dict | list | tuple):
        yield place.removeprefix("."), tree
        return
    for name, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield from _leaves(branch, f"{place}.{name}")


def _is_close(answer: object, expected: object) -> bool:
    if isinstance(answer, int | float) and isinstance(expected, int | float):
        return math.isclose(answer, expected, rel_tol=_TOLERANCE, abs_tol=1e-12)
    return answer == expected


def _report(name: str, faults: list[str]) -> bool:
    terminal.say(f"{'FAILED' if faults else 'ok':<7}{name}", "bad" if faults else None)
    for fault in faults:
        terminal.say(f"         {fault}")
    return not faults
