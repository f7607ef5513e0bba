"""A/B test analysis from one YAML spec to a decision and a report."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from abtest.errors import AbtestError
    from abtest.result import Result
    from abtest.runner import run

__version__ = "0.3.0"
__all__ = ["AbtestError", "Result", "__version__", "run"]

_MODULES = {"AbtestError": "errors", "Result": "result", "run": "runner"}


def __getattr__(name: str) -> object:
    # On first use, so that `abtest --help` does not wait for the engine and the statistics.
    if name not in _MODULES:
        raise AttributeError(f"module 'abtest' has no attribute {name!r}")
    return getattr(import_module(f"abtest.{_MODULES[name]}"), name)
