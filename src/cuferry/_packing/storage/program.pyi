from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuferry._packing.inputs.columns import Flags, Integers
from cuferry._packing.plan.node import Node

class ColumnProgram:
    element: Node
    count: int
    place: int
    is_chunk: bool
    def add_numbers(
        self, leaf: Node, offset: int, mask: Flags | None, column: NDArray[Any]
    ) -> None: ...
    def add_pointers(
        self, node: Node, offset: int, mask: Flags | None, offsets: Integers, base: int, empty: int
    ) -> None: ...
    def add_sizes(
        self, node: Node, offset: int, mask: Flags | None, starts: Integers, stops: Integers
    ) -> None: ...
    def add_length(
        self,
        node: Node,
        offset: int,
        mask: Flags | None,
        starts: Integers,
        stops: Integers,
        fill: bool,
    ) -> None: ...
    def add_chunks(self, bounds: NDArray[np.int64]) -> list[ColumnProgram]: ...
    def space_out(
        self, count: int, starts: Integers, lengths: Integers, slots: NDArray[np.int64]
    ) -> None: ...
