"""Changes as a Markdown comment, with what a reviewer must not miss first, or as JSON."""

import re
from dataclasses import asdict
from typing import Any

from abtest.formatting import NOTHING
from abtest.report.changes import (
    Changes,
    CheckChange,
    NumberChange,
    RuleChange,
    Standing,
    VerdictChange,
)
from abtest.report.markdown import escape

MOST_BYTES = 60_000
"""GitHub refuses a comment of over 65,536 characters."""
_LONGEST_TITLE = 200
"""And a title of over 256."""
_RANKS = {None: 0, "primary": 0, "guardrail": 1, "secondary": 2}
_HANDLE = re.compile(r"(?<![\w.])@[A-Za-z0-9][\w-]*(?:/[\w-]+)?", re.A)


def as_markdown(changes: Changes) -> str:
    late = [_rule_line(rule) for rule in changes.rules if rule.after_start]
    early = [_rule_line(rule) for rule in changes.rules if not rule.after_start]
    verdicts = [*map(_verdict_line, changes.verdicts), *map(_check_line, changes.checks)]
    behind = [_item(name, escape(", ".join(keys))) for name, keys in changes.not_rerun.items()]
    # The least important come last, and so are the first to be cut.
    numbers = sorted(changes.numbers, key=lambda number: _RANKS[number.role])
    sections = [
        (
            "### Rules changed after the start\n\nA rule that is chosen after seeing the data can "
            "make any result. Check the reason for each.\n",
            late,
        ),
        ("### Verdicts\n", verdicts),
        ("### Rules changed before the start\n", early),
        ("### Not rerun\n\nThese reports are older than the spec's keys beside them.\n", behind),
        (
            "### Numbers\n\n| Experiment | Metric | Before | After |\n|---|---|---|---|",
            [_number_row(number) for number in numbers],
        ),
    ]
    lines = []
    for heading, rows in sections:
        if rows:
            lines += ["", heading, *rows]
    return _fitted(
        ["## Experiment reports", *(lines or ["", "No rule, verdict or number changed."])]
    )


def as_json(changes: Changes) -> dict[str, Any]:
    """With the new verdicts also as a pull request's title, and as a comment for their owners."""
    news = [change for change in changes.verdicts if _is_news(change)]
    title = "; ".join(f"{change.experiment}: {_plainly(change.after)}" for change in news)
    if len(title) > _LONGEST_TITLE:
        title = f"{title[: _LONGEST_TITLE - 3]}..."
    lines = [f"{_verdict_line(change)}{_addressed_to(change.owner)}" for change in news]
    return {
        "title": " ".join(title.split()) or None,
        "announcement": _fitted(["## New verdicts", "", *lines]) if news else None,
        **asdict(changes),
    }


def _is_news(change: VerdictChange) -> bool:
    """Whether someone has to act. A decision is their own doing, and a launch is expected."""
    if not change.after or change.after.decision or change.after == change.before:
        return False
    if change.after == Standing("keep_running"):
        return change.before not in (None, Standing("refused"))
    return True


def _addressed_to(owner: str | None) -> str:
    """Only what is written as a handle notifies. `growth` may be a stranger's name on GitHub."""
    if not owner:
        return ""
    return f" Owner: {' '.join(_HANDLE.findall(owner)) or escape(owner)}"


def _plainly(standing: Standing | None) -> str:
    assert standing
    if standing.stop:
        return f"stop {', '.join(standing.stop)}"
    return " ".join(filter(None, [standing.verdict.replace("_", " "), standing.variant]))


def _item(experiment: str, markdown: str) -> str:
    return f"- **{escape(experiment)}**: {markdown}"


def _rule_line(rule: RuleChange) -> str:
    if rule.whole_metric:
        what = f"added as {rule.after}" if rule.after else f"removed; it was {rule.before}"
        return _item(rule.experiment, f"metric {escape(rule.key.partition('.')[2])} {what}")
    was, now = (escape((side or "not set")[:200]) for side in (rule.before, rule.after))
    return _item(rule.experiment, f"{escape(rule.key)}: {was} → {now}")


def _verdict_line(change: VerdictChange) -> str:
    was = _standing_text(change.before) if change.before else "new"
    if not change.after:
        return _item(change.experiment, f"removed; it was {was}")
    reason = escape((change.reason or "")[:500])
    return _item(change.experiment, f"{was} → {_standing_text(change.after)}. {reason}")


def _standing_text(standing: Standing) -> str:
    text = f"`{standing.verdict}`"
    if standing.variant:
        text += f" ({escape(standing.variant)})"
    if standing.stop:
        text += f", stop {escape(', '.join(standing.stop))}"
    if standing.decision:
        text += f", decision `{standing.decision}`"
    return text


def _check_line(check: CheckChange) -> str:
    name = check.name if check.name == "stopping" else f"check {escape(check.name)}"
    change = f"{name} `{check.before}` → `{check.after}`"
    return _item(check.experiment, f"{change}. {escape(check.message)}")


def _number_row(number: NumberChange) -> str:
    cells = number.experiment, number.label, number.before or NOTHING, number.after
    return f"| {' | '.join(map(escape, cells))} |"


def _fitted(lines: list[str]) -> str:
    size = 0
    for index, line in enumerate(lines):
        if (size := size + len(line.encode()) + 1) > MOST_BYTES:
            rest = f"{len(lines) - index:,} more lines do not fit. See the reports."
            lines = [*lines[:index], "", rest]
            break
    return "\n".join(lines) + "\n"
