// The part of TeamMemory that moves all the lanes' bytes, once their addresses are known good.
#include "lane_loops.h"

namespace cuferry::cpu {
namespace {

// For words, in rows whose width is a multiple of 16.
template <class Load>
void each_sixteen(char* to, const char* row, Word dy, Size width, Size lanes, Load load) {
    Eight *target = reinterpret_cast<Eight*>(to), *end = target + lanes / 8;
    for (Size column = 0; target < end; target += 2) {
        target[0].words = load(row, column).words, target[1].words = load(row, column + 8).words;
        if ((column += 16) == width) column = 0, row += s64(dy);
    }
}

void copy_rows(char* to, const char* first, Word dy, Size width, Size lanes) {
    each_sixteen(to, first, dy, width, lanes, [](const char* row, Size column) {
        return Eight{reinterpret_cast<const Eight*>(row + 4 * column)->words};
    });
}

void fill_rows(char* to, const char* first, Word dy, Size width, Size lanes) {
    each_sixteen(to, first, dy, width, lanes, [](const char* row, Size) {
        return Eight{Eight{}.words + *reinterpret_cast<const u32*>(row)};
    });
}

Affine on_host(Affine addresses, const Area& area) {
    return addresses.base += area.to_host, addresses;
}

}  // namespace

void TeamMemory::gather(const Pattern& pattern, const Area& area, char* packed) {
    with_size(
        pattern.access.size, [&](auto size) __attribute__((always_inline)) {
            if (const Address* lanes = pattern.lanes) {
                Address base = pattern.base + area.to_host;
                return each_lane(team_.active, [=](Size lane) {
                    std::memcpy(packed + lane * size, reinterpret_cast<char*>(lanes[lane] + base),
                                size);
                });
            }
            if (team_.active.is_fragmented()) {
                return each_value(team_, on_host(pattern, area), [=](Size lane, Address at) {
                    std::memcpy(packed + lane * size, reinterpret_cast<char*>(at), size);
                });
            }
            Word step = pattern.dx,
                 ahead =
                     pattern.base - std::exchange(last_loaded_[pattern.access.site], pattern.base);
            // The rows of a tile are short, so that it pays to know their length.
            Active& active = team_.active;
            unsigned width = team_.shape.width;
            if (size == 4 && step <= 4 && width % 16 == 0 && active.size == team_.shape.lanes &&
                !team_.is_linear(pattern)) {
                const char* row = area.host(pattern.base);
                return step ? copy_rows(packed, row, pattern.dy, width, active.size)
                            : fill_rows(packed, row, pattern.dy, width, active.size);
            }
            for_each_run(
                pattern, team_.active,
                [&](Size first, Size count, Address address) __attribute__((always_inline)) {
                    char *to = packed + first * size, *from = area.host(address);
                    if (step == size) return copy_run(to, from, count * size, ahead);
                    for (Size i = 0; i < count; i++)
                        std::memcpy(to + i * size, from + s64(i * step), size);
                });
        });
}

void TeamMemory::scatter(const Pattern& pattern, const Area& area, const char* packed) {
    with_size(
        pattern.access.size, [&](auto size) __attribute__((always_inline)) {
            if (const Address* lanes = pattern.lanes) {
                Address base = pattern.base + area.to_host;
                // Stores that miss the cache wait for each other, as loads do not.
                Size fetched_below = area.bytes.size > 256 << 10 ? team_.active.high + 1 : 0;
                return each_lane(team_.active, [=](Size lane) {
                    if (lane + 32 < fetched_below)
                        __builtin_prefetch(reinterpret_cast<char*>(lanes[lane + 32] + base), 0, 2);
                    std::memcpy(reinterpret_cast<char*>(lanes[lane] + base), packed + lane * size,
                                size);
                });
            }
            if (team_.active.is_fragmented()) {
                return each_value(team_, on_host(pattern, area), [=](Size lane, Address at) {
                    std::memcpy(reinterpret_cast<char*>(at), packed + lane * size, size);
                });
            }
            Word step = pattern.dx;
            for_each_run(
                pattern, team_.active,
                [&](Size first, Size count, Address address) __attribute__((always_inline)) {
                    const char* from = packed + first * size;
                    char* to = area.host(address);
                    if (step == size) return copy_run(to, from, count * size);
                    for (Size i = 0; i < count; i++)
                        std::memcpy(to + s64(i * step), from + i * size, size);
                });
        });
}

void TeamMemory::move_local(unsigned lane, Address address, Size size, char* bytes,
                            bool to_memory) {
    for (Size at = 0, part; at < size; at += part) {
        part = std::min<Size>(4 - (address + at) % 4, size - at);
        char* memory = local(lane, u32(address + at));
        to_memory ? std::memcpy(memory, bytes + at, part) : std::memcpy(bytes + at, memory, part);
    }
}

void TeamMemory::move_local(const Pattern& pattern, char* packed, bool to_memory) {
    Size size = pattern.access.size;
    if (!pattern.lanes && !pattern.dx && !pattern.dy && size % 4 == 0) {
        for (Size word = 0, words = size / 4; word < words; word++) {
            u32 *row = reinterpret_cast<u32*>(local(0, u32(pattern.base) + 4 * word)),
                *values = reinterpret_cast<u32*>(packed) + word;
            to_memory
                ? each_lane(team_.active, [=](Size lane) { row[lane] = values[lane * words]; })
                : each_lane(team_.active, [=](Size lane) { values[lane * words] = row[lane]; });
        }
        return;
    }
    with_size(
        size, [&](auto size) __attribute__((always_inline)) {
            each_lane(team_.active, [&](Size lane) {
                u32 address = pattern.lanes ? pattern.lanes[lane] + pattern.base
                                            : team_.affine_at(pattern, lane);
                for (Size at = 0, part = std::min<Size>(size, 4); at < size; at += 4) {
                    char *memory = local(lane, address + at), *value = packed + lane * size + at;
                    to_memory ? std::memcpy(memory, value, part) : std::memcpy(value, memory, part);
                }
            });
        });
}

}  // namespace cuferry::cpu
