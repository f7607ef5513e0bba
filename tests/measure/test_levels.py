import numpy as np
import pandas as pd
import pytest

from tests.helpers import run_frame


def segments(values, segment="x"):
    frame = pd.DataFrame({"x": values})
    frame["arm"], frame["m"] = np.where(frame.index % 2, "B", "A"), frame.index % 7
    found = run_frame(frame, {"m": {"type": "mean"}}, segments={"s": segment}).metrics["m"]
    return {
        name: sum(it.n for it in part.groups.values()) for name, part in found.segments["s"].items()
    }


def test_a_bin_holds_its_lower_edge():
    found = segments([29.9, 30, 49, 50, 50, None], {"value": "x", "bins": [30, 50]})
    assert [*found.items()] == [
        ("under 30", 1),
        ("30 to 50", 2),
        ("50 and over", 2),
        ("(missing)", 1),
    ]


@pytest.mark.parametrize("spelling", [float, str])
def test_many_numbers_are_cut_at_rounded_quartiles(spelling):
    found = segments([spelling(it / 10) for it in range(1000)])
    assert found == {"under 25": 250, "25 to 50": 250, "50 to 75": 250, "75 and over": 250}


def test_twenty_numbers_are_labels():
    assert len(segments([*range(20)] * 10)) == 20
    assert len(segments([*range(21)] * 10)) == 4


@pytest.mark.parametrize(
    ("zeros", "bins"),
    [
        (900, {"under 4": 900, "4 and over": 100}),
        (100, {"under 4": 100, "4 to 54": 50, "54 and over": 50}),
    ],
)
def test_the_units_that_share_the_least_value_get_their_own_bin(zeros, bins):
    assert segments([0] * zeros + [4.5 + it for it in range(100)]) == bins


def categories(value, **keys):
    rare = ["someone@example.com"] * 9 + ["gold"] * 2
    frame = pd.DataFrame({"m": ["tea"] * 99 + ["milk"] * 10 + rare, "arm": [*"AB"] * 60})
    return run_frame(frame, {"m": {"type": "category", "value": value}}, **keys)


def test_a_rare_value_is_folded_everywhere_in_a_report():
    result = categories("m", segments="m")
    assert result.metrics["m"].groups["A"].counts == {"milk": 5, "tea": 50, "(other)": 5}
    assert "example" not in result.to_json() + result._repr_html_()


def test_a_rare_value_that_the_spec_names_is_shown():
    result = categories("case when m = 'gold' then 'gold' else m end")
    assert list(result.metrics["m"].groups["A"].counts) == ["gold", "milk", "tea", "(other)"]


def test_one_units_many_rows_do_not_make_a_value_common():
    frame = pd.DataFrame({"id": [*range(40), *[40] * 30], "m": ["tea"] * 40 + ["mine"] * 30})
    frame["arm"], frame["y"] = np.where(frame.id % 2, "B", "A"), frame.id % 3
    metrics = {
        "m": {"type": "category"},
        "y": {"type": "mean", "per_unit": "max", "covariates": "m"},
    }
    assert "mine" not in run_frame(frame, metrics, {"unit": "id"}, segments="m").to_json()
