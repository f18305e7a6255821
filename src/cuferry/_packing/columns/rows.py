"""The rows that a column program writes, and the checks that columns of any kind need."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np

from cuferry._packing.columns.context import Context
from cuferry._packing.inputs.columns import Flags, Integers, Lists, both, unsuitable
from cuferry._packing.plan import rules
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.node import Node
from cuferry._packing.storage.program import ColumnProgram
from cuferry._schema.logical.text import Text


class Extents(NamedTuple):
    """Row `i` has `stops[i] - starts[i]` elements; -1 stands for a null pointer."""

    starts: Integers
    stops: Integers

    @staticmethod
    def null(rows: int) -> Extents:
        return Extents(np.ones(rows, np.int64), np.zeros(rows, np.int64))


class RowWriter:
    """Rows outside `mask` lie under a null: they stay zero, whatever their columns hold."""

    def __init__(self, context: Context, program: ColumnProgram, mask: Flags | None = None) -> None:
        self.context, self.walker, self.device = context, context.walker, context.device
        self.program, self.mask = program, mask
        self.is_spaced = False  # so places do not say where rows lie

    @property
    def rows(self) -> int:
        return self.program.count

    def within(self, valid: Flags | None) -> Self:
        if valid is None:
            return self
        return type(self)(self.context, self.program, both(self.mask, valid))

    def place_of(self, offset: int, row: int = 0) -> int:
        return self.program.place + row * self.program.element.size + offset

    def refuse_rows(self, wrong: Flags, node: Node, offset: int, reason: str) -> None:
        if (wrong := both(self.mask, wrong)).any():
            raise BadValue(reason, node, self.place_of(offset, int(wrong.argmax())))

    def refuse_nulls(self, node: Node, offset: int, valid: Flags) -> None:
        self.refuse_rows(~valid, node, offset, rules.bad_null(node))

    def check_strings(self, node: Node, offset: int, lists: Lists) -> None:
        """For a column of text or of binary data."""
        text = node.logical
        if lists.content == "bytes" and node.takes_bytes:
            return
        if lists.content == "bytes" or not isinstance(text, Text):
            raise unsuitable(node, lists)
        if text.ends_at_nul and not (characters := lists.flattened()).all():
            row = np.searchsorted(np.cumsum(lists.lengths()), characters.argmin(), "right")
            raise BadValue(text.cut_short(), node, self.place_of(offset, int(row)))
        if text.longest is not None and (long := (lengths := lists.lengths()) > text.longest).any():
            self.refuse_rows(long, node, offset, text.too_long(lengths[long.argmax()]))

    def walk(self, node: Node, offset: int, column: list[Any]) -> Extents:
        """Only Arrow has masks and chunks, and it never needs this."""
        assert not column or (self.mask is None and not self.program.is_chunk)
        lengths = self.walker.pack_column(self.program, node, offset, column)
        return Extents(np.zeros_like(lengths), lengths)
