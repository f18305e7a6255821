"""Layouts as C++ declarations."""

from __future__ import annotations

from collections.abc import Iterable

from cuferry._errors import ArgumentError
from cuferry._schema.annotations import embedded_structs, layout_of
from cuferry._schema.layouts import Enum, FixedArray, Layout, Scalar, Struct, split_extents
from cuferry._schema.names import check_identifier
from cuferry._schema.templates import template_of
from cuferry._schema.traversal import difference, reachable


def declare(*types: object) -> str:
    """A C++ header that declares the given dataclasses and every type that they use."""
    return header(declared_layouts(types))


def declared_layouts(types: Iterable[object]) -> list[Layout]:
    types = list(types)
    classes = [cls for cls in types if isinstance(cls, type)]
    return [layout_of(annotation, classes) for annotation in types]


def named_types(layouts: Iterable[Layout]) -> dict[str, Struct | Enum]:
    """The structs and enums that `layouts` use, by name."""
    found: dict[str, Struct | Enum] = {}
    for layout in reachable(layouts):
        if isinstance(layout, Struct | Enum) and not template_of(layout):
            first = found.setdefault(layout.name, layout)
            if first.python_class is not layout.python_class and difference(first, layout):
                raise ArgumentError(f"two different types are named `{layout.name}`. Rename one.")
    return found


def header(layouts: list[Layout]) -> str:
    named = named_types(layouts).values()
    structs: dict[str, Struct] = {}
    for layout in named:
        if isinstance(layout, Struct):
            _add_after_its_members(layout, structs)
    includes = {"#include <cuferry/containers.h>"} | set(map(_include, reachable(layouts)))
    sections = [
        "\n".join(sorted(includes - {""})),
        *(_once(enum.name, _enum(enum)) for enum in named if isinstance(enum, Enum)),
        "\n".join(f"struct {name};" for name in structs),
        *(_once(name, _struct(struct)) for name, struct in structs.items()),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _add_after_its_members(struct: Struct, ordered: dict[str, Struct]) -> None:
    if struct.name not in ordered:
        for field in struct.fields:
            for inner in embedded_structs(field.layout):
                _add_after_its_members(inner, ordered)
        if not template_of(struct):
            ordered[struct.name] = struct


def _include(layout: Layout) -> str:
    match layout:
        case Scalar(kind="float", size=2):
            return "#include <cuda_fp16.h>"
        case Scalar(kind="bfloat"):
            return "#include <cuda_bf16.h>"
        case Scalar(kind="complex") if layout.name.startswith("cu") and "::" not in layout.name:
            return "#include <cuComplex.h>"
        case Scalar(kind="complex"):
            return f"#include <{layout.name.partition('<')[0].replace('::', '/')}>"
        case FixedArray(vector_name="cf::int256"):
            return "#include <cuferry/int256.h>"
        case FixedArray() if layout.vector_name and not layout.logical:
            return "#ifndef __CUDACC__\n#include <vector_types.h>\n#endif"
    return ""


def _once(name: str, definition: str) -> str:
    """Guards each type, so that headers which share one can be included together."""
    check_identifier(name, f"the type {name}")
    guard = f"CUFERRY_DECLARED_{name}"
    return f"#ifndef {guard}\n#define {guard}\n{definition}\n#endif"


def _enum(enum: Enum) -> str:
    members = "".join(f"    {name} = {_literal(value)},\n" for name, value in enum.members)
    return f"enum class {enum.name} : {enum.base.name} {{\n{members}}};"


def _literal(value: int) -> str:
    if value == -(2**63):
        return f"{value + 1} - 1"
    return f"{value}u" if value >= 2**63 else str(value)


def _struct(struct: Struct) -> str:
    members = ""
    for field in struct.fields:
        check_identifier(field.name, f"the field {struct.name}.{field.name}")
        if field.in_union or struct.refusal or struct.tables:
            raise ArgumentError(f"{struct.name} can only be declared by its own C++ source.")
        base, extents = split_extents(field.layout)
        bits = f" : {field.bit_width}" if field.bit_width else ""
        members += f"    {base.name} {field.name}{extents}{bits};\n"
    return (
        f"struct {struct.name} {{\n{members}}};\n"
        f"static_assert(sizeof({struct.name}) == {struct.size} && "
        f"alignof({struct.name}) == {struct.alignment},\n"
        f'              "{struct.name} is laid out differently in Python");'
    )
