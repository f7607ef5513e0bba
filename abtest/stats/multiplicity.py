"""p-values adjusted for being one of a family."""

from collections.abc import Sequence
from itertools import accumulate


def adjusted(p_values: Sequence[float], correction: str) -> list[float]:
    count = len(p_values)
    order = sorted(range(count), key=p_values.__getitem__)
    ranked = [p_values[index] for index in order]
    if correction == "holm":
        ranked = list(accumulate((p * (count - rank) for rank, p in enumerate(ranked)), max))
    elif correction == "benjamini_hochberg":
        scaled = [p * count / rank for rank, p in enumerate(ranked, start=1)]
        ranked = list(accumulate(reversed(scaled), min))[::-1]
    return [min(p, 1.0) for _, p in sorted(zip(order, ranked, strict=True))]
