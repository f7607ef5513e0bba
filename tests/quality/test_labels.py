import pandas as pd
import pytest

import abtest
from tests.helpers import run_frame


def run(labels, **keys):
    arms = [*"AB"] * 2000 + labels
    frame = pd.DataFrame({"id": range(len(arms)), "arm": arms})
    return run_frame(
        frame, {"m": {"type": "conversion", "value": "id % 3 = 0"}}, {"unit": "id"}, **keys
    )


@pytest.mark.parametrize(
    "labels", [["undefined"] * 2, ["(not set)"] * 15, ["Bb"], ["None", "Unknown", "Unknown"]]
)
def test_a_few_stray_labels_are_left_out_and_named(labels):
    result = run(labels)
    assert result.units == {"A": 2000, "B": 2000} and result.recommendation.verdict != "invalid"
    assert all(label in result.to_json() for label in labels)


@pytest.mark.parametrize("label", ["someone@example.com", "88213-77"])
def test_a_stray_label_that_could_be_an_id_stays_out_of_the_report(label):
    result = run([label])
    assert result.units == {"A": 2000, "B": 2000} and label not in result.to_json()


def test_a_small_real_variant_is_no_stray():
    result = run(["C"] * 15)
    assert result.units["C"] == 15 and result.recommendation.verdict == "invalid"


def test_with_a_split_any_other_label_is_refused():
    with pytest.raises(abtest.AbtestError, match='label "undefined"'):
        run(["undefined"], variants={"control": "A", "split": {"A": 1, "B": 1}})
