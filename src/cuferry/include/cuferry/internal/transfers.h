// The steps of an upload, an update and a download.
#pragma once

#include "arena.h"
#include "checker.h"
#include "fresh.h"

#ifdef CUFERRY_SEPARATE
#define CUFERRY_INLINE
#else
#define CUFERRY_INLINE inline
#endif

namespace cf::internal {

[[gnu::noinline]] CUFERRY_INLINE Arena::Arena(TypeOf of, const options& given)
    : type(of), options_(given), features_(of()) {}

[[gnu::noinline]] CUFERRY_INLINE Arena::~Arena() {
    free(base_);
    delete layout_;
}

[[gnu::noinline]] CUFERRY_INLINE void Arena::run(const char* call, Call<> action) const {
    try {
        CurrentDevice current(device_);
        Readable::forget();
        action();
    } catch (const error& cause) {
        fail("%s: %s", call, cause.what());
    } catch (const std::bad_alloc&) {
        fail("%s: the host is out of memory.", call);
    }
}

[[gnu::noinline]] CUFERRY_INLINE char* Arena::allocate(size_t size) const {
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
[[gnu::noinline]] CUFERRY_INLINE void Arena::free(char* made) const {
    if (made) options_.memory == memory::pinned ? cudaFreeHost(made) : cudaFree(made);
}

CUFERRY_SELDOM inline void add_tables(Image& image, cudaStream_t stream) {
    Table<TablePointer>& tables = image.layout.tables;
    for (const Node& node : image.nodes()) {
        for (const Type::Class& each : node.type->classes) {
            const Type& type = *each.type;
            const TablePointer* known = tables.begin();
            while (known < tables.end() && known->type != &type) known++;
            if (known < tables.end()) continue;
            const char* object = node.host + each.offset.host;
            Type::Dynamic found = type.identify(object);
            if (*found.id != *type.id) {
                fail("An array of `%s` holds a `%s`. Upload pointers to the objects.",
                     Name(*type.id).text, Name(*found.id).text);
            }
            Context::current().add_tables(type, object, stream, tables);
        }
    }
}

CUFERRY_INLINE const General* general_steps() {
    static constexpr General steps{
        &Lengths::value,
        &Walk::measure_object,
        &Walk::adopt_once,
        add_tables,
        &DeviceData::measure_target,
        [](Checker& checker) -> Objects* { return new CheckedObjects(checker); },
        [](Writer& writer) -> Objects* { return new WrittenObjects(writer); }};
    return &steps;
}

CUFERRY_INLINE Features Arena::features_of(const Root& root) const {
    Features features = features_;
    if (root.general) features.general = root.general;
    return features;
}

[[gnu::noinline]] CUFERRY_INLINE void Arena::write(const char* call, const Root& root) {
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
        Image image(root.link, slot, features_of(root), *layout);
        size_t size = image.layout.bytes, offset = image.layout.root;
        bool moves = !base_ || size > capacity_ || base_ + offset != data;
        if (moves && is_assigned_) {
            fail(
                "The data needs new memory, but a variable on the device points to the old. "
                "Upload and assign it anew.");
        }
        if (features_.classes) features_.general->add_tables(image, options_.stream);
        if (base_) CUFERRY_CUDA(cudaStreamSynchronize, options_.stream);
        char* start = moves ? spare = allocate(size ? size : 1) : base_;
        image.base = std::uintptr_t(start);
        if (options_.memory != memory::device) {
            image.fill_all(start);
        } else if (size) {
            send(image, start);
        }
        if (moves) spare = base_, base_ = start, capacity_ = size;
        data = base_ + offset, count = layout->count, bytes = size;
        std::swap(layout_, layout);
        is_single_ = root.link.is_single;
    });
}

CUFERRY_SELDOM inline void read_in_place(DeviceData& there, const Root& root) {
    there.features.needs_leaves ? there.fetch_all() : there.fetch_structure();
    Upheavals upheavals;
    do {
        Checker(there, upheavals).read(root.link, root.slot, root.elements.data);
    } while (!upheavals.is_sealed() && upheavals.seal());
    Writer writer(there);
    if (const General* general = there.features.general)
        writer.objects = general->written_objects(writer);
    writer.read(root.link, root.slot, root.elements.data);
}

[[gnu::noinline]] CUFERRY_INLINE void Arena::read(const Root& root) const {
    run("cf::array::download", [&] {
        if (!root.slot && (root.elements.count != count || (count && !root.elements.data))) {
            size_t room = root.elements.data ? root.elements.count : 0;
            fail("The device has %zu elements, but the host has %zu.", count, room);
        }
        CUFERRY_CUDA(cudaStreamSynchronize, options_.stream);
        DeviceData there(*layout_, features_of(root), base_, options_.memory != memory::device);
        read_in_place(there, root);
    });
}

[[gnu::noinline]] CUFERRY_INLINE void* Arena::read_fresh(Held& owner) const {
    void* elements = nullptr;
    run("cf::array::download", [&] {
        CUFERRY_CUDA(cudaStreamSynchronize, options_.stream);
        DeviceData there(*layout_, features_, base_, options_.memory != memory::device);
        Link root{Link::sequence, type};
        root.is_single = is_single_;
        elements = FreshObjects::copy(there, root, owner);
    });
    return elements;
}

[[gnu::noinline]] CUFERRY_INLINE void Arena::read_first(void* out) const {
    run("cf::array::value", [&] {
        if (count != 1) fail("The array has %zu elements, not one.", count);
        size_t size = type().size.device;
        CUFERRY_CUDA(cudaMemcpyAsync, out, data, size, cudaMemcpyDefault, options_.stream);
        CUFERRY_CUDA(cudaStreamSynchronize, options_.stream);
    });
}

[[gnu::noinline]] CUFERRY_INLINE void Arena::assign(const void* symbol, const void* from,
                                                    size_t size, cudaMemcpyKind kind) {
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
