import os
import subprocess
from contextlib import suppress

import pytest

from abtest.cli.terminal import Progress
from tests.cli.test_run import spec
from tests.helpers import COMMAND


def test_the_time_left_follows_the_pace_so_far():
    clock = [0]
    progress = Progress(10, lambda: clock[0])
    progress.working("first")
    assert progress.text() == "  spec 1 of 10"
    for clock[0] in (10, 40):
        progress.working("next")
    for clock[0], left in ((40, "2:40"), (45, "2:35"), (500, "2:20")):
        assert progress.text() == f"  spec 3 of 10, about {left} left"


def test_a_terminal_shows_progress_and_a_pipe_gets_only_results(folder):
    terminal, its_end = pytest.importorskip("pty").openpty()
    command = [*COMMAND, "run", spec("one"), spec("two")]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=its_end, env=environment) as run:
        os.close(its_end)
        shown = b""
        with suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := os.read(terminal, 4096):
                shown += chunk
        piped = run.stdout.read()
    os.close(terminal)
    assert b"spec 2 of 2, about" in shown and b"two: ship" in piped and b"spec 2" not in piped
