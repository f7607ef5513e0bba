import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.cli.test_run import spec
from tests.helpers import COMMAND, write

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


# The real program, with a step in place of the analysis that is as awkward as a library can be.
PROGRAM = """
import sys, time
from pathlib import Path
import duckdb
from abtest import cli, runner
from abtest.engines.scratch import workspace
from abtest.errors import refusal

def long_query():
    duckdb.sql("SELECT SUM(HASH(range)) FROM range(1000000000000000)").fetchall()

def deaf():
    while True:
        try:
            time.sleep(1000)
        except KeyboardInterrupt:
            pass

def calls_it_a_refusal():
    try:
        time.sleep(1000)
    except KeyboardInterrupt:
        raise refusal("cannot be read.", "data")

def measure(*_, **__):
    Path(workspace().name, "people.csv").write_text("ann")
    print("started", flush=True)
    STEP()

runner.measure_spec = measure
sys.exit(cli.program())
"""


@pytest.mark.parametrize(
    ("step", "stop"),
    [
        ("long_query", signal.SIGINT),
        ("long_query", signal.SIGTERM),
        ("deaf", signal.SIGHUP),
        ("calls_it_a_refusal", signal.SIGTERM),
    ],
)
def test_a_signal_ends_any_step_and_leaves_nothing(folder, step, stop):
    with subprocess.Popen(
        [sys.executable, write("program.py", PROGRAM.replace("STEP", step)), "run", spec()],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"TMPDIR": str(folder)},
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == "started\n" and list(folder.glob("abtest-*"))
            time.sleep(0.2)
            process.send_signal(stop)
            assert "Traceback" not in process.communicate(timeout=60)[0]
        finally:
            process.kill()
    assert process.returncode == 128 + stop
    assert not list(folder.glob("abtest-*")) and not Path("reports").exists()


def test_sigterm_to_every_worker_leaves_nothing(running, folder):
    os.killpg(running.pid, signal.SIGTERM)
    assert "Traceback" not in running.communicate(timeout=120)[0] and running.returncode == 143
    assert not list(folder.glob("abtest-*")) and not list(Path("reports").glob("*.refused.txt"))


@pytest.mark.parametrize("module", ["socket", "argparse", "pydantic", "numpy"])
def test_ctrl_c_during_start_up(folder, module):
    program = f"""
        import signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)
        waiting = [{module!r}]

        def press(event, details):
            if event == "import" and details[0] in waiting:
                waiting.clear()
                signal.raise_signal(signal.SIGINT)

        sys.addaudithook(press)
        from abtest.cli import program
        sys.exit(program())
        """
    command = [sys.executable, write("program.py", program), "run", spec()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 130 and "Traceback" not in done.stderr
