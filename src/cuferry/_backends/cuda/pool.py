"""Memory of all three spaces, kept for reuse because the driver is slow to give and to free it."""

from __future__ import annotations

import functools
import os
import threading
from collections import OrderedDict, deque
from ctypes import byref, c_size_t, c_uint64
from typing import NamedTuple

from cuferry._backends.cuda.context import Context
from cuferry._backends.cuda.deferred import drain
from cuferry._backends.cuda.driver import CU, Failure
from cuferry._backends.protocol import BLOCK_ALIGNMENT, Memory
from cuferry._errors import OutOfMemoryError

_DRIVER_PAGE_BYTES = 2 << 20
_CACHED_SHARE = 8  # at most one part in so many of a space is kept, since others need memory too
_CALLS: dict[Memory, tuple[str, tuple[int, ...], str]] = {
    "device": ("cuMemAlloc_v2", (), "cuMemFree_v2"),
    "managed": ("cuMemAllocManaged", (CU.MEM_ATTACH_GLOBAL,), "cuMemFree_v2"),
    "pinned": (
        "cuMemHostAlloc",
        (CU.MEMHOSTALLOC_PORTABLE | CU.MEMHOSTALLOC_DEVICEMAP,),
        "cuMemFreeHost",
    ),
}


class Block(NamedTuple):
    address: int
    size: int
    pool: Pool
    reusable: bool


@functools.lru_cache(maxsize=256)
def size_class(nbytes: int) -> int:
    """Rounds up by at most an eighth, and by no more than the driver itself would."""
    step = min(max(1 << nbytes.bit_length() >> 4, BLOCK_ALIGNMENT), _DRIVER_PAGE_BYTES)
    return -(-nbytes // step) * step


def _host_bytes(pages: str) -> int:
    return os.sysconf(pages) * os.sysconf("SC_PAGE_SIZE")


class Pool:
    """One space's memory. Blocks come back through `recycle` once no work is pending on them."""

    def __init__(self, context: Context, memory: Memory, device_bytes: int) -> None:
        host_bytes = _host_bytes("SC_PHYS_PAGES")
        homes = {
            "device": [device_bytes],
            "pinned": [host_bytes],
            "managed": [device_bytes, host_bytes],
        }[memory]
        self._context = context
        self._memory = memory
        self._capacity = sum(homes)
        self._most_cached = min(homes) // _CACHED_SHARE
        self._lock = threading.RLock()
        self._by_age: OrderedDict[int, Block] = OrderedDict()  # by address, the oldest first
        self._by_size: dict[int, dict[int, Block]] = {}
        self._cached_bytes = 0
        # Freeing waits for the whole device, so it is left to `shed`, which no launch calls.
        self._surplus: deque[Block] = deque()
        self._advised: set[int] = set()

    @property
    def idle_bytes(self) -> int:
        return self._cached_bytes + sum(block.size for block in self._surplus.copy())

    def take(self, nbytes: int, exact: bool, oversubscribe: bool) -> Block | None:
        """A cached block, else a new one. None if there is no room."""
        size = nbytes if exact else size_class(nbytes)
        if self._surplus:
            self.shed()
        if not exact and (block := self._take_cached(size)):
            return block
        guarded = self._memory == "managed" and not oversubscribe
        if size > self._capacity or (guarded and size > self._free_bytes()):
            return None
        allocate, flags, _ = _CALLS[self._memory]
        address = c_uint64()
        if not self._context.call(
            allocate, byref(address), size, *flags, tolerate=Failure.OUT_OF_MEMORY
        ):
            return None
        return Block(address.value, size, self, not exact)

    def shortage(self, nbytes: int, oversubscribe: bool) -> OutOfMemoryError:
        remedy = "Drop arrays that are no longer needed, or work in smaller batches."
        if self._memory == "managed" and not oversubscribe:
            remedy += " With oversubscribe=True the driver pages managed memory in and out."
        return OutOfMemoryError(
            f"{self._context.name}: asked for {_amount(nbytes)} of {self._memory} memory, but "
            f"{_amount(self._free_bytes())} are free on the "
            f"{'host' if self._memory == 'pinned' else 'GPU'}. {remedy}"
        )

    def note_advice(self, address: int) -> None:
        """Hints stay with the pages, so the block around `address` must not be handed out again."""
        with self._lock:
            self._advised.add(address)

    def recycle(self, block: Block) -> None:
        with self._lock:
            advised = self._advised and self._forget_advice(block)
            if advised or not block.reusable or block.size > self._most_cached:
                self._surplus.append(block)
                return
            self._by_age[block.address] = block
            self._by_size.setdefault(block.size, {})[block.address] = block
            self._cached_bytes += block.size
            self._evict_beyond(self._most_cached)

    def shed(self) -> None:
        """Frees the blocks that are not kept."""
        for block in drain(self._surplus):
            self._context.call(_CALLS[self._memory][2], block.address)

    def trim(self) -> None:
        with self._lock:
            self._evict_beyond(0)
        self.shed()

    def _take_cached(self, size: int) -> Block | None:
        with self._lock:
            if size not in self._by_size:
                fits = [kept for kept in self._by_size if size < kept <= size + size // 8]
                if not fits:
                    return None
                size = min(fits)
            return self._remove(next(reversed(self._by_size[size])))

    def _remove(self, address: int) -> Block:
        block = self._by_age.pop(address)
        alike = self._by_size[block.size]
        del alike[address]
        if not alike:
            del self._by_size[block.size]
        self._cached_bytes -= block.size
        return block

    def _evict_beyond(self, nbytes: int) -> None:
        while self._cached_bytes > nbytes:
            self._surplus.append(self._remove(next(iter(self._by_age))))

    def _forget_advice(self, block: Block) -> bool:
        inside = {at for at in self._advised if 0 <= at - block.address < block.size}
        self._advised -= inside
        return bool(inside)

    def _free_bytes(self) -> int:
        if self._memory == "pinned":
            return _host_bytes("SC_AVPHYS_PAGES")
        return self._context.get(c_size_t, "cuMemGetInfo_v2", byref(c_size_t()))


def _amount(nbytes: int) -> str:
    return f"{nbytes:,} bytes" + (f" ({nbytes / 2**30:,.1f} GiB)" if nbytes >= 2**30 else "")
