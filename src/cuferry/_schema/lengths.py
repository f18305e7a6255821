"""`lengths={"S.p": "n"}`: ties raw pointers to the fields that count their elements."""

from __future__ import annotations

import ast
import dataclasses
from collections import Counter
from collections.abc import Mapping

from cuferry._errors import ArgumentError, UnknownNameError, suggest
from cuferry._schema.layouts import Field, FixedArray, Length, Operand, Pointer, Scalar, Struct

LONGEST_EXPRESSION = 200  # characters, which also bounds the depth of its evaluation

_OPERATORS = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "/",
    ast.Mod: "%",
    ast.LShift: "<",
    ast.RShift: ">",
}


def split_key(key: object) -> tuple[str, str]:
    """The struct and the member that a key of `lengths` names."""
    struct, _, member = key.rpartition(".") if isinstance(key, str) else ("", "", "")
    if not struct:
        raise ArgumentError(f'lengths: a key has the form "Struct.pointer", but got {key!r}.')
    return struct.strip(), member.strip()


def counter_of(length: Length) -> Field | None:
    """The field that upload fills in: the one that the length names, with no arithmetic."""
    first = length.steps[0]
    return first.field if isinstance(first, Operand) and length.text == first.field.name else None


def counter_names(struct: Struct) -> set[str]:
    lengths = [f.layout.length for f in struct.fields if isinstance(f.layout, Pointer)]
    return {counter.name for length in lengths if length and (counter := counter_of(length))}


def apply_lengths(struct: Struct, expressions: Mapping[str, str]) -> None:
    """Gives the named pointer members of `struct` their lengths."""
    lengths = {name: _parse(struct, name, text) for name, text in expressions.items()}
    uses = Counter(
        name
        for length in lengths.values()
        for name in {step.field.name for step in length.steps if isinstance(step, Operand)}
    )
    for index, field in enumerate(struct.fields):
        if (length := lengths.get(field.name)) and isinstance(field.layout, Pointer):
            allows_null = not counter_of(length) or uses[length.text] > 1
            length = dataclasses.replace(length, allows_null=allows_null)
            layout = dataclasses.replace(field.layout, length=length, single=False)
            struct.fields[index] = dataclasses.replace(field, layout=layout)


def _field(struct: Struct, name: str, where: str) -> Field:
    for field in struct.fields:
        if field.name == name:
            return field
    others = suggest(name, (field.name for field in struct.fields))
    raise UnknownNameError(f"{where}: {struct.name} has no field `{name}`. {others}")


def _parse(struct: Struct, member: str, text: object) -> Length:
    where = f'lengths["{struct.name}.{member}"]'
    pointer = _field(struct, member, where)
    if not isinstance(pointer.layout, Pointer) or pointer.layout.target is None:
        raise ArgumentError(
            f"{where}: only a raw pointer to elements takes a length, and this is "
            f"`{pointer.layout.name}`."
        )
    text = str(text).strip()
    malformed = ArgumentError(
        f"{where}: expected a field's name, or up to {LONGEST_EXPRESSION} characters of integer "
        f"arithmetic on fields, members and elements (+ - * / % << >>), but got "
        f"{text[:LONGEST_EXPRESSION]!r}."
    )

    def locate(node: ast.expr) -> tuple[Field, int]:
        if isinstance(node, ast.Name):
            field = _field(struct, node.id, where)
            return field, field.offset
        if isinstance(node, ast.Attribute):
            outer, offset = locate(node.value)
            if isinstance(outer.layout, Struct):
                field = _field(outer.layout, node.attr, where)
                return field, offset + field.offset
            if isinstance(array := outer.layout, FixedArray) and array.vector_name:
                if node.attr not in (names := list("xyzw"[: array.count])):
                    raise UnknownNameError(f"{where}: {array.name} has no field `{node.attr}`.")
                return element(outer, offset, names.index(node.attr))
        match node:
            case ast.Subscript(slice=ast.Constant(value=int(index))):
                return element(*locate(node.value), index)
        raise malformed

    def element(outer: Field, offset: int, index: int) -> tuple[Field, int]:
        array = outer.layout
        if isinstance(array, Struct) and len(array.fields) == 1:  # as std::array wraps its own
            (only,) = array.fields
            array, offset = only.layout, offset + only.offset
        if not isinstance(array, FixedArray) or array.logical or index >= array.count:
            raise ArgumentError(
                f"{where}: `{outer.name}` is `{outer.layout.name}`, which has no element {index}."
            )
        step = index * array.element.size
        return Field(outer.name, array.element, outer.offset + step), offset + step

    def postfix(node: ast.expr) -> list[Operand | int | str]:
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            return [*postfix(node.left), *postfix(node.right), _OPERATORS[type(node.op)]]
        if isinstance(node, ast.Constant) and type(node.value) is int and node.value < 2**63:
            return [node.value]
        field, offset = locate(node)
        if not isinstance(field.layout, Scalar) or field.layout.kind not in ("int", "uint", "char"):
            raise ArgumentError(
                f"{where}: a length must be an integer, and `{field.name}` is "
                f"`{field.layout.name}`."
            )
        return [Operand(field, offset - pointer.offset)]

    if len(text) > LONGEST_EXPRESSION:
        raise malformed
    try:
        # A C++ field may be named like a Python keyword.
        tree = ast.Name(text) if text.isidentifier() else ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        raise malformed from None
    return Length(tree.id if isinstance(tree, ast.Name) else text, tuple(postfix(tree)))
