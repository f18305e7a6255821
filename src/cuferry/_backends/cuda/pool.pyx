"""Memory of all three spaces, kept for reuse because the driver is slow to give and to free it.

The GIL guards the pools. No Python code runs while a block changes hands, so Ctrl-C loses none.
"""

cimport cython

from cuferry._backends.cuda.context cimport Context
from cuferry._backends.cuda.deferred cimport Cleanup, Deferred

import os
from collections import OrderedDict, deque
from ctypes import byref, c_size_t, c_uint64

from cuferry._backends.cuda.driver import CU, Failure
from cuferry._backends.protocol import BLOCK_ALIGNMENT
from cuferry._errors import OutOfMemoryError

cdef int ALIGNMENT = BLOCK_ALIGNMENT
DRIVER_PAGE_BYTES = 2 << 20
CACHED_SHARE = 8  # at most one part in so many of a space is kept, since others need memory too
CALLS = {
    "device": ("cuMemAlloc_v2", (), "cuMemFree_v2"),
    "managed": ("cuMemAllocManaged", (CU.MEM_ATTACH_GLOBAL,), "cuMemFree_v2"),
    "pinned": (
        "cuMemHostAlloc",
        (CU.MEMHOSTALLOC_PORTABLE | CU.MEMHOSTALLOC_DEVICEMAP,),
        "cuMemFreeHost",
    ),
}


cpdef size_class(nbytes):
    """Rounds up by at most an eighth, and by no more than the driver itself would."""
    if nbytes <= 2048:
        return (<int>nbytes + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
    step = min(max(1 << nbytes.bit_length() >> 4, BLOCK_ALIGNMENT), DRIVER_PAGE_BYTES)
    return -(-nbytes // step) * step


def host_bytes(pages="SC_PHYS_PAGES"):
    return os.sysconf(pages) * os.sysconf("SC_PAGE_SIZE")


@cython.final
cdef class Block:
    cdef readonly object address, size, pending
    cdef Pool pool
    cdef bint reusable


cdef class Allocator:
    """The part of a back end that gives and takes back blocks. See `protocol.Backend`."""

    cdef readonly dict pools
    cdef Context context
    cdef Deferred deferred

    def __init__(self, Context context, device_bytes):
        self.context, self.deferred = context, context.deferred
        self.pools = {memory: Pool(context, memory, device_bytes) for memory in CALLS}

    def allocate(self, nbytes, memory, parts, *, exact=False, oversubscribe=False, queue=None):
        cdef Pool pool = self.pools[memory]
        cdef Cleanup cleanup
        cdef Block block
        self.context.require_usable()
        size = nbytes if exact else size_class(nbytes)
        if not exact and memory == "device":
            if not pool.surplus and (cleanup := self.deferred.take_only(size)) is not None:
                return cleanup.subject
            cleanup = None if queue is None else self.deferred.take_back(size, queue)
            if cleanup is not None:
                block = cleanup.subject
                block.pending = cleanup.markers[-1]
                return block
        self.deferred.collect()
        block = pool.take(size, exact, oversubscribe)
        if block is None:
            self.trim()
            block = pool.take(size, exact, oversubscribe)
        if block is None:
            raise pool.shortage(nbytes, oversubscribe)
        return block

    def release(self, Block block not None, pending):
        cdef Pool pool = block.pool
        block.pending = None
        key = block.size if block.reusable and pool.memory == "device" else None
        self.deferred.add(pending, pool.recycle, block, key)

    def hold(self, owner, pending):
        self.deferred.add(pending, None, owner)


@cython.final
cdef class Pool:
    """One space's memory. Blocks come back through `recycle` once no work is pending on them."""

    cdef Context context
    cdef str memory
    cdef object capacity, most_cached, cached_bytes
    cdef object by_age  # by address, the oldest first
    cdef dict by_size
    # Freeing waits for the whole device, so it is left to `shed`, which no launch calls.
    cdef object surplus
    cdef set advised

    def __init__(self, Context context, str memory, device_bytes):
        homes = {
            "device": [device_bytes],
            "pinned": [host_bytes()],
            "managed": [device_bytes, host_bytes()],
        }[memory]
        self.context, self.memory = context, memory
        self.capacity, self.most_cached = sum(homes), min(homes) // CACHED_SHARE
        self.by_age, self.by_size, self.cached_bytes = OrderedDict(), {}, 0
        self.surplus, self.advised = deque(), set()

    @property
    def idle_bytes(self):
        return self.cached_bytes + sum([block.size for block in self.surplus.copy()])

    cdef Block take(self, size, bint exact, bint oversubscribe):
        """A cached block, else a new one. None if there is no room."""
        if self.surplus:
            self.shed()
        cdef Block block = None if exact else self.take_cached(size)
        if block is not None:
            return block
        guarded = self.memory == "managed" and not oversubscribe
        if size > self.capacity or (guarded and size > self.free_bytes()):
            return None
        allocate, flags, _ = CALLS[self.memory]
        address = c_uint64()
        if not self.context.call(
            allocate, byref(address), size, *flags, tolerate=Failure.OUT_OF_MEMORY
        ):
            return None
        block = Block.__new__(Block)
        block.address, block.size, block.pool, block.reusable = address.value, size, self, not exact
        return block

    cdef shortage(self, nbytes, bint oversubscribe):
        remedy = "Drop arrays that are no longer needed, or work in smaller batches."
        if self.memory == "managed" and not oversubscribe:
            remedy += " With oversubscribe=True the driver pages managed memory in and out."
        return OutOfMemoryError(
            f"{self.context.name}: asked for {amount(nbytes)} of {self.memory} memory, but "
            f"{amount(self.free_bytes())} are free on the "
            f"{'host' if self.memory == 'pinned' else 'GPU'}. {remedy}"
        )

    def note_advice(self, address):
        """Hints stay with the pages, so the block around `address` must not be handed out again."""
        self.advised.add(address)

    def recycle(self, Block block not None):
        advised = self.advised and self.forget_advice(block)
        if advised or not block.reusable or block.size > self.most_cached:
            self.surplus.append(block)
            return
        self.by_size.setdefault(block.size, {})[block.address] = block
        self.by_age[block.address] = block
        self.cached_bytes += block.size
        self.evict_beyond(self.most_cached)

    def shed(self):
        """Frees the blocks that are not kept."""
        while self.surplus:
            address = self.surplus.popleft().address
            self.context.call(CALLS[self.memory][2], address)

    def trim(self):
        self.evict_beyond(0)
        self.shed()

    cdef Block take_cached(self, size):
        if size not in self.by_size:
            fits = [kept for kept in list(self.by_size) if size < kept <= size + size // 8]
            if not fits:
                return None
            size = min(fits)
        alike = self.by_size.get(size)
        return self.remove(alike.popitem()[1]) if alike else None

    cdef Block remove(self, Block block):
        cdef dict alike = self.by_size[block.size]
        alike.pop(block.address, None)
        if not alike:
            del self.by_size[block.size]
        self.by_age.pop(block.address, None)
        self.cached_bytes -= block.size
        return block

    cdef evict_beyond(self, nbytes):
        while self.cached_bytes > nbytes:
            self.surplus.append(self.remove(self.by_age.popitem(False)[1]))

    cdef bint forget_advice(self, Block block) except -1:
        inside = {at for at in list(self.advised) if 0 <= at - block.address < block.size}
        self.advised -= inside
        return len(inside) > 0

    cdef free_bytes(self):
        if self.memory == "pinned":
            return host_bytes("SC_AVPHYS_PAGES")
        return self.context.get(c_size_t, "cuMemGetInfo_v2", byref(c_size_t()))


cdef str amount(nbytes):
    return f"{nbytes:,} bytes" + (f" ({nbytes / (1 << 30):,.1f} GiB)" if nbytes >> 30 else "")
