import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.cli.test_run import spec
from tests.helpers import COMMAND

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or os.cpu_count() < 2, reason="finds the workers in /proc"
)


@pytest.fixture
def running(folder):
    """A run of many specs that has shown its first result."""
    for index in range(120):
        spec(f"t{index:03}")
    with subprocess.Popen(
        [*COMMAND, "run"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"PYTHONUNBUFFERED": "1", "TMPDIR": str(folder)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        yield process
        process.kill()


def test_a_worker_that_is_killed_costs_no_report(running, folder):
    workers = Path(f"/proc/{running.pid}/task/{running.pid}/children").read_text().split()
    os.kill(int(workers[0]), signal.SIGKILL)
    assert "Traceback" not in running.communicate(timeout=120)[0] and running.returncode == 0
    assert len(list(Path("reports").glob("*.json"))) == 120
    assert not list(folder.glob("abtest-*"))


def test_ctrl_c_pressed_twice_stops_every_worker(running, folder):
    for _ in range(2):
        os.killpg(running.pid, signal.SIGINT)
        time.sleep(0.01)
    assert "Traceback" not in running.communicate(timeout=120)[0] and running.returncode == 130
    assert not list(folder.glob("abtest-*"))
