"""The examples in the docs run, in order, in a copy of the project."""

import re
import shlex
import shutil

import pytest

from abtest.spec.schema import json_schema
from tests.helpers import ROOT, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(yaml|jinja|sh|python)\n(.*?)^```", re.M | re.S)
WITH_EXAMPLES = [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda it: it.name)
def test_examples(page, cli):
    for name in ("experiments", "reports"):
        shutil.copytree(ROOT / name, name)
    for language, text in EXAMPLE.findall(page.read_text("utf-8")):
        commands = re.findall("^abtest (.*)", text, re.M)
        if file := re.match(r"{?# (\S+\.(yaml|j2))\b", text):
            write(file[1], text)
            commands = [f"run {file[1]} --out examples"] * file[1].startswith("experiments/")
        elif language == "python":
            exec(text, {})
        for command in commands:
            status, printed = cli(*shlex.split(command, comments=True))
            assert status == 0, printed


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text("utf-8").lower()


def test_every_key_is_documented():
    schema, text = json_schema(), " ".join(page.read_text("utf-8") for page in PAGES)
    keys = {key for model in (schema, *schema["$defs"].values()) for key in model["properties"]}
    assert [key for key in keys if not re.search(rf"[`.{{ ]{key}[`:]", text)] == []
