"""DuckDB's SQL. As it reads the files that people save, it also knows how they spell things."""

import re

from abtest.sql.clock import EARLIEST
from abtest.sql.dialect import DateStyle, DecimalMark, Dialect
from abtest.sql.relation import Column, StoredType
from abtest.sql.spellings import CLOCK, CURRENCY, EITHER_MARK, ZONES, number_pattern

_WEEKDAY_OR_ORDINAL = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? *|([0-9])(st|nd|rd|th)\b"
# Two-digit years come first, as %Y would read 24 as the year 24.
_NUMERIC_DATES = {True: ["%d %m %y", "%d %m %Y"], False: ["%m %d %y", "%m %d %Y"], None: []}
_OTHER_DATES = [
    *(f"{start} {year}" for start in ("%d %b", "%d %B", "%b %d", "%B %d") for year in ("%y", "%Y")),
    *("%Y %m %d", "%Y %b %d"),
]


class DuckDialect(Dialect):
    keeps_order = True

    def precise_sum(self, sql: str) -> str:
        return f"FSUM({sql})"

    def microseconds(self, sql: str, stored: StoredType) -> str:
        return f"EPOCH_US({sql if stored == 'instant' else f'CAST({sql} AS TIMESTAMP)'})"

    def matches(self, text: str, pattern: str) -> str:
        return f"REGEXP_MATCHES({text}, {self.text(pattern)})"

    def replace_all(self, text: str, pattern: str, replacement: str) -> str:
        return f"REGEXP_REPLACE({text}, {self.text(pattern)}, {self.text(replacement)}, 'g')"

    def whole_division(self, dividend: str, divisor: int) -> str:
        return f"({dividend} // {divisor})"

    def first(self, value: str, order: str, condition: str) -> str:
        return f"(MIN({{'o': {order}, 'v': {value}}}) FILTER (WHERE {condition})).v"

    def bucket(self, text: str, buckets: int) -> str:
        return f"CAST(MD5_NUMBER_LOWER({text}) % {buckets} AS INT)"

    def text(self, value: str) -> str:
        return " || CHR(0) || ".join(map(super().text, value.split("\0")))

    def parse_number(self, text: str, mark: DecimalMark) -> str:
        # COALESCE stops at the plain cast, so a clean column never pays for the rest.
        plain = f"TRY_CAST({text} AS DOUBLE)"
        if mark in (",", None):
            undotted = f"TRY_CAST(REPLACE({text}, ',', '.') AS DOUBLE)" if mark else plain
            plain = f"CASE WHEN NOT CONTAINS({text}, '.') THEN {undotted} END"
        return f"COALESCE({plain}, {_MACROS[mark]}({text}))"

    def parse_time(self, text: str, style: DateStyle) -> str:
        if style.pattern:
            whole = f"TRY_STRPTIME(TRIM({text}), {self.text(style.pattern)})"
            day = f"TRY_STRPTIME(date_part_of({text}), {self.text(style.pattern)})"
            # A workbook's real dates, beside those typed as text, arrive in ISO form.
            iso = (
                "NULL" if style.pattern[:2] in ("%Y", "%y") else self.parse_time(text, DateStyle())
            )
            return f"COALESCE(EPOCH_US({whole}), time_on({day}, {text}), {iso})"
        formats = ", ".join(map(self.text, _NUMERIC_DATES[style.day_first] + _OTHER_DATES))
        usual = ""
        if style.usual:  # %Y would read 24 as the year 24.
            moment = f"EPOCH_US(TRY_STRPTIME({text}, {self.text(style.usual)}))"
            usual = f"NULLIF(GREATEST({moment}, {EARLIEST}), {EARLIEST}), "
        # A cast to TIMESTAMP drops offsets, so only the shapes that have none may take it.
        return (
            f"COALESCE({usual}"
            f"CASE WHEN {text} LIKE '____-__-__' OR {text} LIKE '____-__-_____:__:__' "
            f"THEN EPOCH_US(TRY_CAST({text} AS TIMESTAMP)) "
            f"WHEN {text} LIKE '____-__-_____:%' "
            f"AND ({text} LIKE '%Z' OR {text} LIKE '% UTC' OR RIGHT({text}, 1) <= '9') "
            f"THEN EPOCH_US(TRY_CAST({text} AS TIMESTAMPTZ)) END, "
            f"time_on(TRY_STRPTIME(date_words({text}), [{formats}]), {text}))"
        )

    def macros(self) -> list[str]:
        """What `parse_number` and `parse_time` call on cells that are not plain."""
        bare = self.replace_all("x", CURRENCY, "")
        bare = f"TRIM(TRANSLATE({bare}, '\u2212\u2013\u00a0\u202f\u2009\u2019\t', '--   '' '))"
        bare = self.replace_all(bare, r"^\( *(.*?) *\)$|^([^-]+?) *-$|^- +(.*)$", r"-\1\2\3")
        readings = {}
        for mark in ".,":
            digits = self.replace_all("bare_number(x)", f"[^-+0-9eE%{mark}]", "")
            readings[mark] = (
                f"WHEN {self.matches('bare_number(x)', number_pattern(mark))} THEN "
                f"TRY_CAST(REPLACE(REPLACE({digits}, ',', '.'), '%', 'e-2') AS DOUBLE)"
            )
        either = f"WHEN {self.matches('bare_number(x)', EITHER_MARK)} THEN 'inf'::DOUBLE"
        numbers = {
            f"{_MACROS[mark]}(x)": f"CASE WHEN x IS NULL OR {self.is_empty_word('x')} THEN NULL "
            f"{readings.get(str(mark)) or ' '.join([either, *readings.values()])} "
            "WHEN bare_number(x) = '-' THEN 0 ELSE 'inf'::DOUBLE END"  # Accounts write 0 as $-.
            for mark in _MACROS
        }
        parts = f"REGEXP_EXTRACT(x, {self.text(CLOCK)}, ['hour', 'rest', 'half', 'zone'])"
        hour = (
            "CASE WHEN clock.half = '' THEN clock.hour ELSE CAST(TRY_CAST(clock.hour AS INT) % 12 "
            "+ CASE WHEN LOWER(clock.half) = 'p' THEN 12 ELSE 0 END AS VARCHAR) END"
        )
        words = self.replace_all("LOWER(date_part_of(x))", _WEEKDAY_OR_ORDINAL, r"\2")
        words = self.replace_all(words, "[-/., ]+", " ")
        # The cast wants an offset right after the time, and a zone's name after a space.
        zone = self.replace_all("' ' || clock.zone", "^ (?:UTC|GMT)?([-+])|^ (Z?)$", r"\1\2")
        # The cast knows abbreviations too, but takes BST for Bangladesh.
        offsets = " ".join(f"WHEN '{name}' THEN '{offset}'" for name, offset in ZONES.items())
        unknown = self.matches("clock.zone", "^[A-Za-z]{2,5}$")
        zone = f"CASE UPPER(clock.zone) {offsets} ELSE CASE WHEN NOT {unknown} THEN {zone} END END"
        bodies = {
            "bare_number(x)": bare,
            **numbers,
            "date_part_of(x)": f"TRIM({self.replace_all('x', CLOCK, '')})",
            "date_words(x)": f"REPLACE(TRIM({words}), 'sept ', 'sep ')",
            "clock_text(clock)": "CASE WHEN clock.hour = '' THEN '' "
            f"ELSE ' ' || {hour} || clock.rest "
            "|| CASE WHEN LENGTH(clock.rest) = 3 THEN ':00' ELSE '' END "
            f"|| {zone} END",
            # Written more than once, the pattern would be moved ahead of any cheaper reading.
            "time_on(day, x)": "EPOCH_US(TRY_CAST(STRFTIME(day, '%Y-%m-%d') "
            f"|| LIST_TRANSFORM([{parts}], LAMBDA clock: clock_text(clock))[1] AS TIMESTAMPTZ))",
        }
        return [f"CREATE MACRO {name} AS {body}" for name, body in bodies.items()]


_MACROS: dict[DecimalMark, str] = {
    ".": "number_with_point",
    ",": "number_with_comma",
    None: "number_with_either",
    "unseen": "number_with_either",
}


def _stored_type(name: str) -> StoredType:
    patterns: dict[StoredType, str] = {
        "text": r"VARCHAR|JSON|UUID|ENUM\(.*\)|\"?NULL\"?",
        "integer": "U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER",
        "float": "FLOAT|DOUBLE",
        "decimal": r"DECIMAL\([\d, ]*\)",
        "boolean": "BOOLEAN",
        "date": "DATE",
        "timestamp": "TIMESTAMP(_[A-Z]+)?",
        "instant": "TIMESTAMP WITH TIME ZONE|TIMESTAMPTZ.*",
    }
    return next((stored for stored, it in patterns.items() if re.fullmatch(it, name)), "other")


def stored_column(name: str, type_name: str, sql: str | None = None) -> Column:
    sql, stored = sql or DuckDialect().quote(name), _stored_type(type_name)
    cell = f"CAST({sql} AS VARCHAR)" if stored == "text" else sql
    return Column(name, cell, stored, is_single=type_name == "FLOAT")
