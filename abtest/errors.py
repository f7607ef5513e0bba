"""The one error that users see, and the places it points at."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import PurePath

KeyPath = tuple[str | int, ...]

_WITHHELD = "The reason may quote the data, so it is only in the output of `abtest run`."


@dataclass(frozen=True)
class Problem:
    """What is wrong and what to try. `key` is the path of the spec key that it concerns."""

    message: str
    key: KeyPath = ()
    file: str | None = None
    line: int | None = None
    public: bool = False
    """Whether the message is known to hold nothing from the data or the environment."""

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return ": ".join(filter(None, [place, ".".join(map(str, self.key)), self.message]))

    @property
    def public_message(self) -> str:
        return self.message if self.public else _WITHHELD

    def for_committing(self) -> str:
        """As a committed file may show it: with no data, and the same from any folder."""
        file = self.file and PurePath(self.file).name
        return str(replace(self, message=self.public_message, file=file))


class AbtestError(Exception):
    """A spec, its data or a command's input was refused."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))

    def for_committing(self) -> str:
        return "\n".join(dict.fromkeys(problem.for_committing() for problem in self.problems))


def refusal(message: str, *key: str | int) -> AbtestError:
    return AbtestError(Problem(message, key))


def file_refusal(file: PurePath | str, message: str) -> AbtestError:
    """About a file as a whole, and quoting none of it."""
    return AbtestError(Problem(message, file=str(file), public=True))


@contextmanager
def reading_no_data() -> Iterator[None]:
    """For a step that opens only files that are committed, whose problems are therefore public."""
    try:
        yield
    except AbtestError as error:
        raise AbtestError(*(replace(problem, public=True) for problem in error.problems)) from None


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
