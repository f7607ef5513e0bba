"""Whole processes, timed in turns so that a busy moment slows every side alike."""

import compileall
import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from benchmarks.data import WORK

ABTEST = str(Path(sys.executable).with_name("abtest"))
# A child's peak starts from its parent's size, so a small process in between starts it.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1000, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def prepare() -> None:
    compileall.compile_dir(Path(__file__).parent.parent / "abtest", quiet=1)
    print(
        f"{time.strftime('%Y-%m-%d')}, Python {platform.python_version()}, {os.cpu_count()} cores"
    )


def once(command: Command) -> Cost:
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    done = subprocess.run(launch, cwd=WORK, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return Cost(*map(float, done.stderr.split()[-2:]), done.stdout)


def in_turns(commands: Mapping[str, Command], rounds: int) -> dict[str, Cost]:
    """Each command's median time and highest memory."""
    runs = [{name: once(command) for name, command in commands.items()} for _ in range(rounds)]
    return {
        name: Cost(
            statistics.median(run[name].seconds for run in runs),
            max(run[name].megabytes for run in runs),
            runs[0][name].output,
        )
        for name in commands
    }


def saved_spec(name: str, spec: Mapping[str, object]) -> Path:
    path = WORK / f"{name}.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump({"variants": {"control": "A"}, **spec}, sort_keys=False))
    return path


def run_command(spec: Path) -> Command:
    """Into an empty folder each time, so that every report is written."""
    script = 'rm -rf "$2" && exec "$0" run "$1" --out "$2"'
    return ["/bin/sh", "-c", script, ABTEST, spec, WORK / "reports"]


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    print(f"|{'---|' * len(names)}")
