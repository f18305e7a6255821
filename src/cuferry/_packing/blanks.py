"""`zeros(lengths=...)` as columns whose values are all blank."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from cuferry._errors import ArgumentError, DataError
from cuferry._packing.inputs.columns import Blank, Ragged, offsets_from
from cuferry._packing.packer import Packer, as_paths
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.node import Extent, Kind, Node
from cuferry._packing.plan.paths import member_named, pointer_named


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
