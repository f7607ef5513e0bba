"""The index, and the pages of shared metrics."""

from dataclasses import replace
from pathlib import Path

import pytest

from abtest.report.folder import Folder
from abtest.report.programme import Programme
from abtest.report.render import Renderer
from abtest.result import Check, Decision
from tests.helpers import write
from tests.learn.programmes import Scenario, programme
from tests.report import samples
from tests.report.samples import compared, metric_of, result_of

IMPACT = {"type": "conversion", "impact": {"units_per_year": 1_000_000}}


def named(name, lift=0.05, verdict="ship", **fields):
    return result_of({"bought": metric_of(compared(lift))}, verdict, name=name, **fields)


def shipped(result, **keys):
    spec = {"data": {"variant": "arm"}, "metrics": {"bought": IMPACT | keys}}
    return replace(result, spec=spec, decision=Decision(result.as_of, "shipped"))


def test_groups_and_their_order():
    results = [
        named("late", verdict="keep_running", progress=samples.running("2026-05-01")),
        named("soon", verdict="keep_running", progress=samples.running("2026-04-01")),
        named("older", as_of="2026-01-01"),
        named("newer"),
        named("flat", verdict="no_effect"),
        samples.features(),
        samples.rolled_back(),
    ]
    groups = Programme(results, {"broken": "Oops."}).groups
    assert [(group.heading, [row.name for row in group.rows]) for group in groups] == [
        ("Needs attention", ["broken", "features"]),
        ("Ready for a decision", ["newer", "older"]),
        ("Running", ["soon", "late"]),
        ("Finished with no winner", ["flat"]),
        ("Decided", ["rolled_back"]),
    ]
    assert groups[2].rows[0].timing == ["50% of plan", "Started 2026-03-02", "Due 2026-04-01"]


def test_a_rolled_back_winner_is_not_green():
    [row] = Programme([samples.rolled_back()], {}).rows
    assert (row.status.text, row.status.tone) == ("Rolled back", "plain")
    assert row.reason == "Support was flooded. The report said: The headline."


def test_a_row_names_its_warnings():
    errors = metric_of(compared(-0.2, guardrail="failed"), role="guardrail", title="Errors")
    checks = {"sample_ratio": Check("warn", 0.005, "It is unusual.")}
    [row] = Programme([result_of({"errors": errors}, "do_not_ship", checks=checks)], {}).rows
    assert row.warnings == ["Sample ratio: It is unusual.", "The guardrail Errors failed for B."]


def test_the_win_rate_counts_only_finished_valid_experiments():
    verdicts = ["ship", "inconclusive", "do_not_ship", "no_effect", "keep_running", "invalid"]
    overview = Programme([named(verdict, verdict=verdict) for verdict in verdicts], {})
    assert (overview.win_rate, overview.wins) == ("25%", "1 of 4 finished")


def test_impact_sums_what_was_shipped_under_each_definition():
    results = [
        *(shipped(named(f"a{lift}", lift)) for lift in (0.05, 0.1)),
        shipped(named("other", 0.3), window="1d"),
        samples.rolled_back(),
    ]
    [(heading, table)] = Programme(results, {}).impacts
    assert heading == "What was shipped"
    assert table.rows == [
        ["bought", "2", "+15%", "Not known yet", "+30,000", "Not known yet"],
        ["bought, as defined in other", "1", "+30%", "Not known yet", "+60,000", "Not known yet"],
    ]


def test_the_expected_impact_covers_the_truth_and_the_observed_does_not():
    reports, truths = programme(Scenario("normal", experiments=400), seed=3)
    winners = [report for report in reports if report.recommendation.verdict == "ship"]
    truth = sum(truths[report.name]["B"] for report in winners)
    results = [
        shipped(report, conversions="k") if report in winners else report for report in reports
    ]
    [(_, table)] = Programme(results, {}).impacts
    observed, expected = (cell.replace("%", "").strip(")").split() for cell in table.rows[0][2:4])
    assert float(expected[1][1:]) < 100 * truth < float(expected[3]) < float(observed[0])


@pytest.mark.parametrize("name", ["../up", "Bought", "a b", "é" * 300, "<script>"])
def test_a_metrics_page_has_a_safe_name_of_its_own(name):
    metrics = {name: metric_of(compared(0)), "bought": metric_of(compared(0))}
    files = Renderer().overview(Programme([result_of(metrics, name=one) for one in "ab"], {}))
    assert len({file.lower() for file in files}) == 6
    assert all(Path(file).name == file and len(file) < 99 for file in files)
    assert "<script>" not in "".join(files.values())


def test_an_index_template_written_for_the_first_release_still_works(folder):
    write(
        "own/index.md.j2",
        "{% block experiments %}{% for row in rows %}{{ row.name }} {{ row.title }} "
        "{{ row.status.text }} {{ row.has_report }} {{ row.lift }} {{ row.progress }} "
        "{{ row.owner }} {{ row.error }}{% endfor %}{% endblock %}",
    )
    page = Renderer(folder / "own").overview(Programme([named("a")], {}))["index.md"]
    assert "a a Ship True bought: +5% (+3% to +7%) No plan – None" in page


def pages_after_indexing(results):
    for result in results:
        write(f"reports/{result.name}.json", result.to_json())
    Folder(Path("reports")).write_index()
    assert Folder(Path("reports")).index_differences() == []
    return sorted(file.name for file in Path("reports").glob("metric@*"))


def test_a_metric_has_a_page_only_while_it_is_shared(folder):
    write("reports/metric@notes.md", "Mine.")
    pages = pages_after_indexing([named("a"), named("b")])
    assert pages == ["metric@bought.html", "metric@bought.md", "metric@notes.md"]
    assert "(metric%40bought.md)" in Path("reports/index.md").read_text("utf-8")
    Path("reports/b.json").unlink()
    assert pages_after_indexing([]) == ["metric@notes.md"]


@pytest.mark.parametrize(
    "damage",
    [
        {"decision": Decision("soon", "shipped")},
        {"metrics": {"bought": replace(metric_of(compared(0.1)), groups={})}},
    ],
)
def test_a_damaged_report_spoils_no_page(folder, damage):
    pages_after_indexing([named("a"), named("b"), replace(named("bad"), **damage)])
    assert "bad.json: is damaged" in Path("reports/index.md").read_text("utf-8")
    assert "(a.md)" in Path("reports/metric@bought.md").read_text("utf-8")
