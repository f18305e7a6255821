"""The walk over Python objects. It writes structs as it goes, and only notes where arrays are.

It packs a batch of values one member at a time, so that the type is consulted once a batch and
cache misses overlap. It recurses as deep as a type embeds; whatever a pointer leads to waits.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport Py_SIZE, PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from cuferry._packing.plan.arrays cimport count_if_plain, is_plain_number
from cuferry._packing.cpython.batch cimport (
    NO_LENGTH, NONE_TYPE, Batch, Column, batch_limit, object_of, part_of, replace,
)
from cuferry._packing.storage.program cimport ColumnProgram
from cuferry._packing.objects.frontier cimport Frontier
from cuferry._packing.objects.members cimport MemberReader, Structs
from cuferry._packing.plan.numbers cimport (
    Code, code_of_dtype, convert, read_as, size_of, store, store_run,
)
from cuferry._packing.storage.places cimport EMPTY_POOL, offset_of, place_in, pool_of
from cuferry._packing.plan.node cimport (
    ARRAY, COUNTED, NUMBER, OPAQUE, OPTIONAL, POINTER, STRUCT, VARIANT, Node,
)
from cuferry._packing.objects.pointers cimport NodeState, PointerPacker
from cuferry._packing.storage.pool cimport Pool
from cuferry._packing.objects.runs cimport (
    alike_in_presence, is_left_out, right_lengths, write_counters, write_numbers,
)
from cuferry._host.tables cimport import_pages
from cuferry._packing.objects.worklist cimport IN_COLUMNS

import numpy as np

from cuferry._errors import ConversionError
from cuferry._packing.inputs import containers
from cuferry._packing.plan.errors import BadValue, Run
from cuferry._packing.plan.rules import bad_count, bad_length, bad_number, uncountable
from cuferry._packing.reading.unpack import decode_member

cnp.import_array()
import_pages()

EMPTY_PLACE = place_in(EMPTY_POOL, 0)


@cython.final
cdef class Walker(PointerPacker):
    cdef MemberReader members
    cdef Frontier frontier
    cdef vector[vector[int64_t]] lengths  # by member, for the batch of structs being packed

    def __init__(self, plan, classifier, bint separate, bint is_inferred):
        """`is_inferred` says that the user named no type for the rows."""
        PointerPacker.__init__(self, plan, classifier, separate)
        self.members = MemberReader(len(self.nodes), is_inferred)
        self.frontier = Frontier(self.references, plan)
        self.lengths.resize(len(self.nodes))

    def walk(self, rows, compile_columns):
        """Packs the rows and all that they lead to, and returns their number.

        It calls `compile_columns(program, columns)` for each sequence that comes as columns.
        """
        count = self.append(<Pool>self.pools[0], rows, 0)
        # Values first, so that most objects have their place before a reference asks for one.
        while self.walk_elements(compile_columns) or self.walk_standalone():
            PyErr_CheckSignals()
        return count

    def pack_column(self, ColumnProgram program, Node node, int64_t offset, list column):
        """Walks one column of a program's rows. Returns the length of each, if it is a pointer."""
        cdef char* out = program.image_data() + offset
        cdef int64_t i, size = program.element.size
        cdef cnp.ndarray lengths = np.empty(program.count, np.int64)
        self.shift = program.place - <uint64_t>program.image_data()
        for i in range(program.count if node.may_be_none else 0):
            if column[i] is None:
                raise self.bad_value("a column cannot hold None here. Leave it out.", node, out + i * size)
        self.pack_list(node, column, program.count, out, size, <int64_t*>lengths.data)
        return lengths

    cpdef bytes encode(self, Node node, value):
        scratch = bytearray(node.size)
        self.pack_list(node, (value,), 1, scratch, 0, NULL)
        return bytes(scratch)

    def run_at(self, uint64_t place):
        """The walked sequence or standalone struct that holds `place`, or None."""
        cdef Node element = (<Pool>self.pools[pool_of(place)]).element
        if run := self.worklist.run_at(place):
            return run
        if standalone := self.references.standalone_at(place):
            return Run(standalone[0], element, element.size, False, standalone[1])

    # Batches. These return whether there was one.

    cdef bint walk_elements(self, compile_columns) except -1:
        if not self.worklist.find_work():
            return False
        cdef Batch batch = Batch.__new__(Batch)
        cdef Pool pool = self.worklist.next_batch(batch, self.is_order_fixed)
        if self.worklist.image_offset == IN_COLUMNS:
            compile_columns(*<tuple>batch.values[0].object)
        else:
            self.pack(
                pool.element,
                self.column_in(pool, self.worklist.place, self.worklist.image_offset, batch),
            )
        self.worklist.close_batch()
        return True

    cdef bint walk_standalone(self) except -1:
        cdef Py_ssize_t index = self.frontier.next_node()
        if index < 0:
            return False
        cdef Node node = <Node>self.nodes[index]
        cdef NodeState* state = &self.state[index]
        if not self.frontier.look_up(node, self.is_order_fixed):
            return True
        if not state.standalone_pool:
            state.standalone_pool = self.new_pool(node, f"{node.key} objects", False, False)
        cdef Pool pool = <Pool>state.standalone_pool
        cdef uint64_t place = place_in(pool.number, pool.nbytes)
        cdef Batch batch = Batch.__new__(Batch)
        self.frontier.take(batch, place)
        cdef Column rows = self.column_in(pool, place, pool.add_image(batch.size), batch)
        self.pack_structs(node, rows)
        self.frontier.stack_from(node, rows)
        return True

    cdef Column column_in(self, Pool pool, uint64_t place, int64_t offset, Batch batch) except *:
        if pool.element.refusal:
            raise BadValue(pool.element.refusal, pool.element, place)
        pool.image.grow_to(pool.image_size)
        cdef char* out = pool.image.data() + offset
        self.shift = place - <uint64_t>out
        return Column(batch.values, batch.size, out, pool.element.size, NULL)

    cdef int pack_list(
        self, Node node, sequence, int64_t count, char* out, int64_t stride, int64_t* lengths
    ) except -1:
        """Packs a list or tuple here and now."""
        cdef Batch batch
        cdef Column column
        cdef int64_t done = 0
        if is_plain_number(node) and Py_SIZE(sequence) == count:
            done = store_run(PySequence_Fast_ITEMS(sequence), count, &node.number, out, stride)
        while True:
            if Py_SIZE(sequence) != count:
                raise self.bad_value("the list changed size during the upload.", node, out)
            if done == count:
                return 0
            batch = Batch.__new__(Batch)
            batch.take(
                PySequence_Fast_ITEMS(sequence) + done,
                batch_limit(stride, count - done, self.is_order_fixed),
            )
            column = Column(batch.values, batch.size, out + done * stride, stride, NULL)
            if lengths:
                column.lengths = lengths + done
            self.pack(node, column)
            done += batch.size
            batch = None
            PyErr_CheckSignals()

    # Values.

    cdef int pack(self, Node node, Column column) except -1:
        cdef int i
        for i in range(column.count if node.converts_uploads else 0):
            if column.values[i].object or not node.dense:  # else it is a plain number, or None
                at = column.out + i * column.stride
                replace(column.values + i, self.to_storage(node, object_of(column.values + i), at))
        if node.kind == NUMBER:
            self.pack_numbers(node, column)
        elif node.kind == POINTER:
            self.pack_pointers(node, column)
        elif node.kind == STRUCT:
            self.pack_referenced(node, column) if node.referenced else self.pack_structs(node, column)
        elif node.kind == OPTIONAL:
            self.pack_optionals(node, column)
        elif node.kind == VARIANT:
            self.pack_variants(node, column)
        elif node.kind == ARRAY:
            for i in range(column.count):
                self.pack_array(node, object_of(column.values + i), column.out + i * column.stride)
        elif node.kind == OPAQUE:
            raise self.bad_value(node.refusal, node, column.out)
        return 0

    cdef int pack_numbers(self, Node node, Column column) except -1:
        cdef int done
        while column.count:
            done = 0 if column.values.object else write_numbers(node, column)
            if not (done or store(object_of(column.values), &node.number, column.out)):
                raise self.bad_value(bad_number(node, object_of(column.values)), node, column.out)
            column = part_of(column, done or 1, column.count)
        return 0

    cdef int pack_optionals(self, Node node, Column column) except -1:
        cdef int i, start = 0
        for i in range(column.count + 1):
            if i < column.count and column.values[i].type != NONE_TYPE:
                column.out[i * column.stride + node.element.size] = 1
                continue
            if start < i:
                self.pack(node.element, part_of(column, start, i))
            start = i + 1
        return 0

    cdef int pack_variants(self, Node node, Column column) except -1:
        cdef dict by_class = node.logical.by_class
        cdef int i, index, held = 0, start = 0
        cdef char* out
        for i in range(column.count):
            out = column.out + i * column.stride
            found = by_class.get(<object>column.values[i].type)
            # An int keeps its object only if it is too wide for a `long long`.
            if found is None or (
                column.values[i].type == <PyObject*>int and column.values[i].object != NULL
            ):
                try:
                    found, value = node.logical.choose(object_of(column.values + i))
                except ConversionError as error:
                    raise self.bad_value(error.reason, node, out) from None
                replace(column.values + i, value)
            out[node.index_offset] = index = found
            if index != held and start < i:
                self.pack(<Node>node.members[held], part_of(column, start, i))
                start = i
            held = index
        return self.pack(<Node>node.members[held], part_of(column, start, column.count))

    cdef int pack_array(self, Node node, value, char* out) except -1:
        cdef Node element = node.element
        cdef int64_t count
        cdef bytes text
        if node.is_text and isinstance(value, str):
            text = self.to_storage(node, value, out)
            memcpy(out, <char*>text, len(text))
            return 0
        self.state[node.index].given_sequence = True
        if type(value) is not list and type(value) is not tuple:
            if copy_if_plain(node, value, out):
                return 0
            try:
                value = containers.as_fixed_array(node, value)
            except BadValue as error:
                raise self.bad_value(error.reason, node, out) from None
            if copy_if_plain(node, value, out):
                return 0
            value = list(value)
        count = Py_SIZE(value)
        if not node.fewest <= count <= node.count:
            raise self.bad_value(bad_count(node, count), node, out)
        self.pack_list(element, value, count, out, element.size, NULL)
        if self.state[node.index].has_capacity:
            for count in range(count, node.count):
                self.pack_left_out(element, out + count * element.size)
        return 0

    cdef int64_t pack_left_out(self, Node node, char* out) except -2:
        """It stays zero, except that a pointer with a capacity gets its room. Returns the length."""
        cdef int64_t i
        if not self.state[node.index].has_capacity:
            return NO_LENGTH
        if node.kind == POINTER:
            return self.pack_pointer(node, (), out)
        elif node.kind == STRUCT:
            for member in node.members:
                self.pack_left_out(<Node>member, out + (<Node>member).offset)
        elif node.kind == ARRAY:
            for i in range(node.count):
                self.pack_left_out(node.element, out + i * node.element.size)
        elif node.kind == VARIANT:
            self.pack_left_out(<Node>node.members[0], out)
        elif node.kind in (NUMBER, OPTIONAL, OPAQUE):
            pass
        return NO_LENGTH

    # Structs.

    cdef int pack_referenced(self, Node node, Column column) except -1:
        """A struct that was already packed on its own moves here."""
        cdef int i, start = 0
        cdef uint64_t standalone
        cdef char* packed
        cdef char* out
        for i in range(column.count):
            out = column.out + i * column.stride
            value = object_of(column.values + i)
            standalone = self.references.embed(value, node, <uint64_t>out + self.shift)
            if standalone:
                self.pack_structs(node, part_of(column, start, i))
                start = i + 1
                packed = (<Pool>self.pools[pool_of(standalone)]).image.data() + offset_of(standalone)
                memcpy(out, packed, node.size)
                memset(packed, 0, node.size)
        return self.pack_structs(node, part_of(column, start, column.count))

    cdef int pack_structs(self, Node node, Column column) except -1:
        cdef Structs structs = Structs(
            column.values, column.count, <uint64_t>column.out + self.shift, column.stride, 0
        )
        if not column.count:
            return 0
        cdef Batch items = Batch.__new__(Batch)
        cdef Node member
        cdef int i
        cdef list overlapping = [[] for _ in range(column.count)] if node.has_union else None
        self.members.begin(node, &structs)
        for member in node.members:
            self.members.gather(member, &structs, items)
            for i in range(column.count if member.in_union else 0):
                if not is_left_out(items.values + i, True):
                    overlapping[i].append((member, object_of(items.values + i)))
            self.pack_member(member, Column(
                items.values, column.count, column.out + member.offset, column.stride,
                self.lengths_of(member, column.count),
            ))
        self.members.end(node, &structs)
        for i in range(column.count if node.has_union else 0):
            if len(overlapping[i]) > 1:
                self.settle_union(node, overlapping[i], column.out + i * column.stride)
        return self.settle_lengths(node, column) if node.counted else 0

    cdef int64_t* lengths_of(self, Node member, int count) except? NULL:
        cdef vector[int64_t]* lengths = &self.lengths[member.index]
        if not member.may_be_none and not (member.kind == POINTER and member.extent == COUNTED):
            return NULL
        if lengths.size() < <size_t>count:
            lengths.resize(count)
        return lengths.data()

    cdef int pack_member(self, Node member, Column column) except -1:
        cdef int i, run
        cdef int64_t length
        while column.count:
            run = alike_in_presence(member, column)
            if not is_left_out(column.values, member.may_be_none):
                self.pack(member, part_of(column, 0, run))
            elif self.state[member.index].has_capacity:
                for i in range(run):
                    length = self.pack_left_out(member, column.out + i * column.stride)
                    if column.lengths:
                        column.lengths[i] = length
            column = part_of(column, run, column.count)
        return 0

    cdef int settle_lengths(self, Node node, Column column) except -1:
        """Fills in the length fields that were left out, then checks the others."""
        cdef Node pointer
        cdef int row, unsettled = 0
        cdef char* at
        for pointer in node.counted:
            if pointer.counter is None:
                unsettled = column.count
                continue
            column.lengths = self.lengths[pointer.index].data()
            row = write_counters(pointer, column, self.lengths[pointer.counter.index].data(), &unsettled)
            if row < column.count:
                at = column.out + row * column.stride + pointer.offset
                raise self.bad_value(uncountable(pointer, column.lengths[row]), pointer, at)
        for pointer in node.counted if unsettled else ():
            column.lengths = self.lengths[pointer.index].data()
            row = right_lengths(pointer, column)
            if row < column.count:
                at = column.out + row * column.stride + pointer.offset
                reason = bad_length(pointer, pointer.stated_length(at), column.lengths[row])
                raise self.bad_value(reason, pointer, at)
        return 0

    cdef int settle_union(self, Node node, list given, char* out) except -1:
        """Several members may be set if they agree, as they do in a union that was downloaded."""
        cdef Node member
        wanted = [self.encode(member, item) for member, item in given]
        # Reading a bool or a NaN loses bits, so any of the members may be the one to trust.
        for member, item in given:
            self.pack_list(member, (item,), 1, out + member.offset, 0, NULL)
            found = [decode_member(other, <uint64_t>out + other.offset) for other, _ in given]
            if wanted == [self.encode(other, back) for (other, _), back in zip(given, found)]:
                return 0
        names = " and ".join([f"`{member.name}`" for member, _ in given])
        raise self.bad_value(f"{names} share memory but disagree. Set only one of them.", node, out)


cdef bint copy_if_plain(Node node, value, char* out) except -1:
    """Converts an array into a fixed array at once. On False the slow way gives the reason."""
    cdef int64_t count = count_if_plain(node.element, value)
    if not node.fewest <= count <= node.count:
        return False
    cdef cnp.ndarray array = <cnp.ndarray>value
    cdef Code code = code_of_dtype(array.descr)
    if array.ndim != node.rank:
        return False
    cdef int64_t stride = array.strides[0] if array.ndim == 1 else size_of(code)
    return convert(
        out, size_of(node.number.code), &node.number, array.data, stride,
        read_as(code, &node.number), count * node.element.leaves,
    ) < 0
