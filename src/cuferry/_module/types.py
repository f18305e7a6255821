"""`module.types`: the compiler's structs, joined with `lengths=` and with `types=`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, assert_never

from cuferry._errors import ArgumentError, CompileError, UnknownNameError, suggest
from cuferry._schema.classes import class_of
from cuferry._schema.layouts import (
    Enum,
    FixedArray,
    Layout,
    Opaque,
    Optional,
    Pointer,
    Scalar,
    Span,
    Struct,
    Variant,
)
from cuferry._schema.lengths import apply_lengths, split_key
from cuferry._schema.traversal import difference, reachable


def canonical(name: str) -> str:
    """A C++ name without the spaces that people place differently."""
    return "".join(name.split()).removeprefix("::")


class Types(Mapping[str, Any]):
    """A dataclass for each struct and an IntEnum for each enum, by C++ name."""

    def __init__(
        self,
        reflected: Mapping[str, Struct | Enum],
        declared: Mapping[str, Struct | Enum],
        lengths: Mapping[str, str],
        probe: Callable[[str], Struct | Enum | None],
    ) -> None:
        """`probe` asks the compiler for a type that no kernel uses."""
        self._probe = probe
        self._lengths: dict[str, dict[str, str]] = defaultdict(dict)
        for key, expression in lengths.items():
            struct, member = split_key(key)
            self._lengths[canonical(struct)][member] = expression
        self._declared = dict(declared)
        self._seen: set[Layout] = set(declared.values())
        self._by_own_name: dict[str, Struct | Enum] = dict(declared)
        self._by_name: dict[str, Struct | Enum] = dict(declared)
        self._aliases: dict[str, set[str]] = defaultdict(set)
        for name, layout in reflected.items():
            self._aliases[layout.name].add(canonical(name))
        for name, layout in reflected.items():
            self._by_name[name] = self.adopt(layout)
        self._check_lengths(lengths)

    def adopt(self, layout: Any) -> Any:
        """A reflected layout, with the module's one struct or enum in place of each of its own."""
        parts = [p for p in reachable([layout], skip=self._seen) if isinstance(p, Struct | Enum)]
        self._seen.update(parts)
        for part in parts:
            known = self._by_own_name.setdefault(part.name, part)
            if part.name in self._declared and (problem := difference(part, known)):
                raise CompileError(f"Python and C++ disagree about {part.name}: {problem}.")
        for part in parts:
            if isinstance(part, Struct) and part.name not in self._declared:
                part.fields = [replace(f, layout=self._swap(f.layout)) for f in part.fields]
                apply_lengths(part, self._lengths_of(part))
        return self._swap(layout)

    def _swap(self, layout: Layout) -> Layout:
        match layout:
            case Struct() | Enum():
                known = self._by_own_name[layout.name]
                # Separate source files may each have their own struct of one name.
                return layout if difference(layout, known) else known
            case FixedArray() | Span():
                return replace(layout, element=self._swap(layout.element))
            case Optional():
                return Optional(self._swap(layout.value))
            case Variant():
                return replace(layout, alternatives=tuple(map(self._swap, layout.alternatives)))
            case Pointer() if layout.target:
                return replace(layout, target=self._swap(layout.target))
            case Pointer() | Scalar() | Opaque():
                return layout
        assert_never(layout)

    def _names_of(self, struct: Struct) -> list[str]:
        """From the general to the particular: its bases, its template, its typedefs, itself."""
        names = [*struct.bases, struct.name]
        templates = [name.partition("<")[0] for name in names]
        return list(map(canonical, [*templates, *names, *self._aliases.get(struct.name, ())]))

    def _lengths_of(self, struct: Struct) -> dict[str, str]:
        entries: dict[str, str] = {}
        for name in self._names_of(struct):
            entries |= self._lengths.get(name, {})
        return entries

    def _check_lengths(self, lengths: Iterable[str]) -> None:
        for key in lengths:
            name = split_key(key)[0]
            structs = [s for s in self._by_own_name.values() if isinstance(s, Struct)]
            if any(
                canonical(name) in self._names_of(s)
                for s in structs
                if s.name not in self._declared
            ):
                continue
            if name in self._declared:
                raise ArgumentError(
                    f'lengths["{key}"]: {name} is declared in Python, where sequences carry their '
                    "own lengths."
                )
            if not isinstance(self._find(name), Struct):
                raise UnknownNameError(
                    f'lengths["{key}"]: the module has no struct `{name}`. {suggest(name, self)}'
                )

    def _find(self, name: str) -> Struct | Enum | None:
        for known, layout in self._by_name.items():
            if canonical(known) == canonical(name):
                return layout
        if (probed := self._probe(name)) is None:
            return None
        self._aliases[probed.name].add(canonical(name))
        found: Struct | Enum = self.adopt(probed)
        self._by_name[name] = found
        return found

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str) or (layout := self._find(name)) is None:
            raise UnknownNameError(
                f"the module has no struct or enum `{name}`. {suggest(name, self)}"
            )
        return class_of(layout)

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._by_name))

    def __len__(self) -> int:
        return len(self._by_name)

    def __repr__(self) -> str:
        return f"<cuferry types: {', '.join(self) or 'none'}>"
