"""A first spec for a data file: guesses, each with a comment on what to check."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from abtest import formatting
from abtest.design import guesses, proposals
from abtest.design.proposals import EventTable, Proposal, typed
from abtest.design.survey import Profile, survey
from abtest.errors import AbtestError, Problem, refusal
from abtest.text import fold, quoted, shown

_MOST_METRICS = 12


def write_starter(
    data: Path, folder: Path, sheet: str | None = None, tables: Sequence[Path] = ()
) -> Path:
    stem = re.sub(r"[^\w-]+", "_", data.name.split(".")[0]).strip("_-")[:100] or "experiment"
    path = folder / f"{'index_' if stem.lower() == 'index' else stem}.yaml"
    with _about(data):
        columns = survey(data, guesses.is_tally, sheet, with_ids=bool(tables))
        draft = _Draft(_relative(data, folder), sheet, columns)
    for table in tables:
        with _about(table):
            draft.add_table(
                _relative(table, folder), survey(table, guesses.is_tally, with_ids=True)
            )
    with _about(data):
        text = "\n".join(draft.lines())
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(f"{text}\n")
    except OSError as error:
        exists = "exists already. Edit it, or move it away first."
        message = exists if path.exists() else f"cannot be written: {error.strerror}."
        raise AbtestError(Problem(message, file=str(path))) from None
    return path


@contextmanager
def _about(file: Path) -> Iterator[None]:
    """There is no spec yet, so a problem is the file's, and an option stands for a key."""
    try:
        yield
    except AbtestError as error:
        messages = (
            re.sub("Pick one with `sheet`.*", "Pick one with --sheet.", problem.message)
            for problem in error.problems
        )
        raise AbtestError(*(Problem(message, file=str(file)) for message in messages)) from None


def _relative(file: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(file, folder.resolve())).as_posix()
    except ValueError:  # On Windows, no relative path leads to another drive.
        return file.resolve().as_posix()


class _Draft:
    def __init__(self, path: str, sheet: str | None, columns: list[Profile]) -> None:
        variant = guesses.variant_among(columns)
        if not variant:
            raise refusal(
                "has no column of 2 to 20 labels to be the variant. It has: "
                f"{', '.join(column.name for column in columns)}. If each variant has a column, "
                "stack them: one of labels, and one of values."
            )
        self.path, self.sheet, self.variant = path, sheet, variant
        others = [column for column in columns if column is not variant]
        ids = [it for it in others if guesses.is_id(it) and it.distinct > len(variant.labels)]
        self.unit = max(
            (it for it in ids if not it.empty), key=lambda it: it.distinct, default=None
        )
        self.time = guesses.time_among(others)
        self.others = [column for column in others if column not in ids]
        self.numbers = [it for it in self.others if it.kind == "number" and it.is_readable]
        counts = [it for it in self.numbers if guesses.is_count(it) and not it.empty]
        self.count = None if self.unit else next((it for it in counts if it.lowest >= 10), None)
        self.tables: list[EventTable] = []

    def add_table(self, path: str, columns: list[Profile]) -> None:
        if not self.unit:
            raise refusal("cannot be joined, as the first file has no column of ids, like user_id.")
        unit = guesses.unit_among(columns, self.unit)
        if not unit:
            raise refusal(
                f"has no column with the ids in {shown(self.unit.name)}. It has: "
                f"{', '.join(column.name for column in columns)}."
            )
        stem = re.sub(r"[^a-z0-9]+", "_", Path(path).name.split(".")[0].lower()).strip("_")
        name = stem if stem[:1].isalpha() else f"events_{stem}".strip("_")
        name = _unused(name, {"data", *(table.name for table in self.tables)})
        self.tables.append(EventTable(name, path, columns, unit, guesses.time_among(columns)))

    def lines(self) -> Iterator[str]:
        yield "# Every guess below is from the data alone. `abtest schema` lists all of the keys."
        yield from self._data()
        yield from self._tables()
        labels = sorted(self.variant.labels)
        control = typed(guesses.control_among(labels))
        yield "\nvariants:"
        yield f"  control: {control}  # A wrong control turns every result around."
        weights = ", ".join(f"{typed(label)}: 1" for label in labels)
        yield f"  # split: {{{weights}}}  # The intended weights."
        yield "\n# Give the main one `role: primary`, and check which need `better: lower`."
        yield "metrics:"
        yield from self._metrics()
        if any(table.has_history(self.time) for table in self.tables):
            yield "\ncovariates: auto  # Rows from before the exposures narrow the intervals."
        if segments := ", ".join(map(typed, self._segments())):
            yield f"\n# segments: [{segments}]  # Only what was known before the exposure."
        yield "\n# Add a plan if the experiment is still running, so that daily looks stay valid:"
        yield "# plan: {start: 2026-03-01, units: 80000}"

    def _data(self) -> Iterator[str]:
        yield "data:"
        yield f"  path: {typed(self.path)}"
        if self.sheet:
            yield f"  sheet: {typed(self.sheet)}"
        yield f"  variant: {typed(self.variant.name)}"
        if self.variant.empty:
            yield f"  where: {_filled(self.variant)}  # Leaves out {_gaps(self.variant)} variant."
        if self.unit:
            yield f"  unit: {typed(self.unit.name)}  # What was randomised."
        elif self.count:
            yield f"  count: {typed(self.count.name)}  # The units that each row stands for."
        else:
            yield "  # unit: user_id  # Without this, each row is taken to be a different unit."
        if self.time:
            yield f"  time: {typed(self.time.name)}"
        if self.time and self.count:
            yield "  # cumulative: true  # If each row is a running total."

    def _tables(self) -> Iterator[str]:
        if self.tables:
            yield "\ntables:"
        for table in self.tables:
            yield f"  {table.name}:"
            yield f"    path: {typed(table.path)}"
            yield f"    unit: {typed(table.unit.name)}"
            if table.unit.empty:
                yield f"    where: {_filled(table.unit)}  # Leaves out {_gaps(table.unit)} id."
            if table.time and self.time:
                yield f"    time: {typed(table.time.name)}"
            elif not table.describes_units:
                yield "    # With no time on both sides, rows from before the exposure count too."

    def _metrics(self) -> Iterator[str]:
        every = self._proposals()
        usable = [it for it in every if not it.doubt] or [
            it for it in every if it.keys.endswith("missing: drop")
        ]
        if self.count and every and not usable:
            raise refusal(
                f"has rows of many units ({self.count.name}), but no column counts their "
                "conversions. Add one, or columns named mean and sd."
            )
        if not usable:
            raise refusal(
                "has no column of numbers, or of yes and no, to be a metric. If the outcomes are "
                "in other files, name those after this one."
            )
        names: set[str] = set()
        for proposal in every:
            name = _unused(proposal.name, names)
            names.add(fold(name))
            start = "" if proposal in usable[:_MOST_METRICS] else "# "
            comment = f"  # {proposal.doubt}" if proposal.doubt else ""
            yield f"  {start}{typed(name)}: {{{proposal.keys}}}{comment}"

    def _proposals(self) -> list[Proposal]:
        """Those of the data's own columns come first, as their names must stay as they are."""
        measured = [it for it in self.numbers if it is not self.count and it.distinct > 1]
        if self.count:
            return list(proposals.of_summaries(measured, self.count))
        has_repeats = bool(self.unit and self.unit.distinct < self.unit.rows)
        every = list(proposals.of_units(measured, has_repeats))
        for table in self.tables:
            if not table.describes_units:
                every += proposals.of_table(table, self.time)
        return every or list(proposals.of_rarest_label(self.others))

    def _segments(self) -> Iterator[str]:
        sources = {f"{table.name}.": table.others for table in self.tables if table.describes_units}
        for prefix, columns in ({"": self.others} | sources).items():
            yield from (prefix + it.name for it in columns if it.kind == "text" and it.labels)


def _filled(column: Profile) -> str:
    return typed(f"{quoted(column.name)} is not null")


def _gaps(column: Profile) -> str:
    return f"{formatting.count(column.empty, 'row')} with no"


def _unused(name: str, taken: set[str]) -> str:
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 3))
    return next(choice for choice in (name, *numbered) if fold(choice) not in taken)
