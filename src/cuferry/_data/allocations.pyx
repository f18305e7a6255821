"""The blocks that an arena owns, from their allocation to their release.

It is compiled so that Ctrl-C, which Python raises only between bytecodes, can neither lose a block
nor free an owner before its work is done.
"""

from cuferry._data cimport capturing

from collections import deque

from cuferry._packing.storage.regions import Contents

# By memory space, the count and the bytes of the blocks that arenas hold.
cdef dict live = {"device": [0, 0], "managed": [0, 0], "pinned": [0, 0]}
cdef object exported_and_dropped = deque()
cdef object NOTHING = Contents()


def live_blocks(memory):
    return tuple(live[memory])


cdef int count_block(memory, int count, nbytes) except -1:
    cdef list totals = live[memory]
    totals[0] += count
    totals[1] += count * nbytes
    return 0


cdef class Allocations(TrackedMemory):
    """Blocks of its own, or memory that `owner` holds.

    `exported` says that other libraries may use it without our knowing. `cached_rows` has what was
    learnt by reading the rows, each entry with the `row_writes` that it reflects.
    """

    def __init__(self, backend, memory, owner=None):
        self.backend, self.memory, self.owner = backend, memory, owner
        self.blocks, self.cached_rows, self.known = [], {}, NOTHING

    @property
    def contents(self):
        if self.describe is not None:
            describe, contents = self.describe, self.describe()
            if self.describe is describe:  # else another thread was quicker
                self.known, self.describe = contents, None
        return self.known

    @contents.setter
    def contents(self, contents):
        self.known, self.describe = contents, None

    def describe_later(self, describe):
        """`describe()` gives the contents when they are first needed. Often they never are."""
        self.describe = describe

    cpdef allocate(self, nbytes, parts, bint exact=False, bint oversubscribe=False, queue=None):
        """The address of a new block.

        With `queue`, it may be one that work on that queue still uses, which saves polling. That
        work is then pending here, so write on `queue` or wait first.
        """
        capturing.refuse("an allocation", self.backend)
        if exported_and_dropped:
            release_exported()
        if self.written is not None or self.readers:
            queue = None
        nbytes = nbytes or 1
        block = self.backend.allocate(
            nbytes, self.memory, parts, exact=exact, oversubscribe=oversubscribe, queue=queue
        )
        self.blocks.append((block, nbytes))
        count_block(self.memory, 1, nbytes)
        if queue is not None:
            self.written = block.pending
        return block.address

    def __del__(self):
        if self.blocks is None or not (self.blocks or self.owner is not None):
            return
        pending = self.pending()
        if self.owner is not None and pending:
            self.backend.hold(self.owner, pending)
        for block, nbytes in self.blocks:
            count_block(self.memory, -1, nbytes)
            if self.exported:
                exported_and_dropped.append((self.backend, block))
            else:
                self.backend.release(block, pending)
        self.blocks = []


def release_exported():
    """Another library's kernels may still use exported memory, so its reuse waits for them all."""
    cdef list dropped = [], postponed = []
    cdef set waited = set()
    while exported_and_dropped:
        dropped.append(exported_and_dropped.pop())
    try:
        while dropped:
            backend, block = dropped[-1]
            if backend not in waited and backend.is_capturing():
                postponed.append(dropped.pop())
                continue
            if backend not in waited:
                backend.synchronize()
                waited.add(backend)
            backend.release(block, ())
            dropped.pop()
    finally:
        exported_and_dropped.extend(dropped + postponed)
