import enum
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Self

from cuferry._backends.protocol import Marker, Queue

class Access(enum.IntEnum):
    READ = ...
    WRITE_POOLS = ...
    WRITE = ...

class TrackedMemory:
    kept: set[Self]
    row_writes: int
    outgrown: bool
    partner: Callable[[], Queue] | None
    guard: AbstractContextManager[object] | None
    def pending(self) -> list[Marker]: ...
    def closure(self) -> list[Self]: ...
    def reachable(self) -> list[Self]: ...

class Work:
    owners: list[object] | None
    partners: list[Callable[[], Queue]] | None
    log: list[Any] | None
    def accesses(self) -> list[tuple[Any, int]]: ...
    def borrow(self, owner: object, partner: Callable[[], Queue]) -> int: ...
    def use(
        self,
        memory: TrackedMemory,
        access: Access,
        through_pointers: bool = False,
        beyond: Access = ...,
    ) -> int: ...
    def run(
        self, queue: Queue, enqueue: Callable[..., object], arguments: tuple[object, ...]
    ) -> Marker: ...
