"""Seeded data sets, made on first use and kept in benchmarks/.work."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

WORK = Path(__file__).parent / ".work"
_CHUNK = 1_000_000
START = np.datetime64("2026-03-02", "us")
DAY = 86_400_000_000
_COUNTRIES = np.array(["US", "DE", "GB", "FR", "BR", "IN", "JP", "CA", "ES", "IT", "NL"])


def units(count: int, ending: str = "parquet") -> Path:
    """One row per user, in three variants."""
    return saved(f"units_{count}.{ending}", (_units(*it) for it in chunks(count)))


def wide(count: int, ending: str = "parquet") -> Path:
    """The same, with a day in a year, an account, a latency and 20 variants."""
    return saved(f"wide_{count}.{ending}", (_wide(*it) for it in chunks(count)))


def with_text_ids(count: int) -> Path:
    """The units, with ids of 32 hexadecimal digits."""

    def rows(first: int, size: int) -> pa.Table:
        digits = np.random.default_rng([4, first]).bytes(16 * size).hex().encode()
        ids = pa.array(np.frombuffer(digits, "S32")).cast(pa.string())
        return _units(first, size).set_column(0, "user", ids)

    return saved(f"text_ids_{count}.parquet", (rows(*it) for it in chunks(count)))


def chunks(count: int) -> Iterator[tuple[int, int]]:
    return ((first, min(_CHUNK, count - first)) for first in range(0, count, _CHUNK))


def _ids(random: np.random.Generator, first: int, size: int) -> np.ndarray:
    return first + random.permutation(size)


def _variants(random: np.random.Generator, size: int) -> np.ndarray:
    return np.array(["A", "B", "C"])[random.integers(0, 3, size)]


def _units(first: int, size: int) -> pa.Table:
    random = np.random.default_rng([0, first])
    activity, variant = random.gamma(2, 1, size), _variants(random, size)
    columns = {"user": _ids(random, first, size), "variant": variant}
    columns["country"] = _COUNTRIES[np.minimum(random.geometric(0.25, size), 11) - 1]
    for prefix, lift in (("", 1 + 0.02 * (variant == "B")), ("pre_", 1)):
        sessions = 1 + random.poisson(2 * activity)
        orders = random.binomial(sessions, 0.08 * lift)
        revenue = np.round(orders * random.lognormal(3, 0.5, size), 2)
        columns |= {f"{prefix}sessions": sessions, f"{prefix}orders": orders}
        columns[f"{prefix}revenue"] = revenue
    columns["minutes"] = np.round(random.gamma(3, 2 * activity), 1)
    columns["bought"] = (columns["orders"] > 0).astype(np.int8)
    columns["returned"] = (random.random(size) < 0.3).astype(np.int8)
    return pa.table(columns)


def _wide(first: int, size: int) -> pa.Table:
    random, table = np.random.default_rng([3, first]), _units(first, size)
    account = table["user"].to_numpy() // 10
    more = {
        "day": (START + random.integers(0, 365, size) * DAY).astype("datetime64[D]"),
        "account": account,
        "account_variant": np.array(["A", "B", "C"])[account % 3],
        "arm": np.array([f"V{it:02}" for it in range(20)])[random.integers(0, 20, size)],
        "latency": random.lognormal(5, 0.6, size),
    }
    for name, column in more.items():
        table = table.append_column(name, pa.array(column))
    return table


def saved(name: str, tables: Iterator[pa.Table]) -> Path:
    path = WORK / name
    if path.exists():
        return path
    WORK.mkdir(exist_ok=True)
    draft, first = path.with_stem("draft"), next(tables)
    if path.suffix in (".xlsx", ".jsonl"):
        frame = pa.concat_tables([first, *tables]).to_pandas()
        if path.suffix == ".xlsx":
            frame.to_excel(draft, index=False)
        else:
            frame.to_json(draft, orient="records", lines=True)
    else:
        writers = {".csv": pyarrow.csv.CSVWriter, ".parquet": pyarrow.parquet.ParquetWriter}
        with writers[path.suffix](draft, first.schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)
    return draft.rename(path)
