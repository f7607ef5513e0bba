"""Opens the engine that a spec's sources need. No driver is imported before it is wanted."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from abtest.engines.base import Engine
from abtest.engines.extras import import_extra
from abtest.engines.secrets import Connection
from abtest.errors import AbtestError, KeyPath, refusal
from abtest.spec.connections import server_of, unknown_engine
from abtest.spec.loader import LoadedSpec
from abtest.spec.models import Spec, source_key


def connect(loaded: LoadedSpec, frame: object = None) -> AbstractContextManager[Engine]:
    """Imports the driver now, and opens it on entry. `frame` stands in for the source of `data`."""
    spec = loaded.spec
    connections = {
        name: source.connection or spec.data.connection
        for name, source in spec.sources.items()
        if not (name == "data" and frame is not None)
    }
    used = {name: typed for name, typed in connections.items() if typed}
    name, typed = next(iter(used.items()), ("data", ""))
    key = (*source_key(name), "connection")
    if len(set(used.values())) > 1:
        raise refusal("all sources must share one connection, as they are joined there.", *key)
    connection = Connection(typed, key)
    if typed and (message := unknown_engine(connection.url)):
        raise refusal(message, *key)
    if server := server_of(connection.url):
        if len(used) < len(spec.sources):
            raise refusal("cannot be joined to local data. Put every source on the server.", *key)
        for name, source in spec.sources.items():
            # `validate` cannot see this where a variable holds the URL.
            if source.query and (source.path or source.rows):
                message = "cannot reshape files on a server. Remove `path` or `query`."
                raise refusal(message, *source_key(name), "query")
        module = import_extra(f"abtest.engines.{server}", server, key)
        opening = module.open_engine(loaded, connection.url, key)
    else:
        from abtest.engines.embedded import open_embedded

        opening = open_embedded(loaded, frame, connection.url, key)
    return _keeping_secrets(opening, connection, spec, key)


@contextmanager
def _keeping_secrets(
    opening: AbstractContextManager[Engine], connection: Connection, spec: Spec, key: KeyPath
) -> Iterator[Engine]:
    try:
        with opening as engine:
            yield engine
    except AbtestError as error:
        quoting = [key, *map(source_key, spec.sources)]
        public = " ".join(source.table or source.query or "" for source in spec.sources.values())
        raise connection.without_secrets(error, quoting, public) from None
