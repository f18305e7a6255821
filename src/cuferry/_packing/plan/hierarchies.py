"""Which class a pointer to a base leads to: by a value on upload, and by its table on download."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from cuferry._packing.plan.errors import BadValue, describe
from cuferry._packing.plan.node import Node
from cuferry._schema.layouts import Struct
from cuferry._schema.symbols import Table, symbol_at


def class_of_value(pointer: Node, value: object) -> tuple[Node, int]:
    """The node, and where to point into it.

    A mapping is of the base itself. So is any other object, unless a derived class could be meant.
    """
    layout, base = getattr(value, "__cuferry_layout__", None), pointer.element.layout
    if not isinstance(layout, Struct):
        layout = Struct(type(value).__name__)
    if not layout.tables and (isinstance(value, Mapping) or not base.derived):
        return pointer.element, 0
    classes = pointer.classes if layout.tables else None
    found = [each for each in classes or () if each[0].layout.name == layout.name]
    if len(found) == 1:
        return found[0]
    if found:
        raise BadValue(
            f"{describe(value)} has `{base.name}` as a base {len(found)} times, so a pointer could "
            "lead to either. Inherit from it virtually."
        )
    if layout.abstract:
        raise BadValue(f"`{layout.name}` cannot be moved: {layout.refusal}")
    if layout.offsets_of_base(base):
        raise BadValue(
            f"the module that `{base.name}` came from was compiled without `{layout.name}`. Name "
            f"it in the source, as in `using Name = {layout.name};`."
        )
    names = [node.layout.name for node, _ in pointer.classes or () if not node.layout.abstract]
    raise BadValue(
        f"expected a `{base.name}` ({', '.join(names) or 'none is defined'}), but got "
        f"{describe(value)}."
    )


def refuse_slicing(node: Node, value: object) -> None:
    """An object that is stored by value gets the virtual functions of the member's class."""
    layout, name = getattr(value, "__cuferry_layout__", None), node.layout.name
    if isinstance(layout, Struct) and layout.tables and node.layout.tables and layout.name != name:
        ours = [node.layout, *(ancestor.struct for ancestor in node.layout.ancestors)]
        shared = [base.name for base in ours if base.tables and layout.offsets_of_base(base)]
        remedy = f" To keep each object's class, use cuferry.Ref[{shared[0]}]." if shared else ""
        raise BadValue(f"expected a `{name}` by value, but got {describe(value)}.{remedy}")


def class_of_table(pointer: Node, word: int, hints: Iterable[str]) -> tuple[Node, int]:
    """The node, and how far into it the pointer leads."""
    found = symbol_at(word, hints)
    for element, offset in pointer.classes or ():
        if found == Table(element.layout.name, offset):
            return element, offset
    wanted = f"a class that is or derives from `{pointer.element.layout.name}`"
    raise BadValue(bad_table("the object that it leads to", wanted, word, found))


def bad_table(subject: str, wanted: str, word: int, found: object) -> str:
    if not word:
        return f"{subject} has no virtual table. It was never constructed, or was overwritten."
    what = f"that of `{found.name}`" if isinstance(found, Table) else f"{word:#x}"
    return (
        f"the virtual table of {subject} is {what}, not that of {wanted}. A kernel has overwritten "
        "it."
    )
