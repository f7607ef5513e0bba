import numpy as np
import pyarrow as pa
from hypothesis import assume
from hypothesis import strategies as st

from tests.helpers import run_frame

seeds = st.integers(0, 2**32)


@st.composite
def arms(draw, count=2, least=3):
    """Samples of different sizes, shapes and spreads, some with ties."""
    random = np.random.default_rng(draw(seeds))
    shape = draw(st.sampled_from([random.normal, random.lognormal, random.gumbel]))
    decimals = draw(st.sampled_from([0, 1, 12]))
    samples = [
        np.round(shape(draw(st.floats(0, 2)), 1, draw(st.integers(least, 200))) * 3 + 4, decimals)
        for _ in range(count)
    ]
    assume(all(np.ptp(it) for it in samples))
    return samples


@st.composite
def counts(draw):
    """Rows of converted and not converted."""
    most = draw(st.sampled_from([12, 300, 20_000]))
    table = np.array([[draw(st.integers(0, most)) for _ in range(2)] for _ in range(2)])
    assume(table.sum(axis=0).all() and table.sum(axis=1).all())
    return table


def frame_of(*samples):
    labels = np.repeat(list("ABCDEF")[: len(samples)], [len(it) for it in samples])
    return pa.table({"arm": labels, "x": np.concatenate(samples)})


def run_counts(table, **keys):
    table = np.asarray(table)
    frame = pa.table({"arm": ["A", "B"], "n": table.sum(axis=1), "k": table[:, 0].copy()})
    metric = {"type": "conversion", "conversions": "k", **keys}
    return run_frame(frame, {"x": metric}, {"count": "n"}).metrics["x"]
