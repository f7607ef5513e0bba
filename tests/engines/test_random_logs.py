"""Tiny random logs, full of ties, repeats and open windows, give one result across engines."""

from copy import deepcopy

import pytest

import abtest
from abtest.engines.connect import connect
from abtest.spec.loader import load
from tests.engines.helpers import on, plain_spec
from tests.helpers import differences, findings
from tests.measure import logs

# Some of these specs need more stages than Trino allows by default.
SEEDS = {"postgres": 3, "chdb": 3, "snowflake": 1, "bigquery": 1}


def literal(cell, column, dialect):
    """`column` is all of the cells, which decide the type."""
    types = set(map(type, column)) - {type(None)}
    if types == {bool}:
        return str(cell).upper()
    if types <= {int, float}:
        cast = dialect.big_integer if types == {int} else dialect.double
        return cast("NULL" if cell is None else str(cell))
    return dialect.to_text("NULL" if cell is None else dialect.text(str(cell)))


def as_query(rows, dialect):
    def cells(row):
        for name, cell in row.items():
            yield f"{literal(cell, [it[name] for it in rows], dialect)} AS {dialect.quote(name)}"

    return " UNION ALL ".join(f"SELECT {', '.join(cells(row))}" for row in rows)


def outcome(spec, as_of):
    with connect(load(plain_spec(query="select 1 as arm"))) as engine:
        dialect, spec = engine.dialect, deepcopy(spec)
    for source in (spec["data"], *spec["tables"].values()):
        source["query"] = as_query(source.pop("rows"), dialect)
    spec["data"]["connection"] = "${WAREHOUSE_URL}"
    return findings(abtest.run(spec, as_of=as_of))


@on(*SEEDS)
@pytest.mark.parametrize(
    "metrics", [logs.roll_ups, logs.formulas, logs.funnels, logs.over_time, logs.histories]
)
def test_results_agree(use, engine, metrics):
    for seed in range(SEEDS[engine]):
        spec, as_of = logs.experiment(f"{metrics.__name__} {seed}", metrics)
        use("duckdb")
        expected = outcome(spec, as_of)
        use(engine)
        assert differences(outcome(spec, as_of), expected, 1e-7) == [], seed
