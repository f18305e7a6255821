"""The part of the back end that gives and takes back blocks. See `protocol.Backend`."""

cimport cython

from cuferry._backends.cpu import runtime
from cuferry._backends.cpu.system_memory import free_bytes
from cuferry._errors import OutOfMemoryError

# Linux promises more memory than it has, and kills the process that comes to use it.
cdef object ASK_FIRST_BYTES = 64 << 20
cdef object release = runtime.release  # bound now, since modules are emptied at exit


@cython.final
cdef class Block:
    cdef readonly object address, pending


cdef class Allocator:
    def allocate(self, nbytes, memory, parts, *, exact=False, oversubscribe=False, queue=None):
        cdef Block block = Block.__new__(Block)
        if nbytes < ASK_FIRST_BYTES or nbytes <= (1LL << 56 if oversubscribe else free_bytes()):
            block.address = runtime.allocate(nbytes, memory, parts)
        if block.address:
            return block
        raise OutOfMemoryError(
            f"Cannot allocate {nbytes:,} bytes of {memory} memory on cpu: {free_bytes():,} bytes "
            "are free. Delete arrays that are no longer needed, or work on the data in parts."
        )

    def release(self, Block block not None, pending):
        release(block.address)

    def hold(self, owner, pending):
        pass
