"""Prints the simulation tables of docs/methods.md and docs/stopping.md."""

from benchmarks.timing import header, row
from tests.simulation import daily_looks, one_look
from tests.simulation.daily_looks import EFFECT, UNITS

_RUNS = 10_000
_POWER_RUNS = 1_000


def _percent(*shares: float) -> list[str]:
    return [f"{100 * share:.1f}%" for share in shares]


def _one_look() -> None:
    header("Data", "Units", "Falsely higher", "Falsely lower", "Withheld", "Lift", "Power")
    for name, scenario in one_look.SCENARIOS.items():
        null = one_look.rates(name, _RUNS)
        power = one_look.rates(name, 2 * _POWER_RUNS, has_effect=True)["higher"]
        lift = f"{100 * scenario.lift:g}%"
        row(name, scenario.units, *_percent(*null.values()), lift, *_percent(power))

    header("Lifts on baselines of 2% and 8%", "Said to differ")
    for lifts in ((0.15, 0.15), (0.05, 0.15)):
        share = one_look.segments_differ(lifts, _RUNS // 2)
        row(" and ".join(f"{lift:.0%}" for lift in lifts), *_percent(share))


def _rules() -> None:
    multiples = (1, 1.15, 2)
    header("Rule", "False `ship`", "False `do_not_ship`", *(f"Power at {by}x" for by in multiples))
    for rule in ("fixed", "sequential", "anytime"):
        null = daily_looks.under(rule, UNITS, {}, _RUNS)
        powers = [
            daily_looks.under(rule, round(by * UNITS), {"x": EFFECT}, _POWER_RUNS)["ship"]
            for by in multiples
        ]
        row(f"`{rule}`", *_percent(null["ship"], null["do_not_ship"], *powers))

    header("Under `sequential`", "False `ship`", "False `do_not_ship`", "Power")
    for name, experiment in daily_looks.SITUATIONS.items():
        null = daily_looks.outcomes(experiment, {}, _RUNS)
        power = daily_looks.outcomes(experiment, {"x": EFFECT}, _POWER_RUNS)["ship"]
        row(name, *_percent(null["ship"], null["do_not_ship"], power))


def _second_metrics() -> None:
    header("Gain", "Second metric", "Ships if it is harmed", "Ships if it is not", "On day")
    for role, gain in (("guardrail", 1), ("guardrail", 3), ("primary", 3)):
        harmed, sound = (
            daily_looks.under("sequential", UNITS, {"x": gain * EFFECT, "y": loss}, runs, role)
            for loss, runs in ((-EFFECT, 2 * _POWER_RUNS), (0, _POWER_RUNS // 2))
        )
        row(f"{gain}x", role, *_percent(harmed["ship"], sound["ship"]), f"{sound['ship_day']:.0f}")


def _checks() -> None:
    header("Check", "Status", "Ever, in 28 looks")
    for (check, status), share in sorted(daily_looks.alarms(_RUNS // 4).items()):
        row(f"`{check}`", status, f"{100 * share:.2f}%")


def main() -> None:
    _second_metrics()
    _rules()
    _one_look()
    _checks()


if __name__ == "__main__":
    main()
