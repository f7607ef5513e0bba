"""An engine whose driver blocks: its time limit, cancelling, byte budget and errors."""

import re
import socket
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from threading import TIMEOUT_MAX, Thread
from typing import Any, Protocol, TypeVar

from abtest.engines import server
from abtest.engines.base import Engine, with_shared
from abtest.engines.queries import source_sql
from abtest.engines.stacking import Stack
from abtest.errors import AbtestError, KeyPath, Problem
from abtest.query.relation import Column, Relation, Row
from abtest.spec.loader import LoadedSpec
from abtest.spec.models import source_key


class Closable(Protocol):
    def close(self) -> object: ...


T = TypeVar("T")
Client = TypeVar("Client", bound=Closable)

_SIGN_IN_SECONDS = 6 * server.CONNECT_SECONDS


class Overdue(Exception):
    """Not a TimeoutError, which a driver may raise for its own reasons."""


class Refused(AbtestError):
    """The server said no to a statement, and can take another."""


class Remote(Engine):
    """A subclass calls its driver, and need not catch what that raises."""

    product: str
    flavour: str
    """sqlglot's name for the engine's SQL."""

    storing: str | None = None
    """The keyword, if any, that makes a WITH query be read once. None if it never is."""

    def __init__(self, loaded: LoadedSpec, key: KeyPath) -> None:
        self.loaded, self.spec, self.key = loaded, loaded.spec, key
        self.budget = server.Budget(self.spec.data.max_bytes)
        self.relations = {name: self._relation(name) for name in self.spec.sources}

    def fetch(self, query: str) -> list[Row]:
        return server.plain_rows(self._run(lambda: self._execute(query), self.key))

    def fetch_together(self, shared: Mapping[str, str], queries: Sequence[str]) -> list[list[Row]]:
        if self.storing is None or not shared:
            return super().fetch_together(shared, queries)
        stack = Stack(queries, self.flavour)
        if stack.is_possible:
            try:
                return stack.apart(self.fetch(with_shared(shared, stack.sql, self.storing)))
            except Refused:
                pass  # It may be too large or complex as a whole. Any other fault will come again.
        return super().fetch_together(shared, queries)

    @abstractmethod
    def _execute(self, query: str) -> list[Any]:
        """Every row, from however many pages."""

    @abstractmethod
    def _describe(self, query: str) -> list[Column]:
        """Without reading a row."""

    @abstractmethod
    def _cancel(self) -> None:
        """Stops the query that another thread is waiting for."""

    @abstractmethod
    def _failure(self, error: Exception, key: KeyPath) -> AbtestError:
        """What to say of an error that the driver raised."""

    def _refused(self, reason: str, key: KeyPath) -> AbtestError:
        return Refused(Problem(f"{self.product} refused the query: {reason}", key))

    def _relation(self, name: str) -> Relation:
        key = source_key(name)
        sql, label = source_sql(self.spec.sources[name], self.dialect, self.flavour, key)
        columns = self._run(lambda: self._describe(f"SELECT * FROM {sql} AS source"), key)
        return Relation(f"{sql} AS source", label, columns)

    def _run(self, step: Callable[[], T], key: KeyPath) -> T:
        try:
            return within(self.spec.data.timeout.total_seconds(), step)
        except Overdue:
            self._try_to_cancel()
            raise server.timed_out(self.spec) from None
        except AbtestError:
            raise
        except Exception as error:  # Each driver, and each library under it, raises its own.
            raise self._failure(error, key) from None
        except BaseException:  # Ctrl-C, or a signal to stop.
            self._try_to_cancel()
            raise

    def _try_to_cancel(self) -> None:
        with suppress(Exception):
            within(server.CONNECT_SECONDS, self._cancel)


@contextmanager
def signed_in(
    sign_in: Callable[[], Client], key: KeyPath, seconds: float = _SIGN_IN_SECONDS
) -> Iterator[Client]:
    try:
        client = within(seconds, sign_in)
    except AbtestError:
        raise
    except Exception as error:
        raise server.unreachable(first_line(error), key) from None
    try:
        yield client
    finally:
        with suppress(Exception):
            within(server.CONNECT_SECONDS, client.close)


def refuse_if_closed(hosts: Sequence[tuple[str, int]], key: KeyPath) -> None:
    """For drivers that take minutes to give up on a server that is not there."""
    for host in hosts:
        try:
            socket.create_connection(host, server.CONNECT_SECONDS).close()
            return
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or "the server does not answer"
    raise server.unreachable(reason, key)


def within(seconds: float, step: Callable[[], T]) -> T:
    """Runs the step in a daemon thread, which cannot hold up a signal or the exit."""
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(step())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=work, daemon=True).start()
    if not wait([outcome], min(seconds, TIMEOUT_MAX)).done:
        raise Overdue
    return outcome.result()


def first_line(error: Exception | str) -> str:
    text = str(error).strip()
    if reason := re.search(r"\[Errno -?\d+\] ([\w ]+)", text):  # Under layers of HTTP libraries.
        return reason[1]
    line = (text.splitlines() or ["the server does not answer"])[0]
    return re.sub(r"\s*SQLSTATE:.*", "", line)[:500]
