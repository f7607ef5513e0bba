"""Which spec files a command's arguments mean, and loading them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from abtest.errors import file_refusal, reading_no_data
from abtest.root import require_inside_root
from abtest.spec.loader import LoadedSpec, load


def spec_files(arguments: Sequence[Path]) -> list[Path]:
    files: dict[Path, Path] = {}
    for argument in arguments or [Path("experiments")]:
        require_inside_root(argument)
        found = list(specs_within(argument)) if argument.is_dir() else [argument]
        if not found or not (arguments or argument.is_dir()):
            message = "holds no spec. `abtest init DATA` writes one for a data file."
            raise file_refusal(argument, message)
        # Shared defaults are passed by `*.yaml` and by pre-commit, and are still not specs.
        files |= {file.absolute(): file for file in found if not file.name.startswith("_")}
    return list(files.values())


def specs_within(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith(("_", ".")) for part in path.relative_to(folder).parts)
        if path.suffix.lower() in (".yaml", ".yml") and not is_hidden and not path.is_dir():
            yield path


def load_file(file: Path) -> LoadedSpec:
    require_inside_root(file)
    with reading_no_data():
        return load(file)
