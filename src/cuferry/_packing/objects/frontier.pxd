cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from cuferry._packing.cpython.batch cimport Batch, Column
from cuferry._packing.plan.node cimport Node
from cuferry._packing.storage.references cimport Entry, References
from cuferry._host.scan cimport Scan
from cuferry._host.tables cimport IdentityMap


# The entries at the top of the stack, while they are looked up.
cdef struct Visit:
    Entry* entries
    const uint32_t* top     # the others lie below it
    uint32_t node, identity
    IdentityMap* identities
    uint32_t* cells
    int64_t* indices        # of each one's cell; or, if it has none yet, its position inverted
    PyObject** objects      # those that are new
    uint64_t place
    int64_t stride


@cython.final
cdef class Frontier:
    cdef References references
    cdef vector[uint32_t] stack  # of entries
    cdef int64_t stacked
    # Where pointers lead to several classes, the stack has one node's entries, and the rest wait.
    cdef vector[vector[uint32_t]] parked  # by node; empty where no pointer does
    cdef vector[uint32_t] parked_nodes
    cdef uint32_t current
    cdef size_t sorted_size               # of the part of the stack that is known to be `current`
    cdef Visit visit
    cdef Scan scan
    cdef vector[int64_t] indices
    cdef vector[PyObject*] objects

    cdef Py_ssize_t next_node(self) except -2
    cdef int park_others(self) except -1
    cdef int look_up(self, Node node, bint is_order_fixed) except -1
    cdef int take(self, Batch batch, uint64_t place) except -1
    cdef int stack_from(self, Node node, Column rows) except -1
