"""Logical types: what stored bytes mean, beyond the kinds that the compiled loops know.

Each is a storage layout, which also gives its C++ name, and a converter each way.
"""

from __future__ import annotations

import functools

from cuferry._schema.layouts import Layout
from cuferry._schema.logical.base import LogicalType
from cuferry._schema.logical.categories import Codes, CodesOfNumbers
from cuferry._schema.logical.decimals import Decimals, WideInteger
from cuferry._schema.logical.enums import Enumeration
from cuferry._schema.logical.functions import FunctionPointer
from cuferry._schema.logical.maps import ArrowMap, SortedMap
from cuferry._schema.logical.ndspans import NdSpan
from cuferry._schema.logical.tables import TableRow
from cuferry._schema.logical.text import Text
from cuferry._schema.logical.times import Time
from cuferry._schema.logical.variants import Choice
from cuferry._schema.traversal import paired

LOGICAL_TYPES: tuple[type[LogicalType], ...] = (
    Text,
    Enumeration,
    FunctionPointer,
    Codes,
    CodesOfNumbers,
    Decimals,
    WideInteger,
    Time,
    SortedMap,
    NdSpan,
    Choice,
    ArrowMap,
    TableRow,
)


def logical_of(layout: Layout) -> LogicalType | None:
    return next(filter(None, (cls.of(layout) for cls in LOGICAL_TYPES)), None)


@functools.lru_cache(maxsize=256)
def other_meaning(expected: Layout, found: Layout, *, downloaded: bool = False) -> str:
    """How like bytes mean something else in `found`, such as another unit; empty if they do not.

    `downloaded` asks instead about the values that they download as.
    """
    for ours, theirs in paired(expected, found):
        wanted, given = logical_of(ours), logical_of(theirs)
        if not wanted or (downloaded and (given is None or given.converts_downloads)):
            continue
        if problem := wanted.conflict(given):
            return problem
    return ""
