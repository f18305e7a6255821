"""The values of a module's globals in its pickle, with all that they point to."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuferry._data import copies, image, linking
from cuferry._data.relocating import refuse_unmovable
from cuferry._data.repointing import make_portable
from cuferry._data.selection import Selection
from cuferry._errors import DataError
from cuferry._host.source import HostBytes
from cuferry._module.variables import Variables
from cuferry._packing.storage.regions import Region
from cuferry._packing.storage.relocate import Relocation
from cuferry._schema import stored
from cuferry._schema.layouts import POINTER_SIZE
from cuferry._schema.slots import code_slots_of, hidden_places, pointers_in, slots_of
from cuferry._schema.traversal import difference


class _Patch(NamedTuple):
    """A variable's bytes, but for the pointers that are as the loader set them."""

    data: NDArray[np.uint8]
    is_stored: NDArray[np.bool_]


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
        omitted, patches = set(), {}
        for region in units[0].contents.regions:
            has_changed = variables.was_launched or region.label in variables.assigned
            if variables.infos[region.label].const or not has_changed:
                omitted.add(region)
            elif reason := _unmovable(located[region.label], region, known):
                omitted.add(region)
                at_load = variables.at_load.get(region.label)
                if patch := _patch(located[region.label], region, known, at_load):
                    patches[region] = patch
                    continue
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
            "patched": [region.label for region in patches],
        }
        buffers = list(record.buffers)
        for region, (data, is_stored) in patches.items():
            relocation.shift_pointers(region, 0, data, borrowing=False)
            buffers += [data, np.packbits(is_stored)]
        return record._replace(facts=record.facts | facts, buffers=buffers)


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
        by_name, buffers = {region.label: region for region in regions}, iter(record.buffers[2:])
        for name, data, bits in zip(facts.get("patched", ()), buffers, buffers, strict=True):
            if name in by_name:
                patch = _Patch(data.copy(), np.unpackbits(bits, count=len(data)).view(bool))
                relocation.shift_pointers(by_name[name], 0, patch.data, borrowing=False)
                _apply(patch, located[name])
                variables.assigned.add(name)
        variables.set_hints(own.hints)
        variables.assigned.update(facts["changed"])
        variables.kept = {arenas[number] for number in facts["kept"]}
        for stored_at, size, numbers in facts["targets"]:
            start = relocation.address(stored_at)
            variables.targets[range(start, start + size)] = {arenas[number] for number in numbers}
        variables.arena.kept = variables.kept.union(*variables.targets.values())


def _patch(
    variable: Selection, region: Region, known: Relocation, at_load: NDArray[np.uint8] | None
) -> _Patch | None:
    """None if a pointer that has changed cannot be copied."""
    if at_load is None:
        return None
    data = copies.gather(variable).reshape(-1).copy()
    differs, is_stored = data != at_load, np.ones(len(data), bool)
    code = (at for slot in code_slots_of(variable.layout) for at, *_ in slot.places)
    for place in [*hidden_places(variable.layout), *(slice(at, at + POINTER_SIZE) for at in code)]:
        if differs[place].any():
            return None
        is_stored[place] = False
    for at, words in pointers_in(variable.layout, data.reshape(1, -1)):
        if len(words):
            is_stored[at : at + POINTER_SIZE] = differs[at : at + POINTER_SIZE].any()
    data[~is_stored] = 0
    try:
        known.shift_pointers(region, 0, data, borrowing=False)
    except DataError:
        return None
    return _Patch(data, is_stored)


def _apply(patch: _Patch, variable: Selection) -> None:
    data = np.where(patch.is_stored, patch.data, copies.gather(variable).reshape(-1))
    variable.arena.backend.write(variable.address, HostBytes.of(data), "device")


def _unmovable(variable: Selection, region: Region, known: Relocation) -> str:
    """Why its value cannot be copied; empty if it can."""
    try:
        refuse_unmovable(variable.layout)
        if slots_of(variable.layout) or code_slots_of(variable.layout):
            data = copies.gather(variable).reshape(-1)
            known.shift_pointers(region, 0, data, borrowing=False)
            make_portable(region, data, variable.arena.contents.hints)
    except DataError as error:
        return str(error)
    return ""
