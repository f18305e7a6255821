"""What each kind of node takes, and the words for a value that it does not.

The walk over objects and the column compiler both go by these. The rule for numbers is in
numbers.h, that for a counted pointer is `Node.has_length`, and logical types have their own.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np

from cuferry._errors import suggest
from cuferry._packing.plan.errors import BadValue, describe
from cuferry._packing.plan.node import Extent, Form, Kind, Node
from cuferry._schema.layouts import FixedArray, Layout
from cuferry._schema.logical import other_meaning
from cuferry._schema.templates import components

# Numbers.


def bad_number(node: Node, value: object) -> str:
    """Why `value` cannot be the number that `node` is."""
    name = node.layout.name
    if node.dtype.kind in "iu":
        bits = node.bit_width or 8 * node.size
        low = -(2 ** (bits - 1)) if node.dtype.kind == "i" else 0
        expected = f"an integer from {low} to {low + 2**bits - 1} (`{name}`)"
    elif node.dtype.kind == "b":
        expected = "True, False, 0 or 1 (`bool`)"
    else:
        expected = f"a{'' if node.dtype.kind == 'c' else ' real'} number in the range of `{name}`"
    rounding = node.dtype.kind in "iu" and isinstance(value, float | np.floating)
    remedy = " Convert it to an integer first." if rounding else ""
    if isinstance(value, list | tuple):
        remedy = " To have several axes read in C order, give a NumPy array."
    return f"expected {expected}, but got {describe(value)}.{remedy}"


# Sequences.


def fewest_elements(array: FixedArray) -> int:
    """An array that is given short is filled with zeros, as in C, but a vector type is not."""
    return array.count if array.vector_name else 0


def bad_count(array: Node, count: int) -> str:
    return f"`{array.layout.name}` has {array.count} elements, but got {count}."


def takes_bytes(node: Node) -> bool:
    return node.element.kind == Kind.NUMBER and node.element.size == 1


def terminates_bytes(node: Node) -> bool:
    """Where a kernel may read them as a C string."""
    is_bare = node.kind == Kind.POINTER and node.extent == Extent.BY_ADDRESS
    return node.form == Form.AS_STR or (is_bare and node.is_text)


def bad_length(node: Node, expected: int | None, found: int) -> str:
    """Why a pointer with `found` elements, negative if it is null, disagrees with its length."""
    text = node.layout.length.text
    if expected is None:
        return f"its length, `{text}`, is negative, too large or divides by zero."
    has = "it is null" if found < 0 else f"it has {found} elements"
    remedy = f" Leave `{text}` out to have it filled in; for spare room use capacities=."
    return f"`{text}` is {expected}, but {has}.{remedy if node.counter else ''}"


def uncountable(node: Node, length: int) -> str:
    assert node.counter
    width = f" : {node.counter.bit_width}" if node.counter.bit_width else ""
    return (
        f"its {length} elements cannot be counted in `{node.counter.name}`, which is "
        f"`{node.counter.layout.name}{width}`. Use a wider type."
    )


def bad_null(node: Node) -> str:
    return (
        f"it is null, which `{node.layout.name}` cannot be. Fill the nulls, or make the type "
        "optional."
    )


# Structs. A mapping or a table may leave fields out, which become zero.


def bad_count_of_members(node: Node, count: int) -> str:
    vector = components(node.layout)
    wanted = vector[1] if vector else len(node.members)
    return f"`{node.layout.name}` takes {wanted} items, but got {count}."


def require_fields(node: Node, names: Iterable[str]) -> None:
    """Unlike a mapping, a NumPy record must have every field but the lengths."""
    present = set(names)
    for member in node.members:
        if not member.may_be_none and not spellings(member) & present:
            unknown = unknown_key(node, present)
            raise BadValue(unknown or f"the records have no field `{member.name}`.")


def expected_struct(node: Node, value: object) -> str:
    if re.match(r"(?:cuda::)?std::(?:md)?span<", node.layout.name):
        return (
            f"a `{node.layout.name}` takes an array only as a parameter, so declare this member as "
            f"a cf::ndspan or a cf::span. It got {describe(value)}"
        )
    if node.python_class is tuple:
        return f"expected a tuple for `{node.layout.name}`, but got {describe(value)}"
    return (
        f"expected a {node.layout.name} (an instance, an object with its fields, a mapping or a "
        f"NumPy record), but got {describe(value)}"
    )


def not_a_struct(node: Node, value: object, member: Node) -> str:
    return f"{expected_struct(node, value)}, which has no `{member.name}`."


def unknown_key(node: Node, keys: Iterable[object]) -> str:
    """Names the first key that is no field, or that names one twice; empty if there is none."""
    unused = {spelling: member for member in node.members for spelling in spellings(member)}
    for key in keys:
        if (member := unused.get(key)) is None:
            names = [member.name for member in node.members]
            return f"{node.layout.name} has no field `{key}`. {suggest(key, names)}"
        for spelling in spellings(member):
            unused.pop(spelling, None)
    return ""


def spellings(member: Node) -> set[object]:
    return {member.name, member.c_name}


# Variants.


def bad_index(node: Node, index: int) -> str:
    return (
        f"its index is {index}, but `{node.layout.name}` has {len(node.members)} alternatives. A "
        "kernel has written over it."
    )


# Device arrays.


def require_same_meaning(element: Layout, found: Layout) -> None:
    if problem := other_meaning(element, found):
        raise BadValue(f"device arrays are never converted, and {problem}. Give its to_arrow().")
