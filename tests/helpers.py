import json
import math
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import abtest

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "abtest"]


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
    return path


def commit_everything(folder="."):
    for arguments in ("init", "add -A", "-c user.name=test -c user.email=test@test commit -m x"):
        subprocess.run(["git", *arguments.split()], cwd=folder, check=True, capture_output=True)


def run_frame(frame, metrics, data=None, **keys):
    """Analyses a table whose variants are in the column `arm`, with A as the control."""
    spec = {"data": {"variant": "arm", **(data or {})}, "variants": {"control": "A"}}
    return abtest.run(spec | {"metrics": metrics} | keys, frame)


def refusal(spec, *arguments, **options):
    with pytest.raises(abtest.AbtestError) as raised:
        abtest.run(spec, *arguments, **options)
    return str(raised.value)


def findings(result):
    """A report's JSON, without the parts that name where its data was."""
    report = json.loads(result.to_json())
    return {
        key: it for key, it in report.items() if key not in ("name", "sql", "spec", "spec_hash")
    }


def differences(found, expected, tolerance, path=""):
    """Where two JSON values differ by more than a relative tolerance."""
    if isinstance(expected, dict) and isinstance(found, dict) and list(found) == list(expected):
        pairs = [(key, found[key], expected[key]) for key in expected]
    elif isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        pairs = list(zip(range(len(found)), found, expected, strict=True))
    else:
        numbers = all(isinstance(it, int | float) for it in (found, expected))
        close = numbers and math.isclose(found, expected, rel_tol=tolerance, abs_tol=1e-12)
        return [] if close or found == expected else [f"{path}: {found!r} != {expected!r}"[:300]]
    return [it for key, a, b in pairs for it in differences(a, b, tolerance, f"{path}/{key}")]
