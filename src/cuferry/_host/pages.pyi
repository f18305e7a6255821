import numpy as np
from numpy.typing import NDArray

SOURCE: object

def empty(nbytes: int) -> NDArray[np.uint8]: ...
def trim() -> None: ...
