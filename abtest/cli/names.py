"""Which spec a report's name belongs to. Two with one name would overwrite each other's reports."""

from pathlib import Path
from typing import TYPE_CHECKING

from abtest.errors import AbtestError, Problem
from abtest.root import is_inside_root, real_path
from abtest.spec.loader import report_name

if TYPE_CHECKING:
    from abtest.report.folder import Folder


class Names:
    """A name is the spec's that its report was made from, or else the first's to claim it."""

    def __init__(self, folder: "Folder | None" = None) -> None:
        self._folder = folder
        self._claimed: dict[str, Path] = {}

    def __contains__(self, name: object) -> bool:
        return str(name).casefold() in self._claimed

    def claim(self, name: str, file: Path) -> None:
        if rival := self._rival(name, file):
            # Its folder tells it from `file`, and more would depend on where the run started.
            shown = f"{real_path(rival.parent).name}/{rival.name}"
            message = f'"{name}" is also the name of {shown}. Set another `name`.'
            raise AbtestError(Problem(message, ("name",), str(file), 1, public=True))

    def of_refused(self, file: Path) -> str | None:
        """The name of the report that a refusal of this file is about. None if it is another's."""
        name = report_name(file) if is_inside_root(file) else file.stem
        return None if self._rival(name, file) else name

    def _rival(self, name: str, file: Path) -> Path | None:
        author = self._author(name)
        if author and real_path(author) != real_path(file) and report_name(author) == name:
            return author
        first = self._claimed.setdefault(name.casefold(), file)
        return None if first == file else first

    def _author(self, name: str) -> Path | None:
        if not self._folder:
            return None
        try:
            report = self._folder.read(name)
        except AbtestError:  # The run is about to say so.
            return None
        return self._folder.spec_of(report) if report else None
