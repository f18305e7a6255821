// The runtime API: advice on managed memory. It moves nothing, but can be asked for again.
#include "allocation.h"
#include "streams.h"

namespace cuferry::cpu {
namespace {

constexpr Size page = 4096;
constexpr int no_location = cudaInvalidDeviceId;

enum Topic { read_mostly, preferred, last_prefetch, accessed_by_host, accessed_by_device, topics };

// For each topic, the value from each offset in an allocation until the next. A location is a
// device's number.
struct Advice {
    std::map<Size, int> values[topics];

    Advice() {
        for (auto& each : values) each[0] = no_location;
    }
};

// By the allocation's start. Needs Memory's mutex.
auto& all_advice() { return lasting<std::map<Address, Advice>>(); }

template <class Use>
cudaError_t with_values(const void* pointer, Size size, Topic topic, Use use) {
    if (!is_managed(space_of(pointer, size)) || !size) return refuse(cudaErrorInvalidValue);
    LockedMemory memory;
    Allocation& allocation = *memory->find(address_of(pointer));
    Size offset = address_of(pointer) - allocation.bytes.start;
    use(all_advice()[allocation.bytes.start].values[topic], offset / page * page,
        round_up(offset + size, page));
    return cudaSuccess;
}

cudaError_t advise(const void* pointer, Size size, Topic topic, int value) {
    return with_values(pointer, size, topic,
                       [&](std::map<Size, int>& values, Size start, Size end) {
                           int after = std::prev(values.upper_bound(end))->second;
                           values.erase(values.lower_bound(start), values.lower_bound(end));
                           values[start] = value, values[end] = after;
                       });
}

// `no_location` unless all the pages agree.
int advised(const void* pointer, Size size, Topic topic) {
    int found = no_location;
    with_values(pointer, size, topic, [&](std::map<Size, int>& values, Size start, Size end) {
        auto first = std::prev(values.upper_bound(start));
        bool agree = std::all_of(first, values.lower_bound(end),
                                 [&](auto& each) { return each.second == first->second; });
        if (agree) found = first->second;
    });
    return found;
}

int number_of(cudaMemLocation location) {
    return location.type == cudaMemLocationTypeDevice ? location.id : cudaCpuDeviceId;
}

cudaError_t check_location(cudaMemLocation location) {
    return location.type == cudaMemLocationTypeDevice ? check_device(location.id) : cudaSuccess;
}

int type_of(int location) {
    return location == no_location       ? cudaMemLocationTypeInvalid
           : location == cudaCpuDeviceId ? cudaMemLocationTypeHost
                                         : cudaMemLocationTypeDevice;
}

}  // namespace

void forget_advice(Address start) { all_advice().erase(start); }

extern "C" {
cudaError_t cudaMemAdvise(const void* pointer, size_t size, cudaMemoryAdvise advice,
                          cudaMemLocation location) {
    int where = number_of(location);
    Topic accessed = where == cudaCpuDeviceId ? accessed_by_host : accessed_by_device;
    switch (advice) {
        case cudaMemAdviseSetReadMostly:
            return advise(pointer, size, read_mostly, 1);
        case cudaMemAdviseUnsetReadMostly:
            return advise(pointer, size, read_mostly, no_location);
        case cudaMemAdviseSetPreferredLocation:
            return check_location(location) ?: advise(pointer, size, preferred, where);
        case cudaMemAdviseUnsetPreferredLocation:
            return advise(pointer, size, preferred, no_location);
        case cudaMemAdviseSetAccessedBy:
            return check_location(location) ?: advise(pointer, size, accessed, where);
        case cudaMemAdviseUnsetAccessedBy:
            return check_location(location) ?: advise(pointer, size, accessed, no_location);
    }
    return refuse(cudaErrorInvalidValue);
}

cudaError_t cudaMemPrefetchAsync(const void* pointer, size_t size, cudaMemLocation location,
                                 unsigned, cudaStream_t stream) {
    if (cudaError_t error = check_location(location) ?: check_stream(stream)) return error;
    return size ? advise(pointer, size, last_prefetch, number_of(location))
                : require(is_managed(space_of(pointer)));
}

cudaError_t cudaStreamAttachMemAsync(cudaStream_t stream, void* pointer, size_t, unsigned) {
    return check_stream(stream) ?: require(is_managed(space_of(pointer)));
}

cudaError_t cudaMemRangeGetAttribute(void* result, size_t room, cudaMemRangeAttribute which,
                                     const void* pointer, size_t size) {
    if (!result || !room || room % sizeof(int) || !size || !is_managed(space_of(pointer, size)))
        return refuse(cudaErrorInvalidValue);
    auto ask = [&](Topic topic) { return advised(pointer, size, topic); };
    std::vector<int> values;
    switch (which) {
        case cudaMemRangeAttributeReadMostly:
            values = {ask(read_mostly) == 1};
            break;
        case cudaMemRangeAttributePreferredLocation:
        case cudaMemRangeAttributePreferredLocationId:
            values = {ask(preferred)};
            break;
        case cudaMemRangeAttributePreferredLocationType:
            values = {type_of(ask(preferred))};
            break;
        case cudaMemRangeAttributeLastPrefetchLocation:
        case cudaMemRangeAttributeLastPrefetchLocationId:
            values = {ask(last_prefetch)};
            break;
        case cudaMemRangeAttributeLastPrefetchLocationType:
            values = {type_of(ask(last_prefetch))};
            break;
        case cudaMemRangeAttributeAccessedBy:
            values = {ask(accessed_by_host), ask(accessed_by_device)};
            if (values[0] == no_location) std::swap(values[0], values[1]);
    }
    if (values.empty()) return refuse(cudaErrorInvalidValue);
    check_host_use(result, room, true, __func__);
    values.resize(room / sizeof(int), no_location);
    return std::memcpy(result, values.data(), room), cudaSuccess;
}

cudaError_t cudaMemRangeGetAttributes(void** results, size_t* rooms, cudaMemRangeAttribute* which,
                                      size_t count, const void* pointer, size_t size) {
    cudaError_t error = require(results && rooms && which);
    for (Size i = 0; i < count && !error; i++)
        error = cudaMemRangeGetAttribute(results[i], rooms[i], which[i], pointer, size);
    return error;
}
}

}  // namespace cuferry::cpu
