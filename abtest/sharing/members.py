"""The specs that can share their reading, each open on one database."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from abtest.engines.embedded import Embedded, locked_database, open_sources
from abtest.engines.scratch import workspace
from abtest.errors import AbtestError
from abtest.ingest.files.source import FileSource
from abtest.ingest.source import TypedSource
from abtest.measure.pipeline import spellings_of, typed_inputs
from abtest.planner.binding import Inputs
from abtest.query.relation import Row
from abtest.spec.loader import LoadedSpec

LEAST_SPECS = 3
"""For fewer, copying a file costs more than reading it again."""
_MEMORY = "2500MB"
"""Beyond this, the copies spill to disk."""


class Member(NamedTuple):
    loaded: LoadedSpec
    engine: Embedded
    inputs: Inputs


class Use(NamedTuple):
    """One spec's reading of one source."""

    member: Member
    name: str

    @property
    def source(self) -> TypedSource:
        return self.member.inputs.sources[self.name]

    @property
    def identity(self) -> tuple[object, ...]:
        """What is the same for the uses that one copy can serve."""
        source, is_joined = self.source, bool(self.member.inputs.spec.tables)
        view = self.member.engine.views[self.name]
        return self.name == "data", view, source.unit, source.unit_kind, source.time, is_joined


@contextmanager
def open_members(specs: Sequence[LoadedSpec]) -> Iterator[list[Member]]:
    """A spec that is refused here is left out, to meet its refusal by itself."""
    with TemporaryDirectory(dir=workspace().name) as folder:
        scratch = Path(folder).resolve()
        opened = []
        for loaded in filter(_reads_plain_files, specs):
            with suppress(AbtestError):
                every = open_sources(loaded, scratch, loaded.spec.sources)
                files = {name: it for name, it in every.items() if isinstance(it, FileSource)}
                opened += [(loaded, files)] if len(files) == len(every) else []
        readers = Counter(path for _, files in opened for path in _large_files(files.values()))
        opened = [
            (loaded, files)
            for loaded, files in opened
            if any(readers[path] >= LEAST_SPECS for path in _large_files(files.values()))
        ]
        sources = [source for _, files in opened for source in files.values()]
        _watch_every_wanted_column(sources)
        paths = [path for source in sources for path in source.paths]
        with locked_database(scratch, paths, memory_limit=_MEMORY) as database:
            members, known = [], dict[str, list[Row]]()
            for loaded, files in opened:
                engine = Embedded(database.cursor(), scratch, known)
                with suppress(AbtestError):
                    for name, source in files.items():
                        engine.add_files(name, source)
                    spellings = spellings_of(loaded.spec, engine)
                    members.append(
                        Member(loaded, engine, typed_inputs(loaded.spec, engine, spellings))
                    )
            yield members


def _reads_plain_files(loaded: LoadedSpec) -> bool:
    """A decided spec reads nothing, and the others left out need their files as they are."""
    spec = loaded.spec
    is_plain = all(not (source.connection or source.query) for source in spec.sources.values())
    has_links = any(table.via for table in spec.tables.values())
    is_counted = spec.data.count or any(metric.count for metric in spec.metrics.values())
    return is_plain and not (has_links or is_counted or spec.decision)


def _large_files(sources: Iterable[FileSource]) -> set[Path]:
    return {path for source in sources if source.is_large for path in source.paths}


def _watch_every_wanted_column(sources: list[FileSource]) -> None:
    """A text file's view checks the columns that are wanted, and must be the same for all specs."""
    wanted: dict[tuple[Path, ...], set[str]] = defaultdict(set)
    for source in sources:
        wanted[tuple(source.paths)] |= source.wanted
    for source in sources:
        source.wanted = frozenset(wanted[tuple(source.paths)])
