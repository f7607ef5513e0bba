"""A Databricks SQL warehouse, signed in to with a token or as a service principal."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.request import getproxies

from databricks import sql as driver
from databricks.sql.exc import RequestError

from abtest.engines import server
from abtest.engines.address import Address, address_of
from abtest.engines.base import Engine
from abtest.engines.extras import import_extra
from abtest.engines.probes import refuse_disagreement
from abtest.engines.remote import Remote, first_line, refuse_if_closed, signed_in
from abtest.engines.spark_dialect import SparkDialect
from abtest.errors import AbtestError, KeyPath, refusal
from abtest.query.relation import Column
from abtest.spec.loader import LoadedSpec

_EXAMPLE = "databricks://token:TOKEN@host?http_path=/sql/1.0/warehouses/ID&catalog=main"
_LONGEST_TIMEOUT_SECONDS = 2 * 86_400
_WAKING_SECONDS = 600
"""A warehouse that has stopped takes minutes to start, and says to try again until then."""


class Databricks(Remote):
    dialect = SparkDialect()
    product, flavour = "Databricks", "databricks"

    def __init__(self, connection: Any, loaded: LoadedSpec, key: KeyPath) -> None:
        self.cursor = connection.cursor()
        super().__init__(loaded, key)

    def _execute(self, query: str) -> list[Any]:
        return list(self.cursor.execute(query).fetchall())

    def _describe(self, query: str) -> list[Column]:
        # A cursor's description does not tell a timestamp with a zone from one without.
        described = self._execute(f"DESCRIBE QUERY {query}")
        return [self.dialect.typed_column(name, type_name) for name, type_name, *_ in described]

    def _cancel(self) -> None:
        self.cursor.cancel()

    def _failure(self, error: Exception, key: KeyPath) -> AbtestError:
        if isinstance(error, RequestError):
            return server.lost(self.key)
        if "TIMEOUT_EXCEEDED" in str(error):
            return server.timed_out(self.spec)
        return self._refused(first_line(error), key)


@contextmanager
def open_engine(loaded: LoadedSpec, url: str, key: KeyPath) -> Iterator[Engine]:
    logging.getLogger("databricks").setLevel(logging.CRITICAL)
    address = address_of(url, _EXAMPLE, ("http_path", "catalog", "schema", "ca_cert"), key)
    # With no secret, the driver would open a browser and wait.
    if not (address.password and address.options.get("http_path")):
        raise refusal(f"must be like {_EXAMPLE}.", *key)
    seconds = min(server.whole_seconds(loaded.spec), _LONGEST_TIMEOUT_SECONDS)

    def sign_in() -> Any:
        return driver.connect(
            server_hostname=address.host,
            http_path=address.options["http_path"],
            catalog=address.options.get("catalog", address.database),
            schema=address.options.get("schema", address.schema),
            # A warehouse takes only a few settings. The probes notice if another one matters.
            session_configuration={
                "TIMEZONE": "UTC",
                "ANSI_MODE": "true",
                "STATEMENT_TIMEOUT": seconds,
            },
            query_tags={"abtest": loaded.spec.name},
            user_agent_entry="abtest",
            enable_telemetry=False,
            use_cloud_fetch=False,
            _port=address.port or 443,
            _tls_trusted_ca_file=address.options.get("ca_cert"),
            **_credentials(address, key),
        )

    if "https" not in getproxies():
        refuse_if_closed([(address.host, address.port or 443)], key)
    with signed_in(sign_in, key, _WAKING_SECONDS) as connection:
        engine = Databricks(connection, loaded, key)
        refuse_disagreement(engine, key)
        yield engine


def _credentials(address: Address, key: KeyPath) -> dict[str, Any]:
    if address.user in ("token", "", None):
        return {"access_token": address.password}
    sdk = import_extra("databricks.sdk.core", "databricks", key)
    config = sdk.Config(
        host=f"https://{address.host}:{address.port or 443}",
        client_id=address.user,
        client_secret=address.password,
        auth_type="oauth-m2m",
    )
    return {"credentials_provider": lambda: config.authenticate}
