"""The tutorial prints what it quotes, and each recipe finds an effect that was planted."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import abtest
from tests.helpers import COMMAND, ROOT, write

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.M | re.S)


def blocks(page):
    return BLOCK.findall((ROOT / "docs" / page).read_text("utf-8"))


def type_in(line):
    """Runs one of the tutorial's commands, and gives what it printed."""
    if line.startswith("cd "):
        os.chdir(line.removeprefix("cd "))
        return ""
    programs = {"abtest": shlex.join(COMMAND), "python": shlex.quote(sys.executable)}
    program, arguments = line.split(" ", 1)
    command = f"{programs.get(program, program)} {arguments}"
    finished = subprocess.run(command, shell=True, capture_output=True, encoding="utf-8")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def test_the_tutorial_prints_what_it_quotes(folder, monkeypatch):
    settings = write(folder / "gitconfig", "[user]\nname = test\nemail = test@test\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    spec = Path("experiments/visitors.yaml")
    _install, *steps = blocks("tutorial.md")
    for language, text in steps:
        if language == "python":
            write("make_data.py", text)
        elif language == "yaml":
            write(spec, text if text.startswith("#") else spec.read_text("utf-8") + text)
        elif language == "sh":
            for line in text.splitlines():
                type_in(line)
        else:
            for step in re.split(r"^\$ ", text, flags=re.M)[1:]:
                line, quoted = step.split("\n", 1)
                assert type_in(line).strip() == quoted.strip()

    merged = abtest.Result.from_json(type_in("git show main:reports/visitors.json"))
    low, high = merged.metrics["bought"].comparisons["one_page"].lift_ci
    assert 0 < low < 0.2 < high
    assert merged.decision.outcome == "shipped"
    Path("visitors.csv").unlink()
    type_in("abtest run")
    assert type_in("git status --short") == "?? make_data.py\n"
