"""The output folder: reading the reports in it, and replacing them without losing anything."""

import json
import os
from collections.abc import Container, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from abtest.errors import AbtestError, Problem
from abtest.report import SIGNATURE
from abtest.report.index import index_rows
from abtest.result import FORMAT, Result

if TYPE_CHECKING:
    from abtest.report.render import Renderer

REFUSED = ".refused.txt"


class Report(NamedTuple):
    result: Result
    files: dict[str, str | None]
    """Each one's text, by name. None stands for a file that should not exist."""


def parse_report(content: bytes, file: str) -> Result | None:
    """None for JSON that is something else. Raises for a report that cannot be read."""
    if b'"spec_hash"' not in content or b'"format"' not in content:
        return None
    try:
        result = Result.from_json(content.removeprefix(b"\xef\xbb\xbf"))
        version = result.format
    except ValueError:
        result, version = None, _format_of(content)
    if version > FORMAT:
        raise AbtestError(Problem("was written by a newer abtest. Upgrade to read it.", file=file))
    if result is None:
        message = "is damaged, perhaps by a merge. Restore it from git, or delete it."
        raise AbtestError(Problem(message, file=file))
    return result


def _format_of(content: bytes) -> int:
    try:
        return int(json.loads(content)["format"])
    except (ValueError, KeyError, TypeError):
        return FORMAT


class Folder:
    def __init__(self, path: Path, templates: Path | None) -> None:
        self.path, self.templates = path, templates
        self._known: dict[str, Result | None] = {}
        if templates:
            self.renderer.require_overrides()

    @cached_property
    def renderer(self) -> "Renderer":
        from abtest.report.render import Renderer  # Late, so that the engine can start sooner.

        return Renderer(self.templates)

    def __contains__(self, name: str) -> bool:
        return (self.path / f"{name}.json").exists()

    def read(self, name: str) -> Result | None:
        if name not in self._known:
            file = self.path / f"{name}.json"
            content = self._content(file)
            self._known[name] = None if content is None else parse_report(content, str(file))
        return self._known[name]

    def render(self, result: Result) -> Report:
        result = result.rounded()
        files = {".svg": None, REFUSED: None} | self.renderer.report(result)
        return Report(result, {f"{result.name}{ending}": text for ending, text in files.items()})

    def write(self, report: Report) -> None:
        self._replace(report.files)
        self._known[report.result.name] = report.result

    def differences(self, report: Report) -> list[str]:
        """The files that `write` would change."""
        return [name for name, text in report.files.items() if not self._holds(name, text)]

    def record_refusal(self, name: str, error: AbtestError) -> None:
        """Keeps the last good report, but not as if it were today's."""
        text = "\n".join(str(problem.without_folder()) for problem in error.problems)
        self._replace({f"{name}{REFUSED}": f"{text}\n"})
        if last := self.read(name):
            stale = self.render(replace(last, name=name, out_of_date=text))
            self.write(stale._replace(files=stale.files | {f"{name}{REFUSED}": f"{text}\n"}))

    def forget_refusal(self, name: str) -> None:
        self._replace({f"{name}{REFUSED}": None})

    def orphans(self, known: Container[str]) -> list[str]:
        """The names of the reports and refusals that are not `known`."""
        names = set()
        for ending in (".json", REFUSED):
            for file in self.path.glob(f"*{ending}"):
                name = file.name.removesuffix(ending)
                if name not in known and _is_ours(file.name, self._content(file) or b""):
                    names.add(name)
        return sorted(names)

    def _index_files(self) -> dict[str, str | None]:
        refusals = {
            file.name.removesuffix(REFUSED): file.read_text("utf-8", "replace").strip()
            for file in self.path.glob(f"*{REFUSED}")
        }
        results = []
        for file in self.path.glob("*.json"):
            try:
                if result := self.read(file.stem):
                    results.append(replace(result, name=file.stem))
            except AbtestError as error:
                refusals.setdefault(file.stem, str(error.problems[0].without_folder()))
        files = self.renderer.index(index_rows(results, refusals))
        return {f"index{ending}": text for ending, text in files.items()}

    def write_index(self) -> None:
        self._replace(self._index_files())

    def index_differences(self) -> list[str]:
        return [name for name, text in self._index_files().items() if not self._holds(name, text)]

    def _holds(self, name: str, text: str | None) -> bool:
        content = self._content(self.path / name)
        if content is None or text is None:
            return text is None and (content is None or not _is_ours(name, content))
        return (
            content.replace(b"\r\n", b"\n") == text.encode()
        )  # Git may check files out with CRLF.

    def _replace(self, files: Mapping[str, str | None]) -> None:
        """Each file is whole at all times, and none is replaced until all have been written."""
        changed = {name: text for name, text in files.items() if not self._holds(name, text)}
        for name in changed:
            if (content := self._content(self.path / name)) and not _is_ours(name, content):
                message = "exists, and is not a report. Move it, or choose another `name` or --out."
                raise AbtestError(Problem(message, file=str(self.path / name)))
        drafts = {
            name: self.path / f".{name}.{os.getpid()}.tmp" for name, text in changed.items() if text
        }
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                for name, draft in drafts.items():
                    draft.write_bytes(str(changed[name]).encode())
                for name, draft in drafts.items():
                    draft.replace(self.path / name)
                for name in changed.keys() - drafts.keys():
                    (self.path / name).unlink()
            finally:
                for draft in drafts.values():
                    draft.unlink(missing_ok=True)
        except OSError as error:
            raise AbtestError(
                Problem(f"cannot be written: {error.strerror}.", file=str(self.path))
            ) from None

    @staticmethod
    def _content(file: Path) -> bytes | None:
        try:
            return file.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise AbtestError(
                Problem(f"cannot be read: {error.strerror}.", file=str(file))
            ) from None


def _is_ours(name: str, content: bytes) -> bool:
    if name.endswith(".json"):
        return b'"spec_hash"' in content
    return name.endswith(REFUSED) or SIGNATURE.encode() in content
