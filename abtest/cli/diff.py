"""`abtest diff`: gathers the reports and specs of each side."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from abtest.cli import DONE
from abtest.cli.git import Commit
from abtest.cli.specs import load_file, specs_within
from abtest.errors import AbtestError, file_refusal
from abtest.report.changes import Snapshot, compare
from abtest.report.diff import as_json, as_markdown
from abtest.report.folder import Folder
from abtest.root import is_inside_root, real_path
from abtest.spec.loader import report_name


def diff(options: Namespace) -> int:
    if not options.new.is_dir():
        raise file_refusal(options.new, "is not a folder of reports.")
    after = _snapshot(options.new, options.specs)
    if Path(options.old).is_dir():
        # Two folders share one set of specs, which can only be those of the newer.
        before = _reports(Folder(Path(options.old)))
        after = after.of_reported_experiments()
    else:
        with Commit.at(options.old, options.new).copied(options.new) as copy:
            reports, specs = copy.of(options.new), copy.of(options.specs)
            before = _snapshot(reports or copy.folder, specs)
    changes = compare(before, after)
    text = json.dumps(as_json(changes), indent=2) + "\n" if options.json else as_markdown(changes)
    sys.stdout.buffer.write(text.encode())  # With plain line ends, on any system.
    return DONE


def _reports(folder: Folder) -> Snapshot:
    results = {result.name: result for result in folder.readable_reports()}
    return Snapshot(results, folder.refusals(), {})


def _snapshot(reports: Path, specs: Path | None) -> Snapshot:
    folder = Folder(reports)
    snapshot = _reports(folder)
    # Those that reports name come first, so that they win over another spec of the same name.
    files = [file for result in snapshot.results.values() if (file := folder.spec_of(result))]
    if specs and is_inside_root(specs):
        files += filter(is_inside_root, specs_within(specs))
    for file in _each_once(files):
        try:
            spec = load_file(file).spec
            snapshot.specs.setdefault(spec.name, spec)
        except AbtestError as error:
            snapshot.refusals[report_name(file)] = error.for_committing()
    return snapshot


def _each_once(files: Iterable[Path]) -> Iterable[Path]:
    return dict.fromkeys(real_path(file.parent) / file.name for file in files)
