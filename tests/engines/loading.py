"""Puts Arrow tables into each engine, in the types that its users would have."""

from contextlib import closing

import pyarrow as pa
import pyarrow.parquet

from abtest.engines.server import backslashed
from abtest.text import quoted

# By Arrow's name: the type on PostgreSQL, Trino and Snowflake.
_TYPES = {
    "bool": ("boolean", "boolean", "boolean"),
    "int16": ("int2", "smallint", "smallint"),
    "int64": ("int8", "bigint", "bigint"),
    "float": ("float4", "real", "double"),
    "double": ("float8", "double", "double"),
    "decimal128(9, 2)": ("numeric(9, 2)", "decimal(9, 2)", "number(9, 2)"),
    "string": ("text", "varchar", "varchar"),
    "date32[day]": ("date", "date", "date"),
    "timestamp[us]": ("timestamp", "timestamp(6)", "timestamp_ntz"),
    "timestamp[us, tz=UTC]": ("timestamptz", "timestamp(6) with time zone", "timestamp_tz"),
}


def type_on(engine, field):
    return _TYPES[str(field.type)][("postgres", "trino", "snowflake").index(engine)]


def _creating(engine, name, table):
    columns = ", ".join(f"{quoted(field.name)} {type_on(engine, field)}" for field in table.schema)
    return f"CREATE TABLE {name} ({columns})"


def into_postgres(url, tables):
    import psycopg

    with psycopg.connect(url) as connection:
        for name, table in tables.items():
            connection.execute(_creating("postgres", name, table))
            with connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
                for row in table.to_pylist():
                    copy.write_row(list(row.values()))


def into_trino(cursor, tables, folder):
    """Hive has no instants, and few names are legal there, so tables are copied on to memory."""
    cursor.execute("CREATE SCHEMA hive.shop").fetchall()
    for name, table in tables.items():
        (folder / name).mkdir()
        stored, read = [], []
        for index, field in enumerate(table.schema):
            is_instant = "tz=UTC" in str(field.type)
            stored.append(f"c{index} {'timestamp(6)' if is_instant else type_on('trino', field)}")
            cell = f"WITH_TIMEZONE(c{index}, 'UTC')" if is_instant else f"c{index}"
            read.append(f"{cell} AS {quoted(field.name)}")
        numbered = table.rename_columns([f"c{index}" for index in range(table.num_columns)])
        pyarrow.parquet.write_table(numbered, folder / name / "rows.parquet")
        place = f"format = 'PARQUET', external_location = 'file://{folder / name}'"
        for statement in (
            f"CREATE TABLE hive.shop.{name} ({', '.join(stored)}) WITH ({place})",
            f"CREATE TABLE {name} AS SELECT {', '.join(read)} FROM hive.shop.{name}",
        ):
            cursor.execute(statement).fetchall()


def into_snowflake(cursor, tables):
    def literal(cell):
        return "NULL" if cell is None else backslashed(str(cell))

    for name, table in tables.items():
        cursor.execute(_creating("snowflake", name, table))
        rows = (f"({', '.join(map(literal, row.values()))})" for row in table.to_pylist())
        cursor.execute(f"INSERT INTO {name} VALUES {', '.join(rows)}")


def into_chdb(folder, tables):
    import clickhouse_connect

    with closing(clickhouse_connect.get_client(interface="chdb", path=str(folder))) as client:
        for name, table in tables.items():
            # ClickHouse has no time without a zone, so such a column is kept as text.
            for index, field in enumerate(table.schema):
                if field.type == pa.timestamp("us"):
                    table = table.set_column(index, field.name, table[index].cast(pa.string()))
            columns = ", ".join(
                f"{backslashed(field.name, '`')} {_clickhouse_type(table[field.name])}"
                for field in table.schema
            )
            client.command(f"CREATE TABLE {name} ({columns}) ENGINE = MergeTree ORDER BY ()")
            client.insert_arrow(name, table)


def _clickhouse_type(column):
    """As in most tables there, a column that has no empty cell cannot have one."""
    names = {"bool": "Bool", "int16": "UInt8", "int64": "UInt64", "float": "Float32"}
    names |= {"double": "Float64", "string": "String", "date32[day]": "Date"}
    names |= {
        "decimal128(9, 2)": "Decimal(9, 2)",
        "timestamp[us, tz=UTC]": "DateTime('Asia/Tokyo')",
    }
    name = f"Nullable({names[str(column.type)]})" if column.null_count else names[str(column.type)]
    return f"LowCardinality({name})" if "String" in name and len(column.unique()) < 9 else name
