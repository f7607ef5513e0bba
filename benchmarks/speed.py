"""Prints the tables of docs/speed.md: python -m benchmarks.speed [peer] [features] ..."""

import sys

from benchmarks import engines, features, nightly, side_by_side, timing

_PARTS = {
    "peer": side_by_side.main,
    "events": side_by_side.event_logs,
    "nightly": nightly.main,
    "metrics": features.product_metrics,
    "features": features.main,
    "scale": features.scale,
    "engines": engines.main,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(_PARTS):
        sys.exit(f"There is no benchmark {min(unknown)}. There are: {', '.join(_PARTS)}.")
    timing.prepare()
    for name in sys.argv[1:] or _PARTS:
        _PARTS[name]()
