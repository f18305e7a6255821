from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cuferry._packing.inputs.columns import Flags, Integers
from cuferry._packing.plan.node import Node
from cuferry._packing.reading.reader import Reader

_Allocate: TypeAlias = Callable[[int, Any], NDArray[Any]]

def copy_numbers(out: NDArray[Any], column: NDArray[Any]) -> None: ...
def bit_field(node: Node, rows: NDArray[np.uint8]) -> NDArray[np.int64]: ...

class Targets:
    offsets: Integers
    valid: Flags | None
    has_singles: bool
    has_sequences: bool
    def __init__(
        self,
        reader: Reader,
        node: Node,
        rows: NDArray[np.uint8],
        mask: Flags | None,
        allocate: _Allocate,
    ) -> None: ...
    def ranges(self) -> NDArray[np.int64]: ...
    def fetch(self, allocate: _Allocate) -> NDArray[np.uint8]: ...
