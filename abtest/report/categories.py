"""A category metric's shares."""

from collections.abc import Mapping

from abtest.result import Comparison, Group, Metric


def has_categories(metric: Metric) -> bool:
    return any(group.counts for group in metric.groups.values())


def shares_of(group: Group) -> dict[str, float]:
    counts = group.counts if group.counts and group.n else {}
    return {category: count / group.n for category, count in counts.items()}


def target_shares(metric: Metric) -> dict[str, float]:
    if not isinstance(metric.target, dict):
        return {}
    # With a target, the categories come in its order, but may be spelt as the data spells them.
    categories = next((group.counts for group in metric.groups.values() if group.counts), {})
    total = sum(metric.target.values())
    return dict(zip(categories, (part / total for part in metric.target.values()), strict=False))


def largest_shift(
    metric: Metric, comparison: Comparison, groups: Mapping[str, Group]
) -> tuple[str, float, float] | None:
    """The category whose share moves most, with its share in the baseline and in the variant."""
    baseline = comparison.baseline
    before = shares_of(groups[baseline]) if baseline else target_shares(metric)
    after = shares_of(groups[comparison.variant])
    shifts = [(name, before[name], after[name]) for name in after if name in before]
    return max(shifts, key=lambda shift: round(abs(shift[2] - shift[1]), 9), default=None)
