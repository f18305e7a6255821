"""Finds what one source defines, and probes until every type that it reaches is fully described.

DWARF gives a struct no namespace and no alignment, and gives one that is only pointed to no
members. So each round asks about every type that lacks an answer, naming it by a path that leads to
it: a kernel's parameter, a global, or a member of a type that was asked about before.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from cuferry._compiler import array_views, library_types
from cuferry._compiler.debug_info import Entry, Symbol
from cuferry._compiler.emission import Emitter, Function
from cuferry._compiler.guesses import guess_names
from cuferry._compiler.includes import Includes
from cuferry._compiler.model import TemplateInfo
from cuferry._compiler.names import demangle, split_function
from cuferry._compiler.probes import Prober, Round
from cuferry._compiler.toolchain import Compiler
from cuferry._compiler.virtual_tables import VirtualTable, subobjects, tables_in

# A type that no path can name, such as a lambda's, must not cost a round for each of its uses.
_ATTEMPTS_PER_TYPE = 8


@dataclass
class Definitions:
    """What one source defines."""

    last_round: Round
    includes: Includes
    implied_headers: tuple[str, ...]
    refused_instances: dict[str, str]
    named_types: dict[str, Entry]
    # Each kernel has the names and types of its parameters, and each variable its type.
    kernels: dict[Symbol, list[tuple[str, Entry]]] = field(default_factory=dict)
    variables: dict[Symbol, Entry] = field(default_factory=dict)
    templates: Sequence[TemplateInfo] = ()
    tables: dict[str, VirtualTable] = field(default_factory=dict)  # by class
    constructions: dict[str, str] = field(default_factory=dict)  # that make the compiler emit them
    functions: list[Function] = field(default_factory=list)  # that pointers may lead to
    reached_classes: set[str] = field(default_factory=set)  # by its own kernels and globals

    def adds_to(self, reached: Container[str]) -> bool:
        """Whether it alone has a class that derives from one of those."""
        for entry in self.last_round.answers.values():
            if entry.facts and entry.facts.name not in reached and entry.has_table:
                bases = (base.record.facts for base in subobjects(entry, None))
                if any(facts and facts.name in reached for facts in bases):
                    return True
        return False


class Discovery:
    def __init__(self, compiler: Compiler, index: int, implied: tuple[str, ...] = ()) -> None:
        self._compiler, self._index = compiler, index
        self._prober = Prober(compiler, index, implied)
        includes = self._includes = Includes(compiler.job, index)
        self._guesses = guess_names([includes.text, *includes.headers.values()])

    def find_all(self, reached: Container[str] = ()) -> Definitions:
        """`reached` has the classes that the kernels and globals of other sources lead to."""
        return self._probe(self._guesses.types, with_definitions=True, reached=reached)

    def find_type(self, name: str) -> Definitions:
        return self._probe([name], with_definitions=False)

    def _probe(
        self, names: Sequence[str], with_definitions: bool, reached: Container[str] = ()
    ) -> Definitions:
        prober, names = self._prober, list(names)
        emitter = Emitter(prober, self._index, self._compiler.library_dirs)
        for name in names:
            prober.ask(name)
        while True:
            latest = prober.run()
            named = {name: latest.answers[name] for name in names if name in latest.answers}
            defined = Definitions(
                latest, self._includes, prober.implied_headers, prober.refused_instances, named
            )
            defined.tables = tables_in(latest.image)
            if with_definitions:
                self._add_definitions(defined)
                # No member need mention a derived class, but its table does.
                for name in defined.tables:
                    if name not in names:
                        names.append(name)
                        prober.ask(name)
            self._ask_about_reachable(defined)
            emitter.ask(
                latest, self._used(defined, with_definitions, reached), self._guesses.functions
            )
            if not prober.has_new_questions:
                defined.constructions = emitter.constructions()
                defined.functions = emitter.functions(latest.image)
                defined.reached_classes = emitter.reached_classes
                return defined

    def _used(
        self, defined: Definitions, is_whole: bool, reached: Container[str]
    ) -> Iterator[Entry]:
        """The types that device code may be given. NVRTC takes no others."""
        yield from defined.variables.values()
        yield from (entry for parameters in defined.kernels.values() for _, entry in parameters)
        takes_all = is_whole and self._compiler.name == "nvrtc"
        for entry in defined.last_round.answers.values():
            if takes_all or (entry.facts and entry.facts.name in reached):
                yield entry

    def _add_definitions(self, defined: Definitions) -> None:
        defined.templates = self._guesses.templates
        for symbol, entry in defined.last_round.image.definitions:
            if not (symbol.is_kernel or symbol.is_global_variable):
                continue
            name, _ = split_function(demangle(symbol.name))
            if library_types.is_library(name, entry.file, self._compiler.library_dirs):
                continue
            if symbol.is_kernel:
                defined.kernels[symbol] = self._parameters(symbol, entry, defined.last_round)
            elif entry.type:
                defined.variables[symbol] = entry.type

    def _parameters(self, symbol: Symbol, kernel: Entry, latest: Round) -> list[tuple[str, Entry]]:
        listed = deque((p.name, p.type) for p in kernel.children("formal_parameter") if p.type)
        count = len(latest.image.parameter_offsets(symbol))
        if len(listed) == count:
            return list(listed)
        # nvcc 13.0 omits a struct of over 128 bytes that is passed by value and never used.
        parameters, omitted = [], set()
        for i in range(count):
            by_value = None
            for question in self._parameter_paths(symbol, i):
                self._prober.ask(question)
                by_value = by_value or latest.answers.get(question)
            if by_value and not (listed and listed[0][1].unqualified() is by_value):
                omitted.add(by_value)
                parameters.append(("", by_value))
            elif listed:
                parameters.append(listed.popleft())
        # Of several parameters of such a type, nothing tells which have the names.
        return [("" if type.unqualified() in omitted else name, type) for name, type in parameters]

    def _ask_about_reachable(self, defined: Definitions) -> None:
        questions = {entry: question for question, entry in defined.last_round.answers.items()}
        paths = deque(self._roots(defined))
        visited: set[Entry] = set()
        attempts: Counter[Entry] = Counter()
        while paths:
            start, path = paths.popleft()
            *_, core = start.chain()
            if core in visited or not core.is_struct_or_enum:
                continue
            if core.size and library_types.leaf_layout(core, self._compiler.library_dirs):
                continue
            question = questions.get(core, f"cuferry_probe::core_of<{path}>")
            if core.size and library_types.container_kind(core):  # only its elements are unknown
                for member, member_type in library_types.container_members(core):
                    paths.appendleft((member_type, f"decltype({question}::{member})"))
                continue
            if _is_twin(core, answer := defined.last_round.answers.get(question)) and answer:
                core.facts = answer.facts
            elif core not in questions:
                attempts[core] += 1
                if self._prober.was_asked(question) or attempts[core] > _ATTEMPTS_PER_TYPE:
                    if attempts[core] == 1:  # another path may lead here, or else its bare name
                        paths.extend((core, name) for name in self._spellings(core.name))
                    continue
                self._prober.ask(question)
            visited.add(core)
            if array_views.is_mdspan(core):
                element = f"{self._prober.alias(question)}::element_type"
                paths.append((array_views.mdspan_pointer(core), element))
                continue
            for member, member_type in _member_paths(core):
                paths.append((member_type, f"decltype({self._prober.alias(question)}::{member})"))
            for _, base in core.bases if core.has_table else ():
                paths.append(
                    (base, f"{self._prober.alias(question)}::{library_types.plain_name(base)}")
                )

    def _roots(self, defined: Definitions) -> Iterator[tuple[Entry, str]]:
        for name, entry in defined.named_types.items():
            yield entry, name
        for symbol, entry in defined.variables.items():
            for name in self._spellings(demangle(symbol.name)):
                yield entry, f"decltype({name})"
        for symbol, parameters in defined.kernels.items():
            for i, (_, entry) in enumerate(parameters):
                for path in self._parameter_paths(symbol, i):
                    yield entry, path

    def _parameter_paths(self, kernel: Symbol, index: int) -> Iterator[str]:
        name, parameters = split_function(demangle(kernel.name))
        if parameters:
            functions = [f"void{parameters}", f"decltype({name})"]
        else:
            functions = [f"decltype({spelling})" for spelling in self._spellings(name)]
        return (f"cuferry_probe::parameter_of<{index}, {function}>" for function in functions)

    def _spellings(self, name: str) -> Iterator[str]:
        """Neither a symbol with C linkage nor a struct's name in DWARF tells its namespace."""
        yield name
        if name.partition("<")[0].isidentifier():
            yield from (namespace + name for namespace in self._guesses.namespaces)


def _is_twin(entry: Entry, answer: Entry | None) -> bool:
    """The compiler may describe one struct twice, as it does some that lie in a union."""
    if answer is None or not entry.size:
        return False
    first, second = ((e.name, e.size, e.file, e.attribute("decl_line")) for e in (entry, answer))
    return first == second


def _member_paths(record: Entry) -> Iterator[tuple[str, Entry]]:
    """Each member with a name that reaches it, and for an inherited one a second, by its base."""
    own = {member.name for member in record.members}
    for member in record.members:
        inner = member.type.unqualified()
        if member.is_base and inner:
            for path, member_type in _member_paths(inner):
                if path not in own:
                    yield path, member_type
                if "::" not in path:
                    yield f"{library_types.plain_name(inner)}::{path}", member_type
        elif member.name == "__vptr":
            continue
        elif member.name:
            yield member.name, member.type
        elif inner:
            yield from _member_paths(inner)
