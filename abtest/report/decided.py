"""A decided report keeps its numbers, since the data behind them may be gone. Its words move on."""

import posixpath
from copy import deepcopy
from dataclasses import replace
from typing import Any

from abtest import stable_json
from abtest.report.edits import METRIC_WORDING, SPEC_WORDING, SpecTree, edited_keys
from abtest.result import Decision, Result
from abtest.spec.models import Spec


def kept(report: Result, spec: Spec, spec_file: str | None) -> Result:
    """The report with the spec's present wording, and a list of the edits that it does not take."""
    written = stable_json.rounded(spec.normal_form())
    stored = _with_paths_moved(report, written, spec_file)
    edited = edited_keys(stored, written)
    report = replace(report, name=spec.name, out_of_date=None, edited_since_decision=edited)
    if not spec.decision:  # The file may now be about another experiment, so its words stay out.
        edited = ["decision" if key == "decision.date" else key for key in edited]
        return replace(report, edited_since_decision=edited)
    metrics = dict(report.metrics)
    for name in metrics.keys() & spec.metrics.keys():
        metric = spec.metrics[name]
        metrics[name] = replace(metrics[name], title=metric.title, description=metric.description)
    return replace(
        report,
        title=spec.title,
        hypothesis=spec.hypothesis,
        owner=spec.owner,
        tags=spec.tags,
        decision=Decision(**spec.decision.model_dump()),
        metrics=metrics,
        spec_file=spec_file,
        spec=_reworded(stored, written) if edited else written,
        spec_hash=report.spec_hash if edited else spec.digest(),
    )


def _with_paths_moved(report: Result, written: SpecTree, spec_file: str | None) -> dict[str, Any]:
    """The report's spec. A moved spec spells the same files otherwise, and that is no edit."""
    stored = deepcopy(report.spec)
    if not (report.spec_file and spec_file):
        return stored
    sources = _sources(written)
    for name, source in _sources(stored).items():
        path = sources.get(name, {}).get("path")
        if path and _followed(source.get("path"), report.spec_file) == _followed(path, spec_file):
            source["path"] = path
    return stored


def _sources(spec: SpecTree) -> dict[str, Any]:
    return {"data": spec["data"], **spec.get("tables", {})}


def _followed(path: Any, spec_file: str) -> Any:
    if isinstance(path, dict):
        return {variant: _followed(paths, spec_file) for variant, paths in path.items()}
    if isinstance(path, list):
        return [_followed(item, spec_file) for item in path]
    return posixpath.normpath(posixpath.join(posixpath.dirname(spec_file), str(path)))


def _reworded(stored: dict[str, Any], written: SpecTree) -> dict[str, Any]:
    """The analysis that gave the numbers, in today's words."""
    spec = _taking(stored, written, SPEC_WORDING)
    spec["decision"] = written["decision"] | {"date": stored["decision"].get("date")}
    spec["metrics"] = {
        name: _taking(metric, written["metrics"].get(name, metric), METRIC_WORDING)
        for name, metric in stored["metrics"].items()
    }
    return spec


def _taking(old: SpecTree, new: SpecTree, keys: tuple[str, ...]) -> dict[str, Any]:
    merged = {**old, **{key: new[key] for key in keys if key in new}}
    return {key: value for key, value in merged.items() if key in new or key not in keys}
