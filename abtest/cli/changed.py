"""`--changed REF`: the specs whose reports an edit to the repository can move."""

import glob
import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from abtest.cli.git import Commit
from abtest.cli.specs import load_file
from abtest.errors import AbtestError
from abtest.root import real_path
from abtest.spec.loader import LoadedSpec
from abtest.spec.models import source_key


def affected(files: Sequence[Path], ref: str, templates: Path | None) -> list[Path]:
    """Loaded specs are compared, so a comment or an unused shared entry affects nothing."""
    base = Commit.at(ref, files[0].parent if files else Path()).fork_point()
    changed = base.changed_since()
    if templates and _any_matches(changed, templates, ""):
        return list(files)
    specs = {file: _loaded(file) for file in files}
    with base.copied() as copy:
        earlier = {file: _loaded(copy.of(file)) for file in files}

    def is_affected(now: LoadedSpec | None, before: LoadedSpec | None) -> bool:
        if not (now and before) or now.spec.digest() != before.spec.digest():
            return True
        return any(_any_matches(changed, *place) for place in _local_data(now))

    return [file for file in files if is_affected(specs[file], earlier[file])]


def _loaded(file: Path | None) -> LoadedSpec | None:
    try:
        return load_file(file) if file else None
    except AbtestError:
        return None


def _local_data(loaded: LoadedSpec) -> Iterator[tuple[Path, str]]:
    """Each folder and pattern by which the spec may find a file."""
    for name, source in loaded.spec.sources.items():
        by_variant = source.path if isinstance(source.path, dict) else {"": source.path or []}
        patterns = [("path", pattern) for patterns in by_variant.values() for pattern in patterns]
        if source.connection:
            patterns.append(("connection", source.connection.removeprefix("chdb://")))
        for key, pattern in patterns:
            for folder in loaded.folders((*source_key(name), key)):
                yield folder, pattern.replace("\\", "/")


def _any_matches(changed: Sequence[Path], folder: Path, pattern: str) -> bool:
    """By name, as a file that was deleted counts too. In doubt, it matches."""
    folder = real_path(folder)
    # A link may itself have changed, or what it leads to may have.
    named = [Path(os.path.normpath(folder / pattern)), real_path(folder / pattern)]
    wildcard = os.path.normpath(Path(glob.escape(str(folder))) / pattern.replace("**/", "*"))
    return any(
        fnmatch(str(file), wildcard)
        or any(file.is_relative_to(path) or path.is_relative_to(file) for path in named)
        for file in changed
    )
