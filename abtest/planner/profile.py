"""The facts about the data that a plan is compiled for, and the tests of time that they give."""

from collections.abc import Mapping
from datetime import date, timedelta
from types import MappingProxyType
from typing import NamedTuple

from abtest.ingest.source import Days, TypedSource
from abtest.metrics.features import Feature, Window
from abtest.planner.binding import Attribute, Inputs
from abtest.query import clock
from abtest.query.nodes import Node, extend
from abtest.query.relation import all_of


class Profile(NamedTuple):
    """From a census of every row, or from the first rows, and then verified by the one scan."""

    start: int | None = None
    """The instant at which enrolment starts."""
    closed: date | None = None
    """The last day of enrolment, once it is known."""
    horizon: date | None = None
    """The last day that may be read."""
    variants: Mapping[str, int] = MappingProxyType({})
    """Each spelling of a label, and its variant's index."""
    strays: tuple[str, ...] = ()
    """Labels that are no variant. Their few rows are left out."""
    repeats: bool = False
    """Whether a unit may have more than one row of `data`."""
    has_earlier_exposures: bool = False
    days: Mapping[str, Days] = MappingProxyType({})
    """For each source that is joined, the days whose rows can matter."""
    grains: Mapping[str, int] = MappingProxyType({})
    """For each source with times, what they are all whole multiples of."""
    complete_to: Mapping[str, date] = MappingProxyType({})
    """For each source with times, the day up to which its windows have closed."""
    is_sampled: bool = False
    is_for_report: bool = False
    """Constants that change from day to day then go by name, so that a report's SQL holds still."""

    def constant(self, name: str, sql: object) -> str:
        return f":{name}" if self.is_for_report else f"({sql})"


class Times:
    """SQL that says which rows are read and enrolled, and which lie in a unit's window."""

    def __init__(self, inputs: Inputs, profile: Profile) -> None:
        self.inputs, self.profile, self.clock = inputs, profile, inputs.data.reader.clock

    def is_read(self, source: TypedSource) -> str | None:
        return self._before_end_of(source, self.profile.horizon, "read_until")

    def has_started(self, source: TypedSource) -> str | None:
        start = self.profile.start
        return f"{source.time} >= {start}" if source.time and start is not None else None

    def is_before_close(self, source: TypedSource) -> str | None:
        closed = self.profile.closed
        return f"{source.time} < {self.clock.end_of(closed)}" if source.time and closed else None

    @property
    def is_enrolled(self) -> str | None:
        """Of a row of `data`."""
        data, strays = self.inputs.data, map(self.clock.dialect.text, self.profile.strays)
        # By name in a report, as a stray label could be somebody's id.
        listed = self.profile.constant("stray_labels", ", ".join(strays))
        is_variant = f"{self.inputs.label} NOT IN {listed}"
        return all_of(
            data.kept,
            self.is_read(data),
            self.has_started(data),
            self.is_before_close(data),
            is_variant if self.profile.strays else None,
        )

    def rows(self, source: TypedSource, wanted: str | None = None) -> Node:
        """The rows that can matter to a unit."""
        days = self.profile.days.get(source.name, Days(last=self.profile.horizon))
        since = None
        if source.time and days.first:
            start = self.profile.constant("first_needed", self.clock.start_of(days.first))
            since = f"{source.time} >= {start}"
        until = self._before_end_of(source, days.last, "last_needed")
        # All of `data` is read for its exposures, and a second scan of it would cost more.
        rows = source.rows(None if self.profile.is_for_report or source.name == "data" else days)
        return extend(rows, {}, all_of(since, until, source.kept, wanted))

    def in_window(self, feature: Feature) -> str | None:
        source, window = self.inputs.sources[feature.source], feature.window
        if not (source.time and self.inputs.data.time):
            return all_of(self.has_started(source), self.is_before_close(source))
        until = self.is_before_close(source)
        if window.end is not None:
            until = f"{source.time} < {self.edge(source.name, anchor_of(window), window.end)}"
        since = self.edge(source.name, anchor_of(window), window.start)
        return all_of(f"{source.time} >= {since}", until)

    def is_pending(self, feature: Feature) -> str | None:
        window = feature.window
        if not window.end or feature.source not in self.profile.complete_to:
            return None
        last = self.clock.end_of(self.profile.complete_to[feature.source])
        end = self.edge(feature.source, anchor_of(window), window.end)
        return f"{end} > {self.profile.constant('complete_until', last)}"

    def is_known_at_exposure(self, attribute: Attribute) -> str | None:
        """Later rows could carry the treatment's own effect into a segment or covariate."""
        source = self.inputs.sources[attribute.source]
        if not (source.time and self.inputs.data.time):
            return None
        anchor = "first_seen_at" if attribute.is_covariate else "exposed_at"
        if clock.DAY not in map(self.profile.grains.get, ("data", source.name)):
            return f"{source.time} <= {anchor}"
        # The same day may be after the exposure. A new user's segment has no earlier row to use.
        offset = timedelta(days=0 if attribute.is_covariate else 1)
        return f"{source.time} < {self.edge(source.name, anchor, offset)}"

    def edge(self, source: str, anchor: str, offset: timedelta = timedelta()) -> str:
        """The instant `offset` after a unit's anchor, as coarsely as the source's times are kept.

        Otherwise, a row that is stored to the minute would fall before its own exposure.
        """
        grain = self.grain(source)
        if grain == clock.DAY:
            return self.clock.floor(anchor, grain, offset.days)
        if grain > self.profile.grains.get("data", 1):
            anchor = self.clock.floor(anchor, grain)
        return f"({anchor} + {clock.microseconds(offset)})" if offset else anchor

    def grain(self, *sources: str) -> int:
        """The coarsest of these sources' and of the units' own times."""
        trigger = self.inputs.spec.data.trigger
        names = ["data", *sources, *([trigger.table] if trigger else [])]
        return max(self.profile.grains.get(name, 1) for name in names)

    def phase(self, instant: str) -> str:
        phases = self.inputs.spec.variants.phases
        whens = " ".join(
            f"WHEN {instant} < {self.clock.instant(phase.start)} THEN {index}"
            for index, phase in enumerate(phases[1:])
        )
        return (
            f"CASE {whens} ELSE {len(phases) - 1} END" if whens else self.clock.dialect.integer("0")
        )

    def _before_end_of(self, source: TypedSource, day: date | None, name: str) -> str | None:
        if not (source.time and (day or self.profile.is_for_report)):
            return None
        return f"{source.time} < {self.profile.constant(name, day and self.clock.end_of(day))}"


def anchor_of(window: Window) -> str:
    return "enrolled_at" if window.anchor == "enrolment" else "first_seen_at"
