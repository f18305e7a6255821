"""Builds Python objects from packed memory, with a work list in place of recursion."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_DECREF, Py_INCREF, Py_XDECREF
from cpython.sequence cimport PySequence_Fast_ITEMS
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memchr

from cuferry._packing.cpython.attributes cimport blank_instance, set_attribute
from cuferry._packing.plan.numbers cimport load
from cuferry._packing.plan.node cimport (
    ARRAY, AS_ARRAY, AS_BYTES, AS_LIST, AS_STR, BY_ADDRESS, NUMBER, OPAQUE, OPTIONAL, POINTER,
    STRUCT, VARIANT, Node,
)
from cuferry._packing.reading.reader cimport Reader, Target, Window
from cuferry._host.tables cimport IdentityMap, Table, get_word, import_pages

import gc

from cuferry._errors import ConversionError
from cuferry._packing.plan.errors import BadValue, Run
from cuferry._packing.plan.hierarchies import bad_table
from cuferry._packing.plan.rules import bad_index
from cuferry._schema.logical.variants import Alternative
from cuferry._schema.symbols import symbol_at

cnp.import_array()
import_pages()

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        PyTypeObject* subtype, cnp.dtype descr, int nd, cnp.npy_intp* dims, cnp.npy_intp* strides,
        void* data, int flags, void* obj,
    )

cdef enum:
    SIGNAL_INTERVAL = 0xffff
    MOST_AXES = 64


# A list to be filled, or one struct whose fields are to be set.
cdef struct Job:
    PyObject* container
    PyObject* node
    uint64_t address, owner
    int64_t count  # -1 for one struct
    Py_ssize_t area


def unpack(Reader reader, rows, bint exact=False):
    """The rows as a list. Arrays of numbers in it share the buffers that `reader` fetched.

    `exact` is for rows that will be uploaded again: each variant's value comes with its index.
    """
    cdef Builder builder = Builder(reader)
    builder.exact = exact
    collecting = gc.isenabled()
    gc.disable()  # it would walk the growing result again and again, and find nothing
    try:
        return builder.build(rows)
    except BadValue as bad:
        raise bad.error(lambda place: rows.run_at(place) or builder.run_at(place)) from None
    finally:
        if collecting:
            gc.enable()


def decode_member(Node node, uintptr_t at):
    """The value of a member that holds no pointers, from host memory."""
    return Builder(None).value(node, <char*>at, 0, None)


cdef class Builder:
    cdef Reader reader
    cdef Table[Job] jobs
    cdef IdentityMap identities
    cdef list known  # the structs with an identity, by number
    cdef list unfilled  # the values of logical types that wait for what their storage leads to
    cdef set sound_tables  # the words of other modules that have been checked
    cdef int64_t done, ticks
    cdef bint exact

    def __cinit__(self, Reader reader):
        self.reader, self.known, self.unfilled, self.sound_tables = reader, [], [], set()

    def __dealloc__(self):
        cdef int64_t i
        for i in range(self.jobs.size()):
            Py_DECREF(<object>self.jobs[i].container)

    cdef list build(self, rows):
        cdef list result = [None] * rows.count
        self.fill(
            result, rows.node, <char*><uintptr_t>rows.host, rows.host_stride, rows.address,
            rows.stride, rows.buffer,
        )
        self.finish_jobs()
        self.reader.raise_overflow()
        for node, value, stored, place in self.unfilled:
            try:
                (<Node>node).logical.fill_in(value, stored)
            except ConversionError as error:
                raise BadValue(error.reason, node, place) from None
        return result

    cdef int finish_jobs(self) except -1:
        cdef Node node
        cdef Job job
        cdef Window window
        while self.done < self.jobs.size():
            job = self.jobs[self.done]
            self.done += 1
            node = <Node>job.node
            window = self.reader.window(job.area, job.address, abs(job.count) * node.size)[0]
            at = window.data + (job.address - window.start)
            if job.count < 0:
                self.set_fields(<object>job.container, node, at, job.address, <object>window.owner)
                self.tick()
            else:
                self.fill(
                    <object>job.container, node, at, node.size, job.address, node.size,
                    <object>window.owner,
                )
        return 0

    cdef inline int tick(self) except -1:
        self.ticks += 1
        return PyErr_CheckSignals() if self.ticks & SIGNAL_INTERVAL == 0 else 0

    cdef int fill(
        self, items, Node node, char* at, int64_t host_stride, uint64_t place, int64_t stride,
        buffer,
    ) except -1:
        cdef int64_t i
        for i in range(len(items)):
            put_item(items, i, self.value(node, at + i * host_stride, place + i * stride, buffer))
            self.tick()
        return 0

    cdef int defer(self, container, Node element, Target* target, uint64_t owner) except -1:
        self.jobs.push(Job(
            <PyObject*>container, <PyObject*>element, target.address, owner,
            -1 if target.single else target.count, target.area,
        ))
        Py_INCREF(container)
        return 0

    cdef inline object value(self, Node node, char* at, uint64_t place, buffer):
        """`at` lies in `buffer`, and is a copy of `place`. With no buffer, arrays are copied."""
        stored = self.stored(node, at, place, buffer)
        if not node.converts_downloads:
            return stored
        if node.is_function:
            return function_name(node, stored, place, self.reader.hints)
        value = converted(node, stored, place)
        if node.fills_in:
            self.unfilled.append((node, value, stored, place))
        return value

    cdef object stored(self, Node node, char* at, uint64_t place, buffer):
        if node.kind == NUMBER:
            return load(at, &node.number)
        elif node.kind == POINTER:
            return self.pointee(node, at, place)
        elif node.kind == STRUCT:
            count = len(self.known)
            instance = self.instance(node, place)
            if not (node.identity and place) or len(self.known) > count:
                self.set_fields(instance, node, at, place, buffer)
            return instance
        elif node.kind == OPTIONAL:
            return self.value(node.element, at, place, buffer) if at[node.element.size] else None
        elif node.kind == ARRAY:
            return self.fixed_array(node, at, place, buffer)
        elif node.kind == OPAQUE:
            return None  # a pointer in a union
        elif node.kind == VARIANT:
            return self.alternative(node, at, place, buffer)

    cdef object alternative(self, Node node, char* at, uint64_t place, buffer):
        cdef unsigned char index = at[node.index_offset]
        if index >= len(node.members):
            if node.in_union:  # whose bytes may be another member's
                return None
            raise BadValue(bad_index(node, index), node, place)
        cdef Node held = <Node>node.members[index]
        value = self.value(held, at, place, buffer)
        if self.exact:
            return Alternative(node.layout, index, value)
        if held.kind == NUMBER and (cls := node.logical.number_classes[index]) is not None:
            return cls(value)
        return value

    cdef object fixed_array(self, Node node, char* at, uint64_t place, buffer):
        if node.form == AS_STR and not (self.reader is not None and node.key in self.reader.hints):
            return text(node, at, node.count, place, True)
        if node.form == AS_ARRAY or node.form == AS_STR:
            return numbers(node.element, node.count, at, buffer)
        elif node.form in (AS_LIST, AS_BYTES):
            items = [None] * node.count
            self.fill(items, node.element, at, node.element.size, place, node.element.size, buffer)
            return items

    cdef object instance(self, Node node, uint64_t place):
        """The struct at `place`. If that is new, `known` grows and the caller sets its fields."""
        cdef Py_ssize_t number = len(self.known)
        cdef bint tracked = node.identity and place
        if tracked:
            number = self.identities.number(place >> node.alignment_bits, node.identity, number)
            if number < len(self.known):
                return self.known[number]
        if node.is_tuple:
            instance = tuple.__new__(node.python_class, [None] * len(node.members))
        elif node.make_blank is not None:
            instance = node.make_blank()
        else:
            instance = blank_instance(node.python_class, ())
        if tracked:
            self.known.append(instance)
        return instance

    cdef int set_fields(self, instance, Node node, char* at, uint64_t place, buffer) except -1:
        cdef Node member
        cdef Py_ssize_t index = 0
        if node.own_tables.size():
            self.check_tables(node, at, place)
        for member in node.members:
            item = self.value(
                member, at + member.offset, place and place + member.offset,
                None if member.in_union else buffer,
            )
            if node.is_tuple:
                put_item(instance, index, item)
            elif node.is_dict:
                (<dict>instance)[member.name] = item
            else:
                set_attribute(instance, member.slot, member.name, item)
            index += 1
        return 0

    cdef int check_tables(self, Node node, const char* at, uint64_t place) except -1:
        cdef int64_t offset
        cdef uint64_t word
        cdef size_t i
        for i in range(node.own_tables.size()):
            offset = node.own_tables[i].place[0]
            word = get_word(at + offset)
            if word == <uint64_t>node.own_tables[i].word or (node, offset, word) in self.sound_tables:
                continue
            if (found := symbol_at(word, self.reader.hints)) != (node.layout.name, offset):
                raise BadValue(bad_table("the object", f"`{node.layout.name}`", word, found), node, place)
            self.sound_tables.add((node, offset, word))
        return 0

    cdef object pointee(self, Node node, char* at, uint64_t place):
        cdef Target target
        cdef Window* window
        if not self.reader.follow(node, at, place, &target):
            return None
        cdef Node element = <Node>target.element
        if target.single and element.converts_downloads:  # it has no instance to fill later
            window = self.reader.window(target.area, target.address, element.size)
            at = window.data + (target.address - window.start)
            return self.value(element, at, target.address, <object>window.owner)
        if target.single:
            count = len(self.known)
            instance = self.instance(element, target.address)
            if len(self.known) > count:
                self.defer(instance, element, &target, place)
            return instance
        if node.form == AS_LIST and not target.text:
            items = [None] * target.count
            if node.is_tuple:
                items = tuple(items)
            if target.count:
                self.defer(items, element, &target, place)
            return items
        buffer = None
        if target.count:
            window = self.reader.window(target.area, target.address, target.count * element.size)
            at, buffer = window.data + (target.address - window.start), <object>window.owner
        if target.text:
            return text(node, at, target.count, place, node.extent == BY_ADDRESS)
        if node.form == AS_BYTES:
            return at[:target.count]
        return numbers(element, target.count, at, buffer)

    def run_at(self, uint64_t place):
        """The earliest job that holds `place`, whose owner is therefore in an earlier one."""
        cdef Job* job
        cdef Node node
        cdef int64_t i
        for i in range(self.jobs.size()):
            job = &self.jobs[i]
            node = <Node>job.node
            if job.address <= place < job.address + abs(job.count) * node.size:
                return Run(job.address, node, node.size, job.count >= 0, job.owner)


cdef inline void put_item(items, Py_ssize_t index, item) noexcept:
    """Into a list, or a tuple that only the builder has seen."""
    cdef PyObject** cell = PySequence_Fast_ITEMS(items) + index
    Py_XDECREF(cell[0])
    Py_INCREF(item)
    cell[0] = <PyObject*>item


cdef object text(Node node, const char* at, int64_t count, uint64_t place, bint ends_at_nul):
    cdef const char* end = <const char*>memchr(at, 0, count) if ends_at_nul else NULL
    if end:
        count = end - at
    try:
        return PyUnicode_DecodeUTF8(at, count, NULL)
    except UnicodeDecodeError:
        return converted(node, at[:count], place) if node.is_text else at[:count]


cdef object converted(Node node, stored, uint64_t place):
    try:
        return node.logical.from_storage(stored)
    except ConversionError as error:
        raise BadValue(error.reason, node, place) from None


cdef object function_name(Node node, word, uint64_t place, hints):
    try:
        return node.logical.from_storage(word, hints)
    except ConversionError as error:
        raise BadValue(error.reason, node, place) from None


cdef object numbers(Node element, int64_t count, char* at, buffer):
    cdef cnp.npy_intp[MOST_AXES + 1] shape
    cdef int axis, rank = 1 + len(element.shape)
    shape[0] = count
    for axis in range(1, min(rank, MOST_AXES + 1)):
        shape[axis] = element.shape[axis - 1]
    Py_INCREF(element.dtype)
    cdef cnp.ndarray array = PyArray_NewFromDescr(
        <PyTypeObject*>cnp.ndarray, <cnp.dtype>element.dtype, rank, shape, NULL,
        at if count else NULL, cnp.NPY_ARRAY_WRITEABLE if count else 0, NULL,
    )
    if not count:
        return array
    if buffer is None:
        return array.copy()
    cnp.set_array_base(array, buffer)
    return array
