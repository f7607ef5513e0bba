"""The pages in Chromium. Marks are read back from their pixels, against the axes' own labels."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from abtest.report.programme import Programme
from abtest.report.render import Renderer
from abtest.result import Result
from tests.learn.programmes import Scenario, programme

pytestmark = pytest.mark.browser

# A4 with margins of a centimetre is 718 pixels wide.
SCREENS = {
    "laptop": (1280, "screen"),
    "tablet": (960, "screen"),
    "phone": (360, "screen"),
    "print": (718, "print"),
}
UNFOLD = "document.querySelectorAll('details').forEach(fold => fold.open = true)"
BOXES = """(root, selector) => [...root.querySelectorAll(selector)].map(element => {
    const box = element.getBoundingClientRect();
    const [x, y] = [(box.left + box.right) / 2, (box.top + box.bottom) / 2];
    return {text: element.textContent, left: box.left, right: box.right, x, y};
})"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(params=SCREENS)
def page(browser, request):
    width, media = SCREENS[request.param]
    page = browser.new_page(viewport={"width": width, "height": 800}, has_touch=width < 400)
    page.emulate_media(media=media, color_scheme="dark" if width < 400 else "light")
    yield page
    page.close()


@pytest.fixture
def laptop(browser):
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    yield page
    page.close()


@pytest.fixture(scope="module")
def large_programme(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programme")
    reports, _ = programme(Scenario("heavy", experiments=90), seed=1)
    tags = ["search", "checkout", "pricing"]
    reports = [replace(report, tags=[tags[n % 3]]) for n, report in enumerate(reports)]
    for name, text in Renderer().overview(Programme(reports, {})).items():
        (folder / name).write_text(text, "utf-8")
    return folder, reports


def opened(page, folder, name):
    page.goto((folder / f"{name}.html").as_uri())
    return Result.from_json((folder / f"{name}.json").read_bytes())


def lift_in(text):
    return float(text.replace("−", "-").replace(",", "").removesuffix("%")) / 100


def pixels_by(ticks, positions):
    """From a lift to where the labels say that it lies."""
    return np.poly1d(np.polyfit([lift_in(tick["text"]) for tick in ticks], positions, 1))


def test_nothing_is_clipped_and_nothing_is_fetched(gallery, large_programme, page):
    paths = [*gallery[0].glob("*.html"), *large_programme[0].glob("*.html")]
    errors, requests, faults = [], [], {}
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on("dialog", errors.append)
    page.on("request", lambda request: requests.append(request.url))
    script = Path(__file__).with_name("layout.js").read_text("utf-8")
    for path in paths:
        page.goto(path.as_uri())
        page.evaluate(UNFOLD)
        faults[path.name] = page.evaluate(script)[:5]
        if page.evaluate("document.documentElement.scrollWidth") > page.viewport_size["width"]:
            faults[path.name].append("scrolls sideways")
    assert len(paths) > 15 and errors == []
    assert {name: own for name, own in faults.items() if own} == {}
    assert requests == [path.as_uri() for path in paths]


def test_the_layout_check_sees_clipping(gallery, laptop):
    opened(laptop, gallery[0], "ship")
    laptop.add_style_tag(content=".row > .values { width: 9px } .headline { margin-left: -40rem }")
    faults = " ".join(laptop.evaluate(Path(__file__).with_name("layout.js").read_text("utf-8")))
    assert "off the page" in faults and "broken in" in faults


@pytest.mark.parametrize("name", ["ship", "wide", "outliers"])
def test_each_mark_lies_at_its_value(gallery, page, name):
    result = opened(page, gallery[0], name)
    for number, metric in enumerate(result.metrics.values(), 1):
        block = page.locator(f"#metric-{number}")
        ticks, dots, bars = (block.evaluate(BOXES, s) for s in (".tick", ".point", ".interval"))
        at = pixels_by(ticks, [tick["x"] for tick in ticks])
        for comparison, dot, bar in zip(metric.comparisons.values(), dots, bars, strict=True):
            drawn = [dot["x"], bar["left"], bar["right"]]
            assert drawn == pytest.approx(at([comparison.lift, *comparison.lift_ci]), abs=1.5)
        if metric.mde:
            assert block.evaluate(BOXES, ".mark")[0]["x"] == pytest.approx(
                at(metric.mde.amount), abs=1.5
            )


@pytest.mark.parametrize(("name", "metric"), [("checkout", "bought"), ("outliers", "spike")])
def test_a_timeline_passes_through_its_values(gallery, page, name, metric):
    [comparison] = opened(page, gallery[0], name).metrics[metric].comparisons.values()
    figure = page.locator(".timeline").first
    rules = figure.evaluate(BOXES, ".grid, .zero")
    at = pixels_by(figure.evaluate(BOXES, ".tick"), [rule["y"] for rule in rules])
    heights = figure.locator(".trace").evaluate(
        "line => [...line.points].map(point => point.matrixTransform(line.getScreenCTM()).y)"
    )
    assert heights == pytest.approx(at([day.lift for day in comparison.timeline]), abs=1.5)
    has_spike = name == "outliers"
    assert figure.locator(".beyond").count() == has_spike
    assert ("+300% on 2026-03-02" in figure.inner_text()) == has_spike


def test_a_funnel_and_a_curve_are_to_scale(gallery, page):
    result = opened(page, gallery[0], "features")
    bars = page.locator(".shares").evaluate(BOXES, "rect + rect")
    widths = np.array([bar["right"] - bar["left"] for bar in bars])
    steps = result.metrics["checkout"].steps.values()
    shares = np.array([group.value for step in steps for group in step.groups.values()])
    assert widths == pytest.approx(shares * widths[0] / shares[0], abs=1)
    plot = page.locator(".curve .plot")
    rules = plot.evaluate(BOXES, ".grid, .zero")
    at = pixels_by(plot.evaluate(BOXES, ".tick"), [rule["y"] for rule in rules])
    lines = plot.locator(".trace").evaluate_all(
        "all => all.map(l => [...l.points].map(p => p.matrixTransform(l.getScreenCTM()).y))"
    )
    expected = at(np.array(list(result.metrics["wait"].curve.shares.values())))
    assert np.array(lines) == pytest.approx(expected, abs=1.5)


@pytest.mark.parametrize(("width", "action"), [(1280, "hover"), (360, "tap")])
def test_pointing_at_a_day_reads_it(gallery, browser, width, action):
    page = browser.new_page(viewport={"width": width, "height": 800}, has_touch=action == "tap")
    opened(page, gallery[0], "outliers")
    day = page.locator(".days i").nth(2)
    reading = "day => getComputedStyle(day, '::after').content"
    assert day.evaluate(reading) == "none"
    getattr(day, action)()
    assert day.evaluate(reading) == '"2026-03-04: +10% (−1.55% to +21.5%), from 300 units"'


def test_a_large_report_keeps_its_contents_and_headers_in_view(gallery, laptop):
    opened(laptop, gallery[0], "wide")
    laptop.click(".summary >> text=metric_20")
    contents = laptop.locator(".contents").bounding_box()
    header = laptop.locator(".scorecard:has(#metric-21) > .head").bounding_box()
    block = laptop.locator("#metric-21").bounding_box()
    assert contents["y"] == 0 and header["y"] == pytest.approx(contents["height"], abs=3)
    assert header["y"] + header["height"] <= block["y"] < 200


def test_columns_are_labelled_on_a_phone(gallery, browser):
    page = browser.new_page(viewport={"width": 360, "height": 800})
    opened(page, gallery[0], "ship")
    text = " ".join(page.locator(".block .row").inner_text().split())
    assert "Baseline 4.6% → variant 10% Change +117% 95% interval +31.7% to +262% p 0.0016" in text


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs Poppler to read the PDF")
def test_a_large_report_prints_with_labels_on_each_page(gallery, laptop, tmp_path):
    opened(laptop, gallery[0], "wide")
    laptop.pdf(path=tmp_path / "wide.pdf", format="A4")
    command = ["pdftotext", "-layout", tmp_path / "wide.pdf", "-"]
    pages = subprocess.run(command, capture_output=True, text=True).stdout.split("\f")[:-1]
    assert 3 < len(pages) <= 12
    for text in pages:
        assert "→" not in text or "Baseline → variant" in text
        last_line = text.strip().splitlines()[-1].strip()
        assert not last_line.startswith(("Primary m", "Guardrails", "Secondary m", "Timeline"))


def test_a_report_leads_to_the_index_and_back(gallery, laptop):
    opened(laptop, gallery[0], "checkout")
    laptop.click("text=All experiments")
    laptop.click("text=One-page checkout")
    assert laptop.url.endswith("/checkout.html")


def test_a_tag_shows_all_of_its_experiments_and_no_other(large_programme, laptop):
    folder, reports = large_programme
    laptop.goto((folder / "index.html").as_uri())
    laptop.click("text=pricing (30)")
    shown = laptop.locator(".entry a").evaluate_all(
        "links => links.filter(link => link.checkVisibility()).map(link => link.textContent)"
    )
    assert sorted(shown) == sorted(report.name for report in reports if "pricing" in report.tags)


def test_a_metrics_page_draws_each_lift_at_its_value(large_programme, page):
    folder, reports = large_programme
    page.goto((folder / "metric@bought.html").as_uri())
    page.evaluate(UNFOLD)
    lifts = [report.metrics["bought"].comparisons["B"].lift for report in reports]
    body = page.locator("body")
    ticks = body.evaluate(BOXES, ".head .tick")
    at = pixels_by(ticks, [tick["x"] for tick in ticks])
    drawn = [dot["x"] for dot in body.evaluate(BOXES, ".effect .point")]
    assert drawn == pytest.approx(at(lifts[::-1]), abs=1.5)
    rules = body.evaluate(BOXES, ".history :is(.grid, .zero)")
    at = pixels_by(body.evaluate(BOXES, ".history .tick"), [rule["y"] for rule in rules])
    dots = sorted(body.evaluate(BOXES, ".history .point"), key=lambda dot: dot["x"])
    assert [dot["y"] for dot in dots] == pytest.approx(at(lifts), abs=1.5)
