// How a warp's registers hold a matrix. PTX documents this for `mma`. For `wmma` it does not, and
// these are the layouts of sm_80 and sm_90, on which programs that index fragments rely.
#pragma once

#include "formats.h"

namespace cuferry::cpu {

enum class Element : u8 { f16, bf16, tf32, f32, f64, e4m3, e5m2, s32, s8, u8, s4, u4, b1 };

inline unsigned width_of(Element element) {
    constexpr u8 widths[] = {16, 16, 32, 32, 64, 8, 8, 32, 8, 8, 4, 4, 1};
    return widths[int(element)];
}

// D = A * B + C, where A has m rows and k columns, and B has k rows and n columns.
struct [[gnu::packed]] MatrixShape {
    u8 m, n;
    u16 k;
};

struct Fragment {
    enum Use : u8 { a, b, accumulator };
    // The m8n8k4 form of `mma` for f16 makes four products, each in eight lanes. Their matrices
    // are taken here as one, with the As and Ds stacked and the Bs side by side.
    enum Spread : u8 { whole_warp, by_row, by_column };

    MatrixShape shape;
    Use use;
    Element element;
    Spread spread = whole_warp;

    static constexpr unsigned most_elements = 4096;

    unsigned rows() const { return use == b ? shape.k : spread ? 32 : shape.m; }
    unsigned columns() const { return use == a ? shape.k : spread && use == b ? 32 : shape.n; }
    unsigned count() const { return rows() * columns() / warp_size; }  // for each lane
    unsigned register_width() const { return std::max(32u, width_of(element)); }
    unsigned per_register() const { return register_width() / width_of(element); }
    unsigned registers() const { return count() / per_register(); }
    // An accumulator with few rows is computed transposed.
    bool is_transposed() const { return use == b || (use == accumulator && shape.n == 32); }
    bool fills_tiles() const {
        return use == accumulator ? width_of(element) >= 16 : spread || shape.k >= 4 * run();
    }

    // Calls `visit(lane, register, shift, index)` for each element, whose index is its row and its
    // column times their steps.
    template <class Visit>
    void each(unsigned row_step, unsigned column_step, Visit visit) const {
        auto index = [&](Position at) {
            return is_transposed() ? at.outer * column_step + at.inner * row_step
                                   : at.outer * row_step + at.inner * column_step;
        };
        unsigned starts[warp_size], width = width_of(element), packed = per_register();
        for (unsigned lane = 0; lane < warp_size; lane++) starts[lane] = index(start(lane));
        for (unsigned i = 0; i < count(); i++) {
            unsigned at = index(offset(i)), number = i / packed, shift = i % packed * width;
            for (unsigned lane = 0; lane < warp_size; lane++)
                visit(lane, number, shift, starts[lane] + at);
        }
    }

private:
    // The row and the column, or the reverse if it is transposed.
    struct Position {
        unsigned outer, inner;
    };

    // How many elements that follow each other a lane has.
    unsigned run() const { return use == accumulator ? 2 : per_register(); }
    bool runs_across() const { return use != accumulator && (spread == by_column) == (use == a); }
    bool is_interleaved() const { return use == accumulator && element == Element::f32; }

    Position start(unsigned lane) const {
        if (!spread) return {lane / 4, lane % 4 * run()};
        unsigned first = lane / 4 % 4 * 8 + lane / 16 * 4;
        if (is_interleaved()) return {first + (lane & 1), lane & 2};
        return runs_across() ? Position{first, lane % 4} : Position{first + lane % 4, 0};
    }

    // A tile is eight lines, with a run from each of four lanes in each. Tiles go in pairs.
    Position offset(unsigned i) const {
        if (spread)
            return is_interleaved() ? Position{i & 2, i & 5}
                   : runs_across()  ? Position{i, 0}
                                    : Position{0, i};
        unsigned lines = is_transposed() ? columns() : rows(),
                 across = count() / run() / (lines / 8);
        unsigned tile = i / run(), pair = lines == 8 || (use == b && lines == 16) ? 1 : 2;
        return {8 * (tile % pair + tile / pair / across * pair),
                tile / pair % across * 4 * run() + i % run()};
    }
};

}  // namespace cuferry::cpu
