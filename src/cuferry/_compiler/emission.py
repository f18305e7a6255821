"""Definitions, put after a source, that make the compiler emit what host-built objects point to.

A class's virtual table is emitted only if device code constructs one, so each class gets a kernel
that does so and never runs. A function's address is taken by a variable. Each is tried in the
debug build, and those that compile go into the build that runs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple

from cuferry._compiler import library_types
from cuferry._compiler.debug_info import QUALIFIER_TAGS, RECORD_TAGS, DebugImage, Entry, Symbol
from cuferry._compiler.names import demangle, readable, split_function
from cuferry._compiler.probes import Prober, Round
from cuferry._compiler.virtual_tables import subobjects, tables_in
from cuferry._schema.layouts import Opaque

_MOST_ARGUMENTS = 12
# Arguments for a constructor. The source's macros are in force, so the names are our own.
_MOVED = "static_cast<cuferry_T&&>(*static_cast<cuferry_T*>(cuferry_p[1]))"
_ANYTHING = "cuferry_probe::anything_but<cuferry_T>{cuferry_p[1]}"


class Function(NamedTuple):
    """A function whose address `definition` puts into `variable`."""

    name: str
    entry: Entry
    variable: Symbol
    definition: str


def signature_of(function: Entry) -> Hashable:
    """What is equal for a function and the type of a pointer to it."""

    def key(entry: Entry | None) -> Hashable:
        chain = bare.chain() if (bare := entry and entry.unqualified()) else ()
        kept = (e for e in chain if e.tag == "const_type" or e.tag not in QUALIFIER_TAGS)
        return tuple((e.tag, e.name) for e in kept)

    return key(function.type), *(key(p.type) for p in function.children("formal_parameter"))


class Emitter:
    def __init__(self, prober: Prober, index: int, library_dirs: Collection[str]) -> None:
        self._prober, self._index, self._library_dirs = prober, index, library_dirs
        self._constructions: dict[str, list[str]] = {}  # by class
        self._addresses: dict[str, str] = {}  # by the function, as it was written
        self._signatures: set[Hashable] = set()
        self._count = 0
        self.reached_classes: set[str] = set()

    def ask(self, latest: Round, roots: Iterable[Entry], guesses: Iterable[str]) -> None:
        """For all that the roots lead to. Host code has many classes that no kernel could use."""
        classes = [entry for entry in latest.answers.values() if entry.has_table]
        reached = _reached(roots, classes, self._library_dirs)
        self.reached_classes = {e.facts.name for e in reached if e.facts and e.has_table}
        for entry in classes:
            if entry in reached or _has_virtual_base(entry):  # only its table can place that
                self._ask_for_table(entry)
        self._signatures = {signature_of(e) for e in reached if e.tag == "subroutine_type"}
        if self._signatures:
            self._ask_for_functions(latest.image, guesses)

    def _ask_for_table(self, entry: Entry) -> None:
        """Most classes can be copied, so other constructors are tried only after that fails."""
        if not entry.facts or entry.facts.abstract or self._is_for_the_host(entry):
            return
        name = entry.facts.name
        if library_types.is_library(name, entry.file, self._library_dirs):
            return
        tried = self._constructions.setdefault(name, [])
        if not tried:
            tried.append(self._construct(name, _MOVED))
        elif len(tried) == 1 and self._prober.was_refused(tried[0]):
            ways = (", ".join([_ANYTHING] * count) for count in range(_MOST_ARGUMENTS + 1))
            tried += [self._construct(name, arguments) for arguments in ways]

    def _is_for_the_host(self, record: Entry) -> bool:
        """Whether it holds something such as a `std::string`, which no kernel can construct."""
        if isinstance(library_types.leaf_layout(record, self._library_dirs), Opaque):
            return True
        held = (_held_by_value(member.type) for member in record.members)
        return any(map(self._is_for_the_host, filter(None, held)))

    def _construct(self, name: str, arguments: str) -> str:
        def links(image: DebugImage) -> bool:
            table = tables_in(image).get(name)
            return table is not None and table.is_complete(image.symbols)

        kernel = self._new_name("cuferry_table_")
        body = f"using cuferry_T = {name}; ::new (cuferry_p[0]) cuferry_T({arguments});"
        text = f'extern "C" __global__ void {kernel}(void** cuferry_p) {{ {body} }}'
        self._prober.define(text, links)
        return text

    def constructions(self) -> dict[str, str]:
        """For each class that device code can construct, the first definition that does."""
        found = self._constructions.items()
        compiled = {name: list(filter(self._prober.is_defined, texts)) for name, texts in found}
        return {name: texts[0] for name, texts in compiled.items() if texts}

    def _ask_for_functions(self, image: DebugImage, guesses: Iterable[str]) -> None:
        """The build has no inline or static function that is unused, so those are guessed."""
        for name in guesses:
            self._take_address(f"&{name}")
        taken = {symbol.name for symbol, _ in self._targets(image)}
        for symbol, entry in image.definitions:
            if symbol.name not in taken and self._is_candidate(symbol, entry):
                name, parameters = split_function(demangle(symbol.name))
                chosen = f"cuferry_probe::overload<void{parameters}>::of(&{name})"
                if "{" not in chosen:
                    self._take_address(chosen if parameters else f"&{name}")

    def functions(self, image: DebugImage) -> list[Function]:
        entries = {symbol.name: entry for symbol, entry in image.definitions}
        found: dict[str, Function] = {}
        for target, (variable, text) in self._targets(image):
            entry = entries.get(target.name)
            if entry and self._is_candidate(target, entry):
                name = readable(split_function(demangle(target.name))[0])
                found.setdefault(target.name, Function(name, entry, variable, text))
        return list(found.values())

    def _is_candidate(self, symbol: Symbol, entry: Entry) -> bool:
        if (
            entry.tag != "subprogram"
            or symbol.is_kernel
            or signature_of(entry) not in self._signatures
        ):
            return False
        name = split_function(demangle(symbol.name))[0]
        is_method = any(p.name == "this" for p in entry.children("formal_parameter"))
        return not (is_method or library_types.is_library(name, entry.file, self._library_dirs))

    def _take_address(self, expression: str) -> None:
        if expression not in self._addresses:
            self._addresses[expression] = variable = self._new_name("cuferry_function_")
            self._prober.define(_definition(variable, expression))

    def _targets(self, image: DebugImage) -> list[tuple[Symbol, tuple[Symbol, str]]]:
        """Each function whose address was taken, with the variable and its definition."""
        return [
            (image.symbols[target], (image.symbols[name], _definition(name, expression)))
            for expression, name in self._addresses.items()
            if name in image.symbols
            for target, _ in image.addresses_in(image.symbols[name])
            if target in image.symbols
        ]

    def _new_name(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._index}_{self._count}"


def _definition(variable: str, expression: str) -> str:
    return f"__device__ auto {variable} = {expression};"


def _held_by_value(entry: Entry) -> Entry | None:
    core = next((e for e in entry.chain() if e.tag not in (*QUALIFIER_TAGS, "array_type")), None)
    return core if core and core.tag in RECORD_TAGS else None


def _has_virtual_base(record: Entry) -> bool:
    return any(base.is_virtual for base in subobjects(record, None))


def _reached(
    roots: Iterable[Entry], classes: Iterable[Entry], library_dirs: Collection[str]
) -> set[Entry]:
    """The types that the roots hold or point to, with the classes that derive from those."""
    derived = defaultdict[str, list[Entry]](list)
    for each in classes:
        for base in subobjects(each, None):
            if base.record.has_table:
                derived[library_types.plain_name(base.record)].append(each)
    found: set[Entry] = set()
    waiting = list(roots)
    while waiting:
        *_, core = waiting.pop().chain()
        if core not in found and not library_types.leaf_layout(core, library_dirs):
            found.add(core)
            waiting += (member.type for member in core.members if member.name != "__vptr")
            waiting += derived[library_types.plain_name(core)] if core.has_table else ()
    return found
