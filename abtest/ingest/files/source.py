"""One source's files: which are read in place and which tidied, and the view over them all."""

from collections.abc import Iterable
from pathlib import Path

from abtest.errors import AbtestError, KeyPath, refusal
from abtest.ingest.files import overlaps
from abtest.ingest.files.clues import Clues
from abtest.ingest.files.json_rows import mapping_records
from abtest.ingest.files.locate import DataFile, RemoteFiles, copied, locate
from abtest.ingest.files.parquet_scans import leave_out_totals, parquet_scans
from abtest.ingest.files.parts import HEAD_BYTES, TextFile, tidy_part
from abtest.ingest.files.records import Unreadable
from abtest.ingest.files.scans import FILE_VARIANT, Fetch, Scan, united
from abtest.ingest.files.text_scans import text_scans, with_keys
from abtest.ingest.files.tidy import Table
from abtest.query.relation import Column, Projection, Relation
from abtest.spec.models import Data, Source
from abtest.text import fold

LARGE_BYTES = 2**21
_MOST_COPIED = 20


class FileSource:
    def __init__(
        self,
        source: Source,
        wanted: frozenset[str],
        folders: list[Path] | RemoteFiles,
        scratch: Path,
        key: KeyPath,
        named: Iterable[str] = (),
    ) -> None:
        """`named` is the spec's variants, and its expressions on this source beyond `wanted`."""
        self.key = key = (*key, "path" if source.path else "rows")
        self.wanted, self._source = wanted, source
        self._clues = clues = Clues(source, wanted, named)
        self._compared: list[Path] = []
        # Queries outlive the view, whose columns may come in another order once they are tidied.
        self._aliases = Projection("f")
        self.remote = folders if isinstance(folders, RemoteFiles) else None
        if isinstance(folders, RemoteFiles):
            self.files, size = folders.files, folders.size
        else:
            self.files = locate(source, folders, scratch, key) if source.path else []
            size = sum(file.path.stat().st_size for file in self.files)
        self._size, self.is_large = size, size > LARGE_BYTES
        if not self.is_large and len(self.files) <= _MOST_COPIED:
            # Any other is tidied, which is a copy already.
            in_place = ("parquet", "csv", "json") if size > HEAD_BYTES else ("parquet",)
            self.files = [
                copied(it, scratch, key) if it.format in in_place else it for it in self.files
            ]
        self.texts = [
            TextFile(file, index, clues, scratch, key)
            for index, file in enumerate(self.files)
            if file.format != "parquet"
        ]
        if 0 < len(self.texts) < len(self.files):
            raise refusal("mixes Parquet with other formats. Use one or the other.", *key)
        self.parts = [(size > HEAD_BYTES and it.in_place()) or it.tidied() for it in self.texts]
        if source.rows:
            try:
                rows = mapping_records(enumerate(source.rows, start=1), clues)
                self.parts = [tidy_part(Table(rows, None), 0, clues, scratch)]
            except Unreadable as error:
                raise refusal(
                    f"row {error.line}: {error}" if error.line else str(error), *key
                ) from None
            self.files = [DataFile(self.parts[0].path, "the inline rows", "csv")]

    @property
    def paths(self) -> list[Path]:
        """The files that DuckDB opens itself."""
        return [part.path for part in self.parts] or [file.path for file in self.files]

    def tidy_all(self) -> bool:
        """After DuckDB met something odd mid-file. False if nothing was being read in place."""
        in_place = [index for index, part in enumerate(self.parts) if part.format != "tidy"]
        for index in in_place:
            self.parts[index] = self.texts[index].tidied()
        return bool(in_place)

    def view(
        self, name: str, fetch: Fetch, numbers: frozenset[str] = frozenset()
    ) -> tuple[str, Relation]:
        """Text files give text, except for `numbers`, where any other cell is then an error."""
        for index, part in enumerate(self.parts):
            if part.format == "json" and not part.names:
                self.parts[index] = with_keys(part, fetch) or self.texts[index].tidied()
        scans, totals = self._scans(fetch, numbers)
        query, columns = united(scans, self._aliases)
        names = [text.name for text in self.texts] or [file.name for file in self.files]
        if self._compared != self.paths:
            try:
                pair = self._overlap(query, columns, names, fetch)
            except AbtestError:
                if not self.tidy_all():
                    raise
                return self.view(name, fetch, numbers)
            if pair:
                raise refusal(
                    f"{pair[0]} and {pair[1]} overlap: they hold the same rows, which would count "
                    "twice. Export them again so that each row is in one, or leave one out.",
                    *self.key,
                )
            self._compared = self.paths
        label = ", ".join(names[:2]) + (f" and {len(names) - 2} more" if len(names) > 2 else "")
        guessed = [part.encoding for part in self.parts if not part.encoding.startswith("utf")]
        return query, Relation(
            sql=name,
            label=label,
            columns=columns,
            files=names,
            line_noun="row"
            if self.key[-1] == "rows" or self.files[0].format == "workbook"
            else "line",
            variant=FILE_VARIANT if self.files[0].variant else None,
            delimiters=frozenset(part.delimiter for part in self.parts),
            guessed_encoding=next(iter(guessed), None),
            totals_rows=totals,
            is_parsed=bool(self.parts),
            is_large=self.is_large,
            is_ordered=True,
        )

    def _scans(self, fetch: Fetch, numbers: frozenset[str]) -> tuple[list[Scan], int]:
        """With the number of rows of totals that they leave out."""
        if self.parts:
            scans = text_scans(self.parts, self.files, self.wanted, numbers)
            return scans, sum(len(part.totals) for part in self.parts)
        scans, totals = parquet_scans(self.files, fetch), 0
        may_be_summary = self.key[0] == "data" and not self._source.unit and not self.is_large
        for scan in scans if may_be_summary else ():
            try:
                totals += leave_out_totals(scan, self._clues, fetch)
            except Unreadable as error:
                raise refusal(f"{scan.name}, row {error.line}: {error}", *self.key) from None
        return scans, totals

    def _overlap(
        self, query: str, columns: list[Column], names: list[str], fetch: Fetch
    ) -> tuple[str, str] | None:
        source = self._source
        sections = overlaps.sections_of(names, [part.joins for part in self.parts])
        if len(sections) < 2:
            return None
        if isinstance(source, Data) and source.unit and not source.query:
            keys = {fold(key or "") for key in (source.unit, source.variant, source.time)}
            if self.wanted <= keys:  # A unit's repeated exposures count once.
                return None
        time = overlaps.time_column(columns, source.time)
        if self.is_large and len(sections) == len(names):
            paths = [file.path for file in self.files]
            if self.parts and self.files[0].format != "workbook":
                if not overlaps.texts_may_overlap(paths):
                    return None
            elif not self.parts and not overlaps.parquet_may_overlap(self.files, time, fetch):
                return None
        return overlaps.overlap(query, columns, time, sections, self._size, fetch)
