"""The folder that `--root` confines a run to."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from abtest.errors import AbtestError, Problem, file_refusal

ROOT: ContextVar[Path | None] = ContextVar("root", default=None)

_OUTSIDE = "outside the folder that --root allows."


@contextmanager
def confined_to(root: Path | None) -> Iterator[None]:
    token = ROOT.set(root and real_path(root))
    try:
        yield
    finally:
        ROOT.reset(token)


def real_path(path: Path) -> Path:
    """With every link followed. `Path.resolve` would raise for a link that leads to itself."""
    return Path(os.path.realpath(path))


def is_inside_root(path: Path) -> bool:
    """The same whether or not the path exists, so that a refusal tells nothing of the outside."""
    root = ROOT.get()
    return not root or real_path(path).is_relative_to(real_path(root))


def refuse_outside_root(path: Path, *key: str | int) -> None:
    """For a path that a spec gives under `key`."""
    if not is_inside_root(path):
        raise AbtestError(Problem(f"names a file {_OUTSIDE}", key, public=True))


def require_inside_root(path: Path) -> None:
    """For a path that no key of a spec gives, such as the spec's own."""
    if not is_inside_root(path):
        raise file_refusal(path, f"is {_OUTSIDE}")


def refuse_link_out_of_root(path: Path) -> None:
    """Reports may be kept anywhere, but no link inside the root may choose the place."""
    if any(map(is_inside_root, Path(os.path.normpath(path.absolute())).parents)):
        require_inside_root(path)
