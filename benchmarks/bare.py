"""A floor under abtest's time: python bare.py WORK FILE [FILE].

It imports the same libraries, with abtest's own savings on that and on sorting. Its SQL is written
by hand for these files: the sums that the tests need, and the check for repeated units. It reads no
spec, checks no cell, tests nothing and writes nothing.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from abtest.cli.tuning import tune_process

_ADJUSTED = ("sessions", "orders", "revenue")
_RATIOS = (("orders", "sessions"), ("revenue", "orders"))
_COUNTS = {"sessions", "orders", "pre_sessions", "pre_orders"}
_NUMBERS = ["minutes", *_ADJUSTED, *(f"pre_{it}" for it in _ADJUSTED)]


def sums(products):
    """FSUM is what keeps a report the same from run to run. Counts and cubes can do without."""
    for factors in products:
        is_exact = len(factors) == 3 or set(factors) <= _COUNTS
        yield f"{'SUM' if is_exact else 'FSUM'}({' * '.join(factors)})"


def units(connection, path, keys):
    products = [(it,) * power for it in _NUMBERS for power in (1, 2)]
    products += [(it,) * 3 for it in ("minutes", *_ADJUSTED)]
    products += [(it, f"pre_{it}") for it in _ADJUSTED]
    products += [it for a, b in _RATIOS for it in ((a, b), (a, a, b), (a, b, b))]
    columns = ["COUNT(*)", "SUM(bought)", "SUM(returned)", *sums(products)]
    centred = ", ".join(f"{it}::DOUBLE - 1 AS {it}" for it in _NUMBERS)
    source = f"'{path}'"
    if is_text := path.endswith(".csv"):
        with Path(path).open() as file:
            names = file.readline().strip().replace('"', "").split(",")
        types = {it: "VARCHAR" if it in names[:3] else "DOUBLE" for it in names}
        source = f"read_csv({source}, columns={types}, header=true, auto_detect=false, quote='\"')"
        columns.append('LIST(HASH("user")) AS prints')
    else:
        require_unique(connection, source)
    query = f"SELECT {', '.join(columns)} FROM (SELECT * REPLACE ({centred}) FROM {source})"
    found = connection.execute(f"{query} GROUP BY {keys}").fetchnumpy()
    if is_text:
        require_distinct(found["prints"].tolist())


def require_distinct(prints):
    assert import_module("abtest.engines.repeats").repeated(prints) is None


def require_unique(connection, source):
    if connection.execute(f'DESCRIBE SELECT "user" FROM {source}').fetchall()[0][1] == "VARCHAR":
        prints = connection.execute(f'SELECT HASH("user") FROM {source}').fetchnumpy()
        require_distinct(list(prints.values()))
        return
    extent = f'SELECT COUNT(*), MIN("user"), MAX("user") FROM {source}'
    ((count, low, high),) = connection.execute(extent).fetchall()
    bits = f'SELECT BIT_COUNT(BITSTRING_AGG("user", {low}, {high})) FROM {source}'
    assert connection.execute(bits).fetchall() == [(count,)]


def events(connection, exposures, log, repeats):
    units = f"'{exposures}'"
    if repeats:
        first = 'SELECT "user", MIN(variant) AS variant, MIN(exposed_at) AS exposed_at'
        connection.execute(f"CREATE TEMP TABLE units AS {first} FROM {units} GROUP BY 1")
        units = "units"
    else:
        require_unique(connection, units)
    connection.execute(f"""
        SET disabled_optimizers = 'build_side_probe_side';
        CREATE TEMP TABLE rolled AS
        SELECT "user", MAX(CASE WHEN is_purchase THEN 1 END) AS bought,
            SUM(CASE WHEN is_purchase THEN amount END) AS revenue,
            COUNT(CASE WHEN NOT is_purchase THEN 1 END)::DOUBLE AS clicks
        FROM (SELECT *, kind = 'purchase' AS is_purchase FROM '{log}'
            WHERE kind IN ('click', 'purchase') AND "at" >= TIMESTAMP '2026-03-02')
        JOIN {units} USING ("user")
        WHERE EPOCH_US("at") - EPOCH_US(exposed_at) BETWEEN 0 AND 604799999999
        GROUP BY 1
    """)
    products = [(it,) * power for it in ("revenue", "clicks") for power in (1, 2, 3)]
    connection.execute(f"""
        SELECT COUNT(*), SUM(bought), {", ".join(sums(products))}
        FROM {units} LEFT JOIN rolled USING ("user") GROUP BY variant, exposed_at::DATE
    """).fetchall()


def main(work, *paths):
    tune_process()
    spec_readers = ["yaml", "pydantic.main", "pydantic.types"]
    for name in [*spec_readers, "duckdb", *["sqlglot"] * work.endswith("events")]:
        import_module(name)
    with ThreadPoolExecutor(1) as pool:
        pool.map(import_module, ["numpy", "scipy.special", "jinja2"])
        connection = import_module("duckdb").connect(config={"async_threads": 0})
        if work.endswith("events"):
            events(connection, *paths, repeats=work == "repeated_events")
        else:
            units(connection, *paths, "variant, country" if work == "segments" else "variant")
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
