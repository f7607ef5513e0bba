"""What an analyst needs to audit a metric: its groups, its tests, and what changed its values."""

from collections.abc import Iterator
from typing import NamedTuple

from abtest import formatting
from abtest.formatting import NOTHING, number
from abtest.report import wording
from abtest.result import Clip, Comparison, CountTable, Metric, Omnibus, Result


class Table(NamedTuple):
    """The first column holds labels, and the others numbers."""

    header: list[str]
    rows: list[list[str]]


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
    tests = [
        TestDetails(
            f"{it.variant} vs {it.baseline or 'target'}: {wording.TESTS.get(it.test, it.test)}",
            [(label, text) for label, text in _facts(result, name, metric, it) if text],
            _counts(it.counts) if it.counts else None,
        )
        for it in metric.comparisons.values()
    ]
    return MetricDetails(
        name, metric.description, _groups(result, metric), list(_notes(metric)), tests
    )


def _groups(result: Result, metric: Metric) -> Table:
    groups, style, digits = list(metric.groups.values()), metric.format, wording.digits_for(metric)
    columns = {"Rows" if metric.type == "quantile" else "Units": [f"{it.n:,}" for it in groups]}
    optional: dict[str, list[int]] = {
        "Clusters": [it.clusters or 0 for it in groups],
        "Pending": [it.pending for it in groups],
    }
    columns |= {
        name: [f"{n:,}" for n in counts] for name, counts in optional.items() if any(counts)
    }
    if metric.adjustment:
        columns["Raw value"] = [wording.value(it.unadjusted, style, digits) for it in groups]
    if metric.type != "category":
        columns["Adjusted value" if metric.adjustment else "Value"] = [
            wording.value(it.value, style, digits) for it in groups
        ]
        columns[f"{formatting.confidence(result.alpha)} interval"] = [
            wording.value_range(it.ci, style, digits) for it in groups
        ]
    if any(it.sd_mle is not None for it in groups):
        columns["SD"] = [wording.value(it.sd, style) for it in groups]
        columns["SD, maximum likelihood"] = [wording.value(it.sd_mle, style) for it in groups]
    shares = [
        (
            category,
            [
                formatting.percent((it.counts or {})[category] / it.n, 3) if it.n else NOTHING
                for it in groups
            ],
        )
        for category in (groups[0].counts or {} if groups else {})
    ]
    named = [*columns.items(), *shares]
    rows = zip(metric.groups, *(cells for _, cells in named), strict=True)
    return Table(["Variant", *(name for name, _ in named)], [list(row) for row in rows])


def _notes(metric: Metric) -> Iterator[str]:
    yield from (_clip(clip, metric.format) for clip in metric.clips)
    if adjustment := metric.adjustment:
        slopes = "; ".join(
            f"{name}: {number(it, 4)}" for name, it in adjustment.coefficients.items()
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
    df = " and ".join(number(it, 4) for it in (test.df, test.df_denominator) if it)
    statistic = number(test.statistic, 5)
    return (
        f"{wording.TESTS[test.test]}, {statistic} on {df} df, {formatting.p_equals(test.p_value)}"
    )


def _facts(
    result: Result, name: str, metric: Metric, it: Comparison
) -> Iterator[tuple[str, str | None]]:
    def shown(value: float | None) -> str | None:
        return None if value is None else number(value, 5).replace("-", "−", value < 0)

    yield "Why", it.why
    yield from zip(("Null hypothesis", "Alternative"), _hypotheses(name, metric, it), strict=True)
    if it.effect is not None:
        yield (
            "Adjusted effect" if it.unadjusted else "Effect",
            wording.effect_text(it, metric.format),
        )
    for label, effect in (("Raw effect", it.unadjusted), ("Uncapped effect", it.uncapped)):
        yield label, wording.effect_text(effect, metric.format) if effect else None
    yield "Intervals", it.interval_note
    yield "Statistic", shown(it.statistic)
    yield "Degrees of freedom", shown(it.df)
    critical = it.critical_value
    if critical is not None and it.test not in ("chi_square", "mann_whitney"):
        sign = {"two_sided": "±", "greater": "", "less": "−"}[metric.alternative]
        yield "Critical value", f"{sign}{number(critical, 4)}"
    elif critical is not None:
        yield "Critical value", number(critical, 4)
    if it.p_value is not None:
        yield "p-value", formatting.p_value(it.p_value, 4)
    if it.p_adjusted is not None and it.p_adjusted != it.p_value:
        corrected = formatting.p_value(it.p_adjusted, 4)
        yield "Corrected p-value", f"{corrected}, by {wording.CORRECTIONS[result.correction]}"
    if (chance := it.chance_to_win) is not None:
        bounded = formatting.percent(min(max(chance, 0.001), 0.999), 3)
        prefix = "over " if chance > 0.999 else "under " if chance < 0.001 else ""
        yield "Chance to win", f"{prefix}{bounded} (Bayesian; it does not decide)"


def _hypotheses(name: str, metric: Metric, it: Comparison) -> tuple[str, str]:
    if metric.type == "category":
        if it.baseline:
            return (
                f"The shares of {name} are the same in {it.variant} and {it.baseline}.",
                "They differ.",
            )
        return f"The shares of {name} in {it.variant} are the target's.", "They differ."
    other = f"in {it.baseline}"
    if isinstance(metric.target, float | int):
        other = f"the target, {wording.value(metric.target, metric.format, 6)}"
    side = {"two_sided": "higher or lower", "greater": "higher", "less": "lower"}[
        metric.alternative
    ]
    if it.test in ("welch_ranks", "mann_whitney"):
        null = f"A unit's {name} is as likely to be higher in {it.variant} as {other}."
        return null, f"It tends to be {side} in {it.variant}."
    measure = "rate" if metric.type == "conversion" else wording.kind_of(metric)
    null = f"The true {measure} of {name} in {it.variant} is the same as {other}."
    return null, f"It is {side} in {it.variant}."


def _counts(table: CountTable) -> Table:
    rows = [
        [
            variant,
            *(f"{seen:,.0f} ({number(due)})" for seen, due in zip(observed, expected, strict=True)),
        ]
        for variant, observed, expected in zip(
            table.rows, table.observed, table.expected, strict=True
        )
    ]
    return Table(["Observed (expected)", *table.columns], rows)
