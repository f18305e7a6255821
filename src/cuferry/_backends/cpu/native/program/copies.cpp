#include "copies.h"

#include "allocation.h"
#include "arrays.h"
#include "host_heap.h"
#include "registration.h"

namespace cuferry::cpu {
namespace {

bool is_empty(cudaExtent extent) { return !extent.width || !extent.height || !extent.depth; }

// From its first byte to its last.
Size span(const Box& box) {
    __uint128_t rows = __uint128_t(box.pitch) * (box.extent.height - 1);
    __uint128_t slices = __uint128_t(box.slice_pitch) * (box.extent.depth - 1);
    return rows >> 64 || slices >> 64
               ? ~Size(0)
               : std::min<__uint128_t>(rows + slices + box.extent.width, ~Size(0));
}

template <class Visit>
void for_each_row(cudaExtent extent, Visit visit) {
    for (Size z = 0; z < extent.depth; z++) {
        for (Size y = 0; y < extent.height; y++) visit(y, z);
    }
}

// One end of a copy or a fill, in the memory that it has been found to lie in.
struct End {
    Box box;
    const char* call;
    bool write;

    enum Place { pageable, pinned, managed, device } place = pageable;
    std::shared_ptr<Written> written;
    Address origin = 0;  // where `written` starts

    Address row(Size y, Size z) const { return box.start + z * box.slice_pitch + y * box.pitch; }

    cudaError_t reject(const std::string& detail, const std::string& remedy,
                       const char* kind = "bad-copy") const {
        if (checking() == Checking::off) return refuse(cudaErrorInvalidValue);
        fail(bad_access(kind, call, action_of(write), box.start, span(box))
                 .text("detail", detail)
                 .text("remedy", remedy));
    }

    cudaError_t inspect() {
        Address address = box.start;
        Size size = span(box);
        if (box.extent.height > 1 && box.pitch < box.extent.width) {
            return reject(
                format(", in rows of %zu bytes with a pitch of %zu", box.extent.width, box.pitch),
                "Give the pitch and the width in bytes; the pitch is at least the width.");
        }
        Range room;
        bool freed = false;
        if (LockedMemory memory; Allocation* allocation = memory->find(address)) {
            Space space = allocation->space;
            freed = allocation->freed;
            if (space != Space::registered || allocation->bytes.holds(address, size)) {
                room = allocation->bytes;
                place = is_managed(space) ? managed : is_pinned(space) ? pinned : device;
                written = allocation->written, origin = room.start;
            }
        }
        if (freed) return reject("", "", "use-after-free");
        if (!room.start && checking() != Checking::off && symbol_behind(address)) {
            fail(bad_access("device-symbol-on-host", "", "names", address, 0));
        }
        if (!room.start) room = HostHeap::range_around(address);
        bool is_known = room.start;
        if (!is_known && (address < null_page || !is_mapped(address))) {
            return reject("", "Allocate the memory before the call, and check that it worked.");
        }
        if (!is_known) room = {address, ~address};
        if (room.holds(address, size) && (is_known || is_mapped(address + size - 1)))
            return cudaSuccess;
        bool bounded = room.holds(address) && room.end() != ~Address(0);
        return reject(bounded ? format(", where only %zu fit", room.end() - address) : "",
                      "Give a count in bytes that both ends have room for.");
    }

    void add_touches(std::vector<Touch>& touches) const {
        Use use = write ? Use::write : Use::read;
        for_each_row(box.extent, [&](Size y, Size z) {
            bool follows = (y || z) && touches.back().bytes.end() == row(y, z);
            if (!follows) touches.push_back({{row(y, z), 0}, use});
            touches.back().bytes.size += box.extent.width;
        });
    }
};

char* bytes_at(Address address) { return reinterpret_cast<char*>(address); }

void check_direction(const End& target, const End& source, cudaMemcpyKind kind) {
    if (kind == cudaMemcpyDefault || checking() == Checking::off) return;
    constexpr const char* names[] = {"HostToHost", "HostToDevice", "DeviceToHost",
                                     "DeviceToDevice"};
    int right = 0;
    const End* wrong = nullptr;
    for (auto [end, bit] : {std::pair(&source, 2), std::pair(&target, 1)}) {
        bool either = end->place == End::managed || end->place == End::pinned;
        right |= (either ? kind : end->place == End::device ? bit : 0) & bit;
        if ((right ^ kind) & bit) wrong = end;
    }
    if (!wrong) return;
    wrong->reject(format(", but the direction is cudaMemcpy%s", names[kind]),
                  format("These pointers need cudaMemcpy%s. If that is not what was meant, check "
                         "each pointer: the target comes first.",
                         names[right]));
}

// By "API synchronization behavior" in CUDA's documents.
Progress progress_of(Call call, const End& target, const End& source, cudaMemcpyKind kind) {
    if (call == Call::synchronous) {
        auto on_device = [&](const End& end) {
            return end.place == End::device ||
                   (end.place == End::managed && kind == cudaMemcpyDeviceToDevice);
        };
        return on_device(target) && on_device(source) ? Progress::enqueued : Progress::finished;
    }
    auto [nearer, farther] = std::minmax(target.place, source.place);
    return nearer != End::pageable  ? Progress::enqueued
           : farther <= End::pinned ? Progress::finished
                                    : Progress::done;
}

void follow_written(const End& target, Address to, const End& source, Address from, Size size) {
    const Written* known = source.written.get();
    bool overlaps = to - from < size || from - to < size;
    // What code that is not instrumented has written shows only by not being zero.
    bool is_unsure = known && known->host_may_write && !known->all(from - source.origin, size) &&
                     (*bytes_at(from) || std::memcmp(bytes_at(from), bytes_at(from) + 1, size - 1));
    target.written->copy(to - target.origin, overlaps || is_unsure ? nullptr : known,
                         from - source.origin, size);
}

Effects copy(const End& target, const End& source) {
    Size width = target.box.extent.width;
    for_each_row(target.box.extent, [&](Size y, Size z) {
        Address to = target.row(y, z), from = source.row(y, z);
        if (target.written) follow_written(target, to, source, from, width);
        std::memmove(bytes_at(to), bytes_at(from), width);
    });
    Effects effects;
    // CUDA takes a pageable source before the call returns.
    if (source.place != End::pageable) source.add_touches(effects.touches);
    target.add_touches(effects.touches);
    return effects;
}

Effects fill(const End& target, unsigned value, Size element) {
    Size width = target.box.extent.width;
    for_each_row(target.box.extent, [&](Size y, Size z) {
        char* row = bytes_at(target.row(y, z));
        if (element == 1) std::memset(row, value, width);
        for (Size at = 0; element > 1 && at < width; at += element)
            std::memcpy(row + at, &value, element);
        if (target.written) target.written->mark(address_of(row) - target.origin, width);
    });
    Effects effects;
    return target.add_touches(effects.touches), effects;
}

// With `at.x` and the width in bytes.
Box box_in(const cudaPitchedPtr& all, cudaPos at, cudaExtent extent) {
    Size slice = all.pitch * all.ysize;
    return {address_of(all.ptr) + at.z * slice + at.y * all.pitch + at.x, all.pitch, slice, extent};
}

}  // namespace

cudaError_t Copy::prepare(const cudaMemcpy3DParms& given) {
    parameters = given;
    if (unsigned(given.kind) > cudaMemcpyDefault) return refuse(cudaErrorInvalidMemcpyDirection);
    cudaExtent extent = given.extent;
    auto to = Arrays::find(given.dstArray), from = Arrays::find(given.srcArray);
    if ((given.dstArray && !to) || (given.srcArray && !from))
        return refuse(cudaErrorInvalidResourceHandle);
    if ((to && given.dstPtr.ptr) || (from && given.srcPtr.ptr))
        return refuse(cudaErrorInvalidValue);
    if (to && from && to->element != from->element) return refuse(cudaErrorInvalidValue);
    if (to || from) extent.width *= (to ? to : from)->element;
    for (auto [box, array, pointer, at] : {std::tuple(&target, to, given.dstPtr, given.dstPos),
                                           {&source, from, given.srcPtr, given.srcPos}}) {
        if (array && !array->holds(at, given.extent)) return refuse(cudaErrorInvalidValue);
        if (array) at.x *= array->element;
        *box = box_in(array ? array->rows : pointer, at, extent);
    }
    return cudaSuccess;
}

cudaError_t Copy::start(Stream& stream) const {
    if (is_empty(target.extent)) {
        if (call_ == Call::synchronous) wait_for(position_of(stream));
        return cudaSuccess;
    }
    End to{target, work_.name.c_str(), true}, from{source, work_.name.c_str(), false};
    if (cudaError_t error = to.inspect() ?: from.inspect()) return error;
    check_direction(to, from, parameters.kind);
    enqueue(
        stream, work_, [=] { return copy(to, from); },
        progress_of(call_, to, from, parameters.kind));
    return cudaSuccess;
}

cudaError_t Fill::prepare(const cudaMemsetParams& given) {
    parameters = given;
    Size element = given.elementSize;
    target = {address_of(given.dst), given.pitch, 0, {given.width * element, given.height, 1}};
    return require((element == 1 || element == 2 || element == 4) && target.start % element == 0);
}

cudaError_t Fill::start(Stream& stream) const {
    if (is_empty(target.extent)) return cudaSuccess;
    End to{target, work_.name.c_str(), true};
    if (cudaError_t error = to.inspect()) return error;
    if (to.place == End::pageable)
        return to.reject("", "Pass device memory, or use memset for the host's.");
    bool waits = call_ == Call::synchronous && to.place == End::pinned;
    Job job = [to, given = parameters] { return fill(to, given.value, given.elementSize); };
    return enqueue(stream, work_, job, waits ? Progress::finished : Progress::enqueued),
           cudaSuccess;
}

cudaMemcpy3DParms linear_copy(void* target, const void* source, Size count, cudaMemcpyKind kind) {
    return {nullptr,       {},  {const_cast<void*>(source), count, count, 1},
            nullptr,       {},  {target, count, count, 1},
            {count, 1, 1}, kind};
}

char* symbol_address(const void* symbol, Size offset, const char* call) {
    if (Address start = find_symbol(symbol).start) return bytes_at(start + offset);
    if (checking() == Checking::off) return refuse(cudaErrorInvalidSymbol), nullptr;
    fail(
        mistake("bad-copy")
            .text("detail", format("%s is given a symbol that is no device variable", call))
            .text("remedy",
                  "Pass the __device__ or __constant__ variable itself, with no quotes and no &."));
}

}  // namespace cuferry::cpu
