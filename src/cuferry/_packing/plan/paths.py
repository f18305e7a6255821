"""Finds members by the dotted paths that `lengths=` and `capacities=` use."""

from __future__ import annotations

from cuferry._errors import ArgumentError, UnknownNameError, suggest
from cuferry._packing.plan.node import Extent, Kind, Node
from cuferry._schema.logical.ndspans import NdSpan


def member_named(node: Node, name: str, what: str) -> Node:
    """Looks through pointers, arrays, optionals and variants, to the structs that they hold."""
    members, waiting = list[Node](), [node]
    for inner in waiting:
        if inner.kind == Kind.STRUCT:
            members += inner.members
        else:
            classes = [element for element, _ in inner.classes or ()]
            waiting += filter(None, inner.members or classes or [inner.element])
    node = waiting[-1]
    for member in members:
        if name in (member.name, member.c_name):
            return member
    others = suggest(name, (member.name for member in members))
    raise UnknownNameError(f"{what}: {node.layout.name} has no field `{name}`. {others}")


def leads_to(start: Node, target: Node) -> bool:
    """Whether `target` is `start`, or lies within it or behind its pointers."""
    seen, waiting = set(), [start]
    while waiting:
        if (node := waiting.pop()) and node not in seen:
            seen.add(node)
            waiting += node.members or [node.element]
    return target in seen


def pointer_named(root: Node, path: str, what: str) -> Node:
    node = root
    for name in filter(None, str(path).split(".")):
        node = member_named(node, name, what)
    node = _pointer_in(node)
    if node.kind != Kind.POINTER or not node.element:
        remedy = "" if path else f' Name its fields, as in {what}={{"field": counts}}.'
        raise ArgumentError(f"{what}: `{path or node.layout.name}` has a fixed size.{remedy}")
    return node


def namesakes(member: Node, nodes: list[Node]) -> list[Node]:
    """It, and the same member of the other classes that inherit it."""

    def is_in_class(node: Node) -> bool:
        return bool(node.parent and getattr(node.parent.layout, "tables", ()))

    if not is_in_class(member):
        return [member]
    ours = member.c_name, member.layout.name
    return [node for node in nodes if is_in_class(node) and (node.c_name, node.layout.name) == ours]


def _pointer_in(node: Node) -> Node:
    """The sequence that a member is. Of a variant's, a vector is preferred."""
    if node.kind in (Kind.ARRAY, Kind.OPTIONAL):
        return _pointer_in(node.element)
    if node.kind == Kind.VARIANT:
        found = [each for each in map(_pointer_in, node.members) if each.kind == Kind.POINTER]
        return max(found, key=lambda each: each.extent == Extent.VECTOR, default=node)
    return node.members[0] if isinstance(node.logical, NdSpan) else node
