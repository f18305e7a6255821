"""The values that the walk packs together: some rows, or one member of each."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from libc.string cimport memcpy
from libcpp cimport bool

from cuferry._host.scan cimport LONGEST_SCAN, SHARE, SHARED_FROM
from cuferry._host.threads cimport Share, copy_workers, in_shares

cnp.import_array()

cdef extern from "cuferry/_packing/cpython/batch.h" namespace "cuferry":
    cdef struct Threads:
        bool (*shares)(int64_t count) noexcept
        void (*run)(int64_t count, Share work, void* context) noexcept

    Threads threads
    const bint kUsesLayout
    Value summarise(PyObject* value)
    void take_all(PyObject** objects, int64_t count, Value* out)
    bint take_members(
        const Value* structs, int64_t count, const Attribute& attribute, name, other_name,
        Value* out, int64_t* unused_keys,
    )
    void release_words "cuferry::release_all"(void* words, int64_t count, int64_t stride)

cdef enum:
    SMALL_BATCH = 128  # it stays in one core's nearest cache from one member to the next
    BATCH_PER_WORKER = 4096  # and this in its second
    LARGE_BATCH_BYTES = 4 << 20


cdef bool threads_share(int64_t count) noexcept:
    return count >= SHARED_FROM and copy_workers() > 1


cdef void run_shares(int64_t count, Share work, void* context) noexcept:
    in_shares(count, SHARE, work, context)


threads = Threads(threads_share, run_shares)
USES_PRIVATE_LAYOUT = kUsesLayout


@cython.final
@cython.freelist(8)
cdef class Batch:
    """It owns its objects, since reading one value may run code that drops another."""

    def __dealloc__(self):
        release_words(self.values, self.size, sizeof(Value))
        PyMem_Free(self.values)

    cdef int reserve(self, int count) except -1:
        """Drops what it holds."""
        release_words(self.values, self.size, sizeof(Value))
        self.size = 0
        if count > self.capacity:
            PyMem_Free(self.values)
            self.values, self.capacity = <Value*>PyMem_Malloc(count * sizeof(Value)), 0
            if not self.values:
                raise MemoryError
            self.capacity = count
        return 0

    cdef int take(self, PyObject** objects, int count) except -1:
        """For a new batch: dropping other objects could run code that frees these."""
        self.reserve(count)
        take_all(objects, count, self.values)
        self.size = count
        return 0

    cdef bint take_members(
        self, const Value* structs, int count, const Attribute* attribute, name, other_name,
        int64_t* unused_keys,
    ) except -1:
        """Returns whether any is left for Python to read: those with no type but a summary."""
        self.reserve(count)
        self.size = count
        return take_members(structs, count, attribute[0], name, other_name, self.values, unused_keys)


cdef int batch_limit(int64_t element_size, int64_t available, bint is_order_fixed) noexcept:
    """How many of the available values to pack together, which affects the order of the walk."""
    if available <= SMALL_BATCH:
        return available
    cdef int64_t workers = LONGEST_SCAN // BATCH_PER_WORKER if is_order_fixed else copy_workers()
    cdef int64_t large = min(
        workers * BATCH_PER_WORKER, <int64_t>LONGEST_SCAN, LARGE_BATCH_BYTES // max(element_size, 1)
    )
    return min(available, large) if workers > 1 and large >= SHARED_FROM else SMALL_BATCH


cdef object object_of(const Value* value):
    cdef double real
    if value.object:
        return <object>value.object
    if value.type == <PyObject*>float:
        memcpy(&real, &value.summary, 8)
        return real
    if value.type == <PyObject*>int:
        return value.summary
    return None if value.summary == NO_SUMMARY else value.summary != 0


cdef void replace(Value* value, replacement) noexcept:
    cdef PyObject* former = value.object
    value[0] = summarise(<PyObject*>replacement)
    Py_XINCREF(value.object)
    Py_XDECREF(former)


cdef void release_all(void* words, int64_t count, int64_t stride) noexcept:
    release_words(words, count, stride)
