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
#include "../../include/cuferry/internal/prefetch.h"
#include "shared_counts.h"
#include "text.h"
#include "value.h"

namespace cuferry {
namespace {

using Share = void (*)(void* context, int64_t start, int64_t stop);

struct Threads {
    bool (*shares)(int64_t count);  // whether threads would share so many objects
    void (*run)(int64_t count, Share work, void* context);
} threads;

// Calls `work(start, count, counts)` for each block, with no `counts` if one thread does them all.
// Returns whether any last reference was put back.
template <class Work>
bool in_blocks(int64_t count, Work work) {
    auto blocks = [&](int64_t start, int64_t stop, SharedCounts* counts) {
        for (; start < stop; start += kBlock) work(start, std::min(kBlock, stop - start), counts);
    };
    if (!kUsesLayout || !threads.shares(count)) return blocks(0, count, nullptr), false;
    std::atomic<bool> any_last{false};
    auto share = [&](int64_t start, int64_t stop) {
        SharedCounts counts;
        blocks(start, stop, &counts);
        if (counts.finish()) any_last = true;
    };
    Share call = [](void* context, int64_t start, int64_t stop) {
        (*static_cast<decltype(share)*>(context))(start, stop);
    };
    threads.run(count, call, &share);
    return any_last;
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
    } else if (type == &PyList_Type && kUsesLayout) {  // other threads read what has a length
        value.summary = PyList_GET_SIZE(object);
    } else if (type == &PyUnicode_Type && kUsesLayout) {
        value.summary = utf8_length(object);
    }
    value.object = object;
    return value;
}

// An object, an array's dtype and its shape lie apart, so each is fetched in a pass of its own.
// Where an object is null, its value is left as it is.
inline void take_block(PyObject* const* objects, int64_t count, Value* out, SharedCounts* counts) {
    for (int64_t i = 0; i < count; i++)
        if (objects[i]) prefetch(objects[i]);
    for (int64_t i = 0; i < count; i++) {
        if (!objects[i] || Py_TYPE(objects[i]) != &PyArray_Type) continue;
        auto* array = reinterpret_cast<PyArrayObject_fields*>(objects[i]);
        prefetch(array->dimensions);
        prefetch(&array->descr);
    }
    for (int64_t i = 0; i < count; i++) {
        if (!objects[i]) continue;
        out[i] = summarise(objects[i]);
        if (!out[i].object) continue;
        counts ? counts->add(objects[i], 1, nullptr) : Py_INCREF(objects[i]);
    }
    if (counts) counts->end_block();
}

inline void take_all(PyObject* const* objects, int64_t count, Value* out) {
    in_blocks(count, [=](int64_t start, int64_t count, SharedCounts* counts) {
        take_block(objects + start, count, out + start, counts);
    });
}

// One member of each struct. Where only Python can tell, it leaves the type null and gives a
// summary of 1; returns whether there is any such. It counts `unused_keys` down for each one used.
inline bool take_members(const Value* structs, int64_t count, const Attribute& attribute,
                         PyObject* name, PyObject* other_name, Value* out, int64_t* unused_keys) {
    std::atomic<bool> undecided{false};
    in_blocks(count, [&](int64_t start, int64_t count, SharedCounts* counts) {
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
        take_block(members, count, out + start, counts);
    });
    return undecided;
}

// Drops references that lie `stride` bytes apart. A word with a low bit set is no reference.
inline void release_all(void* words, int64_t count, int64_t stride) {
    auto at = [=](int64_t index) -> PyObject*& {
        return *reinterpret_cast<PyObject**>(static_cast<char*>(words) + index * stride);
    };
    auto is_object = [](PyObject* word) { return word && !(uintptr_t(word) & 3); };
    bool any_last = in_blocks(count, [&](int64_t start, int64_t count, SharedCounts* counts) {
        for (int64_t i = start; i < start + count; i++)
            if (is_object(at(i))) prefetch(at(i));
        for (int64_t i = start; i < start + count; i++) {
            if (!is_object(at(i))) continue;
            PyObject* object = std::exchange(at(i), nullptr);
            counts ? counts->add(object, -1, &at(i)) : Py_DECREF(object);
        }
        if (counts) counts->end_block();
    });
    for (int64_t i = 0; any_last && i < count; i++)
        if (is_object(at(i))) Py_DECREF(std::exchange(at(i), nullptr));
}

}  // namespace
}  // namespace cuferry
