"""Each spec's inputs, pointed at narrow copies of its sources.

A spec that reads anything which a copy cannot vouch for is left out, to run by itself.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from abtest.errors import AbtestError
from abtest.ingest.source import Days
from abtest.planner.binding import Inputs
from abtest.sharing.exposures import copy_exposures, store_codes
from abtest.sharing.members import Member
from abtest.sharing.merged import merge_sources
from abtest.sharing.slices import find_slices
from abtest.sharing.tables import copy_table


def copy_sources(members: Sequence[Member]) -> list[tuple[Member, Inputs]]:
    exposures, tables = merge_sources(members)
    sliced, enrolled = [], dict[int, Days]()
    for merged in exposures:
        with suppress(AbtestError):
            sliced.append((merged, find_slices(merged)))
    coded = [(merged, slices) for merged, slices in sliced if merged.is_coded]
    has_odd_ids = bool(coded) and store_codes(coded)

    # The copy of `data` has checked the rules for repeated units.
    copied = {
        id(it): replace(
            it.inputs,
            sources=dict(it.inputs.sources),
            row_values=dict(it.inputs.row_values),
            repeat_rules=[],
        )
        for it in members
    }
    for merged, slices in sliced:
        with suppress(AbtestError):
            for use, source, days in copy_exposures(merged, slices):
                copied[id(use.member)].sources["data"], enrolled[id(use.member)] = source, days
    for merged in tables:
        uses = [use for use in merged.uses if id(use.member) in enrolled]
        copies = copy_table(merged._replace(uses=uses), enrolled, has_odd_ids) if uses else ()
        with suppress(AbtestError):
            for use, source, row_values in copies:
                copied[id(use.member)].sources[use.name] = source
                copied[id(use.member)].row_values |= row_values
    pairs = ((member, copied[id(member)]) for member in members)
    return [pair for pair in pairs if all(source.copy for source in pair[1].sources.values())]
