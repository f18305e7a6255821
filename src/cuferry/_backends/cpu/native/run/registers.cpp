// The part of Team that changes the forms of registers.
#include "team.h"

namespace cuferry::cpu {
namespace {

template <class T>
void count_up(T* values, unsigned count, T value, T step) {
    for (unsigned i = 0; i < count; i++, value += step) values[i] = value;
}

template <class T>
void copy_lanes(Active& active, T* to, Source from, bool spare_others) {
    if (active.sparse) {
        for (unsigned lane : active.list()) to[lane] = *from.at<T>(lane);
        return;
    }
    for (unsigned w : Bits(active.warps)) {
        unsigned first = w * warp_size;
        if (spare_others && ~active.words[w]) {
            blend(to + first, from.at<T>(first), active.words[w]);
        } else {
            std::memcpy(to + first, from.at<T>(first), warp_size * sizeof(T));
        }
    }
}

}  // namespace

void Team::repeat(Register& r) {
    Word twice = r.wide ? r.base : r.base | r.base << 32;
    Word* words = reinterpret_cast<Word*>(r.repeated());
    std::fill_n(words, warp_size / 2, twice);
    if (r.wide) std::fill_n(words + warp_size / 2, warp_size / 2, twice);
    r.filled = true;
}

void Team::fill(Register& r, unsigned first, unsigned end) {
    while (first < end) {
        unsigned count =
            is_linear(r) ? end - first : std::min(end - first, shape.width - column_[first]);
        Word value = affine_at(r, first);
        r.wide ? count_up<u64>(r.as<u64>() + first, count, value, r.dx)
               : count_up<u32>(r.as<u32>() + first, count, value, r.dx);
        first += count;
    }
}

void Team::fill_active(Register& r) {
    if (active.sparse) {
        for (unsigned lane : active.list()) r.put(lane, affine_at(r, lane));
        return;
    }
    fill(r, active.low, active.high + 1);
    r.filled = active.low == 0 && active.high + 1 == shape.lanes;
}

void Team::expand(Register& r) {
    if (r.form == Register::uniform || (r.form == Register::affine && !r.filled))
        fill(r, 0, shape.lanes);
    r.form = Register::varying;
}

void Team::assign_kept(Register& r, const Affine& value) {
    if (r.form != Register::varying && r.base == value.base && r.dx == value.dx && r.dy == value.dy)
        return;
    expand(r);
    static_cast<Affine&>(r) = value;  // which a varying register does not use
    for (auto [first, count] : active.stretches()) fill(r, first, first + count);
}

void Team::copy(Register& to, Register& from, bool spare_others) {
    if (from.form != Register::varying) {
        return spare_others ? assign_kept(to, from) : to.set(static_cast<const Affine&>(from));
    }
    if (&to == &from) return;
    spare_others ? expand(to) : void(to.form = Register::varying);
    Source values{from.lanes, ~0u};
    to.wide ? copy_lanes(active, to.as<u64>(), values, spare_others)
            : copy_lanes(active, to.as<u32>(), values, spare_others);
}

Mask Team::where(Register& predicate) {
    Mask lanes;
    Source values = source(predicate);
    if (active.sparse) {
        for (unsigned lane : active.list())
            lanes.add(lane / warp_size, (*values.at<u32>(lane) & 1) << lane % warp_size);
    } else {
        for (unsigned w : Bits(active.warps)) {
            lanes.words[w] = true_lanes(values.at<u32>(w * warp_size)) & active.words[w];
            lanes.warps |= u32(lanes.words[w] != 0) << w;
        }
    }
    return lanes;
}

std::pair<s64, s64> Team::spread_over_rows(s64 dx, s64 dy) const {
    unsigned low = active.low, high = active.high;
    s64 rows = (beyond ? u32(high + beyond) / shape.width : row_[high]) - row_[low];
    if (!rows) return spread_along(dx);
    auto [left, right] =
        std::minmax<s64>({-dx * column_[low], dx * (shape.width - 1 - column_[low])});
    auto [up, down] = std::minmax<s64>({0, dy * rows});
    return std::pair(left + up, right + down);
}

}  // namespace cuferry::cpu
