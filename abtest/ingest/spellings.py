"""How people write numbers and times, as patterns that Python and the engines both understand."""

import re

from abtest.query.dialect import EMPTY_WORDS

FILE_EMPTY_WORDS = (
    *EMPTY_WORDS,
    *("--", ".", "?", "n.a.", "n.a", "#na", "-nan", "nil", "<nil>", "missing", "undefined"),
    *("(null)", "<null>", "[null]", "(none)", "(blank)", "(empty)", "(not set)"),
)
"""With what statistics packages, database clients, and ad and analytics tools write."""

TOTAL_WORDS = (
    "(?:grand |sub-? ?)?tota(?:ls?|le|ux|al|lt|is)|sum|summe|summa|suma|gesamt(?:summe|ergebnis)?"
    "|zwischensumme|razem|celkem|toplam|итого|всего|合計|総計|合计|总计|합계"
)
TOTAL = rf"(?:{TOTAL_WORDS})(?: g[eé]n[eé]ral| geral)? ?(?::.*|\(.*\))?"
"""What spreadsheets and exports call a row of totals, in lower case."""
TOTAL_INITIALS = "cgrstzив合総总합"

CURRENCY = (
    r"(?:US|CA|AU|NZ|HK|MX|[RCAS])?[$]|[€£¥₹₩₽₺₪₫฿₴₦₱]|zł|Kč|kr\.?|"
    "USD|EUR|GBP|JPY|CHF|CAD|AUD|SEK|NOK|DKK|PLN|INR|BRL|CNY"
)
EITHER_MARK = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3} ?%?$"
"""1.234 and 1,234 are either a thousand or one."""

DURATION = (
    r"^(?:([0-9]+) days?,? )?(?:([0-9]+):([0-5][0-9]):([0-5][0-9](?:[.][0-9]+)?)"
    r"|(?:PT)?(?:([0-9]+)[hH] ?)?(?:([0-9]+)[mM] ?)?([0-9]+(?:[.][0-9]+)?)[sS])$"
)
"""0:01:40 or 1m 40s. Days, then hours, minutes and seconds in each of the two forms."""
DURATION_SECONDS = (86_400, 3600, 60, 1, 3600, 60, 1)

_WEEKDAY, _TIME_OF_DAY = "(?:[A-Z][a-z]{2},? )?", "[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?"
TIME_RESPELLINGS = (
    # 20260313T100000Z, 20260313100000, 202603131000, 20260313 10:00
    (r"^([12][90][0-9]{2})([01][0-9])([0-3][0-9])[T _-]?([0-2][0-9]):?([0-5][0-9]):?([0-5][0-9])"
     r"($|[^0-9].*)", r"\1-\2-\3 \4:\5:\6\7"),
    (r"^([12][90][0-9]{2})([01][0-9])([0-3][0-9])[T _-]?([0-2][0-9]):?([0-5][0-9])($|[^0-9].*)",
     r"\1-\2-\3 \4:\5\6"),
    # A zone's name after its offset, as JavaScript, Java and Go write it
    (r"([-+][0-9]{2}:?[0-9]{2}|[0-9]Z)(?: \(.*\)|\[.*\]| [A-Z]{3,5})$", r"\1"),
    # Fri Mar 13 10:00:00 UTC 2026
    (rf"^{_WEEKDAY}([A-Z][a-z]{{2}}) +([0-9]{{1,2}}) ({_TIME_OF_DAY}(?: [^ ]+)?) ([0-9]{{4}})$",
     r"\2 \1 \4 \3"),
    # 13/Mar/2026:10:00:00 in a web server's log, and 13MAR2026:10:00:00 from SAS
    (r"^\[?([0-9]{2})/?([A-Za-z]{3})/?([0-9]{4}|[0-9]{2})(?::([^\]]*))?\]?$", r"\1 \2 \3 \4"),
    # 2026年3月13日
    (r"^([0-9]{4})[年년] ?([0-9]{1,2})[月월] ?([0-9]{1,2})[日일] ?", r"\1-\2-\3 "),
    # 10:00 13/03/2026
    (rf"^({_TIME_OF_DAY}(?: ?[AaPp][Mm])?),? (.*[0-9]{{2}})$", r"\2 \1"),
    # 2026-03-13-10.00.00, 13-MAR-26 10.00.00 and 2026-03-13_10-00-00
    (r"^([0-9]+[-./][0-9A-Za-z]+[-./][0-9]+)[-_ T]([0-9]{1,2})[-.]([0-9]{2})[-.]([0-9]{2})",
     r"\1 \2:\3:\4"),
    # 10:00:00,123
    (r"(:[0-9]{2}:[0-9]{2}),([0-9])", r"\1.\2"),
    # 2026-03-13T10 and 3/13/2026 10 AM
    (r"^([0-9]+[-./][0-9]+[-./][0-9]+[T ][0-9]{1,2})( ?[AaPp][Mm]|Z)?$", r"\1:00\2"),
)  # fmt: skip
"""Patterns and replacements that turn rarer spellings of times into common ones, in order."""

CLOCK = (
    r"(?:T|,? +(?:at +)?)([0-9]{1,2})(:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?)"
    r" *(?:([AaPp])\.?[Mm]\b\.?)? *([^ ]*) *$"
)
"""What follows a date: the hour, the rest of the time, a or p, and the zone."""

ZONES = {
    **dict.fromkeys(("UTC", "GMT", "WET"), "+00"),
    **{"WEST": "+01", "CET": "+01", "CEST": "+02", "EET": "+02", "EEST": "+03", "JST": "+09"},
    **{"EDT": "-04", "EST": "-05", "MDT": "-06", "MST": "-07", "PDT": "-07", "PST": "-08"},
}
"""The common abbreviations that have one meaning. BST, CST and IST have several."""

NUMERIC_DATE = r"^[^0-9]*[0-9]{1,2}[-/. ]+[0-9]{1,2}[-/. ]+[0-9]{2}"


def seconds_in(duration: str) -> float | None:
    if not (parts := re.match(DURATION, duration)):
        return None
    sizes = zip(parts.groups("0"), DURATION_SECONDS, strict=True)
    return sum(float(part) * seconds for part, seconds in sizes)


def is_total_word(cell: str) -> bool:
    return re.fullmatch(TOTAL, cell.strip().lower()) is not None


def number_pattern(mark: str) -> str:
    """A number with this decimal mark, and perhaps its digits in groups."""
    group = "[, ']" if mark == "." else "[. ']"
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{2}})*({group}[0-9]{{3}})+"
    return f"^[-+]?(({whole})([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+| ?%)?$"
