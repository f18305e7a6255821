// The integer arithmetic that indices and addresses are made with, which keeps them affine.
#include <limits>

#include "lanewise.h"

namespace cuferry::cpu {

using namespace scalar;

namespace {

const Register& operand(Team& team, const Op& op, Size number) {
    return team.registers[op.in[number]];
}
Affine scaled(const Affine& a, Word by) { return {a.base * by, a.dx * by, a.dy * by}; }
Affine sum(const Affine& a, const Affine& b) { return {a.base + b.base, a.dx + b.dx, a.dy + b.dy}; }

bool product(const Affine& a, const Affine& b, Affine& result) {
    result = a.dx | a.dy ? scaled(a, b.base) : scaled(b, a.base);
    return !(a.dx | a.dy) || !(b.dx | b.dy);
}

template <class T, class Whole = std::conditional_t<sizeof(T) == 8, __int128, s64>>
using Bounds = std::pair<Whole, Whole>;

// Its values as whole numbers, unless they wrap round within the active lanes.
template <class T>
[[gnu::always_inline]] inline bool unwrap(Team& team, const Register& r, Affine& whole,
                                          Bounds<T>& bounds) {
    if (r.form == Register::uniform)
        return whole = {Word(T(r.base))}, bounds = {T(r.base), T(r.base)}, true;
    auto spread = team.spread(r);
    if (!spread) return false;
    T first = team.affine_at(r, team.active.low);
    whole = {0, r.dx, r.dy};
    whole.base = Word(first) - team.affine_at(whole, team.active.low);
    bounds = {first, first}, bounds.first += spread->first, bounds.second += spread->second;
    return bounds.first >= std::numeric_limits<T>::min() &&
           bounds.second <= std::numeric_limits<T>::max();
}

template <int sign>
bool add_rule(Team& team, const Op& op, Affine& result) {
    return result = sum(operand(team, op, 0), scaled(operand(team, op, 1), sign)), true;
}

bool multiply_rule(Team& team, const Op& op, Affine& result) {
    if (!product(operand(team, op, 0), operand(team, op, 1), result)) return false;
    return op.in.size() == 2 || (result = sum(result, operand(team, op, 2)), true);
}

template <class T>
bool multiply_wide_rule(Team& team, const Op& op, Affine& result) {
    Affine a, b;
    Bounds<T> bounds;
    return unwrap<T>(team, operand(team, op, 0), a, bounds) &&
           unwrap<T>(team, operand(team, op, 1), b, bounds) && product(a, b, result);
}

template <class T>
bool extend_rule(Team& team, const Op& op, Affine& result) {
    Bounds<T> bounds;
    return unwrap<T>(team, operand(team, op, 0), result, bounds);
}

bool truncate_rule(Team& team, const Op& op, Affine& result) {
    return result = operand(team, op, 0), true;
}

bool shift_left_rule(Team& team, const Op& op, Affine& result) {
    const Register& by = operand(team, op, 1);
    result = scaled(operand(team, op, 0), shift_left<u64>(1, by.base));
    return by.form == Register::uniform;
}

// Compilers write `|` for a sum whose terms share no bits.
template <class T>
bool either_rule(Team& team, const Op& op, Affine& result) {
    const Register *a = &operand(team, op, 0), *b = &operand(team, op, 1);
    if (a->form == Register::uniform) std::swap(a, b);
    if (b->form != Register::uniform) return false;
    Affine whole;
    Bounds<T> bounds;
    result = sum(*a, *b);
    Word pattern = a->base | a->dx | a->dy;
    if (b->base < (pattern & -pattern)) return true;
    return unwrap<T>(team, *a, whole, bounds) &&
           (!b->base || bounds.second < __int128(b->base & -b->base));
}

bool choose_rule(Team& team, const Op& op, Affine& result) {
    const Register& first = operand(team, op, 2);
    return result = operand(team, op, !first.base), first.form == Register::uniform;
}

// Where two operands' ranges do not overlap, all lanes agree on their order.
template <class T>
struct Ranges {
    Affine a, b;
    Bounds<T> left, right;
    bool are_known;

    [[gnu::always_inline]] Ranges(Team& team, const Op& op)
        : are_known(unwrap<T>(team, operand(team, op, 0), a, left) &&
                    unwrap<T>(team, operand(team, op, 1), b, right)) {}

    bool is_less() const { return are_known && left.second < right.first; }
    bool is_not_less() const { return are_known && left.first >= right.second; }
    bool is_greater() const { return are_known && left.first > right.second; }
    bool is_not_greater() const { return are_known && left.second <= right.first; }
};

template <class T, bool wants_least>
bool extreme_rule(Team& team, const Op& op, Affine& result) {
    Ranges<T> ranges(team, op);
    return result = ranges.is_not_greater() == wants_least ? ranges.a : ranges.b,
           ranges.is_not_greater() || ranges.is_not_less();
}

template <class T, bool wants_less>
bool order_rule(Team& team, const Op& op, Affine& result) {
    Ranges<T> ranges(team, op);
    return result = {ranges.is_less() == wants_less}, ranges.is_less() || ranges.is_not_less();
}

template <class T, bool wants_equal>
bool equality_rule(Team& team, const Op& op, Affine& result) {
    Ranges<T> ranges(team, op);
    bool is_same = ranges.is_not_less() && ranges.is_not_greater();
    return result = {is_same == wants_equal}, is_same || ranges.is_less() || ranges.is_greater();
}

struct Form {
    Run run;
    Rule rule = nullptr;
};

Op& emit(Lowering& code, Form form, Slot out, Slots in, Role role = Role::number) {
    Op& op = code.emit(form.run, {out}, std::move(in), role);
    return op.rule = form.rule, op;
}

Type integer_type(Lowering& code, bool may_be_predicate = false) {
    Type type = code.take_type();
    bool fits = type.is_integer() && type.width >= 16 && type.width <= 64;
    if (!fits && !(may_be_predicate && type.kind == Type::predicate)) code.lack();
    return type;
}

Slots operands(Lowering& code, Type type, Size count) {
    if (code.operand_count() != count + 1) code.lack();
    Slots in;
    while (in.size() < count) in.push_back(code.read(in.size() + 1, type));
    return in;
}

// For an op whose result depends on the bits above a 16-bit operand's.
Slot extended(Lowering& code, Slot slot, Type type) {
    if (type.width >= 32) return slot;
    if (auto value = code.value_of(slot))
        return code.constant(type.is_signed() ? Word(s16(*value)) : u16(*value), false);
    Slot whole = code.temporary(false);
    return code.convert(whole, slot, type), whole;
}

Slots extended_operands(Lowering& code, Type type, Size count) {
    Slots in = operands(code, type, count);
    for (Slot& slot : in) slot = extended(code, slot, type);
    return in;
}

// Picks what `make` gives for the C++ type.
template <class Make>
Form by_width(Type type, Make make) {
    return type.is_wide() ? make(u64()) : make(u32());
}

template <class Make>
Form by_type(Type type, Make make) {
    if (!type.is_signed()) return by_width(type, make);
    return type.is_wide() ? make(s64()) : make(s32());
}

#define CUFERRY_FORM(...)         \
    [](auto zero) -> Form {       \
        using T = decltype(zero); \
        return {__VA_ARGS__};     \
    }

Form adding(Type type) { return by_width(type, CUFERRY_FORM(lanewise<add<T>>, add_rule<1>)); }
Form subtracting(Type type) {
    return by_width(type, CUFERRY_FORM(lanewise<subtract<T>>, add_rule<-1>));
}

void lower_add(Lowering& code) {
    Type type = integer_type(code);
    bool negates = code.opcode == "neg", inverts = code.opcode == "not";
    Slots in = operands(code, type, negates || inverts ? 1 : 2);
    if (in.size() == 1) in.insert(in.begin(), code.constant(-inverts, type.is_wide()));
    if (code.opcode != "add")
        return void(emit(code, subtracting(type), code.write(0, type), in, Role::subtract));
    Op& op = emit(code, adding(type), code.write(0, type), in, Role::add);
    // The compiler finds each local array of the frame in this way.
    Text base = code.operand(1).name;
    if (auto offset = code.value_of(in[1]);
        offset && (base == "%SP" || base == "%SPL") && *offset < code.function.local_bytes) {
        op.provenance = {Provenance::local, *offset};
    }
}

void lower_multiply(Lowering& code) {
    int part = code.take_one({"lo", "wide"});
    Type type = integer_type(code);
    bool adds = code.opcode == "mad";
    if (part < 0 || (part == 1 && type.is_wide()) || code.operand_count() != 3u + adds) code.lack();
    Type whole = part == 0 ? type : type.width == 16 ? types::b32 : types::b64;
    Slots in{code.read(1, type), code.read(2, type)};
    Slot out = code.write(0, whole);
    if (part == 0 || type.width == 16) {
        for (Slot& slot : in) slot = part ? extended(code, slot, type) : slot;
        if (adds) in.push_back(code.read(3, whole));
        Form form = adds ? by_width(whole, CUFERRY_FORM(lanewise<multiply_add<T>>, multiply_rule))
                         : by_width(whole, CUFERRY_FORM(lanewise<multiply<T>>, multiply_rule));
        return void(emit(code, form, out, in, adds ? Role::scale_add : Role::number));
    }
    Form form = type.is_signed() ? Form{lanewise<multiply_wide<s64, s32>>, multiply_wide_rule<s32>}
                                 : Form{lanewise<multiply_wide<u64, u32>>, multiply_wide_rule<u32>};
    Slot product = adds ? code.temporary(true) : out;
    emit(code, form, product, in);
    if (adds) emit(code, adding(whole), out, {product, code.read(3, whole)}, Role::add);
}

// A GPU gives a meaningless result and goes on, which hides the mistake.
const Op* check_divisor(Team& team, const Op* op) {
    Register& divisor = team.registers[op->in[0]];
    if (divisor.form == Register::uniform && divisor.base) return op + 1;
    for (unsigned lane : team.active.list()) {
        if (!team.value(divisor, lane)) team.fail("division-by-zero", op, lane, "");
    }
    return op + 1;
}

// No vector instruction divides 64 bits. Where lanes share a divisor, they multiply by its inverse.
template <class T, bool wants_remainder>
const Op* run_wide_division(Team& team, const Op* op) {
    Register &dividend = team.registers[op->in[0]], &divisor = team.registers[op->in[1]];
    if (!dividend.form || divisor.form || T(divisor.base) <= 0)
        return lanewise<divide<T, wants_remainder>>(team, op);
    Word by = divisor.base, inverse = ~Word(0) / by;
    const T* values = team.source(dividend).at<T>(0);
    Word* results = team.target(team.registers[op->out[0]]).as<Word>();
    for (auto [first, count] : team.active.stretches()) {
        for (Size lane = first; lane < first + count; lane++) {
            Word sign = -Word(values[lane] < 0), whole = (values[lane] ^ sign) - sign;
            Word quotient = wide_high_unsigned(whole, inverse),
                 rest = whole - quotient * by;  // one too few at most
            Word result = wants_remainder ? std::min(rest, rest - by) : quotient + (rest >= by);
            results[lane] = (result ^ sign) - sign;
        }
    }
    return op + 1;
}

void lower_divide(Lowering& code) {
    Type type = integer_type(code);
    Slots in = extended_operands(code, type, 2);
    if (!code.value_of(in[1]).value_or(0) && !code.in_library())
        code.emit(check_divisor, {}, {in[1]}, Role::divisor);
    Form form = code.opcode == "div" ? by_type(type, CUFERRY_FORM(lanewise<divide<T, false>>))
                                     : by_type(type, CUFERRY_FORM(lanewise<divide<T, true>>));
    Op& op = emit(code, form, code.write(0, type), in);
    if (!type.is_wide()) return;
    op.run =
        code.opcode == "div"
            ? (type.is_signed() ? run_wide_division<s64, false> : run_wide_division<u64, false>)
            : (type.is_signed() ? run_wide_division<s64, true> : run_wide_division<u64, true>);
}

void lower_logic(Lowering& code) {
    Type type = integer_type(code, true);
    bool inverts = code.opcode == "not";
    if (inverts && type.kind != Type::predicate) code.lack();
    Slots in = operands(code, type, inverts ? 1 : 2);
    if (inverts) in.push_back(code.constant(1, false));
    Form form = code.opcode == "and" ? by_width(type, CUFERRY_FORM(lanewise<both<T>>))
                : code.opcode == "or"
                    ? by_width(type, CUFERRY_FORM(lanewise<either<T>>, either_rule<T>))
                    : by_width(type, CUFERRY_FORM(lanewise<differ<T>>));
    emit(code, form, code.write(0, type), in,
         type.kind == Type::predicate ? Role::number : Role::bitwise);
}

void lower_shift(Lowering& code) {
    Type type = integer_type(code);
    if (code.operand_count() != 3) code.lack();
    Slot value = code.read(1, type), by = code.read(2, types::b32), out = code.write(0, type);
    if (code.opcode == "shl") {
        return void(emit(code,
                         by_width(type, CUFERRY_FORM(lanewise<shift_left<T>>, shift_left_rule)),
                         out, {value, by}));
    }
    emit(code, by_type(type, CUFERRY_FORM(lanewise<shift_right<T>>)), out,
         {extended(code, value, type), by});
}

void lower_extreme(Lowering& code) {
    Type type = integer_type(code);
    if (code.opcode == "abs") {
        Run run = type.is_wide() ? lanewise<magnitude<s64>> : lanewise<magnitude<s32>>;
        return void(emit(code, {run}, code.write(0, type), extended_operands(code, type, 1)));
    }
    Form form = code.opcode == "min"
                    ? by_type(type, CUFERRY_FORM(lanewise<least<T>>, extreme_rule<T, true>))
                    : by_type(type, CUFERRY_FORM(lanewise<greatest<T>>, extreme_rule<T, false>));
    emit(code, form, code.write(0, type), extended_operands(code, type, 2), Role::add);
}

// Compilers write `(x | y) < 0` for `x < 0 || y < 0`, whose operands are affine.
void test_sign(Lowering& code, Form test, Run join, Slot out, Slots in, Size tested) {
    const Op* source = code.source_of(in[tested]);
    if (!source || source->run != lanewise<either<u32>>) return void(emit(code, test, out, in));
    Slots parts = source->in;
    for (Slot& part : parts)
        in[tested] = part, test_sign(code, test, join, part = code.temporary(false), in, tested);
    emit(code, {join}, out, parts);
}

void lower_comparison(Lowering& code) {
    int test = code.take_one({"eq", "ne", "lt", "ge", "gt", "le", "lo", "hs", "hi", "ls"});
    Type type = integer_type(code);
    if (test < 0) code.lack();
    if (test >= 6) test -= 4, type.kind = Type::unsigned_;
    Slots in = extended_operands(code, type, 2);
    if (test >= 4) test -= 2, std::swap(in[0], in[1]);
    Form form =
        test == 0   ? by_width(type, CUFERRY_FORM(lanewise<equal<T>>, equality_rule<T, true>))
        : test == 1 ? by_width(type, CUFERRY_FORM(lanewise<unequal<T>>, equality_rule<T, false>))
        : test == 2 ? by_type(type, CUFERRY_FORM(lanewise<less<T>>, order_rule<T, true>))
                    : by_type(type, CUFERRY_FORM(lanewise<not_less<T>>, order_rule<T, false>));
    Slot out = code.write(0, types::pred);
    bool is_sign = code.value_of(in[1]) == 0u, is_opposite = code.value_of(in[0]) == ~0u;
    if (test < 2 || !type.is_signed() || type.width != 32 || !(is_sign || is_opposite))
        return void(emit(code, form, out, in));
    Run join = (test == 2) == is_sign ? lanewise<either<u32>> : lanewise<both<u32>>;
    test_sign(code, form, join, out, in, !is_sign);
}

void lower_select(Lowering& code) {
    Type type = code.take_type();
    Op& op = emit_plain(code, type.is_wide() ? lanewise<choose<u64>> : lanewise<choose<u32>>, type,
                        {type, type, types::pred});
    op.rule = choose_rule, op.role = Role::select;
}

void lower_conversion(Lowering& code) {
    Type to = code.take_type(), from = code.take_type();
    if (!to.is_integer() || !from.is_integer() || code.operand_count() != 2) code.lack();
    Slot source = code.read(1, from);
    code.convert(code.write(0, to), source,
                 to.width <= from.width && !to.is_wide() ? types::b32 : from);
}

template <class To, class From>
constexpr Form extending{lanewise<cast<To, From>>, extend_rule<From>};

}  // namespace

void Lowering::convert(Slot to, Slot from, Type type) {
    if (type.kind == Type::predicate)
        return void(cpu::emit(*this, {lanewise<differ<u32>>}, to, {from, constant(1, false)}));
    auto step = [&](Form form, bool is_wide_after, bool is_last) {
        Slot next = is_last ? to : temporary(is_wide_after);
        cpu::emit(*this, form, next, {from}, Role::retype);
        from = next;
    };
    bool is_short = type.width < 32;
    if (is_wide(from) && (!type.is_wide() || !is_wide(to))) {
        step({lanewise<cast<u32, u64>>, truncate_rule}, false, !is_short && !is_wide(to));
    }
    if (is_short) {
        Form form = type.width == 8
                        ? (type.is_signed() ? extending<s32, s8> : extending<u32, u8>)
                        : (type.is_signed() ? extending<s32, s16> : extending<u32, u16>);
        step(form, false, !is_wide(to));
    }
    if (is_wide(to) && !is_wide(from))
        step(type.is_signed() ? extending<s64, s32> : extending<u64, u32>, true, true);
    if (from != to) copy(to, from);
}

Slot Lowering::add(Slot a, Word amount) {
    bool wide = is_wide(a);
    if (VirtualRegister known = draft_.registers[a]; known.is_constant)
        return constant(known.value + amount, wide, known.provenance);
    Slot result = temporary(wide);
    cpu::emit(*this, adding(wide ? types::b64 : types::b32), result, {a, constant(amount, wide)},
              Role::add);
    return result;
}

void add_integers(Handlers& handlers) {
    handlers.add({"add", "sub", "neg", "not"}, lower_add);
    handlers.add({"mul", "mad"}, lower_multiply);
    handlers.add({"div", "rem"}, lower_divide);
    handlers.add({"and", "or", "xor", "not"}, lower_logic);
    handlers.add({"shl", "shr"}, lower_shift);
    handlers.add({"min", "max", "abs"}, lower_extreme);
    handlers.add({"setp"}, lower_comparison);
    handlers.add({"selp"}, lower_select);
    handlers.add({"cvt"}, lower_conversion);
}

}  // namespace cuferry::cpu
