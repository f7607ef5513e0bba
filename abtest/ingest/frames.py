"""Data frames whose columns DuckDB can all take."""

import sys
from typing import Any


def readable_frame(frame: Any) -> Any:
    """pandas's periods, intervals and complex numbers become text, and sparse columns dense."""
    pandas = sys.modules.get("pandas")  # A caller who has not imported it has none of its frames.
    if pandas is None or not isinstance(frame, pandas.DataFrame):
        return frame
    readable = frame.copy(deep=False)
    for position, stored in enumerate(frame.dtypes):
        values = stored.categories.dtype if isinstance(stored, pandas.CategoricalDtype) else stored
        if isinstance(values, pandas.SparseDtype):
            readable.isetitem(position, frame.iloc[:, position].sparse.to_dense())
        elif isinstance(values, pandas.PeriodDtype | pandas.IntervalDtype) or values.kind == "c":
            column = frame.iloc[:, position]
            readable.isetitem(position, column.astype(str).where(column.notna()))
    return readable
