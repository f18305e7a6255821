// PTX's constant expressions: C's operators, on doubles and on integers of 64 bits.
#pragma once

#include "tokens.h"

namespace cuferry::cpu::ptx {

class Expressions : public Tokens {
public:
    using Tokens::Tokens;

    bool at_name() const { return at_word() && !at_warp_size(); }

    Operand constant(int depth = 0) {
        Operand test = binary(0, depth);
        if (!accept('?')) return test;
        Operand yes = constant(depth + 1), no = (expect(':'), constant(depth + 1));
        return test.value ? yes : no;
    }

private:
    static Operand integral(Word value, bool is_unsigned = false) {
        return {Operand::integer, false, {}, value, {}, is_unsigned};
    }

    bool at_warp_size() const { return at("WARP_SZ") && Tokens(*this).word() == "WARP_SZ"; }

    Operand binary(int weakest, int depth) {
        // With their strengths. One that starts like another comes before it.
        static constexpr std::pair<Text, int> operators[] = {
            {"||", 1}, {"&&", 2}, {"|", 3},  {"^", 4},  {"&", 5},  {"==", 6},
            {"!=", 6}, {"<<", 8}, {">>", 8}, {"<=", 7}, {">=", 7}, {"<", 7},
            {">", 7},  {"+", 9},  {"-", 9},  {"*", 10}, {"/", 10}, {"%", 10},
        };
        Operand left = unary(depth);
        while (peek() != ',' && peek() != ';') {
            auto found = std::find_if(std::begin(operators), std::end(operators),
                                      [&](auto each) { return at(each.first); });
            if (found == std::end(operators) || found->second <= weakest) break;
            accept(found->first);
            left = apply(found->first, left, binary(found->second, depth + 1));
        }
        return left;
    }

    Operand unary(int depth) {
        limit_depth(depth);
        if (at_warp_size()) return word(), integral(warp_size);
        if (accept('(')) {
            if (bool is_unsigned = accept_directive("u64"); is_unsigned || accept_directive("s64"))
                return expect(')'), integral(unary(depth + 1).value, is_unsigned);
            Operand inner = constant(depth + 1);
            return expect(')'), inner;
        }
        if (accept('+')) return unary(depth + 1);
        if (accept('~')) return integral(~unary(depth + 1).value, true);
        if (accept('!')) return integral(!unary(depth + 1).value);
        if (!accept('-')) return number();
        Operand inner = unary(depth + 1);
        Word sign = Word(1) << (inner.kind == Operand::real32 ? 31 : 63);
        return inner.value = inner.kind == Operand::integer ? -inner.value : inner.value ^ sign,
               inner;
    }

    template <class T>
    static std::optional<bool> compare(Text sign, T a, T b) {
        if (sign == "==" || sign == "!=") return (a == b) == (sign == "==");
        if (sign == "<" || sign == "<=") return a < b || (sign == "<=" && a == b);
        if (sign == ">" || sign == ">=") return a > b || (sign == ">=" && a == b);
        return {};
    }

    Operand apply(Text sign, const Operand& left, const Operand& right) const {
        if (left.kind != right.kind || left.kind == Operand::real32)
            fail("expected two integers or two doubles before this");
        Word a = left.value, b = right.value;
        if (left.kind == Operand::real64)
            return apply(sign, bit_cast<double>(a), bit_cast<double>(b));
        bool is_unsigned = left.is_unsigned || right.is_unsigned;
        if (auto holds = is_unsigned ? compare(sign, a, b) : compare(sign, s64(a), s64(b)))
            return integral(*holds);
        if (sign == "||" || sign == "&&") return integral(sign == "||" ? a || b : a && b);
        if ((sign == "/" || sign == "%") && !b) fail("expected a divisor other than zero");
        // clang-format off
        switch (sign[0]) {
            case '|': return integral(a | b, is_unsigned);
            case '^': return integral(a ^ b, is_unsigned);
            case '&': return integral(a & b, is_unsigned);
            case '<': return integral(a << b % 64, left.is_unsigned);
            case '>': return integral(left.is_unsigned ? a >> b % 64 : s64(a) >> b % 64, left.is_unsigned);
            case '+': return integral(a + b, is_unsigned);
            case '-': return integral(a - b, is_unsigned);
            case '*': return integral(a * b, is_unsigned);
            case '%': return integral(a % b, true);
            default: return integral(is_unsigned ? a / b : s64(b) == -1 ? -a : s64(a) / s64(b), is_unsigned);
        }
        // clang-format on
    }

    Operand apply(Text sign, double a, double b) const {
        if (auto holds = compare(sign, a, b)) return integral(*holds);
        if (Text("+-*/").find(sign) == Text::npos) fail("expected integers before this");
        double result = sign == "+" ? a + b : sign == "-" ? a - b : sign == "*" ? a * b : a / b;
        return {Operand::real64, false, {}, bit_cast<Word>(result)};
    }
};

}  // namespace cuferry::cpu::ptx
