"""Prints the tables of docs/learning.md."""

import os
import subprocess
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import abtest
from benchmarks.timing import header, row
from tests.helpers import COMMAND, ROOT
from tests.learn.programmes import RATE, Scenario, programme, score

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


def accuracy() -> None:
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


def _write_reports(folder: Path, count: int) -> None:
    """Copies of the checkout example, with its timelines and segments, but simulated lifts."""
    example = abtest.run(ROOT / "experiments/shop/checkout.yaml")
    for report in programme(Scenario("heavy", experiments=count), seed=0)[0]:
        [drawn], metrics = report.metrics["bought"].comparisons.values(), {}
        for name, metric in example.metrics.items():
            error = drawn.standard_error / RATE * metric.groups["old"].value
            comparison = replace(metric.comparisons["new"], lift=drawn.lift, standard_error=error)
            metrics[name] = replace(metric, comparisons={"new": comparison})
        copy = replace(example, name=report.name, metrics=metrics)
        (folder / f"{report.name}.json").write_text(copy.to_json(), "utf-8")


def _processor_time(*arguments: object) -> str:
    times = []
    for _ in range(3):
        before = os.times()
        subprocess.run([*COMMAND, *map(str, arguments)], check=True, capture_output=True)
        times.append(sum(os.times()[2:4]) - sum(before[2:4]))
    return f"{sorted(times)[1]:.1f} s"


def speed() -> None:
    header("Reports in the folder", "`abtest run` of one small spec", "`abtest learn`")
    for count in (1, 100, 1000):
        with TemporaryDirectory() as folder:
            _write_reports(Path(folder), count)
            run = _processor_time("run", ROOT / "experiments/signup.yaml", "--out", folder)
            row(f"{count:,}", run, _processor_time("learn", folder))


if __name__ == "__main__":
    accuracy()
    speed()
