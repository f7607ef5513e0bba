"""A file as people save it gives the numbers of a clean one."""

import gzip
import json
import zipfile
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import abtest
from tests.helpers import write
from tests.ingest.samples import HEADER, ROWS, as_csv, assert_right, saved, spec, with_column

pytestmark = pytest.mark.usefixtures("folder")

FRAME = pd.DataFrame(ROWS, columns=HEADER).astype(
    {"id": int, "day": "datetime64[us]", "paid": int, "amount": float}
)
TEXTS = {
    **{f"separator {it!r}": as_csv(delimiter=it) for it in ",;\t|"},
    **{f"line end {it!r}": as_csv(lineterminator=it) for it in ("\r\n", "\r")},
    "all quoted": as_csv(quoting=1),
    "padded": as_csv().replace(",", ", "),
    "title rows": "Weekly export\nMarch, all shops\n\n" + as_csv(),
    "empty rows": as_csv([ROWS[0], [], [""] * 5, *ROWS[1:], []]),
    "totals row": as_csv([*ROWS, ["Total", "", "", "2", "1251.75"]]),
    "header twice": as_csv([*ROWS[:2], HEADER, *ROWS[2:]]),
    "header spelling": as_csv(header=["ID", " Arm ", "Day", "PAID", "Amount"]),
    "label spelling": as_csv(with_column("arm", "KÜCHE", "B ", "Ku\u0308che", " B")),
    "ids are exact": as_csv(with_column("id", "7", "07", "a", "A")),
    "words": as_csv(with_column("paid", "Yes", "no", "FALSE", "true")),
    "decimal comma": as_csv(with_column("amount", "1.234,5", "0,25", "-3", "20"), delimiter=";"),
    "dollars": as_csv(with_column("amount", "$1,234.50", "$0.25", "($3.00)", "$20.00")),
    "euros": as_csv(with_column("amount", "1\u00a0234,50 €", "0,25 €", "−3,00 €", "20,00 €")),
    "percent": as_csv(with_column("amount", "123450%", "25%", "-300%", "2000%")),
    "day first": as_csv(with_column("day", "13/03/2026", "2/3/2026", "02/03/2026", "14/03/2026")),
    "month first": as_csv(with_column("day", *["3/2/26 9:05 AM"] * 3, "3/14/26 11:30 PM")),
    "month names": as_csv(with_column("day", "13 Mar 2026", *["March 14, 2026"] * 3)),
    "offsets": as_csv(with_column("day", *["2026-03-15T01:00:00+02:00"] * 4)),
    "zone names": as_csv(with_column("day", *["2026-03-13 18:00:00 PDT"] * 4)),
    "date and hour": as_csv(with_column("day", *["2026031423"] * 4)),
    "inch marks": as_csv(delimiter="\t")
    .replace("\n", '\t"9 inch\n', 3)
    .replace("-3", "-3\t")
    .replace("\t20\n", "\t20\t\n"),
    "unix time": as_csv(with_column("day", *["1773489600"] * 4)),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text(form):
    assert_right(spec(saved(TEXTS[form])))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding):
    assert_right(spec(saved(as_csv(), encoding=encoding)))


def test_other_formats():
    FRAME.to_parquet("d.parquet")
    FRAME.to_excel("d.xlsx", index=False, startrow=2, startcol=1)
    FRAME.to_json("d.jsonl", orient="records", lines=True, date_format="iso")
    write("d.json", json.dumps({"rows": [dict(zip(HEADER, it, strict=True)) for it in ROWS]}))
    write("d.csv.gz", gzip.compress(as_csv().encode()))
    with zipfile.ZipFile("d.zip", "w") as archive:
        archive.writestr("export/d.csv", as_csv())
        archive.writestr("__MACOSX/export/._d.csv", "")
    for ending in ("parquet", "xlsx", "jsonl", "json", "csv.gz", "zip"):
        assert_right(spec(f"d.{ending}"))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_frames(convert):
    assert_right(spec("unread.csv"), convert(FRAME))


def test_files_are_matched_by_column_name_and_folders_replace_no_column():
    saved(as_csv(ROWS[:2]), "arm=x/1.csv")
    saved(as_csv([row[::-1] for row in ROWS[2:]], HEADER[::-1], delimiter=";"), "arm=x/2.csv")
    assert_right(spec("*/*.csv"))
    assert_right(spec(["arm=x/1.csv", "arm=x/2.csv"]))


def test_parquet_files_of_whole_and_decimal_numbers():
    FRAME[2:].astype({"amount": int}).to_parquet("1.parquet")
    FRAME[:2].to_parquet("2.parquet")
    assert_right(spec("*.parquet"))


def test_brackets_in_a_name_are_no_glob():
    saved(as_csv(ROWS[:2]), "d1.csv")
    assert_right(spec(saved(as_csv(), "d[1].csv")))


def test_a_file_or_sheet_per_variant():
    with pd.ExcelWriter("d.xlsx") as book:
        for index, rows in enumerate((FRAME[::2], FRAME[1::2])):
            rows.drop(columns="arm").to_excel(book, sheet_name=f"s{index}", index=False)
            rows.drop(columns="arm").to_csv(f"{index}.csv", index=False)
    by_file = spec({"Küche": "0.csv", "B": "1.csv"})
    for mapped in (by_file, spec("d.xlsx", sheet={"Küche": "s0", "B": "s1"})):
        del mapped["data"]["variant"]
        assert_right(mapped)


def test_na_is_empty_among_numbers_and_a_country_among_text():
    text = "id,arm,day,paid,amount,country\n" + "".join(
        f"{it},{'Küche' if it % 2 else 'B'},2026-03-01,1,{'NA' if it < 10 else 6},NA\n"
        for it in range(30)
    )
    for missing, mean in (("zero", 4), ("drop", 6)):
        result = abtest.run(spec(saved(text), {"missing": missing}) | {"segments": "country"})
        assert result.metrics["amount"].segments["country"]["NA"].groups["B"].value == mean


@pytest.mark.parametrize(
    ("cells", "where"),
    [("FFFFM", "code = 'F'"), (["7", "8", "9", "1A", "NA"], "code is not null")],
)
def test_codes_are_not_taken_for_answers_or_numbers(cells, where):
    rows = [[*row, cell] for row, cell in zip([*ROWS, ROWS[0]], cells, strict=True)]
    assert_right(spec(saved(as_csv(rows, [*HEADER, "code"])), where=where))


def test_empty_files_among_others():
    saved(as_csv(), "d/1.csv"), saved("", "d/2.csv"), saved("{} done", "d/_committed_1")
    assert_right(spec("d"))


def test_fields_of_a_parquet_struct():
    pl.from_pandas(FRAME).with_columns(order=pl.struct("amount")).write_parquet("d.parquet")
    assert_right(spec("d.parquet", {"value": "order.amount"}, where="date(day) > '2026-01-01'"))


def test_a_rare_decimal_in_a_column_of_objects_is_not_rounded():
    frame = pd.concat([FRAME] * 10_000).assign(id=range(40_000))
    frame["amount"] = [Decimal("1.49") if it == 20_003 else Decimal(0) for it in range(40_000)]
    found = abtest.run(spec("unread.csv"), frame).metrics["amount"].groups["B"].value
    assert found == pytest.approx(1.49 / 20_000)


@pytest.mark.parametrize(
    "cells",
    [
        "13/03/2026|2/3/26|2 Mar 2026|2026-03-14",
        "3/13/26 9:05|3/2/2026 0:00|3/2/26|3/14/26 11:59 PM",
        "3/13/2026 12:05:01 AM|3/2/2026 1:00:00 PM|3/2/2026 13:00|3/14/2026 12:30:00 AM",
        "13.03.2026 09:05|02.03.26 09:05|02.03.2026|15.03.2026 00:30 +02:00",
    ],
)
def test_the_first_cells_form_of_date_is_not_forced_on_the_others(cells):
    found = spec(saved(as_csv(with_column("day", *cells.split("|")))))
    assert_right(found)
    timeline = abtest.run(found).metrics["paid"].comparisons["B"].timeline
    assert [it.day for it in timeline] == ["2026-03-02", "2026-03-13", "2026-03-14"]
