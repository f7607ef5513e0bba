"""Specs that share their files give the very reports that they give alone."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from abtest.cli import together
from abtest.ingest.files import source
from abtest.sharing.reading import SharedReading
from tests.helpers import write

START, USERS = pd.Timestamp("2026-03-02"), 1500
ORDERS = {"table": "events", "where": "kind = 'order'"}
REVENUE = {"type": "mean", "value": "amount", "window": "3d", **ORDERS}
SPECS = {
    "history": {
        "plan": {"start": "2026-03-04", "end": "2026-03-09", "timezone": "UTC"},
        "metrics": {"revenue": REVENUE | {"covariates": "auto", "cap": "p95", "periods": "1d"}},
        "segments": ["users.plan", "device"],
    },
    "funnel": {
        "plan": {"start": "2026-03-02", "units": 300, "min_days": 2},
        "metrics": {
            "buy": {
                "type": "funnel",
                "table": "events",
                "window": "5d",
                "steps": {"saw": "kind = 'view'", "bought": "kind = 'order'"},
            },
            "wait": {"type": "time_to", "window": "4d", **ORDERS},
            "large": {"type": "quantile", "quantile": 0.5, "value": "amount", **ORDERS},
        },
    },
    "trigger": {
        "data": {"trigger": {"table": "events", "where": "kind = 'view'"}, "exclude": "bots"},
        "metrics": {"revenue": REVENUE | {"among": "users.plan = 'pro'"}},
    },
    "open": {"metrics": {"any": {"type": "conversion", "table": "events"}}},
}


@pytest.fixture
def frames():
    random = np.random.default_rng(0)

    def times(count, first, days):
        return START + pd.to_timedelta(random.integers(first * 86400, days * 86400, count), "s")

    seen = pd.DataFrame({"user": random.integers(0, USERS, 4000), "at": times(4000, 0, 10)})
    seen["experiment"] = random.choice([*SPECS, "retired"], len(seen))
    seen["arm"] = np.array(["A", "B"])[(seen.user + (random.random(len(seen)) < 0.002)) % 2]
    seen["device"] = random.choice(["ios", "web"], len(seen))
    seen["staff"] = random.random(len(seen)) < 0.02
    events = pd.DataFrame({"user": random.integers(0, USERS + 99, 30_000)})
    events["at"], events["kind"] = times(30_000, -20, 20), random.choice(["view", "order"], 30_000)
    events["amount"] = random.lognormal(3, 1, len(events)).round(2)
    users = pd.DataFrame({"user": range(USERS), "plan": random.choice(["free", "pro"], USERS)})
    return {"seen": seen, "events": events, "users": users, "bots": users[::40][["user"]]}


@pytest.fixture
def shared(cli, monkeypatch):
    """Runs the folder together and each spec alone. Gives the specs that the copies served."""
    monkeypatch.setattr(together, "SMALL_BYTES", 1000)
    monkeypatch.setattr(source, "LARGE_BYTES", 1000)
    served, measure = [], SharedReading.measure

    def recording(self, loaded, horizon):
        measurements = measure(self, loaded, horizon)
        served.append(loaded.spec.name)
        return measurements

    monkeypatch.setattr(SharedReading, "measure", recording)

    def run(frames, ending="parquet", ids=str):
        for name, frame in frames.items():
            frame = frame.assign(user=[it if isinstance(it, str) else ids(it) for it in frame.user])
            getattr(frame, f"to_{ending}")(f"{name}.{ending}", index=False)
        for name, keys in SPECS.items():
            data = {"path": f"../seen.{ending}", "unit": "user", "variant": "arm", "time": "at"}
            data |= {"where": f"experiment = '{name}' and not staff", **keys.get("data", {})}
            tables = {it: {"path": f"../{it}.{ending}"} for it in ("events", "users", "bots")}
            tables["events"]["time"] = "at"
            spec = keys | {"data": data, "tables": tables, "variants": {"control": "A"}}
            write(f"specs/{name}.yaml", yaml.safe_dump(spec, sort_keys=False))
        cli("run", "specs", "--out", "together")
        for name in SPECS:
            cli("run", f"specs/{name}.yaml", "--out", "alone")
        first, second = (
            {it.name: it.read_bytes() for it in Path(folder).iterdir() if it.is_file()}
            for folder in ("together", "alone")
        )
        assert first == second
        refused = {name.removesuffix(".refused.txt") for name in first if "refused" in name}
        return set(served), refused

    return run


@pytest.mark.parametrize(
    ("ending", "ids"),
    [("parquet", int), ("parquet", "u{}".format), ("csv", "{:032X}ABC".format)],
    ids=["integers", "text", "capitals in a CSV"],
)
def test_reports_are_the_same_bytes(shared, frames, ending, ids):
    assert shared(frames, ending, ids) == (set(SPECS), set())


def test_a_bad_cell_refuses_only_the_specs_that_read_it(shared, frames):
    events = frames["events"]
    events.loc[
        (events["at"] < START - pd.Timedelta(days=5)) & (events.index % 50 == 0), "amount"
    ] = None
    assert shared(frames) == (set(SPECS) - {"history"}, {"history"})


def test_an_experiments_name_in_another_case_refuses_only_that_spec(shared, frames):
    frames["seen"].loc[7, ["experiment", "at"]] = "Open", START
    assert shared(frames) == (set(SPECS) - {"open"}, {"open"})


def test_an_exposure_with_no_id_refuses_only_its_spec(shared, frames):
    seen = frames["seen"].astype({"user": object})
    seen.loc[7, ["experiment", "user", "staff"]] = "open", "", False
    assert shared(frames | {"seen": seen})[1] == {"open"}


def test_ids_written_in_two_ways_are_still_refused(shared, frames):
    events = frames["events"].astype({"user": object})
    events.loc[::3, "user"] = [f"{it}.0" for it in events.user[::3]]
    assert shared(frames | {"events": events}) == (set(), set(SPECS))
