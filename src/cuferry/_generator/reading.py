"""Asks the compiler about the named types, and all that they reach, until nothing is missing."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cuferry._compiler import diagnostics, library_types
from cuferry._compiler.debug_info import RECORD_TAGS, REFERENCE_TAGS, Entry
from cuferry._compiler.drivers import nvcc_for
from cuferry._compiler.guesses import guess_names
from cuferry._compiler.includes import Includes
from cuferry._compiler.model import Recipe
from cuferry._compiler.names import last_component, split_list
from cuferry._compiler.probes import Prober, Round
from cuferry._compiler.toolchain import Job, Rejected
from cuferry._compiler.translate import is_const
from cuferry._errors import ArgumentError, UnknownNameError, suggest
from cuferry._generator.shapes import (
    Array,
    Container,
    Member,
    Pointer,
    Record,
    Shape,
    Unknown,
    Value,
)
from cuferry._schema import layouts

# A question is answered only for a struct, so a container's element is asked about inside one.
_HOLDER = "template <class T> struct cuferry_holder { T* held; };"
_SEQUENCES = ("vector", "basic_string", "deque", "list")
_SETS = ("set", "multiset", "unordered_set", "unordered_multiset")
_MAPS = ("map", "multimap", "unordered_map", "unordered_multimap")
_SMART = ("unique_ptr", "shared_ptr", "weak_ptr")
_STANDARD_HOME = "/include/c++/"
_ARCH = "sm_90"  # layouts are the same on all
_WAITING = Unknown("has a type that the compiler does not describe")


def read_types(recipe: Recipe, names: Sequence[str]) -> tuple[dict[str, Record], list[str]]:
    """The struct for each name, and the user's headers that were read."""
    job = Job(replace(recipe, declarations=_HOLDER), _ARCH)
    compiler = nvcc_for(job, "`cuferry generate`")
    includes = Includes(job, 0)
    guessed = guess_names(includes.headers.values()).types
    prober = Prober(compiler, 0, ())
    for name in (*names, *guessed):
        prober.ask(name)
    questions = {name: name for name in names}
    while True:
        try:
            latest = prober.run()
        except Rejected as rejected:
            raise diagnostics.compile_error(rejected.log) from None
        # In C, a variable or function often has the name of a struct.
        if hidden := [n for n in names if questions[n] in guessed and prober.was_refused(n)]:
            for name in hidden:
                questions[name] = f"struct {name}"
                prober.ask(questions[name])
            continue
        for name, question in questions.items():
            entry = latest.answers.get(question)
            if entry is None or entry.tag not in RECORD_TAGS or not entry.size:
                others = suggest(name, (each for each in guessed if each in latest.answers))
                raise UnknownNameError(f"--type: no struct `{name}` is defined. {others}")
            if _STANDARD_HOME in entry.file:
                raise ArgumentError(
                    f"--type: `{name}` needs no description. Name the structs in it."
                )
        records = _Reader(prober, latest, compiler.library_dirs).read(questions)
        if not prober.has_new_questions:
            return records, list(includes.headers)


def _holder_of_core(path: str) -> str:
    return f"cuferry_holder<cuferry_probe::core_of<{path}>>"


def _size(entry: Entry) -> int:
    bare = entry.unqualified()
    if bare is None or bare.tag == "pointer_type" or bare.tag in REFERENCE_TAGS:
        return layouts.POINTER_SIZE
    if bare.tag == "array_type" and bare.type:
        return _size(bare.type) * math.prod(_extents(bare))
    return bare.size


def _extents(array: Entry) -> list[int]:
    ranges = array.children("subrange_type")
    return [each.attribute("count", each.attribute("upper_bound", -1) + 1) for each in ranges]


def _holds_pointers(entry: Entry) -> bool:
    *wrappers, core = entry.chain()
    if any(each.tag == "pointer_type" or each.tag in REFERENCE_TAGS for each in (*wrappers, core)):
        return True
    return any(_holds_pointers(member.type) for member in core.members)


def _ancestors(record: Entry) -> Iterator[str]:
    """By name, since a base may be listed as a variant of its class."""
    for _, base in record.bases:
        yield library_types.class_name(base)
        yield from _ancestors(base)


class _Reader:
    """Reads one round. Each type comes with a path: C++ that names it, or a pointer to it."""

    def __init__(self, prober: Prober, latest: Round, library_dirs: set[str]) -> None:
        self._prober, self._answers, self._library_dirs = prober, latest.answers, library_dirs
        # The first that names each, so that paths through it are the same in every round.
        self._questions: dict[Entry, str] = {}
        for question, entry in latest.answers.items():
            self._questions.setdefault(entry, question)
        self._records: dict[Entry, Record] = {}
        self._unfilled: deque[Entry] = deque()
        self._numbers = itertools.count(1)
        self._spellings: list[str] = []  # questions that only a twin needs
        self._has_twins = False

    def read(self, questions: Mapping[str, str]) -> dict[str, Record]:
        found = {name: self._record(self._answers[q], name) for name, q in questions.items()}
        while self._unfilled:
            entry = self._unfilled.popleft()
            record, alias = self._records[entry], self._prober.alias(self._questions[entry])
            record.members = list(self._members(entry, record, alias, record.name, record.key, 0))
            if record.is_polymorphic:
                name = library_types.class_name(entry)
                others = [each for each in self._questions if name in _ancestors(each)]
                derived = [self._record(each, "") for each in others if "{" not in self._name(each)]
                record.derived = sorted(derived, key=lambda each: each.name)
        for question in self._spellings if self._has_twins else ():
            self._prober.ask(question)
        return found

    @staticmethod
    def _name(entry: Entry) -> str:
        return entry.facts.name if entry.facts else entry.name

    def _is_nested(self, name: str) -> bool:
        scope = name.removesuffix(last_component(name)).removesuffix("::")
        return any(self._name(each) == scope for each in self._questions)

    def _record(self, entry: Entry, key: str, name: str = "") -> Record:
        if entry not in self._records:
            own = self._name(entry)
            record = Record(name or own, key if name else own, entry.size, entry.has_table)
            record.is_nested = self._is_nested(own)
            if self._prober.was_asked(own) and self._prober.was_refused(own):
                record.keyword = "union " if entry.tag == "union_type" else "struct "
            record.alignment = entry.facts.alignment if entry.facts else 1
            self._records[entry] = record
            self._unfilled.append(entry)
        return self._records[entry]

    def _members(
        self,
        entry: Entry,
        record: Record,
        alias: str,
        owner: str,
        key: str,
        start: int,  # of `owner` in the record, in bits
        within: int = 0,  # of `entry` in `owner`
        scopes: tuple[tuple[str, int], ...] = (),
    ) -> Iterator[Member]:
        is_union = entry.tag == "union_type"
        unions = tuple(number for word, number in scopes if word == "union") or (0,) * is_union
        for each in entry.members:
            inner, position = each.type.unqualified(), within + each.bit_position
            if each.is_base and inner:
                if each.is_virtual_base:
                    record.refusal = f"has the virtual base `{library_types.plain_name(inner)}`"
                if inner.name.startswith("enable_shared_from_this<"):
                    continue
                template = library_types.plain_name(inner)
                if _STANDARD_HOME in inner.file and template in (*_SEQUENCES, *_SETS, *_MAPS):
                    record.refusal = f"has `std::{template}` as a base instead of a member"
                    continue
                question = f"{alias}::{template}"
                self._prober.ask(question)
                if (base := self._answers.get(question)) and base.members:
                    name, path = self._name(base), self._prober.alias(self._questions[base])
                    yield from self._members(base, record, path, name, name, start + position)
            elif inner and not each.name:
                scope = ("union" if inner.tag == "union_type" else "struct", next(self._numbers))
                inside = self._members(
                    inner, record, alias, owner, key, start, position, (*scopes, scope)
                )
                yield from (replace(m, unions=m.unions or unions) for m in inside)
            elif each.name != "__vptr":
                unnamed = f"cf::member_type<&{owner}::{each.name}>", f"{key}.{each.name}"
                shape = self._shape(each.type, f"decltype({alias}::{each.name})", unnamed)
                size, whole = _size(each.type), start + position
                yield Member(
                    each.name,
                    shape,
                    owner,
                    key,
                    position // 8,
                    size,
                    whole,
                    each.bit_width,
                    unions,
                    scopes,
                )

    def _shape(
        self, declared: Entry | None, path: str, unnamed: tuple[str, str] | None = None
    ) -> Shape:
        """`unnamed` is the name and key for a type that has none."""
        entry = declared and declared.unqualified()
        if entry is None:
            return Unknown("leads to `void`, which has no size")
        if entry.tag == "base_type":
            number = library_types.number(entry)
            if isinstance(number, layouts.Opaque):
                return Unknown(f"cannot be copied: {number.reason}")
            is_integer = isinstance(number, layouts.Scalar) and number.kind in (
                "int",
                "uint",
                "char",
            )
            name = self._spelling(path) if is_integer else ""
            is_volatile = declared and any(e.tag == "volatile_type" for e in declared.chain())
            return Value(
                name or entry.name,
                is_integer=is_integer,
                is_nested=self._is_nested(name),
                is_volatile=bool(is_volatile),
            )
        if entry.tag == "pointer_type":
            return Pointer(self._shape(entry.type, path), is_const(entry.type))
        if entry.tag == "array_type":
            if unnamed:
                unnamed = f"std::remove_all_extents_t<{unnamed[0]}>", unnamed[1]
            shape = self._shape(entry.type, path, unnamed)
            for count in reversed(_extents(entry)):
                if count <= 0:
                    return Unknown("is a flexible array, which has no size")
                shape = Array(shape, count)
            return shape
        if entry.tag in REFERENCE_TAGS:
            return Unknown("is a reference")
        if entry.is_struct_or_enum:
            return self._named(entry, f"cuferry_probe::core_of<{path}>", unnamed)
        return Unknown("leads to a function, whose address on the device the host cannot know")

    def _spelling(self, path: str) -> str:
        """The debug information shows wide characters, and enums with no names, as integers."""
        self._spellings.append(_holder_of_core(path))
        holder = self._answers.get(self._spellings[-1])
        return self._name(holder).partition("<")[2].removesuffix(">") if holder else ""

    def _named(self, entry: Entry, path: str, unnamed: tuple[str, str] | None) -> Shape:
        is_ours = library_types.container_kind(entry) in ("span", "vector")
        is_standard = _STANDARD_HOME in entry.file
        if (
            entry.size
            and (is_ours or is_standard)
            and (found := self._container(entry, path, is_ours))
        ):
            return found
        leaf = library_types.leaf_layout(entry, self._library_dirs) if entry.size else None
        if isinstance(leaf, layouts.Scalar):
            return Value(leaf.name)
        if isinstance(leaf, layouts.FixedArray) and leaf.vector_name:
            counts = isinstance(leaf.element, layouts.Scalar) and leaf.element.kind in (
                "int",
                "uint",
            )
            return Value(leaf.name, integer_members=tuple("xyzw"[: leaf.count]) * counts)
        if not entry.facts:
            self._prober.ask(path)
            return _WAITING
        name = entry.facts.name
        if not entry.size:
            return Unknown(f"leads to `{name}`, which is declared but not defined")
        has_name = "{" not in name
        spelt = name if has_name or not unnamed else unnamed[0]
        if entry.tag == "enumeration_type":
            return Value(spelt, is_nested=self._is_nested(name))
        if has_name and not library_types.is_library(name, entry.file, self._library_dirs):
            return self._record(entry, name)
        if not _holds_pointers(entry):
            return Value(spelt, is_number=False, is_nested=self._is_nested(name))
        if unnamed and not has_name:
            return self._record(entry, unnamed[1], unnamed[0])
        reason = f"has the type `{name.partition('<')[0]}`, whose pointers cuferry does not know"
        return Unknown(reason, name * entry.facts.trivially_copyable)

    def _container(self, entry: Entry, path: str, is_ours: bool) -> Shape | None:
        template, _, rest = entry.name.partition("<")
        arguments, _ = split_list(rest)
        self._has_twins = True

        def inner(*names: str) -> list[tuple[Shape, bool]]:
            return [self._held(f"{path}::{name}") for name in names]

        if is_ours:
            [(element, const)] = inner("value_type")
            return Container(
                "cf::span" if template == "span" else "cf::vector", (element,), False, const
            )
        if template in _SMART:
            [(target, const)] = inner("element_type")
            return Pointer(target, const, "smart array" if arguments[0].endswith("[]") else "smart")
        if template == "basic_string" and arguments[0] == "char":
            return Container("cf::span", (Value("char"),))
        if template in (*_SEQUENCES, *_SETS, "optional", "array"):
            [(element, _)] = inner("value_type")
            if template == "array":
                count = int(arguments[-1].rstrip("ULul"))
                return Array(element, count, True) if count else None
            if template == "optional":
                return Container("cf::optional", (element,))
            return Container("cf::span", (element,), is_vector=template == "vector")
        if template in _MAPS:
            [(key, _), (value, _)] = inner("key_type", "mapped_type")
            is_text = isinstance(key, Container) and key.elements == (Value("char"),)
            is_whole = (
                isinstance(key, Value) and key.is_number and key.name not in ("float", "double")
            )
            if not (is_text or is_whole or key is _WAITING):
                return Unknown("is a map whose keys are not integers, enums or std::string")
            return Container("cf::map", (key, value))
        if template == "pair":
            elements = tuple(shape for shape, _ in inner("first_type", "second_type"))
            return Container("std::pair", elements, changes=False)
        return None

    def _held(self, path: str) -> tuple[Shape, bool]:
        """The type that `path` names exactly, and whether it is const."""
        question = f"cuferry_holder<{path}>"
        self._prober.ask(question)
        self._prober.ask(f"cuferry_probe::core_of<{path}>")  # which saves a round
        self._prober.ask(_holder_of_core(path))  # likewise
        holder = self._answers.get(question)
        pointer = holder.members[0].type if holder and holder.members else None
        if pointer is None:
            return _WAITING, False
        held = f"decltype({self._prober.alias(question)}::held)"
        is_number = list(pointer.chain())[-1].tag == "base_type"
        return self._shape(pointer.type, path if is_number else held), is_const(pointer.type)
