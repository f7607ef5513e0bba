"""Whether DuckDB's rows hold a unit twice, at a third of the time and memory of DISTINCT."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import duckdb

from abtest.ingest.duckdb_dialect import stored_column
from abtest.query.relation import subquery

Run = Callable[[str], duckdb.DuckDBPyConnection]

FEW_ROWS = 20_000
"""Up to here, planning these queries takes longer than one plain DISTINCT."""
_MOST_BITS = 10**9 - 1
_FINGERPRINTS_AT_ONCE = 12_000_000


def has_repeats(run: Run, query: str) -> bool | None:
    """None when two ids share a fingerprint, as those that differ only in a few places can."""
    units = f"{subquery(query)} WHERE unit IS NOT NULL"

    def row(columns: str, further: str = "") -> Any:
        return run(f"SELECT {columns} FROM {units} {further}").fetchall()[0]

    type_name = str(run(f"SELECT unit FROM {units} LIMIT 0").description[0][1])
    is_whole = stored_column("unit", type_name).type == "integer"
    count, low, high = row("COUNT(*), MIN(unit), MAX(unit)" if is_whole else "COUNT(*), 0, 0")
    if count < 2:
        return False
    if is_whole and high - low < min(64 * count, _MOST_BITS):  # Serial numbers: a bit for each.
        return bool(row(f"BIT_COUNT(BITSTRING_AGG(unit, {low}, {high}))")[0] < count)
    passes = -(-count // _FINGERPRINTS_AT_ONCE)
    for part in range(passes):
        share = f"AND HASH(unit) % {passes} = {part}" if passes > 1 else ""
        prints = list(run(f"SELECT HASH(unit) FROM {units} {share}").fetchnumpy().values())
        if (twice := repeated(prints)) is not None:
            alike = f"AND HASH(unit) = {twice}"
            return row("COUNT(*) > COUNT(DISTINCT unit)", alike)[0] or None
    return False


def repeated(arrays: list[Any], ignored: int | None = None) -> int | None:
    """One of the values that the arrays hold more than once. It empties the list."""
    import numpy as np  # Late, so that the engine can start while this is imported.

    prints = np.empty(sum(map(len, arrays)), np.uint64)
    end = len(prints)
    while arrays:  # Each is freed as it is copied, where concatenating would need room for both.
        start = end - len(arrays[-1])
        prints[start:end] = arrays.pop()
        end = start
    middle = len(prints) // 2
    prints.partition(middle)
    with ThreadPoolExecutor(2) as pool:  # Sorting releases the interpreter's lock.
        list(pool.map(np.ndarray.sort, np.split(prints, [middle])))
    twice = prints[1:][prints[1:] == prints[:-1]]
    return next(map(int, twice[twice != ignored]), None)
