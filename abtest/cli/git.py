"""A repository as it was at one commit. Nothing in the repository is changed."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from abtest.engines.scratch import workspace
from abtest.errors import AbtestError, file_refusal
from abtest.report.stored import REFUSED
from abtest.root import ROOT, confined_to, real_path

_LINK_MODE = "120000"


class Commit(NamedTuple):
    top: Path
    """The top folder of the working tree."""
    id: str

    @staticmethod
    def at(ref: str, near: Path) -> "Commit":
        """In the repository that holds the path `near`, which need not exist."""
        folder = next(path for path in (real_path(near), *real_path(near).parents) if path.is_dir())
        try:
            top = _git(folder, "rev-parse", "--show-toplevel").rstrip("\n")
            id_ = _git(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        except (OSError, AbtestError):
            message = f"is not a git ref of the repository that holds {near}. Is it fetched?"
            raise file_refusal(ref, message) from None
        return Commit(real_path(Path(top)), id_.strip())

    def fork_point(self) -> "Commit":
        """Where HEAD left this commit's line, so that others' later work does not count."""
        try:
            return self._replace(id=_git(self.top, "merge-base", self.id, "HEAD").strip())
        except AbtestError:  # A shallow clone does not reach that far.
            return self

    def changed_since(self) -> list[Path]:
        """Files that were edited, added or deleted, committed or not. Ignored ones are unknown."""
        names = _git(self.top, "diff", "--name-only", "--no-renames", "-z", self.id, "--")
        names += _git(self.top, "ls-files", "--others", "--exclude-standard", "-z")
        return [self.top / name for name in names.split("\0") if name]

    @contextmanager
    def copied(self, reports: Path | None = None) -> Iterator["Copy"]:
        """Its specs, its links and the reports in one folder, but none of its data."""
        with TemporaryDirectory(dir=workspace().name) as scratch:
            copy = Copy(self.top, real_path(Path(scratch)) / "tree")
            index = {"GIT_INDEX_FILE": str(Path(scratch) / "index")}
            _git(self.top, "read-tree", self.id, **index)
            reports = reports and real_path(reports)
            wanted = ""
            for entry in filter(None, _git(self.top, "ls-files", "-sz", **index).split("\0")):
                name = entry.partition("\t")[2]
                is_report = (
                    name.endswith((".json", REFUSED)) and (self.top / name).parent == reports
                )
                is_spec = name.lower().endswith((".yaml", ".yml"))
                if is_report or is_spec or entry.startswith(_LINK_MODE):
                    wanted += f"{name}\0"
            prefix = f"--prefix={copy.folder.as_posix()}/"
            _git(self.top, "checkout-index", prefix, "-z", "--stdin", stdin=wanted, **index)
            with confined_to(ROOT.get() and copy.folder):
                yield copy


class Copy(NamedTuple):
    top: Path
    folder: Path

    def of(self, path: Path) -> Path | None:
        """Where a path of the working tree is in the copy. None if it is not in the repository."""
        path = real_path(path) if path.is_dir() else real_path(path.parent) / path.name
        return self.folder / path.relative_to(self.top) if path.is_relative_to(self.top) else None


def _git(folder: Path, *arguments: str, stdin: str = "", **environment: str) -> str:
    done = subprocess.run(
        ["git", *arguments],
        cwd=folder,
        env=os.environ | environment,
        input=os.fsencode(stdin),
        capture_output=True,
    )
    if done.returncode:
        reason = os.fsdecode(done.stderr).strip() or f"exit status {done.returncode}"
        raise file_refusal(folder, f"git {arguments[0]} failed here: {reason}")
    return os.fsdecode(done.stdout)
