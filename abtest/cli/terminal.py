"""What is printed, and where. Users' text is never taken for markup or a command."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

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
    with suppress(OSError):  # As on a full disk, which this may be about to report.
        sys.stdout.flush()
    with suppress(OSError):  # As when the terminal has been closed.
        print(_safe(text), file=sys.stderr)


def system_failure(error: OSError) -> str:
    return f"The system refused: {error}. Check the free space here, and in the temporary folder."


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
        # An annotation is shown on the pull request, and so is as public as a comment.
        key = ".".join(map(str, problem.key))
        message = ": ".join(filter(None, [key, problem.public_message]))
        print(f"::error {where}::{_encoded(printable(message))}")


@contextmanager
def working(label: str, after: Callable[[], str] = str) -> Iterator[None]:
    """A spinner with the time so far, on a terminal only. `after` gives the end of its line."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner, start = Spinner("dots"), time.monotonic()

    def line() -> Spinner:
        spinner.update(text=Text(f"{printable(label)} {_clock(time.monotonic() - start)}{after()}"))
        return spinner

    console = Console(stderr=True)
    with Live(console=console, get_renderable=line, transient=True, refresh_per_second=10):
        yield


class Progress:
    """How far a run of several specs has come, and how long the rest will take at that pace."""

    def __init__(self, total: int, now: Callable[[], float] = time.monotonic) -> None:
        self._total, self._now = total, now
        self._starts: list[float] = []

    def working(self, label: str) -> AbstractContextManager[None]:
        """For the next spec."""
        self._starts.append(self._now())
        return working(label, self.text)

    def text(self) -> str:
        if self._total == 1:
            return ""
        done = len(self._starts) - 1
        place = f"  spec {done + 1} of {self._total}"
        if not done:
            return place
        each = (self._starts[-1] - self._starts[0]) / done
        of_this_one = max(each - (self._now() - self._starts[-1]), 0)
        return f"{place}, about {_clock(of_this_one + each * (self._total - done - 1))} left"


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))


def _safe(text: str) -> str:
    text = printable(text)
    if in_github_actions():  # The runner obeys lines that start with :: and anything like ##[.
        text = re.sub(r"(?m)^(\s*):(?=:)|#(?=#\[)", lambda match: f"{match[0]} ", text)
    return text


def _encoded(text: str, further: str = "") -> str:
    return re.sub(f"[%\r\n{further}]", lambda match: f"%{ord(match[0]):02X}", text)
