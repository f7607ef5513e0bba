"""`abtest run`: each spec in turn, then the index."""

import os
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from abtest import runner
from abtest.cli import DONE, GATE, REFUSED, terminal
from abtest.cli.specs import Names, spec_files
from abtest.cli.workers import prepared_ahead
from abtest.errors import AbtestError
from abtest.report.folder import Folder, Report
from abtest.result import Result
from abtest.spec.loader import load, report_name


def run(options: Namespace) -> int:
    files, names = spec_files(options.specs), Names()
    folder = Folder(options.out, options.templates)
    with prepared_ahead(files, options) as reports:
        statuses = {
            _run_one(file, report, options, folder, names)
            for file, report in zip(files, reports, strict=True)
        }
    if not options.specs:  # Every spec has run, so any other report has lost its own.
        for name in folder.orphans(names):
            if name in folder:
                terminal.warn(f"{options.out / name}.* has no spec. Delete it to retire it.")
            elif not options.check:
                folder.forget_refusal(name)
    if not options.check:
        folder.write_index()
        terminal.say(f"Reports are in {options.out / 'index.html'}")
        _add_job_summary(options.out / "index.md")
    elif statuses <= {DONE} and (stale := folder.index_differences()):
        terminal.warn(f"The index is out of date: {', '.join(stale)}. Run abtest run.")
        return GATE
    return REFUSED if REFUSED in statuses else max(statuses, default=DONE)


def _run_one(
    file: Path, report: Report | None, options: Namespace, folder: Folder, names: Names
) -> int:
    try:
        if report:
            names.claim(report.result.name, file)
        else:
            with terminal.working(str(file)):
                loaded = load(file)
                names.claim(loaded.spec.name, file)
                report = runner.report(loaded, folder, options.as_of, options.check)
        stale = folder.differences(report) if options.check else []
        if not options.check:
            folder.write(report)
    except AbtestError as error:
        terminal.refused(error)
        name = report_name(file)
        if not (names.is_taken(name, file) or options.check) and (file.exists() or name in folder):
            with suppress(AbtestError):  # The folder's own fault has been, or will be, reported.
                folder.record_refusal(name, error)
        return REFUSED
    _show(result := report.result)
    if stale:
        terminal.warn(f"{file}: out of date: {', '.join(stale)}. Run abtest run, and commit them.")
    verdict = result.recommendation.verdict
    if is_gated := verdict in options.fail_on and not result.decision:
        terminal.warn(f"{file}: the verdict is {verdict}, which --fail-on names.")
    return GATE if stale or is_gated else DONE


def _show(result: Result) -> None:
    from abtest.report.view import ReportView

    view = ReportView(result)
    terminal.say(f"{result.name}: {result.recommendation.verdict}", view.verdict.tone)
    reasons = [it for it in view.reasons if it not in (check.message for check in view.alerts)]
    alerts = [f"{check.status.text}: {check.message}" for check in view.alerts]
    for line in [view.headline, *reasons, *alerts, *[result.stopping_note] * result.watched]:
        terminal.say(f"  {' '.join(line.split())}")
    header = [
        "metric",
        "comparison",
        "baseline",
        "variant",
        "change",
        f"{view.confidence} interval",
        "p",
        "",
    ]
    rows = [
        [
            block.name,
            it.label,
            it.baseline,
            it.value,
            it.change,
            it.interval,
            it.p_value,
            it.status.text,
        ]
        for _, blocks in view.sections
        for block in blocks
        for it in block.rows
    ]
    if rows:
        terminal.table([header, *rows])
    terminal.say()


def _add_job_summary(index: Path) -> None:
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with suppress(OSError), Path(summary).open("ab") as file:
            file.write(index.read_bytes())
