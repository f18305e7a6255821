import numpy as np
from numpy.typing import NDArray

from cuferry._host.source import Source
from cuferry._packing.plan.node import Node

class Pool(Source):
    number: int
    element: Node
    label: str
    text: bool
    records_sequences: bool
    address: int
    next_place: int
    def record_sequences(self, rows: NDArray[np.int64]) -> None: ...
    def recorded_sequences(self) -> NDArray[np.int64]: ...
    def find_bad_value(self) -> None: ...
