"""The specs that read the same large files, prepared together before their turn comes."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path

from abtest import runner
from abtest.cli.specs import load_file
from abtest.cli.tuning import import_ahead
from abtest.errors import AbtestError
from abtest.ingest.files.locate import local_bytes
from abtest.report.folder import Folder, Report
from abtest.spec.loader import LoadedSpec

SMALL_BYTES = 20 * 10**6
"""Larger data keeps every core busy by itself, and may need all of the memory."""
_LEAST_SPECS = 3
_THREADS = 2
"""While one spec's queries run, Python can work out another's statistics."""


@contextmanager
def prepared_together(
    files: Sequence[Path], request: runner.Request, folder: Folder
) -> Iterator[Callable[[Path], Report | None]]:
    """Gives a file's report, or None where it is left to the caller. Nothing is written."""
    with ExitStack() as stack:
        waiting: dict[Path, Callable[[], Report | None]] = {}
        has_started = False

        def start() -> None:
            if len(specs := _large_specs(files)) < _LEAST_SPECS:
                return
            from abtest.sharing.reading import shared_reading

            import_ahead("scanning")
            reading = stack.enter_context(shared_reading(list(specs.values())))
            pool = ThreadPoolExecutor(_THREADS)
            stack.callback(pool.shutdown, cancel_futures=True)
            for file, loaded in specs.items():
                if loaded in reading:
                    prepare = partial(_report, loaded, folder, request, reading.measure)
                    waiting[file] = pool.submit(copy_context().run, prepare).result

        def report(file: Path) -> Report | None:
            nonlocal has_started
            if not has_started and len(files) >= _LEAST_SPECS and _large_specs([file]):
                has_started = True
                with suppress(AbtestError, OSError):
                    start()
            return waiting.pop(file, lambda: None)()

        yield report


def _report(
    loaded: LoadedSpec, folder: Folder, request: runner.Request, measure: runner.Measure
) -> Report | None:
    with suppress(AbtestError, OSError):  # By itself, the spec can say what is wrong.
        return runner.report(loaded, folder, request, measure)
    return None


def _large_specs(files: Sequence[Path]) -> dict[Path, LoadedSpec]:
    specs = {}
    for file in files:
        with suppress(AbtestError, OSError):  # The caller meets a refusal again, and records it.
            loaded = load_file(file)
            if SMALL_BYTES <= local_bytes(loaded) < float("inf"):
                specs[file] = loaded
    return specs
