from collections.abc import Sequence

from cuferry._backends.protocol import LoadedKernel

class GridRules:
    def __init__(self, loaded: LoadedKernel, signature: str, multiprocessors: int) -> None: ...
    def occupancy(self, threads: int | Sequence[int], shared_bytes: int) -> int: ...
