import os
import subprocess
import sys
from importlib.resources import files

from tests.helpers import write

SCRIPT = """
from datetime import datetime
from zoneinfo import ZoneInfo

import abtest

result = abtest.run("test.yaml", as_of="2026-03-05")
print(result.units["A"], result.units["B"], datetime.now(ZoneInfo("Asia/Tokyo")).utcoffset())
"""


def test_the_library_ignores_the_systems_zones_and_leaves_them_to_its_caller(folder):
    write("zones/Asia/Tokyo", (files("tzdata") / "zoneinfo/UTC").read_bytes())
    # The first time is inside the plan in the real Tokyo, and before it in the system's.
    times = ["2026-03-01T20:00:00Z", "2026-03-02T12:00:00Z"]
    rows = [f"{unit},{'AB'[unit % 2]},{unit % 7},{times[unit // 20]}" for unit in range(40)]
    write("d.csv", "\n".join(["id,arm,x,seen", *rows]))
    write(
        "test.yaml",
        "data: {path: d.csv, variant: arm, time: seen, unit: id}\n"
        "variants: {control: A}\n"
        "metrics: {x: {type: mean}}\n"
        "plan: {start: 2026-03-02, end: 2026-03-04, timezone: Asia/Tokyo}\n",
    )
    environment = os.environ | {"PYTHONTZPATH": str(folder / "zones")}
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True)
    assert printed.split() == ["20", "20", "0:00:00"]
