import numpy as np
from numpy.typing import NDArray

from cuferry._packing.plan.node import Node
from cuferry._packing.reading.reader import Reader
from cuferry._packing.reading.rows import Rows

def plan_overwrite(
    old: Reader, rows: Rows, new: Reader, new_node: Node, new_rows: int
) -> NDArray[np.int64]: ...
def apply_patches(patches: NDArray[np.int64], buffer: int, address: int) -> None: ...
