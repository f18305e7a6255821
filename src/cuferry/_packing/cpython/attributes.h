// Reads an instance's attributes where they lie, as the interpreter's own specialised code does.
// That is several times faster than getattr, and needs no interpreter, so any thread can do it.
#pragma once

#include <Python.h>
#include <structmember.h>

#include <cstring>

#include "route.h"

namespace cuferry {

struct Attribute {
    PyTypeObject* owner;  // null if it cannot be read directly
    unsigned version;     // of the class, which changes if someone adds a property to it
    Py_ssize_t slot;      // its byte offset, with __slots__; else 0
    Py_ssize_t index;     // among the values that stand in for __dict__
};

// The values of an instance that has them in place of a __dict__ of its own, or null.
inline PyObject** values_of([[maybe_unused]] PyObject* instance) {
#if !CUFERRY_KNOWS_LAYOUT
    return nullptr;
#elif PY_VERSION_HEX >= 0x030d0000
    PyTypeObject* type = Py_TYPE(instance);
    auto* header = reinterpret_cast<unsigned char*>(instance) + type->tp_basicsize;
    bool valid = type->tp_flags & Py_TPFLAGS_INLINE_VALUES && header[3];
    return valid ? reinterpret_cast<PyObject**>(header + 8) : nullptr;
#elif PY_VERSION_HEX >= 0x030c0000
    uintptr_t tagged = reinterpret_cast<uintptr_t*>(instance)[-3];
    return tagged & 1 ? reinterpret_cast<PyObject**>(tagged + 1) : nullptr;
#else
    return reinterpret_cast<PyObject***>(instance)[-4];
#endif
}

inline bool applies_to(const Attribute& attribute, PyObject* instance) {
    return Py_TYPE(instance) == attribute.owner &&
           attribute.owner->tp_version_tag == attribute.version;
}

// Like unpickling, this runs neither __new__ nor __init__.
inline PyObject* blank_instance(PyObject* cls, PyObject* no_arguments) {
    return PyBaseObject_Type.tp_new(reinterpret_cast<PyTypeObject*>(cls), no_arguments, nullptr);
}

// For a blank instance. `slot` is that of its class's Attribute.
inline int set_attribute(PyObject* instance, Py_ssize_t slot, PyObject* name, PyObject* value) {
    if (!slot) return PyObject_GenericSetAttr(instance, name, value);
    *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(instance) + slot) = Py_NewRef(value);
    return 0;
}

// Where the instance keeps the attribute, or null. The cell holds null if it is unset.
inline PyObject** cell_of(PyObject* instance, const Attribute& attribute) {
    if (!applies_to(attribute, instance)) return nullptr;
    if (attribute.slot)
        return reinterpret_cast<PyObject**>(reinterpret_cast<char*>(instance) + attribute.slot);
    PyObject** values = values_of(instance);
    return values ? values + attribute.index : nullptr;
}

inline bool spells(PyObject* ascii, PyObject* name) {
    Py_ssize_t length = PyUnicode_GET_LENGTH(ascii);
    return ascii == name || (length == PyUnicode_GET_LENGTH(name) && PyUnicode_IS_ASCII(name) &&
                             std::memcmp(PyUnicode_DATA(ascii), PyUnicode_DATA(name), length) == 0);
}

// Searches a small dict with ASCII keys, and leaves `found` null if it has neither name. For
// anything else it returns false, since a lookup there may run Python code.
inline bool look_up_key(PyObject* dict, PyObject* name, PyObject* other_name, PyObject*& found) {
    if (!kUsesLayout || !PyDict_CheckExact(dict) || PyDict_GET_SIZE(dict) > 16) return false;
    PyObject *key, *value, *other = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value);) {
        if (!PyUnicode_CheckExact(key) || !PyUnicode_IS_ASCII(key)) return false;
        if (spells(key, name)) {
            found = value;
            return true;
        }
        if (other_name != name && spells(key, other_name)) other = value;
    }
    found = other;
    return true;
}

inline Attribute locate_attribute(PyTypeObject* type, PyObject* name) {
    Attribute found{};
#if CUFERRY_KNOWS_LAYOUT
    if (!kUsesLayout || type->tp_getattro != PyObject_GenericGetAttr || type->tp_finalize)
        return found;
    PyObject* descriptor = _PyType_Lookup(type, name);  // also gives the class a version
    if (descriptor && Py_IS_TYPE(descriptor, &PyMemberDescr_Type)) {
        PyMemberDef* member = reinterpret_cast<PyMemberDescrObject*>(descriptor)->d_member;
        if (member->type != T_OBJECT_EX || !PyType_IsSubtype(type, PyDescr_TYPE(descriptor)))
            return found;
        found.slot = member->offset;
    } else if (descriptor &&
               (Py_TYPE(descriptor)->tp_descr_get || Py_TYPE(descriptor)->tp_descr_set ||
                !PyType_HasFeature(Py_TYPE(descriptor), Py_TPFLAGS_IMMUTABLETYPE))) {
        return found;  // a default whose own class can change may become a descriptor
    } else if (!(type->tp_flags & Py_TPFLAGS_MANAGED_DICT) ||
               type->tp_new != PyBaseObject_Type.tp_new) {
        return found;
    } else {
        // All instances share one order of values, so one that is made for the purpose shows it.
        PyObject* no_arguments = PyTuple_New(0);
        PyObject* probe = blank_instance(reinterpret_cast<PyObject*>(type), no_arguments);
        bool stored = probe && PyObject_GenericSetAttr(probe, name, no_arguments) == 0;
        PyObject** values = stored ? values_of(probe) : nullptr;
        while (values && values[found.index] != no_arguments) found.index++;
        Py_XDECREF(probe);
        Py_DECREF(no_arguments);
        PyErr_Clear();
        if (!values) return Attribute{};
    }
    found.version = type->tp_version_tag;
    found.owner = found.version ? type : nullptr;
#endif
    return found;
}

}  // namespace cuferry
