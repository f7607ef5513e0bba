"""One source's files: which are read in place and which tidied, and the view over them all."""

from pathlib import Path

from abtest.errors import KeyPath, refusal
from abtest.ingest.files import records
from abtest.ingest.files.locate import DataFile, copied, locate
from abtest.ingest.files.parquet_scans import parquet_scans
from abtest.ingest.files.parts import HEAD_BYTES, TextFile, tidy_part
from abtest.ingest.files.scans import FILE_VARIANT, Fetch, united
from abtest.ingest.files.text_scans import text_scans, with_keys
from abtest.ingest.files.tidy import Table
from abtest.query.relation import Projection, Relation
from abtest.spec.models import Source

_LARGE_BYTES = 2**21
_MOST_COPIED = 20


class FileSource:
    def __init__(
        self,
        source: Source,
        wanted: frozenset[str],
        folders: list[Path],
        scratch: Path,
        key: KeyPath,
    ) -> None:
        self.key = key = (*key, "path" if source.path else "rows")
        self.wanted = wanted
        # Queries outlive the view, whose columns may come in another order once they are tidied.
        self._aliases = Projection("f")
        self.files = locate(source, folders, scratch, key) if source.path else []
        size = sum(file.path.stat().st_size for file in self.files)
        self.is_large = size > _LARGE_BYTES
        if not self.is_large and len(self.files) <= _MOST_COPIED:
            # Any other is tidied, which is a copy already.
            in_place = ("parquet", "csv", "json") if size > HEAD_BYTES else ("parquet",)
            self.files = [
                copied(it, scratch, key) if it.format in in_place else it for it in self.files
            ]
        self.texts = [
            TextFile(file, index, source, wanted, scratch, key)
            for index, file in enumerate(self.files)
            if file.format != "parquet"
        ]
        if 0 < len(self.texts) < len(self.files):
            raise refusal("mixes Parquet with other formats. Use one or the other.", *key)
        self.parts = [(size > HEAD_BYTES and it.in_place()) or it.tidied() for it in self.texts]
        if source.rows:
            try:
                rows = records.mapping_records(enumerate(source.rows, start=1))
                self.parts = [tidy_part(Table(rows, None), 0, scratch)]
            except records.Unreadable as error:
                raise refusal(str(error), *key) from None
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
        query, columns = united(
            text_scans(self.parts, self.files, self.wanted, numbers)
            if self.parts
            else parquet_scans(self.files, fetch),
            self._aliases,
        )
        names = [text.name for text in self.texts] or [file.name for file in self.files]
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
            totals_rows=sum(part.totals for part in self.parts),
            is_parsed=bool(self.parts),
            is_large=self.is_large,
            is_ordered=True,
        )
