"""What changed between two states of a repository: rules, verdicts, checks and numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from abtest import stable_json
from abtest.formatting import p_equals
from abtest.report import wording
from abtest.report.edits import analyses_of, as_text, edited_keys
from abtest.report.stored import blaming
from abtest.result import Comparison, Metric, Result
from abtest.spec.models import Spec
from abtest.zones import time_zone


class Snapshot(NamedTuple):
    """One side of the comparison. Each part is by the experiment's name."""

    results: dict[str, Result]
    refusals: dict[str, str]
    specs: dict[str, Spec]

    @property
    def names(self) -> set[str]:
        return {*self.results, *self.refusals, *self.specs}


@dataclass(frozen=True)
class RuleChange:
    """A side is None where the key is not set. For a whole metric, the other is its role."""

    experiment: str
    key: str
    before: str | None
    after: str | None
    after_start: bool
    whole_metric: bool = False


@dataclass(frozen=True)
class Standing:
    verdict: str
    """A verdict, or `refused`."""
    variant: str | None = None
    """The one to ship."""
    stop: list[str] = field(default_factory=list)
    """The variants that do harm, in a test that goes on."""
    decision: str | None = None


@dataclass(frozen=True)
class VerdictChange:
    """A side is None where the experiment has no report."""

    experiment: str
    owner: str | None
    before: Standing | None
    after: Standing | None
    reason: str | None


@dataclass(frozen=True)
class CheckChange:
    """Of a check's status, or for the name `stopping`, of the stopping rule."""

    experiment: str
    name: str
    before: str
    after: str
    message: str


@dataclass(frozen=True)
class NumberChange:
    experiment: str
    label: str
    role: str | None
    before: str | None
    after: str


@dataclass(frozen=True)
class Changes:
    rules: list[RuleChange] = field(default_factory=list)
    verdicts: list[VerdictChange] = field(default_factory=list)
    checks: list[CheckChange] = field(default_factory=list)
    numbers: list[NumberChange] = field(default_factory=list)
    not_rerun: dict[str, list[str]] = field(default_factory=dict)
    """By experiment, the keys in which its spec is ahead of its report."""


def compare(before: Snapshot, after: Snapshot) -> Changes:
    changes = Changes()
    for name in sorted(before.names | after.names):
        with blaming(f"{name}.json"):
            changes.verdicts.extend(_verdict_change(name, before, after))
            for old_name in _earlier_names(name, before, after):
                changes.rules.extend(_rule_changes(old_name, name, before, after))
                old, new = before.results.get(old_name), after.results.get(name)
                if old and new:
                    changes.checks.extend(_check_changes(old, new))
                    changes.numbers.extend(_number_changes(old, new))
            if keys := _keys_ahead_of_report(name, after):
                changes.not_rerun[name] = keys
    return changes


def _earlier_names(name: str, before: Snapshot, after: Snapshot) -> list[str]:
    """A new name on the same data is the same experiment, and must not hide a change of rules."""

    def data(side: Snapshot, name: str) -> object:
        if name in side.specs:
            return stable_json.rounded(side.specs[name].normal_form()["data"])
        return side.results[name].spec["data"] if name in side.results else None

    if name in before.names:
        return [name]
    # A renamed spec leaves its old report behind, so there it is the spec that must be gone.
    gone = (before.names - after.names) | (before.specs.keys() - after.specs.keys())
    wanted = data(after, name)
    return [old_name for old_name in sorted(gone) if wanted and data(before, old_name) == wanted]


def _rule_changes(old_name: str, name: str, before: Snapshot, after: Snapshot) -> list[RuleChange]:
    """Between the reports, and between the specs, as either may be ahead of the other."""
    old_report, old_spec = before.results.get(old_name), before.specs.get(old_name)
    new_report, new_spec = after.results.get(name), after.specs.get(name)
    has_started = _has_started(old_report, old_spec, new_spec)
    changes: dict[tuple[str, str | None], RuleChange] = {}
    for old, new in ((old_report, new_report), (old_spec or old_report, new_spec)):
        if old and new:
            for change in _differences(name, old, new, has_started):
                changes.setdefault((change.key, change.after), change)
    return list(changes.values())


def _has_started(report: Result | None, *specs: Spec | None) -> bool:
    """Whether anyone can have seen data, by either plan: a start cannot be put off afterwards."""
    if report and any(report.units.values()):
        return True
    for spec in filter(None, specs):
        if not spec.plan:  # Its data set is finished.
            return True
        start = spec.plan.start
        if start.replace(tzinfo=start.tzinfo or time_zone(spec.plan.timezone)) <= datetime.now(UTC):
            return True
    return False


def _rules(source: Result | Spec) -> dict[str, Any]:
    """The spec's keys, with the defaults that a reviewer would want to see spelt out."""
    if isinstance(source, Result):
        tree, roles = source.spec, {name: metric.role for name, metric in source.metrics.items()}
    else:
        tree = stable_json.rounded(source.normal_form())
        roles = {name: source.role_of(name) for name in source.metrics}
    metrics = {name: tree["metrics"][name] | {"role": role} for name, role in roles.items()}
    return tree | {"alpha": source.alpha, "correction": source.correction, "metrics": metrics}


def _differences(
    name: str, before: Result | Spec, after: Result | Spec, has_started: bool
) -> Iterator[RuleChange]:
    old, new = analyses_of(_rules(before), _rules(after))
    for key in old | new:
        is_data = key[-1] == "rows" and key[0] in ("data", "tables")
        is_first_decision = key[0] == "decision" and key not in old
        if old.get(key) == new.get(key) or is_data or is_first_decision:
            continue
        was, now = (as_text(side[key]) if key in side else None for side in (old, new))
        role = (*key[:2], "role")
        if key[0] != "metrics" or (role in old and role in new):
            yield RuleChange(name, ".".join(key), was, now, has_started)
        elif key == role:
            yield RuleChange(name, ".".join(key[:2]), was, now, has_started, whole_metric=True)


def _keys_ahead_of_report(name: str, side: Snapshot) -> list[str]:
    report, spec = side.results.get(name), side.specs.get(name)
    if not (report and spec) or report.decision or name in side.refusals:
        return []
    return edited_keys(report.spec, stable_json.rounded(spec.normal_form()))


def _standing(name: str, side: Snapshot) -> Standing | None:
    if name in side.refusals:
        return Standing("refused")
    if not (result := side.results.get(name)):
        return None
    advice = result.recommendation
    return Standing(
        advice.verdict,
        advice.variant if advice.verdict == "ship" else None,
        list(wording.variants_to_stop(result)),
        result.decision.outcome if result.decision else None,
    )


def _verdict_change(name: str, before: Snapshot, after: Snapshot) -> Iterator[VerdictChange]:
    old, new = _standing(name, before), _standing(name, after)
    if old == new and before.refusals.get(name) == after.refusals.get(name):
        return
    result = after.results.get(name)
    described = after.specs.get(name) or result or before.results.get(name)
    reason = after.refusals.get(name) or (result.recommendation.reasons[0] if result else None)
    yield VerdictChange(name, described.owner if described else None, old, new, reason)


def _check_changes(old: Result, new: Result) -> Iterator[CheckChange]:
    if old.stopping != new.stopping:
        yield CheckChange(new.name, "stopping", old.stopping, new.stopping, new.stopping_note)
    for name, check in new.checks.items():
        earlier = old.checks[name].status if name in old.checks else "pass"
        if check.status != earlier:
            yield CheckChange(new.name, name, earlier, check.status, check.message)


def _number_changes(old: Result, new: Result) -> Iterator[NumberChange]:
    if old.units != new.units:
        were, are = (f"{sum(result.units.values()):,}" for result in (old, new))
        yield NumberChange(new.name, "units", None, were, are)
    for name, metric in new.metrics.items():
        earlier = old.metrics.get(name)
        for key, comparison in metric.comparisons.items():
            was = None
            if earlier and key in earlier.comparisons:
                was = _summary(earlier, earlier.comparisons[key])
            if was != (now := _summary(metric, comparison)):
                yield NumberChange(new.name, f"{name}, {key}", metric.role, was, now)


def _summary(metric: Metric, comparison: Comparison) -> str:
    parts = []
    if comparison.effect is not None:
        parts.append(wording.change_text(comparison, metric.format))
    if comparison.p_adjusted is not None:
        parts.append(p_equals(comparison.p_adjusted))
    return ", ".join([*parts, wording.status_of(comparison).text.lower()])
