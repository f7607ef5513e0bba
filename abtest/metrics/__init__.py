"""The kinds of metric, a file each. No other package asks what type a metric is."""

from abtest.metrics.category import Category
from abtest.metrics.conversion import Conversion
from abtest.metrics.funnel import Funnel
from abtest.metrics.kind import MetricKind
from abtest.metrics.mean import Mean
from abtest.metrics.quantile import Quantile
from abtest.metrics.ratio import Ratio
from abtest.metrics.time_to import TimeTo

KINDS: dict[str, MetricKind] = {
    kind.name: kind
    for kind in (Conversion(), Mean(), Ratio(), Quantile(), Category(), Funnel(), TimeTo())
}
