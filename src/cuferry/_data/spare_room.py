"""Tells a back end that checks kernels which bytes of new vectors hold no elements."""

from __future__ import annotations

from cuferry._data.arena import Arena
from cuferry._schema.slots import is_in_variant, slots_of


def mark_spare_room(arena: Arena) -> None:
    """For an arena that has just been filled. It costs nothing for each row on a GPU."""
    for address, nbytes, element, *_ in arena.contents.regions:
        for slot in slots_of(element) if nbytes else ():
            if slot.capacity and slot.element:
                # The bytes of a vector in a variant may be another alternative's.
                for offset, *_ in (place for place in slot.places if not is_in_variant(place)):
                    count = nbytes // element.size
                    arena.backend.mark_spare(
                        address + offset, slot.element.size, count, element.size
                    )
