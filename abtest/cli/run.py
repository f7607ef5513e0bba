"""`abtest run`: each spec in turn, then the index."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from abtest import runner
from abtest.cli import DONE, GATE, REFUSED, signals, terminal
from abtest.cli.names import Names
from abtest.cli.specs import load_file, spec_files
from abtest.cli.together import prepared_together
from abtest.cli.tuning import import_ahead
from abtest.cli.workers import prepared_ahead
from abtest.errors import AbtestError, Problem
from abtest.report.folder import Folder, Report
from abtest.result import Result


def run(options: Namespace) -> int:
    files = spec_files(options.specs)
    if options.changed is not None:
        from abtest.cli.changed import affected

        if not (files := affected(files, options.changed, options.templates)):
            terminal.say(f"No spec is affected by the changes since {options.changed}.")
            return DONE
    return _Run(options, files).all_specs()


class _Run:
    def __init__(self, options: Namespace, files: list[Path]) -> None:
        self.options, self.files = options, files
        self.request = runner.Request(options.as_of, options.check, options.reopen)
        self.folder = Folder(options.out, options.templates)
        self.names = Names(self.folder)
        self.progress = terminal.Progress(len(files))

    def all_specs(self) -> int:
        options = self.options
        with (
            prepared_ahead(self.files, self.request, options) as small,
            prepared_together(self.files, self.request, self.folder) as large,
        ):
            prepared = (
                report or large(file) for file, report in zip(self.files, small, strict=True)
            )
            statuses = {self._one_spec(file, prepared) for file in self.files}
        if not options.specs and options.changed is None:
            self._point_out_orphans()
        if not options.check:
            self._write_index(has_new_reports=bool(statuses - {REFUSED}))
        elif statuses <= {DONE} and (stale := self.folder.index_differences()):
            terminal.warn(f"The index is out of date: {', '.join(stale)}. Run abtest run.")
            return GATE
        return REFUSED if REFUSED in statuses else max(statuses, default=DONE)

    def _one_spec(self, file: Path, prepared: Iterator[Report | None]) -> int:
        try:
            with self.progress.working(str(file)):
                report = self._report(file, next(prepared))
            stale = self.folder.differences(report) if self.options.check else []
            if not self.options.check:
                self.folder.write(report)
        except AbtestError as error:
            self._refuse(file, error)
            return REFUSED
        result = report.result
        _show(result)
        if edited := ", ".join(result.edited_since_decision):
            terminal.warn(
                f"{file}: changed since the decision: {edited}. The report keeps its numbers. "
                f"To recompute them from today's data: abtest run {file} --reopen"
            )
        if stale:
            names = ", ".join(stale)
            terminal.warn(f"{file}: out of date: {names}. Run abtest run, and commit them.")
        verdict = result.recommendation.verdict
        if is_gated := verdict in self.options.fail_on and not result.decision:
            terminal.warn(f"{file}: the verdict is {verdict}, which --fail-on names.")
        return GATE if stale or is_gated else DONE

    def _report(self, file: Path, prepared: Report | None) -> Report:
        try:
            if prepared:
                self.names.claim(prepared.result.name, file)
                return prepared
            loaded = load_file(file)
            self.names.claim(loaded.spec.name, file)
            measure = partial(runner.measure_spec, on_wait=import_ahead)
            return runner.report(loaded, self.folder, self.request, measure)
        except OSError as error:
            raise AbtestError(Problem(terminal.system_failure(error), file=str(file))) from None
        finally:
            signals.raise_if_stopped()  # A query that was cut short is no fault of the spec's.

    def _refuse(self, file: Path, error: AbtestError) -> None:
        terminal.refused(error)
        name = self.names.of_refused(file)
        if name and not self.options.check and (file.exists() or name in self.folder):
            with suppress(AbtestError, OSError):  # The folder's own fault is reported elsewhere.
                self.folder.record_refusal(name, error)

    def _point_out_orphans(self) -> None:
        """For when every spec has run, so that any other report has lost its own."""
        for name in self.folder.orphans(self.names):
            if name in self.folder:
                terminal.warn(f"{self.folder.path / name}.* has no spec. Delete it to retire it.")
            elif not self.options.check:
                self.folder.forget_refusal(name)

    def _write_index(self, has_new_reports: bool) -> None:
        self.folder.write_index()
        index = self.folder.path / "index.html"
        terminal.say(f"Reports are in {index}" if has_new_reports else "No report was written.")
        _add_job_summary(self.folder.path / "index.md")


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
