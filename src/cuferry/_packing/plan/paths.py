"""Finds members by the dotted paths that `lengths=` and `capacities=` use."""

from __future__ import annotations

from cuferry._errors import ArgumentError, UnknownNameError, suggest
from cuferry._packing.plan.node import Kind, Node


def member_named(node: Node, name: str, what: str) -> Node:
    """Looks through pointers, arrays and optionals, to the struct that they hold."""
    while node.kind != Kind.STRUCT and node.element:
        node = node.element
    members = node.members or ()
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
    while node.kind in (Kind.ARRAY, Kind.OPTIONAL):
        node = node.element
    if node.kind != Kind.POINTER or not node.element:
        remedy = "" if path else f' Name its fields, as in {what}={{"field": counts}}.'
        raise ArgumentError(f"{what}: `{path or node.layout.name}` has a fixed size.{remedy}")
    return node
