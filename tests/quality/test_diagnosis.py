"""Cells that break a rule only after the first rows have been typed."""

import pytest

import abtest
from tests.helpers import refusal, run_frame, write

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize("zeros", [600, 600_000])
@pytest.mark.parametrize(
    ("cells", "outcome"),
    [
        (["$10", "¥1500"], "mixes currencies"),
        (["1.250 €", "2.500 €"], "`decimal`"),
        (["€2,50"], 2.5),
    ],
)
def test_prices_that_start_late_are_read_as_if_they_came_first(zeros, cells, outcome):
    rows = [f'{arm},"{cell}"' for cell in cells * 50 for arm in "AB"]
    write("d.csv", "arm,x\n" + "A,0\nB,0\n" * (zeros // 2) + "\n".join(rows))
    whole = {"data": {"path": "d.csv", "variant": "arm"}, "variants": {"control": "A"}}
    whole["metrics"] = {"x": {"type": "mean"}}
    if isinstance(outcome, str):
        assert outcome in refusal(whole)
    else:
        group = abtest.run(whole).metrics["x"].groups["A"]
        assert group.value * group.n == pytest.approx(50 * outcome)


@pytest.mark.parametrize("rows", [20, 1000])
def test_both_kinds_of_unclear_number_in_one_column_are_refused(rows):
    write("d.csv", "arm,x\n" + "A,4.871\n" * rows + 'B,"4,871"\n' * rows)
    with pytest.raises(abtest.AbtestError, match="`decimal`"):
        run_frame(None, {"x": {"type": "mean"}}, {"path": "d.csv"})
