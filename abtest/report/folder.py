"""The output folder: reading the reports in it, and replacing them without losing anything."""

import os
from collections.abc import Container, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from abtest.errors import AbtestError, file_refusal
from abtest.report.stored import REFUSED, blaming, is_ours, parse_refusal, refusal_file
from abtest.report.stored import parse_report as parse_report
from abtest.result import Result
from abtest.root import is_inside_root, real_path, refuse_link_out_of_root, require_inside_root

if TYPE_CHECKING:
    from abtest.report.render import Renderer


class Report(NamedTuple):
    result: Result
    files: dict[str, str | None]
    """Each one's text, by name. None stands for a file that should not exist."""


class Folder:
    def __init__(self, path: Path, templates: Path | None = None) -> None:
        self.path, self.templates = path, templates
        self._known: dict[str, Result | None] = {}
        refuse_link_out_of_root(path)
        if templates:
            require_inside_root(templates)
            for template in templates.rglob("*"):
                require_inside_root(template)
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
            result = None if content is None else parse_report(content, str(file))
            self._known[name] = result and replace(result, name=name)
        return self._known[name]

    def readable_reports(self) -> Iterator[Result]:
        for name in self._names(".json"):
            with suppress(AbtestError):
                if result := self.read(name):
                    yield result

    def blaming(self, name: str) -> AbstractContextManager[None]:
        return blaming(self.path / f"{name}.json")

    def spec_file(self, spec: Path) -> str | None:
        """How a report names its spec: from here, so the same wherever a run starts."""
        try:
            way = os.path.relpath(real_path(spec.parent) / spec.name, real_path(self.path))
        except ValueError:  # On Windows, there is no way from one drive to another.
            return None
        return Path(way).as_posix()

    def spec_of(self, report: Result) -> Path | None:
        """The file that the report was made from, if it is still there."""
        if not report.spec_file:
            return None
        file = Path(os.path.normpath(real_path(self.path) / report.spec_file))
        with suppress(OSError):
            if is_inside_root(file) and file.is_file():
                return file
        return None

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
        text = error.for_committing()
        with suppress(AbtestError):  # Even if a user's file has this name, the report is marked.
            self._replace({f"{name}{REFUSED}": refusal_file(text)})
        if last := self.read(name):
            with self.blaming(name):
                stale = self.render(replace(last, out_of_date=text))
            del stale.files[f"{name}{REFUSED}"]
            self.write(stale)

    def forget_refusal(self, name: str) -> None:
        self._replace({f"{name}{REFUSED}": None})

    def orphans(self, known: Container[str]) -> list[str]:
        """The names of the reports and refusals that are not `known`."""
        names = {result.name for result in self.readable_reports()} | self.refusals().keys()
        return sorted(name for name in names if name not in known)

    def refusals(self) -> dict[str, str]:
        """By name, why there is no current report: its spec was refused, or it cannot be read."""
        refusals = {}
        for name in self._names(".json"):
            try:
                if (result := self.read(name)) and result.out_of_date:
                    refusals[name] = result.out_of_date
            except AbtestError as error:
                refusals[name] = error.for_committing()
        for name in self._names(REFUSED):
            with suppress(AbtestError):
                if text := parse_refusal(self._content(self.path / f"{name}{REFUSED}") or b""):
                    refusals[name] = text
        return refusals

    def write_index(self) -> None:
        self._replace(self._index_files())

    def index_differences(self) -> list[str]:
        return [name for name, text in self._index_files().items() if not self._holds(name, text)]

    def _names(self, ending: str) -> list[str]:
        return sorted(file.name.removesuffix(ending) for file in self.path.glob(f"*{ending}"))

    def _index_files(self) -> dict[str, str | None]:
        """With the shared metrics' pages. One that is no longer shared loses its page."""
        from abtest.report.metric_pages import PREFIX

        results, refusals = list(self.readable_reports()), self.refusals()
        try:
            files = self._overview(results, refusals)
        except AbtestError:
            damaged = self._damaged(results)
            sound = [result for result in results if result.name not in damaged]
            files = self._overview(sound, damaged | refusals)
        pages = [file.name for end in ("html", "md") for file in self.path.glob(f"{PREFIX}*.{end}")]
        return {**dict.fromkeys(sorted(pages)), **files}

    def _overview(self, results: list[Result], refusals: dict[str, str]) -> dict[str, str]:
        from abtest.report.programme import Programme

        with blaming(self.path):
            return self.renderer.overview(Programme(results, refusals))

    def _damaged(self, results: list[Result]) -> dict[str, str]:
        """The reports that would spoil the index, each with its error."""
        from abtest.report.programme import Programme
        from abtest.report.render import Renderer

        built_in, errors = Renderer(), {}
        for result in results:
            try:
                with self.blaming(result.name):  # Twice, so that its metrics get their pages.
                    built_in.overview(Programme([result, result], {}))
            except AbtestError as error:
                errors[result.name] = error.for_committing()
        return errors

    def _holds(self, name: str, text: str | None) -> bool:
        content = self._content(self.path / name)
        if content is None or text is None:
            return text is None and (content is None or not is_ours(name, content))
        # Git may check files out with CRLF.
        return content.replace(b"\r\n", b"\n") == text.encode()

    def _replace(self, files: Mapping[str, str | None]) -> None:
        """Each file is whole at all times, and none is replaced until all have been written."""
        changed = {name: text for name, text in files.items() if not self._holds(name, text)}
        for name in changed:
            if (content := self._content(self.path / name)) and not is_ours(name, content):
                message = "exists, and is not a report. Move it, or choose another `name` or --out."
                raise file_refusal(self.path / name, message)
        drafts = {
            name: self.path / f".{name}.{os.getpid()}.tmp" for name, text in changed.items() if text
        }
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                for name, draft in drafts.items():
                    draft.unlink(missing_ok=True)  # It could be a link to any other file.
                    draft.write_bytes(str(changed[name]).encode())
                for name, draft in drafts.items():
                    draft.replace(self.path / name)
                for name in changed.keys() - drafts.keys():
                    (self.path / name).unlink()
            finally:
                for draft in drafts.values():
                    draft.unlink(missing_ok=True)
        except OSError as error:
            raise file_refusal(self.path, f"cannot be written: {error.strerror}.") from None

    @staticmethod
    def _content(file: Path) -> bytes | None:
        try:
            if file.is_symlink():
                refuse_link_out_of_root(file)
            return file.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise file_refusal(file, f"cannot be read: {error.strerror}.") from None
