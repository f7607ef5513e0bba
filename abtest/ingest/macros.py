"""DuckDB macros for the cells that are not plain: numbers and times as people spell them."""

from abtest.ingest.spellings import (
    CLOCK,
    CURRENCY,
    DURATION,
    DURATION_SECONDS,
    EITHER_MARK,
    ZONES,
    number_pattern,
)
from abtest.query.dialect import DecimalMark, Dialect

_WEEKDAY_OR_ORDINAL = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? *|([0-9])(st|nd|rd|th)\b"
NUMBER_MACROS: dict[DecimalMark, str] = {
    ".": "number_with_point",
    ",": "number_with_comma",
    None: "number_with_either",
    "unseen": "number_with_either",
}


def macros(dialect: Dialect) -> list[str]:
    bare = dialect.replace_all("x", CURRENCY, "")
    bare = f"TRIM(TRANSLATE({bare}, '\u2212\u2013\u00a0\u202f\u2009\u2019\t', '--   '' '))"
    bare = dialect.replace_all(bare, r"^\( *(.*?) *\)$|^([^-]+?) *-$|^- +(.*)$", r"-\1\2\3")
    readings = {}
    for mark in ".,":
        digits = dialect.replace_all("bare_number(x)", f"[^-+0-9eE%{mark}]", "")
        readings[mark] = (
            f"WHEN {dialect.matches('bare_number(x)', number_pattern(mark))} THEN "
            f"TRY_CAST(REPLACE(REPLACE({digits}, ',', '.'), '%', 'e-2') AS DOUBLE)"
        )
    either = f"WHEN {dialect.matches('bare_number(x)', EITHER_MARK)} THEN 'inf'::DOUBLE"
    numbers = {
        f"{name}(x)": f"CASE WHEN x IS NULL OR {dialect.is_empty_word('x')} THEN NULL "
        f"{readings.get(str(mark)) or ' '.join([either, *readings.values()])} "
        "WHEN bare_number(x) = '-' THEN 0 "  # Accounts write 0 as $-.
        "ELSE COALESCE(seconds_in(x), 'inf'::DOUBLE) END"
        for mark, name in NUMBER_MACROS.items()
    }
    groups = [f"part_{index}" for index in range(len(DURATION_SECONDS))]
    seconds = " + ".join(
        f"{size} * CAST('0' || d.{group} AS DOUBLE)"
        for group, size in zip(groups, DURATION_SECONDS, strict=True)
    )
    duration = (
        f"LIST_TRANSFORM([REGEXP_EXTRACT(TRIM(x), {dialect.text(DURATION)}, {groups})], LAMBDA d: "
        f"CASE WHEN d.part_3 || d.part_6 <> '' THEN {seconds} END)[1]"
    )
    parts = f"REGEXP_EXTRACT(x, {dialect.text(CLOCK)}, ['hour', 'rest', 'half', 'zone'])"
    hour = (
        "CASE WHEN clock.half = '' THEN clock.hour ELSE CAST(TRY_CAST(clock.hour AS INT) % 12 "
        "+ CASE WHEN LOWER(clock.half) = 'p' THEN 12 ELSE 0 END AS VARCHAR) END"
    )
    words = dialect.replace_all("LOWER(date_part_of(x))", _WEEKDAY_OR_ORDINAL, r"\2")
    words = dialect.replace_all(words, "[-/., ]+", " ")
    # The cast wants an offset right after the time, and a zone's name after a space.
    zone = dialect.replace_all("' ' || clock.zone", "^ (?:UTC|GMT)?([-+])|^ (Z?)$", r"\1\2")
    # The cast knows abbreviations too, but takes BST for Bangladesh.
    offsets = " ".join(f"WHEN '{name}' THEN '{offset}'" for name, offset in ZONES.items())
    unknown = dialect.matches("clock.zone", "^[A-Za-z]{2,5}$")
    zone = f"CASE UPPER(clock.zone) {offsets} ELSE CASE WHEN NOT {unknown} THEN {zone} END END"
    bodies = {
        "bare_number(x)": bare,
        "seconds_in(x)": duration,
        **numbers,
        "has_currency(x)": dialect.matches("x", CURRENCY),
        "date_part_of(x)": f"TRIM({dialect.replace_all('x', CLOCK, '')})",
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
