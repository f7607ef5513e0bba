"""One unit's rows, and the steps that they take. tests/measure has the same on random logs."""

import pytest

import abtest

VIEW, CART, ANY = "kind = 'view'", "kind = 'cart'", {}


def run(steps, rows):
    """Each row is an hour of the first day, or a date, and a kind."""
    seen = [{"id": it, "arm": arm, "at": "2026-03-02 08:30"} for it, arm in enumerate("AB")]
    events = [
        {"id": 0, "at": at if "-" in at else f"2026-03-02 {at}:00", "kind": kind}
        for at, kind in map(str.split, rows)
    ]
    named = {f"step {index}": step for index, step in enumerate(steps)}
    return abtest.run(
        {
            "data": {"rows": seen, "unit": "id", "variant": "arm", "time": "at"},
            "tables": {"events": {"rows": events, "time": "at"}},
            "variants": {"control": "A"},
            "metrics": {"m": {"type": "funnel", "table": "events", "steps": named}},
        }
    )


@pytest.mark.parametrize(
    ("steps", "rows", "reached"),
    [
        ([VIEW, CART], ["10 cart", "11 view"], 1),
        ([VIEW, CART], ["10 cart", "11 view", "12 cart"], 2),
        ([VIEW, CART], ["08 view", "12 cart"], 0),
        ([VIEW, CART], ["10 cart", "10 view"], 2),
        ([VIEW, VIEW], ["10 view"], 1),
        ([VIEW, VIEW, VIEW], ["10 view", "10 view"], 2),
        ([VIEW, CART, VIEW], ["10 view", "10 cart"], 2),
        ([ANY, CART], ["10 cart"], 1),
        ([ANY, CART], ["10 cart", "10 view"], 2),
        ([VIEW] * 10, ["10 view"] * 5 + ["11 view"] * 4, 9),
    ],
)
def test_steps_reached(steps, rows, reached):
    found = [step.groups["A"].value for step in run(steps, rows).metrics["m"].steps.values()]
    assert found == [1] * reached + [0] * (len(steps) - reached)


def test_with_dates_only_the_report_says_what_it_assumed():
    result = run([VIEW, CART], ["2026-03-02 cart", "2026-03-02 view"])
    assert result.metrics["m"].groups["A"].value == 1
    assert "steps on the same day are taken to be in order" in result.notes[0]
