"""Questions about all the types that a layout is made of."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from typing import assert_never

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
    is_function_pointer,
    is_polymorphic_pointer,
)
from cuferry._schema.templates import template_of


def parts(layout: Layout) -> list[Layout]:
    """The types that `layout` directly holds or points to."""
    match layout:
        case Struct():
            return [field.layout for field in layout.fields]
        case FixedArray() | Span():
            return [layout.element]
        case Optional():
            return [layout.value]
        case Variant():
            return list(layout.alternatives)
        case Pointer():
            return [layout.target] if layout.target else []
        case Scalar() | Enum() | Opaque():
            return []
    assert_never(layout)


def reachable(
    roots: Iterable[Layout], *, through_pointers: bool = True, skip: Container[Layout] = ()
) -> Iterator[Layout]:
    """Each type once, the roots included."""
    seen: set[Layout] = set()
    stack = list(roots)[::-1]
    while stack:
        layout = stack.pop()
        if layout not in seen and layout not in skip:
            seen.add(layout)
            yield layout
            if through_pointers or not isinstance(layout, Pointer | Span):
                stack += reversed([*parts(layout), *derived_targets(layout)])


def derived_targets(layout: Layout) -> tuple[Struct, ...]:
    """The classes that a pointer may lead to besides its own."""
    target = parts(layout)[0] if is_polymorphic_pointer(layout) else None
    return target.derived if isinstance(target, Struct) else ()


def paired(first: Layout, second: Layout) -> Iterator[tuple[Layout, Layout]]:
    """The types that stand at the same places in both, where they are not the very same."""
    seen: set[tuple[Layout, Layout]] = set()
    stack = [(first, second)]
    while stack:
        a, b = pair = stack.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        yield pair
        if isinstance(a, Struct) and isinstance(b, Struct):
            theirs = {field.name: field.layout for field in b.fields}
            stack += [(f.layout, theirs[f.name]) for f in a.fields if f.name in theirs]
        elif isinstance(a, Optional) != isinstance(b, Optional):
            stack.append((getattr(a, "value", a), getattr(b, "value", b)))
        else:
            stack += zip(parts(a), parts(b), strict=False)


def holds_pointers(layout: Layout) -> bool:
    return any(isinstance(p, Pointer | Span) for p in reachable([layout], through_pointers=False))


def refusal(layout: Layout) -> str:
    """Why the host cannot build or read a value of this type; empty if it can."""
    for part in reachable([layout], through_pointers=False):
        if isinstance(part, Struct):
            if part.refusal:
                return f"`{part.name}` cannot be moved: {part.refusal}"
            for field in part.fields:
                if isinstance(field.layout, Opaque):
                    return f"`{part.name}.{field.name}` cannot be moved: {field.layout.reason}"
        elif isinstance(part, Opaque):
            return f"`{part.name}` cannot be moved: {part.reason}"
    return ""


def difference(expected: Layout, found: Layout) -> str:
    """The first way in which data of type `found` is not of type `expected`; empty if none."""
    seen: set[tuple[Layout, Layout]] = set()
    stack = [(expected, found, "")]
    while stack:
        ours, theirs, where = stack.pop()
        if ours is theirs or (ours, theirs) in seen:
            continue
        seen.add((ours, theirs))
        if not _alike(ours, theirs):
            return f"{where or 'it'} is `{theirs.name}`, not `{ours.name}`"
        if not (isinstance(ours, Struct) and isinstance(theirs, Struct)):
            stack += [(a, b, where) for a, b in zip(parts(ours), parts(theirs), strict=False)]
        elif ours.size and theirs.size:  # an incomplete type is known by its name alone
            if problem := _misplaced(ours, theirs):
                return problem
            pairs = zip(ours.fields, theirs.fields, strict=True)
            stack += [(a.layout, b.layout, f"{ours.name}.{a.name}") for a, b in pairs]
    return ""


def _misplaced(ours: Struct, theirs: Struct) -> str:
    names, their_names = ([field.name for field in s.fields] for s in (ours, theirs))
    if names != their_names:
        return (
            f"its {ours.name} has the fields ({', '.join(their_names)}), not ({', '.join(names)})"
        )
    for a, b in zip(ours.fields, theirs.fields, strict=True):
        if not _alike(a.layout, b.layout):
            return f"{ours.name}.{a.name} is `{b.layout.name}`, not `{a.layout.name}`"
        if a.offset != b.offset:
            return f"{ours.name}.{a.name} lies at byte {b.offset}, not {a.offset}"
        if (a.bit_offset, a.bit_width) != (b.bit_offset, b.bit_width):
            return f"{ours.name}.{a.name} takes other bits"
    if ours.size != theirs.size:
        return f"its {ours.name} has {theirs.size} bytes, not {ours.size}"
    return ""


def _alike(a: Layout, b: Layout) -> bool:
    """Whether the two agree at their outermost level."""
    if is_function_pointer(a) or is_function_pointer(b):
        # Stored modules may know one only by that description.
        return a.name == b.name or "function pointer" in (a.name, b.name)
    match a:
        case Enum() if isinstance(b, Enum):
            return a.name == b.name and a.size == b.size
        case Enum():
            return isinstance(b, Scalar) and a.size == b.size and b.kind in ("int", "uint")
        case Scalar() if isinstance(b, Scalar):
            kinds = {a.kind, b.kind}
            return a.size == b.size and (
                len(kinds) == 1 or kinds in ({"char", "int"}, {"char", "uint"})
            )
        case Scalar():
            if isinstance(b, Enum):
                return _alike(a, b.base)
            return isinstance(b, FixedArray) and _alike(b, a)
        case FixedArray() if isinstance(b, Scalar):
            is_pair = a.vector_name in ("float2", "double2")
            return is_pair and b.kind == "complex" and a.size == b.size
        case FixedArray():
            return isinstance(b, FixedArray) and a.count == b.count
        case Span():
            return isinstance(b, Span) and a.growable == b.growable
        case Variant():
            return isinstance(b, Variant) and len(a.alternatives) == len(b.alternatives)
        case Struct() if template_of(a):  # whose name may spell the same numbers differently
            return template_of(a) == template_of(b) and a.size == b.size
        case Struct() | Opaque():
            return type(b) is type(a) and a.name == b.name
        case Pointer() | Optional():
            return type(b) is type(a)
    assert_never(a)


def offsets_within(outer: Layout, struct: Struct) -> Container[int]:
    """The offsets at which `outer` holds a `struct` by value."""
    if isinstance(outer, Scalar):
        return range(outer.size)  # plain storage, which a kernel may use for anything
    found: set[int] = set()
    stack: list[tuple[Layout, int]] = [(outer, 0)]
    while stack:
        layout, offset = stack.pop()
        match layout:
            case Struct():
                is_start = _is_prefix(struct, layout) or _may_replace(struct, layout)
                if is_start or not difference(struct, layout):
                    found.add(offset)
                stack += [(field.layout, offset + field.offset) for field in layout.fields]
            case Optional() | Variant():
                stack += [(part, offset) for part in parts(layout)]
            case FixedArray(element=element):
                count = 0 if isinstance(element, Scalar) else layout.count
                stack += [(element, offset + i * element.size) for i in range(count)]
            case Scalar() | Enum() | Pointer() | Span() | Opaque():
                pass
            case _:
                assert_never(layout)
    return found


def _may_replace(new: Struct, old: Struct) -> bool:
    """Whether a kernel can construct one class over another, and copies will still be right."""
    if not new.tables or new.tables != old.tables or new.size > old.size:
        return False
    members = reachable([f.layout for f in (*new.fields, *old.fields)], through_pointers=False)
    return not any(isinstance(part, Pointer | Span) or is_code(part) for part in members)


def is_code(layout: Layout) -> bool:
    """Whether it is, or starts with, an address in a module's code."""
    return is_function_pointer(layout) or (isinstance(layout, Struct) and bool(layout.tables))


def _is_prefix(base: Struct, derived: Struct) -> bool:
    """Whether `derived` starts with the fields of `base`, as it does if it inherits from it."""
    return 0 < len(base.fields) <= len(derived.fields) and all(
        (a.name, a.offset) == (b.name, b.offset) and not difference(a.layout, b.layout)
        for a, b in zip(base.fields, derived.fields, strict=False)
    )
