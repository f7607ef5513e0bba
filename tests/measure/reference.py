"""The documented rules from rows to units, applied one row at a time in plain Python.

It imports nothing from abtest. It reads a spec's mapping, whose sources are inline rows with the
columns `user` and `at`. Expressions are looked up in EXPRESSIONS, and not parsed.
"""

import statistics
from collections import defaultdict
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

DAY = timedelta(days=1)
PENDING = "pending"

EXPRESSIONS = {
    "1": lambda row: 1,
    "kind = 'x'": lambda row: row["kind"] == "x",
    "kind = 'y'": lambda row: row["kind"] == "y",
    "kind = 'z'": lambda row: row["kind"] == "z",
    "kind <> 'z'": lambda row: row["kind"] != "z",
    "date(at)": lambda row: row["day"],
    "size > 1": lambda row: row["size"] > 1,
    "users.plan = 'pro'": lambda row: row["plan"] == "pro",
    "users.age": lambda row: row["age"],
    "spent - paid": lambda values: values["spent"] - values["paid"],
    "visits >= 2": lambda values: values["visits"] >= 2,
    "2 * net + acted": lambda values: 2 * values["net"] + values["acted"],
}


def evaluated(text, row):
    return EXPRESSIONS[text](row) if text in EXPRESSIONS else row[text]


def duration(text):
    return int(text[:-1]) * {"d": DAY, "h": timedelta(hours=1)}[text[-1]]


def window_of(metric):
    window = metric.get("window")
    if isinstance(window, dict):
        return duration(window["from"]), duration(window["to"])
    return timedelta(), window and duration(window)


class Unit(NamedTuple):
    user: object
    arm: str
    cluster: object
    phase: int
    exposed: datetime
    first_seen: datetime
    enrolled: datetime


class Experiment:
    def __init__(self, spec, as_of=None):
        self.spec, self.data, self.plan = spec, spec["data"], spec.get("plan", {})
        self.zone = ZoneInfo(self.plan.get("timezone", "UTC"))
        self.metrics = spec.get("library", {}) | spec["metrics"]
        self.sources = {"data": self.data, **spec["tables"]}
        self.as_of = as_of
        self.rows = {name: self._read(source) for name, source in self.sources.items()}
        self.closed = self.plan.get("end")
        if planned_day := self._day_of_planned_units():
            self.closed = min(planned_day, self.closed or date.max)
        self.units = self._enrol()

    def instant(self, moment):
        moment = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
        return moment.replace(tzinfo=self.zone).astimezone(UTC)

    def day(self, instant):
        return instant.astimezone(self.zone).date()

    def _read(self, source):
        rows = [
            row
            for row in source["rows"]
            if "where" not in source or evaluated(source["where"], row)
        ]
        if "time" not in source:
            return rows
        rows = [row | {"at": self.instant(row["at"])} for row in rows]
        rows = [row | {"day": self.day(row["at"])} for row in rows]
        return [row for row in rows if row["day"] <= (self.as_of or date.max)]

    def has_dates_only(self, *tables):
        """A window that starts at a trigger is no finer than the trigger's times."""
        trigger = self.data.get("trigger", {}).get("table", "data")
        return any(
            not isinstance(row["at"], datetime)
            for name in ("data", trigger, *tables)
            for row in self.sources[name]["rows"]
        )

    def _enrol(self, keeps_unordered=False):
        phases = [self.instant(it["start"]) for it in self.spec["variants"].get("phases", [])]
        starts = phases[:1] + ([self.instant(self.plan["start"])] if self.plan else [])
        rows = [
            row
            for row in self.rows["data"]
            if all(row["at"] >= start for start in starts) and self._is_open(row)
        ]
        by_user = defaultdict(list)
        for row in rows:
            by_user[row["user"]].append(row)
        cluster = self.data.get("cluster", "user")
        cluster_of = {user: self._first(own, cluster) for user, own in by_user.items()}
        units, self.mixed, self.unordered = [], set(), set()
        for user, own in by_user.items():
            together = [row for row in rows if cluster_of[row["user"]] == cluster_of[user]]
            dealt = min(row["at"] for row in together)
            arms = {row["arm"] for row in together if row["at"] == dealt}
            if len({row["arm"] for row in together}) > 1:
                self.mixed.add(cluster_of[user])
            if len(arms) > 1 and not keeps_unordered:
                self.unordered.add(cluster_of[user])
                continue
            exposed = min(row["at"] for row in own)
            first_seen = min(row["at"] for row in self.rows["data"] if row["user"] == user)
            phase = sum(dealt >= start for start in phases[1:])
            arm = min(arms)
            units.append(Unit(user, arm, cluster_of[user], phase, exposed, first_seen, exposed))
        for table in self.data.get("exclude", []):
            units = [unit for unit in units if not self.rows_of(unit, table, units)]
        self.exposed = units
        if "trigger" not in self.data:
            return units
        return [triggered for unit in units if (triggered := self._triggered(unit))]

    def _triggered(self, unit):
        trigger = self.data["trigger"]
        since = self.edge(unit.exposed, timedelta(), trigger["table"])
        times = [
            row["at"]
            for row in self.rows_of(unit, trigger["table"], self.exposed, trigger.get("where"))
            if row["at"] >= since and self._is_open(row)
        ]
        return unit._replace(enrolled=min(times)) if times else None

    def _is_open(self, row):
        return row["day"] <= (self.closed or date.max)

    def _day_of_planned_units(self):
        days = sorted(self.day(unit.enrolled) for unit in self._enrol(keeps_unordered=True))
        if len(days) < self.plan.get("units", float("inf")):
            return None
        return max(days[self.plan["units"] - 1], days[0] + (self.plan["min_days"] - 1) * DAY)

    @staticmethod
    def _first(rows, text):
        return min((row["at"], evaluated(text, row)) for row in rows)[1]

    def rows_of(self, unit, table, units, where=None):
        rows = [row for row in self.rows[table] if not where or evaluated(where, row)]
        if "via" not in self.sources[table]:
            return [row for row in rows if row["user"] == unit.user]
        links = {(it["user"], it["account"]) for it in self.rows[self.sources[table]["via"]]}

        def owner(account):
            linked = (it for it in units if (it.user, account) in links)
            return min(linked, key=lambda it: (it.exposed, str(it.user)), default=None)

        return [row for row in rows if owner(row["account"]) == unit]

    def edge(self, anchor, offset, table):
        if self.has_dates_only(table):
            return self.instant(self.day(anchor) + offset)
        return anchor + offset

    def known(self, unit, text):
        """What a segment or an `among` reads: the latest row at exposure, or the first exposure."""
        if not text.startswith("users."):
            own = self.rows_of(unit, "data", self.units)
            return self._first([row for row in own if row["at"] >= unit.exposed], text)
        rows = self.rows_of(unit, "users", self.units)
        rows = [row for row in rows if row["at"] <= unit.exposed]
        latest = max((row["at"] for row in rows), default=None)
        return min((evaluated(text, row) for row in rows if row["at"] == latest), default=None)

    def is_pending(self, unit, table, end):
        days = [row["day"] for name in ("data", table) for row in self.rows[name]]
        complete = self.instant((self.as_of or max(days)) + DAY)
        return bool(end) and self.edge(unit.enrolled, end, table) > complete

    def counted_rows(self, unit, table, where, window):
        """A window that ends at zero is a history."""
        start, end = window
        if table == "data" and end is None:  # These hold the unit's own values, trigger or not.
            rows = self.rows_of(unit, table, self.units, where)
            return [row for row in rows if row["at"] >= unit.exposed and self._is_open(row)]
        anchor = unit.first_seen if end == timedelta() else unit.enrolled
        return [
            row
            for row in self.rows_of(unit, table, self.units, where)
            if self.edge(anchor, start, table) <= row["at"]
            and (self._is_open(row) if end is None else row["at"] < self.edge(anchor, end, table))
        ]

    def value(self, unit, metric, window=None):
        """A number, PENDING, or None for a unit that the metric leaves out."""
        if "among" in metric and not self.known(unit, metric["among"]):
            return None
        if "formula" in metric:
            return self._formula(unit, metric["formula"], window)
        if metric["type"] == "funnel":
            raise NotImplementedError("Ties can leave a choice. See steps_reached.")
        table, window = metric.get("table", "data"), window or window_of(metric)
        if self.is_pending(unit, table, window[1]):
            return PENDING
        rows = self.counted_rows(unit, table, metric.get("where"), window)
        if metric["type"] == "conversion":
            return bool(rows)
        if metric["type"] == "time_to":
            return self._days_waited(unit, table, rows, window)
        return self._rolled_up(metric, rows)

    def _formula(self, unit, formula, window):
        names = [name for name in self.metrics if name in formula.split()]
        values = {name: self.value(unit, self.metrics[name], window) for name in names}
        if PENDING in values.values():
            return PENDING
        return None if None in values.values() else evaluated(formula, values)

    def _days_waited(self, unit, table, rows, window):
        if not rows:
            return (window[1] - window[0]) / DAY
        first, start = min(row["at"] for row in rows), self.edge(unit.enrolled, window[0], table)
        if self.has_dates_only(table):
            return (self.day(first) - self.day(start)).days
        return (first - start) / DAY

    @staticmethod
    def _rolled_up(metric, rows):
        how = metric.get("per_unit", "sum")
        cells = [(row["at"], evaluated(metric.get("value", "1"), row)) for row in rows]
        if metric.get("missing") == "zero" and how == "distinct":  # An empty cell adds nothing.
            return len({value for _, value in cells} - {None})
        if metric.get("missing") == "zero":
            cells = [(at, value or 0) for at, value in cells]
        cells = [(at, value) for at, value in cells if value is not None]
        if not cells:
            return 0 if how in ("sum", "count", "distinct") and not rows else None
        if how in ("first", "last"):
            moment = (min if how == "first" else max)(at for at, _ in cells)
            return min(value for at, value in cells if at == moment)
        functions = {"sum": sum, "mean": statistics.mean, "max": max, "min": min, "count": len}
        functions["distinct"] = lambda values: len(set(values))
        return functions[how]([value for _, value in cells])

    def steps_reached(self, unit, funnel):
        """Every number of steps that some choice among rows of one instant gives. Or PENDING."""
        steps = [
            (step.get("table", funnel["table"]), step.get("where"))
            for step in funnel["steps"].values()
        ]
        tables, window = [table for table, _ in steps], window_of(funnel)
        if any(self.is_pending(unit, table, window[1]) for table in tables):
            return PENDING
        clock = "day" if self.has_dates_only(*tables) else "at"
        choices = [self.counted_rows(unit, table, where, window) for table, where in steps]

        def reached(taken):
            if len(taken) == len(steps):
                return {len(taken)}
            free = [
                row
                for row in choices[len(taken)]
                if not any(row is other for other in taken)
                and (not taken or row[clock] >= taken[-1][clock])
            ]
            earliest = [row for row in free if row[clock] == min(it[clock] for it in free)]
            return {count for row in earliest for count in reached([*taken, row])} or {len(taken)}

        return reached([])
