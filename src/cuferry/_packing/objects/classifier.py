"""Decides what a pointer was given, where it is not one of the values that the walk knows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuferry._host.source import guards
from cuferry._packing.inputs import containers
from cuferry._packing.inputs.columns import Columns, Ragged
from cuferry._packing.inputs.device import DeviceValues
from cuferry._packing.plan.errors import BadValue, describe
from cuferry._packing.plan.node import Extent, Kind, Node
from cuferry._packing.storage.regions import NO_SEQUENCES
from cuferry._schema.scalars import CHAR
from cuferry._schema.templates import components

FEW_VECTORS = 200  # that are walked sooner than a column program is made for them


class Classifier:
    def __init__(self, device: DeviceValues) -> None:
        self.device = device
        self.borrowed_sequences: list[NDArray[np.int64]] = []  # the address and bytes of each
        self._lists: dict[int, tuple[object, Any]] = {}
        self._converted: dict[int, tuple[object, Any]] = {}
        self._guards: list[object] = []

    def guard(self, value: object) -> None:
        """Keeps other threads from freeing the memory of `value` while the upload reads it."""
        if isinstance(value, np.ndarray):
            self._guards += guards(value)
        elif isinstance(value, Ragged):
            self.guard(value.values)
            self.guard(value.offsets)
        elif isinstance(value, Columns):
            for column in value.columns.values():
                self.guard(column)

    def classify(self, node: Node, value: Any) -> tuple[str, Any]:
        """What a pointer was given: a "sequence", one "struct", or "device" memory."""
        element = node.element
        self.guard(value)
        if (array := self.device.recognise(value)) is not None:
            if node.extent == Extent.VECTOR and array.header is not None:
                raise BadValue(
                    f"a `{node.layout.name}` cannot share another vector, since appends to one "
                    f"would not reach the other. Declare it as `{node.layout.name}*`, or give it "
                    "what the vector holds."
                )
            layout = element.layout if element else None
            borrowed = self.device.borrow(array, layout, node.layout.const)
            if node.extent == Extent.SINGLE and borrowed.elements != 1:
                raise BadValue(f"expected one {element.layout.name}, but got {borrowed.elements}.")
            if element and node.extent == Extent.BY_ADDRESS and not borrowed.is_single:
                row = [borrowed.address, borrowed.elements * element.size]
                self.borrowed_sequences.append(np.array([row] if row[1] else NO_SEQUENCES))
            return "device", borrowed
        if not element:
            raise BadValue(f"`void*` takes only None or a device array, but got {describe(value)}.")
        if (
            node.extent != Extent.SINGLE
            and (sequence := self._sequence(element, value)) is not None
        ):
            return "sequence", sequence
        if element.kind == Kind.STRUCT and node.extent < Extent.SPAN:
            # Python merges equal constant tuples, which must not make the vectors one.
            is_constant = type(value) is tuple and components(element.layout)
            return "struct", (*value,) if is_constant else value
        if element.refusal:
            raise BadValue(element.refusal)
        remedy = " Give an empty one, or make the type optional." if value is None else ""
        what = "a str or a sequence" if element.layout == CHAR else "a sequence"
        raise BadValue(
            f"expected {what} of `{element.layout.name}`, but got {describe(value)}.{remedy}"
        )

    def converted_once(self, node: Node, value: Any) -> Any:
        """The same list each time, so that a mapping that holds itself is seen to."""
        assert node.logical
        if id(value) not in self._converted:
            self._converted[id(value)] = value, node.logical.to_storage(value)
        return self._converted[id(value)][1]

    def _sequence(self, element: Node, value: Any) -> Any:
        """One list for each object, so that an iterator is read once and a cycle is seen as one."""
        if id(value) in self._lists:
            return self._lists[id(value)][1]
        sequence = containers.as_sequence(element, value)
        is_few = type(sequence) is np.ndarray and sequence.ndim == 2 and len(sequence) < FEW_VECTORS
        if is_few and element.by_position and sequence.dtype.kind in "biuf":
            return list(map(tuple, sequence.tolist()))
        if isinstance(sequence, list) and (isinstance(value, Iterator) or not element.dense):
            self._lists[id(value)] = value, sequence
        return sequence
