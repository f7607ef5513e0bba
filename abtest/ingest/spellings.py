"""How people write numbers and times, as patterns that Python and the engines both understand."""

CURRENCY = (
    r"(?:US|CA|AU|NZ|HK|MX|[RCAS])?[$]|[€£¥₹₩₽₺₪₫฿₴₦₱]|zł|Kč|kr\.?|"
    "USD|EUR|GBP|JPY|CHF|CAD|AUD|SEK|NOK|DKK|PLN|INR|BRL|CNY"
)
EITHER_MARK = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3} ?%?$"
"""1.234 and 1,234 are either a thousand or one."""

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


def number_pattern(mark: str) -> str:
    """A number with this decimal mark, and perhaps its digits in groups."""
    group = "[, ']" if mark == "." else "[. ']"
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{2}})*({group}[0-9]{{3}})+"
    return f"^[-+]?(({whole})([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+| ?%)?$"
