import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import abtest
from abtest.cli.arguments import VERDICTS
from tests.helpers import ROOT


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("verdict", VERDICTS)
def test_each_format_opens_with_the_verdict(gallery, verdict):
    path = gallery[0] / f"{verdict}.json"
    advice = json.loads(path.read_text("utf-8"))["recommendation"]
    assert advice["verdict"] == verdict
    opening = path.with_suffix(".md").read_text("utf-8").splitlines()[2]
    assert Page(MarkdownIt().render(opening)).text.strip() == advice["reasons"][0]
    text = Page(path.with_suffix(".html").read_text("utf-8")).text
    assert text.index(advice["reasons"][0]) < text.index("Baseline")


@pytest.mark.parametrize("name", ["hostile.html", "hostile.md", "index.html", "index.md"])
def test_users_text_stays_text(gallery, name):
    text = (gallery[0] / name).read_text("utf-8")
    page = Page(MarkdownIt().enable("table").render(text) if name.endswith(".md") else text)
    assert "<script>alert(1)</script> | **b** [x](y) `c` {{ 7*7 }}" in page.text
    assert "script" not in page.tags and "\x1b" not in text + gallery[1]


def test_the_linked_chart_is_valid_xml(gallery):
    chart = ElementTree.parse(gallery[0] / "hostile.svg")
    assert not chart.findall(".//{*}script") and chart.findall(".//{*}circle")


def test_the_index_puts_what_needs_attention_first(gallery):
    lines = (gallery[0] / "index.md").read_text("utf-8").splitlines()
    statuses = [line.split(" | ")[1] for line in lines if line.startswith("| ")]
    assert statuses[1:4] == ["Refused", "Stop C", "Stop C"]
    assert {*statuses[4:6]} == {"Invalid", "Do not ship"}


def test_a_result_displays_itself_in_a_notebook():
    assert "Ship B." in abtest.run(ROOT / "experiments/signup.yaml")._repr_html_()
