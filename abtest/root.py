"""The folder that `--root` confines a run to."""

from contextvars import ContextVar
from pathlib import Path

from abtest.errors import refusal

ROOT: ContextVar[Path | None] = ContextVar("root", default=None)


def refuse_outside_root(path: Path, *key: str | int) -> None:
    root = ROOT.get()
    if root and not path.resolve().is_relative_to(root.resolve()):
        raise refusal("names a file outside the folder that --root allows.", *key)
