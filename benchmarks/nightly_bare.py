"""A floor under the nightly run: python nightly_bare.py ASSIGNMENTS EVENTS.

Its SQL is written by hand for these files. It reads no spec, checks nothing, tests nothing and
writes nothing.
"""

import sys

import duckdb

KINDS = ["view", "click", "cart", "purchase"]
DAY = 86_400_000_000


def main(assignments, log):
    database = duckdb.connect(config={"async_threads": 0})
    database.execute(f"""
        SET disabled_optimizers = 'build_side_probe_side';
        CREATE TABLE ids AS SELECT *, ROW_NUMBER() OVER ()::INT AS id
            FROM (SELECT DISTINCT "user" FROM '{assignments}');
        CREATE TABLE seen AS SELECT id, experiment[2:]::SMALLINT AS test, variant = 'B' AS arm,
            EPOCH_US(exposed_at) AS t FROM '{assignments}' JOIN ids USING ("user");
        CREATE TABLE log AS SELECT id, EPOCH_US("at") AS u, amount,
            LIST_POSITION({KINDS}, kind)::TINYINT AS kind FROM '{log}' JOIN ids USING ("user")
    """)
    rolled, sums = ["MAX((u >= t)::INT) AS active"], ["COUNT(*)", "SUM(active)"]
    for period, when in (("y", "u >= t"), ("x", "u < t")):
        rolled += [
            f"COUNT(CASE WHEN {when} AND kind = {k} THEN 1 END) AS {period}{k}"
            for k in (1, 2, 3, 4)
        ]
        rolled.append(f"SUM(CASE WHEN {when} AND kind = 4 THEN amount END) AS {period}5")
    pairs = [(f"y{k}", f"x{k}") for k in range(1, 6)] + [("y5", "y4")]
    pairs += [(f"(y{k} > 0)::INT", f"(x{k} > 0)::INT") for k in (2, 3, 4)]
    for y, x in pairs:
        sums += [
            f"SUM({it})"
            for it in (y, x, f"{y} * {y}", f"{y} * {x}", f"{x} * {x}", f"{y} * {y} * {y}")
        ]
    spans = database.execute("SELECT test, MIN(t), MAX(t) FROM seen GROUP BY 1").fetchall()
    for test, first, last in spans:
        database.execute(f"""
            CREATE OR REPLACE TABLE units AS
            SELECT id, MIN(arm) AS arm, MIN(t) AS t FROM seen WHERE test = {test} GROUP BY 1;
            SELECT {", ".join(sums)} FROM units LEFT JOIN (
                SELECT id, {", ".join(rolled)} FROM log JOIN units USING (id)
                WHERE u BETWEEN {first - 28 * DAY} AND {last + 7 * DAY}
                    AND u >= t - {28 * DAY} AND u < t + {7 * DAY}
                GROUP BY 1
            ) USING (id) GROUP BY arm, t // {DAY}
        """).fetchall()


if __name__ == "__main__":
    main(*sys.argv[1:])
