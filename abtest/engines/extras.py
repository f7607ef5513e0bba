"""Modules whose libraries come with an extra of the package."""

from importlib import import_module
from types import ModuleType

from abtest.errors import KeyPath, refusal


def import_extra(module: str, extra: str, key: KeyPath) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        install = f'pip install ".[{extra}]" in a clone, or pip install "abtest-pipeline[{extra}]'
        raise refusal(f'needs the {extra} extra. Run {install} @ git+URL".', *key) from None
