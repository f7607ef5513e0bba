"""The scalars of a spec, each read from the text that was typed."""

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, PlainSerializer, PlainValidator, WithJsonSchema

from abtest.errors import suggest
from abtest.result import Size
from abtest.text import shown
from abtest.zones import zone_names

_DURATION_UNITS = {
    **dict.fromkeys(("s", "second", "seconds"), timedelta(seconds=1)),
    **dict.fromkeys(("min", "minute", "minutes"), timedelta(minutes=1)),
    **dict.fromkeys(("h", "hour", "hours"), timedelta(hours=1)),
    **dict.fromkeys(("d", "day", "days"), timedelta(days=1)),
    **dict.fromkeys(("w", "week", "weeks"), timedelta(weeks=1)),
}
LARGEST = 1e100
"""Cubes of larger numbers overflow."""
_LONGEST_DURATION = timedelta(days=3660)
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Bound:
    """A `cap` or `floor`: a percentile (99.9 for `p99.9`) or a plain amount."""

    amount: float
    percentile: bool


class Span(NamedTuple):
    """A `window`, as the times from the exposure at which it starts and ends."""

    start: timedelta
    end: timedelta


def _scalar(raw: object) -> str:
    if not isinstance(raw, str):
        raise ValueError("must be a single value, not a list or mapping.")
    return raw.strip()


def read_text(raw: object) -> str:
    if not (text := _scalar(raw)):
        raise ValueError("is empty. Give it a value, or remove the key.")
    return text


def read_word(raw: object) -> str:
    return re.sub("[- ]", "_", _scalar(raw).lower())


def read_number(raw: object) -> float:
    text = _scalar(raw).replace("\N{MINUS SIGN}", "-")
    match = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)\s*(%?)", text, re.I | re.A)
    if not match or not abs(float(match[1])) < LARGEST:
        raise ValueError(f"{shown(text)} is not a number. Write it like 1234.5 or 5%.")
    return float(match[1]) / (100 if match[2] else 1)


def _positive(raw: object) -> float:
    if (number := read_number(raw)) <= 0:
        raise ValueError(f"must be above zero, not {shown(raw)}.")
    return number


def _weight(raw: object) -> float:
    if (number := read_number(raw)) < 0:
        raise ValueError(f"cannot be negative, but is {shown(raw)}.")
    return number


def _between(low: float, high: float, example: str) -> Callable[[object], float]:
    def read(raw: object) -> float:
        if not low < (number := read_number(raw)) < high:
            raise ValueError(
                f"must be between {low:g} and {high:g}, not {shown(raw)}. Write it like {example}."
            )
        return number

    return read


def _level(raw: object) -> float:
    return _between(0, 1, "0.95, 95% or p95")(re.sub("^[pP]([0-9.]+)$", r"\1%", _scalar(raw)))


def _whole(least: int) -> Callable[[object], int]:
    def read(raw: object) -> int:
        text = _scalar(raw)
        if re.fullmatch(r"\d{1,15}|[1-9]\d{0,2}([,_ ]\d{3}){1,4}", text, re.A):
            number = int(re.sub(r"\D", "", text))
            if number >= least:
                return number
        raise ValueError(f"must be a whole number of at least {least}, not {shown(text)}.")

    return read


def _bytes(raw: object) -> int:
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *(?:([kmgtp])(i?))?b?", _scalar(raw).lower(), re.A)
    if not (match and float(match[1])):
        raise ValueError(f"{shown(raw)} is not a size. Write it like 500MB or 2TB.")
    power = " kmgtp".index(match[2] or " ")
    return round(float(match[1]) * float((1024 if match[3] else 1000) ** power))


def _flag(raw: object) -> bool:
    if (text := _scalar(raw).lower()) not in _TRUTH:
        raise ValueError(f"must be true or false, not {shown(raw)}.")
    return _TRUTH[text]


def read_date(raw: object) -> date:
    try:
        day = date.fromisoformat(_scalar(raw).replace("/", "-"))
    except ValueError:
        raise ValueError(f"{shown(raw)} is not a date. Write it like 2026-03-28.") from None
    if not 1900 <= day.year < 3000:
        raise ValueError(f"{shown(raw)} is not between the years 1900 and 2999.")
    return day


def _moment(raw: object) -> datetime:
    day, clock = [*re.split("[ T]+", _scalar(raw), maxsplit=1), "0:00"][:2]
    if not (match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?", clock, re.A)):
        raise ValueError(
            f"{shown(raw)} is not a date or time. Write it like 2026-03-28 or 2026-03-28 14:00, "
            "in the plan's time zone."
        )
    return datetime.combine(read_date(day), time(int(match[1]), int(match[2]), int(match[3] or 0)))


def moment_text(moment: datetime) -> str:
    return moment.isoformat(" ").removesuffix(":00").removesuffix(" 00:00")


def read_duration(raw: object) -> timedelta:
    match = re.fullmatch(r"(\d{1,6})\s*([a-z]+)", _scalar(raw).lower(), re.A)
    if not match or match[2] not in _DURATION_UNITS:
        raise ValueError(f"{shown(raw)} is not a duration. Write it like 7d, 2w, 12h or 30min.")
    duration = int(match[1]) * _DURATION_UNITS[match[2]]
    if not timedelta(0) < duration <= _LONGEST_DURATION:
        raise ValueError(f"must be above zero and at most ten years, not {shown(raw)}.")
    return duration


def duration_text(duration: timedelta) -> str:
    unit = next(name for name in ("d", "h", "min", "s") if not duration % _DURATION_UNITS[name])
    return f"{duration // _DURATION_UNITS[unit]}{unit}"


def _span(raw: object) -> Span:
    if not isinstance(raw, dict):
        return Span(timedelta(), read_duration(raw))
    if "to" not in raw or raw.keys() - {"from", "to"}:
        raise ValueError("is a duration like 7d, or a start and an end like {from: 7d, to: 14d}.")
    typed = _scalar(raw.get("from", "0"))
    start = timedelta() if re.fullmatch(r"0+\s*[a-z]*", typed.lower()) else read_duration(typed)
    if (end := read_duration(raw["to"])) <= start:
        raise ValueError(f"must end after it starts, but runs from {typed} to {raw['to']}.")
    return Span(start, end)


def _span_text(span: Span) -> str | dict[str, str]:
    end = duration_text(span.end)
    return {"from": duration_text(span.start), "to": end} if span.start else end


def span_words(span: Span) -> str:
    units = ("day", "hour", "minute", "second")
    unit = next(name for name in units if not any(edge % _DURATION_UNITS[name] for edge in span))
    start, end = (edge // _DURATION_UNITS[unit] for edge in span)
    if start:
        return f"from {unit} {start} to {unit} {end}"
    return f"over {end} {unit}{'' if end == 1 else 's'}"


def _before(raw: object) -> timedelta | str:
    return "auto" if _scalar(raw).lower() == "auto" else read_duration(raw)


def _where(raw: object) -> str | dict[str, str]:
    if isinstance(raw, dict) and raw:
        return {name: read_text(condition) for name, condition in raw.items()}
    return read_text(raw)


def _side(raw: object) -> str | dict[str, str]:
    if not isinstance(raw, dict):
        return read_text(raw)
    if list(raw) != ["formula"]:
        raise ValueError("is a column or expression, or other metrics like {formula: revenue}.")
    return {"formula": read_text(raw["formula"])}


def read_size(raw: object) -> Size:
    if isinstance(raw, dict) and list(raw) == ["absolute"]:
        return Size(_positive(raw["absolute"]), relative=False)
    if isinstance(raw, str) and (text := raw.strip().lower()).endswith(("%", "pp")):
        return Size(_positive(text.removesuffix("pp").rstrip("%") + "%"), text.endswith("%"))
    raise ValueError(
        "needs a suffix, to tell relative from absolute: 3% is a share of the control's value, "
        "0.75pp is percentage points, and {absolute: 1.5} is in the metric's own units."
    )


def _size_text(size: Size) -> str | dict[str, float]:
    return f"{100 * size.amount:.10g}%" if size.relative else {"absolute": size.amount}


def _bound(raw: object) -> Bound:
    text = _scalar(raw)
    if text.endswith("%"):
        raise ValueError(f"{shown(text)} is ambiguous. Write a percentile like p99.9, or a number.")
    if text[:1] in ("p", "P"):
        return Bound(_between(0, 100, "p99.9")(text[1:]), percentile=True)
    return Bound(read_number(text), percentile=False)


def _target(raw: object) -> float | dict[str, float]:
    if not isinstance(raw, dict):
        return read_number(raw)
    shares = {name.strip(): _positive(share) for name, share in raw.items()}
    total = sum(shares.values())
    # Weights such as 9, 3, 3, 1 scale freely. Fractions that miss 100% have lost a category.
    if len(shares) < 2 or (max(shares.values()) < 1 and abs(total - 1) > 0.02):
        raise ValueError("needs two or more shares that add up to 100%.")
    return {name: share / total for name, share in shares.items()}


def _zone(raw: object) -> str:
    name = read_text(raw)
    if name not in zone_names():
        hint = suggest(name, sorted(zone_names()), "time zones")
        raise ValueError(f"{shown(name)} is not a time zone. {hint}")
    return name


def _encoding(raw: object) -> str:
    name = read_text(raw)
    try:
        b"text".decode(name, "ignore")
    except (LookupError, ValueError):
        raise ValueError(f"{shown(name)} is not an encoding. Try utf-8 or cp1252.") from None
    return codecs.lookup(name).name


def _delimiter(raw: object) -> str:
    names = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
    delimiter = names.get(str(raw).lower(), raw)
    if not isinstance(delimiter, str) or not re.fullmatch(r"[\t -!#-~]", delimiter):
        raise ValueError('must be one character, such as ";", or the word tab.')
    return delimiter


def _decimal(raw: object) -> str:
    marks = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}
    if (text := _scalar(raw).lower()) not in marks:
        raise ValueError('must be "." or ",".')
    return marks[text]


def _date_format(raw: object) -> str:
    text = read_text(raw)
    if "%" not in text:
        for letters, code in {"yyyy": "Y", "yy": "y", "dd?": "d", "mm?": "m"}.items():
            text = re.sub(f"(?<!%){letters}", f"%{code}", text, count=1, flags=re.I)
    if not all(re.search(f"%-?[{codes}]", text) for codes in ("yY", "mbBj", "dj")):
        raise ValueError('needs a year, a month (%m) and a day, like "%d/%m/%Y".')
    return text


def _report_name(raw: object) -> str:
    name = read_text(raw)
    if not re.fullmatch(r"\w[\w .,+()\[\]&=@'-]*", name) or len(name.encode()) > 120:
        raise ValueError(
            f"{shown(name)} cannot name the report files. Set `name` to at most 120 letters, "
            "digits, spaces, dots, hyphens and underscores."
        )
    if name.lower() == "index":
        raise ValueError('"index" is taken by the list of all reports. Set another `name`.')
    return name


def _as_list(raw: object) -> object:
    return raw if isinstance(raw, list) else [raw]


def _names(raw: object) -> list[str]:
    if not (items := raw if isinstance(raw, list) else [raw]):
        raise ValueError("is an empty list.")
    return [read_text(item) for item in items]


def _paths(raw: object) -> list[str] | dict[str, list[str]]:
    if isinstance(raw, dict) and raw:
        return {read_text(variant): _names(paths) for variant, paths in raw.items()}
    return _names(raw)


def _sheets(raw: object) -> str | dict[str, str]:
    if isinstance(raw, dict) and raw:
        return {read_text(variant): read_text(sheet) for variant, sheet in raw.items()}
    return read_text(raw)


def _schema(*types: str) -> WithJsonSchema:
    return WithJsonSchema({"type": types[0] if len(types) == 1 else list(types)})


def _written(write: Callable[[Any], Any] = lambda value: value) -> PlainSerializer:
    return PlainSerializer(write, return_type=Any)


# Editors type `010` and `no` as a number and a boolean, so the schema lets those stand for text.
_TEXT, _NUMBER = _schema("string", "number", "boolean"), _schema("number", "string")

OneOrMore = BeforeValidator(_as_list)
Word = BeforeValidator(read_word)
Text = Annotated[str, PlainValidator(read_text), _TEXT]
Cell = Annotated[str, PlainValidator(_scalar), _schema("string", "number", "boolean", "null")]
ReportName = Annotated[str, PlainValidator(_report_name), _TEXT]
Number = Annotated[float, PlainValidator(read_number), _NUMBER]
Positive = Annotated[float, PlainValidator(_positive), _NUMBER]
Weight = Annotated[float, PlainValidator(_weight), _NUMBER]
Alpha = Annotated[float, PlainValidator(_between(1e-9, 0.5, "0.05 or 5%")), _NUMBER]
Share = Annotated[float, PlainValidator(_level), _NUMBER]
Count = Annotated[int, PlainValidator(_whole(1)), _NUMBER]
Days = Annotated[int, PlainValidator(_whole(0)), _NUMBER]
Flag = Annotated[bool, PlainValidator(_flag), _schema("boolean", "string")]
Day = Annotated[date, PlainValidator(read_date), _written(date.isoformat), _schema("string")]
Moment = Annotated[datetime, PlainValidator(_moment), _written(moment_text), _schema("string")]
Bytes = Annotated[int, PlainValidator(_bytes), _NUMBER]
Duration = Annotated[timedelta, PlainValidator(read_duration), _written(duration_text), _TEXT]
Window = Annotated[Span, PlainValidator(_span), _written(_span_text), _schema("string", "object")]
Before = Annotated[
    timedelta | Literal["auto"],
    PlainValidator(_before),
    _written(lambda length: length if length == "auto" else duration_text(length)),
    _TEXT,
]
_TEXT_OR_MAPPING = _schema("string", "number", "boolean", "object")
Where = Annotated[str | dict[str, str], PlainValidator(_where), _written(), _TEXT_OR_MAPPING]
Side = Annotated[str | dict[str, str], PlainValidator(_side), _written(), _TEXT_OR_MAPPING]
EffectSize = Annotated[
    Size, PlainValidator(read_size), _written(_size_text), _schema("string", "object")
]
ClipBound = Annotated[
    Bound,
    PlainValidator(_bound),
    _written(lambda bound: f"p{bound.amount:.10g}" if bound.percentile else bound.amount),
    _NUMBER,
]
Target = Annotated[
    float | dict[str, float],
    PlainValidator(_target),
    _written(),
    _schema("number", "string", "object"),
]
Zone = Annotated[str, PlainValidator(_zone), _schema("string")]
Encoding = Annotated[str, PlainValidator(_encoding), _schema("string")]
Delimiter = Annotated[str, PlainValidator(_delimiter), _schema("string")]
DecimalMark = Annotated[str, PlainValidator(_decimal), _schema("string")]
DateFormat = Annotated[str, PlainValidator(_date_format), _schema("string")]
Names = Annotated[list[str], PlainValidator(_names), _written(), _schema("string", "array")]
Paths = Annotated[
    list[str] | dict[str, list[str]],
    PlainValidator(_paths),
    _written(),
    _schema("string", "array", "object"),
]
Sheets = Annotated[
    str | dict[str, str], PlainValidator(_sheets), _written(), _schema("string", "number", "object")
]
