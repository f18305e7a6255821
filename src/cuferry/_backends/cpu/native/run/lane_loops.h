// The loops over lanes that moving and watching memory share.
#pragma once

#include "team_memory.h"

namespace cuferry::cpu {

template <class Visit>
[[gnu::always_inline]] inline void each_lane(Active& active, Visit visit) {
    if (active.is_unbroken()) {
        for (Size lane = active.low, end = active.high + 1; lane < end; lane++) visit(lane);
    } else {
        for (Size lane : active.list()) visit(lane);
    }
}

// Calls `visit(lane, value)` for each active lane of an affine value.
template <class Visit>
[[gnu::always_inline]] inline void each_value(Team& team, const Affine value, Visit visit) {
    if (team.is_linear(value)) {
        for (Size lane : team.active.list()) visit(lane, value.base + value.dx * lane);
    } else {
        for (Size lane : team.active.list()) visit(lane, team.affine_at(value, lane));
    }
}

// Calls `visit` with the size as a constant, so that its copies are single instructions.
template <class Visit>
[[gnu::always_inline]] inline void with_size(Size size, Visit visit) {
    // clang-format off
    switch (size) {
        case 4: return visit(std::integral_constant<Size, 4>());
        case 8: return visit(std::integral_constant<Size, 8>());
        case 1: return visit(std::integral_constant<Size, 1>());
        case 2: return visit(std::integral_constant<Size, 2>());
        case 16: return visit(std::integral_constant<Size, 16>());
        default: return visit(size);
    }
    // clang-format on
}

struct [[gnu::packed]] Eight {
    u32 __attribute__((vector_size(32))) words;
};

// Meanwhile it asks for the memory that lies `ahead` of the source, which the next pass will load.
[[gnu::always_inline]] inline void copy_run(char* to, const char* from, Size size, Word ahead = 0) {
    if (size < 64) return void(std::memcpy(to, from, size));
    auto copy_line = [&](Size at) {
        __builtin_prefetch(reinterpret_cast<char*>(address_of(from) + at + ahead), 0, 2);
        auto* source = reinterpret_cast<const Eight*>(from + at);
        auto* target = reinterpret_cast<Eight*>(to + at);
        target[0].words = source[0].words, target[1].words = source[1].words;
    };
    for (Size at = 0; at + 64 < size; at += 64) copy_line(at);
    copy_line(size - 64);
}

// Calls `visit(first, count, address)` for lanes of an affine pattern that lie `dx` apart.
template <class Visit>
[[gnu::always_inline]] inline void TeamMemory::for_each_run(const Pattern& pattern, Active& active,
                                                            Visit visit) {
    unsigned width = team_.is_linear(pattern) ? most_threads : team_.shape.width;
    for (auto stretch : active.stretches()) {
        unsigned first = stretch.first, end = first + stretch.count;
        unsigned column = width == most_threads ? 0 : team_.column(first);
        for (Address row = team_.affine_at(pattern, first) - column * pattern.dx; first < end;
             row += pattern.dy) {
            unsigned count = std::min(end - first, width - column);
            visit(first, count, row + column * pattern.dx);
            first += count, column = 0;
        }
    }
}

}  // namespace cuferry::cpu
