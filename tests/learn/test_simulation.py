import pytest

from tests.learn.programmes import Scenario, score


@pytest.mark.parametrize("truth", ["normal", "heavy"])
@pytest.mark.parametrize(("treatments", "is_sequential"), [(1, False), (3, False), (1, True)])
def test_the_winners_expected_lift_is_near_their_true_lift(truth, treatments, is_sequential):
    scored = score(Scenario(truth, treatments, is_sequential), programmes=20)
    assert scored.observed > 1.5
    assert scored.expected == pytest.approx(1, abs=0.15)
    assert scored.with_printed_prior == pytest.approx(1, abs=0.15)
    assert scored.each_covered > 0.9 and scored.mean_covered >= 0.85
