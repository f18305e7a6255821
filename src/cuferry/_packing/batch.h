// Takes and drops references to many objects. Each costs cache misses, so threads share the work.
//
// The caller holds the GIL throughout. No Python code runs meanwhile, so the objects stay as they
// are, and nobody else touches their counts.
#pragma once

#include <Python.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "attributes.h"
#include "prefetch.h"
#include "text.h"
#include "value.h"

namespace cuferry {
namespace {

constexpr int64_t kBlock = 64;  // objects whose cache misses overlap

using Share = void (*)(void* context, int64_t start, int64_t stop);

struct Crew {
    bool (*shares)(int64_t count);  // whether threads would share so many objects
    void (*run)(int64_t count, Share work, void* context);
} crew;

// Calls `work(start, count, shared)` for each block.
template <class Work>
void in_blocks(int64_t count, Work work) {
#if defined(Py_GIL_DISABLED) || defined(Py_REF_DEBUG)
    bool shared = false;  // these builds count references in other ways
#else
    bool shared = crew.shares(count);
#endif
    auto blocks = [&](int64_t start, int64_t stop) {
        for (; start < stop; start += kBlock) work(start, std::min(kBlock, stop - start), shared);
    };
    Share share = [](void* context, int64_t start, int64_t stop) {
        (*static_cast<decltype(blocks)*>(context))(start, stop);
    };
    shared ? crew.run(count, share, &blocks) : blocks(0, count);
}

// From Python 3.12, a count whose low half is negative never changes.
inline bool is_mortal(PyObject* object) {
    auto* count = reinterpret_cast<Py_ssize_t*>(object);
    return PY_VERSION_HEX < 0x030c0000 || int32_t(__atomic_load_n(count, __ATOMIC_RELAXED)) >= 0;
}

// Changes the counts of a block, in which some may be null, while other threads do the same.
// Returns a bit for each that would have reached 0, and that is left as it was.
//
// An atomic change waits for all earlier writes, so it has a loop of its own, with its lines ready.
inline uint64_t add_references(PyObject** objects, int64_t count, int change) {
    for (int64_t i = 0; i < count; i++) {
        if (objects[i] && !is_mortal(objects[i])) objects[i] = nullptr;
        if (objects[i]) prefetch_to_write(objects[i]);
    }
    uint64_t last = 0;
    for (int64_t i = 0; i < count; i++) {
        auto* references = reinterpret_cast<Py_ssize_t*>(objects[i]);
        if (!references || __atomic_add_fetch(references, change, __ATOMIC_ACQ_REL)) continue;
        __atomic_sub_fetch(references, change, __ATOMIC_ACQ_REL);
        last |= uint64_t(1) << i;
    }
    return last;
}

inline int64_t length_if_plain(PyArrayObject* array) {
    bool plain = PyArray_NDIM(array) == 1 && PyArray_TYPE(array) <= NPY_DOUBLE &&
                 PyArray_ISNOTSWAPPED(array);
    return plain ? PyArray_DIM(array, 0) : kNoSummary;
}

// It does not own its object yet.
inline Value summarise(PyObject* object) {
    PyTypeObject* type = Py_TYPE(object);
    Value value{nullptr, reinterpret_cast<PyObject*>(type), kNoSummary};
    if (object == Py_None) return value;
    if (read_real(object, &value.summary) || read_integer(object, &value.summary)) return value;
    if (type == &PyArray_Type) {
        value.summary = length_if_plain(reinterpret_cast<PyArrayObject*>(object));
    } else if (type == &PyDict_Type) {
        value.summary = PyDict_GET_SIZE(object);
    } else if (type == &PyList_Type) {
        value.summary = PyList_GET_SIZE(object);
    } else if (type == &PyUnicode_Type) {
        value.summary = utf8_length(object);
    }
    value.object = object;
    return value;
}

// An object, an array's dtype and its shape lie apart, so each is fetched in a pass of its own.
// Where an object is null, its value is left as it is.
inline void take_block(PyObject* const* objects, int64_t count, Value* out, bool shared) {
    for (int64_t i = 0; i < count; i++)
        if (objects[i]) prefetch(objects[i]);
    for (int64_t i = 0; i < count; i++) {
        if (!objects[i] || Py_TYPE(objects[i]) != &PyArray_Type) continue;
        auto* array = reinterpret_cast<PyArrayObject_fields*>(objects[i]);
        prefetch(array->dimensions);
        prefetch(&array->descr);
    }
    PyObject* held[kBlock];
    for (int64_t i = 0; i < count; i++) {
        held[i] = objects[i] ? (out[i] = summarise(objects[i])).object : nullptr;
        if (!shared) Py_XINCREF(held[i]);
    }
    if (shared) add_references(held, count, 1);
}

inline void take_all(PyObject* const* objects, int64_t count, Value* out) {
    in_blocks(count, [=](int64_t start, int64_t count, bool shared) {
        take_block(objects + start, count, out + start, shared);
    });
}

// One member of each struct. Where only Python can tell, it leaves the type null and gives a
// summary of 1; returns whether there is any such. It counts `unused_keys` down for each one used.
inline bool take_members(const Value* structs, int64_t count, const Attribute& attribute,
                         PyObject* name, PyObject* other_name, Value* out, int64_t* unused_keys) {
    std::atomic<bool> undecided{false};
    in_blocks(count, [&](int64_t start, int64_t count, bool shared) {
        PyObject** cells[kBlock];
        PyObject* members[kBlock];
        const Value* block = structs + start;
        for (int64_t i = 0; i < count; i++) prefetch(block[i].object);
        for (int64_t i = 0; i < count; i++)
            if ((cells[i] = cell_of(block[i].object, attribute))) prefetch(cells[i]);
        bool all_decided = true;
        int64_t keys = 0;
        for (int64_t i = 0; i < count; i++) {
            members[i] = cells[i] ? *cells[i] : nullptr;
            if (members[i]) continue;
            bool decided = look_up_key(block[i].object, name, other_name, members[i]);
            out[start + i] = {nullptr, nullptr, !decided};
            all_decided &= decided;
            keys += members[i] != nullptr;
        }
        if (!all_decided) undecided = true;
        if (keys) __atomic_fetch_sub(unused_keys, keys, __ATOMIC_RELAXED);
        take_block(members, count, out + start, shared);
    });
    return undecided;
}

// Drops references that lie `stride` bytes apart. A word with a low bit set is no reference.
inline void release_all(void* words, int64_t count, int64_t stride) {
    auto at = [=](int64_t index) -> PyObject*& {
        return *reinterpret_cast<PyObject**>(static_cast<char*>(words) + index * stride);
    };
    auto is_object = [](PyObject* word) { return word && !(uintptr_t(word) & 3); };
    std::atomic<bool> any_last{false};
    in_blocks(count, [&](int64_t start, int64_t count, bool shared) {
        PyObject* held[kBlock];
        for (int64_t i = 0; i < count; i++) {
            held[i] = is_object(at(start + i)) ? std::exchange(at(start + i), nullptr) : nullptr;
            if (held[i]) prefetch(held[i]);
        }
        for (int64_t i = 0; !shared && i < count; i++) Py_XDECREF(held[i]);
        // Only the caller's thread may free an object.
        uint64_t last = shared ? add_references(held, count, -1) : 0;
        for (int64_t i = 0; last && i < count; i++)
            if (last >> i & 1) at(start + i) = held[i];
        if (last) any_last = true;
    });
    for (int64_t i = 0; any_last && i < count; i++)
        if (is_object(at(i))) Py_DECREF(std::exchange(at(i), nullptr));
}

}  // namespace
}  // namespace cuferry
