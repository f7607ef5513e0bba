"""What an analyst needs to audit a metric: its groups, its tests, and what changed its values."""

from collections.abc import Iterator
from typing import NamedTuple

from abtest import formatting
from abtest.formatting import number
from abtest.report import wording
from abtest.report.categories import has_categories
from abtest.report.table import Table
from abtest.result import Clip, Comparison, CountTable, Metric, Omnibus, Result

_LEAST_P = 1e-7


class TestDetails(NamedTuple):
    title: str
    facts: list[tuple[str, str]]
    counts: Table | None


class MetricDetails(NamedTuple):
    name: str
    description: str | None
    groups: Table
    notes: list[str]
    tests: list[TestDetails]


def metric_details(result: Result, name: str, metric: Metric) -> MetricDetails:
    name = metric.title or name
    tests = [
        TestDetails(
            f"{wording.pair(comparison)}: {wording.title_of_test(comparison.test)}",
            [(label, text) for label, text in _facts(result, name, metric, comparison) if text],
            _counts(comparison.counts) if comparison.counts else None,
        )
        for comparison in metric.comparisons.values()
    ]
    return MetricDetails(
        name, metric.description, _groups(result, metric), list(_notes(metric)), tests
    )


def _groups(result: Result, metric: Metric) -> Table:
    groups, style, digits = list(metric.groups.values()), metric.format, wording.digits_for(metric)
    columns = {f"{wording.counted_in(metric).capitalize()}s": [f"{group.n:,}" for group in groups]}
    optional: dict[str, list[int]] = {
        "Clusters": [group.clusters or 0 for group in groups],
        "Pending": [group.pending for group in groups],
    }
    columns |= {
        name: [f"{n:,}" for n in counts] for name, counts in optional.items() if any(counts)
    }
    if metric.adjustment:
        columns["Raw value"] = [wording.value(group.unadjusted, style, digits) for group in groups]
    if any(group.value is not None for group in groups):
        columns["Adjusted value" if metric.adjustment else "Value"] = [
            wording.value(group.value, style, digits) for group in groups
        ]
        columns[f"{formatting.confidence(result.alpha)} interval"] = [
            wording.value_range(group.ci, style, digits) for group in groups
        ]
    if any(group.sd_mle is not None for group in groups):
        columns["SD"] = [wording.value(group.sd, style) for group in groups]
        columns["SD, maximum likelihood"] = [wording.value(group.sd_mle, style) for group in groups]
    return Table.of_columns([("Variant", list(metric.groups)), *columns.items()])


def _notes(metric: Metric) -> Iterator[str]:
    yield from (_clip(clip, metric.format) for clip in metric.clips)
    if adjustment := metric.adjustment:
        slopes = "; ".join(
            f"{name}: {number(slope, 4)}" for name, slope in adjustment.coefficients.items()
        )
        if slopes:
            removed = formatting.percent(adjustment.variance_removed, 3)
            yield f"Covariates removed {removed} of the variance. Coefficients: {slopes}."
        if adjustment.dropped:
            yield f"Dropped as constant or collinear: {formatting.listing(adjustment.dropped)}."
    if metric.omnibus:
        yield f"Whether all variants are alike: {_omnibus(metric.omnibus)}. This does not decide."


def _clip(clip: Clip, style: str) -> str:
    subject = "Values are" if clip.side == "value" else f"The {clip.side} is"
    at = wording.value(clip.at, style if clip.side == "value" else "number")
    if clip.percentile is not None:
        at += f" (p{number(clip.percentile, 6)} of those that are not zero)"
    units = ", ".join(f"{count:,} in {variant}" for variant, count in clip.units.items())
    verb = "capped" if clip.kind == "cap" else "floored"
    return f"{subject} {verb} at {at}. Units clipped: {units}."


def _omnibus(test: Omnibus) -> str:
    df = " and ".join(number(df, 4) for df in (test.df, test.df_denominator) if df)
    title, statistic = wording.title_of_test(test.test), number(test.statistic, 5)
    return f"{title}, {statistic} on {df} df, {formatting.p_equals(test.p_value)}"


def _facts(
    result: Result, name: str, metric: Metric, comparison: Comparison
) -> Iterator[tuple[str, str | None]]:
    def shown(value: float | None) -> str | None:
        return None if value is None else number(value, 5).replace("-", "−", value < 0)

    yield "Why", comparison.why
    yield from zip(
        ("Null hypothesis", "Alternative"), _hypotheses(name, metric, comparison), strict=True
    )
    if comparison.effect is not None:
        yield (
            "Adjusted effect" if comparison.unadjusted else "Effect",
            wording.effect_text(comparison, metric.format),
        )
    for label, effect in (
        ("Raw effect", comparison.unadjusted),
        ("Uncapped effect", comparison.uncapped),
    ):
        yield label, wording.effect_text(effect, metric.format) if effect else None
    if comparison.standard_error is not None:
        yield (
            "Standard error, one look",
            formatting.difference(comparison.standard_error, metric.format),
        )
    yield "Intervals", comparison.interval_note
    yield "Statistic", shown(comparison.statistic)
    yield "Degrees of freedom", shown(comparison.df)
    critical = comparison.critical_value
    if critical is not None and comparison.test not in ("chi_square", "mann_whitney"):
        sign = {"two_sided": "±", "greater": "", "less": "−"}[metric.alternative]
        yield "Critical value", f"{sign}{number(critical, 4)}"
    elif critical is not None:
        yield "Critical value", number(critical, 4)
    if comparison.p_value is not None:
        yield "p-value", formatting.p_value(comparison.p_value, 4, _LEAST_P)
    if comparison.p_one_look is not None:
        one_look = formatting.p_value(comparison.p_one_look, 4, _LEAST_P)
        yield "p-value, one look", f"{one_look} (it ignores repeated looks, and does not decide)"
    if comparison.p_adjusted is not None and comparison.p_adjusted != comparison.p_value:
        corrected = formatting.p_value(comparison.p_adjusted, 4, _LEAST_P)
        yield "Corrected p-value", f"{corrected}, by {wording.CORRECTIONS[result.correction]}"
    if (chance := comparison.chance_to_win) is not None:
        bounded = formatting.percent(min(max(chance, 0.001), 0.999), 3)
        prefix = "over " if chance > 0.999 else "under " if chance < 0.001 else ""
        yield "Chance to win", f"{prefix}{bounded} (Bayesian; it does not decide)"


def _hypotheses(name: str, metric: Metric, comparison: Comparison) -> tuple[str, str]:
    if has_categories(metric):
        if comparison.baseline:
            pair = f"{comparison.variant} and {comparison.baseline}"
            return f"The shares of {name} are the same in {pair}.", "They differ."
        return f"The shares of {name} in {comparison.variant} are the target's.", "They differ."
    other = f"in {comparison.baseline}"
    if isinstance(metric.target, float | int):
        other = f"the target, {wording.value(metric.target, metric.format, 6)}"
    side = {"two_sided": "higher or lower", "greater": "higher", "less": "lower"}[
        metric.alternative
    ]
    if comparison.test in ("welch_ranks", "mann_whitney"):
        null = f"A unit's {name} is as likely to be higher in {comparison.variant} as {other}."
        return null, f"It tends to be {side} in {comparison.variant}."
    measure = "value" if metric.quantile is None else wording.kind_of(metric)
    null = f"The true {measure} of {name} in {comparison.variant} is the same as {other}."
    return null, f"It is {side} in {comparison.variant}."


def _counts(table: CountTable) -> Table:
    """With a column for each variant, as there are at most two."""
    columns = [
        (variant, [f"{seen:,.0f} ({number(due)})" for seen, due in zip(*counts, strict=True)])
        for variant, *counts in zip(table.rows, table.observed, table.expected, strict=True)
    ]
    return Table.of_columns([("Observed (expected)", table.columns), *columns])
