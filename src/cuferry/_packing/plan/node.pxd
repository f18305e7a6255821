cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint32_t
from libcpp.vector cimport vector

from cuferry._packing.cpython.attributes cimport Attribute
from cuferry._packing.plan.numbers cimport Number


# The ways to lay out bytes. Anything that can be made of these is a logical type instead.
cpdef enum Kind:
    NUMBER, ARRAY, STRUCT, OPTIONAL, POINTER, OPAQUE, VARIANT


# How a pointer's length is known.
cpdef enum Extent:
    BY_ADDRESS  # a raw pointer with no entry in `lengths`
    SINGLE      # always one struct
    COUNTED     # by sibling fields
    SPAN        # by the size after it
    VECTOR      # by the size and capacity after it


cpdef enum Form:
    AS_ARRAY, AS_LIST, AS_STR, AS_BYTES


cdef struct Step:
    char operation  # or 'c' for a constant, 'f' for a field at `value` bytes from the pointer
    int64_t value
    Number number


# A Python class whose instances a pointer takes, their node, and where it points into them.
cdef struct Choice:
    PyObject* cls
    uint32_t node
    int64_t offset


# A word that points to a virtual table.
cdef struct TableWord:
    int64_t word
    vector[int64_t] place  # as an entry of `chosen_pointers`


@cython.final
cdef class Node:
    cdef public Kind kind
    cdef public object layout
    cdef public int64_t size
    cdef public int alignment_bits
    cdef public Py_ssize_t index    # in Plan.nodes
    cdef public str refusal
    cdef public bint has_pointers
    cdef public bint has_code          # pointers to virtual tables or to functions
    cdef public bint is_function
    cdef vector[TableWord] own_tables  # of a struct
    cdef vector[TableWord] all_tables  # of an element, and of all that it holds by value
    cdef bint knows_pointers           # the next three are found when they are first asked for
    cdef vector[int64_t] all_pointers  # the offsets of those outside variants
    # For each of the others: its offset, then the offset and value of each index that selects it.
    cdef vector[vector[int64_t]] chosen_pointers
    cdef vector[vector[int64_t]] pointers_by_struct

    cdef public object logical        # a LogicalType, or None
    cdef public bint converts_uploads, converts_downloads, fills_in, is_text

    # Its place. The root and the elements that pointers lead to have no parent.
    cdef public Node parent
    cdef public int64_t offset
    cdef public str name            # of a member, as Python spells it
    cdef public str c_name
    cdef public str key             # "Struct.member"
    cdef public bint may_be_none    # a length field or a member of a union
    cdef public bint in_union
    cdef Py_ssize_t slot              # where the struct's own class keeps it, with __slots__
    cdef Attribute attribute          # where the class that was last uploaded keeps it

    # Numbers that are stored as they are given, and arrays that hold nothing else, are "dense".
    cdef Number number
    cdef public bint dense
    cdef public bint numeric        # a run of them comes back as one NumPy array
    cdef public tuple shape
    cdef public int rank
    cdef public int64_t leaves
    cdef public object dtype

    cdef public Node element        # of an array, an optional or a pointer
    cdef public int64_t count
    cdef public Form form
    cdef public int64_t fewest        # elements that an array may be given
    cdef public bint takes_bytes
    cdef public bint terminates_bytes  # with a NUL, as it does text

    cdef public tuple members       # or a variant's alternatives
    cdef public int64_t index_offset  # of the byte that says which alternative is held
    cdef public tuple counted       # the members whose extent is COUNTED
    cdef public object python_class
    cdef public object make_blank   # makes an instance, where `object.__new__` would not do
    cdef public bint is_tuple       # a struct or a sequence that comes back as one
    cdef public bint is_dict
    cdef public bint by_position    # it takes a plain tuple with an item for each member
    cdef public bint has_union
    cdef public int identity        # nonzero, and one per struct type, where identity matters
    cdef public bint referenced     # a pointer may lead to a single one of its type

    cdef public Extent extent
    cdef public Node counter        # the sibling that upload sets to the length
    cdef public bint allows_null
    cdef public bint is_polymorphic  # the object's virtual table says which class it leads to
    cdef readonly tuple classes      # the node of each, and the offset of the pointer's own class
    cdef vector[Choice] choices      # those in which that occurs once
    cdef vector[Step] steps

    cdef const vector[int64_t]* pointers(self) except NULL
    cdef const vector[vector[int64_t]]* links(self) except NULL
    cdef int find_pointers(self) except -1
    cdef bint evaluate_length(self, const char* pointer, int64_t* out) noexcept nogil

    cdef inline bint has_length(self, const char* pointer, int64_t length) noexcept nogil:
        """Whether the fields around a counted pointer say `length`, which is negative for null."""
        cdef int64_t expected
        if length < 0 and self.allows_null:
            return True
        return self.evaluate_length(pointer, &expected) and expected == max(0, length)

    cdef inline object stated_length(self, const char* pointer):
        """None if there is no such number."""
        cdef int64_t length
        return length if self.evaluate_length(pointer, &length) else None
