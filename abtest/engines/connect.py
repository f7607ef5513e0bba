"""Opens the engine that a spec's sources need. No driver is imported before it is wanted."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from importlib import import_module

from abtest.engines.base import Engine
from abtest.errors import AbtestError, Problem, refusal
from abtest.spec.loader import LoadedSpec
from abtest.spec.models import source_key

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_EXTRAS = {"postgresql": "postgres", "postgres": "postgres", "sc": "spark", "spark": "spark"}


def connect(loaded: LoadedSpec, frame: object = None) -> AbstractContextManager[Engine]:
    """Imports the driver now, and opens it on entry. `frame` stands in for the source of `data`."""
    spec = loaded.spec
    connections = {
        name: source.connection or spec.data.connection
        for name, source in spec.sources.items()
        if not (name == "data" and frame is not None)
    }
    used = {name: typed for name, typed in connections.items() if typed}
    name, typed = next(iter(used.items()), ("data", ""))
    key = (*source_key(name), "connection")
    if len(set(used.values())) > 1:
        raise refusal("all sources must share one connection, as they are joined there.", *key)
    url = _VARIABLE.sub(lambda match: _variable(match[1], key), typed)
    extra = _EXTRAS.get(url.partition("://")[0].lower())
    if url and not extra and ("://" in url or not url.lower().endswith((".duckdb", ".db"))):
        raise refusal("must be a postgresql://, sc:// or spark:// URL, or a .duckdb file.", *key)
    if extra and len(used) < len(spec.sources):
        raise refusal("cannot be joined to local data. Put every source on the server.", *key)
    return _keeping_secrets(_open(loaded, frame, url, extra, key), url, typed)


@contextmanager
def _keeping_secrets(
    opening: AbstractContextManager[Engine], url: str, typed: str
) -> Iterator[Engine]:
    try:
        with opening as engine:
            yield engine
    except AbtestError as error:
        secrets = _secrets(url, typed)
        raise AbtestError(*(_hidden(problem, secrets) for problem in error.problems)) from None


def _open(
    loaded: LoadedSpec, frame: object, url: str, extra: str | None, key: tuple[str, ...]
) -> AbstractContextManager[Engine]:
    if not extra:
        from abtest.engines.embedded import open_embedded

        return open_embedded(loaded, frame, url, key)
    try:
        module = import_module(f"abtest.engines.{extra}")
    except ImportError:
        install = f'pip install ".[{extra}]" in a clone, or pip install "abtest-pipeline[{extra}]'
        raise refusal(f'needs the {extra} extra. Run {install} @ git+URL".', *key) from None
    opened: AbstractContextManager[Engine] = module.open_engine(loaded, url, key)
    return opened


def _variable(name: str, key: tuple[str, ...]) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise refusal(f"the environment variable {name} is not set. Set it and run again.", *key)
    return value


def _secrets(url: str, typed: str) -> list[str]:
    """What drivers may quote of a connection that came from the environment, longest first."""
    from urllib.parse import unquote

    values = [os.environ[name].strip() for name in _VARIABLE.findall(typed)]
    passwords = re.findall(r"://[^:/]*:(.*)@|(?:password|token)=([^;&]*)", url, re.I)
    values += [part for groups in passwords for part in groups if part]
    # A password with an unescaped @ or / is cut there, and its pieces get quoted as a host.
    pieces = [
        piece
        for value in values[len(_VARIABLE.findall(typed)) :]
        for piece in re.split("[@/:?#]", value)
        if len(piece) > 2
    ]
    if values:
        pieces += re.findall(r"(?:://|@)([^/:@;?]{3,})", url)
    return sorted({*values, *pieces, *map(unquote, values)}, key=len, reverse=True)


def _hidden(problem: Problem, secrets: list[str]) -> Problem:
    message = problem.message
    for secret in secrets:
        message = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", message)
    return replace(problem, message=message)
