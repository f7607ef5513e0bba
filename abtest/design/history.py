"""A spec's metrics on data from before its experiment, which has no variants and no plan."""

from pathlib import Path

from abtest.engines.connect import connect
from abtest.measure.measurements import Horizon, Measurements
from abtest.measure.pipeline import measure
from abtest.spec.loader import LoadedSpec
from abtest.spec.models import Variants
from abtest.text import fold


def measure_history(loaded: LoadedSpec, file: Path | None) -> Measurements:
    """`file` stands in for the source of `data`. Variants that the data does have are kept."""
    data = loaded.spec.data
    if file:
        elsewhere = dict.fromkeys(("rows", "table", "query", "connection"))
        data = data.model_copy(update=elsewhere | {"path": [str(file.resolve())]})
    # History is from before any ramp.
    variants = loaded.spec.variants.model_copy(update={"phases": []})
    changes: dict[str, object] = {"data": data, "plan": None, "segments": {}, "variants": variants}
    spec = loaded.spec.model_copy(update=changes)
    with connect(loaded._replace(spec=spec)) as engine:
        columns = [fold(column.name) for column in engine.relations["data"].columns]
        if not (data.mapped_variants or fold(data.variant or "") in columns):
            unassigned = data.model_copy(update={"variant": None})
            spec = spec.model_copy(update={"data": unassigned, "variants": Variants()})
        return measure(spec, engine, Horizon())
