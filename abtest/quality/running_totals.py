"""Whether aggregated rows are running totals, which summed would count each unit many times.

Rising counts prove nothing, as traffic grows too. The proof is in the ratio between two variants.
Independent days draw it afresh, so it jumps by its whole sampling error. A running total keeps all
of yesterday's units, so the ratio moves only by what one more day can add.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_Counts = NDArray[np.float64]
_Series = _Counts
"""By variant, step and column. The first column is the count of units."""

_PROOF = 4.5
"""The log of a likelihood ratio that settles the matter."""
_FEWEST_STEPS, _TELLING_STEPS = 2, 4
_MOST_INTERLEAVED = 4
_TAIL_DEGREES = 4
_TOO_WILD = 4


class CountedRow(NamedTuple):
    variant: Hashable
    day: int | None
    segment: tuple[Hashable, ...]
    units: float
    outcomes: Sequence[float | None]
    """Conversions or other counts, as many in every row."""


def look_like_running_totals(rows: Sequence[CountedRow]) -> bool:
    """Rows with no day must be in the order of their file."""
    is_dated = all(row.day is not None for row in rows)
    for reading in _readings(rows, is_dated):
        rising = [series for series in reading if _rises(series)]
        if 2 * len(rising) <= len(reading):
            continue
        # Rows with no day may just be sorted by size, so their rise counts for nothing.
        needed = min(map(_proof_needed, rising)) if is_dated else _PROOF
        if sum(map(_evidence, rising)) > needed:
            return True
    return False


def _readings(rows: Sequence[CountedRow], is_dated: bool) -> Iterator[list[_Series]]:
    """Each way in which the rows could be series of totals."""
    by_segment = defaultdict(list)
    for row in rows:
        by_segment[row.segment].append(row)
    for groups in ([rows], list(by_segment.values()))[: min(2, len(by_segment))]:
        whole = [_series(group, is_dated) for group in groups]
        if is_dated:
            yield whole
            continue
        # The newest row may come first, and a column that the spec omits may hold several series.
        for direction, stride in product((1, -1), range(1, _MOST_INTERLEAVED + 1)):
            yield [
                series[:, start::stride][:, ::direction]
                for series in whole
                for start in range(stride)
            ]


def _series(rows: Sequence[CountedRow], is_dated: bool) -> _Series:
    """Over the steps that every variant has."""
    by_variant: dict[Hashable, dict[int, _Counts]] = defaultdict(dict)
    for variant, day, _, units, outcomes in rows:
        steps = by_variant[variant]
        step = day if is_dated and day is not None else len(steps)
        counts = np.nan_to_num(np.array([units, *outcomes], dtype=float)).clip(0)
        steps[step] = counts + steps.get(step, 0)
    # A stray label, or a variant that was soon stopped, must not cut the others short.
    longest = max(map(len, by_variant.values()))
    lasting = [steps for steps in by_variant.values() if 2 * len(steps) > longest]
    shared = sorted(set.intersection(*map(set, lasting)))
    cells = [[steps[step] for step in shared] for steps in lasting]
    return np.array(cells).reshape(len(lasting), len(shared), len(counts))


def _rises(series: _Series) -> bool:
    """Some column keeps rising, and neither it nor the units fall, but for a few corrections."""
    changes = np.diff(series, axis=1)
    steps = changes.shape[1]
    if steps < _FEWEST_STEPS:
        return False
    corrections = max(1, steps // 5) if steps >= _TELLING_STEPS else 0
    holds = (changes < 0).any(axis=0).sum(axis=0) <= corrections
    climbs = (changes.sum(axis=0) > 0).sum(axis=0) >= min(_TELLING_STEPS, steps - corrections)
    return bool(holds[0] and (holds & climbs).any())


def _proof_needed(series: _Series) -> float:
    """Daily counts seldom climb steeply without a fall, so then a doubt is enough."""
    totals = series.sum(axis=0)
    if len(totals) > _TELLING_STEPS and _climbs_evenly_from_nothing(totals[:, 0]):
        return -np.inf
    # From the second day, as the first is often only part of one.
    if totals[-1, 0] >= 1.5 * totals[1, 0]:
        return -0.1 if len(totals) > _TELLING_STEPS else 1.0
    expected = totals[0, 1:] * (totals[-1, 0] / max(totals[0, 0], 1) - 1)
    if expected.sum() > 10 and (totals[-1, 1:] <= totals[0, 1:]).all():
        return np.inf  # The new units would have brought conversions.
    return _PROOF


def _climbs_evenly_from_nothing(units: _Counts) -> bool:
    """Traffic that grows this fast also speeds up."""
    early, late = np.array_split(np.diff(units), 2)
    return bool(max(units[0], late.mean()) <= 1.5 * early.mean() and units[-1] >= 2 * units[1])


def _evidence(series: _Series) -> float:
    """The log of how much likelier the rows are as running totals than as independent ones."""
    units, outcomes = series[:, :, 0], np.unique(series[:, :, 1:], axis=2).transpose(2, 0, 1)
    if len(series) == 1:
        return sum(_steadiness([did[0]], [abs(units[0] - did[0])]) for did in outcomes)
    evidence = 0.0
    for variant in range(1, len(series)):
        own, earlier = units[variant], units[:variant].sum(axis=0)
        # Variants that take turns are always level, which says nothing.
        if np.ptp(units, axis=0).max() > 1:
            evidence += _steadiness([own], [earlier])
        # Neither a ramp nor a good day for everyone moves the ratio of two variants' odds.
        for did in outcomes:
            own_did, earlier_did = did[variant], did[:variant].sum(axis=0)
            above, below = [own_did, abs(earlier - earlier_did)], [earlier_did, abs(own - own_did)]
            evidence += _steadiness(above, below)
    return evidence


def _steadiness(above: list[_Counts], below: list[_Counts]) -> float:
    """The same for the ratio of two products of counts, from its steps."""
    counts = np.array([*above, *below]) + 0.5
    logs = np.log(counts)
    moves = np.diff(logs[: len(above)].sum(axis=0) - logs[len(above) :].sum(axis=0))
    running = abs(np.diff(1 / counts)).sum(axis=0)
    independent = (1 / counts[:, 1:] + 1 / counts[:, :-1]).sum(axis=0)
    changed = running > 0
    moves, running, independent = moves[changed], running[changed], independent[changed]
    if (moves**2 / independent).sum() > _TOO_WILD * len(moves):
        return 0.0  # More than chance moves it, as a ramp does, and would under either reading.
    return float((_log_density(moves, running) - _log_density(moves, independent)).sum())


def _log_density(moves: _Counts, variances: _Counts) -> _Counts:
    """Student's t, up to a constant. Its tails keep one corrected day from deciding."""
    tails = (_TAIL_DEGREES + 1) * np.log1p(moves**2 / (_TAIL_DEGREES * variances))
    return np.asarray(-(np.log(variances) + tails) / 2)
