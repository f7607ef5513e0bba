"""Where a lake's files are: on this machine, or on S3 as the usual AWS variables describe it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyarrow import fs

from abtest.engines.lakes import S3
from abtest.engines.remote import first_line
from abtest.engines.server import CONNECT_SECONDS
from abtest.errors import AbtestError, KeyPath, refusal

_REQUEST_SECONDS = 120


def endpoint() -> str | None:
    """Of a store that is not AWS's own."""
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def store_of(location: str) -> tuple[Any, str]:
    """Arrow's file system, and the location's path in it."""
    if not S3.match(location):
        return fs.LocalFileSystem(), location
    path = S3.sub("", location, count=1)
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if not region:
        region = "us-east-1" if endpoint() else fs.resolve_s3_region(path.partition("/")[0])
    store = fs.S3FileSystem(
        region=region,
        endpoint_override=endpoint(),
        connect_timeout=CONNECT_SECONDS,
        request_timeout=_REQUEST_SECONDS,
    )
    return store, path


def files_in(store: Any, folder: str, recursive: bool = False) -> list[Any]:
    listed = store.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=recursive))
    return sorted((entry for entry in listed if entry.is_file), key=lambda entry: entry.path)


@contextmanager
def refusing(label: str, key: KeyPath) -> Iterator[None]:
    try:
        yield
    except AbtestError:
        raise
    except Exception as error:  # Arrow, delta-rs and PyIceberg each raise their own.
        reason = first_line(error).rstrip(".")
        advice = " Check the AWS_ variables, and what they allow." if "AWS Error" in reason else ""
        raise refusal(f"{label} cannot be read: {reason}.{advice}", *key) from None
