"""What is printed, and where. Users' text is never taken for markup or a command."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from abtest.errors import AbtestError
from abtest.text import printable

_COLOURS = {"good": "green", "bad": "red", "warn": "yellow", "info": "blue", "plain": "default"}


def in_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def say(text: str = "", tone: str | None = None) -> None:
    if tone and sys.stdout.isatty():
        from rich.console import Console

        style = f"bold {_COLOURS[tone]}"
        Console().print(
            _safe(text), style=style, markup=False, emoji=False, highlight=False, soft_wrap=True
        )
    else:
        print(_safe(text))


def warn(text: str) -> None:
    sys.stdout.flush()
    print(_safe(text), file=sys.stderr)


def table(rows: Sequence[Sequence[str]]) -> None:
    """Lines are never wrapped or cut, so that they can be searched and piped."""
    cells = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  " + "  ".join(map(str.ljust, row, widths)).rstrip())


def refused(error: AbtestError) -> None:
    warn(str(error))
    for problem in error.problems if in_github_actions() else ():
        place = {"file": problem.file, "line": problem.line}
        where = ",".join(f"{name}={_encoded(str(it), ':,')}" for name, it in place.items() if it)
        message = ": ".join(filter(None, [".".join(map(str, problem.key)), problem.message]))
        print(f"::error {where}::{_encoded(printable(message))}")


@contextmanager
def working(label: str) -> Iterator[None]:
    """A spinner with the time so far, on a terminal only."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        progress.add_task(printable(label))
        yield


def _safe(text: str) -> str:
    text = printable(text)
    if in_github_actions():  # The runner obeys lines that start with :: and anything like ##[.
        text = re.sub(r"(?m)^(\s*):(?=:)|#(?=#\[)", lambda match: f"{match[0]} ", text)
    return text


def _encoded(text: str, further: str = "") -> str:
    return re.sub(f"[%\r\n{further}]", lambda match: f"%{ord(match[0]):02X}", text)
