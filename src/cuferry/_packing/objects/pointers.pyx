"""The half of the walk that writes pointers, and gives what they lead to a place in a pool."""

cimport numpy as cnp
from cpython.object cimport Py_SIZE, PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from cuferry._packing.plan.arrays cimport count_if_plain, is_plain_number
from cuferry._packing.cpython.batch cimport NO_LENGTH, NONE_TYPE, object_of, part_of
from cuferry._packing.storage.program cimport ColumnProgram
from cuferry._packing.plan.numbers cimport store_run
from cuferry._packing.storage.places cimport EMPTY_POOL, place_in
from cuferry._packing.plan.node cimport ARRAY, AS_STR, BY_ADDRESS, COUNTED, POINTER, SINGLE, SPAN
from cuferry._packing.objects.runs cimport Target, point_to, put_extent, target_in, write_sequences
from cuferry._host.tables cimport import_pages, put_word
from cuferry._packing.objects.worklist cimport IN_COLUMNS

import numpy as np

from cuferry._errors import ArgumentError, ConversionError
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.hierarchies import class_of_value

cnp.import_array()
import_pages()


cdef class PointerPacker:
    def __init__(self, plan, classifier, bint separate):
        self.classifier = classifier
        self.nodes, self.pools, self.keep_alive = plan.nodes, [], []
        self.references, self.worklist = References(self.pools), Worklist(self.pools)
        self.state.resize(len(self.nodes))
        self.recorded = {n.element for n in plan.pointers if separate or n.extent == BY_ADDRESS}
        self.new_pool(plan.root, plan.label, False, False)

    cdef object bad_value(self, reason, Node node, const char* at):
        return BadValue(reason, node, <uint64_t>at + self.shift)

    cdef object to_storage(self, Node node, value, const char* at):
        try:
            if node.kind == POINTER and node.fills_in and node.element.identity:
                return self.classifier.converted_once(node, value)
            return node.logical.to_storage(value)
        except ConversionError as error:
            raise self.bad_value(error.reason, node, at) from None

    # Capacities.

    def set_capacities(self, Node node, cnp.ndarray capacities):
        """The capacity of each instance of a pointer, in the order in which they are met."""
        cdef NodeState* state = &self.state[node.index]
        self.keep_alive.append(capacities)
        if node.extent == COUNTED:
            self.recorded.add(node.element)
        state.capacities = <int64_t*>capacities.data
        state.capacity_stride, state.capacities_left = capacities.strides[0] // 8, capacities.shape[0]
        self.is_order_fixed |= state.capacity_stride != 0
        while node is not None:
            self.state[node.index].has_capacity = True
            node = node.parent

    def has_capacity(self, Node node):
        return self.state[node.index].has_capacity

    def take_capacities(self, Node node, int64_t count):
        """The next `count` capacities of a pointer, or None if it has none."""
        if not self.state[node.index].has_capacity:
            return None
        cdef cnp.ndarray capacities = np.empty(count, np.int64)
        cdef int64_t i
        for i in range(count):
            (<int64_t*>capacities.data)[i] = self.next_capacity(node)
        return capacities

    def capacities_left(self, Node node):
        return self.state[node.index].capacities_left

    cdef int64_t next_capacity(self, Node node) except -1:
        cdef NodeState* state = &self.state[node.index]
        if state.capacities_left == 0:
            raise BadValue(f"capacities: {node.key} needs more entries than were given.")
        state.capacities_left -= 1
        state.capacities += state.capacity_stride
        return state.capacities[-state.capacity_stride]

    # The forms in which values came.

    def note_sequence(self, Node node):
        self.state[node.index].given_sequence = True

    def hints(self):
        """The members whose values came in the less usual form, which download restores."""
        cdef Node node
        cdef NodeState* state
        found = set()
        for node in self.nodes:
            state = &self.state[node.index]
            if node.kind == POINTER and state.given_struct and not state.given_sequence:
                found.add(node.key)
            elif node.kind == ARRAY and node.form == AS_STR and state.given_sequence:
                found.add(node.key)
        return found

    # Pools.

    cdef PyObject* new_pool(self, Node element, str label, bint text, bint records) except NULL:
        if len(self.pools) == EMPTY_POOL:
            raise ArgumentError(f"one upload may have {EMPTY_POOL - 1} kinds of sequence at most.")
        pool = Pool(len(self.pools), element, label, text, records)
        self.pools.append(pool)
        return <PyObject*>pool

    cpdef Pool pool_for(self, Node node, bint text=False):
        return <Pool>pool_of_member(self, node, text)

    cpdef int64_t append(self, Pool pool, sequence, uint64_t owner) except -1:
        """Gives the elements of a sequence, as `containers.as_sequence` returns it, their places."""
        if type(sequence) is list or type(sequence) is tuple:
            return append_list(self, pool, sequence, owner)
        cdef int64_t start = pool.nbytes, count = count_if_plain(pool.element, sequence)
        if count >= 0:
            pool.add_array(sequence, count)
            return count
        count = len(sequence)
        program = ColumnProgram(pool.element, count, place_in(pool.number, start))
        if pool.element.all_tables.size():  # they are written into an image
            program.image_data()
        pool.add_program(program)
        self.worklist.defer(pool, (program, sequence), start, count, IN_COLUMNS, owner)
        return count

    # Pointers. `out` is zeroed beforehand.

    cdef int pack_pointers(self, Node node, Column column) except -1:
        cdef bint is_usual = node.element is not None and not self.state[node.index].has_capacity
        cdef int64_t length
        cdef int done
        while column.count:
            done = pack_run(self, node, column) if is_usual else 0
            if not done:
                done, length = 1, self.pack_pointer(node, object_of(column.values), column.out)
                if column.lengths:
                    column.lengths[0] = length
            column = part_of(column, done, column.count)
        return 0

    cdef int64_t pack_pointer(self, Node node, value, char* out) except -2:
        """Returns the length."""
        cdef Node element = node.element
        cdef NodeState* state = &self.state[node.index]
        cdef int64_t count
        if value is None and node.extent < SPAN:
            return self.pack_sequence(node, (), out) if state.has_capacity else NO_LENGTH
        if element is not None:
            if node.extent != SINGLE and (
                type(value) is list or type(value) is tuple or count_if_plain(element, value) >= 0
            ):
                return self.pack_sequence(node, value, out)
            if (node.is_text and isinstance(value, str)) or (node.takes_bytes and type(value) is bytes):
                return self.pack_sequence(node, value, out)
        try:
            kind, value = self.classifier.classify(node, value)
        except BadValue as error:
            raise self.bad_value(error.reason, node, out) from None
        if kind == "sequence":
            return self.pack_sequence(node, value, out)
        if kind == "struct":
            if state.has_capacity:
                return self.pack_sequence(node, (value,), out)
            state.given_struct = True
            try:
                element, offset = class_of_value(node, value) if node.is_polymorphic else (element, 0)
            except BadValue as error:
                raise self.bad_value(error.reason, node, out) from None
            put_word(out, self.references.refer(value, element, <uint64_t>out + self.shift, offset))
            return 1
        address, count, is_single = value
        if state.has_capacity:
            self.next_capacity(node)  # borrowed memory has the room that it has
        state.given_struct |= is_single
        state.given_sequence |= not is_single
        put_extent(node.extent, out, address if count else place_in(EMPTY_POOL, 0), count, count)
        return count

    cdef int64_t pack_sequence(self, Node node, sequence, char* out) except -2:
        cdef bint is_text = isinstance(sequence, str)
        cdef Pool pool = <Pool>pool_of_member(self, node, is_text)
        cdef int64_t count, start = pool.nbytes
        cdef int64_t room = self.next_capacity(node) if self.state[node.index].has_capacity else 0
        if is_text or type(sequence) is bytes:
            sequence = self.to_storage(node, sequence, out) if is_text else sequence
            count = len(<bytes>sequence)
            add_bytes(pool, sequence, count, is_text or node.terminates_bytes)
        else:
            count = self.append(pool, sequence, <uint64_t>out + self.shift)
            pool.needs_gil |= type(sequence) is cnp.ndarray
        if room > count:
            pool.add_zeros(room - count)
        self.state[node.index].given_sequence = True
        cdef Target target = target_in(pool, node, pool.nbytes > start)
        point_to(&target, start, pool.nbytes, count, max(room, count), out)
        return count


cdef int pack_run(PointerPacker packer, Node node, Column column) except -1:
    """Packs the run of usual values at the start of a column, and returns its length, or 0."""
    cdef NodeState* state = &packer.state[node.index]
    cdef PyObject* kind = column.values.type
    cdef PyObject* pool = state.text_pool if kind == <PyObject*>str else state.pool
    cdef int64_t run, entries = packer.references.entries.size()
    if node.extent < SPAN and (kind == NONE_TYPE or is_choice(node, kind)):
        run = packer.references.refer_all(column, node, packer.shift)
        state.given_struct |= packer.references.entries.size() > entries
        return run
    if not (pool and state.given_sequence):  # the first of its kind is checked in full
        return 0
    if (
        kind == <PyObject*>list
        or (kind == <PyObject*>str and node.extent != BY_ADDRESS)
        or (kind == <PyObject*>cnp.ndarray and is_plain_number(node.element))
    ):
        return write_sequences(node, <Pool>pool, column, packer.worklist, packer.shift)
    return 0


cdef inline bint is_choice(Node pointer, PyObject* cls) noexcept:
    cdef size_t i
    for i in range(pointer.choices.size()):
        if pointer.choices[i].cls == cls:
            return True
    return False


cdef inline PyObject* pool_of_member(PointerPacker packer, Node node, bint text) except NULL:
    cdef NodeState* state = &packer.state[node.index]
    cdef PyObject** pool = &state.text_pool if text else &state.pool
    if not pool[0]:
        pool[0] = packer.new_pool(node.element, node.key, text, node.element in packer.recorded)
    return pool[0]


cdef inline int64_t append_list(PointerPacker packer, Pool pool, sequence, uint64_t owner) except -1:
    cdef int64_t start = pool.nbytes, count = Py_SIZE(sequence)
    if not count:
        return 0
    cdef int64_t offset = pool.add_image(count)
    if is_plain_number(pool.element):  # plain numbers lead nowhere, so they need not wait
        pool.image.grow_to(pool.image_size)
        if count == store_run(
            PySequence_Fast_ITEMS(sequence), count, &pool.element.number,
            pool.image.data() + offset, pool.element.size,
        ):
            return count
    packer.worklist.defer(pool, sequence, start, count, offset, owner)
    return count


cdef inline int add_bytes(Pool pool, const char* data, int64_t count, int64_t zeros) except -1:
    cdef int64_t offset = pool.add_image(count + zeros)
    pool.image.grow_to(pool.image_size)
    if count:  # an empty image has no address
        memcpy(pool.image.data() + offset, data, count)
    return 0
