"""Large host buffers, kept for reuse: a fresh page costs more than the bytes that then fill it.

Pages are mapped only when none are spare, so there are never more buffers than were once in use
together. The system may take them back whenever it is short, unless they used only one huge page.
The GIL guards them.
"""

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport SIZE_MAX, int64_t
from libc.string cimport memset
from libcpp cimport bool
from libcpp.vector cimport vector
from posix.mman cimport (
    MADV_FREE, MADV_HUGEPAGE, MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE,
    madvise, mmap, mremap, munmap,
)
from posix.resource cimport RLIMIT_AS, getrlimit, rlimit

from cuferry._host.threads cimport in_shares

import os

cnp.import_array()

cdef extern from "<sys/mman.h>":
    const int MREMAP_MAYMOVE

cdef extern from "cuferry/_host/pages.h" namespace "cuferry":
    cdef struct Pages:
        char* data
        size_t bytes

    cdef struct PageSource:
        bool (*grow)(Pages* pages, size_t nbytes) noexcept
        void (*give_back)(Pages pages, size_t used) noexcept
        void (*clear)(char* data, size_t nbytes) noexcept

cdef enum:
    HUGE_PAGE = 2 << 20
    SMALLEST_RESULT = 4 << 20  # malloc reuses less by itself
    MOST_SPARES = 64
    SPARE_SHARE = 16  # at most one part in so many of the memory is kept

cdef size_t HOST_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

cdef vector[Pages] spares  # the oldest first
cdef size_t kept_bytes = 0
spares.reserve(MOST_SPARES + 1)

cdef PageSource source = PageSource(grow, give_back, clear)
SOURCE = PyCapsule_New(&source, NULL, NULL)


def empty(cnp.npy_intp nbytes):
    """An array of uninitialised bytes."""
    if nbytes < SMALLEST_RESULT:
        return cnp.PyArray_EMPTY(1, &nbytes, cnp.NPY_UINT8, 0)
    cdef PageOwner owner = PageOwner.__new__(PageOwner)
    owner.pages = take_spare(nbytes)
    if not resize(&owner.pages, nbytes):
        raise MemoryError(f"The host has no memory left for {nbytes:,} bytes.")
    array = cnp.PyArray_SimpleNewFromData(1, &nbytes, cnp.NPY_UINT8, owner.pages.data)
    cnp.set_array_base(array, owner)
    return array


def spare_bytes():
    return kept_bytes


def trim():
    keep_at_most(0)


@cython.final
cdef class PageOwner:
    cdef Pages pages

    def __dealloc__(self):
        if self.pages.data:
            give_back(self.pages, self.pages.bytes)


cdef inline size_t whole_pages(size_t nbytes) noexcept:
    return (nbytes + HUGE_PAGE - 1) // HUGE_PAGE * HUGE_PAGE


cdef Pages take_spare(size_t nbytes) noexcept:
    """The smallest that is large enough, else the largest, else none."""
    cdef size_t i, best = 0
    if spares.empty():
        return Pages(NULL, 0)
    for i in range(1, spares.size()):
        if (
            spares[i].bytes >= spares[best].bytes if spares[best].bytes < nbytes
            else nbytes <= spares[i].bytes <= spares[best].bytes
        ):
            best = i
    return remove(best)


cdef Pages remove(size_t index) noexcept:
    global kept_bytes
    cdef Pages pages = spares[index]
    spares.erase(spares.begin() + index)
    kept_bytes -= pages.bytes
    return pages


cdef bool resize(Pages* pages, size_t nbytes) noexcept:
    cdef void* data
    nbytes = whole_pages(nbytes)
    if nbytes == pages.bytes:
        return True
    if pages.data:
        data = mremap(pages.data, pages.bytes, nbytes, MREMAP_MAYMOVE)
    else:
        data = mmap(NULL, nbytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
    if data == MAP_FAILED:
        return keep_at_most(0) and resize(pages, nbytes)
    madvise(data, nbytes, MADV_HUGEPAGE)
    pages[0] = Pages(<char*>data, nbytes)
    return True


cdef bool grow(Pages* pages, size_t nbytes) noexcept:
    """For a table, which does not know how large it will be."""
    cdef Pages grown = pages[0] if pages.data else take_spare(SIZE_MAX)
    if nbytes <= grown.bytes or resize(&grown, nbytes):
        pages[0] = grown
        return True
    if grown.data and not pages.data:
        munmap(grown.data, grown.bytes)
    return False


cdef void give_back(Pages pages, size_t used) noexcept:
    global kept_bytes
    cdef rlimit address_space
    getrlimit(RLIMIT_AS, &address_space)
    cdef size_t most = min(HOST_BYTES, <size_t>address_space.rlim_cur) // SPARE_SHARE
    # Offering one huge page back takes longer than filling it: it interrupts every awake thread.
    used = whole_pages(used) if used > HUGE_PAGE else 0
    if pages.bytes > most or (used and madvise(pages.data, used, MADV_FREE)):
        munmap(pages.data, pages.bytes)
        return
    spares.push_back(pages)
    kept_bytes += pages.bytes
    keep_at_most(most)


cdef bint keep_at_most(size_t nbytes) noexcept:
    """Returns whether it unmapped any."""
    cdef size_t before = kept_bytes
    cdef Pages oldest
    while kept_bytes > nbytes or spares.size() > MOST_SPARES:
        oldest = remove(0)
        munmap(oldest.data, oldest.bytes)
    return kept_bytes < before


cdef void clear(char* data, size_t nbytes) noexcept:
    in_shares(nbytes, HUGE_PAGE // 16, clear_share, data)


cdef void clear_share(void* data, int64_t start, int64_t stop) noexcept nogil:
    memset(<char*>data + start, 0, stop - start)
