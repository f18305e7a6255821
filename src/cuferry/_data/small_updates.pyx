"""`update` of contiguous numbers from values that need no packing. The write is left pending."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcpy

from cuferry._data.allocations cimport Allocations
from cuferry._host.source cimport HostBytes, guards
from cuferry._packing.plan.node cimport NUMBER, Node
from cuferry._packing.plan.numbers cimport BOOL, store

from cuferry._data import plain

cnp.import_array()

cdef enum:
    MOST_REPEATED_BYTES = 64 << 10  # more are filled sooner on the device


cpdef bint is_private(Allocations arena) except -1:
    """Views and other libraries see any other memory without waiting for pending work."""
    return arena.memory == "device" and not arena.exported and arena.owner is None


def try_update(target, Node node, value):
    """False if it takes the general route, which also explains any mistake."""
    cdef Allocations arena = target.arena
    if not (node.numeric and node.logical is None and is_private(arena) and target.is_contiguous):
        return False
    cdef cnp.ndarray data = None
    if type(value) is cnp.ndarray:
        is_same = value.dtype == node.dtype and value.shape == target.shape + node.shape
        is_same = is_same and node.number.code != BOOL  # whose bytes may be other than 0 and 1
        data = value if is_same and cnp.PyArray_IS_C_CONTIGUOUS(value) else None
    elif type(value) in (int, float) and node.kind == NUMBER:
        data = repeated(value, node, target.count)
    if data is None:
        return False
    source = HostBytes(<uintptr_t>data.data, cnp.PyArray_NBYTES(data), (data, guards(data)))
    plain.write(arena, target.address, source, arena.backend.default_queue)
    return True


cdef cnp.ndarray repeated(number, Node node, int64_t count):
    cdef cnp.npy_intp at, nbytes = count * node.size
    if not 0 < nbytes <= MOST_REPEATED_BYTES:
        return None
    cdef cnp.ndarray data = cnp.PyArray_EMPTY(1, &nbytes, cnp.NPY_UINT8, 0)
    if not store(number, &node.number, data.data):
        return None
    for at in range(1, count):
        memcpy(data.data + at * node.size, data.data, node.size)
    return data
