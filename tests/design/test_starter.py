"""A first spec must run, and its guesses must be those that a reader of the file would make."""

import os
from pathlib import Path

import pandas as pd
import pytest
import yaml

import abtest
from abtest.design.starter import write_starter
from tests.helpers import ROOT, write

pytestmark = pytest.mark.usefixtures("folder")

EXPORTS = {
    "a total first": """
        Reporting starts,Campaign name,Campaign Delivery,Results,Reach,Impressions,Amount spent
        2026-03-01,,0,,15200,24100,840.5
        2026-03-01,Story,completed,90,8000,12000,410.25
        2026-03-01,Facts,active,120,8050,12100,430.25
        """,
    "titles and totals": """
        Campaign report
        1 March 2026 - 14 March 2026
        Campaign status,Campaign,Budget,Impr.,Results,Cost
        Enabled,Story,50,"8,000",90,410
        Paused,Facts,60,"8,050",120,430
        Total: Campaigns, --, --,"16,050",210,840
        Total: Account, --, --,"99,000",900,7000
        """,
    "an extra cell": """
        # ----------
        # Free form 1
        # ----------

        Experiment variant,Active users,Results
        ,16000,210,Grand total
        Story,8000,90
        Facts,8050,120
        """,
}


def started(data, *tables, sheet=None):
    path = write_starter(Path(data), Path("experiments"), sheet, list(map(Path, tables)))
    return yaml.safe_load(path.read_text("utf-8")), path


@pytest.mark.parametrize("name", EXPORTS)
def test_exports_of_ad_and_analytics_tools(name):
    result = abtest.run(started(write("d.csv", EXPORTS[name]))[1])
    assert result.units == {"Story": 8000, "Facts": 8050}
    assert list(result.metrics) == ["Results"]


def test_a_sheet_is_asked_for_by_its_option():
    with pd.ExcelWriter("d.xlsx") as book:
        for name, rows in (("March", 4), ("April", 6)):
            frame = pd.DataFrame({"arm": [*"AB"] * rows, "spend": range(2 * rows)})
            frame.to_excel(book, sheet_name=name, index=False)
    with pytest.raises(abtest.AbtestError, match=r"\(March, April\)\. Pick one with --sheet"):
        started("d.xlsx")
    assert abtest.run(started("d.xlsx", sheet="April")[1]).units == {"A": 6, "B": 6}


def test_a_file_on_another_drive(monkeypatch, folder):
    def across_drives(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    monkeypatch.setattr(os.path, "relpath", across_drives)
    spec, _ = started(write("d.csv", "arm,x\nA,1\nB,2\nA,3\nB,5\n"))
    assert spec["data"]["path"] == (folder / "d.csv").resolve().as_posix()


def test_a_table_with_a_history():
    shop = ROOT / "experiments/shop/data"
    spec, path = started(shop / "exposures.csv", shop / "orders.csv")
    assert spec["tables"]["orders"].items() >= {"unit": "buyer_id", "time": "ordered_at"}.items()
    revenue = {"type": "mean", "table": "orders", "window": "7d", "value": "amount"}
    assert (spec["metrics"]["orders_amount"], spec["covariates"]) == (revenue, "auto")
    assert list(abtest.run(path).metrics) == ["load_ms", "any_orders", "orders_amount"]


@pytest.fixture
def exposures(folder):
    frame = pd.DataFrame({"user_id": range(100), "arm": [*"AB"] * 50, "at": "2026-03-01 09:00:05"})
    frame.to_csv("seen.csv", index=False)
    return frame


def test_events_and_users(exposures):
    events = pd.DataFrame({"event_id": range(60), "customer": [*range(59), None]})
    events = events.assign(at="2026-03-01 10:00:07", event=["view", "View", "refund"] * 20)
    later = [events[:30].assign(at=f"2026-03-0{day} 10:00:07") for day in (2, 3, 4)]
    pd.concat([events, *later]).to_parquet("data.parquet", index=False)
    exposures[["user_id"]].assign(plan=["pro"] * 40 + ["free"] * 60).to_csv(
        "users.csv", index=False
    )
    spec, path = started("seen.csv", "data.parquet", "users.csv")
    assert spec["tables"]["data_2"]["unit"] == "customer" and "covariates" not in spec
    assert "# segments: [users.plan]" in path.read_text("utf-8")
    metrics = abtest.run(path, as_of="2026-03-04").metrics
    assert (metrics["refund"].better, metrics["refund"].groups["A"].value) == ("lower", 0.2)
    assert metrics["view"].groups["B"].value == 0.4


@pytest.mark.usefixtures("exposures")
def test_a_table_that_shares_no_unit():
    with pytest.raises(
        abtest.AbtestError, match=r'o\.csv: has no column with the ids in "user_id"'
    ):
        started("seen.csv", write("o.csv", "order_id,amount\no1,5\no2,6\n"))
