"""`abtest learn`: a prior for each metric that enough finished experiments share."""

import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from abtest import formatting, stable_json
from abtest.cli import DONE, terminal
from abtest.errors import file_refusal, suggest
from abtest.learn.effects import is_finished, is_valid
from abtest.learn.history import LEAST_EXPERIMENTS, History, histories_of
from abtest.report.folder import Folder
from abtest.report.metric_pages import prior_text, winners_text
from abtest.result import Result
from abtest.text import fold, shown


def learn(options: Namespace) -> int:
    results = _reports_in(options.reports)
    if options.tag:
        results = _tagged(results, options.tag, options.reports)
    usable = [result for result in results if is_valid(result) and is_finished(result)]
    histories = list(histories_of(usable).values())
    if options.json:
        answer = {
            "reports": len(results),
            "finished_and_valid": len(usable),
            "metrics": {one.name: _as_json(one) for one in histories if one.prior},
            "too_few": {one.name: one.experiments for one in histories if not one.prior},
        }
        terminal.say(json.dumps(stable_json.rounded(answer), indent=2))
        return DONE
    total = formatting.count(len(results), "report")
    terminal.say(f"Finished and valid: {len(usable):,} of {total}.")
    for history in histories:
        if history.prior:
            terminal.say("\n" + "\n  ".join(_as_lines(history)))
    if too_few := [f"{one.name} ({one.experiments})" for one in histories if not one.prior]:
        names = formatting.listing(too_few)
        terminal.say(
            f"\nToo few experiments for a prior, which needs {LEAST_EXPERIMENTS}: {names}."
        )
    return DONE


def _reports_in(path: Path) -> list[Result]:
    """A report that cannot be read is refused, as leaving it out could change the answer."""
    folder = Folder(path)
    results = [result for file in sorted(path.glob("*.json")) if (result := folder.read(file.stem))]
    if not results:
        raise file_refusal(path, "holds no reports. Name the folder that `abtest run` writes to.")
    return results


def _tagged(results: list[Result], tag: str, path: Path) -> list[Result]:
    if tagged := [result for result in results if fold(tag) in map(fold, result.tags)]:
        return tagged
    tags = sorted({tag for result in results for tag in result.tags})
    advice = suggest(tag, tags, "tags") if tags else "Add `tags` to the specs, and run them."
    raise file_refusal(path, f"has no report with the tag {shown(tag)}. {advice}")


def _as_json(history: History) -> dict[str, Any]:
    assert history.prior
    winners = history.winners
    return {
        "experiments": history.experiments,
        "defined_otherwise": len(history.defined_otherwise),
        "prior": history.prior._asdict(),
        "winners": {
            "count": len(winners.effects) if winners else 0,
            "observed_lift": winners and winners.observed,
            "expected_lift": winners and winners.expected.mean,
            "expected_lift_ci": winners and winners.expected.interval,
        },
    }


def _as_lines(history: History) -> Iterator[str]:
    yield f"{history.name}, from {history.experiments:,} experiments:"
    yield prior_text(history)
    yield winners_text(history)
    if others := history.defined_otherwise:
        yield f"Left out, for defining it differently: {formatting.count(len(others), 'report')}."
