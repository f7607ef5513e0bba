"""Measurements built from arrays, for speed. Other tests hold the engines to these sums."""

from dataclasses import replace
from datetime import date
from functools import reduce

import numpy as np

from abtest.measure.measurements import Slice, Stratum
from abtest.measure.orders import design_effect
from abtest.spec.loader import load
from abtest.stats.summaries import OrderStatistics, Sums

START = date(2026, 3, 2)
MEAN, CONVERSION = {"type": "mean"}, {"type": "conversion"}


def spec_of(metrics, data=None, **keys):
    data = {"path": "unread.csv", "variant": "arm", **(data or {})}
    return load({"data": data, "variants": {"control": "A"}, "metrics": metrics, **keys}).spec


def sums_of(*columns, clusters=None, is_ratio=False):
    rows = np.array([np.ones(len(columns[0])), *columns])
    if clusters is not None:
        rows = np.array([np.bincount(clusters, row) for row in rows])
    leading = rows[: 2 + is_ratio]
    cubes = np.array([(leading * row) @ leading.T for row in leading])
    sums = Sums(rows.shape[1], np.zeros(len(rows)), rows.sum(1), rows @ rows.T, cubes, is_ratio)
    if clusters is not None:
        return sums._replace(largest=rows.T)
    return sums if is_ratio else sums._replace(nonzero=np.count_nonzero(columns[0]))


def counted(units, conversions):
    totals = np.array([units, conversions], dtype=float)
    return Sums(units, np.zeros(2), totals, np.array([totals, totals[[1, 1]]]), None)


def normal_sums(units, total, variance=1.0):
    products = np.array([[units, total], [total, (units - 1) * variance + total**2 / units]])
    return Sums(units, np.zeros(2), products[0], products, None)


def order_of(values, level, clusters=None):
    order = OrderStatistics(len(values), np.arange(len(values), dtype=float), np.sort(values))
    if clusters is None:
        return order
    rows, below = np.bincount(clusters), np.bincount(clusters, values <= order.at(level))
    sums = rows.sum(), below.sum(), rows @ rows, rows @ below, below @ below
    return replace(order, design_effect=design_effect(len(rows), *sums), clusters=len(rows))


def slice_of(control, treatment, **more):
    return Slice({"A": control, "B": treatment}, **more)


def in_phases(phases):
    """From each phase's slice."""
    sums = {arm: reduce(Sums.plus, (part.sums[arm] for part in phases)) for arm in "AB"}
    return Slice(sums, strata={Stratum(index, None): part for index, part in enumerate(phases)})
