"""Measures specs from the shared copies. Several threads may do so at once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Lock

from abtest.engines.base import Engine
from abtest.engines.session import Session
from abtest.errors import refusal
from abtest.ingest.source import StartAgain
from abtest.measure.measurements import Horizon, Measurements
from abtest.measure.pipeline import measure_inputs
from abtest.query.nodes import Node, Query
from abtest.query.relation import Row
from abtest.sharing.copies import copy_sources
from abtest.sharing.members import Member, open_members
from abtest.spec.loader import LoadedSpec


class _CommonAnswers:
    """A census of a whole file is the same query for every spec."""

    def __init__(self, sources: set[Node]) -> None:
        self.sources, self.lock = sources, Lock()
        self.answers: dict[Query, list[Row]] = {}


class _SharingSession(Session):
    def __init__(self, engine: Engine, common: _CommonAnswers) -> None:
        super().__init__(engine)
        self._common = common

    def fetch(self, query: Query) -> list[Row]:
        if query.source not in self._common.sources:
            return super().fetch(query)
        with self._common.lock:
            if query not in self._common.answers:
                self._common.answers[query] = super().fetch(query)
            return self._common.answers[query]


class SharedReading:
    def __init__(self, members: list[Member]) -> None:
        self._copied = {id(member.loaded): (member, it) for member, it in copy_sources(members)}
        sources = (it for _, inputs in self._copied.values() for it in inputs.sources.values())
        self._common = _CommonAnswers({source.copy.every_row for source in sources if source.copy})

    def __contains__(self, loaded: LoadedSpec) -> bool:
        return id(loaded) in self._copied

    def measure(self, loaded: LoadedSpec, horizon: Horizon) -> Measurements:
        """After a refusal, run the spec by itself, which can show the cause or get past it."""
        member, inputs = self._copied[id(loaded)]
        session = _SharingSession(member.engine, self._common)
        try:
            return measure_inputs(session, inputs, member.inputs, horizon)
        except StartAgain:
            raise refusal("cannot be measured from the shared copies.") from None
        finally:
            member.engine.connection.close()  # Its temporary tables go with it.


@contextmanager
def shared_reading(specs: Sequence[LoadedSpec]) -> Iterator[SharedReading]:
    with open_members(specs) as members:
        yield SharedReading(members)
