"""What a back end provides. Every method may be called from any thread."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cuferry._compiler.model import GlobalInfo, KernelInfo, Recipe, Reflection
from cuferry._host.source import Source

Memory: TypeAlias = Literal["device", "managed", "pinned"]
Advice: TypeAlias = Literal["read_mostly", "preferred_location", "accessed_by"]
Limit: TypeAlias = Literal["stack", "heap", "printf"]
Extent: TypeAlias = tuple[int, int, int]

BLOCK_ALIGNMENT = 256
MOST_ENQUEUED_BYTES = 512 << 10  # see `enqueue_write`
PER_THREAD_STREAM = 2  # the handle that means another stream in each thread


class Part(NamedTuple):
    """A named range of a block. A memory checker treats the bytes between parts as off limits."""

    offset: int
    nbytes: int
    label: str


class Block(Protocol):
    @property
    def address(self) -> int: ...

    @property
    def pending(self) -> Marker | None:
        """The end of its last owner's work, if it was allocated for that work's queue."""


class Marker(Protocol):
    """A point in a queue, at or after all work that was enqueued before it was made."""

    @property
    def queue(self) -> Queue: ...

    def done(self) -> bool: ...

    def wait(self) -> None:
        """Blocks, without the GIL, until the point is reached. Raises if a kernel failed."""

    def hold(self, owner: object) -> None:
        """Keeps `owner` alive until the point, its queue's latest, is reached. It is cheap."""


class Timestamp(Marker, Protocol):
    """A marker that notes when it is reached."""

    def milliseconds_until(self, later: Timestamp) -> float:
        """Both are of one device, and done."""


class Queue(Protocol):
    """A stream."""

    @property
    def handle(self) -> int:
        """The `CUstream`, as DLPack writes it: 1 for the legacy default stream."""

    def mark(self) -> Marker:
        """Called after every launch, so it must be cheap."""

    def timestamp(self) -> Timestamp: ...

    def wait_for(self, marker: Marker) -> None:
        """Orders later work after `marker`. A GPU's blocks the host only while it is capturing."""

    def is_capturing(self) -> bool:
        """Whether its work goes into a graph. It then has no markers, and cannot be waited for."""

    def synchronize(self) -> None: ...


@dataclass(frozen=True)
class Attributes:
    """What a compiled kernel needs of a GPU."""

    registers: int  # for each thread
    shared_bytes: int  # static, for each block
    local_bytes: int  # for each thread
    max_threads: int  # in a block


class LoadedKernel(Protocol):
    """It may also have a `native_launch`: see launching.pxd."""

    @property
    def max_threads(self) -> int:
        """The largest block that it can run, given its registers and `__launch_bounds__`."""

    @property
    def max_shared_bytes(self) -> int:
        """The most dynamic shared memory that a launch can ask for."""

    @property
    def is_cooperative(self) -> bool:
        """Whether it synchronises its grid, so that all of its blocks must be resident at once."""

    @property
    def attributes(self) -> Attributes: ...

    def occupancy(self, threads: int, shared_bytes: int) -> int:
        """The blocks that one multiprocessor can hold."""

    def launch(
        self, grid: Extent, block: Extent, shared_bytes: int, queue: Queue, parameters: bytes
    ) -> None:
        """Enqueues it. The caller has checked the extents, and laid out the parameters."""


class Step(NamedTuple):
    """One launch of a graph."""

    kernel: LoadedKernel
    grid: Extent
    block: Extent
    shared_bytes: int
    parameters: bytes


class Graph(Protocol):
    def launch(self, queue: Queue) -> None:
        """Enqueues its steps. It raises what their own launches would."""


class Capture(Protocol):
    """The recording of a queue's work, other libraries' included."""

    @property
    def kept(self) -> set[object]:
        """What is added here lives for as long as the graph can run."""

    def add(self, step: Step, queue: Queue) -> None: ...

    def end(self, queue: Queue) -> Graph:
        """Only for whoever began it."""


class Program(Protocol):
    """A loaded module, with its own copy of each global. It unloads when it is collected."""

    def kernel(self, info: KernelInfo) -> LoadedKernel: ...

    def global_address(self, info: GlobalInfo) -> int | None:
        """None if the optimiser removed the variable."""


class Backend(Protocol):
    @property
    def name(self) -> str:
        """As users write it. Only the registry interprets it."""

    @property
    def ordinal(self) -> int | None:
        """The number by which CUDA and other libraries know it; None if it is no GPU."""

    @property
    def is_host(self) -> bool:
        """Whether its addresses, in every space, are the host's own."""

    @property
    def macros(self) -> tuple[str, ...]:
        """Those that it defines for a module's source."""

    @property
    def checks_by_default(self) -> bool:
        """Whether a module gets memory checks unless it says otherwise."""

    @property
    def description(self) -> str:
        """The hardware, for people."""

    @property
    def arch(self) -> str:
        """What to compile and reflect for, such as "sm_90"."""

    @property
    def multiprocessors(self) -> int: ...

    @property
    def default_queue(self) -> Queue: ...

    @property
    def service_queue(self) -> Queue:
        """For cuferry's own copies. It never waits for a queue that runs users' kernels."""

    def new_queue(self) -> Queue:
        """A queue that does not wait for the default one."""

    def foreign_queue(self, handle: int, owner: object) -> Queue:
        """Another library's stream. One stream gives one queue while it is in use."""

    def gpu_of(self, address: int) -> int | None:
        """The ordinal of the GPU that another library's memory was allocated on.

        None for memory of the host that every GPU can reach. Any other is an ArgumentError.
        """

    def limit(self, which: Limit) -> int: ...

    def set_limit(self, which: Limit, nbytes: int) -> None: ...

    def build_graph(self, steps: Sequence[Step]) -> Graph:
        """One that runs them in turn."""

    def begin_capture(self, queue: Queue) -> Capture | None:
        """None if that queue cannot be captured."""

    def join_capture(self, queue: Queue) -> Capture:
        """The one that is under way on `queue`."""

    def is_capturing(self) -> bool:
        """Whether a capture that it began or joined is under way. `synchronize` then raises."""

    def allocate(
        self,
        nbytes: int,
        memory: Memory,
        parts: Iterable[tuple[int, int, str]],
        *,
        exact: bool = False,
        oversubscribe: bool = False,
        queue: Queue | None = None,
    ) -> Block:
        """Uninitialised memory at a multiple of BLOCK_ALIGNMENT. Only `queue` may still use it.

        `nbytes` is at least 1. An `exact` block is neither rounded up nor pooled. It is compiled,
        as are `release` and `hold`, since Ctrl-C could otherwise lose a block.
        """

    def release(self, block: Block, pending: Sequence[Marker]) -> None:
        """Takes a block back, for reuse after `pending`.

        Destructors call it, so it never blocks, raises or takes a lock.
        """

    def hold(self, owner: object, pending: Sequence[Marker]) -> None:
        """Keeps `owner` alive until `pending` is done. As safe to call as `release`."""

    def write(
        self,
        address: int,
        source: Source,
        memory: Memory,
        meanwhile: Callable[[], object] | None = None,
    ) -> None:
        """Returns when the bytes have arrived. It waits for no queue.

        `meanwhile` is work for while the last of them cross a bus. With no bus it is never called.
        """

    def enqueue_write(self, address: int, source: Source, memory: Memory, queue: Queue) -> None:
        """Writes after the work on `queue`. The source is free on return.

        Up to 512 KiB are left on the queue. For more, it waits for the queue and then the write.
        """

    def read(
        self, address: int, out: NDArray[Any], memory: Memory, pending: Sequence[Marker] = ()
    ) -> None:
        """Fills the contiguous `out`. It waits only for `pending`."""

    def host_buffer(self, nbytes: int) -> NDArray[np.uint8]:
        """Uninitialised bytes that `read` fills quickly."""

    def spare_host_bytes(self) -> int:
        """Of such buffers, those that it keeps for reuse."""

    def is_pinned(self, host: int, nbytes: int) -> bool:
        """Whether `copy` can take these host bytes where they lie. `write` and `read` ask too."""

    def in_kernel_heap(self, address: int) -> bool:
        """Whether it came from `new` or `malloc` in a kernel, as far as that can be told."""

    def zero(self, address: int, nbytes: int, queue: Queue) -> None: ...

    def copy(
        self,
        target: int,
        source: int,
        width: int,
        queue: Queue,
        *,
        count: int = 1,
        target_stride: int = 0,
        source_stride: int = 0,
    ) -> None:
        """Enqueues a copy of `count` runs of `width` bytes. Strides are at least `width`."""

    def mark_spare(self, vectors: int, element_bytes: int, count: int = 1, stride: int = 0) -> None:
        """Tells a checker that the room beyond the size of each of these vectors is unwritten."""

    def mark_written(self, address: int, nbytes: int, like: int = 0) -> None:
        """Tells a checker that the host writes these bytes: all, or those written at `like`."""

    def open_to_host(self, memory: Memory) -> None:
        """Waits for the whole device if the host may not touch `memory` while any kernel runs."""

    def prefetch(self, address: int, nbytes: int, to: Backend | None, queue: Queue) -> None:
        """Migrates managed memory, to the host for None. Does nothing where that is unavailable."""

    def advise(
        self, address: int, nbytes: int, advice: Advice, enable: bool, location: Backend | None
    ) -> None:
        """Sets or clears a hint on managed memory. Does nothing where that is unavailable."""

    def load(self, recipe: Recipe, reflection: Reflection) -> Program: ...

    def synchronize(self) -> None:
        """Waits for all work on the device, other libraries' included."""

    def pooled_bytes(self, memory: Memory) -> int:
        """Released memory that is kept for reuse."""

    def trim(self) -> None:
        """Returns pooled memory to the system."""
