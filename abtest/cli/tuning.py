"""Settings for a process of our own, most for a quick start. `abtest.run` applies none."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import LazyLoader
from threading import Thread

# SciPy's `from numpy import *` loads these, in a quarter of its whole time, and then uses none.
_SELDOM_USED = ("numpy.f2py", "numpy.testing", "numpy.ctypeslib")
_NEEDED_AFTER = {
    "opening": ["abtest.measure.pipeline"],
    "scanning": ["abtest.decide.analysis", "abtest.report.render"],
}


class _OnFirstUse:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _: object = None, /) -> ModuleSpec | None:
        found = PathFinder.find_spec(name, path) if name in _SELDOM_USED else None
        if found and found.loader:
            found.loader = LazyLoader(found.loader)
        return found


def tune_process() -> None:
    # Imports make only objects that live on, so collecting among them is time lost.
    gc.set_threshold(500_000, 20, 100)
    # Our matrices are tiny, and idle BLAS threads would spin on the engine's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Looking for them reads every package.
    sys.meta_path.insert(0, _OnFirstUse)
    # Spark warns of its own future, and of each failure that it then raises.
    warnings.filterwarnings("ignore", module="pyspark")


@cache
def import_ahead(wait: str) -> None:
    """Imports what comes next in a thread, while the engine works.

    On two cores, a run on 100,000 rows of CSV takes 0.34 s with this, and 0.39 s without.
    """
    names = _NEEDED_AFTER[wait]
    Thread(target=lambda: [import_module(name) for name in names]).start()
