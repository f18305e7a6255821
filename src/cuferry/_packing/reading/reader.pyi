from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cuferry._packing.plan.node import Node
from cuferry._packing.reading.rows import Rows
from cuferry._packing.storage.regions import Contents

class Reader:
    hints: set[str]
    def __init__(
        self,
        contents: Contents,
        fetch: Callable[[int, int], NDArray[np.uint8]],
        column: str = "",
        in_heap: Callable[[int], bool] | None = None,
    ) -> None: ...
    def forget(self) -> None: ...
    def target(
        self, node: Node, at: int, place: int
    ) -> tuple[int, int, bool, bool, Node] | None: ...
    def extents(self, node: Node, rows: Rows) -> tuple[int | None, NDArray[np.int64]]: ...
