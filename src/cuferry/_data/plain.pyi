from typing import Any

from numpy.typing import NDArray

from cuferry._backends.protocol import Backend, Memory, Queue
from cuferry._data.arena import Arena
from cuferry._data.selection import Selection
from cuferry._host.source import Source
from cuferry._schema.layouts import Layout

def known_layout(dtype: object) -> Layout: ...
def default_backend() -> Backend: ...
def allocate(
    backend: Backend,
    memory: Memory,
    layout: Layout,
    shape: tuple[int, ...],
    queue: Queue | None = None,
    oversubscribe: bool = False,
) -> Selection: ...
def zeros(
    backend: Backend,
    memory: Memory,
    layout: Layout,
    shape: tuple[int, ...],
    queue: Queue,
    oversubscribe: bool = False,
) -> Selection | None: ...
def usual_zeros(count: object, dtype: object) -> Selection | None: ...
def write(arena: Arena, address: int, source: Source, queue: Queue) -> None: ...
def is_private(arena: Arena) -> bool: ...
def fill(arena: Arena, address: int, out: NDArray[Any]) -> None: ...
def try_download(source: Selection, out: object = None) -> NDArray[Any] | None: ...
def try_update(target: Selection, value: object) -> bool: ...
