"""From the labels in the data to the experiment's variants."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from abtest.errors import AbtestError, refusal, suggest
from abtest.formatting import count
from abtest.ingest.reader import Reader
from abtest.spec.models import Spec
from abtest.spec.rules import MOST_VARIANTS
from abtest.text import fold, shown

_EMPTY_LABELS = ("n/a", "#n/a", "<na>", "nan", "null", "\\n")
ADVICE = "Leave it out with `where`, or if it is a variant, list it in `variants.split`."
_PLACEHOLDERS = (
    "undefined",
    "unknown",
    "unassigned",
    "none",
    "not set",
    "(not set)",
    "(none)",
    "-",
)
_STRAY_SHARE, _FEW_UNITS = 0.01, 10


class Labels(NamedTuple):
    variants: list[str]
    control: str | None
    spellings: dict[str, int]
    """Each way in which the data writes a variant, and that variant's index."""
    strays: dict[str, float]
    """The labels that are no variant, as they are written, with their units."""


def named_variants(spec: Spec) -> list[str]:
    """Those that the spec itself names, in the order that reports show."""
    if not spec.data.has_variants:
        return ["all"]
    split, control = spec.variants.weights, spec.variants.control
    named = list(split or spec.data.mapped_variants)
    if control and fold(control) not in map(fold, named):
        return [control, *named]
    if spec.variants.compare == "all_pairs":
        return named
    return sorted(named, key=lambda name: fold(name) != fold(control or ""))


def too_many_labels(source: str) -> AbtestError:
    message = f"{source} has over {MOST_VARIANTS} labels, the limit. Is this the right column?"
    return refusal(message, "data", "variant")


def stray_name(label: str) -> str:
    """What a report may call it. Anything but a plain word could be somebody's id."""
    is_word = fold(label) in _PLACEHOLDERS or re.fullmatch(r"[^\W\d_]{1,12}", label.strip())
    return label.strip() if is_word else "(another label)"


def resolve(spec: Spec, reader: Reader, counts: Mapping[str, tuple[int, float]]) -> Labels:
    """`counts` has the enrolled rows and units, by their label as written."""
    if len(set(map(fold, counts))) > MOST_VARIANTS:
        raise too_many_labels(reader.relation.label)
    strays = _strays(spec, {label: units for label, (_, units) in counts.items()})
    rows = {label: amount for label, (amount, _) in counts.items() if label not in strays}
    by_fold: dict[str, Counter[str]] = {}
    for label, amount in rows.items():
        tidy = " ".join(unicodedata.normalize("NFC", label).split())
        by_fold.setdefault(fold(label), Counter())[tidy] += amount
    found = {
        folded: min(spelt, key=lambda name: (-spelt[name], name))
        for folded, spelt in sorted(by_fold.items(), key=lambda pair: _natural(pair[0]))
    }
    named = {fold(name): name for name in named_variants(spec)}
    weights = spec.variants.weights if spec.data.has_variants else None
    split = {fold(name): weight for name, weight in (weights or {}).items()}

    def refuse(message: str, *key: str) -> AbtestError:
        return refusal(message + reader.encoding_hint, *key)

    source = reader.relation.label
    for folded, label in found.items():
        where = f"{source} has the label {shown(label)} ({count(by_fold[folded].total(), 'row')})"
        if split and folded not in split:
            hint = suggest(label, named.values(), "variants")
            message = f"{where}, which is not in the split. {hint} Add it, or use `where`."
            raise refuse(message, "variants", "phases" if spec.variants.phases else "split")
        if folded not in named and folded in _EMPTY_LABELS:
            raise refuse(f"{where}, which looks like an empty cell. {ADVICE}", "data", "variant")
    control = fold(spec.variants.control or "") if spec.data.has_variants else ""
    if found and control and control not in found and not split:
        hint = suggest(named[control], found.values(), "labels")
        raise refuse(
            f"{source} has no label {shown(named[control])}. {hint}", "variants", "control"
        )
    every = {
        folded: name
        for folded, name in (named | found | named).items()
        if folded in found or split.get(folded) != 0 or spec.variants.phases
    }
    compares = spec.data.has_variants and any(it.target is None for it in spec.metrics.values())
    if found and compares and len(every) < 2:
        only = shown(next(iter(every.values())))
        raise refuse(
            f"{source} has only the variant {only}, so nothing to compare.", "data", "variant"
        )
    order = list(every)
    spellings = {label: order.index(fold(label)) for label in rows}
    return Labels(list(every.values()), every.get(control), spellings, strays)


def _strays(spec: Spec, units: Mapping[str, float]) -> dict[str, float]:
    """A tiny label that a client sent in error. With a `split`, any other label is an error."""
    totals: Counter[str] = Counter()
    for label, amount in units.items():
        totals[fold(label)] += round(amount)
    if spec.variants.weights or len(totals) < 3:
        return {}
    named, second = set(map(fold, named_variants(spec))), totals.most_common(2)[1][1]
    return {
        label: amount
        for label, amount in units.items()
        if (folded := fold(label)) not in named
        and folded not in _EMPTY_LABELS
        and totals[folded] <= _STRAY_SHARE * second
        and (totals[folded] < _FEW_UNITS or folded in _PLACEHOLDERS)
    }


def _natural(label: str) -> list[tuple[int, str]]:
    """Puts gate_9 before gate_10."""
    return [(len(run) if run.isdigit() else 0, run) for run in re.split(r"(\d+)", label)]
