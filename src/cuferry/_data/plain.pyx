"""The short ways to and from elements that hold no pointers: no packer, and no waiting.

It is compiled because loops call these at every step.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport getenv
from libc.string cimport memcpy

from cuferry._data.allocations cimport Allocations
from cuferry._data.ordering cimport WRITE, Work
from cuferry._host.source cimport HostBytes, guards
from cuferry._packing.plan.node cimport NUMBER, Node
from cuferry._packing.plan.numbers cimport BOOL, store

import numpy as np

from cuferry._backends import registry
from cuferry._data.arena import Arena
from cuferry._data.selection import Selection, packed_strides
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.plan.errors import rows_label
from cuferry._packing.storage.regions import Contents, Region
from cuferry._schema.annotations import layout_of
from cuferry._schema.layouts import Struct
from cuferry._schema.limits import MOST_ELEMENTS

cnp.import_array()

cdef enum:
    MOST_REPEATED_BYTES = 64 << 10  # more are filled sooner on the device
    MOST_TYPES = 64

cdef object SETTING = registry.SETTING.encode()
cdef tuple last_default = (None, None)
# By the id of a layout and of a dtype, since hashing one takes longer than all the rest.
cdef dict types = {}, layouts = {}


@cython.final
cdef class Type:
    cdef object layout, size, label
    cdef Node node


cdef Type type_of(layout):
    cdef Type found = types.get(id(layout))
    if found is None:
        found = Type.__new__(Type)
        found.layout, found.size, found.label = layout, layout.size, rows_label(layout)
        found.node = plan_for(layout).root
        if len(types) >= MOST_TYPES:
            types.clear()
        types[id(layout)] = found
    return found


cpdef known_layout(dtype):
    cdef tuple known = layouts.get(id(dtype))
    if known is None:
        known = dtype, layout_of(dtype)
        if len(layouts) >= MOST_TYPES:
            layouts.clear()
        if not (isinstance(dtype, np.dtype) and dtype.names):  # which NumPy lets be changed
            layouts[id(dtype)] = known
    return known[1]


cpdef default_backend():
    """`registry.default()`, whose look at `os.environ` takes as long as a launch."""
    global last_default
    cdef const char* text = getenv(SETTING)
    cdef bytes setting = text if text else b""
    if setting != last_default[0]:
        last_default = setting, registry.default()
    return last_default[1]


@cython.final
cdef class Description:
    cdef object address, nbytes
    cdef Type element

    def __call__(self):
        layout = self.element.layout
        contents = Contents([Region(self.address, self.nbytes, layout, self.element.label)])
        if not isinstance(layout, Struct):
            # A pointer with no length that a kernel sets to its start then gives the whole of it.
            contents.sequences = np.array([[self.address, self.nbytes]], np.int64)
        return contents


cdef count_of(tuple shape):
    count = 1
    for extent in shape:
        count *= extent
    return count


cpdef allocate(backend, memory, layout, tuple shape, queue=None, bint oversubscribe=False):
    """Uninitialised elements. Work on `queue` may be pending on them, so fill them on that."""
    cdef Type element = type_of(layout)
    cdef Allocations arena = Arena(backend, memory)
    cdef Description rows = Description.__new__(Description)
    rows.element, rows.nbytes = element, count_of(shape) * element.size
    parts = ((0, rows.nbytes, element.label),)
    rows.address = arena.allocate(rows.nbytes, parts, False, oversubscribe, queue)
    arena.describe = rows
    strides = (element.size,) if len(shape) == 1 else packed_strides(shape, element.size)
    return Selection(arena, layout, rows.address, shape, strides, "", "", True)


cpdef zeros(backend, memory, layout, tuple shape, queue, bint oversubscribe=False):
    """None if the elements hold pointers of any kind. They are cleared on `queue`."""
    cdef Type element = type_of(layout)
    if element.node.has_pointers or element.node.all_tables.size() or not element.size:
        return None
    rows = allocate(backend, memory, layout, shape, queue, oversubscribe)
    cdef Allocations arena = rows.arena
    backend.zero(rows.address, count_of(shape) * element.size, queue)
    arena.written = queue.mark()  # no other thread knows it yet, so there is nothing to order
    arena.row_writes += 1
    return rows


def usual_zeros(count, dtype):
    """`zeros` with all the defaults. None also if `count` is not simply that."""
    if type(count) is not int or not 0 <= count < MOST_ELEMENTS:
        return None
    backend = default_backend()
    return zeros(backend, "device", known_layout(dtype), (count,), backend.default_queue)


cpdef write(Allocations arena, address, source, queue):
    """Writes after the arena's pending work. A small write is left on `queue`."""
    cdef Work work = Work.__new__(Work)
    work.use(arena, WRITE)
    work.run(queue, arena.backend.enqueue_write, (address, source, arena.memory, queue))


cdef bint is_contiguous(selection, Type element) except -1:
    cdef tuple strides = selection.strides
    return not strides or (len(strides) == 1 and strides[0] == element.size) or selection.is_contiguous


def try_download(source, out=None):
    """Contiguous numbers as a NumPy array, which is `out` if that is given and fits. Else None."""
    cdef Type element = type_of(source.layout)
    cdef Node node = element.node
    cdef Allocations arena = source.arena
    if not node.numeric or source.origin is not None or not is_contiguous(source, element):
        return None
    cdef tuple shape = source.shape
    if arena.memory != "device":
        return None
    if out is None:
        data = arena.backend.host_buffer(count_of(shape) * element.size)
        arena.read_into(source.address, data)
        return np.ndarray(shape + node.shape, node.dtype, data)
    if arena.exported or not (is_like(out, node, shape) and cnp.PyArray_ISWRITEABLE(out)):
        return None
    fill(arena, source.address, out)
    return out


cpdef fill(Allocations arena, address, out):
    """Reads into a user's array, which no thread can resize meanwhile."""
    held = guards(out)
    arena.read_into(address, out)
    del held


cdef bint is_like(value, Node node, tuple shape) except -1:
    """Whether it is a NumPy array with just the bytes of such elements."""
    return (
        type(value) is cnp.ndarray and cnp.PyArray_IS_C_CONTIGUOUS(value)
        and value.dtype == node.dtype and value.shape == shape + node.shape
    )


cpdef bint is_private(Allocations arena) except -1:
    """Views and other libraries see any other memory without waiting for pending work."""
    return arena.memory == "device" and not arena.exported and arena.owner is None


def try_update(target, value):
    """Writes one number or a like NumPy array. False leaves the rest, and mistakes, to `update`."""
    cdef Allocations arena = target.arena
    if not is_private(arena):
        return False
    cdef Type element = type_of(target.layout)
    cdef Node node = element.node
    if not node.numeric or node.logical is not None or not is_contiguous(target, element):
        return False
    cdef cnp.ndarray data = None
    if is_like(value, node, target.shape):
        data = value if node.number.code != BOOL else None  # whose bytes may be other than 0 and 1
    elif type(value) in (int, float) and node.kind == NUMBER:
        data = repeated(value, node, count_of(target.shape))
    if data is None:
        return False
    source = HostBytes(<uintptr_t>data.data, cnp.PyArray_NBYTES(data), (data, guards(data)))
    write(arena, target.address, source, arena.backend.default_queue)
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
