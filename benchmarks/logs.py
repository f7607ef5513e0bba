"""Seeded event logs of several shapes, so that speed is not tuned to one of them."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from benchmarks.data import DAY, START, chunks, saved

KINDS = ["view", "click", "cart", "purchase"]
COMMON, RARE = (0.2, 0.6, 0.1, 0.1), (0.9, 0.04, 0.05, 0.01)
"""The kinds' shares. The metrics read clicks and purchases."""


class Shape(NamedTuple):
    is_sorted: bool = False
    has_text_ids: bool = False
    shares: tuple[float, ...] = COMMON
    has_heavy_users: bool = False
    repeats_exposures: bool = False

    @property
    def name(self) -> str:
        return "".join(str(int(flag)) for flag in (*self[:2], self.shares == RARE, *self[3:]))


def exposures(units: int, shape: Shape) -> Path:
    """Over 21 days. With repeats, each unit has two rows on average."""

    def tables() -> Iterator[pa.Table]:
        random = np.random.default_rng(1)
        users = random.permutation(units)
        if shape.repeats_exposures:
            users = random.permutation(np.concatenate([users, random.integers(0, units, units)]))
        variants = pa.array(["A", "B", "C"]).take(random.integers(0, 3, units)[users])
        seen = START + random.integers(0, 21 * DAY, len(users))
        ids = _ids(users, units, shape.has_text_ids)
        yield pa.table({"user": ids, "variant": variants, "exposed_at": seen})

    return saved(f"exposures_{units}_{shape.name}.parquet", tables())


def events(count: int, users: int, shape: Shape, days: range = range(-7, 28)) -> Path:
    """A tenth of the log's users are in no experiment."""

    def rows(first: int, size: int) -> pa.Table:
        random, everyone = np.random.default_rng([2, first]), users * 11 // 10
        owners = random.integers(0, everyone, size)
        if shape.has_heavy_users:  # A hundred of them make a fifth of the log.
            owners = np.where(random.random(size) < 0.2, owners % 100, owners)
        offsets = random.integers(0, len(days) * DAY, size)
        if shape.is_sorted:
            offsets = np.arange(first, first + size) * (len(days) * DAY // count)
        kinds = random.choice(len(KINDS), size, p=shape.shares)
        return pa.table(
            {
                "user": _ids(owners, users, shape.has_text_ids),
                "at": START + days.start * DAY + offsets,
                "kind": pa.array(KINDS).take(kinds),
                "amount": np.round(random.lognormal(3, 0.8, size), 2) * (kinds == 3),
            }
        )

    name = f"events_{count}_{users}_{shape.name}_{len(days)}.parquet"
    return saved(name, (rows(*chunk) for chunk in chunks(count)))


def assignments(experiments: int, units: int, users: int, shape: Shape) -> Path:
    """One table for them all, in no order. Each runs for 14 days, and sees a unit 1.25 times."""

    def tables() -> Iterator[pa.Table]:
        random = np.random.default_rng(3)
        sizes = units * 5 // 4
        picked = [random.choice(users, units, replace=False) for _ in range(experiments)]
        arms = random.integers(0, 2, (experiments, units), np.int8)
        for places in np.array_split(random.permutation(sizes), max(1, experiments // 4)):
            places = places % units
            which = np.repeat(np.arange(experiments), len(places))
            owners = np.concatenate([own[places] for own in picked])
            seen = first_day(which) * DAY + random.integers(0, 14 * DAY, len(which))
            table = pa.table(
                {
                    "user": _ids(owners, users, shape.has_text_ids),
                    "experiment": pa.array([f"e{it:03}" for it in range(experiments)]).take(which),
                    "variant": pa.array(["A", "B"]).take(arms[:, places].ravel()),
                    "exposed_at": START + seen,
                }
            )
            yield table.take(random.permutation(len(table)))

    return saved(f"assignments_{experiments}_{units}_{shape.name}.parquet", tables())


def first_day(experiment):
    """In days from START."""
    return 28 + experiment * 7 % 70


def _ids(numbers: np.ndarray, users: int, as_text: bool) -> pa.Array:
    return _hexadecimal(users * 11 // 10).take(numbers) if as_text else pa.array(numbers)


@cache
def _hexadecimal(count: int) -> pa.Array:
    digits = np.random.default_rng(4).bytes(16 * count).hex().encode()
    return pa.array(np.frombuffer(digits, "S32")).cast(pa.string())
