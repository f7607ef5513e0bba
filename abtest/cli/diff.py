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
    folder = Folder(options.new)
    if Path(options.old).is_dir():
        # Two folders share one set of specs, which can only be those of the newer.
        before, after = _reports(Folder(Path(options.old))), _reports(folder)
        files = [file for file in _specs(folder, options.specs) if report_name(file) in after.names]
        after.refusals.update(_add_specs(after, files))
    else:
        after = _reports(folder)
        after.refusals.update(_add_specs(after, _specs(folder, options.specs)))
        before = _at_ref(options, after)
    changes = compare(before, after)
    text = json.dumps(as_json(changes), indent=2) + "\n" if options.json else as_markdown(changes)
    sys.stdout.buffer.write(text.encode())  # With plain line ends, on any system.
    return DONE


def _at_ref(options: Namespace, after: Snapshot) -> Snapshot:
    with Commit.at(options.old, options.new).copied(options.new) as copy:
        folder = Folder(copy.of(options.new) or copy.folder)
        before = _reports(folder)
        refusals = _add_specs(before, _specs(folder, copy.of(options.specs)))
    # A spec that loads today may have failed only for what the copy lacks, such as a submodule.
    before.refusals.update({name: refusals[name] for name in refusals.keys() - after.specs.keys()})
    return before


def _reports(folder: Folder) -> Snapshot:
    results = {result.name: result for result in folder.readable_reports()}
    return Snapshot(results, folder.refusals(), {})


def _specs(folder: Folder, specs: Path | None) -> list[Path]:
    """Those that reports name come first, so that they win over another spec of the same name."""
    files = [file for result in folder.readable_reports() if (file := folder.spec_of(result))]
    if specs and is_inside_root(specs):
        files += filter(is_inside_root, specs_within(specs))
    return list(dict.fromkeys(real_path(file.parent) / file.name for file in files))


def _add_specs(snapshot: Snapshot, files: Iterable[Path]) -> dict[str, str]:
    """Gives the refusals of those that cannot be loaded."""
    refusals = {}
    for file in files:
        try:
            spec = load_file(file).spec
            snapshot.specs.setdefault(spec.name, spec)
        except AbtestError as error:
            refusals[report_name(file)] = error.for_committing()
    return refusals
