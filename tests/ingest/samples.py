import csv
import io

import abtest
from tests.helpers import write

HEADER = ["id", "arm", "day", "paid", "amount"]
ROWS = [
    ["1", "Küche", "2026-03-13", "1", "1234.5"],
    ["2", "B", "2026-03-02", "0", "0.25"],
    ["3", "Küche", "2026-03-02", "0", "-3"],
    ["4", "B", "2026-03-14", "1", "20"],
]


def as_csv(rows=ROWS, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return text.getvalue()


def with_column(name, *cells):
    at = HEADER.index(name)
    return [[*row[:at], cell, *row[at + 1 :]] for row, cell in zip(ROWS, cells, strict=True)]


def spec(path, amount=None, **data):
    return {
        "data": {"path": path, "unit": "id", "variant": "arm", "time": "day", **data},
        "variants": {"control": "Küche"},
        "metrics": {"paid": {"type": "conversion"}, "amount": {"type": "mean", **(amount or {})}},
    }


def saved(text, name="d.csv", encoding="utf-8"):
    return write(name, text.encode(encoding)).as_posix()


def assert_right(spec, frame=None):
    result = abtest.run(spec, frame)
    found = {name: [it.value for it in m.groups.values()] for name, m in result.metrics.items()}
    assert found == {"paid": [0.5, 0.5], "amount": [615.75, 10.125]}
    assert (result.units, result.as_of) == ({"Küche": 2, "B": 2}, "2026-03-14")
