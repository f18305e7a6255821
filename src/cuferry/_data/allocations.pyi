from collections.abc import Callable, Iterable
from typing import Any

from cuferry._backends.protocol import Backend, Block, Memory, Queue
from cuferry._data.ordering import TrackedMemory
from cuferry._packing.storage.regions import Contents

def live_blocks(memory: Memory) -> tuple[int, int]: ...
def release_exported() -> None: ...

class Allocations(TrackedMemory):
    backend: Backend
    memory: Memory
    owner: object
    read_only: bool
    exported: bool
    blocks: list[tuple[Block, int]]
    cached_rows: dict[tuple[Any, ...], tuple[int, Any]]
    contents: Contents
    def __init__(self, backend: Backend, memory: Memory, owner: object = None) -> None: ...
    def describe_later(self, describe: Callable[[], Contents]) -> None: ...
    def allocate(
        self,
        nbytes: int,
        parts: Iterable[tuple[int, int, str]],
        exact: bool = False,
        oversubscribe: bool = False,
        queue: Queue | None = None,
    ) -> int: ...
