"""Prints the simulation tables of docs/metrics.md."""

import sys

from benchmarks.timing import header, row
from tests.metrics import simulations

_RUNS = {"": 1000, "a trigger and `exclude`": 600, "a ramp": 600}
_SHOP_UNITS, _SHOP_RUNS = 20_000, 20
_FEATURES = {
    "week_2": "a late window",
    "sessions": "`distinct`",
    "first_order": "`first`",
    "last_order": "`last`",
    "pro_revenue": "`among`",
    "net": "a formula",
    "engaged": "a threshold",
    "per_session": "a ratio of formulas",
    "checkout": "a funnel",
    "wait": "`time_to`",
    "weekly": "a window with `periods`",
    "last period": "its last period",
    "trend": "its trend",
    "adjusted": "`covariates: auto`",
    "billed": "`via`",
    "bought": "a conversion",
}


def main() -> None:
    header("Shop", "Buyers", "`auto`", "`before: 28d`", "Best of 7, 28 and 91 days")
    for name in simulations.SHOPS:
        buyers, left = simulations.variance_left(name, range(_SHOP_RUNS), _SHOP_UNITS)
        shares = left["auto"], left["28d"], min(left["7d"], left["28d"], left["91d"])
        row(name, f"{buyers:.0%}", *(f"{share:.3f}" for share in shares))

    header("Metric", "Runs", "Falsely higher", "Falsely lower", "Withheld")
    for design, runs in _RUNS.items():
        for name, counts in simulations.findings(design, range(runs)).items():
            label = ", with ".join(filter(None, [_FEATURES[name], design]))
            rates = (counts[finding] / runs for finding in ("higher", "lower", "withheld"))
            row(label, f"{runs:,}", *(f"{rate:.1%}" for rate in rates))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
