"""The program for the commonest columns, with no call to Python: NumPy arrays, flat or ragged.

It makes what the column compiler would. Anything else is left to that, and so is naming a bad value.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t

from cuferry._host.source cimport guards
from cuferry._packing.plan.arrays cimport count_if_plain, is_plain_number
from cuferry._packing.plan.node cimport (
    AS_STR, BY_ADDRESS, COUNTED, POINTER, SINGLE, SPAN, STRUCT, VECTOR, Node,
)
from cuferry._packing.storage.image cimport Image
from cuferry._packing.storage.places cimport place_in
from cuferry._packing.storage.pool cimport Pool
from cuferry._packing.storage.program cimport ColumnProgram, at, integers

from cuferry._packing.inputs.columns import Columns, Ragged

cnp.import_array()


def simple_image(plan, value):
    """The image of these rows and their number, or None."""
    cdef Node root = plan.root, member
    cdef dict columns = None
    cdef Py_ssize_t used = 0
    if plan.has_bare_pointers or plan.vectors or root.has_union or root.refusal or plan.has_code:
        return None
    if type(value) is Columns and root.kind == STRUCT:
        columns = value.columns
        for member in root.counted:
            if not fills_counter(member, columns):
                return None
    elif not (type(value) is Ragged and root.extent == SPAN):
        return None
    cdef ColumnProgram program = ColumnProgram.__new__(ColumnProgram, root, len(value), place_in(0, 0))
    cdef list pools = [Pool.__new__(Pool, 0, root, plan.label, False, False)]
    if columns is None:
        if not add_ragged(program, root, value, pools):
            return None
    else:
        for member in root.members:
            if (column := columns.get(member.name)) is None:
                continue
            used += 1
            if not (
                add_ragged(program, member, column, pools) if type(column) is Ragged
                else add_numbers(program, member, column)
            ):
                return None
        if used != len(columns):
            return None
    (<Pool>pools[0]).add_program(program)
    return Image(pools, None, root.has_pointers), program.count


cdef bint fills_counter(Node pointer, dict columns) except -1:
    """Whether it has a counter of its own, which was left out."""
    cdef Node other
    if pointer.counter is None or pointer.counter.name in columns:
        return False
    for other in pointer.parent.counted:
        if other is not pointer and other.counter is pointer.counter:
            return False
    return True


cdef bint add_numbers(ColumnProgram program, Node member, column) except -1:
    if not program.count or count_if_plain(member, column) != program.count:
        return False
    if cnp.PyArray_NDIM(column) != 1 + member.rank:
        return False
    program.owners += guards(column)
    rows = column.reshape(program.count, member.leaves)
    while member.element is not None:
        member = member.element
    program.add_numbers(member, offset_in_row(member), None, rows)
    return True


cdef bint add_ragged(ColumnProgram program, Node member, column, list pools) except -1:
    values, offsets = column.values, column.offsets
    if member.kind != POINTER or member.element is None or not is_plain_number(member.element):
        return False
    if member.extent in (BY_ADDRESS, SINGLE, VECTOR):
        return False
    elif member.extent in (COUNTED, SPAN):
        if member.form == AS_STR:
            return False
    if count_if_plain(member.element, values) < 0 or cnp.PyArray_NDIM(values) != 1:
        return False
    if not are_offsets(offsets, program.count):
        return False
    cdef int64_t low = at(integers(offsets), 0), high = at(integers(offsets), program.count)
    if not 0 <= low < high <= len(values):
        return False
    program.owners.append((guards(values), guards(offsets)))
    cdef Pool pool = Pool.__new__(Pool, len(pools), member.element, member.key, False, False)
    pool.add_array(values if high - low == len(values) else values[low:high], high - low)
    pools.append(pool)
    program.add_pointers(member, member.offset, None, offsets, place_in(pool.number, 0), 0)
    if member.extent == SPAN:
        program.add_sizes(member, member.offset + 8, None, offsets, None)
    else:
        program.add_length(member, member.offset, None, offsets, None, True)
    return True


cdef bint are_offsets(offsets, int64_t rows) except -1:
    return (
        type(offsets) is cnp.ndarray and cnp.PyArray_NDIM(offsets) == 1 and len(offsets) == rows + 1
        and cnp.PyArray_ISSIGNED(offsets) and cnp.PyArray_ITEMSIZE(offsets) >= 4
        and cnp.PyArray_IS_C_CONTIGUOUS(offsets) and cnp.PyArray_ISNOTSWAPPED(offsets)
    )


cdef int64_t offset_in_row(Node node) noexcept:
    return node.offset + (offset_in_row(node.parent) if node.parent is not None else 0)
