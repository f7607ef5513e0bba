"""The folder of a chdb:// connection, and the files that its queries must not reach."""

import fcntl
import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from abtest.engines.clickhouse import ClickHouseDialect
from abtest.engines.extras import import_extra
from abtest.engines.queries import source_sql
from abtest.errors import KeyPath, refusal
from abtest.root import refuse_outside_root
from abtest.spec.loader import LoadedSpec
from abtest.spec.models import source_key
from abtest.text import shown


@contextmanager
def chdb_options(loaded: LoadedSpec, url: str, key: KeyPath) -> Iterator[dict[str, Any]]:
    """The driver's options. With no folder, the engine has no tables."""
    import_extra("chdb", "clickhouse", key)
    _refuse_files_as_tables(loaded)
    typed = url.partition("://")[2]
    if not typed:
        yield {"interface": "chdb"}
        return
    folders = [folder / typed for folder in loaded.folders(key) if (folder / typed).is_dir()]
    if not folders:
        raise refusal(f"there is no folder {shown(typed)}. Paths are relative to the spec.", *key)
    refuse_outside_root(folders[0], *key)
    # Only one process can have the folder open, so the specs of one run take turns.
    lock = os.open(folders[0], os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield {"interface": "chdb", "path": str(folders[0].resolve())}
    finally:
        os.close(lock)


def _refuse_files_as_tables(loaded: LoadedSpec) -> None:
    """Where chDB has no table of some name, it reads the file or URL of that name."""
    from sqlglot import exp, parse_one

    for name, source in loaded.spec.sources.items():
        key = source_key(name)
        sql, _ = source_sql(source, ClickHouseDialect(), "clickhouse", key)
        for node in parse_one(f"FROM {sql}", read="clickhouse").find_all(exp.Table, exp.In):
            operands = (
                [node]
                if isinstance(node, exp.Table)
                else [node.args.get("field"), *node.expressions]
            )
            for operand in filter(None, operands):
                operand = operand.unnest()
                is_name = isinstance(operand, exp.Table | exp.Column)
                if is_name and _is_file(operand.name):
                    message = (
                        f"{shown(operand.name)} names a file, and chDB may read only its tables."
                    )
                    raise refusal(f"{message} Use `path` with no connection.", *key)


def _is_file(name: str) -> bool:
    return any(mark in name for mark in "/{") or any(map(os.path.isfile, glob.glob(name)))  # noqa: PTH207
