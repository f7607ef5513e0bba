import zipfile

import openpyxl
import pytest

from abtest.engines.connect import connect
from abtest.errors import AbtestError
from abtest.spec.loader import load
from tests.helpers import refusal, write
from tests.ingest.samples import HEADER, ROWS, as_csv, assert_right, saved, spec, with_column

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("amount", "1|2|lots|4", 'd.csv, line 4: "lots" in column "amount" is not a finite number'),
        ("amount", "1|inf|3|4", 'd.csv, line 3: "inf" in column "amount"'),
        ("amount", "1|||4", 'column "amount" is empty in 2 rows'),
        ("amount", "$1|€2|$3|$4", "mixes currencies"),
        ("amount", "1,234|2,345|3,456|4,567", "set `decimal`"),
        ("paid", "0|1|2|0", "write paid > 0"),
        ("id", "1| |3|4", 'line 3: "id" is empty'),
        ("arm", "Küche|B||B", 'line 4: "arm" is empty'),
        ("arm", "Kuche|B|Kuche|B", 'Did you mean "Kuche"?'),
        ("day", "01/02/2026|03/04/2026|03/04/2026|03/04/2026", "day-first or month-first"),
        ("day", "2026-03-01|2026-02-30|2026-03-01|2026-03-01", '"2026-02-30" in column "day"'),
    ],
)
def test_cells(column, cells, message):
    assert message in refusal(spec(saved(as_csv(with_column(column, *cells.split("|"))))))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("d.csv", "", "has no rows"),
        ("d.csv", as_csv([]), "a header but no rows"),
        ("d.csv", as_csv()[:-12], "line 5: has 3 cells"),
        ("d.csv", as_csv().replace("0.25", '"0.25'), "line 3: has a quote that is not closed"),
        ("d.csv", as_csv().replace("amount", "amout"), 'Did you mean "amout"?'),
        ("d.jsonl", '{"id": 1}\n{"id": ', "line 2: is not valid JSON"),
        ("d.parquet", as_csv(), "cannot be read"),
        ("d.xlsx", as_csv(), "cannot be opened as a workbook"),
        ("d.csv.gz", as_csv(), "cannot be unpacked"),
    ],
)
def test_files(name, text, message):
    assert message in refusal(spec(saved(text, name)))


def test_the_named_keys_settle_what_is_ambiguous():
    path = saved(
        as_csv(with_column("day", *["14/03/26"] * 4)).replace("Küche", "Кухня"), "d.csv", "cp1251"
    )
    russian = spec(path) | {"variants": {"control": "Кухня"}}
    assert "set `encoding`" in refusal(russian)
    assert_right(spec(saved(as_csv(with_column("day", *["26-14-03"] * 4))), date_format="%y-%d-%m"))


def test_a_label_outside_the_split():
    outside = spec(saved(as_csv())) | {"variants": {"control": "B", "split": {"B": 1, "C": 1}}}
    assert 'the label "Küche" (2 rows), which is not in the split' in refusal(outside)


def test_a_workbooks_error_cell_is_not_empty():
    book = openpyxl.Workbook()
    for row in [HEADER, *with_column("amount", 1, "#DIV/0!", 3, 4)]:
        book.active.append(row)
    book.save("d.xlsx")
    assert 'row 3: "#DIV/0!"' in refusal(spec("d.xlsx", {"missing": "zero"}))


def test_limits(monkeypatch):
    many = [[str(it), f"v{it}", *ROWS[0][2:]] for it in range(200)]
    assert "over 50 labels" in refusal(spec(saved(as_csv(many))))
    few = spec(saved(as_csv([[row[0], ROWS[int(row[0]) % 2][1], *row[2:]] for row in many])))
    assert "over 100 categories" in refusal(few | {"metrics": {"id": {"type": "category"}}})
    monkeypatch.setattr("abtest.ingest.files.locate.MOST_UNPACKED_BYTES", 100)
    with zipfile.ZipFile("d.zip", "w") as archive:
        archive.writestr("d.csv", as_csv(many))
    assert "the limit" in refusal(spec("d.zip"))


@pytest.mark.parametrize(
    "statement",
    ["from read_text('other.txt')", "copy (select 1) to 'out.csv'", "set enable_external_access=1"],
)
@pytest.mark.parametrize("rows", [ROWS, ROWS * 3000], ids=["copied", "in place"])
def test_the_engine_reads_only_the_named_files_and_writes_none(statement, rows, folder):
    write("other.txt", "private")
    with connect(load(spec(saved(as_csv(rows))))) as engine, pytest.raises(AbtestError):
        engine.fetch(statement)
    assert sorted(it.name for it in folder.iterdir()) == ["d.csv", "other.txt"]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("day >= '03/03/2026'", "stands where a time belongs"),
        ("amount > '1,000'", "stands where a number belongs"),
        ("0 < amount < 30", "compares a comparison"),
    ],
)
def test_a_comparison_that_would_mislead(where, message):
    assert message in refusal(spec(saved(as_csv()), where=where))


@pytest.mark.parametrize(
    ("column", "usual", "late", "message"),
    [
        ("amount", "12", "1,125", "set `decimal`"),
        ("amount", "$12", "€12", "mixes currencies"),
        ("day", "2026-03-01", "03/11/2026", "date_format"),
        ("day", "2026-03-01", "2026-07-14 03:30:00 BST", "is not a date or time"),
    ],
)
def test_what_turns_up_after_the_first_rows(column, usual, late, message):
    rows = [[str(it), *with_column(column, *[usual] * 4)[it % 4][1:]] for it in range(700)]
    rows[600][HEADER.index(column)] = late
    assert message in refusal(spec(saved(as_csv(rows, delimiter="\t"))))


def test_a_point_is_unclear_beside_decimal_commas():
    rows = [[*row, "3,5"] for row in with_column("amount", "1.200", "950", "3", "4")]
    assert "set `decimal`" in refusal(spec(saved(as_csv(rows, [*HEADER, "x"], delimiter="\t"))))
