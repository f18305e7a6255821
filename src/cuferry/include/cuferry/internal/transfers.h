// The steps of an upload, an update and a download.
#pragma once

#include "arena.h"
#include "reader.h"

#ifdef CUFERRY_SEPARATE
#define CUFERRY_INLINE
#else
#define CUFERRY_INLINE inline
#endif

namespace cf::internal {

CUFERRY_INLINE Arena::Arena(TypeOf of, const options& given)
    : type(of), options_(given), features_(of()) {}

CUFERRY_INLINE Arena::~Arena() {
    free(base_);
    delete layout_;
}

template <class Action>
void Arena::run(const char* call, Action action) const {
    try {
        CurrentDevice current(device_);
        action();
    } catch (const error& cause) {
        fail("%s: %s", call, cause.what());
    } catch (const std::bad_alloc&) {
        fail("%s: the host is out of memory.", call);
    }
}

CUFERRY_INLINE char* Arena::allocate(size_t size) const {
    void* made = nullptr;
    bool is_managed = options_.memory == memory::managed;
    bool is_pinned = options_.memory == memory::pinned;
    cudaError_t code = is_managed  ? cudaMallocManaged(&made, size)
                       : is_pinned ? cudaMallocHost(&made, size)
                                   : cudaMalloc(&made, size);
    if (code != cudaSuccess) {
        char call[80];
        const char* kind = is_managed ? "Managed" : is_pinned ? "Host" : "";
        std::snprintf(call, sizeof call, "cudaMalloc%s of %zu bytes", kind, size);
        check(code, call);
    }
    return static_cast<char*>(made);
}

// Both wait for the device. A failure stays in cudaGetLastError(), since destructors free.
CUFERRY_INLINE void Arena::free(char* made) const {
    if (made) options_.memory == memory::pinned ? cudaFreeHost(made) : cudaFree(made);
}

[[gnu::cold]] inline void add_tables(Image& image, cudaStream_t stream) {
    Table<TablePointer>& tables = image.layout.tables;
    image.for_each_class([&](const Type& type, const char* object) {
        for (const TablePointer& known : tables) {
            if (known.type == &type) return;
        }
        Type::Dynamic found = type.identify(object);
        if (*found.id != *type.id) {
            fail("An array of `%s` holds a `%s`. Upload pointers to the objects.",
                 name_of(*type.id).c_str(), name_of(*found.id).c_str());
        }
        Context::current().add_tables(type, object, stream, tables);
    });
}

CUFERRY_INLINE void Arena::write(const char* call, const Root& root) {
    if (device_ < 0 && cudaGetDevice(&device_) != cudaSuccess) device_ = 0;  // `run` says why
    run(call, [&] {
        const View& given = root.elements;
        if (!root.slot && !given.data && given.count) {
            fail("The pointer is null, but the count is %zu.", given.count);
        }
        const char* slot = root.slot ? root.slot : reinterpret_cast<const char*>(&given);
        Layout* layout = new Layout;
        char* spare = nullptr;  // after a failure the new memory, and else the old
        AtExit release{[&] { delete layout, free(spare); }};
        Image image(root.link, slot, features_, *layout);
        size_t size = image.layout.bytes, offset = image.layout.root;
        bool moves = !base_ || size > capacity_ || base_ + offset != data;
        if (moves && is_assigned_) {
            fail(
                "The data needs new memory, but a variable on the device points to the old. "
                "Upload and assign it anew.");
        }
        if (features_.classes) add_tables(image, options_.stream);
        if (base_) CUFERRY_CUDA(cudaStreamSynchronize, options_.stream);
        char* start = moves ? spare = allocate(size ? size : 1) : base_;
        image.base = std::uintptr_t(start);
        if (options_.memory != memory::device) {
            image.fill_all(start);
        } else if (size) {
            send(image, start, options_.stream);
        }
        if (moves) spare = base_, base_ = start, capacity_ = size;
        data = base_ + offset, count = layout->count, bytes = size;
        std::swap(layout_, layout);
        is_single_ = root.link.is_single;
    });
}

CUFERRY_INLINE void Arena::read(const Root& root) const {
    run("cf::array::download", [&] {
        if (!root.slot && (root.elements.count != count || (count && !root.elements.data))) {
            size_t room = root.elements.data ? root.elements.count : 0;
            fail("The device has %zu elements, but the host has %zu.", count, room);
        }
        CUFERRY_CUDA(cudaStreamSynchronize, options_.stream);
        DeviceData there(*layout_, base_, options_.memory != memory::device, options_.stream);
        features_.needs_leaves ? there.fetch_all() : there.fetch_structure();
        Upheavals upheavals;
        auto walk = [&](Upheavals* checks) {
            Reader(there, features_, checks, nullptr)
                .read(root.link, root.slot, root.elements.data);
        };
        walk(&upheavals);
        if (features_.pointers && upheavals.seal()) walk(&upheavals);
        walk(nullptr);
    });
}

CUFERRY_INLINE Owner Arena::read_fresh() const {
    std::shared_ptr<Fresh> fresh;
    run("cf::array::download", [&] {
        CUFERRY_CUDA(cudaStreamSynchronize, options_.stream);
        DeviceData there(*layout_, base_, options_.memory != memory::device, options_.stream);
        fresh = std::shared_ptr<Fresh>(new Fresh);
        fresh->has_pointers = features_.pointers;
        bool is_same = type().is_same;
        is_same || features_.pointers ? there.fetch_into(fresh->mirror) : there.fetch_structure();
        fresh->root = is_same ? fresh->mirror.data() + layout_->root : fresh->make(type(), count);
        Link root{Link::sequence, type};
        root.is_single = is_single_;
        Reader(there, features_, nullptr, fresh.get()).read(root, nullptr, fresh->root);
    });
    return Owner(fresh, fresh->root);
}

CUFERRY_INLINE void Arena::read_first(void* out) const {
    run("cf::array::value", [&] {
        if (count != 1) fail("The array has %zu elements, not one.", count);
        size_t size = type().size.device;
        CUFERRY_CUDA(cudaMemcpyAsync, out, data, size, cudaMemcpyDefault, options_.stream);
        CUFERRY_CUDA(cudaStreamSynchronize, options_.stream);
    });
}

CUFERRY_INLINE void Arena::assign(const void* symbol, const void* from, size_t size,
                                  cudaMemcpyKind kind) {
    run("cf::assign", [&] {
        if (from == data && size != count * type().size.device) {
            fail("The variable has room for %zu elements, but the array has %zu.",
                 size / type().size.device, count);
        }
        CUFERRY_CUDA(cudaMemcpyToSymbolAsync, symbol, from, size, 0, kind, options_.stream);
        CUFERRY_CUDA(cudaStreamSynchronize, options_.stream);
        is_assigned_ = true;
    });
}

}  // namespace cf::internal

#undef CUFERRY_CUDA
#undef CUFERRY_INLINE
