"""What comes of running one test."""

from typing import NamedTuple

from abtest.metrics.tests import Test
from abtest.result import CountTable
from abtest.stats.adjustment import Adjusted
from abtest.stats.evidence import Evidence, Untestable, lift_of


class Tested(NamedTuple):
    test: Test
    why: str
    evidence: Evidence | Untestable
    doubt: str | None = None
    """Why the p-value must not decide anything."""
    values: tuple[float, float] | None = None
    """The baseline's and the variant's, as they were compared."""
    counts: CountTable | None = None
    adjusted: Adjusted | None = None
    is_stratified: bool = False
    is_thin: bool = False
    """Whether there is too little data for a look before the plan's last."""
    bias: float = 0.0
    """The most standard errors by which the units that were left out could move the effect."""

    @property
    def effect(self) -> float | None:
        if not self.values:
            return None
        if isinstance(self.evidence, Evidence):
            return self.evidence.effect
        return self.values[1] - self.values[0]

    @property
    def lift(self) -> float | None:
        return lift_of(self.effect or 0.0, self.values[0]) if self.values else None
