"""Large files are read in place, and often in one pass. Both must give what a data frame gives."""

import csv
import json
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import pytest

import abtest
from abtest.engines import embedded
from abtest.measure.measurements import Horizon
from abtest.runner import statements
from abtest.spec.loader import load
from tests.helpers import differences, findings, refusal, run_frame

ROWS = 90_000


def spec(path, **data):
    return {
        "data": {"path": path, "unit": "id", "variant": "arm", **data},
        "variants": {"control": "A"},
        "metrics": {
            "won": {"type": "conversion"},
            "x": {"type": "mean", "covariates": "before", "missing": "drop", "per_unit": "sum"},
            "rate": {"type": "ratio", "numerator": "won", "denominator": "before + 9"},
        },
        "segments": ["os"],
    }


@pytest.fixture
def frame(folder):
    random = np.random.default_rng(5)
    frame = pd.DataFrame({"id": np.arange(ROWS), "arm": random.choice(["A", "B"], ROWS)})
    frame["os"], frame["won"] = random.choice(["ios", "web"], ROWS), random.integers(0, 2, ROWS)
    frame["before"] = random.normal(size=ROWS)
    frame["x"] = frame.before + random.normal(size=ROWS)
    frame["day"] = pd.Timestamp("2026-03-01") + pd.to_timedelta(frame.id // 20_000, "D")
    return frame


def saved(frame, ending):
    path = f"units.{ending}"
    if ending == "csv":
        frame.to_csv(path, index=False, quoting=csv.QUOTE_NONNUMERIC)
    elif ending == "jsonl":
        frame.to_json(path, orient="records", lines=True, date_format="iso", double_precision=15)
    else:
        frame.to_parquet(path)
    return path


def assert_same(path, frame, **data):
    found, expected = (findings(abtest.run(spec(path, **data), it)) for it in (None, frame))
    found["left_out"] = [it for it in found["left_out"] if "totals" not in it["step"]]
    assert differences(found, expected, 1e-7) == []


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("data", [{}, {"time": "day"}])
def test_a_plain_file_is_summed_in_one_pass(frame, ending, data):
    sent = statements(load(spec(saved(frame, ending), **data)), Horizon())
    assert sum("GROUP BY" in it and "abtest_first_rows" not in it for it in sent) == 1
    assert_same(f"units.{ending}", frame, **data)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_filtered_file(frame, ending):
    assert_same(saved(frame, ending), frame, where="before < 1", time="day")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("id", 7),
        ("arm", "C"),
        ("arm", " b"),
        ("os", "tv"),
        ("os", " ios"),
        ("before", None),
        ("x", None),
    ],
)
def test_a_surprise_after_the_first_rows(frame, ending, column, value):
    frame.loc[60_000, column] = value
    found = spec(saved(frame, ending))
    if column == "before":
        assert 'column "before" is empty in 1 row' in refusal(found)
    else:
        assert_same(f"units.{ending}", frame)


def test_decimals_that_start_late_are_not_rounded(frame):
    frame["x"] = [*range(60_000), *[0.25] * (ROWS - 60_000)]
    frame.astype({"x": object}).assign(x=[f"{it:g}" for it in frame.x]).to_csv("a.csv", index=False)
    assert_same("a.csv", frame)


@pytest.mark.parametrize(("cell", "number"), [("$1,234.50", 1234.5), ("NA", None), ("NaN", None)])
def test_a_decorated_or_empty_number_in_the_middle(frame, cell, number):
    spelt = frame.astype({"x": object})
    spelt.loc[60_000, "x"], frame.loc[60_000, "x"] = cell, number
    assert_same(saved(spelt, "csv"), frame)


@pytest.mark.parametrize("cell", ["twelve", "inf"])
def test_a_bad_number_in_the_middle_is_named(frame, cell):
    frame = frame.astype({"x": object})
    frame.loc[60_000, "x"] = cell
    assert f'row 60,001 of the data: "{cell}" in column "x"' in refusal(spec(saved(frame, "csv")))


def test_a_cut_off_line_in_the_middle_is_named(frame, folder):
    lines = (folder / saved(frame, "csv")).read_text().splitlines()
    lines[60_000] = '59999,"A"'
    (folder / "units.csv").write_text("\n".join(lines))
    assert "units.csv, line 60001: has 2 cells" in refusal(spec("units.csv"))


def test_quoted_cells_across_the_readers_buffers(frame):
    frame["note"] = 'a "long",\nremark ' * 25
    assert_same(saved(frame, "csv"), frame)


@pytest.mark.parametrize(
    "line", ["Total,A,,9,9,9,", "id,arm,os,won,before,x,day", ",,,,,,", " , , , , , , "]
)
def test_a_row_in_the_middle_that_is_no_data(frame, folder, line):
    lines = frame.to_csv(index=False).splitlines()
    (folder / "units.csv").write_text("\n".join([*lines[:60_000], line, *lines[60_000:]]))
    assert_same("units.csv", frame)


def test_a_first_accent_that_comes_late(frame):
    frame.loc[60_000:60_050, "os"] = "télé"
    frame.to_csv("units.csv", index=False, encoding="cp1252")
    assert_same("units.csv", frame)


def test_rows_whose_used_cells_are_all_empty_still_count(folder):
    (folder / "a.csv").write_text("x,note\n" + "5,someone\n,someone\n" * 20_000)
    metrics = {"x": {"type": "mean", "missing": "zero", "target": 1}}
    result = abtest.run({"data": {"path": "a.csv"}, "metrics": metrics})
    assert result.metrics["x"].groups["all"].value == 2.5


@pytest.mark.parametrize("column", ["os", "search"])
def test_quotes_late_in_a_tsv_that_has_no_quoting_swallow_no_rows(frame, column):
    frame["search"] = "shoes"
    frame.loc[60_000, column], frame.loc[60_100, column] = '"wide', '27"'
    frame.to_csv("units.tsv", sep="\t", index=False, quoting=csv.QUOTE_NONE, quotechar=None)
    assert_same("units.tsv", frame)


@pytest.mark.parametrize("column", ["os", "search"])
@pytest.mark.parametrize("cell", ['say "hi"', "two\nlines", "a\ttab"])
def test_a_late_quoted_cell_in_a_tsv(frame, column, cell):
    frame["search"] = "shoes"
    frame.loc[60_000:60_020, column] = cell
    frame.to_csv("units.tsv", sep="\t", index=False)
    assert_same("units.tsv", frame)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("repeats", [0, 1])
def test_ids_that_share_fingerprints_hide_no_repeat_and_make_none(frame, ending, repeats):
    frame["id"] = [f"visitor{it % 10}_{it // 10:07}" for it in frame.id]
    assert duckdb.sql("SELECT COUNT(DISTINCT HASH(id)) FROM frame").fetchall()[0][0] < ROWS - 100
    frame = pd.concat([frame, frame[70_000 : 70_000 + repeats]])
    assert sum(abtest.run(spec(saved(frame, ending))).units.values()) == ROWS


def test_data_larger_than_memory_spills_to_the_temporary_folder(frame, folder, monkeypatch):
    frame = pd.concat([frame] * 6).assign(id=lambda it: [f"{i:060}" for i in range(len(it))])
    planned = spec(saved(frame, "csv"), time="day") | {"plan": {"start": "2026-03-01"}}
    expected, spilled, keep = findings(abtest.run(planned)), [], embedded.Embedded.keep

    def watched(engine, name, query):
        kept = keep(engine, name, query)
        spilled.extend(engine.fetch("SELECT path FROM duckdb_temporary_files()"))
        return kept

    monkeypatch.setattr(embedded.Embedded, "keep", watched)
    monkeypatch.setattr(
        embedded,
        "locked_database",
        partial(embedded.locked_database, memory_limit="70MB", threads=1),
    )
    assert findings(abtest.run(planned)) == expected
    assert spilled and [it.name for it in folder.iterdir()] == ["units.csv"]


def test_json_that_must_be_tidied_late_keeps_its_columns_apart(folder):
    rows = [{"arm": "AB"[it % 2], "note": "hi", "цена": 100, "вес": 2} for it in range(60_000)]
    rows[50_000]["note"] = "half an emoji: \ud83d"
    (folder / "d.jsonl").write_text("\n".join(map(json.dumps, rows)))
    result = run_frame(None, {"цена": {"type": "mean"}}, {"path": "d.jsonl"})
    assert result.metrics["цена"].groups["A"].value == 100


@pytest.mark.parametrize("rows", [200, 20_000])
@pytest.mark.parametrize(("title", "footer"), [("", "(200 rows)\n"), ("Export\n", "")])
def test_a_title_or_footer_does_not_make_a_tsvs_quotes_count(folder, rows, title, footer):
    notes = {50: '"Big screen', 100: 'TV 55"'}
    lines = "".join(f"{'AB'[it % 2]}\t1\t{notes.get(it, 'x')}\n" for it in range(rows))
    (folder / "d.tsv").write_text(f"{title}arm\twon\tnote\n{lines}{footer}")
    result = run_frame(None, {"won": {"type": "conversion"}}, {"path": "d.tsv"})
    assert sum(result.units.values()) == rows
