"""The result of a run. Its fields are the fields of NAME.json, so their names are fixed.

A field added later needs a default, so that committed reports still open.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from abtest import stable_json

if TYPE_CHECKING:
    from pydantic import TypeAdapter

FORMAT = 1

Interval = tuple[float | None, float | None]
"""An end is None where the interval is open on that side."""

Verdict = Literal[
    "invalid", "do_not_ship", "ship", "keep_running", "no_effect", "inconclusive", "different"
]
Outcome = Literal["better", "worse", "different", "unclear", "untested"]
GuardrailStatus = Literal["passed", "failed", "unresolved"]
Stopping = Literal["fixed", "sequential", "anytime"]


@dataclass(frozen=True)
class Size:
    """An `mde` or `margin`: a share of the baseline, or an amount in the metric's own units."""

    amount: float
    relative: bool


@dataclass(frozen=True)
class Group:
    """One variant's estimate. `n` counts units, or rows for a quantile."""

    n: int
    value: float | None = None
    sd: float | None = None
    ci: Interval | None = None
    pending: int = 0
    sd_mle: float | None = None
    clusters: int | None = None
    unadjusted: float | None = None
    """The value before regression adjustment."""
    counts: dict[str, int] | None = None
    """Units by category, for a category metric."""


@dataclass(frozen=True)
class Effect:
    effect: float | None
    effect_ci: Interval | None
    lift: float | None
    lift_ci: Interval | None


@dataclass(frozen=True)
class TimelinePoint(stable_json.OnOneLine):
    """The effect over the `n` units first exposed up to and including `day`."""

    day: str
    n: int
    effect: float | None
    effect_ci: Interval | None
    lift: float | None = None
    lift_ci: Interval | None = None


@dataclass(frozen=True)
class CountTable:
    """Observed beside expected counts of a chi-square test, as [row][column]."""

    rows: list[str]
    columns: list[str]
    observed: list[list[float]]
    expected: list[list[float]]


@dataclass(frozen=True)
class Comparison:
    """`variant` against `baseline`, or against the metric's target when `baseline` is None."""

    variant: str
    baseline: str | None
    test: str
    why: str
    """Why this test was used, and why anything in it is None or does not decide."""
    statistic: float | None = None
    df: float | None = None
    p_value: float | None = None
    p_adjusted: float | None = None
    significant: bool = False
    effect: float | None = None
    effect_ci: Interval | None = None
    lift: float | None = None
    lift_ci: Interval | None = None
    chance_to_win: float | None = None
    outcome: Outcome = "untested"
    """`better`, `worse` and `different` are significant after correction; `unclear` is not."""
    decides: bool = False
    """False where the p-value cannot be trusted or does not exist."""
    guardrail: GuardrailStatus | None = None
    critical_value: float | None = None
    """What the statistic (its size, when two-sided) must pass, before any correction."""
    interval_note: str | None = None
    """What the interval is, where it does not invert the test."""
    counts: CountTable | None = None
    unadjusted: Effect | None = None
    uncapped: Effect | None = None
    values: tuple[float, float] | None = None
    """Under a ramp: the baseline's and the variant's weighted values, `effect` apart."""
    standard_error: float | None = None
    """Of `effect`, for one look, with no allowance for stopping."""
    p_one_look: float | None = None
    """Under a stopping rule: the p-value that a single look would give. It never decides."""
    harm_since: str | None = None
    """The day on which harm first crossed its bound."""
    diluted_effect: float | None = None
    """With a `trigger`: the effect times the share of all exposed units that triggered."""
    expected_lift: float | None = None
    """With a `prior`: the posterior mean of the lift."""
    expected_lift_ci: Interval | None = None
    yearly_impact: float | None = None
    """With `impact`: the expected lift, or with no prior the observed one, as a yearly amount."""
    yearly_impact_ci: Interval | None = None
    timeline: list[TimelinePoint] = field(default_factory=list)


@dataclass(frozen=True)
class Omnibus:
    """A test that several groups are all alike. It never decides."""

    test: Literal["chi_square", "welch_anova", "cochran_q"]
    statistic: float
    df: float
    p_value: float
    df_denominator: float | None = None


@dataclass(frozen=True)
class Segment:
    groups: dict[str, Group]
    comparisons: dict[str, Comparison]


@dataclass(frozen=True)
class Period:
    """One part of a metric's window, over the units for which it has closed."""

    label: str
    """Like `7d to 14d`."""
    groups: dict[str, Group]
    comparisons: dict[str, Comparison]


@dataclass(frozen=True)
class Trend:
    """The last period's effect less the first's, on the units whose whole window has closed."""

    finding: Literal["fades", "grows", "unclear", "too_early"]
    change: float | None = None
    change_ci: Interval | None = None
    p_value: float | None = None


@dataclass(frozen=True)
class Curve:
    """For a time to an event: by variant, the share of units that had it by each of `days`."""

    days: list[float]
    shares: dict[str, list[float]]


@dataclass(frozen=True)
class Clip:
    """A `cap` or `floor` as applied."""

    kind: Literal["cap", "floor"]
    side: Literal["value", "numerator", "denominator"]
    at: float
    percentile: float | None
    """As typed: 99.9 for `p99.9`."""
    units: dict[str, int]
    """Units clipped, by variant."""


@dataclass(frozen=True)
class Adjustment:
    coefficients: dict[str, float]
    dropped: list[str]
    """Covariates that were constant, or collinear with earlier ones."""
    variance_removed: float
    """A share, from 0 to 1."""
    unbalanced: list[str] = field(default_factory=list)
    """Covariates that were dropped because the variants differ in them."""


@dataclass(frozen=True)
class Metric:
    type: Literal["conversion", "mean", "ratio", "quantile", "category", "funnel", "time_to"]
    role: Literal["primary", "guardrail", "secondary"]
    better: Literal["higher", "lower"]
    format: Literal["number", "percent", "currency"]
    alternative: Literal["two_sided", "greater", "less"]
    groups: dict[str, Group]
    comparisons: dict[str, Comparison]
    omnibus: Omnibus | None = None
    segments: dict[str, dict[str, Segment]] = field(default_factory=dict)
    heterogeneity: dict[str, dict[str, Omnibus]] = field(default_factory=dict)
    """By segment, then comparison: whether the effect differs between the segment's values."""
    description: str | None = None
    mde: Size | None = None
    margin: Size | None = None
    target: float | dict[str, float] | None = None
    quantile: float | None = None
    clips: list[Clip] = field(default_factory=list)
    adjustment: Adjustment | None = None
    title: str | None = None
    window: str | None = None
    """In words, like `over 7 days` or `from day 7 to day 14`."""
    steps: dict[str, Segment] = field(default_factory=dict)
    """Of a funnel, each over all units."""
    periods: list[Period] = field(default_factory=list)
    trend: dict[str, Trend] = field(default_factory=dict)
    """By comparison, for a metric with `periods`."""
    curve: Curve | None = None


@dataclass(frozen=True)
class Check:
    status: Literal["pass", "warn", "fail"]
    p_value: float | None
    message: str
    waived: str | None = None
    """The spec's reason, when it turned a failure into a warning."""
    checked: bool = True
    """False where there was nothing to check with. Its status is then `pass`."""


@dataclass(frozen=True)
class LeftOut:
    """What one step from rows to units left out."""

    step: str
    counted: Literal["rows", "units"]
    by_variant: dict[str, int]
    """Also holds `(none)` for rows that belong to no variant."""


@dataclass(frozen=True)
class Progress:
    """How far a plan has come. Dates are ISO text."""

    start: str
    end: str | None
    planned_units: int | None
    units: int
    days: int
    share: float | None
    started: bool
    complete: bool
    enrolment_closed: str | None = None
    expected_end: str | None = None
    waiting_for: list[str] = field(default_factory=list)
    """The sources (`data`, or a table's name) that have not reached the day the plan needs."""
    detectable: dict[str, Size] = field(default_factory=dict)
    """By primary metric: the effect that the data so far would find with 80% power."""


@dataclass(frozen=True)
class Recommendation:
    verdict: Verdict
    variant: str | None
    tied_with: list[str]
    by_variant: dict[str, Verdict]
    reasons: list[str]
    """Plain sentences. The first gives the verdict with the size of the effect."""


@dataclass(frozen=True)
class Decision:
    date: str
    outcome: Literal["shipped", "rolled_back", "abandoned"]
    variant: str | None = None
    by: str | None = None
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class Result:
    format: int = FORMAT
    name: str
    out_of_date: str | None = None
    """The error of the latest run, when it was refused and this is the last good report."""
    title: str | None = None
    hypothesis: str | None = None
    owner: str | None = None
    tags: list[str] = field(default_factory=list)
    spec_file: str | None = None
    """Where the spec is, as seen from the folder of reports."""
    spec_hash: str
    as_of: str | None
    as_of_given: bool = False
    """Whether `as_of` came from `--as-of` or the decision, and not from the data."""
    read_until: str | None = None
    """The last day with a row, where isolated late dates lie past `as_of`."""
    alpha: float
    correction: Literal["holm", "benjamini_hochberg", "none"]
    stopping: Stopping
    stopping_note: str
    """What the rule means for the reader, and why its intervals are wider if they are."""
    watched: bool = False
    """Whether a final report was followed by more units, which forces `anytime`."""
    recommendation: Recommendation
    decision: Decision | None = None
    edited_since_decision: list[str] = field(default_factory=list)
    """The keys of the analysis that have changed since these numbers were kept."""
    progress: Progress | None = None
    control: str | None
    units: dict[str, int]
    checks: dict[str, Check]
    metrics: dict[str, Metric]
    notes: list[str] = field(default_factory=list)
    """What was seen in the data, or assumed of it, that a reader should know."""
    left_out: list[LeftOut] = field(default_factory=list)
    spec: dict[str, Any] = field(default_factory=dict)
    """The keys that the spec set, after `extends`, in a normal form."""
    sql: list[str] = field(default_factory=list)

    def to_json(self) -> str:
        return stable_json.dumps(self.rounded())

    @staticmethod
    def from_json(text: str | bytes) -> Result:
        """Raises ValueError for text that is not a report."""
        return _reader().validate_json(text)

    def rounded(self) -> Result:
        """With the digits that reports keep, so that threads and engines cannot change a byte."""
        result: Result = stable_json.rounded(self)
        return result

    def _repr_html_(self) -> str:
        # The one import from a higher layer, declared in pyproject.toml.
        from abtest.report import notebook_html

        return notebook_html(self)


@cache
def _reader() -> TypeAdapter[Result]:
    from pydantic import TypeAdapter

    return TypeAdapter(Result)
