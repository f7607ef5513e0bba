"""Whole files and folders as jobs, scripts and other tools leave them."""

import json
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import abtest
from abtest.engines.connect import connect
from abtest.spec.loader import load
from tests.helpers import refusal, run_frame, write
from tests.ingest.samples import HEADER, ROWS, as_csv, assert_right, saved, spec, with_column

pytestmark = pytest.mark.usefixtures("folder")

MEAN = {"x": {"type": "mean"}}


def rows_read(path, **data):
    return sum(run_frame(None, MEAN, {"path": path, **data}).units.values())


def noted(rows, notes):
    lines = (f"u{row},{'AB'[row % 2]},{row % 7},{notes.get(row, 'tv')}\n" for row in range(rows))
    return saved("id,arm,x,note\n" + "".join(lines))


@pytest.mark.parametrize(("rows", "first"), [(1000, 50), (60_000, 30_000)])
@pytest.mark.parametrize("apart", [1, 3, 800])
def test_stray_quotes_swallow_no_rows(rows, first, apart):
    with pytest.raises(abtest.AbtestError, match=f"line {first + 2}: has a quote that is closed"):
        rows_read(noted(rows, {first: '"tv', first + apart: '55"'}))


@pytest.mark.parametrize("rows", [1000, 60_000])
@pytest.mark.parametrize(
    "note",
    ['"Hello,\nsee you, Ann, Bo, Cy"', '"sizes\nS,M,L,XL"', '"a\n\nb\nc\nd\ne\nf"', '55" tv'],
)
def test_real_quotes_are_read(rows, note):
    assert rows_read(noted(rows, {rows // 2: note})) == rows


@pytest.mark.parametrize(
    "name",
    [
        "_temporary/0/part-1.csv",
        ".spark-staging-1/part-1.csv",
        "_spark_metadata/0",
        "part-1.csv._COPYING_",
        "part-1.csv.tmp",
        "README",
        "README.txt",
        "about.md",
        "~$book.xlsx",
        "old\\~$book.xlsx",
    ],
)
def test_what_lies_beside_the_data(name):
    saved(as_csv(), "d/part-0.csv"), saved(as_csv(), f"d/{name}")
    assert_right(spec("d"))
    assert_right(spec("d\\**\\*"))


def test_a_folder_that_the_spec_names_is_read():
    saved(as_csv(), "_tmp/_2026.csv")
    assert_right(spec("./_tmp"))


@pytest.mark.parametrize("start", ["", "\ufeff", "Weekly export\nWeek {}\n\n", "Export {},,,,\n"])
@pytest.mark.parametrize("quoting", [0, 1])
def test_files_joined_end_to_end(start, quoting):
    reordered = as_csv([row[::-1] for row in ROWS[2:]], [it.title() for it in HEADER[::-1]])
    first = start.format(1) + as_csv(ROWS[:2], quoting=quoting) + start.format(2)
    assert_right(spec(saved(first + as_csv(ROWS[2:], quoting=quoting))))
    assert_right(spec(saved(first + reordered)))


@pytest.mark.parametrize("header", ["\ufeffid,arm,x", '\ufeff"id","arm","x"', "Arm,ID,X"])
def test_large_files_joined_end_to_end(header):
    second = "{1},{0},2\n" if header[0] == "A" else "{0},{1},2\n"
    text = "id,arm,x\n" + "".join(f"{row},{'AB'[row % 2]},1\n" for row in range(20_000))
    text += f"{header}\n" + "".join(second.format(-row, "AB"[row % 2]) for row in range(1, 20_001))
    assert run_frame(None, MEAN, {"path": saved(text)}).metrics["x"].groups["A"].value == 1.5


def test_json_lists_joined_end_to_end():
    rows = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    assert_right(spec(saved(f"{json.dumps(rows[:2])}\ufeff{json.dumps(rows[2:])}", "d.json")))


def test_a_column_may_be_repeated_only_with_the_same_cells():
    assert_right(spec(saved(as_csv([[*row, row[1]] for row in ROWS], [*HEADER, "arm"]))))
    differing = saved(as_csv([[*row, "B"] for row in ROWS], [*HEADER, "arm"]))
    assert "more than one column" in refusal(spec(differing))


@pytest.mark.parametrize(
    ("name", "text"), [("d.csv", as_csv([])), ("d.json", "[]"), ("d.jsonl", "")]
)
def test_a_table_with_no_rows_opens(name, text):
    whole = spec(saved(as_csv(), "seen.csv"), {"table": "orders"})
    with connect(load(whole | {"tables": {"orders": {"path": saved(text, name)}}})) as engine:
        relation = engine.relations["orders"]
        assert {column.name for column in relation.columns} >= {"id", "amount"}
        assert engine.fetch(f"SELECT * FROM {relation.sql}") == []


def save_workbook(rows, cached=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("d.xlsx")
    if cached is not None:
        with zipfile.ZipFile("d.xlsx") as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile("d.xlsx", "w") as archive:
            for name, content in members.items():
                archive.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>%s</v>" % cached, content))


@pytest.mark.parametrize("cached", [None, b"0"])
def test_a_formula_that_was_never_computed(cached):
    save_workbook([HEADER, *with_column("amount", 1234.5, 0.25, -3, "=4*5")], cached)
    message = refusal(spec("d.xlsx", {"missing": "zero"}))
    assert 'row 5: column "amount" has a formula that was never computed' in message


def test_formulas_that_were_computed_or_are_not_used():
    save_workbook([HEADER, *with_column("amount", 1234.5, 0.25, -3, "=4*5")], b"20")
    assert_right(spec("d.xlsx"))
    total = ["Total", None, None, None, "=SUM(E2:E5)"]
    save_workbook([[*HEADER, "twice"], *([*row, "=E2*2"] for row in ROWS), total])
    assert_right(spec("d.xlsx"))


def orders(rows):
    random = np.random.default_rng(3)
    at = pd.Timestamp("2026-03-01") + pd.to_timedelta(random.integers(0, 14 * 86400, rows), "s")
    columns = {"user": random.integers(0, rows, rows), "arm": random.choice([*"AB"], rows)}
    return pd.DataFrame(columns | {"at": at, "x": random.integers(1, 90, rows)})


def save_all(ending, *frames):
    for index, frame in enumerate(frames):
        save = frame.to_csv if ending == "csv" else frame.to_parquet
        save(f"orders_{index}.{ending}", index=False)
    return f"orders_*.{ending}"


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize(("rows", "order"), [(400, "user"), (300_000, "user"), (300_000, "at")])
def test_exports_that_overlap_by_a_day(ending, rows, order):
    frame = orders(rows).sort_values(order)
    day = frame["at"].dt.day
    with pytest.raises(abtest.AbtestError, match=r"orders_0\.\w+ and orders_1\.\w+ overlap"):
        rows_read(save_all(ending, frame[day <= 8], frame[day >= 8]))
    assert rows_read(save_all(ending, frame[day < 8], frame[day >= 8])) == rows


def test_a_large_copy_among_shards():
    frame = orders(300_000)
    assert rows_read(save_all("parquet", frame[::2], frame[1::2])) == 300_000
    with pytest.raises(abtest.AbtestError, match=r"orders_0\.parquet and orders_2\.parquet"):
        rows_read(save_all("parquet", frame[::2], frame[1::2], frame[::2]))


def test_a_copy_and_an_overlap_inside_one_file():
    frame = orders(400).drop(columns="at")
    with pytest.raises(abtest.AbtestError, match="overlap"):
        rows_read(save_all("csv", frame, frame))
    saved(orders(400)[:300].to_csv(index=False) + orders(400)[200:].to_csv(index=False))
    with pytest.raises(abtest.AbtestError, match=r"d\.csv and d\.csv from line 302 overlap"):
        rows_read("d.csv")


def test_equal_rows_that_are_no_overlap():
    frame = orders(4000)
    retried = pd.concat([frame, frame[:200]]).sample(frac=1, random_state=1)
    assert rows_read(save_all("csv", retried[:2100], retried[2100:])) == 4200
    coarse = frame[["arm", "x"]]
    assert rows_read(save_all("csv", coarse[:2000], coarse[2000:])) == 4000
    visits = frame.assign(at=frame["at"].dt.date, user=frame.user % 300, arm=frame.user % 2, x=1)
    visits["arm"] = visits.arm.map({0: "A", 1: "B"})
    web, app = visits[:2000].drop_duplicates(), visits[2000:].drop_duplicates()
    assert rows_read(save_all("csv", web, app)) == len(web) + len(app)


@pytest.mark.parametrize("nested", [True, False])
def test_keys_that_vary_do_not_each_become_a_column(nested):
    extras = ({f"k{row}": 1} for row in range(5000))
    rows = [
        {"arm": "AB"[row % 2], "x": row, **({"seen": extra} if nested else extra)}
        for row, extra in enumerate(extras)
    ]
    write("d.jsonl", "\n".join(map(json.dumps, rows)))
    rare = "seen.k7" if nested else "k7"
    whole = {"data": {"path": "d.jsonl", "variant": "arm", "where": f"{rare} is null"}}
    whole |= {"variants": {"control": "A"}, "metrics": MEAN}
    with connect(load(whole)) as engine:
        assert [column.name for column in engine.relations["data"].columns] == ["arm", "x", rare]
    assert abtest.run(whole).units == {"A": 2500, "B": 2499}


def test_a_line_past_the_limit():
    Path("d.csv").write_text(as_csv() + "x" * 17 * 10**6)
    assert "a line of over 16 MB, the limit" in refusal(spec("d.csv"))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-16", "utf-8", "cp1252"])
def test_a_late_accent_in_a_large_file(encoding):
    text = "arm,x\n" + "A,1\nB,2\n" * 60_000 + "Küche,3\n" * 2000
    assert run_frame(None, MEAN, {"path": saved(text, encoding=encoding)}).units["Küche"] == 2000


def test_a_large_list_on_one_line():
    rows = [{"arm": "AB"[row % 2], "x": row % 5} for row in range(20_000)]
    assert rows_read(saved(json.dumps(rows), "d.json")) == 20_000
    rows[9000]["x"] = "1_2"
    with pytest.raises(abtest.AbtestError, match="1_2"):
        rows_read(saved(json.dumps(rows), "d.json"))
