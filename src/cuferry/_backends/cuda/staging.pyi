import numpy as np
from numpy.typing import NDArray

from cuferry._backends.cuda.context import Context
from cuferry._host.source import Source

class Staging:
    def __init__(self, context: Context) -> None: ...
    def write(self, address: int, source: Source) -> None: ...
    def read(self, address: int, out: NDArray[np.uint8]) -> None: ...
