"""Which spec files a command's arguments mean."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from abtest.errors import AbtestError, Problem


def spec_files(arguments: Sequence[Path]) -> list[Path]:
    files: dict[Path, Path] = {}
    for argument in arguments or [Path("experiments")]:
        found = list(_within(argument)) if argument.is_dir() else [argument]
        if not found or not (arguments or argument.is_dir()):
            message = "holds no spec. `abtest init DATA` writes one for a data file."
            raise AbtestError(Problem(message, file=str(argument)))
        # Shared defaults are passed by `*.yaml` and by pre-commit, and are still not specs.
        files |= {file.absolute(): file for file in found if not file.name.startswith("_")}
    return list(files.values())


def _within(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith(("_", ".")) for part in path.relative_to(folder).parts)
        if path.suffix.lower() in (".yaml", ".yml") and not is_hidden and not path.is_dir():
            yield path


class Names:
    """Two specs with one name would overwrite each other's reports."""

    def __init__(self) -> None:
        self._taken: dict[str, Path] = {}

    def __contains__(self, name: object) -> bool:
        return str(name).casefold() in self._taken

    def is_taken(self, name: str, file: Path) -> bool:
        return self._taken.setdefault(name.casefold(), file) != file

    def claim(self, name: str, file: Path) -> None:
        if self.is_taken(name, file):
            message = f'"{name}" is also the name of {self._taken[name.casefold()]}. Set another.'
            raise AbtestError(Problem(message, ("name",), str(file), 1))
