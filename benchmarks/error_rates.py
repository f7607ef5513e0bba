"""Prints the simulation tables of docs/methods.md and docs/stopping.md."""

from benchmarks.timing import header, row
from tests.simulation import scenarios
from tests.simulation.scenarios import EFFECT, UNITS

_RUNS = 20_000


def _percent(*shares: float) -> list[str]:
    return [f"{100 * share:.1f}%" for share in shares]


def main() -> None:
    header("Data", "Units", "Falsely higher", "Falsely lower", "Interval covers")
    for name, (_, sizes, _) in scenarios.ONE_LOOK.items():
        rates = scenarios.one_look(name, _RUNS)
        row(name, " + ".join(f"{size:,}" for size in sizes), *_percent(*rates.values()))

    multiples = (1, 1.15, 1.5, 2)
    header("Rule", "False `ship`", "False `do_not_ship`", *(f"Power at {it}x" for it in multiples))
    for rule in ("fixed", "sequential", "anytime"):
        false = scenarios.daily_looks(scenarios.planned(rule, UNITS), UNITS, 0, _RUNS)
        powers = [
            scenarios.daily_looks(scenarios.planned(rule, units), units, EFFECT, _RUNS // 4)
            for units in (round(it * UNITS) for it in multiples)
        ]
        row(f"`{rule}`", *_percent(*false.values(), *(it["ship"] for it in powers)))

    header("Check", "Status", "Ever, in 28 looks")
    for (check, status), share in sorted(scenarios.daily_checks(_RUNS // 4).items()):
        row(f"`{check}`", status, f"{100 * share:.2f}%")


if __name__ == "__main__":
    main()
