// The part of TeamMemory that finds reads of memory that nothing has written.
#include "team_memory.h"

namespace cuferry::cpu {

void TeamMemory::observe_written(const Op* op, const Area& area, const Lanes& lanes) {
    const Access& access = lanes.access;
    Size offset = lanes.address - area.origin, size = access.size;
    if (access.reads && !warned_[access.site] &&
        !area.written->all(offset, size, lanes.stride, lanes.count))
        check_written(op, area, lanes);
    if (access.writes)
        area.written->mark(offset, size, lanes.stride, lanes.count, area.kind == Area::shared);
}

void TeamMemory::check_written(const Op* op, const Area& area, const Lanes& lanes) {
    const Access& access = lanes.access;
    const Written& written = *area.written;
    auto is_unwritten = [&](Address start, Size size) {
        Address end = std::min(start + size, area.bytes.end());
        start = std::max(start, area.bytes.start);
        return start < end && !written.any(start - area.origin, end - start);
    };
    // Libraries compute with the unfilled ends of their tiles, and then drop the results.
    bool in_library = access.place && access.place->in_library;
    if (in_library && (area.kind == Area::shared || access.strong ||
                       !is_unwritten(area.bytes.start, area.bytes.size))) {
        return void(warned_[access.site] = true);
    }
    Size element = access.size / access.elements;
    for (unsigned i = 0; i < lanes.count; i++) {
        Address address = lanes.address + i * lanes.stride, found = 0;
        if (access.copied_size && is_unwritten(address + access.copied_from, access.copied_size))
            found = address;
        for (unsigned k : Bits(access.needed_elements)) {
            if (!found && is_unwritten(address + k * element, element))
                found = address + k * element;
        }
        if (!found) continue;
        if (written.host_may_write && has_hidden_writes(area, found)) continue;
        warned_[access.site] = true;
        return report_unwritten(op, access, lanes.first + i, found);
    }
}

// Code that is not instrumented, such as `scanf`, has filled a page if a byte of it is not zero.
bool TeamMemory::has_hidden_writes(const Area& area, Address address) {
    Address start = std::max(area.bytes.start, address - (address - area.origin) % Page::size);
    Size size = std::min(Page::size, area.bytes.end() - start);
    for (Size at = 0; at < size; at++) {
        if (!*area.host(start + at) || area.written->any(start + at - area.origin, 1)) continue;
        return area.written->mark(start - area.origin, size), true;
    }
    return false;
}

}  // namespace cuferry::cpu
