"""The metrics that a first spec proposes, from the data's own columns and from event tables."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from abtest.design import guesses
from abtest.design.survey import Profile
from abtest.query.clock import DAY
from abtest.text import quoted

_MOST_EVENTS = 5


class Proposal(NamedTuple):
    name: str
    keys: str
    doubt: str | None = None
    """With one, the metric is written as a comment."""


class EventTable(NamedTuple):
    name: str
    path: str
    columns: list[Profile]
    unit: Profile
    time: Profile | None

    @property
    def others(self) -> list[Profile]:
        return [it for it in self.columns if it is not self.unit and not guesses.is_id(it)]

    @property
    def describes_units(self) -> bool:
        """Whether it has one row for each unit, with labels and no time, as a list of users has."""
        has_labels = any(column.kind == "text" for column in self.others)
        return has_labels and not self.time and self.unit.distinct == self.unit.rows

    def has_history(self, exposed: Profile | None) -> bool:
        return bool(self.time and exposed and self.time.lowest < exposed.lowest - DAY)


def typed(text: str) -> str:
    """As YAML needs it."""
    is_plain = re.fullmatch(r"[\w./][\w./-]*( [\w./-]+)*", text)
    return text if is_plain else json.dumps(text, ensure_ascii=False)


def of_units(columns: list[Profile], has_repeats: bool) -> Iterator[Proposal]:
    for column in columns:
        keys = "type: conversion" if column.is_binary else "type: mean"
        if has_repeats and not column.is_binary:
            keys += f", per_unit: {'mean' if guesses.is_delay(column.name) else 'sum'}"
        yield _of_column(column, keys)


def of_summaries(columns: list[Profile], count: Profile) -> Iterator[Proposal]:
    spreads = list(filter(guesses.is_spread, columns))
    for column in (column for column in columns if column not in spreads):
        name = typed(column.name)
        if spreads and guesses.is_average(column):
            yield _of_column(column, f"type: mean, mean: {name}, sd: {typed(spreads[0].name)}")
        elif column.is_whole and column.name in count.never_below and not guesses.is_money(column):
            doubt = "This looks like another count of units." if guesses.is_count(column) else None
            yield _of_column(column, f"type: conversion, conversions: {name}", doubt)
        else:
            doubt = "A mean needs each row's average and standard deviation."
            yield _of_column(column, f"type: mean, mean: {name}, sd: column", doubt)


def of_rarest_label(columns: list[Profile]) -> Iterator[Proposal]:
    """For a log with no numbers, in which the rarest event is the likeliest goal."""
    events = [it for it in columns if it.kind == "text" and it.labels and not it.empty]
    for column in events[:1]:
        rarest = _by_rarity(column)[0]
        yield Proposal(rarest, f"type: conversion, value: {_test(column, rarest)}")


def of_table(table: EventTable, exposed: Profile | None) -> Iterator[Proposal]:
    source = f"table: {table.name}"
    if table.time and exposed:
        # Most units' windows should have closed by the table's last row.
        source += f", window: {'7d' if table.time.highest - exposed.lowest >= 14 * DAY else '1d'}"

    def proposal(name: str, keys: str, doubt: str | None = None) -> Proposal:
        return Proposal(name, _with_direction(keys, name), doubt)

    if event := next(filter(guesses.is_event, table.others), None):
        for label in _by_rarity(event)[:_MOST_EVENTS]:
            name = label.lower() if event.has_mixed_case else label
            yield proposal(name, f"type: conversion, {source}, where: {_test(event, label)}")
    else:
        yield proposal(f"any_{table.name}", f"type: conversion, {source}")
    for column in table.others:
        if column.kind == "number" and column.is_readable and column.distinct > 1:
            keys = f"type: {'conversion' if column.is_binary else 'mean'}, {source}"
            keys += f", value: {typed(column.name)}"
            if guesses.is_delay(column.name) and not column.is_binary:
                keys += ", per_unit: mean" + (", missing: drop" if column.empty else "")
            elif column.empty:
                keys += ", missing: zero"
            yield proposal(f"{table.name}_{column.name}", keys, guesses.doubt_about(column))


def _of_column(column: Profile, keys: str, doubt: str | None = None) -> Proposal:
    keys, doubt = _with_direction(keys, column.name), guesses.doubt_about(column) or doubt
    if column.empty and not doubt:
        keys, doubt = f"{keys}, missing: drop", "It has empty cells: choose drop or zero."
    return Proposal(column.name, keys, doubt)


def _with_direction(keys: str, name: str) -> str:
    return f"{keys}, better: lower" if guesses.is_better_lower(name) else keys


def _by_rarity(column: Profile) -> list[str]:
    return sorted(column.labels, key=lambda label: (column.labels[label], label))


def _test(column: Profile, label: str) -> str:
    subject = quoted(column.name)
    if re.fullmatch("event|action|status|kind|[a-z]+_[a-z_]+", column.name):  # No word of SQL's.
        subject = column.name
    if column.has_mixed_case:
        subject, label = f"lower({subject})", label.lower()
    return typed(" = ".join([subject, quoted(label, "'")]))
