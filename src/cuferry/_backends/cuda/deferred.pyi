from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from cuferry._backends.protocol import Marker

_Item = TypeVar("_Item")

def drain(items: deque[_Item]) -> Iterator[_Item]: ...

class Deferred:
    def add(
        self,
        pending: Sequence[Marker],
        action: Callable[[Any], object] | None,
        subject: object,
        key: object = None,
    ) -> int: ...
    def collect(self) -> int: ...
    def finish(self) -> None: ...
