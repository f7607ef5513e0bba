"""Metrics, effects and intervals in the words of a verdict."""

import math
import re

from abtest import formatting
from abtest.decide.looks import Look
from abtest.measure.measurements import Measurements
from abtest.result import Size
from abtest.spec.models import Spec

_NAMES_ITS_UNIT = re.compile(r"(?<![a-z])(per|average|avg|mean|rate|share)(?![a-z])", re.I)
_ID_OF_SOMETHING = re.compile(r"([a-z]{3,}?)[ _]?(id|key|uuid)?", re.I)
_NO_NOUN = ("uid", "uuid", "guid", "key", "anonymous", "distinct", "index")


def p_in_words(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {formatting.number(p_value, 2)}"


def size_in_words(look: Look, size: Size) -> str:
    return formatting.size(size, look.metric.style)


def scale_of(look: Look) -> Size:
    """Relative where the lift is known, as that is how people speak of effects."""
    unbounded = math.isinf(look.lift_bounds[1] - look.lift_bounds[0])
    has_interval = math.isfinite(look.effect_bounds[1] - look.effect_bounds[0])
    is_tiny = max(map(abs, look.lift_bounds)) < 1e-4
    is_telling = not (is_tiny or (unbounded and has_interval))
    return Size(0, look.comparison.lift is not None and is_telling)


class Phrases:
    def __init__(self, spec: Spec, measured: Measurements) -> None:
        self.spec, self.measured = spec, measured

    def name(self, key: str) -> str:
        """A metric's title as it stands inside a sentence, or else its key."""
        title = self.spec.metrics[key].title
        if not title:
            return key
        is_ordinary_word = title.split()[0][1:].islower()
        return title[0].lower() + title[1:] if is_ordinary_word else title

    def names(self, keys: list[str]) -> str:
        return formatting.listing([self.name(key) for key in dict.fromkeys(keys)])

    def subject(self, key: str) -> str:
        """Like: capped revenue per visitor over 7 days."""
        metric, data, words = self.spec.metrics[key], self.measured.metrics[key], self.name(key)
        summary, is_plain = metric.kind.summary, not _NAMES_ITS_UNIT.search(words)
        if is_plain and summary == "rate" and not metric.title:
            words = f"the {words} rate"
        elif is_plain and summary == "mean" and not data.curve and (unit := self._unit()):
            words = f"{words} per {unit}"
        if kinds := {clip.kind for clip in data.clips}:
            words = f"{'capped' if 'cap' in kinds else 'floored'} {words}"
        window = self.spec.window_words(key)
        return f"{words} {window}" if window and window not in words else words

    def change(self, key: str, look: Look) -> str:
        """Like: lowers retention by 4.3% (95% interval: 1.7% to 6.9% lower)."""
        amount = _amount(look)
        verb = "raises" if amount > 0 else "lowers"
        return f"{verb} {self.subject(key)} by {_size(look, amount)}{self._qualifiers(look)}"

    def estimate(self, look: Look) -> str:
        """For what may be noise, and so is not something that the treatment does."""
        amount = _amount(look)
        words = f"{_size(look, amount)} {_side(amount)}" if amount else "no change"
        return f"the estimate is {words}{self._qualifiers(look)}"

    def _qualifiers(self, look: Look) -> str:
        baseline, text = look.comparison.baseline, ""
        if baseline != self.measured.control or baseline is None:
            text = f" against {baseline or 'its target'}"
        low, high = look.lift_bounds if scale_of(look).relative else look.effect_bounds
        if not math.isfinite(high - low):
            return text
        # A one-sided test leaves alpha on its own side, and half of it on the side of harm.
        left_out = self.spec.alpha * (1 if look.metric.alternative == "two_sided" else 1.5)
        ends = f"{_size(look, low)} lower to {_size(look, high)} higher"
        if low * high > 0:
            near, far = sorted((abs(low), abs(high)))
            ends = f"{_size(look, near)} to {_size(look, far)} {_side(high)}"
        return f"{text} ({formatting.confidence(left_out)} interval: {ends})"

    def _unit(self) -> str | None:
        """`visitor`, from a column such as visitor_id."""
        if not (column := self.spec.data.unit):
            return None
        match = _ID_OF_SOMETHING.fullmatch(column)
        noun = match[1].lower() if match else "unit"
        return "unit" if noun in _NO_NOUN else noun


def _amount(look: Look) -> float:
    return (look.comparison.lift if scale_of(look).relative else look.comparison.effect) or 0.0


def _size(look: Look, amount: float) -> str:
    if scale_of(look).relative:
        return formatting.percent(abs(amount))
    return size_in_words(look, Size(abs(amount), False))


def _side(amount: float) -> str:
    return "higher" if amount > 0 else "lower"
