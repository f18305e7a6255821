"""Virtual tables in a debug build, and where they say that a class's bases lie.

NVIDIA's compilers follow the Itanium C++ ABI. A class has one symbol, `_ZTV...`, with a table for
each base that needs its own. An object points into it just past two words: the distance back to
the whole object, and a null type_info. Before those lie the distances to virtual bases.
"""

from __future__ import annotations

import struct
from collections.abc import Container, Iterator
from typing import NamedTuple

from cuferry._compiler.debug_info import DebugImage, Entry, Symbol
from cuferry._compiler.names import demangle, readable

_WORD = 8
_HEADER = 2 * _WORD


class VirtualTable(NamedTuple):
    symbol: Symbol
    words: tuple[int, ...]  # with zeros for the functions
    functions: tuple[str, ...]
    listed_points: tuple[int, ...]  # a class with virtual bases lists where objects point into it

    def is_complete(self, defined: Container[str]) -> bool:
        return all(name in defined or name.startswith("__cxa_") for name in self.functions)

    def word_at(self, position: int) -> int:
        return self.words[position // _WORD]

    def point_for(self, offset: int) -> int:
        """Where the base at this offset in the object points into it."""
        first = min(self.listed_points, default=_HEADER)
        points = [*self.listed_points, *range(first, self.symbol.size + 1, _WORD)]
        return next(
            point
            for point in points
            if (self.word_at(point - _HEADER), self.word_at(point - _WORD)) == (-offset, 0)
        )


def tables_in(image: DebugImage) -> dict[str, VirtualTable]:
    """By the name of the class."""
    named = {demangle(name): s for name, s in image.symbols.items() if "_ZT" in name}
    tables = {}
    for label, symbol in named.items():
        if (name := label.removeprefix("vtable for ")) != label:
            listing = named.get(f"VTT for {name}")
            listed = image.addresses_in(listing) if listing else []
            tables[readable(name)] = VirtualTable(
                symbol,
                struct.unpack(f"<{symbol.size // _WORD}q", image.stored_bytes(symbol)),
                tuple(function for function, _ in image.addresses_in(symbol)),
                tuple(point for target, point in listed if target == symbol.name),
            )
    return tables


class Subobject(NamedTuple):
    record: Entry
    offset: int | None
    is_virtual: bool


def subobjects(record: Entry, table: VirtualTable | None) -> list[Subobject]:
    """The bases at any distance. Without the class's table, virtual ones have no offset."""
    shared: set[Entry] = set()

    def within(outer: Entry, start: int | None) -> Iterator[Subobject]:
        for member, base in outer.bases:
            offset = None if start is None else start + member.bit_position // 8
            if distance := member.table_distance:
                if base in shared:
                    continue
                shared.add(base)
                offset = None
                if table and start is not None:
                    offset = start + table.word_at(table.point_for(start) - distance)
            yield Subobject(base, offset, bool(distance))
            yield from within(base, offset)

    return list(within(record, 0))
