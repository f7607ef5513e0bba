"""Small, ragged experiments reach corners that large ones never do."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import abtest
from tests.helpers import run_frame
from tests.stats.samples import seeds

METRICS = {
    "won": {"type": "conversion", "role": "primary", "prior": {"sd": "5%"}},
    "adjusted": {"type": "conversion", "value": "won", "covariates": "before", "role": "primary"},
    "spend": {"type": "mean", "cap": 5, "role": "guardrail", "covariates": "before"},
    "basket": {"type": "ratio", "numerator": "spend", "denominator": "orders", "role": "guardrail"},
    "median": {"type": "quantile", "quantile": 0.5, "value": "before"},
    "known": {"type": "mean", "missing": "drop"},
    "place": {"type": "category"},
}
STARTS = "2026-03-02", "2026-03-04", "2026-03-06"
SPLITS = {"A": 8, "B": 1, "C": 1}, {"A": 1, "B": 1}, {"A": 1, "C": 1}


@given(
    seeds,
    st.sampled_from([12, 60, 900]),
    st.sampled_from([0, 0.02, 0.5, 1]),
    st.sampled_from([{}, {"cluster": "store"}]),
    st.sampled_from([{}, {"plan": {"start": STARTS[0], "units": 1000, "min_days": 2}}]),
    st.sampled_from(["control", "all_pairs"]),
)
@settings(max_examples=30)
def test_every_ramp_gives_a_report_whose_numbers_agree(seed, units, rate, data, keys, compare):
    random = np.random.default_rng(seed)
    days = np.concatenate([[0, 0, 0], random.integers(0, 6, units - 3)])
    arms = [
        random.choice(list(split), p=np.divide(list(split.values()), sum(split.values())))
        for split in (SPLITS[day // 2] for day in days[3:])
    ]
    frame = pd.DataFrame({"arm": [*"ABC", *arms], "before": random.normal(size=units)})
    frame["day"] = pd.Timestamp(STARTS[0]) + pd.to_timedelta(days, "D")
    frame["orders"] = (random.random(units) < rate * (frame.arm != "C")).astype(int)
    frame["won"], frame["spend"] = frame.orders > 0, frame.orders * random.lognormal(0, 2, units)
    frame["known"] = frame.before.where(frame.before > 0)
    frame["place"] = random.choice(list("pqr"), units, p=[0.8, 0.19, 0.01])
    frame["store"] = frame.arm + frame.day.astype(str) + random.integers(0, 4, units).astype(str)
    phases = [{"start": start, "split": split} for start, split in zip(STARTS, SPLITS, strict=True)]
    variants = {"control": "A", "phases": phases, "compare": compare}
    result = run_frame(
        frame, METRICS, {"time": "day"} | data, variants=variants, segments="place", **keys
    )
    assert abtest.Result.from_json(result.to_json()).recommendation == result.recommendation
    for metric in result.metrics.values():
        for comparison in metric.comparisons.values():
            assert comparison.p_value is None or 0 <= comparison.p_value <= 1
            if comparison.values:
                gap = comparison.values[1] - comparison.values[0]
                assert np.isclose(gap, comparison.effect)
