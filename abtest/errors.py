"""The one error that users see, and the places it points at."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import PurePath

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Problem:
    """What is wrong and what to try. `key` is the path of the spec key that it concerns."""

    message: str
    key: KeyPath = ()
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return ": ".join(filter(None, [place, ".".join(map(str, self.key)), self.message]))

    def without_folder(self) -> "Problem":
        """The same problem as a committed file may show it, whatever folder the run was in."""
        return replace(self, file=self.file and PurePath(self.file).name)


class AbtestError(Exception):
    """A spec, its data or a command's input was refused."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def refusal(message: str, *key: str | int) -> AbtestError:
    return AbtestError(Problem(message, key))


def suggest(typed: str, known: Iterable[str], noun: str = "choices") -> str:
    """A sentence naming the nearest of `known`, or else listing them."""
    from difflib import get_close_matches

    by_lower_case = {name.lower(): name for name in known}
    nearest = get_close_matches(typed.lower(), by_lower_case, n=1)
    if nearest:
        return f'Did you mean "{by_lower_case[nearest[0]]}"?'
    names = list(by_lower_case.values())
    if not names:
        return f"There are no {noun}."
    more = f" and {len(names) - 30} more" if len(names) > 30 else ""
    return f"The {noun} are: {', '.join(name[:60] for name in names[:30])}{more}."
