// The instructions of tensor cores, in which a warp holds a matrix between its lanes.
#include "../run/team_memory.h"
#include "exchange.h"
#include "formula.h"
#include "fragments.h"

namespace cuferry::cpu {
namespace {

// Each op's description fits in its `immediate`, so that like ops meet.
template <class Description>
Op& emit(Lowering& code, Slots out, Slots in, Combine combine, Description description) {
    static_assert(sizeof description <= sizeof(Word));
    code.take("sync"), code.take("aligned");
    Op& op = exchange(code, std::move(out), std::move(in), code.constant(~0u, false), combine);
    std::memcpy(&op.immediate, &description, sizeof description);
    return op;
}

template <class Description>
Description begin(const Exchange& warp) {
    if (~warp.lanes) {
        warp.team.fail(
            "barrier", warp.op, warp.first + lowest(warp.lanes),
            format("a matrix instruction needs all 32 lanes of a warp, and this one has only %u",
                   count_bits(warp.lanes)));
    }
    Description description;
    std::memcpy(static_cast<void*>(&description), &warp.op->immediate, sizeof description);
    return description;
}

// The warp moves a matrix as one, so no lane's other accesses can race with that.
void meet(const Exchange& warp) {
    if (Order* order = warp.team.memory->order.get())
        order->meet(warp.first / warp_size, warp.lanes);
}

void move_bytes(Exchange& warp, unsigned lane, Word offset, void* bytes) {
    const Access& access = *warp.op->access;
    TeamMemory& memory = *warp.team.memory;
    Address address = memory.address(access, warp.in[0][lane] + offset);
    access.writes ? memory.write(warp.op, access, warp.first + lane, address, bytes)
                  : memory.read(warp.op, access, warp.first + lane, address, bytes);
}

MatrixShape take_shape(Lowering& code) {
    constexpr MatrixShape shapes[] = {{16, 16, 16}, {32, 8, 16},  {8, 32, 16}, {16, 16, 8},
                                      {8, 8, 4},    {8, 8, 16},   {8, 8, 32},  {8, 8, 128},
                                      {16, 8, 4},   {16, 8, 8},   {16, 8, 16}, {16, 8, 32},
                                      {16, 8, 64},  {16, 8, 128}, {16, 8, 256}};
    for (MatrixShape shape : shapes) {
        if (code.take(format("m%dn%dk%d", shape.m, shape.n, shape.k))) return shape;
    }
    code.lack();
}

std::vector<Element> take_elements(Lowering& code) {
    for (std::vector<Element> found;;) {
        int next = code.take_one({"f16", "bf16", "tf32", "f32", "f64", "e4m3", "e5m2", "s32", "s8",
                                  "u8", "s4", "u4", "b1"});
        if (next < 0) return found;
        found.push_back(Element(next));
    }
}

// `wmma` has eight registers for every A and B of f16, and fills them with repeats.
Slots registers(Lowering& code, Size number, const Fragment& fragment, bool writes) {
    auto operands = code.elements(number);
    if (!fragment.fills_tiles() || operands.size() < fragment.registers() || operands.size() > 8)
        code.lack();
    Type type = fragment.element == Element::f64 ? ptx::type_named("f64") : types::b32;
    Slots slots;
    for (const Operand* each : operands)
        slots.push_back(writes ? code.write(*each, type) : code.read(*each, type));
    if (!writes) slots.resize(fragment.registers());
    return slots;
}

struct Transfer {
    Fragment fragment;
    bool by_columns;

    unsigned line() const { return by_columns ? fragment.rows() : fragment.columns(); }
    unsigned line_bytes() const { return line() * width_of(fragment.element) / 8; }
};

// The operands are the address, the stride, and what is stored.
void transfer(Exchange& warp) {
    auto what = begin<Transfer>(warp);
    const Fragment& fragment = what.fragment;
    const Access& access = *warp.op->access;
    unsigned width = width_of(fragment.element), line_bytes = what.line_bytes();
    unsigned row_step = what.by_columns ? 1 : what.line(),
             column_step = what.by_columns ? what.line() : 1;
    Word lines[8 * warp_size];
    unsigned total = fragment.count() * width * warp_size / 8;
    if (access.writes) {
        std::memset(lines, 0, total);
        fragment.each(row_step * width, column_step * width,
                      [&](unsigned lane, unsigned number, unsigned shift, unsigned bit) {
                          lines[bit / 64] |= (warp.in[2 + number][lane] >> shift & low_bits(width))
                                             << bit % 64;
                      });
    }
    meet(warp);
    for (unsigned at = 0, lane = 0; at < total; at += access.size, lane = (lane + 1) % warp_size) {
        s64 stride = s64(s32(warp.in[1][lane])) * width / 8;
        move_bytes(warp, lane, at / line_bytes * stride + at % line_bytes,
                   reinterpret_cast<char*>(lines) + at);
    }
    meet(warp);
    if (access.writes) return;
    unsigned distinct = fragment.registers();
    std::memset(warp.out, 0, distinct * sizeof warp.out[0]);
    fragment.each(row_step * width, column_step * width,
                  [&](unsigned lane, unsigned number, unsigned shift, unsigned bit) {
                      warp.out[number][lane] |= (lines[bit / 64] >> bit % 64 & low_bits(width))
                                                << shift;
                  });
    for (Size number = distinct; number < warp.op->out.size(); number++) {
        std::copy_n(warp.out[number - distinct], warp_size, warp.out[number]);
    }
}

// CUDA asks for more. This is the width of the loads and stores that ptxas makes for sm_90.
unsigned alignment_of(const Transfer& what, Access::Space space) {
    const Fragment& fragment = what.fragment;
    unsigned width = width_of(fragment.element);
    bool is_along_registers = what.by_columns == fragment.is_transposed();
    if (fragment.use == Fragment::accumulator)
        return std::max((1 + is_along_registers) * width / 8, 4u);
    if (width <= 8 && !is_along_registers) return 1;
    bool is_ldmatrix = space == Access::shared && (fragment.element == Element::f16 || width == 8);
    return is_ldmatrix ? 16 : std::max(width / 8, 4u);
}

void lower_transfer(Lowering& code) {
    int stores = code.take_one({"load", "store"}), use = code.take_one({"a", "b", "c", "d"});
    int by_columns = code.take_one({"row", "col"});
    std::vector<Element> elements = take_elements(code);
    if (stores < 0 || use < 0 || by_columns < 0 || elements.size() != 1) code.lack();
    Transfer what{{take_shape(code), Fragment::Use(std::min(use, 2)), elements[0]},
                  by_columns == 1};
    Slots values = registers(code, stores, what.fragment, !stores);
    if (what.line_bytes() < 8) code.lack();
    Access& access = code.access(std::min(what.line_bytes(), 16u), !stores, stores);
    access.alignment = std::min(alignment_of(what, access.space), access.size);
    access.is_matrix = true;
    Slots in{code.address(code.operand(!stores), access)};
    in.push_back(code.operand_count() > 2 ? code.read(2, types::b32)
                                          : code.constant(what.line(), false));
    if (stores) in.insert(in.end(), values.begin(), values.end());
    emit(code, stores ? Slots{} : values, in, transfer, what).access = &access;
}

struct Product {
    MatrixShape shape;
    Element a : 4, b : 4, c : 4, d : 4;
    Fragment::Spread a_spread : 2, b_spread : 2;
    Rounding rounding : 4;
    bool saturates : 1, counts_differences : 1;
    u8 unused : 6;

    // In the order of the operands: D, A, B and C.
    Fragment fragment(unsigned number) const {
        if (number == 1) return {shape, Fragment::a, a, a_spread};
        if (number == 2) return {shape, Fragment::b, b, b_spread};
        return {shape, Fragment::accumulator, number ? c : d, a_spread};
    }
};

double decode(Element element, Word bits) {
    // clang-format off
    switch (element) {
        case Element::f16: return from_f16(bits);
        case Element::bf16: return from_bf16(bits);
        case Element::tf32: return from_bits<float>(bits & ~low_bits(tf32_unused_bits));
        case Element::f32: return from_bits<float>(bits);
        case Element::f64: return from_bits<double>(bits);
        case Element::e4m3: return formats::e4m3.decode(bits);
        case Element::e5m2: return formats::e5m2.decode(bits);
        case Element::s32: case Element::s8: case Element::s4: return extend(bits, width_of(element), true);
        case Element::u8: case Element::u4: case Element::b1: break;
    }
    // clang-format on
    return extend(bits, width_of(element), false);
}

Word encode(const Product& product, double value) {
    if (product.d == Element::f64) return to_bits(value);
    if (product.d == Element::f32) return to_bits(canonical(float(value)));
    if (product.d == Element::f16) return formats::f16.encode(value, Rounding::nearest);
    return u32(product.saturates ? saturate(s64(value), 32, true) : s64(value));
}

// Sums are exact for integers, and a chain of fused operations for f64. For the other types PTX
// leaves their order and rounding open, and these are rounded only at the end.
void multiply(Exchange& warp) {
    auto product = begin<Product>(warp);
    double matrices[3][Fragment::most_elements];
    for (unsigned i = 0, first = 0; i < 3; i++) {
        Fragment fragment = product.fragment(i + 1);
        fragment.each(fragment.columns(), 1,
                      [&](unsigned lane, unsigned number, unsigned shift, unsigned index) {
                          matrices[i][index] =
                              decode(fragment.element, warp.in[first + number][lane] >> shift);
                      });
        first += fragment.registers();
    }
    auto& [a, b, sums] = matrices;
    Fragment result = product.fragment(0);
    unsigned columns = result.columns(), b_columns = product.fragment(2).columns(),
             depth = product.shape.k;
    auto accumulate = [&](auto add) {
        for (unsigned at = 0; at < result.rows() * columns; at += 8) {
            unsigned row = at / columns, column = result.spread ? row / 8 * 8 : at % columns;
            for (unsigned k = 0; k < depth; k++) {
                const double left = a[row * depth + k], *right = b + k * b_columns + column;
                double* sum = sums + at;
#pragma GCC ivdep
#pragma GCC unroll 1
                for (unsigned i = 0; i < 8; i++) sum[i] = add(left, right[i], sum[i]);
            }
        }
    };
    if (product.counts_differences) {
        accumulate([](double x, double y, double sum) { return sum + std::fabs(x - y); });
    } else {
        RoundingMode mode(product.rounding);
        accumulate([](double x, double y, double sum) { return std::fma(x, y, sum); });
    }
    std::memset(warp.out, 0, warp.op->out.size() * sizeof warp.out[0]);
    result.each(columns, 1, [&](unsigned lane, unsigned number, unsigned shift, unsigned index) {
        warp.out[number][lane] |= encode(product, sums[index]) << shift;
    });
}

void lower_product(Lowering& code) {
    if (code.opcode == "wmma" && !code.take("mma")) code.lack();
    std::vector<Element> types = take_elements(code);
    if (types.size() == 2) types.insert(types.begin() + 1, 2, Element::f16);
    if (types.size() != 4 || code.operand_count() != 4) code.lack();
    Product product{take_shape(code), types[1], types[2], types[3], types[0]};
    int a_order = code.take_one({"row", "col"}), b_order = code.take_one({"row", "col"});
    if (b_order < 0) code.lack();
    if (product.shape.m == 8 && product.shape.k == 4 && product.a == Element::f16) {
        product.a_spread = Fragment::Spread(a_order + 1),
        product.b_spread = Fragment::Spread(b_order + 1);
        if (product.b != Element::f16) code.lack();
    }
    product.rounding = Rounding(std::max(code.take_one({"rn", "rz", "rm", "rp"}), 0));
    product.saturates = product.d == Element::s32 && code.take("satfinite");
    product.counts_differences = code.take("popc") && code.take_one({"and", "xor"}) == 1;
    Slots in;
    for (unsigned number = 1; number < 4; number++) {
        for (Slot slot : registers(code, number, product.fragment(number), false))
            in.push_back(slot);
    }
    emit(code, registers(code, 0, product.fragment(0), true), in, multiply, product);
}

// The 8 x 8 matrices of `ldmatrix` and its like. A lane has two neighbours in a row.
struct Square {
    u16 at[8][8];

    void unpack(const Word* lanes) {
        for (unsigned i = 0; i < 64; i++) at[i / 8][i % 8] = lanes[i / 2] >> i % 2 * 16;
    }
    void pack(Word* lanes) const {
        for (unsigned i = 0; i < 64; i += 2)
            lanes[i / 2] = at[i / 8][i % 8] | u32(at[i / 8][i % 8 + 1]) << 16;
    }
    void transpose() {
        for (unsigned row = 0; row < 8; row++) {
            for (unsigned column = 0; column < row; column++)
                std::swap(at[row][column], at[column][row]);
        }
    }
};

// Each of the first lanes gives the address of one row.
void transfer_squares(Exchange& warp) {
    bool transposes = begin<bool>(warp), stores = warp.op->access->writes;
    meet(warp);
    for (Size number = 0; number < (stores ? warp.op->in.size() - 2 : warp.op->out.size());
         number++) {
        Square square;
        if (stores) square.unpack(warp.in[1 + number]);
        if (stores && transposes) square.transpose();
        for (unsigned row = 0; row < 8; row++)
            move_bytes(warp, 8 * number + row, 0, square.at[row]);
        if (!stores && transposes) square.transpose();
        if (!stores) square.pack(warp.out[number]);
    }
    meet(warp);
}

void lower_squares(Lowering& code) {
    bool stores = code.opcode == "stmatrix";
    int doublings = code.take_one({"x1", "x2", "x4"});
    auto operands = code.elements(stores);
    if (doublings < 0 || operands.size() != 1u << doublings || !code.take("m8n8") ||
        !code.take("b16"))
        code.lack();
    Access& access = code.access(sizeof(Square::at[0]), !stores, stores);
    Slots in{code.address(code.operand(!stores), access)}, out;
    for (const Operand* each : operands) {
        stores ? in.push_back(code.read(*each, types::b32))
               : out.push_back(code.write(*each, types::b32));
    }
    emit(code, out, in, transfer_squares, code.take("trans")).access = &access;
}

void transpose_square(Exchange& warp) {
    begin<bool>(warp);
    Square square;
    square.unpack(warp.in[0]), square.transpose(), square.pack(warp.out[0]);
}

void lower_movmatrix(Lowering& code) {
    if (!code.take("m8n8") || !code.take("trans") || !code.take("b16")) code.lack();
    emit(code, {code.write(0, types::b32)}, {code.read(1, types::b32)}, transpose_square, true);
}

}  // namespace

void add_matrices(Handlers& handlers) {
    handlers.add({"wmma"}, lower_transfer);
    handlers.add({"wmma", "mma"}, lower_product);
    handlers.add({"ldmatrix", "stmatrix"}, lower_squares);
    handlers.add({"movmatrix"}, lower_movmatrix);
}

}  // namespace cuferry::cpu
