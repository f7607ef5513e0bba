"""DuckDB in this process: files, inline rows, data frames and .duckdb databases."""

import glob
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import duckdb

from abtest.engines import repeats
from abtest.engines.base import Engine
from abtest.engines.lakes import Dataset, open_source
from abtest.engines.queries import source_sql
from abtest.engines.scratch import workspace
from abtest.engines.server import Budget
from abtest.errors import KeyPath, refusal
from abtest.ingest.duckdb_dialect import DIALECT, stored_column
from abtest.ingest.files.locate import RemoteFiles
from abtest.ingest.files.source import FileSource
from abtest.ingest.frames import readable_frame
from abtest.ingest.macros import macros
from abtest.query.relation import Relation, Row
from abtest.root import refuse_outside_root
from abtest.spec.loader import LoadedSpec
from abtest.spec.models import Source, Spec, source_key
from abtest.text import fold, shown

T = TypeVar("T")

_ODD_FILE = (duckdb.InvalidInputException, duckdb.NotImplementedException)


class Embedded(Engine):
    dialect = DIALECT
    can_keep = True

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        scratch: Path,
        known: dict[str, list[Row]] | None = None,
    ) -> None:
        """`known` holds what other specs on this database have found out about their files."""
        self.connection, self.scratch = connection, scratch
        self.relations = {}
        self.views: dict[str, str] = {}
        self._files: dict[str, FileSource] = {}
        self._known = {} if known is None else known

    def add_files(self, name: str, source: FileSource) -> None:
        def fetch(query: str) -> list[Row]:
            if query not in self._known:
                self._known[query] = self._run(query, source.key)
            return self._known[query]

        if source.remote:
            source.remote.register(self.connection)
        view = f"abtest_source_{list(self._files | {name: source}).index(name)}"
        self.views[name], relation = source.view(view, fetch)
        self._run(f"CREATE OR REPLACE TEMP VIEW {view} AS {self.views[name]}", source.key)
        self._files[name] = source
        self.relations[name] = relation

    def add_table(self, name: str, sql: str, label: str, key: KeyPath, is_ordered: bool) -> None:
        described = self._run(f"DESCRIBE SELECT * FROM {sql} AS source", key)
        columns = [stored_column(column, type_name) for column, type_name, *_ in described]
        self.relations[name] = Relation(f"{sql} AS source", label, columns, is_ordered=is_ordered)

    def with_numbers(self, source: str, columns: Iterable[str]) -> str | None:
        numbers, view = frozenset(map(fold, columns)), "abtest_with_numbers"
        if not (numbers and self.relations[source].is_parsed):
            return None
        query, _ = self._files[source].view(view, self._run, numbers)
        self._run(f"CREATE OR REPLACE TEMP VIEW {view} AS {query}")
        return view

    def reshape(self, spec: Spec, name: str) -> None:
        """Puts the source's `query` in place of its files."""
        from abtest.engines.reshaping import reshaped  # sqlglot is slow to import.

        table, key = f"abtest_query_{list(spec.sources).index(name)}", (*source_key(name), "query")
        self._run(f"CREATE OR REPLACE TEMP TABLE {table} AS {reshaped(self, spec, name)}", key)
        self.add_table(name, table, "the query", key, is_ordered=True)

    def fetch(self, query: str) -> list[Row]:
        return self._run(query)

    def keep(self, name: str, query: str) -> str:
        self._run(f"CREATE OR REPLACE TEMP TABLE {name} AS {query}")
        return name

    def store(self, name: str, query: str) -> None:
        """As `keep`, but for every spec on this database."""
        self._run(f"CREATE TABLE {name} AS {query}")

    def has_repeats(self, query: str, rows: float) -> bool | None:
        if rows <= repeats.FEW_ROWS:
            return None
        return self._reading(lambda: repeats.has_repeats(self.connection.execute, query))

    def fetch_if_unique(self, query: str) -> list[Row] | None:
        found = self._reading(lambda: self.connection.execute(query).fetchnumpy())
        *columns, lists = (found.pop(name).tolist() for name in list(found))
        if repeats.repeated(lists, ignored=self.fetch("SELECT HASH(NULL)")[0][0]) is not None:
            return None
        return list(zip(*columns, strict=True))

    def _run(self, statement: str, key: KeyPath = ("data",)) -> list[Row]:
        return self._reading(lambda: self.connection.execute(statement).fetchall(), key)

    def _reading(self, step: Callable[[], T], key: KeyPath = ("data",)) -> T:
        with self._refusing(key):
            try:
                return step()
            except _ODD_FILE:
                # A file read in place is odd between its ends. Tidying reads it, or says why not.
                tidied = [name for name, source in self._files.items() if source.tidy_all()]
                if not tidied:
                    raise
            for name in tidied:
                self.add_files(name, self._files[name])
            return step()

    @contextmanager
    def _refusing(self, key: KeyPath) -> Iterator[None]:
        try:
            yield
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except duckdb.Error as error:
            reason = str(error).split("\n")[0].replace(str(self.scratch), "")
            for file in (file for source in self._files.values() for file in source.files):
                reason = reason.replace(str(file.path), file.name)
            raise refusal(f"cannot be read: {reason}", *key) from None


@contextmanager
def open_embedded(
    loaded: LoadedSpec, frame: object, database: str, key: KeyPath
) -> Iterator[Engine]:
    spec = loaded.spec
    sources = {name: it for name, it in spec.sources.items() if name != "data" or frame is None}
    with _interruptible(), TemporaryDirectory(dir=workspace().name) as folder:
        scratch = Path(folder).resolve()
        opened = open_sources(loaded, scratch, sources)
        files = {name: it for name, it in opened.items() if isinstance(it, FileSource)}
        lakes = {name: it for name, it in opened.items() if isinstance(it, Dataset)}
        paths = [path for it in files.values() for path in it.paths if scratch not in path.parents]
        attached = _database_path(database, loaded.folders(key), key) if database else None
        is_large = any(source.is_large for source in files.values())
        own = paths or attached or lakes or is_large or frame is not None
        with (
            locked_database(scratch, paths, attached, key)
            if own
            else _shared().cursor() as connection
        ):
            engine = Embedded(connection, scratch)
            if frame is not None:
                _register(connection, frame)
                engine.add_table(
                    "data", "abtest_frame", "the data frame", ("data",), is_ordered=True
                )
            for index, (name, source) in enumerate(sources.items()):
                if name in files:
                    engine.add_files(name, files[name])
                elif name in lakes:
                    engine.relations[name] = lakes[name].relation(
                        connection, f"abtest_lake_{index}"
                    )
                else:
                    sql, label = source_sql(source, DIALECT, "duckdb", source_key(name))
                    engine.add_table(name, sql, label, source_key(name), is_ordered=False)
                if source.query and name in opened:
                    engine.reshape(spec, name)
            yield engine


def open_sources(
    loaded: LoadedSpec, scratch: Path, names: Iterable[str]
) -> dict[str, Dataset | FileSource]:
    """Those of the named sources that are files, inline rows or lake tables."""
    spec, budget = loaded.spec, Budget(loaded.spec.data.max_bytes)

    def opened(name: str) -> Dataset | FileSource:
        key, wanted = source_key(name), frozenset(map(fold, spec.names_read(name)))

        def as_files(source: Source, folders: list[Path] | RemoteFiles) -> FileSource:
            return FileSource(source, wanted, folders, scratch, key, spec.words_about(name))

        own = spec.sources[name]
        own = own if own.unit else own.model_copy(update={"unit": spec.data.unit})
        return open_source(own, loaded.folders((*key, "path")), as_files, scratch, budget, key)

    return {it: opened(it) for it in names if spec.sources[it].path or spec.sources[it].rows}


@contextmanager
def _interruptible() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # What DuckDB makes of Ctrl-C.
            raise KeyboardInterrupt from None
        raise


def _database_path(typed: str, folders: Sequence[Path], key: KeyPath) -> Path:
    found = [folder / typed for folder in folders if (folder / typed).is_file()]
    if not found:
        raise refusal(f"there is no file {shown(typed)}. Paths are relative to the spec.", *key)
    refuse_outside_root(found[0], *key)
    return found[0].resolve()


def _register(connection: duckdb.DuckDBPyConnection, frame: object) -> None:
    try:
        connection.register("abtest_frame", readable_frame(frame))
    except (duckdb.Error, ImportError) as error:
        reason = str(error).split("\n")[0]
        message = f"must be a pandas, Polars or Arrow table, not a {type(frame).__name__}."
        if hasattr(frame, "columns"):
            message = f"has a column of a type that cannot be read. Convert or drop it: {reason}"
        raise refusal(message, "data") from None


@cache
def _shared() -> duckdb.DuckDBPyConnection:
    """For specs whose every source is small and was copied, which then skip starting a database."""
    return locked_database(Path(workspace().name).resolve(), [], threads=1)


def locked_database(
    scratch: Path,
    paths: Sequence[Path],
    database: Path | None = None,
    key: KeyPath = (),
    **settings: int | str,
) -> duckdb.DuckDBPyConnection:
    """A database that can read these paths, and touch nothing else outside `scratch`."""
    text = DIALECT.text
    allowed = {spelling for path in paths for spelling in (str(path), glob.escape(str(path)))}
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            # For local files, the system reads ahead already, and more threads only compete.
            "async_threads": 0,
            **settings,
        }
    )
    statements = [*macros(DIALECT), f"SET temp_directory = {text(str(scratch / 'spill'))}"]
    if database:
        statements += [
            f"ATTACH {text(str(database))} AS warehouse (READ_ONLY, TYPE duckdb)",
            "SET search_path = 'warehouse.main,memory.main'",
        ]
    statements += [
        "SET GLOBAL TimeZone = 'UTC'",
        "SET GLOBAL Calendar = 'gregorian'",
        # The planner puts the smaller side of each join on the right. DuckDB cannot estimate its
        # computed filters, and would build the hash table from the whole log.
        "SET disabled_optimizers = 'build_side_probe_side'",
        "SET enable_progress_bar = false",
        # From a sample of a column of Python objects, it would round the decimals that come later.
        f"SET pandas_analyze_sample = {2**62}",
        f"SET allowed_directories = [{text(str(scratch))}]",
        f"SET allowed_paths = [{', '.join(map(text, sorted(allowed)))}]",
        "SET enable_external_access = false",
        "SET lock_configuration = true",
    ]
    try:
        connection.execute(";\n".join(statements))
    except duckdb.Error as error:
        connection.close()
        reason = str(error).split("\n")[0].replace(str(database), database.name if database else "")
        raise refusal(f"cannot be opened: {reason}", *key) from None
    return connection
