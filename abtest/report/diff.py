"""Two folders of reports as one Markdown comment, with what a reviewer must not miss first."""

import json
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from abtest.errors import AbtestError, Problem
from abtest.formatting import p_equals
from abtest.report import wording
from abtest.report.folder import REFUSED, parse_report
from abtest.report.markdown import escape
from abtest.result import Comparison, Metric, Result

MOST_BYTES = 60_000
"""GitHub refuses a comment of over 65,536 characters."""
_RULES = (
    "metrics",
    "alpha",
    "correction",
    "plan",
    "variants",
    "waive",
    "segments",
    "data",
    "tables",
)
_ROLES = ("primary", "guardrail", "secondary")


class Snapshot(NamedTuple):
    results: dict[str, Result]
    refusals: dict[str, str]

    @staticmethod
    def of(files: Mapping[str, bytes]) -> "Snapshot":
        parsed = {
            name[:-5]: parse_report(it, name)
            for name, it in files.items()
            if name.endswith(".json")
        }
        return Snapshot(
            {name: result for name, result in sorted(parsed.items()) if result},
            {
                name.removesuffix(REFUSED): content.decode(errors="replace").strip()
                for name, content in sorted(files.items())
                if name.endswith(REFUSED)
            },
        )


def diff(old: str, new: Path) -> str:
    """`old` is a folder, or a git ref at which `new` is read."""
    if not new.is_dir():
        raise AbtestError(Problem("is not a folder of reports.", file=str(new)))
    before = Snapshot.of(_in_folder(Path(old)) if Path(old).is_dir() else _at_ref(old, new))
    after = Snapshot.of(_in_folder(new))
    both = [
        (name, before.results[name], it)
        for name, it in after.results.items()
        if name in before.results
    ]
    # A new name on the same data is the same experiment, and must not hide a change of its rules.
    gone = [it for name, it in before.results.items() if name not in after.results]
    both += [
        (name, was, now)
        for name, now in after.results.items()
        for was in gone
        if name not in before.results and was.spec.get("data") == now.spec.get("data")
    ]
    started = {name for name, was, _ in both if any(was.units.values())}
    changes = [(name, line) for name, was, now in both for line in _rule_changes(name, was, now)]
    moved = sorted((row for entry in both for row in _moved(*entry)), key=lambda row: row[0])
    sections = {
        "Rules changed after the start\n\nA rule that is chosen after seeing the data can make any "
        "result. Check the reason for each.": [line for name, line in changes if name in started],
        "Verdicts": list(_verdicts(before, after)),
        "Rules changed before the start": [line for name, line in changes if name not in started],
        "Numbers\n\n| Experiment | Metric | Before | After |\n|---|---|---|---|": [
            row for _, row in moved
        ],
    }
    lines = ["## Experiment reports"]
    for heading, rows in sections.items():
        lines += ["", f"### {heading}", *[""] * (not heading.endswith("|")), *rows] if rows else []
    return _fitted(lines if len(lines) > 1 else [*lines, "", "No rule, verdict or number changed."])


def _is_wanted(name: str) -> bool:
    return name.endswith((".json", REFUSED))


def _in_folder(folder: Path) -> dict[str, bytes]:
    return {
        it.name: it.read_bytes() for it in folder.iterdir() if _is_wanted(it.name) and it.is_file()
    }


def _at_ref(ref: str, folder: Path) -> dict[str, bytes]:
    def git(*arguments: str) -> bytes:
        return subprocess.run(
            ["git", *arguments], cwd=folder, capture_output=True, check=True
        ).stdout

    try:
        commit = (
            git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
        )
        entries = [
            it.decode().split(maxsplit=3)
            for it in git("ls-tree", "-z", commit, ".").split(b"\0")
            if it
        ]
        return {
            name: git("cat-file", "blob", id_)
            for _, kind, id_, name in entries
            if kind == "blob" and _is_wanted(name)
        }
    except (OSError, subprocess.CalledProcessError):
        message = f"is neither a folder, nor a git ref of the repository that holds {folder}."
        raise AbtestError(Problem(message, file=ref)) from None


def _rule_changes(name: str, old: Result, new: Result) -> Iterator[str]:
    before, after = _rules(old), _rules(new)
    for metric in sorted(old.metrics.keys() ^ new.metrics.keys()):
        what = (
            f"added as {new.metrics[metric].role}"
            if metric in new.metrics
            else f"removed; it was {old.metrics[metric].role}"
        )
        yield f"- **{escape(name)}**: metric {escape(metric)} {what}"
    for key in dict.fromkeys([*before, *after]):
        is_shared = key[0] != "metrics" or (key[1] in old.metrics and key[1] in new.metrics)
        if is_shared and before.get(key) != after.get(key):
            was, now = (escape(side.get(key, "not set")[:200]) for side in (before, after))
            yield f"- **{escape(name)}**: {escape('.'.join(key))}: {was} → {now}"


def _rules(result: Result) -> dict[tuple[str, ...], str]:
    def flat(value: Any, key: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
        if isinstance(value, dict):
            for name, item in value.items():
                # Rows are data, and a description changes no number.
                if name not in ("rows", "description") or (len(key) == 1 and key[0] != "data"):
                    yield from flat(item, (*key, name))
        else:
            yield key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    spec = result.spec | {"alpha": result.alpha, "correction": result.correction}
    rules = {key: text for name in _RULES for key, text in flat(spec.get(name, {}), (name,))}
    return rules | {("metrics", name, "role"): it.role for name, it in result.metrics.items()}


def _verdicts(before: Snapshot, after: Snapshot) -> Iterator[str]:
    def state(side: Snapshot, name: str) -> str | None:
        if name in side.refusals or name not in side.results:
            return "refused" if name in side.refusals else None
        result = side.results[name]
        advice = result.recommendation
        winner = f" ({escape(advice.variant)})" if advice.verdict == "ship" else ""
        decided = f", decision `{result.decision.outcome}`" if result.decision else ""
        return f"`{advice.verdict}`{winner}{decided}"

    for name in sorted({*before.results, *before.refusals, *after.results, *after.refusals}):
        was, now, start = state(before, name), state(after, name), f"- **{escape(name)}**:"
        if now is None:
            yield f"{start} removed; it was {was}"
        elif was != now or before.refusals.get(name) != after.refusals.get(name):
            why = after.refusals.get(name) or after.results[name].recommendation.reasons[0]
            yield f"{start} {was or 'new'} → {now}. {escape(why[:500])}"
        elif name not in after.refusals:
            old, new = before.results[name], after.results[name]
            if old.stopping != new.stopping:
                yield f"{start} stopping `{old.stopping}` → `{new.stopping}`"
            for check, it in new.checks.items():
                earlier = old.checks[check].status if check in old.checks else "pass"
                if it.status != earlier:
                    change = f"check {escape(check)} `{earlier}` → `{it.status}`"
                    yield f"{start} {change}. {escape(it.message)}"


def _moved(name: str, old: Result, new: Result) -> Iterator[tuple[int, str]]:
    """Table rows, each with a rank, so that the least important are the first to be cut."""

    def row(*cells: str) -> str:
        return f"| {' | '.join(map(escape, cells))} |"

    if old.units != new.units:
        yield 0, row(name, "units", *(f"{sum(it.units.values()):,}" for it in (old, new)))
    for metric_name, metric in new.metrics.items():
        earlier = old.metrics.get(metric_name)
        for key, comparison in metric.comparisons.items():
            was = (
                _summary(earlier, earlier.comparisons[key])
                if earlier and key in earlier.comparisons
                else "–"
            )
            if was != (now := _summary(metric, comparison)):
                yield _ROLES.index(metric.role), row(name, f"{metric_name}, {key}", was, now)


def _summary(metric: Metric, it: Comparison) -> str:
    change = None if it.effect is None else wording.change_text(it, metric.format)
    p_value = None if it.p_adjusted is None else p_equals(it.p_adjusted)
    return ", ".join(filter(None, [change, p_value, wording.status_of(it).text.lower()]))


def _fitted(lines: list[str]) -> str:
    size = 0
    for index, line in enumerate(lines):
        if (size := size + len(line.encode()) + 1) > MOST_BYTES:
            lines = [
                *lines[:index],
                "",
                f"{len(lines) - index:,} more lines do not fit. See the reports.",
            ]
            break
    return "\n".join(lines) + "\n"
