"""`zeros(lengths=...)` as columns whose values are all blank."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from cuferry._errors import ArgumentError, DataError, UnknownNameError
from cuferry._packing.inputs.columns import Blank, Choices, Ragged, offsets_from
from cuferry._packing.packer import Packer, as_paths
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.node import Extent, Kind, Node
from cuferry._packing.plan.paths import member_named, pointer_named
from cuferry._schema.logical.ndspans import NdSpan


def blank_rows(packer: Packer, count: int, lengths: Any) -> Any:
    paths = {} if lengths is None else as_paths(lengths)
    for path in paths:
        if pointer_named(packer.plan.root, path, "lengths").extent == Extent.SINGLE:
            raise ArgumentError(f"lengths: `{path}` refers to one struct, so it has no length.")
    try:
        counts = {
            tuple(filter(None, path.split("."))): packer.counts(given, f"lengths[{path!r}]")
            for path, given in paths.items()
        }
    except BadValue as bad:
        raise DataError(bad.reason) from None
    return _blank(packer.plan.root, count, counts)


def _blank(node: Node, count: int, lengths: Mapping[tuple[str, ...], Any]) -> Any:
    """`count` of `node`. The keys of `lengths` are paths from it."""
    if not lengths:
        return Blank(count)
    if node.kind == Kind.OPTIONAL:
        return _blank(node.element, count, lengths)
    if node.kind == Kind.VARIANT:
        return _blank_alternative(node, count, lengths)
    if isinstance(node.logical, NdSpan) and () in lengths:
        return _blank_tensors(node, node.logical, count, lengths)
    if node.kind == Kind.STRUCT:
        columns = {}
        for name in {path[0] for path in lengths}:
            inner = {path[1:]: given for path, given in lengths.items() if path[0] == name}
            columns[name] = _blank(member_named(node, name, "lengths"), count, inner)
        return Blank(count, columns)
    if node.kind != Kind.POINTER or () not in lengths:
        raise ArgumentError(
            f"lengths: to reach into `{node.key}`, it must be a sequence with a length of its own."
        )
    own = lengths[()]
    if not isinstance(own, int) and len(own) != count:
        raise DataError(f"lengths: {node.key} needs {count} entries, but got {len(own)}.")
    if float(np.sum(own, dtype=float)) * (count if isinstance(own, int) else 1) >= 2**56:
        raise DataError(f"lengths: {node.key} would be far larger than any memory.")
    offsets = offsets_from(np.broadcast_to(own, (count,)))
    deeper = {path: given for path, given in lengths.items() if path}
    return Ragged(_blank(node.element, int(offsets[-1]), deeper), offsets)


def _blank_alternative(node: Node, count: int, lengths: Mapping[tuple[str, ...], Any]) -> Choices:
    """The rows hold the first alternative that has such sequences."""
    *others, last = node.members
    for index, alternative in enumerate(others):
        with contextlib.suppress(ArgumentError, UnknownNameError):
            return _choosing(index, _blank(alternative, count, lengths))
    return _choosing(len(others), _blank(last, count, lengths))


def _choosing(index: int, column: Any) -> Choices:
    children = [*[Blank(len(column))] * index, column]
    return Choices(np.full(len(column), index, np.int8), children, is_by_position=True)


def _blank_tensors(
    node: Node, logical: NdSpan, count: int, lengths: Mapping[tuple[str, ...], Any]
) -> Blank:
    """Its lengths are the extents that its type leaves open: for all rows, or for each."""
    given, shape = np.ravel(lengths[()]), np.tile(np.array(logical.extents, np.int64), (count, 1))
    is_open = np.array(logical.extents) == 0
    if len(given) not in (axes := int(is_open.sum()), axes * count):
        raise DataError(
            f"lengths: {node.key} needs {axes} extents for all rows, or as many for each of "
            f"{count}, but got {len(given)}."
        )
    shape[:, is_open] = given.reshape(-1, axes)
    if shape.prod(1, dtype=float).sum() >= 2**56:
        raise DataError(f"lengths: {node.key} would be far larger than any memory.")
    data = _blank(node.members[0], count, {**lengths, (): shape.prod(1)})
    return Blank(count, {"data": data, "shape": shape})
