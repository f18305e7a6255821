"""Reads one member at a time from a batch of structs, whatever kind of object each is."""

cimport cython
from cpython.ref cimport PyObject

from cuferry._packing.cpython.batch cimport object_of, replace
from cuferry._packing.cpython.attributes cimport applies_to, locate_attribute
from cuferry._packing.objects.runs cimport alike
from cuferry._packing.storage.places cimport pool_of
from cuferry._host.scan cimport Scan

from collections.abc import Mapping

from cuferry._packing.inputs import containers
from cuferry._packing.objects.classes import check_class
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.rules import bad_count_of_members, not_a_struct, unknown_key

cdef enum:
    WORTH_LOCATING = 16  # instances; finding where a class keeps an attribute costs a few getattrs

cdef object MISSING = object()


cdef object bad_value(reason, Node node, Structs* structs, int index):
    return BadValue(reason, node, structs.place + index * structs.stride)


cdef int name_items(Node node, Structs* structs, int start) except -1:
    """Replaces each plain tuple from `start` on by a dict."""
    cdef tuple items
    cdef dict fields
    cdef int i
    cdef Py_ssize_t position
    for i in range(start, structs.count):
        if structs.values[i].type != <PyObject*>tuple:
            continue
        items, fields = <tuple>structs.values[i].object, {}
        if len(items) != len(node.members):
            raise bad_value(bad_count_of_members(node, len(items)), node, structs, i)
        for position in range(len(items)):
            fields[(<Node>node.members[position]).name] = items[position]
        replace(structs.values + i, fields)
    return 0


@cython.final
cdef class MemberReader:
    """For each batch: `begin`, then `gather` for every member, then `end`."""

    def __cinit__(self, Py_ssize_t nodes, bint is_inferred):
        self.is_inferred = is_inferred
        # For each node, and then for the rows: the last other class that was read by attribute.
        self.duck_types = [None] * (nodes + 1)
        self.checked = set()
        self.read_by_name.resize(nodes)

    cdef int begin(self, Node node, Structs* structs) except -1:
        """Leaves dicts, and objects with the members as attributes."""
        cdef Scan scan
        cdef Value* value
        cdef int i = 0
        cdef bint is_row = node.index == 0 and pool_of(structs.place) == 0
        cdef Py_ssize_t use = len(self.duck_types) - 1 if is_row else node.index
        while i < structs.count:
            value = structs.values + i
            if node.by_position and value.type == <PyObject*>tuple:
                name_items(node, structs, i)
            if value.type not in (
                <PyObject*>node.python_class, <PyObject*>dict, <PyObject*>self.duck_types[use]
            ):
                given = object_of(value)
                try:
                    mapping = containers.as_mapping(node, given)
                    if (use, type(given)) not in self.checked and not isinstance(given, Mapping):
                        check_class(node, given, is_row=is_row, is_inferred=self.is_inferred)
                        self.checked.add((use, type(given)))
                except BadValue as error:
                    raise bad_value(error.reason, node, structs, i) from None
                if mapping is None:
                    self.duck_types[use] = type(<object>value.object)
                else:
                    replace(value, mapping)
            i += alike(&scan, value, structs.count - i, 0)
            structs.unused_keys += scan.totals.total
        return 0

    cdef int gather(self, Node member, Structs* structs, Batch items) except -1:
        cdef PyObject* first = structs.values[0].object
        cdef int i
        if not applies_to(member.attribute, first):
            self.read_by_name[member.index] += structs.count
            if self.read_by_name[member.index] >= WORTH_LOCATING:
                self.read_by_name[member.index] = 0
                member.attribute = locate_attribute(first.ob_type, member.name)
        if items.take_members(
            structs.values, structs.count, &member.attribute, member.name, member.c_name,
            &structs.unused_keys,
        ):
            for i in range(structs.count):
                if not items.values[i].type and items.values[i].summary:
                    self.read_slowly(member, structs, i, items.values + i)
        return 0

    cdef int read_slowly(self, Node member, Structs* structs, int index, Value* out) except -1:
        value = <object>structs.values[index].object
        if type(value) is dict:
            found = (<dict>value).get(member.name, MISSING)
            if found is MISSING and member.name is not member.c_name:
                found = (<dict>value).get(member.c_name, MISSING)
            structs.unused_keys -= found is not MISSING
        else:
            found = getattr(value, member.name, MISSING)
            if found is MISSING and not member.may_be_none:
                reason = not_a_struct(member.parent, value, member)
                raise bad_value(reason, member.parent, structs, index)
        if found is not MISSING:
            replace(out, found)
        return 0

    cdef int end(self, Node node, Structs* structs) except -1:
        cdef int i
        if not structs.unused_keys:
            return 0
        for i in range(structs.count):
            value = <object>structs.values[i].object
            if type(value) is dict and (reason := unknown_key(node, list(value))):
                raise bad_value(reason, node, structs, i)
        raise bad_value("a mapping changed size during the upload.", node, structs, 0)
