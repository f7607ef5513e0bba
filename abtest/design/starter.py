"""A first spec for a data file: guesses, each with a comment on what to check."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from abtest import formatting
from abtest.design.survey import Profile, survey
from abtest.errors import AbtestError, Problem
from abtest.text import quoted

_VARIANT = re.compile(
    r"variant|variation|group|arm|treat|version|bucket|cohort|experiment|test"
    r"|segment|promo|campaign|cell|^v$"
)
_CONTROL = re.compile(
    r"control.*|ctrl|baseline|original|holdout|old.*|default|no\b.*|none|off|false|a|0"
)
_UNIT = re.compile(
    r"(^|[^a-z])(user|visitor|customer|player|member|device|client|account)([ _-]?id)?$"
    r"|(^|[^a-z])(u|uu)?id$"
)
_COUNT = re.compile(
    r"n|count|(total[ _]|unique[ _])?"
    r"(visitors|users|units|visits|sessions|impressions|trials|recipients|sent)"
)
_EARLIER = re.compile(r"(^|[ _])(pre|prior|before|previous|history|age|tenure|recency)($|[ _])")
_LABEL = re.compile(r"^(hour|day|week|month|year|zip)$|(^|[ _])(os|code|version|id|type)$")
_DELAY = re.compile(r"latency|(load|response|wait)[ _]?time|(load|response|wait)[ _]ms")
_HARM = re.compile(
    r"^(?!(no|not|non|never)[ _])(.*[ _])?"
    r"(churn|bounce|refund|crash|error|cancel|unsubscribe|complain|abandon|fail)(?!.*free)"
)
_AVERAGE = re.compile(r"mean|avg|average")
_SPREAD = re.compile(r"sd|std|stdev|stddev|std[ _]dev|standard[ _]deviation")
_MOST_METRICS = 12


def write_starter(data: Path, folder: Path) -> Path:
    stem = re.sub(r"[^\w-]+", "_", data.name.split(".")[0]).strip("_-")[:100] or "experiment"
    path = folder / f"{'index_' if stem.lower() == 'index' else stem}.yaml"
    try:
        text = "\n".join(
            _lines(Path(os.path.relpath(data, folder.resolve())).as_posix(), survey(data))
        )
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(f"{text}\n")
    except AbtestError as error:
        raise AbtestError(*(Problem(it.message, file=str(data)) for it in error.problems)) from None
    except OSError as error:
        exists = "exists already. Edit it, or move it away first."
        message = exists if path.exists() else f"cannot be written: {error.strerror}."
        raise AbtestError(Problem(message, file=str(path))) from None
    return path


def _lines(path: str, columns: list[Profile]) -> Iterator[str]:
    arms = [it for it in columns if 2 <= len(it.labels) <= 20 and it.kind != "time"]
    if not arms:
        names = ", ".join(it.name for it in columns)
        advice = "If each variant has a column, stack them: one of labels, and one of values."
        message = f"has no column of 2 to 20 labels to be the variant. It has: {names}. {advice}"
        raise AbtestError(Problem(message))
    variant = max(arms, key=_variant_score)
    others = [it for it in columns if it is not variant]
    ids = [
        it for it in others if _UNIT.search(_words(it.name)) and it.distinct > len(variant.labels)
    ]
    unit = max((it for it in ids if not it.empty), key=lambda it: it.distinct, default=None)
    time = next(
        (it for it in others if it.kind == "time" and it.is_readable and not it.empty), None
    )
    numbers = [
        it for it in others if it.kind in ("number", "flag") and it.is_readable and it not in ids
    ]
    counts = (
        it for it in numbers if _COUNT.fullmatch(_words(it.name)) and it.is_whole and not it.empty
    )
    count = None if unit else next((it for it in counts if it.lowest >= 10), None)

    yield "# Every guess below is from the file alone. `abtest schema` lists all of the keys."
    yield "data:"
    yield f"  path: {_typed(path)}"
    yield f"  variant: {_typed(variant.name)}"
    if variant.empty:
        where = _typed(f"{quoted(variant.name)} is not null")
        rows = formatting.count(variant.empty, "row")
        yield f"  where: {where}  # Leaves out {rows} with no variant."
    if unit:
        yield f"  unit: {_typed(unit.name)}  # What was randomised."
    elif count:
        yield f"  count: {_typed(count.name)}  # The units that each row stands for."
    else:
        yield "  # unit: user_id  # Without this, each row is taken to be a different unit."
    if time:
        yield f"  time: {_typed(time.name)}"
    if time and count:
        yield "  # cumulative: true  # If each row is a running total."
    labels = sorted(variant.labels)
    control = next((it for it in labels if _CONTROL.fullmatch(it.lower())), labels[0])
    yield "\nvariants:"
    yield f"  control: {_typed(control)}  # A wrong control turns every result around."
    weights = ", ".join(f"{_typed(it)}: 1" for it in labels)
    yield f"  # split: {{{weights}}}  # The intended weights."
    yield "\n# Give the main one `role: primary`, and check which need `better: lower`."
    yield "metrics:"
    measured = [it for it in numbers if it is not count and it.distinct > 1]
    yield from _metrics(
        measured, count, repeats=bool(unit and unit.distinct < unit.rows), others=others
    )
    levels = [_typed(it.name) for it in others if it.kind == "text" and it.labels and it not in ids]
    if levels:
        yield f"\n# segments: [{', '.join(levels)}]  # Only what was known before the exposure."
    yield "\n# Add a plan if the experiment is still running, so that daily looks stay valid:"
    yield "# plan: {start: 2026-03-01, units: 80000}"


def _metrics(
    columns: list[Profile], count: Profile | None, repeats: bool, others: list[Profile]
) -> Iterator[str]:
    entries: list[tuple[str, str, str | None]] = []
    spreads = [it for it in columns if count and _SPREAD.fullmatch(_words(it.name))]
    for it in (it for it in columns if it not in spreads):
        keys, doubt, words = "type: conversion", None, _words(it.name)
        if count and spreads and _AVERAGE.fullmatch(words):
            keys = f"type: mean, mean: {_typed(it.name)}, sd: {_typed(spreads[0].name)}"
        elif count and it.is_whole and it.name in count.never_below:
            keys += f", conversions: {_typed(it.name)}"
        elif count:
            keys = f"type: mean, mean: {_typed(it.name)}, sd: column"
            doubt = "A mean needs each row's average and standard deviation."
        elif not it.is_binary:
            keys = (
                "type: mean" + f", per_unit: {'mean' if _DELAY.search(words) else 'sum'}" * repeats
            )
        if _HARM.search(words) or _DELAY.search(words):
            keys += ", better: lower"
        if _EARLIER.search(words):
            doubt = "This looks like a covariate."
        elif _LABEL.search(words):
            doubt = "This looks like a label."
        elif it.empty and not doubt:
            keys, doubt = f"{keys}, missing: drop", "It has empty cells: choose drop or zero."
        entries.append((_typed(it.name), keys, doubt))
    if not entries and not count:
        events = [it for it in others if it.kind == "text" and it.labels and not it.empty]
        for it in events[:1]:
            rarest = min(sorted(it.labels), key=it.labels.__getitem__)
            value = " = ".join([quoted(it.name), quoted(rarest, "'")])
            entries.append((_typed(rarest), f"type: conversion, value: {_typed(value)}", None))
    usable = [entry for entry in entries if not entry[2]] or [
        it for it in entries if "drop" in it[1]
    ]
    if count and entries and not usable:
        message = f"has rows of many units ({count.name}), but no column counts their conversions."
        raise AbtestError(Problem(f"{message} Add one, or columns named mean and sd."))
    if not usable:
        raise AbtestError(Problem("has no column of numbers, or of yes and no, to be a metric."))
    for entry in entries:
        off = "" if entry in usable[:_MOST_METRICS] else "# "
        yield f"  {off}{entry[0]}: {{{entry[1]}}}" + (f"  # {entry[2]}" if entry[2] else "")


def _variant_score(column: Profile) -> tuple[int, bool, bool, float]:
    has_control = any(_CONTROL.fullmatch(it.lower()) for it in column.labels)
    clues = 2 * bool(_VARIANT.search(_words(column.name))) + (has_control and column.kind == "text")
    evenness = min(column.labels.values()) / max(column.labels.values())
    return clues, not column.empty, column.kind == "text", evenness


def _words(name: str) -> str:
    return re.sub("([a-z])([A-Z])", r"\1 \2", name).lower().replace("userid", "user id")


def _typed(text: str) -> str:
    is_plain = re.fullmatch(r"[\w./][\w./-]*( [\w./-]+)*", text)
    return text if is_plain else json.dumps(text, ensure_ascii=False)
