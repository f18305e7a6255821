"""What all the columns of one upload share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuferry._errors import ArgumentError
from cuferry._packing.inputs import containers
from cuferry._packing.inputs.columns import Integers
from cuferry._packing.inputs.device import DeviceColumn, DeviceValues
from cuferry._packing.objects.classifier import Classifier
from cuferry._packing.objects.walk import Walker
from cuferry._packing.plan.builder import Plan
from cuferry._packing.plan.errors import BadValue, Run, describe
from cuferry._packing.plan.node import Node
from cuferry._packing.plan.paths import leads_to


@dataclass
class RaggedOrigin:
    """Ties flat values back to their rows, for the path in an error."""

    start: int  # the place of the element that offsets[0] names
    fetch_offsets: Callable[[], Integers]
    element: Node
    owner: int  # the place of the first row's pointer
    stride: int
    indexed: bool = True  # sequences rather than single structs

    @cached_property
    def offsets(self) -> Integers:
        return self.fetch_offsets()

    def run_at(self, place: int) -> Run | None:
        offsets, size = self.offsets, self.element.size
        index = (place - self.start) // size + int(offsets[0])
        if not int(offsets[0]) <= index < int(offsets[-1]):
            return None
        row = int(np.searchsorted(offsets, index, "right")) - 1
        start = self.start + (int(offsets[row]) - int(offsets[0])) * size
        return Run(start, self.element, size, self.indexed, self.owner + row * self.stride)


class Context:
    def __init__(self, plan: Plan, device: DeviceValues, separate: bool, is_inferred: bool) -> None:
        self.plan, self.device, self.separate = plan, device, separate
        self.classifier = Classifier(device)
        self.walker = Walker(plan, self.classifier, separate, is_inferred)
        self.device_columns: list[DeviceColumn] = []
        self.ragged_origins: list[RaggedOrigin] = []
        self.listed_capacities: list[Node] = []  # the pointers that have one for each sequence

    def host_integers(self, given: Any, what: str, *, flatten: bool = False) -> NDArray[np.int64]:
        if (array := self.device.recognise(given)) is not None:
            given = self.device.fetch(array)
        if containers.is_masked(given):
            given = containers.as_numbers(given)
        numbers = np.asarray(given)
        if (numbers.size and numbers.dtype.kind not in "iu") or not (flatten or numbers.ndim == 1):
            raise BadValue(f"{what} must be a row of integers, but got {describe(numbers)}.")
        return np.ascontiguousarray(numbers.reshape(-1), np.int64)

    def refuse_capacities_by_column(self, array: Node) -> None:
        """Columns fill a fixed array one index at a time, but capacities are listed row by row."""
        for node in self.listed_capacities if array.count > 1 else ():
            if leads_to(array, node):
                raise ArgumentError(
                    f"capacities: {node.key} lies in a fixed array, `{array.layout.name}`, so with "
                    "Arrow data it takes one number for all. Give that, or upload Python objects."
                )
