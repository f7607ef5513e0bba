"""What to expect of a variant once it ships: its lift after the prior, and its worth in a year."""

from typing import NamedTuple

from abtest import formatting
from abtest.report import wording
from abtest.report.table import Table
from abtest.result import Result


class Outlook(NamedTuple):
    table: Table
    notes: list[str]


def outlook_of(result: Result, names: list[str]) -> Outlook | None:
    if result.recommendation.verdict == "invalid":
        return None
    labels, observed, expected, yearly = [], [], [], []
    without_prior = {}
    for name in names:
        title = result.metrics[name].title or name
        for comparison in result.metrics[name].comparisons.values():
            lift, impact = comparison.expected_lift, comparison.yearly_impact
            if lift is None and impact is None:
                continue
            if lift is None:
                without_prior[title] = True
            labels.append(f"{title}: {wording.short_pair(comparison, result.control)}")
            observed.append(wording.lift(comparison.lift))
            expected.append("" if lift is None else wording.lift(lift, comparison.expected_lift_ci))
            interval = comparison.yearly_impact_ci
            yearly.append("" if impact is None else wording.yearly(impact, interval))
    if not labels:
        return None
    notes = []
    if any(expected):
        notes.append(
            "The expected lift weighs what was observed against the `prior`, which says how large "
            "effects usually are. Plan with it, as a winner's observed lift is partly luck."
        )
    if without_prior:
        notes.append(
            f"With no `prior` for {formatting.listing(list(without_prior))}, the yearly amount "
            "uses the observed lift, which overstates winners. `abtest learn` gives a prior."
        )
    if any(yearly):
        notes.append("A yearly amount assumes that the effect lasts.")
    columns = [
        ("Metric and variant", labels),
        ("Observed lift", observed),
        ("Expected lift", expected),
        ("In a year", yearly),
    ]
    return Outlook(Table.of_columns(columns), notes)
