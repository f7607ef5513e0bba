"""DuckDB's SQL. As it reads the files that people save, it also knows how they spell things."""

import re

from abtest.ingest.macros import NUMBER_MACROS
from abtest.ingest.spellings import FILE_EMPTY_WORDS
from abtest.query.clock import EARLIEST
from abtest.query.dialect import DateStyle, DecimalMark, Dialect
from abtest.query.relation import Column, StoredType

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

    def is_empty_word(self, text: str) -> str:
        return f"LOWER(TRIM({text})) IN ({', '.join(map(self.text, FILE_EMPTY_WORDS))})"

    def is_loose_number(self, text: str) -> str:
        """What the cast takes for a number, and nobody else would: 1_2 and +-1."""
        return f"(CONTAINS({text}, '_') OR CONTAINS({text}, '+-'))"

    def parse_number(self, text: str, mark: DecimalMark, priced: bool = False) -> str:
        # COALESCE stops at the plain cast, so a clean column never pays for the rest.
        pointed = f"REPLACE({text}, ',', '.')" if mark == "," else text
        is_spelt = self.is_loose_number(text)
        if mark in (",", None):
            is_spelt = f"({is_spelt} OR CONTAINS({text}, '.'))"
        plain = f"CASE WHEN NOT {is_spelt} THEN TRY_CAST({pointed} AS DOUBLE) END"
        spelt = f"{NUMBER_MACROS[mark]}({text})"
        if not priced:
            spelt = f"CASE WHEN has_currency({text}) THEN 'inf'::DOUBLE ELSE {spelt} END"
        return f"COALESCE({plain}, {spelt})"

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


DIALECT = DuckDialect()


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
    sql, stored = sql or DIALECT.quote(name), _stored_type(type_name)
    if stored == "text":
        sql = f"CAST({sql} AS VARCHAR)"
    elif stored == "instant" and type_name.endswith("_NS"):  # Few functions take this type.
        sql = f"CAST({sql} AS TIMESTAMPTZ)"
    elif type_name == "INTERVAL":
        sql, stored = f"EPOCH({sql})", "float"
    return Column(name, sql, stored, is_single=type_name == "FLOAT")
