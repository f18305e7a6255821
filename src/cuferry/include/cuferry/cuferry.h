// Deep copy for CUDA: a program's own nested, ragged and linked types, to a kernel and back.
//
//     #include "mesh.ferry.h"  // from `cuferry generate mesh.h --type Cell ...`
//
//     cf::array<Cell> there = cf::upload(cells);
//     add_up<<<grid, block>>>(there.data(), there.size());
//     there.download(cells);
//
// It needs C++17, Linux and the CUDA runtime.
#pragma once

#if __cplusplus < 201703L
#error "cuferry needs C++17. Compile with -std=c++17 or later."
#endif

#include "array.h"

namespace cf {

// Copies a range or one object, and all that it reaches. It returns when the data has arrived, and
// throws cf::error. Both forms are static, so objects get the virtual tables of the calling file.
template <class Host>
[[nodiscard]] static array<internal::element_of<Host>> upload(const Host& host,
                                                              const options& given = {}) {
    using T = internal::element_of<Host>;
    if constexpr (std::is_pointer_v<Host>) {
        static_assert(internal::never<Host>,
                      "A pointer does not say how many elements it leads to. Call "
                      "cf::upload(pointer, count), or cf::upload(*pointer) for one.");
        return {};
    } else if constexpr (internal::form_of<T>() == internal::Form::unknown) {
        internal::refuse<T>();
        return {};
    } else {
        return array<T>(internal::root_of(internal::getter<T>, host), given);
    }
}

template <class T>
[[nodiscard]] static array<T> upload(const T* elements, std::size_t count,
                                     const options& given = {}) {
    if constexpr (internal::form_of<T>() == internal::Form::unknown) {
        internal::refuse<T>();
        return {};
    } else {
        return array<T>(internal::root_at(internal::getter<T>, elements, count), given);
    }
}

}  // namespace cf
