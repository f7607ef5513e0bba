"""From the spellings that the data holds to the levels that a report may show."""

import math

from abtest.engines.session import Session
from abtest.errors import refusal, suggest
from abtest.planner.levels import MOST_SPELLINGS, Levels, Subject, quartiles_query
from abtest.planner.queries import level_queries
from abtest.planner.units import Units
from abtest.query.relation import Row
from abtest.spec.models import Spec
from abtest.text import by_spelling, fold_value, shown

LEAST_UNITS = 10
"""A rarer value could be one person's, and reports get committed."""
_MOST = {"segment": 20, "covariate": 50, "category": 100}


def find_levels(session: Session, units: Units) -> dict[Subject, Levels]:
    inputs, found = units.times.inputs, {}
    for subject, query in level_queries(units).items():
        answer = session.fetch(query)
        is_number = subject.role == "segment" and subject.name in inputs.segment_numbers
        if is_number and sum(value is not None for value, *_ in answer) > _MOST["segment"]:
            found[subject] = Levels(bins=_bins(session, units, subject.name))
        if not (subject in found and found[subject].bins):
            _refuse_odd_categories(inputs.spec, subject, answer)
            found[subject] = levels_of(inputs.spec, subject, answer)
    return found


def levels_of(spec: Spec, subject: Subject, answer: list[Row]) -> Levels:
    groups = by_spelling(
        (value, float(units or 0)) for value, _, units in answer if value is not None
    )
    spellings = {value: tuple(sorted(spelt)) for value, spelt in groups.items()}
    common = [value for value, spelt in groups.items() if sum(spelt.values()) >= LEAST_UNITS]
    if subject.role != "category":
        shown_values = common[: _MOST[subject.role]]
        has_empty = any(value is None for value, *_ in answer)
        listed = tuple((value, spellings[value]) for value in shown_values)
        return Levels(listed, len(listed) < len(groups), has_empty)
    metric = spec.metrics[subject.name]
    if isinstance(metric.target, dict):
        by_fold = {fold_value(value): spelt for value, spelt in spellings.items()}
        return Levels(tuple((it, by_fold.get(fold_value(it), (it,))) for it in metric.target))
    # The spec's own words, as in a `case` or in its inline rows, are no secret.
    source = spec.sources[metric.table or "data"]
    typed = f"{metric.value} {metric.where} {source.rows} {source.query}"
    named = [value for value in sorted(groups) if value in common or f"'{value}'" in typed]
    return Levels(tuple((value, spellings[value]) for value in named), len(named) < len(groups))


def _refuse_odd_categories(spec: Spec, subject: Subject, answer: list[Row]) -> None:
    if subject.role != "category":
        return
    values = sorted(value for value, *_ in answer if value is not None)
    if len(set(map(fold_value, values))) > _MOST["category"] or len(answer) >= MOST_SPELLINGS:
        message = f"has over {_MOST['category']} categories, the limit. Group them with `case`."
        raise refusal(message, "metrics", subject.name)
    if isinstance(target := spec.metrics[subject.name].target, dict):
        for value in values:
            if fold_value(value) not in map(fold_value, target):
                hint = suggest(value, target, "categories")
                message = f"has no share for {shown(value)}, which the data holds. {hint}"
                raise refusal(message, "metrics", subject.name, "target")


def _bins(session: Session, units: Units, segment: str) -> tuple[float, ...]:
    ((least, *quartiles),) = session.fetch(quartiles_query(units, segment))
    if least is None:
        return ()
    if least < quartiles[0]:
        return _rounded(quartiles)
    # A quarter of the units share the least value, as with no spend so far. They get their own bin.
    ((next_least, *_),) = session.fetch(quartiles_query(units, segment, above=least))
    if next_least is None:
        return ()
    digits = -math.floor(math.log10((next_least - least) * 1.000001))
    first = round(math.floor(next_least * 10**digits + 1e-6) / 10**digits, digits)
    return (first, *(edge for edge in _rounded(quartiles) if edge > first))


def _rounded(quartiles: list[float]) -> tuple[float, ...]:
    """To two digits of the distance between the outer ones."""
    spread = quartiles[-1] - quartiles[0] or abs(quartiles[0]) or 1
    digits = 1 - math.floor(math.log10(spread * 1.000001))
    if all(float(value * 4).is_integer() for value in quartiles):  # They are of whole numbers.
        digits = min(digits, 0)
    return tuple(sorted({float(round(value + 1e-9, digits)) for value in quartiles}))
