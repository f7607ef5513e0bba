"""Every key of a spec, with its default and the description that editors show."""

import hashlib
import json
import math
from collections.abc import Iterable
from datetime import date, timedelta
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_serializer,
    model_validator,
)

from abtest.metrics import KINDS
from abtest.metrics.features import Feature, features_within
from abtest.metrics.kind import Declaration, Entry, MetricKind, conditions_of
from abtest.metrics.tests import TESTS, WELCH
from abtest.result import Stopping
from abtest.spec import values as v
from abtest.text import fold

MetricType = Literal["conversion", "mean", "ratio", "quantile", "category", "funnel", "time_to"]
Role = Literal["primary", "guardrail", "secondary"]
Alternative = Literal["two_sided", "greater", "less"]
PerUnit = Literal["sum", "mean", "max", "min", "count", "distinct", "first", "last"]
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
    connection: v.Text | None = _key("A server's URL, usually as ${VARIABLE}, or a .duckdb file.")
    table: v.Text | None = _key("The table to read over `connection`.")
    query: v.Text | None = _key("One SELECT over `connection`, or beside `path` over `source`.")
    where: v.Where | None = _key("Keeps the rows that meet this condition, or these named ones.")
    unit: v.Text | None = _key("The column that identifies a unit, such as a user.")
    time: v.Text | None = _key("The column with each row's date or time.")
    delimiter: v.Delimiter | None = _key("A text file's separator, where it is ambiguous.")
    encoding: v.Encoding | None = _key("A text file's encoding, if not Unicode or cp1252.")
    decimal: v.DecimalMark | None = _key('The decimal mark, "." or ",", where it is ambiguous.')
    date_format: v.DateFormat | None = _key('How dates are spelt, such as "%d/%m/%Y".')

    @property
    def conditions(self) -> list[str]:
        """The expressions of `where`, which must all hold."""
        return [condition.text for condition in conditions_of(self.where, ())]

    @property
    def mapped_variants(self) -> list[str]:
        """The variants that `path` or `sheet` name, if either is a mapping."""
        return next((list(by) for by in (self.path, self.sheet) if isinstance(by, dict)), [])


class Table(Source):
    """Rows that are joined to `data` by unit."""

    via: v.Text | None = _key("A table that has both `data.unit` and this table's `unit`.")


class Trigger(Model):
    """What a unit must do before the variants can differ for it."""

    table: v.Text = _required("The entry of `tables` to read.")
    where: v.Where | None = _key("Which of its rows trigger.")


class Data(Source):
    """Who saw what."""

    variant: v.Text | None = _key("The column with each row's variant.")
    cluster: v.Text | None = _key("The column with what was randomised, if coarser than the unit.")
    count: v.Text | None = _key("For aggregated data: the units that each row stands for.")
    cumulative: v.Flag = _key("Whether rows are running totals, of which the latest count.", False)
    frequencies: v.Flag = _key("Confirms that every unit of a row has that row's value.", False)
    exclude: Annotated[list[v.Text], v.OneOrMore] = _key(
        "Tables of units to leave out, such as bots.", []
    )
    trigger: Trigger | None = _key("Enrols a unit at its first such row after exposure.")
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
    before: v.Before | None = _key("The metric itself, over this long before exposure; or auto.")

    @property
    def name(self) -> str:
        if isinstance(self.before, timedelta):
            return f"{v.duration_text(self.before)} before"
        return self.value or "history"


class Step(Model):
    """One step of a funnel."""

    table: v.Text | None = _key("The entry of `tables` to read; by default, the metric's.")
    where: v.Where | None = _key("Which rows take the step.")


class Segment(Model):
    """Something known at exposure, to break every metric down by."""

    value: v.Text = _required("A column or expression of `data`, or table.column.")
    bins: list[v.Number] | None = _key("Where to cut a number, such as [30, 50].")

    @model_serializer(mode="wrap")
    def _briefly(self, in_full: Any) -> Any:
        return in_full(self) if self.bins else self.value


def _short_for(key: str, model: type[Model]) -> BeforeValidator:
    """Lets plain text stand for a mapping with just this key."""
    return BeforeValidator(
        lambda raw: {key: raw} if isinstance(raw, str) else raw, json_schema_input_type=model | str
    )


def _covariates(raw: object) -> object:
    if isinstance(raw, str) and raw.strip().lower() == "auto":
        return [{"before": "auto"}]
    return raw if isinstance(raw, list) else [raw]


def _by_name(raw: object) -> object:
    """A segment in a list is named by its own text."""
    if isinstance(raw, dict):
        return raw
    items = raw if isinstance(raw, list) else [raw]
    if any(isinstance(item, dict) for item in items):
        raise ValueError("is a list of columns, or a mapping like {age: {value: age, bins: [30]}}.")
    names = [v.read_text(item) for item in items]
    if len(set(map(fold, names))) < len(names):
        raise ValueError("names a segment twice.")
    return {name: name for name in names}


class Metric(Model):
    """What is measured, and how it is tested."""

    type: Annotated[MetricType, v.Word] = _required("What kind of number this is.")
    title: v.Text | None = _key("The metric's name in sentences and tables.")
    description: v.Text | None = _key("Shown in the report.")
    use: v.Text | None = _key("An entry of `library` to start from. The other keys override it.")
    table: v.Text | None = _key("The entry of `tables` to read; by default, `data`.")
    value: v.Text | None = _key("A column or expression; by default, the metric's name.")
    numerator: v.Side | None = _key("A ratio's upper column or expression.")
    denominator: v.Side | None = _key("A ratio's lower column or expression; 1 counts rows.")
    formula: v.Text | None = _key("An expression over other metrics' values for the unit.")
    steps: dict[str, Annotated[Step, _short_for("where", Step)]] = _key(
        "A funnel's steps in order, each a condition or a {table, where}.", {}
    )
    quantile: v.Share | None = _key("Which quantile, such as 0.95.")
    where: v.Where | None = _key("Counts the rows that meet this condition, or these named ones.")
    among: v.Text | None = _key("Keeps only the units for which this held at exposure.")
    window: v.Window | None = _key("When rows count, after exposure: 7d, or {from: 7d, to: 14d}.")
    periods: v.Duration | None = _key("Also measures each part of the window that is this long.")
    missing: Annotated[Literal["zero", "drop"], v.Word] | None = _key(
        "What an empty cell means. Without this, one is an error."
    )
    per_unit: Annotated[PerUnit, v.Word] | None = _key("How a unit's rows become one value.")
    cap: v.ClipBound | None = _key("Clips values above a number, or a percentile such as p99.9.")
    floor: v.ClipBound | None = _key("Clips values below a number, or a percentile such as p0.1.")
    covariates: Annotated[
        list[Annotated[Covariate, _short_for("value", Covariate)]], BeforeValidator(_covariates)
    ] = _key(
        "auto, columns, or {before: 28d}: what predicts the metric, and narrows its interval.", []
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

    @model_validator(mode="before")
    @classmethod
    def _with_defaults_of_kind(cls, raw: Any) -> Any:
        typed = raw.get("type") if isinstance(raw, dict) else None
        kind = KINDS.get(v.read_word(typed)) if isinstance(typed, str) else None
        return {**kind.defaults, **raw} if kind else raw

    @property
    def kind(self) -> MetricKind:
        return KINDS[self.type]

    @property
    def formulas(self) -> dict[str, str]:
        """By the key that holds each."""
        sides = {"numerator": self.numerator, "denominator": self.denominator}
        formulas = {key: side["formula"] for key, side in sides.items() if isinstance(side, dict)}
        return formulas | ({"formula": self.formula} if self.formula else {})

    @property
    def good(self) -> int:
        """The sign of a change for the better."""
        return 1 if self.better == "higher" else -1

    @property
    def is_descriptive(self) -> bool:
        """Whether the metric can show a difference but never a winner."""
        return self.kind.summary == "shares" or self.target is not None

    @property
    def is_tested_only_for_harm(self) -> bool:
        return self.alternative == ("less" if self.better == "higher" else "greater")

    @property
    def needs(self) -> str:
        """The summary of each variant that the metric's test reads."""
        if self.kind.summary == "quantile":
            return "order_statistics"
        return TESTS[self.test].needs if self.test in TESTS else "sums"

    @property
    def uses_order(self) -> bool:
        """Whether the test needs the values themselves, and not only their sums."""
        return self.needs != "sums"

    @property
    def needs_only_sums(self) -> bool:
        percentiles = any(bound and bound.percentile for bound in (self.cap, self.floor))
        return not (self.uses_order or self.kind.summary == "shares" or percentiles)

    @property
    def style(self) -> Literal["number", "percent", "currency"]:
        return self.format or ("percent" if self.kind.summary == "rate" else "number")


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
    tables: dict[str, Table] = _key("More sources, joined to `data` by unit.", {})
    variants: Variants = Field(
        default_factory=Variants.model_construct, description="The arms of the experiment."
    )
    plan: Plan | None = _key("When the experiment runs. Omit it for a finished data set.")
    metrics: dict[str, Metric] = _required("What is measured, by name.")
    library: dict[str, Metric] = _key("Metrics that run only when `metrics` names them.", {})
    covariates: Annotated[Literal["auto"], v.Word] | None = _key(
        "auto adjusts every metric that has a history."
    )
    segments: Annotated[
        dict[str, Annotated[Segment, _short_for("value", Segment)]], BeforeValidator(_by_name)
    ] = _key("Columns, or table.column, to break every metric down by: a list, or by name.", {})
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
        return "secondary" if any_primary or metric.kind.summary == "shares" else "primary"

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

    @property
    def metric_names(self) -> list[str]:
        """Those that a formula may use."""
        return [*self.metrics, *self.library]

    def declaration(self, name: str) -> Declaration:
        entry = Entry(self, name)
        return entry.metric.kind.declare(entry)

    def features_of(self, name: str) -> list[Feature]:
        return features_within(*self.declaration(name).values)

    def sources_of(self, name: str) -> list[str]:
        return list(dict.fromkeys(feature.source for feature in self.features_of(name)))

    def window_days(self, name: str) -> int:
        """The days until a unit's value is final. 0 with no window."""
        longest = max(feature.window.end or timedelta() for feature in self.features_of(name))
        return math.ceil(longest / timedelta(days=1))

    def has_open_window(self, name: str) -> bool:
        """Whether a unit's value keeps changing as long as the experiment runs."""
        return any(
            feature.window.end is None and self.sources[feature.source].time
            for feature in self.features_of(name)
        )

    def window_words(self, name: str) -> str | None:
        """Like `over 7 days`. None unless all of the metric's rows have one window."""
        window, *others = {feature.window for feature in self.features_of(name)}
        return None if others or not window.end else v.span_words(v.Span(window.start, window.end))

    def has_history(self, name: str) -> bool:
        sources = self.sources_of(name)
        timed = self.data.time and all(self.sources[source].time for source in sources)
        return bool(timed) and "data" not in sources

    def with_shared_covariates(self) -> "Spec":
        """With the top-level `covariates: auto` handed to each metric that can take it."""
        metrics, automatic = dict(self.metrics), Covariate.model_construct(before="auto")
        for name, metric in self.metrics.items() if self.covariates else ():
            is_open = "covariates" in metric.kind.keys and metric.target is None
            is_chosen = "covariates" in metric.model_fields_set
            fits = metric.test in ("auto", WELCH.name)
            if is_open and fits and not is_chosen and self.has_history(name):
                metrics[name] = metric.model_copy(update={"covariates": [automatic]})
        return self.model_copy(update={"metrics": metrics, "covariates": None})

    def names_read(self, source: str) -> list[str]:
        """The columns and expressions that the spec takes from a source."""
        own = self.sources[source]
        if own.query:  # The file's columns are the query's business.
            return []
        texts = [own.unit or self.data.unit, own.time]
        texts += [table.unit for table in self.tables.values() if table.via == source]
        if own is self.data:
            texts += [self.data.variant, self.data.cluster, self.data.count]
        attributes = [it.value for metric in self.metrics.values() for it in metric.covariates]
        attributes += [segment.value for segment in self.segments.values()]
        texts += [text.removeprefix(f"{source}.") for text in attributes if text]
        for feature in (it for name in self.metrics for it in self.features_of(name)):
            if feature.source == source:
                read = [feature.value, feature.units, *(value for value, _ in feature.beside)]
                texts += [expression.text for expression in read if expression]
        return list(dict.fromkeys(filter(None, texts)))

    def words_about(self, source: str) -> list[str]:
        """The variants, and every expression that may read a source beyond `names_read`."""
        trigger = self.data.trigger
        features = [it for name in self.metrics for it in self.features_of(name)]
        conditions = [text for it in features if it.source == source for text in it.where]
        conditions += [it.among for it in features if it.among]
        conditions += conditions_of(trigger.where if trigger else None, ())
        texts = [self.variants.control, *(self.variants.weights or ()), self.sources[source].query]
        return [*filter(None, texts), *(condition.text for condition in conditions)]

    def normal_form(self) -> dict[str, Any]:
        """The keys that differ from their defaults, the same however they were typed."""
        form = self.model_dump(mode="json", exclude_defaults=True)
        if self.segments and all(name == it for name, it in form["segments"].items()):
            form["segments"] = list(self.segments)
        return form

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.normal_form()).encode()).hexdigest()[:16]


def source_key(name: str) -> tuple[str, ...]:
    return ("data",) if name == "data" else ("tables", name)
