from collections.abc import Iterable, Sequence

from cuferry._backends.protocol import Block, Marker, Memory, Queue

class Allocator:
    def allocate(
        self,
        nbytes: int,
        memory: Memory,
        parts: Iterable[tuple[int, int, str]],
        *,
        exact: bool = False,
        oversubscribe: bool = False,
        queue: Queue | None = None,
    ) -> Block: ...
    def release(self, block: Block, pending: Sequence[Marker]) -> None: ...
    def hold(self, owner: object, pending: Sequence[Marker]) -> None: ...
