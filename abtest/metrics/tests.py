"""The statistical tests that a spec may name, a record each."""

from typing import Literal, NamedTuple


class Test(NamedTuple):
    name: str
    title: str
    needs: Literal["sums", "ranks", "histogram", "order_statistics"] = "sums"
    """The summary of each variant that it reads."""
    is_for_one_look: bool = False
    """Such a test gives no estimate and variance for a boundary to be drawn around."""

    @property
    def reads_order(self) -> bool:
        """Whether it needs more than sums, which are all that days and strata have."""
        return self.needs != "sums"


CHI_SQUARE = Test("chi_square", "Chi-square test")
Z = Test("z", "z test")
FISHER = Test("fisher", "Fisher's exact test", is_for_one_look=True)
BINOMIAL = Test("binomial", "Exact binomial test", is_for_one_look=True)
WELCH = Test("welch", "Welch's t test")
STUDENT = Test("student", "Student's t test")
PERMUTATION = Test("permutation", "Permutation test")
WELCH_RANKS = Test("welch_ranks", "Welch's t test on ranks", "ranks")
MANN_WHITNEY = Test("mann_whitney", "Mann-Whitney U test", "ranks", is_for_one_look=True)
BOOTSTRAP = Test("bootstrap", "Percentile bootstrap", "histogram", is_for_one_look=True)
QUANTILE = Test("quantile", "Quantile test", "order_statistics")

TESTS = {
    test.name: test
    for test in (
        *(CHI_SQUARE, Z, FISHER, BINOMIAL, WELCH, STUDENT, PERMUTATION),
        *(WELCH_RANKS, MANN_WHITNEY, BOOTSTRAP, QUANTILE),
    )
}
