import re
from pathlib import Path

import pytest

from tests.cli.github import git
from tests.helpers import commit_everything, write

ROWS = "arm,x\nA,1\nA,2\nB,3\nB,5\n"
SHARED = "variants: {control: A}\nmetrics: {x: {type: mean}}\n"


@pytest.fixture
def ran(cli):
    """The names of the specs that `--changed` runs or refuses."""
    write("shared/_base.yaml", SHARED)
    for name in ("one.csv", "days/1.csv", "days/2.csv"):
        write(f"data/{name}", ROWS)
    for name, path in (("file", "one.csv"), ("glob", "d*/**/*.csv"), ("folder", "days")):
        keys = SHARED if name == "file" else "extends: ../shared/_base.yaml"
        write(f"experiments/{name}.yaml", f"data: {{path: ../data/{path}, variant: arm}}\n{keys}")
    commit_everything()
    git("branch", "base")

    def run(*options):
        printed = cli("run", "--changed", "base", *options)[1]
        assert "has no spec" not in printed
        return set(re.findall(r"^(?:experiments/)?(\w+)(?:\.yaml:\d+)?: ", printed, re.M))

    return run


@pytest.mark.parametrize("options", [[], ["--root", "."]])
@pytest.mark.parametrize(
    ("file", "text", "names"),
    [
        ("README.md", "Words.", set()),
        ("shared/_base.yaml", f"# A comment.\nalpha: 5%\n{SHARED}", set()),
        ("shared/_base.yaml", f"alpha: 0.1\n{SHARED}", {"glob", "folder"}),
        ("data/one.csv", f"{ROWS}B,1\n", {"file"}),
        ("data/days/3.csv", "arm,x\nA,7\nB,8\n", {"glob", "folder"}),
        ("data/days/2.csv", None, {"glob", "folder"}),
        ("experiments/new.yaml", "alpha: high", {"new"}),
    ],
)
def test_what_an_edit_affects(ran, options, file, text, names):
    write(file, text) if text else Path(file).unlink()
    assert ran(*options) == names
    commit_everything()
    assert ran(*options) == names


def test_later_work_on_the_base_is_not_ours(ran):
    git("switch", "base")
    write("data/one.csv", f"{ROWS}B,1\n")
    commit_everything()
    git("switch", "-")
    assert ran() == set() and not git("status", "--porcelain")


def test_an_unknown_ref_is_refused(ran, cli):
    status, printed = cli("run", "--changed", "nowhere")
    assert status == 1 and "not a git ref" in printed


@pytest.mark.parametrize(("entry", "names"), [("used", {"glob", "folder"}), ("unused", set())])
def test_only_the_library_entries_that_a_spec_uses_count(ran, entry, names):
    library = """
        variants: {control: A}
        library:
          used: {type: mean, value: x}
          unused: {type: mean, value: x}
        metrics: [used]
        """
    write("shared/_base.yaml", library)
    commit_everything()
    git("branch", "--force", "base")
    write("shared/_base.yaml", library.replace(f" {entry}: {{", f" {entry}: {{cap: 4, "))
    assert ran() == names
