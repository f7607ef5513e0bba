"""Results built by hand, so that a test can say exactly what a page must show."""

from dataclasses import replace
from datetime import date, timedelta

from abtest.result import (
    Adjustment,
    Comparison,
    Curve,
    Decision,
    Group,
    Metric,
    Omnibus,
    Period,
    Progress,
    Recommendation,
    Result,
    Segment,
    TimelinePoint,
    Trend,
)


def compared(lift, reach=0.02, base=0.2, variant="B", **fields):
    """`reach` is half of the lift's interval."""
    outcome = "better" if lift > reach else "worse" if lift < -reach else "unclear"
    p_value = 0.4 if outcome == "unclear" else 0.003
    comparison = Comparison(
        *(variant, "A", "z", "It is a rate."),
        p_value=p_value,
        p_adjusted=p_value,
        significant=outcome != "unclear",
        effect=lift * base,
        effect_ci=((lift - reach) * base, (lift + reach) * base),
        lift=lift,
        lift_ci=(lift - reach, lift + reach),
        outcome=outcome,
        decides=True,
    )
    return replace(comparison, **fields)


def part(*comparisons, base=0.2, units=1000, pending=0):
    groups = {"A": Group(units, base, pending=pending)}
    for comparison in comparisons:
        groups[comparison.variant] = Group(units, base * (1 + comparison.lift), pending=pending)
    return Segment(groups, {comparison.variant: comparison for comparison in comparisons})


def metric_of(*comparisons, role="primary", pending=0, **fields):
    whole = part(*comparisons, pending=pending)
    metric = Metric(
        "conversion", role, "higher", "percent", "two_sided", whole.groups, whole.comparisons
    )
    return replace(metric, **fields)


def result_of(metrics, verdict="ship", by_variant=None, headline="The headline.", **fields):
    by_variant = by_variant or {"B": verdict}
    result = Result(
        name="sample",
        spec_hash="0",
        as_of="2026-03-20",
        alpha=0.05,
        correction="holm",
        stopping="fixed",
        stopping_note="This is one look.",
        recommendation=Recommendation(verdict, "B", [], by_variant, [headline]),
        control="A",
        units=dict.fromkeys(["A", *by_variant], 1000),
        checks={},
        metrics=metrics,
        spec={
            "data": {"variant": "arm"},
            "metrics": {name: {"type": metrics[name].type} for name in metrics},
        },
    )
    return replace(result, **fields)


def days_of(lifts):
    points = []
    for index, lift in enumerate(lifts):
        day = (date(2026, 3, 2) + timedelta(days=index)).isoformat()
        then = compared(lift, 0.2 / (index + 1) ** 0.5)
        points.append(
            TimelinePoint(day, 100 * (index + 1), then.effect, then.effect_ci, lift, then.lift_ci)
        )
    return points


def running(expected_end="2026-04-05"):
    return Progress("2026-03-02", None, 8000, 4000, 19, 0.5, True, False, None, expected_end)


def outliers():
    """Two large lifts among small ones, and an early spike."""
    lifts = dict(zip("BCDEF", (0.4, 0.15, 0.01, -0.005, 0.002), strict=True))
    comparisons = [compared(lift, variant=name) for name, lift in lifts.items()]
    spike = compared(0.03, timeline=days_of([3.0, 0.2, 0.1, 0.02, -0.01, 0.04, 0.02, 0.03, 0.03]))
    metrics = {"bought": metric_of(*comparisons), "spike": metric_of(spike, role="guardrail")}
    return result_of(metrics, by_variant=dict.fromkeys(lifts, "ship"), name="outliers")


def reversal():
    """In a secondary metric, where it is the easiest to miss."""
    devices = {"phone": part(compared(0.12, 0.05)), "desktop": part(compared(-0.1, 0.05))}
    revenue = metric_of(
        compared(0.01),
        role="secondary",
        segments={"device": devices},
        heterogeneity={"device": {"B": Omnibus("cochran_q", 30, 1, 1e-7)}},
    )
    return result_of({"bought": metric_of(compared(0.05)), "revenue": revenue}, name="reversal")


def features():
    """A live ramp with a funnel, a curve, periods, a trigger, a prior and a harmful variant."""

    def pair(first, second, base=0.2):
        return compared(first, 0.05, base), compared(second, 0.05, base, "C")

    good, bad = pair(0.1, -0.5)
    checkout = metric_of(
        replace(good, expected_lift=0.06, expected_lift_ci=(0.02, 0.1), diluted_effect=0.004),
        replace(bad, harm_since="2026-03-09"),
        title="Checkout",
        window="over 7 days",
        type="funnel",
        pending=1000,
        steps={
            "viewed": part(*pair(0.0, 0.01, 0.8), base=0.8),
            "carted": part(*pair(0.08, -0.3, 0.4), base=0.4),
            "paid": part(good, bad),
        },
    )
    periods = {"0d to 7d": pair(0.2, 0.0), "7d to 14d": pair(0.08, 0.01), "14d to 21d": pair(0, 0)}
    spend = metric_of(
        replace(good, yearly_impact=781_234.5, yearly_impact_ci=(120_400, 1_442_000)),
        replace(bad, values=(0.1875, 0.0875)),
        role="secondary",
        periods=[Period(label, **vars(part(*both))) for label, both in periods.items()],
        trend={"B": Trend("fades", -0.04, (-0.06, -0.02), 0.001), "C": Trend("too_early")},
        adjustment=Adjustment({}, [], 0.0, ["sessions"]),
    )
    shares = {
        name: [top * (1 - 0.7**day) for day in range(15)]
        for name, top in {"A": 0.3, "B": 0.36, "C": 0.15}.items()
    }
    wait = metric_of(good, bad, role="secondary", curve=Curve(list(range(15)), shares))
    return result_of(
        {"checkout": checkout, "spend": spend, "wait": wait},
        "keep_running",
        {"B": "keep_running", "C": "do_not_ship"},
        "Stop C. It halves Checkout.",
        name="features",
        progress=running(),
        units=dict.fromkeys("ABC", 2000),
        tags=["checkout", "web"],
        notes=["Times in `orders` carry no zone, so they are read as UTC."],
    )


def rolled_back():
    decision = Decision("2026-03-25", "rolled_back", note="Support was flooded.")
    metrics = {"bought": metric_of(compared(0.05))}
    return result_of(
        metrics, name="rolled_back", decision=decision, edited_since_decision=["alpha"]
    )


BUILT = [outliers, reversal, features, rolled_back]
