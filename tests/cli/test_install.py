"""An installed copy runs the main job outside the checkout, with this environment's libraries."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, commit_everything


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs(folder, source):
    def run(*command, **options):
        return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout

    pip, copy = [sys.executable, "-m", "pip"], folder / "copy"
    shutil.copytree(ROOT, copy, symlinks=True, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--no-build-isolation", copy)
        (requirement,) = folder.glob("*.whl")
    else:
        commit_everything(copy)
        requirement = f"git+{copy.as_uri()}"
    run(*pip, "install", "--no-deps", "--no-build-isolation", "--target", "site", requirement)
    shutil.rmtree(copy)
    environment = os.environ | {"PYTHONPATH": str(folder / "site")}
    where = run(sys.executable, "-c", "import abtest; print(abtest.__file__)", env=environment)
    assert where.startswith(str(folder))
    run(folder / "site/bin/abtest", "run", ROOT / "experiments/signup.yaml", env=environment)
    assert (folder / "reports/signup.html").read_bytes() == (
        ROOT / "reports/signup.html"
    ).read_bytes()
