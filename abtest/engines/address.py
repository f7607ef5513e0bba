"""A server's URL, taken apart."""

from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from abtest.engines.server import INVALID_URL
from abtest.errors import KeyPath, refusal


class Address(NamedTuple):
    user: str | None
    password: str | None
    host: str
    port: int | None
    database: str | None
    schema: str | None
    options: dict[str, str]

    def is_secure(self, otherwise: bool, key: KeyPath) -> bool:
        """Whether to use TLS: the parameter `secure`, if it is given."""
        typed = self.options.get("secure", str(otherwise)).lower()
        if typed not in ("true", "false"):
            raise refusal("its parameter `secure` must be true or false.", *key)
        return typed == "true"


def address_of(url: str, example: str, known: Collection[str], key: KeyPath) -> Address:
    """`known` are the parameters that may follow the `?`."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise refusal(INVALID_URL, *key) from None
    if "@" in parts.path or parts.fragment:
        raise refusal(INVALID_URL, *key)
    names = [unquote(name) for name in parts.path.split("/") if name]
    if not parts.hostname or len(names) > 2:
        raise refusal(f"must be like {example}.", *key)
    # Not parse_qsl, which would read the + in a key or token as a space.
    pairs = (pair.partition("=") for pair in parts.query.split("&") if pair)
    options = {name: unquote(value) for name, _, value in pairs}
    if unknown := [name for name in options if name not in known]:
        message = f'has the parameter "{unknown[0]}", which is not one of: {", ".join(known)}.'
        raise refusal(message, *key)
    database, schema, *_ = (*names, None, None)
    user, password = (text and unquote(text) for text in (parts.username, parts.password))
    return Address(user, password, parts.hostname, port, database, schema, options)
