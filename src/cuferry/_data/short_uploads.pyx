"""Uploads that need no packer: plain NumPy arrays, and simple columns of them.

It is compiled because, for a few rows, Python's share would take longer than the transfer.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uintptr_t

from cuferry._data.allocations cimport Allocations
from cuferry._host.source cimport HostBytes, guards
from cuferry._packing.storage.image cimport Image

from cuferry._data.arena import Arena
from cuferry._data.plain import allocate, default_backend, known_layout
from cuferry._data.selection import Selection
from cuferry._packing.columns.simple import simple_image
from cuferry._packing.inputs.columns import Columns, Ragged
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.storage.regions import Contents
from cuferry._schema.layouts import Span
from cuferry._schema.limits import MOST_AXES
from cuferry._schema.scalars import is_stored_as, verbatim_scalar

cnp.import_array()


def usual_upload(value, dtype):
    """`try_upload` with all the defaults."""
    layout = None if dtype is None else known_layout(dtype)
    return try_upload(value, layout, default_backend(), "device", False)


cpdef try_upload(value, layout, backend, memory, bint oversubscribe):
    """The new elements. None leaves the rest, and naming a bad value, to an `Upload`."""
    if type(value) is Columns or type(value) is Ragged:
        if layout is None and (scalar := verbatim_scalar(getattr(value, "values", None))):
            layout = Span(scalar)
        return None if layout is None else send_columns(value, layout, backend, memory, oversubscribe)
    scalar = verbatim_scalar(value)
    if scalar is None or value.ndim > MOST_AXES:
        return None
    if layout is not None and not is_stored_as(layout, scalar):
        return None
    held = value, guards(value)
    source = HostBytes(<uintptr_t>cnp.PyArray_DATA(value), cnp.PyArray_NBYTES(value), held)
    rows = allocate(backend, memory, layout or scalar, value.shape, None, oversubscribe)
    backend.write(rows.address, source, memory)
    return rows


@cython.final
cdef class Description:
    cdef list regions

    def __call__(self):
        return Contents(self.regions)


@cython.final
cdef class Rows:
    """Gives the selection of an image's rows, which is made while their bytes cross the bus."""

    cdef Allocations arena
    cdef Image image
    cdef object layout, count, selection

    def __call__(self):
        cdef Description description
        if self.selection is None:
            description = Description.__new__(Description)
            description.regions, self.arena.describe = self.image.regions(), description
            self.selection = Selection(
                self.arena, self.layout, self.image.start, (self.count,), (self.layout.size,), "",
                "", True,
            )
        return self.selection


cdef send_columns(value, layout, backend, memory, bint oversubscribe):
    found = simple_image(plan_for(layout), value)
    if found is None or (<Image>found[0]).blank_bytes:
        return None
    cdef Image image = found[0]
    cdef Rows rows = Rows.__new__(Rows)
    rows.arena, rows.image, rows.layout, rows.count = Arena(backend, memory), image, layout, found[1]
    address = rows.arena.allocate(image.arena_bytes, image.parts(), False, oversubscribe)
    image.bind(address, address)
    try:
        backend.write(address, image, memory, rows)
    except BadValue:
        return None
    return rows()
