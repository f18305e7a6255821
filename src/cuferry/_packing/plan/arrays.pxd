# Which NumPy arrays the compiled loops read as they are.

cimport numpy as cnp
from libc.stdint cimport int64_t

from cuferry._packing.plan.node cimport ARRAY, AS_STR, NUMBER, Node
from cuferry._packing.plan.numbers cimport NO_CODE, code_of_dtype


cdef inline bint is_plain_number(Node node) noexcept nogil:
    return node.kind == NUMBER and node.dense


cdef inline int64_t count_if_plain(Node element, value) except -2:
    """How many elements an array holds if a pool can take it as it is, else -1."""
    if type(value) is not cnp.ndarray or not element.dense:
        return -1
    cdef int axis, rank = cnp.PyArray_NDIM(<cnp.ndarray>value), inner = element.rank
    if rank <= inner or not cnp.PyArray_ISNOTSWAPPED(<cnp.ndarray>value):
        return -1
    if cnp.PyArray_TYPE(<cnp.ndarray>value) > cnp.NPY_DOUBLE:
        if code_of_dtype((<cnp.ndarray>value).descr) == NO_CODE:
            return -1
    if rank == 1:
        return cnp.PyArray_DIM(<cnp.ndarray>value, 0)
    if not cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray>value):
        return -1
    if element.kind == ARRAY and element.form == AS_STR:
        return -1
    for axis in range(inner):
        if cnp.PyArray_DIM(<cnp.ndarray>value, rank - inner + axis) != element.shape[axis]:
            return -1
    return cnp.PyArray_SIZE(<cnp.ndarray>value) // element.leaves
