"""Every key of a spec, with its default and the description that editors show."""

import hashlib
import json
import math
from collections.abc import Iterable
from datetime import date, timedelta
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from abtest.metrics import KINDS
from abtest.metrics.kind import MetricKind
from abtest.result import Stopping
from abtest.spec import values as v
from abtest.text import fold

MetricType = Literal["conversion", "mean", "ratio", "quantile", "category"]
Role = Literal["primary", "guardrail", "secondary"]
Alternative = Literal["two_sided", "greater", "less"]
PerUnit = Literal["sum", "mean", "max", "min", "count"]
TestName = Literal[
    "auto", "chi_square", "z", "fisher", "binomial", "welch", "student", "permutation",
    "welch_ranks", "mann_whitney", "bootstrap", "quantile",
]  # fmt: skip


def _key(description: str, default: Any = None) -> Any:
    return Field(default, description=description)


def _required(description: str) -> Any:
    return Field(description=description)


class Model(BaseModel):
    # Deferred, so that start-up builds one validator for the whole spec and not one per class.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Source(Model):
    """Where rows come from."""

    path: v.Paths | None = _key(
        "A file, glob or list, relative to the spec; or a mapping from variants to files."
    )
    sheet: v.Sheets | None = _key("A workbook's sheet, or a mapping from variants to sheets.")
    rows: list[dict[str, v.Cell]] | None = _key("The rows themselves, as a list of mappings.")
    connection: v.Text | None = _key(
        "A postgresql://, sc:// or spark:// URL, usually as ${VARIABLE}, or a .duckdb file."
    )
    table: v.Text | None = _key("The table to read over `connection`.")
    query: v.Text | None = _key("One SELECT statement to read over `connection`.")
    where: v.Text | None = _key("Keeps only the rows for which this expression is true.")
    unit: v.Text | None = _key("The column that identifies a unit, such as a user.")
    time: v.Text | None = _key("The column with each row's date or time.")
    delimiter: v.Delimiter | None = _key("A text file's separator, where it is ambiguous.")
    encoding: v.Encoding | None = _key("A text file's encoding, if not Unicode or cp1252.")
    decimal: v.DecimalMark | None = _key('The decimal mark, "." or ",", where it is ambiguous.')
    date_format: v.DateFormat | None = _key('How dates are spelt, such as "%d/%m/%Y".')

    @property
    def conditions(self) -> list[str]:
        """The expressions of `where`, which must all hold."""
        return [self.where] if self.where else []

    @property
    def mapped_variants(self) -> list[str]:
        """The variants that `path` or `sheet` name, if either is a mapping."""
        return next((list(by) for by in (self.path, self.sheet) if isinstance(by, dict)), [])


class Data(Source):
    """Who saw what."""

    variant: v.Text | None = _key("The column with each row's variant.")
    cluster: v.Text | None = _key("The column with what was randomised, if coarser than the unit.")
    count: v.Text | None = _key("For aggregated data: the units that each row stands for.")
    cumulative: v.Flag = _key("Whether rows are running totals, of which the latest count.", False)
    frequencies: v.Flag = _key("Confirms that every unit of a row has that row's value.", False)
    max_bytes: v.Bytes | None = _key("Refuses a run that would scan more, such as 500GB.")
    timeout: v.Duration = _key("How long one query on a server may take.", timedelta(minutes=30))

    @property
    def has_variants(self) -> bool:
        return bool(self.variant or self.mapped_variants)


class Phase(Model):
    """A stretch of time with one split."""

    start: v.Moment = _required("When this split began: a day, or a day and a time.")
    split: dict[str, v.Weight] = _required("Intended weights by variant.")


class Variants(Model):
    """The arms of the experiment."""

    control: v.Text | None = _key("The variant that the others are compared with.")
    split: dict[str, v.Weight] | None = _key(
        "Intended weights by variant; equal by default. Any other label is then an error."
    )
    phases: list[Phase] = _key("For a ramp, in place of `split`: each split and its start.", [])
    compare: Annotated[Literal["control", "all_pairs"], v.Word] = _key(
        "Compare each treatment with the control, or every pair of variants.", "control"
    )

    @property
    def weights(self) -> dict[str, float] | None:
        """Of every variant that the spec names. For a ramp, they are those of its last phase."""
        if not self.phases:
            return self.split
        named = {name: 0.0 for phase in self.phases for name in phase.split}
        return named | self.phases[-1].split

    def control_among(self, labels: Iterable[str]) -> str | None:
        return next((it for it in labels if fold(it) == fold(self.control or "")), None)

    def shares(self, labels: Iterable[str]) -> dict[str, float]:
        """Of the variants in the split that have a weight; with no split, of `labels`."""
        weights = self.weights or dict.fromkeys(labels, 1.0)
        return {name: it / sum(weights.values()) for name, it in weights.items() if it}


class Plan(Model):
    """When the experiment runs. Omit it for a finished data set."""

    start: v.Moment = _required("When enrolment starts: a day, or a day and a time.")
    end: v.Day | None = _key("The last day of enrolment, inclusive.")
    units: v.Count | None = _key("The planned total of units, over all variants.")
    timezone: v.Zone = _key("The zone of days, and of times that carry none.", "UTC")
    min_days: v.Days = _key("No early ship before this many days.", 7)
    stopping: Annotated[Stopping, v.Word] | None = _key("Overrides the stopping rule.")

    @property
    def first_day(self) -> date:
        return self.start.date()

    @property
    def rule(self) -> Stopping:
        return self.stopping or ("sequential" if self.units else "fixed" if self.end else "anytime")


class Prior(Model):
    """A normal prior on the lift, for the chance to win."""

    mean: v.Number = _key("The lift expected before the experiment, such as 0%.", 0.0)
    sd: v.Positive = _required("The prior's standard deviation, such as 10%.")


class Impact(Model):
    """What turns a lift into a yearly amount."""

    units_per_year: v.Count = _required("How many units the shipped variant would reach in a year.")


class Covariate(Model):
    """Something known about a unit before its exposure."""

    value: v.Text | None = _key("A column or expression of `data`, or table.column.")
    before: v.Duration | None = _key("The metric itself, over this long before exposure.")

    @property
    def name(self) -> str:
        return f"{v.duration_text(self.before)} before" if self.before else str(self.value)


CovariateOrName = Annotated[
    Covariate,
    BeforeValidator(
        lambda raw: {"value": raw} if isinstance(raw, str) else raw,
        json_schema_input_type=Covariate | str,
    ),
]


class Metric(Model):
    """What is measured, and how it is tested."""

    type: Annotated[MetricType, v.Word] = _required("What kind of number this is.")
    title: v.Text | None = _key("The metric's name in sentences and tables.")
    description: v.Text | None = _key("Shown in the report.")
    table: v.Text | None = _key("The entry of `tables` to read; by default, `data`.")
    value: v.Text | None = _key("A column or expression; by default, the metric's name.")
    numerator: v.Text | None = _key("A ratio's upper column or expression.")
    denominator: v.Text | None = _key("A ratio's lower column or expression; 1 counts rows.")
    quantile: v.Share | None = _key("Which quantile, such as 0.95.")
    where: v.Text | None = _key("Counts only the rows for which this expression is true.")
    window: v.Duration | None = _key("Counts rows for this long after exposure, such as 7d.")
    missing: Annotated[Literal["zero", "drop"], v.Word] | None = _key(
        "What an empty cell means. Without this, one is an error."
    )
    per_unit: Annotated[PerUnit, v.Word] | None = _key("How a unit's rows become one value.")
    cap: v.ClipBound | None = _key("Clips values above a number, or a percentile such as p99.9.")
    floor: v.ClipBound | None = _key("Clips values below a number, or a percentile such as p0.1.")
    covariates: Annotated[list[CovariateOrName], v.OneOrMore] = _key(
        "Columns, or {before: 28d}, that predict the metric and so narrow its interval.", []
    )
    count: v.Text | None = _key("For aggregated data: overrides `data.count`.")
    conversions: v.Text | None = _key("For aggregated data: how many of a row's units converted.")
    mean: v.Text | None = _key("For aggregated data: the mean of a row's units.")
    sd: v.Text | None = _key("For aggregated data: their standard deviation, with n - 1.")
    role: Annotated[Role, v.Word] | None = _key(
        "Primaries decide, guardrails can block, secondaries only inform."
    )
    better: Annotated[Literal["higher", "lower"], v.Word] = _key("The good direction.", "higher")
    mde: v.EffectSize | None = _key("The smallest gain worth having: 3%, 0.5pp or {absolute: 2}.")
    margin: v.EffectSize | None = _key("The largest loss that a guardrail accepts, written as mde.")
    test: Annotated[TestName, v.Word] = _key("The test; `auto` picks it and says why.", "auto")
    alternative: Annotated[Alternative, v.Word] = _key("The test's side.", "two_sided")
    continuity: v.Flag = _key("Whether chi-square uses Yates's correction.", True)
    sigma: v.Positive | None = _key("The known standard deviation, for `test: z` on a mean.")
    target: v.Target | None = _key("Tests each variant against a number, or expected shares.")
    prior: Prior | None = _key("A normal prior on the lift, for the chance to win.")
    impact: Impact | None = _key("Turns the lift into a yearly amount.")
    format: Annotated[Literal["number", "percent", "currency"], v.Word] | None = _key(
        "How values are shown; percent for conversions, else number."
    )

    @property
    def kind(self) -> MetricKind:
        return KINDS[self.type]

    @property
    def sides(self) -> dict[str, str]:
        """The columns or expressions that the metric names, by their key."""
        keys = ("value", "numerator", "denominator", "conversions", "mean", "sd")
        return {key: text for key in keys if (text := getattr(self, key))}

    @property
    def durations(self) -> list[timedelta]:
        return list(filter(None, [self.window, *(it.before for it in self.covariates)]))

    @property
    def window_days(self) -> int:
        return math.ceil((self.window or timedelta()) / timedelta(days=1))

    @property
    def good(self) -> int:
        """The sign of a change for the better."""
        return 1 if self.better == "higher" else -1

    @property
    def is_descriptive(self) -> bool:
        """Whether the metric can show a difference but never a winner."""
        return self.type == "category" or self.target is not None

    @property
    def is_tested_only_for_harm(self) -> bool:
        return self.alternative == ("less" if self.better == "higher" else "greater")

    @property
    def uses_order(self) -> bool:
        """Whether the test needs the values themselves, and not only their sums."""
        return self.type == "quantile" or self.test in ("welch_ranks", "mann_whitney", "bootstrap")

    @property
    def needs_only_sums(self) -> bool:
        percentiles = any(bound and bound.percentile for bound in (self.cap, self.floor))
        return not (self.uses_order or self.type == "category" or percentiles)

    @property
    def style(self) -> Literal["number", "percent", "currency"]:
        return self.format or ("percent" if self.type == "conversion" else "number")


class Decision(Model):
    """What the team did. The report is then written once more, and kept."""

    date: v.Day = _required("The day of the decision, and the last day of data read.")
    outcome: Annotated[Literal["shipped", "rolled_back", "abandoned"], v.Word] = _required(
        "What happened."
    )
    variant: v.Text | None = _key("The variant that was shipped.")
    by: v.Text | None = _key("Who decided.")
    note: v.Text | None = _key("Why.")


class Waivers(Model):
    """Reasons that turn a failed check into a warning."""

    sample_ratio: v.Text | None = _key("Why the variants' sizes may miss the split.")
    multiple_variants: v.Text | None = _key("Why units may have seen two variants.")
    balance: v.Text | None = _key("Why the split may differ between days.")


class Spec(Model):
    """One A/B test: its data, metrics, tests and plan."""

    name: v.ReportName = _key("Names the report files; by default, the spec's stem.", "experiment")
    title: v.Text | None = _key("The report's heading.")
    hypothesis: v.Text | None = _key("What the change should do, and why.")
    owner: v.Text | None = _key("Who to ask about the experiment.")
    tags: Annotated[list[v.Text], v.OneOrMore] = _key("Words that group experiments.", [])
    extends: v.Names | None = _key("Files to inherit from. Mappings merge, and this file wins.")
    alpha: v.Alpha = _key("The accepted rate of false positives.", 0.05)
    correction: Annotated[Literal["holm", "benjamini_hochberg", "none"], v.Word] = _key(
        "The correction for testing several metrics and variants.", "holm"
    )
    data: Data = _required("Who saw what.")
    tables: dict[str, Source] = _key("More sources, joined to `data` by unit.", {})
    variants: Variants = Field(
        default_factory=Variants.model_construct, description="The arms of the experiment."
    )
    plan: Plan | None = _key("When the experiment runs. Omit it for a finished data set.")
    metrics: dict[str, Metric] = _required("What is measured, by name.")
    segments: Annotated[list[v.Text], v.OneOrMore] = _key(
        "Columns, or table.column, to break every metric down by.", []
    )
    waive: Waivers = Field(
        default_factory=Waivers.model_construct,
        description="Reasons that turn a failed check into a warning.",
    )
    decision: Decision | None = _key("What the team did.")

    def role_of(self, name: str) -> Role:
        metric = self.metrics[name]
        if metric.role:
            return metric.role
        any_primary = any(other.role == "primary" for other in self.metrics.values())
        return "secondary" if any_primary or metric.type == "category" else "primary"

    def with_role(self, *roles: Role) -> list[str]:
        return [name for name in self.metrics if self.role_of(name) in roles]

    @property
    def can_name_winner(self) -> bool:
        return any(not self.metrics[name].is_descriptive for name in self.with_role("primary"))

    @property
    def deciding(self) -> list[str]:
        """The metrics that the verdict rests on."""
        if self.can_name_winner:
            return self.with_role("primary", "guardrail")
        return [
            name
            for name, metric in self.metrics.items()
            if metric.is_descriptive and metric.role != "secondary"
        ]

    @property
    def sources(self) -> dict[str, Source]:
        return {"data": self.data, **self.tables}

    def names_read(self, source: str) -> list[str]:
        """The columns and expressions that the spec takes from a source."""
        own = self.sources[source]
        texts = [own.unit or self.data.unit, own.time]
        if own is self.data:
            texts += [self.data.variant, self.data.cluster, self.data.count]
        attributes = [it.value for metric in self.metrics.values() for it in metric.covariates]
        texts += [it.removeprefix(f"{source}.") for it in self.segments + attributes if it]
        for name, metric in self.metrics.items():
            if (metric.table or "data") == source:
                texts += [*(list(metric.sides.values()) or [name]), metric.count]
        return list(dict.fromkeys(filter(None, texts)))

    def normal_form(self) -> dict[str, Any]:
        """The keys that differ from their defaults, the same however they were typed."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.normal_form()).encode()).hexdigest()[:16]


def source_key(name: str) -> tuple[str, ...]:
    return ("data",) if name == "data" else ("tables", name)
