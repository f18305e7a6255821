"""Addresses of code in data: pointers to virtual tables and to device functions.

Such a word means something to one loaded module only, and a GPU numbers each module's functions
from the same start. So an arena's hints name the module that its words are for. Where no module is
known, as in a pickle, the word is a tag: a hash of what it stands for, which is no valid address.
"""

from __future__ import annotations

import functools
import hashlib
import itertools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cuferry._schema.layouts import Struct

_HINT = "code of module "
_TAG = 0x4346 << 48


class Table(NamedTuple):
    """What the base at `offset` in an object of this class points to."""

    name: str
    offset: int


class Function(NamedTuple):
    name: str
    pointer: str  # the name of the type of a pointer to it


Symbol = Table | Function

_serial_numbers = itertools.count(1)
_tagged: dict[int, Symbol] = {}
# By word, then by module. Entries outlive their modules, since data may.
_loaded: dict[int, dict[str, Symbol]] = {}


class Symbols:
    """The words of one loaded module."""

    def __init__(
        self, words: Mapping[Symbol, int], structs: Iterable[Struct], program: object
    ) -> None:
        """It keeps `program` loaded, so that no other module gets these addresses meanwhile."""
        self.words, self._program = words, program
        self.structs = {struct.name: struct for struct in structs}
        self.hint = f"{_HINT}{next(_serial_numbers)}"
        for symbol, word in words.items():
            _loaded.setdefault(word, {})[self.hint] = symbol


@functools.cache
def tag_of(symbol: Symbol) -> int:
    digest = hashlib.sha256("\n".join(map(str, symbol)).encode()).digest()
    _tagged[tag := _TAG | int.from_bytes(digest[:6], "little")] = symbol
    return tag


def word_for(struct: Struct, offset: int) -> int:
    """What an upload writes: the address in the class's own module, if it has one."""
    tag, symbols = tag_of(table := Table(struct.name, offset)), struct.symbols
    return int(symbols.words.get(table, tag)) if symbols else tag


def symbol_at(word: int, hints: Iterable[str]) -> Symbol | None:
    """None if it stands for nothing, or for different things in the modules of these hints."""
    if (by_module := _loaded.get(word)) is None:
        return _tagged.get(word)
    if found := {by_module[hint] for hint in hints if hint in by_module}:
        return found.pop() if len(found) == 1 else None
    *_, latest = by_module.values()
    return latest if isinstance(latest, Table) else None


def without_modules(hints: Iterable[str]) -> frozenset[str]:
    return frozenset(hint for hint in hints if not hint.startswith(_HINT))


def family_of(struct: Struct) -> dict[str, Struct]:
    """By name, the classes that a kernel might have built in its place."""
    bases = [struct, *(ancestor.struct for ancestor in struct.ancestors)]
    return {each.name: each for base in bases for each in (*base.derived, base)}
