"""Prints the simulation table of docs/learning.md."""

from benchmarks.timing import header, row
from tests.learn.programmes import Scenario, score

_EXPERIMENTS = 60_000
"""For each row, spread over as many programmes as that makes."""
_DESIGNS = {
    "Two variants": (1, False, 200),
    "Three treatments, one control": (3, False, 200),
    "Stopped sequentially": (1, True, 200),
    "Three treatments, stopped sequentially": (3, True, 200),
    "Two variants, 30 experiments": (1, False, 30),
    "Stopped sequentially, 30 experiments": (1, True, 30),
}


def main() -> None:
    header(
        *("True lifts", "Experiments", "Observed", "Expected", "With the printed prior"),
        *("A winner's interval covers", "The mean's interval covers"),
    )
    for truth, name in {"normal": "Normal", "heavy": "Heavy tails"}.items():
        for design, settings in _DESIGNS.items():
            scenario = Scenario(truth, *settings)
            scored = score(scenario, _EXPERIMENTS // scenario.experiments)
            multiples = (f"{multiple:.2f}" for multiple in scored[:3])
            row(name, design, *multiples, *(f"{share:.0%}" for share in scored[3:]))


if __name__ == "__main__":
    main()
