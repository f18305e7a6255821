"""The elements that a download starts from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuferry._packing.plan.errors import Run
from cuferry._packing.plan.node import Node


class Rows(NamedTuple):
    """`count` elements on the device, `stride` bytes apart, and a host copy of each."""

    node: Node
    address: int
    stride: int
    count: int  # type: ignore[assignment]
    buffer: NDArray[np.uint8]
    host: int  # the address of the first element's copy, within `buffer`
    host_stride: int
    indexed: bool = True
    label: str = ""  # the member that they are, if they are a column

    def run_at(self, place: int) -> Run | None:
        stride = self.stride or max(self.node.size, 1)
        index = (
            (place - self.address) // stride if stride > 0 else -((place - self.address) // -stride)
        )
        start = self.address + index * stride
        if not 0 <= index < self.count or place - start >= max(self.node.size, 1):
            return None
        name = f"[{index}]" if self.indexed else ""
        return Run(start, self.node, self.node.size, False, 0, name + self.label)
