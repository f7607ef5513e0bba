"""Modules whose libraries come with an extra of the package."""

from importlib import import_module
from types import ModuleType

from abtest.errors import AbtestError, KeyPath, Problem


def import_extra(module: str, extra: str, key: KeyPath) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        install = f'pip install ".[{extra}]" in a clone, or pip install "abtest-pipeline[{extra}]'
        message = f'needs the {extra} extra. Run {install} @ git+URL".'
        raise AbtestError(Problem(message, key, public=True)) from None
