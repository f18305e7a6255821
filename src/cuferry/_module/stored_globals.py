"""The values of a module's globals in its pickle, with all that they point to."""

from __future__ import annotations

import warnings
from dataclasses import replace

from cuferry._data import copies, image, linking
from cuferry._data.relocating import refuse_unmovable
from cuferry._data.selection import Selection
from cuferry._errors import DataError
from cuferry._module.variables import Variables
from cuferry._packing.storage.regions import Region
from cuferry._packing.storage.relocate import Relocation
from cuferry._schema import stored
from cuferry._schema.slots import slots_of
from cuferry._schema.traversal import difference


def store(variables: Variables) -> stored.Record | None:
    """The values that may have changed since the module was loaded, and their targets."""
    with variables.lock:
        if not (variables.assigned or variables.was_launched):
            return None
        located = variables.locate_all()
        units, numbers = linking.units_of(variables.arena)
        units[0].identity = None
        regions = [region for unit in units for region in unit.contents.regions]
        known = Relocation.of(regions, [region.address for region in regions])
        omitted = set()
        for region in units[0].contents.regions:
            has_changed = variables.was_launched or region.label in variables.assigned
            if variables.infos[region.label].const or not has_changed:
                omitted.add(region)
            elif reason := _unmovable(located[region.label], region, known):
                omitted.add(region)
                warnings.warn(
                    f"the global `{region.label}` will have its initial value in the copy of "
                    f"this module: {reason}",
                    stacklevel=2,
                )
        record, relocation = image.store(units, variables.arena, [], omitted)
        facts = {
            "kept": sorted(numbers[arena] for arena in variables.kept),
            "targets": [
                (relocation.address(place.start), len(place), sorted(numbers[a] for a in arenas))
                for place, arenas in variables.targets.items()
            ],
            "changed": [r.label for r in units[0].contents.regions if r not in omitted],
        }
        return record._replace(facts=record.facts | facts)


def restore(variables: Variables, record: stored.Record) -> None:
    facts, units = record.facts, image.units_in(record)
    with variables.lock:
        located, own = variables.locate_all(), units[0].contents
        # Another device's compiler may have removed a variable that no kernel uses.
        regions = [region for region in own.regions if region.label in located]
        for region in regions:
            if problem := difference(located[region.label].layout, region.element):
                raise DataError(f"the stored global `{region.label}` does not fit: {problem}.")
        units[0].contents = replace(own, regions=regions)
        given = variables.arena, [located[region.label].address for region in regions]
        arenas, relocation = linking.rebuild(units, variables.backend, image.copier(record), given)
        variables.arena.contents = replace(variables.arena.contents, hints=own.hints)
        variables.assigned.update(facts["changed"])
        variables.kept = {arenas[number] for number in facts["kept"]}
        for stored_at, size, numbers in facts["targets"]:
            start = relocation.address(stored_at)
            variables.targets[range(start, start + size)] = {arenas[number] for number in numbers}
        variables.arena.kept = variables.kept.union(*variables.targets.values())


def _unmovable(variable: Selection, region: Region, known: Relocation) -> str:
    """Why its value cannot be copied; empty if it can."""
    try:
        refuse_unmovable(variable.layout)
        if slots_of(variable.layout):
            known.shift_pointers(region, 0, copies.gather(variable).reshape(-1), borrowing=False)
    except DataError as error:
        return str(error)
    return ""
