"""Many small specs at once. Each is mostly Python, and so keeps only one core busy."""

import os
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import chain, islice, repeat
from pathlib import Path
from threading import Thread

from abtest import runner
from abtest.cli import signals, together
from abtest.cli.specs import load_file
from abtest.cli.tuning import tune_process
from abtest.engines.scratch import workspace
from abtest.errors import AbtestError
from abtest.ingest.files.locate import local_bytes
from abtest.report.folder import Folder, Report
from abtest.root import confined_to

_SPECS_PER_WORKER = 15
"""With fewer, its imports would take longer than its work."""
_MOST_WORKERS = 4
_folder = cache(Folder)


@contextmanager
def prepared_ahead(
    files: Sequence[Path], request: runner.Request, options: Namespace
) -> Iterator[Iterator[Report | None]]:
    """Each file's report in turn, or None where it is left to the caller. Nothing is written."""
    workers = min(len(files) // _SPECS_PER_WORKER, os.cpu_count() or 1, _MOST_WORKERS)
    if workers < 2:
        yield repeat(None, len(files))
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    # A fork keeps what has been imported, but would lack the threads of an open DuckDB.
    may_fork = sys.platform == "linux" and "duckdb" not in sys.modules
    context = get_context("fork" if may_fork else "spawn")
    # Workers may clear nothing up as they end, so their copies of data go into our folder.
    pool = ProcessPoolExecutor(workers, context, _start_worker, (workspace().name,))
    prepare = partial(_prepare_if_small, request=request, options=options)
    try:
        with _uninterrupted():  # Workers start here, and inherit it.
            reports = pool.map(prepare, files, chunksize=3)
        yield islice(chain(_until_broken(reports), repeat(None)), len(files))
    finally:
        with _uninterrupted():
            pool.shutdown(cancel_futures=True)


def _until_broken(reports: Iterator[Report | None]) -> Iterator[Report | None]:
    with suppress(BrokenExecutor):  # As when the system kills a worker, to free memory.
        yield from reports


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Only the command answers Ctrl-C, and it must not leave workers waiting."""
    usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


def _prepare_if_small(file: Path, request: runner.Request, options: Namespace) -> Report | None:
    # The caller meets a refusal again, and records it.
    with confined_to(options.root), suppress(AbtestError, OSError):
        loaded = load_file(file)
        if local_bytes(loaded) < together.SMALL_BYTES:
            return runner.report(loaded, _folder(options.out, options.templates), request)
    return None


def _start_worker(parents_workspace: str) -> None:
    signals.leave_signals_to_parent()
    tune_process()
    workspace(inside=parents_workspace)
    Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)
