// The commonest shape: rows whose links all lead to leaves, with nothing left to look up. The loops
// for them take one link at a time, and leave anything unusual to the general ones, which also word
// the errors.
#pragma once

#include "host_data.h"
#include "prefetch.h"

namespace cf::internal {

// A pointer and a count in each of some rows.
struct Column {
    const char *pointer, *counter;
    size_t stride;
    bool is_wide;  // the counter has 64 bits, not 32

    char* data() const { return load<char*>(pointer); }
    size_t count() const { return is_wide ? load<size_t>(counter) : load<unsigned>(counter); }
    void next() { pointer += stride, counter += stride; }

    // For a loop that copies `rows` rows, when it has come to the one with this index.
    void prefetch(size_t index, size_t rows, size_t element_size) const {
        constexpr size_t ahead = 8;
        for (size_t i = index ? ahead : 1; i <= ahead && index + i < rows; i++) {
            Column row{pointer + i * stride, counter + i * stride, stride, is_wide};
            cuferry::prefetch_bytes(row.data(), row.count() * element_size);
        }
    }
};

// A raw pointer that one member counts, or a std::vector or std::string.
struct Ragged {
    static constexpr size_t longest = size_t(1)
                                      << 31;  // a power of two, and no negative int is less
    static constexpr size_t fewest_rows = 32, rows_at_once = 64;

    const Link* link;
    Offsets counter, stride;
    size_t size, alignment;  // of an element
    bool is_wide;

    // Adds one for each link, or none if the type has another shape.
    [[gnu::noinline]] static bool describe(const Type& type, Table<Ragged>& all) {
        size_t first = all.size();
        for (const Link& link : type.links) {
            const Type& target = link.target();
            const Length* length = link.length;
            Offsets counter{0, nowhere};
            if (link.kind == Link::sequence && link.container->can_grow) {
                counter.device = link.offset.device + sizeof(void*);
            } else if (length && !link.container && link.owner &&
                       length->operation == Length::field && !length->first_bit &&
                       (length->bits == 32 || length->bits == 64)) {
                size_t there = translate(link.owner(), length->offset, Side::host);
                if (there != nowhere) counter = link.owner_offset + Offsets{length->offset, there};
            }
            if (counter.device == nowhere || !target.is_leaf() || target.size.host >= longest) {
                return all.truncate(first), false;
            }
            all.push_back({&link, counter, type.size, target.size.host, target.alignment.device,
                           !length || length->bits == 64});
        }
        if (!type.classes.empty()) all.truncate(first);
        return all.size() > first;
    }

    // Up to `rows_at_once`. An empty std::vector is null, as it will be on the device.
    Column on_host(const char* rows, size_t count, View* buffer) const {
        const char* slot = rows + link->offset.host;
        if (!link->container) return {slot, rows + counter.host, stride.host, is_wide};
        link->container->views(slot, stride.host, count, buffer);
        auto* start = reinterpret_cast<const char*>(buffer);
        return {start + offsetof(View, data), start + offsetof(View, count), sizeof(View), true};
    }

    Column on_device(const char* rows) const {
        return {rows + link->offset.device, rows + counter.device, stride.device, is_wide};
    }
};

// The leaves of one link in a few rows, which lie one after another on the device and need no block
// each.
struct Group {
    const char* rows;
    size_t count, ragged;  // the number of its link's Ragged
    size_t bytes = 0, device = 0;
    size_t low = 0, high = 0;  // addresses on the host
    bool ascends = false;

    // False if a row is unusual.
    [[gnu::noinline]] bool measure(const Ragged& of, Readable& readable) {
        View buffer[Ragged::rows_at_once];
        const Column first = of.on_host(rows, count, buffer);
        Column row = first;
        size_t size = of.size, zero = of.link->is_string, total = 0, counts = 0, lost = 0;
        size_t least = nowhere, most = 0, overlaps = 0;
        for (size_t left = count; left; left--, row.next()) {
            size_t start = size_t(row.data()), elements = row.count() + zero;
            counts |= elements;
            if (!start) {
                lost |= elements;
                continue;
            }
            size_t length = elements * size;
            total += length, overlaps += start < most;
            least = start < least ? start : least;
            most = start + length > most ? start + length : most;
        }
        bytes = total, low = least, high = most, ascends = !overlaps;
        if (counts >= Ragged::longest || (lost && !of.link->allows_null)) return false;
        if (of.link->container || readable.knows(least, most)) return true;
        row = first;
        for (size_t left = count; left; left--, row.next()) {
            if (row.data() && !readable.holds(row.data(), row.count() * size)) return false;
        }
        return true;
    }
};

}  // namespace cf::internal
