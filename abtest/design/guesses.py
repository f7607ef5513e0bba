"""What a column's name and values suggest that it is."""

import re

from abtest.design.survey import Profile

_VARIANT = re.compile(
    r"variant|variation|group|arm|treat|version|bucket|cohort|experiment|test"
    r"|segment|promo|campaign|cell|^v$|creative|subject|^ad( set)?( name)?$"
)
_SETTING = re.compile(
    r"(^|[ _])(status|state|delivery|budget|currency|objective|indicator)($|[ _])"
)
_CONTROL = re.compile(
    r"control.*|ctrl|baseline|original|holdout|old.*|default|no\b.*|none|off|false|a|0"
)
_PERSON = re.compile(
    r"(^|[^a-z])(user|visitor|customer|buyer|player|member|device|client|account)([ _-]?id)?$"
)
_ID = re.compile(r"(^|[^a-z])(u|uu)?id$")
_COUNT = re.compile(
    r"n|count|reach|impr\.|((total|unique|active)[ _])?"
    r"(visitors|users|units|visits|sessions|impressions|trials|recipients|sent)"
)
_EARLIER = re.compile(r"(^|[ _])(pre|prior|before|previous|history|age|tenure|recency)($|[ _])")
_LABEL = re.compile(r"^(hour|day|week|month|year|zip)$|(^|[ _])(os|code|version|id|type)$")
_MONEY = re.compile(r"(^|[ _])(budget|cost|spent|revenue|cpc|cpm)($|[ _])")
_DELAY = re.compile(r"latency|(load|response|wait)[ _]?time|(load|response|wait)[ _]ms")
_HARM = re.compile(
    r"^(?!(no|not|non|never)[ _])(.*[ _])?"
    r"(churn|bounce|refund|crash|error|cancel|unsubscribe|complain|abandon|fail)(?!.*free)"
)
_AVERAGE = re.compile(r"mean|avg|average")
_SPREAD = re.compile(r"sd|std|stdev|stddev|std[ _]dev|standard[ _]deviation")
_EVENT = re.compile(r"(event|action|activity)([ _](name|type))?|type|kind|name")


def variant_among(columns: list[Profile]) -> Profile | None:
    arms = [column for column in columns if 2 <= len(column.labels) <= 20 and column.kind != "time"]
    return max(arms, key=_variant_score, default=None)


def control_among(labels: list[str]) -> str:
    return next((label for label in labels if _CONTROL.fullmatch(label.lower())), labels[0])


def time_among(columns: list[Profile]) -> Profile | None:
    times = (column for column in columns if column.kind == "time" and column.is_readable)
    return next((column for column in times if not column.empty), None)


def unit_among(columns: list[Profile], unit: Profile) -> Profile | None:
    """The column of a table that holds the same ids as `unit`, under any name."""

    def score(column: Profile) -> tuple[bool, bool, int]:
        is_namesake = _words(column.name) == _words(unit.name)
        shared = len(column.first_values & unit.first_values)
        return is_namesake, bool(shared and _PERSON.search(_words(column.name))), shared

    best = max(
        filter(lambda column: is_id(column) or score(column)[0], columns), key=score, default=None
    )
    return best if best and any(score(best)) else None


def is_id(column: Profile) -> bool:
    return bool(_PERSON.search(_words(column.name)) or _ID.search(_words(column.name)))


def is_count(column: Profile) -> bool:
    return bool(_COUNT.fullmatch(_words(column.name))) and column.is_whole


def is_tally(name: str) -> bool:
    return bool(_COUNT.fullmatch(_words(name))) or _words(name) in (
        "results",
        "clicks",
        "conversions",
    )


def is_event(column: Profile) -> bool:
    return bool(_EVENT.fullmatch(_words(column.name)) and column.kind == "text" and column.labels)


def is_money(column: Profile) -> bool:
    return bool(_MONEY.search(_words(column.name)))


def is_average(column: Profile) -> bool:
    return bool(_AVERAGE.fullmatch(_words(column.name)))


def is_spread(column: Profile) -> bool:
    return bool(_SPREAD.fullmatch(_words(column.name)))


def is_delay(name: str) -> bool:
    return bool(_DELAY.search(_words(name)))


def is_better_lower(name: str) -> bool:
    return bool(_HARM.search(_words(name))) or is_delay(name)


def doubt_about(column: Profile) -> str | None:
    """Why a column of numbers may be no metric."""
    if _EARLIER.search(_words(column.name)):
        return "This looks like a covariate."
    return "This looks like a label." if _LABEL.search(_words(column.name)) else None


def _variant_score(column: Profile) -> tuple[int, bool, bool, float]:
    name, is_text = _words(column.name), column.kind == "text"
    has_control = any(_CONTROL.fullmatch(label.lower()) for label in column.labels)
    clues = 1 if has_control and is_text else 0
    # In a summary, every column of numbers has as few values as the variant has.
    is_amount = not is_text and column.distinct == column.rows and column.highest > column.rows
    if _VARIANT.search(name) and not (_SETTING.search(name) or is_amount):
        clues += 2
    evenness = min(column.labels.values()) / max(column.labels.values())
    return clues, not column.empty, is_text, evenness


def _words(name: str) -> str:
    return re.sub("([a-z])([A-Z])", r"\1 \2", name).lower().replace("userid", "user id")
