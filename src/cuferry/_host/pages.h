// How C++ code reaches the spare pages of pages.pyx. An extension whose tables grow calls
// `import_pages` when it loads.
#pragma once

#include <Python.h>

#include <cstddef>

namespace cuferry {

struct Pages {
    char* data;
    size_t bytes;
};

struct PageSource {
    bool (*grow)(Pages* pages, size_t bytes);  // from none, too; false if there is no memory
    void (*give_back)(Pages pages, size_t used);
    void (*clear)(char* data, size_t bytes);
};

static const PageSource* page_source;

static int import_pages() {
    PyObject* module = PyImport_ImportModule("cuferry._host.pages");
    PyObject* capsule = module ? PyObject_GetAttrString(module, "SOURCE") : nullptr;
    if (capsule) page_source = static_cast<PageSource*>(PyCapsule_GetPointer(capsule, nullptr));
    Py_XDECREF(capsule);
    Py_XDECREF(module);
    return page_source ? 0 : -1;
}

}  // namespace cuferry
