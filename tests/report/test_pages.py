"""What a report says, in both of its forms."""

import math
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from abtest.report import prose
from abtest.report.render import Renderer
from abtest.report.view import ReportView
from abtest.result import Check, Comparison, Group, Omnibus, Result
from tests.helpers import ROOT, write
from tests.report import samples
from tests.report.samples import compared, metric_of, part, result_of
from tests.report.test_text import Page


def _text(html):
    return " ".join(Page(re.sub(r"(?s)<style>.*?</style>", "", html)).text.split())


@pytest.fixture(params=[".html", ".md"])
def read(request):
    """The text that a reader sees. With `unfolded`, only what needs no click."""

    def text_of(result, unfolded=False):
        page = Renderer().report(result.rounded())[request.param]
        if request.param == ".md":
            page = MarkdownIt().enable("table").render(page)
        return _text(re.sub(r"(?s)<details>.*?</details>", "", page) if unfolded else page)

    return text_of


def stored(gallery, name):
    return Result.from_json((gallery[0] / f"{name}.json").read_bytes())


@pytest.mark.parametrize(
    "phrase",
    [
        "rests on 3,000 of 6,000 units",
        "over 7 days",
        "Harm first showed on 2026-03-09",
        "+2 pp among the units that reached the trigger, and +0.4 pp",
        "18.75%",
        "+6% (+2% to +10%)",
        "+781,000 (+120,000 to +1,440,000)",
        "With no prior for spend, the yearly amount uses the observed lift, which overstates",
        "54% of the step before",
        "those rates compare different people",
        "The effect of B fades. From the first period to the last, on the same units, it moves by "
        "−4 points (−6 points to −2 points)",
        "It is too early to say whether the effect of C fades",
        "The variants differ in sessions",
        "Times in orders carry no zone",
        "Tags: checkout, web",
    ],
)
def test_every_finding_needs_no_click(read, phrase):
    assert phrase in read(samples.features(), unfolded=True)


def test_a_real_ramp_shows_its_funnel_curve_and_periods(gallery, read):
    result = stored(gallery, "journeys")
    text = read(result, unfolded=True)
    checkout = result.metrics["checkout"]
    weighted = checkout.comparisons["new"].values
    assert all(f"{100 * value:.4g}%" in text for value in weighted)
    assert f"{100 * checkout.steps['cart'].groups['new'].value:.3g}%" in text
    assert text.count("this chart pools all days") == 2
    assert all(period.label in text for period in result.metrics["paid"].periods)


def test_a_curve_is_also_given_as_numbers(read):
    assert f"{100 * 0.36 * (1 - 0.7**14):.1f}%" in read(samples.features())


def test_a_harmful_variant_is_to_be_stopped(gallery):
    view = ReportView(stored(gallery, "stop"))
    assert view.verdict.text == "Stop C"
    assert [(name, badge.text) for name, badge in view.by_variant] == [
        ("B", "Keep running"),
        ("C", "Stop"),
    ]


def test_a_harmful_variant_that_is_already_off_is_not_to_be_stopped_again():
    result = result_of({}, "keep_running", {"B": "keep_running", "C": "do_not_ship"})
    assert ReportView(result).verdict.text == "Keep running"


def test_an_edit_after_the_decision_is_named(read):
    assert "the spec has changed in alpha" in read(samples.rolled_back(), unfolded=True)


def test_a_reversal_needs_no_click(read):
    finding = "reverses by device: it is better for phone (+12%), but worse for desktop (−10%)"
    assert finding in read(samples.reversal(), unfolded=True)


@pytest.mark.parametrize(("metrics", "differs"), [(1, True), (10, False)])
def test_a_difference_between_segments_allows_for_how_many_were_tried(metrics, differs):
    devices = {"phone": part(compared(0.04, 0.05)), "desktop": part(compared(-0.04, 0.05))}
    test = {"device": {"B": Omnibus("cochran_q", 5.4, 1, 0.02)}}
    metric = metric_of(compared(0), segments={"device": devices}, heterogeneity=test)
    [segment] = ReportView(result_of({f"m{n}": metric for n in range(metrics)})).segments
    assert bool(segment.findings) == differs
    assert ("no clear sign that the effect differs by device" in segment.summary) != differs


def test_the_checkout_has_no_jargon_in_view(gallery, read):
    text = read(stored(gallery, "checkout"), unfolded=True)
    assert not re.search(r"\bmde\b|\de-\d|Holm|`|p = 1\b| pp\b", text)


def test_a_quantiles_segments_count_rows(gallery):
    [segment] = ReportView(stored(gallery, "checkout")).segments
    assert [block.counted for block in segment.deciding] == ["units", "rows"]


def test_a_missing_timeline_has_its_reason(gallery):
    [reason] = ReportView(stored(gallery, "checkout")).missing_timelines
    assert "puts all values in order" in reason


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({"p_value": 1.0, "p_adjusted": 1.0, "p_one_look": 0.31}, ("over 0.5", "0.31")),
        ({"p_value": 1.0, "p_adjusted": 1.0}, ("over 0.5", None)),
        ({"p_value": 0.03, "p_adjusted": 0.09}, ("0.09", "0.03")),
        ({"p_value": 0.72, "p_adjusted": 0.72}, ("0.72", None)),
        ({"p_value": 1e-9, "p_adjusted": 9.4e-7, "significant": True}, ("<0.0001", None)),
    ],
)
def test_p_values(fields, shown):
    [row] = ReportView(result_of({"m": metric_of(compared(0, **fields))})).charted[0].rows
    assert (row.p_value, row.p_alone) == shown


def test_an_interval_clear_of_zero_that_is_not_significant_is_explained(read):
    lost = compared(0.05, outcome="unclear", significant=False)
    assert read(result_of({"m": metric_of(lost)})).count("Could be chance") == 2


def test_an_invalid_report_has_no_ticks(gallery, read):
    text = read(stored(gallery, "invalid"))
    assert "Not valid" in text and not re.search("✓|Better", text)


@pytest.mark.parametrize("checked", [False, True], ids=["now", "in 0.2.0"])
def test_a_check_that_did_not_run_has_not_passed(read, checked):
    checks = {"balance": Check("pass", None, "Not checked: there are no days.", checked=checked)}
    text = read(result_of({"m": metric_of(compared(0))}, checks=checks)).lower()
    assert text.count("not checked") == 1 and "passed" not in text


def test_a_category_shows_its_shares(gallery, read):
    result = stored(gallery, "category")
    text = read(result, unfolded=True)
    for group in result.metrics["plan"].groups.values():
        assert f"{100 * group.counts['team'] / group.n:.3g}%" in text


def test_a_categorys_row_names_the_share_that_moved_most():
    counts = {"A": {"x": 50, "y": 30, "z": 20}, "B": {"x": 53, "y": 20, "z": 27}}
    groups = {name: Group(100, counts=own) for name, own in counts.items()}
    comparisons = {"B": Comparison("B", "A", "chi_square", "")}
    result = result_of({"m": metric_of(groups=groups, comparisons=comparisons)})
    [row] = ReportView(result).sections[0][1][0].rows
    assert (row.baseline, row.value, row.change) == ("30%", "20%", "−10 pp in y")


def test_only_a_large_report_has_a_summary(gallery, read):
    assert "Summary" in read(stored(gallery, "wide"))
    assert "Summary" not in read(stored(gallery, "checkout"))


def test_similar_lifts_share_a_scale_and_tiny_ones_keep_their_own():
    lifts = {"large": compared(0.3), "middling": compared(0.1), "tiny": compared(0.002, 0.001)}
    view = ReportView(result_of({name: metric_of(lift) for name, lift in lifts.items()}))
    assert [block.reach for block in view.charted] == pytest.approx([0.32, 0.32, 0.003])


@given(st.lists(st.tuples(st.floats(-1, 50), st.floats(1e-3, 50)), min_size=1, max_size=6))
def test_every_trusted_estimate_is_drawn_in_its_order(rows):
    comparisons = [compared(lift, reach, variant=f"v{n}") for n, (lift, reach) in enumerate(rows)]
    [block] = ReportView(result_of({"m": metric_of(*comparisons)})).charted
    places = [float(re.search(r'cx="(.*?)%', block.bar(row))[1]) for row in block.rows]
    for (lift, _), place in zip(rows, places, strict=True):
        assert math.isclose(place, 50 + 46 * lift / (1.08 * block.reach), abs_tol=0.06)


def test_an_untrusted_estimate_off_the_scale_is_an_arrow_and_no_dot():
    wild = compared(9.0, variant="D", decides=False, effect_ci=None, lift_ci=None)
    metric = metric_of(compared(0.01), compared(0.02, variant="C"), wild)
    [block] = ReportView(result_of({"m": metric})).charted
    assert "arrow" in block.bar(block.rows[2]) and "circle" not in block.bar(block.rows[2])


@given(st.text("ab `<>&*_[]|\\\"'.", max_size=30))
def test_a_sentence_loses_only_backticks(sentence):
    def visible(text):
        return "".join(text.replace("`", "").split())

    for html in (prose.html(sentence), MarkdownIt().renderInline(prose.as_markdown(sentence))):
        page = Page(str(html))
        assert visible(page.text) == visible(sentence) and set(page.tags) <= {"code"}


def test_a_report_from_the_first_release_still_renders(read):
    result = Result.from_json((ROOT / "tests/formats/1/everything.json").read_bytes())
    text = read(result)
    assert result.recommendation.reasons[0].replace("`", "") in text and "Abandoned on" in text


def test_a_template_written_for_the_first_release_still_works(folder):
    write(
        "own/report.html.j2",
        """
        {% import "abtest/parts.html.j2" as parts %}
        {{ view.title }} {{ view.verdict.text }} {{ view.headline }} {{ view.reasons }}
        {{ view.facts }} {{ view.by_variant }} {{ view.decision }} {{ view.checks }}
        {{ view.alerts }} {{ view.progress }} {{ view.progress_facts }} {{ view.method }}
        {{ view.left_out }} {{ view.spec }} {{ view.sql }} {{ view.details[0].groups.header }}
        {% for heading, blocks in view.sections %}{{ parts.scorecard(blocks, view.confidence) }}
        {% for row in blocks[0].rows %}{{ row.label }}={{ row.change }}{% endfor %}{% endfor %}
        {% for one in view.segments %}{{ parts.scorecard(one.secondary, "", true) }}{% endfor %}
        {% for one in view.timelines %}{{ one.metric }}{{ one.drawing() }}{% endfor %}
        {{ parts.charts(view.timelines|rejectattr("is_secondary")) }}
        """,
    )
    result = samples.outliers()
    result = replace(result, metrics=samples.reversal().metrics | result.metrics)
    page = Renderer(folder / "own").report(result)[".html"]
    assert all(text in page for text in ("B vs A=+40%", "desktop", "<polyline"))
