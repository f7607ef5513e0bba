"""A connection's variables: reading them, and keeping what they hold out of every message."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from urllib.parse import unquote

from abtest.errors import AbtestError, KeyPath, Problem
from abtest.spec.connections import VARIABLE

_MASK = "***"
_PASSWORD = re.compile(
    r"://[^:/]*:(.*)@|(?:password|passphrase|token|pwd|secret|private_key)=([^;&]*)", re.I
)
_PART = re.compile(r"[^@/\\:?#&;=,]+")
_SHORTEST_PART = 3
_SHORTEST_START = 16
"""Servers cut long names short, so this much of a secret's start is hidden wherever it stands."""


class Connection:
    """A `connection` with its variables filled in."""

    def __init__(self, typed: str, key: KeyPath) -> None:
        self.url = ""
        self._spans: list[range] = []
        for index, text in enumerate(VARIABLE.split(typed)):
            is_variable = index % 2 == 1
            if is_variable:
                text = _variable(text, key)
                self._spans.append(range(len(self.url), len(self.url) + len(text)))
            self.url += text

    def without_secrets(
        self, error: AbtestError, quoting: Iterable[KeyPath] = (), public: str = ""
    ) -> AbtestError:
        """Problems at the `quoting` keys may quote a driver, and lose every part of a variable.

        A part is left where it is a word of `public`, as a schema that the spec names is.
        """
        secrets = self._values() | self._passwords()
        words = set(re.findall(r"\w+", public.lower())) | {"sql"}
        parts = {part for part in self._parts() if part.lower() not in words}
        keys = set(quoting)
        return AbtestError(
            *(
                _hidden(problem, secrets | parts if problem.key in keys else secrets)
                for problem in error.problems
            )
        )

    def _values(self) -> set[str]:
        values = {self.url[span.start : span.stop] for span in self._spans}
        return values | {self.url} if values else values

    def _passwords(self) -> set[str]:
        whole = {text for groups in _PASSWORD.findall(self.url) for text in groups if text}
        # A password with an unescaped @ or / is cut there, and its pieces get quoted as a host.
        pieces = {piece for password in whole for piece in _PART.findall(password)}
        return whole | {piece for piece in pieces if len(piece) >= _SHORTEST_PART}

    def _parts(self) -> set[str]:
        """Each user, host, folder or name that a variable gives any of, with the text beside it."""
        return {
            part[0]
            for part in _PART.finditer(self.url)
            if len(part[0]) >= _SHORTEST_PART
            and not self.url.startswith(("=", "://"), part.end())
            and any(part.start() < span.stop and span.start < part.end() for span in self._spans)
        }


def _variable(name: str, key: KeyPath) -> str:
    if not (value := os.environ.get(name, "").strip()):
        message = f"the environment variable {name} is not set. Set it and run again."
        raise AbtestError(Problem(message, key, public=True))
    return value


def _hidden(problem: Problem, secrets: set[str]) -> Problem:
    spellings = sorted(secrets | set(map(unquote, secrets)), key=len, reverse=True)
    return replace(problem, message=reduce(_without, spellings, problem.message))


def _without(text: str, secret: str) -> str:
    """Case is ignored, as servers change the case of hosts and names."""
    text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", _MASK, text, flags=re.I)
    for length in range(min(len(secret), len(text)), _SHORTEST_START - 1, -1):
        if secret[:length].lower() in text.lower():
            text = re.sub(re.escape(secret[:length]), _MASK, text, flags=re.I)
    return text
