"""The spec's names and expressions, bound to typed columns of its sources.

Typing a text column looks at its cells. Everything that the planner does afterwards runs no query.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from abtest.errors import AbtestError, KeyPath, Problem, refusal
from abtest.ingest import ids
from abtest.ingest.reader import Reader, Rule, Value
from abtest.ingest.source import TypedSource
from abtest.metrics.derived import Needs, needs_of
from abtest.metrics.features import Expression, Feature, Window, values_within
from abtest.metrics.kind import conditions_of
from abtest.planner.row_values import RowValue, condition, finite, row_value, unit_count
from abtest.query.relation import Kind
from abtest.spec.models import Spec, source_key
from abtest.text import shown


class Attribute(NamedTuple):
    """Something known of a unit at its exposure: a segment, a covariate, or an `among`."""

    source: str
    sql: str
    kind: Kind
    rules: tuple[Rule, ...]
    is_covariate: bool = False
    is_whole: bool = False


@dataclass
class Inputs:
    spec: Spec
    needs: dict[str, Needs]
    sources: dict[str, TypedSource]
    label: str
    label_rules: list[Rule] = field(default_factory=list)
    repeat_rules: list[Rule] = field(default_factory=list)
    """For the ids of `data`, if any unit has several rows."""
    assignment_rules: list[Rule] = field(default_factory=list)
    """For the cluster and the count."""
    cluster: Value | None = None
    weight: str | None = None
    """For aggregated rows, the units that each stands for."""
    has_row_per_metric: bool = False
    """Whether each metric has summary rows of its own, so that the same units stand in several."""
    row_values: dict[Feature, RowValue] = field(default_factory=dict)
    segments: dict[str, Attribute] = field(default_factory=dict)
    segment_numbers: dict[str, Attribute] = field(default_factory=dict)
    """The segments that hold numbers, which may be cut into bins."""
    covariates: dict[str, Attribute] = field(default_factory=dict)
    amongs: dict[Expression, Attribute] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    """For each table with a `via`: its id, in the linking table."""
    trigger: Value | None = None

    @property
    def data(self) -> TypedSource:
        return self.sources["data"]

    @property
    def features(self) -> list[Feature]:
        values = (value for needs in self.needs.values() for value in needs.every_value)
        parts = (part for value in values for part in values_within(value))
        return list(dict.fromkeys(part for part in parts if isinstance(part, Feature)))

    @property
    def attributes(self) -> list[Attribute]:
        groups = (self.segments, self.segment_numbers, self.covariates, self.amongs)
        return list(dict.fromkeys(attribute for group in groups for attribute in group.values()))

    def parsed_once(self) -> "Inputs":
        """For a run that scans its sources more than once."""
        return replace(self, sources={name: it.parsed_once() for name, it in self.sources.items()})

    def row_value(self, feature: Feature) -> RowValue:
        return self.row_values[_in_any_window(feature)]


def bind(spec: Spec, readers: Mapping[str, Reader]) -> Inputs:
    """Raises one error with every column that is missing and every expression that is wrong."""
    needs = {name: needs_of(spec, name) for name in spec.metrics}
    sources = {name: TypedSource(name, reader) for name, reader in readers.items()}
    inputs = Inputs(spec, needs, sources, label=readers["data"].dialect.to_text("'all'"))
    problems: list[Problem] = []

    def attempt(step: Callable[..., None], *arguments: object) -> None:
        try:
            step(inputs, *arguments)
        except AbtestError as error:
            problems.extend(error.problems)

    for name in sources:
        attempt(_bind_where, name)
        attempt(_bind_time, name)
    for step in (_bind_units, _bind_assignment, _bind_trigger):
        attempt(step)
    for feature in dict.fromkeys(map(_in_any_window, inputs.features)):
        attempt(_bind_feature, feature)
    for name, metric in spec.metrics.items():
        for among in {part.among for it in needs[name].values for part in values_within(it)}:
            attempt(_bind_among, among)
        for index, covariate in enumerate(metric.covariates):
            attempt(_bind_covariate, covariate.value, ("metrics", name, "covariates", index))
    for name in spec.segments:
        attempt(_bind_segment, name)
    if problems:
        raise AbtestError(*dict.fromkeys(problems))
    _count_units(inputs)
    return inputs


def _in_any_window(feature: Feature) -> Feature:
    return feature._replace(window=Window(), after=None)


def _bind_where(inputs: Inputs, name: str) -> None:
    source, key = inputs.sources[name], (*source_key(name), "where")
    if where := condition(source.reader, conditions_of(inputs.spec.sources[name].where, key)):
        inputs.sources[name] = source._replace(kept=where.sql, where_rules=tuple(where.rules))


def _bind_time(inputs: Inputs, name: str) -> None:
    source, key = inputs.sources[name], (*source_key(name), "time")
    if text := inputs.spec.sources[name].time:
        time = source.reader.value(text, "time", key)
        rules = (*time.rules, ids.never_empty(f"{time.sql} IS NULL", text, key))
        column = source.reader.find(text, key)
        inputs.sources[name] = source._replace(time=time.sql, time_column=column, time_rules=rules)


def _bind_units(inputs: Inputs) -> None:
    spec, sources = inputs.spec, inputs.sources
    if not spec.data.unit:
        return
    named = {
        name: (source.unit or spec.data.unit, (*source_key(name), "unit"))
        for name, source in spec.sources.items()
    }
    links = {name: table.via for name, table in spec.tables.items() if table.via}

    def are_integers(*columns: tuple[str, str]) -> bool:
        """Of sources, each with the source whose id it holds. Integers join faster than text."""
        found = [sources[holder].reader.find(*named[owner]) for holder, owner in columns]
        return all(column and column.type == "integer" for column in found)

    is_native = are_integers(*((name, name) for name in sources if name not in links))
    for name, source in sources.items():
        native = is_native
        if link := links.get(name):
            native = are_integers((name, name), (link, name))
            inputs.links[name] = sources[link].reader.exact(*named[name], native).sql
        unit = ids.read_id(source.reader, *named[name], native)
        sources[name] = source._replace(
            unit=unit.sql, unit_kind=unit.kind, id_rules=tuple(unit.rules)
        )
    inputs.repeat_rules = ids.never_a_word(inputs.data.reader, *named["data"])


def _bind_assignment(inputs: Inputs) -> None:
    data, reader = inputs.spec.data, inputs.data.reader
    if data.variant:
        label = ids.read_label(reader, data.variant, ("data", "variant"), native=False)
        inputs.label, inputs.label_rules = label.sql, label.rules
    elif reader.relation.variant:
        inputs.label = reader.typed.add(reader.relation.variant, "variant")
    if data.cluster:
        key = ("data", "cluster")
        inputs.cluster = ids.read_id(reader, data.cluster, key, native=True)
        inputs.assignment_rules += inputs.cluster.rules
        inputs.assignment_rules += ids.never_a_word(reader, data.cluster, key)
    if data.count:
        count = unit_count(reader, Expression(data.count, ("data", "count")), zero=False)
        inputs.weight = count.sql
        inputs.assignment_rules += count.rules


def _bind_trigger(inputs: Inputs) -> None:
    if trigger := inputs.spec.data.trigger:
        conditions = conditions_of(trigger.where, ("data", "trigger", "where"))
        inputs.trigger = condition(inputs.sources[trigger.table].reader, conditions)


def _bind_feature(inputs: Inputs, feature: Feature) -> None:
    inputs.row_values[feature] = row_value(inputs.sources[feature.source].reader, feature)


def _count_units(inputs: Inputs) -> None:
    """The first deciding metric says how many units there are, if `data.count` cannot."""
    names = [*inputs.spec.deciding, *inputs.spec.metrics]
    features = [it for name in names for it in inputs.needs[name].values if isinstance(it, Feature)]
    values = [inputs.row_value(feature) for feature in features]
    inputs.weight = inputs.weight or next((value.weight for value in values if value.weight), None)
    if inputs.weight and all(it.aggregate == "given" and it.where for it in features):
        inputs.has_row_per_metric = True
        inputs.weight = f"CASE WHEN {values[0].wanted} THEN {inputs.weight} ELSE 0 END"


def _bind_among(inputs: Inputs, among: Expression | None) -> None:
    if among and among not in inputs.amongs:
        attribute = _attribute(inputs, among.text, "flag", among.key)
        number = inputs.data.reader.dialect.integer(attribute.sql)
        inputs.amongs[among] = attribute._replace(sql=number, kind="number")


def _bind_covariate(inputs: Inputs, text: str | None, key: KeyPath) -> None:
    if not text:
        return
    attribute = _attribute(inputs, text, None, key)._replace(is_covariate=True)
    if attribute.kind == "time":
        message = "holds dates, and a covariate is a number or a category. Use an age in days."
        raise refusal(f"{shown(text)} {message}", *key)
    if attribute.kind == "flag":
        words = f"CASE WHEN {attribute.sql} THEN 'true' WHEN NOT {attribute.sql} THEN 'false' END"
        attribute = attribute._replace(sql=words, kind="text")
    inputs.covariates[text] = attribute


def _bind_segment(inputs: Inputs, name: str) -> None:
    segment = inputs.spec.segments[name]
    key = ("segments", list(inputs.spec.segments).index(name) if name == segment.value else name)
    inputs.segments[name] = _attribute(inputs, segment.value, "text", key)
    if segment.bins:
        inputs.segment_numbers[name] = _attribute(inputs, segment.value, "number", key)
        return
    with suppress(AbtestError):  # Numbers that cannot be read are still labels.
        source, text = _home(inputs, segment.value, key)
        column = source.reader.find(text, key)
        if not column or source.reader.kind(column) == "number":
            natural = _attribute(inputs, segment.value, None, key)
            if natural.kind == "number":
                inputs.segment_numbers[name] = natural._replace(rules=())


def _home(inputs: Inputs, text: str, key: KeyPath) -> tuple[TypedSource, str]:
    """The source that a text like `users.plan` reads, and the text as that source knows it."""
    source = inputs.data
    if not source.reader.find(text, key):
        named = (it for name, it in inputs.sources.items() if name != "data" and f"{name}." in text)
        source = max(named, key=lambda table: len(table.name), default=source)
    bare = text.removeprefix(f"{source.name}.")
    return source, bare if source.reader.find(bare, key) else text


def _attribute(inputs: Inputs, text: str, kind: Kind | None, key: KeyPath) -> Attribute:
    source, text = _home(inputs, text, key)
    value = source.reader.value(text, kind, key)
    rules = (*value.rules, *finite(source.reader, value, Expression(text, key)))
    is_whole = value.sql in source.reader.integers
    return Attribute(source.name, value.sql, value.kind, rules, is_whole=is_whole)
