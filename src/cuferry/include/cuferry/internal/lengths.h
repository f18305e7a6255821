// Evaluates the length of a counted pointer, in the host's struct or in the device's.
#pragma once

#include "general.h"

namespace cf::internal {

// What a length can see.
struct Scope {
    const char* owner = nullptr;
    TypeOf type = nullptr;
    Indices indices{};
};

// For a link in the element of that index. `above` is the scope of the link that led there.
[[gnu::noinline]] inline Scope scope_of(const Link& link, const char* element, Side side,
                                        const Scope& above, size_t index) {
    if (link.owner) return {element + link.owner_offset.on(side), link.owner, link.indices};
    Scope scope = above;
    if (index != nowhere) scope.indices.add(index);
    for (int i = 0; i < link.indices.count; i++) scope.indices.add(link.indices.at[i]);
    return scope;
}

class Lengths {
public:
    // Gives the checked elements that a link leads to, for a length that indexes them.
    using Follow = View (*)(void* context, const Link& link, const char* slot, const Scope& scope);

    Lengths(Side side, Follow follow, void* context)
        : side_(side), follow_(follow), context_(context) {}

    size_t of(const Link& link, const Scope& scope) const {
        const Length& length = *link.length;
        long count = length.general ? (this->*length.general->evaluate)(length, scope)
                                    : field(length, scope);
        if (count < 0) fail("has the length %ld, which is negative", count);
        return count;
    }

private:
    friend const General* general_steps();

    [[gnu::noinline]] static long integer(const Length& length, const char* from) {
        if (length.bits == 32 && !length.first_bit) {
            return length.is_signed ? long(load<int>(from)) : long(load<unsigned>(from));
        }
        __uint128_t wide = 0;
        if (length.bits == 64 && !length.first_bit) {
            wide = load<std::uint64_t>(from);
        } else {
            std::memcpy(&wide, from, (length.first_bit + length.bits + 7) / 8);
        }
        unsigned unused = 64 - length.bits;
        std::uint64_t top = std::uint64_t(wide >> length.first_bit) << unused;
        if (length.is_signed) return long(top) >> unused;
        if (long(top >> unused) < 0) fail("has the length %lu, which no memory could hold", top);
        return top >> unused;
    }

    const char* member(const Length& length, const Scope& scope) const {
        if (side_ == Side::host) return scope.owner + length.offset;
        size_t offset = translate(scope.type(), length.offset, Side::host);
        if (offset == nowhere) fail("is counted by a member that the description does not list");
        return scope.owner + offset;
    }

    long field(const Length& length, const Scope& scope) const {
        return integer(length, member(length, scope));
    }

    View array(const Length& length, const Scope& scope) const {
        if (length.value) return {const_cast<char*>(member(length, scope)), size_t(length.value)};
        for (const Link& link : scope.type().links) {
            if (link.offset.host != length.offset) continue;
            if (link.kind != Link::counted && link.kind != Link::sequence) break;
            Scope own = scope_of(link, scope.owner, side_, scope, nowhere);
            return follow_(context_, link, scope.owner + link.offset.on(side_), own);
        }
        fail("is counted by the elements of a member that has no length itself");
    }

    [[gnu::noinline]] long value(const Length& length, const Scope& scope) const {
        if (length.operation == Length::number) return length.value;
        if (length.operation == Length::field) return field(length, scope);
        if (length.operation == Length::index) {
            if (length.value >= scope.indices.count) fail("is counted by an index, but has none");
            return scope.indices.at[length.value];
        }
        long a = value(*length.left, scope);
        if (length.operation == Length::element) {
            View numbers = array(length, scope);
            if (size_t(a) >= numbers.count) {
                fail("is counted by element %ld of a member that has %zu", a, numbers.count);
            }
            return integer(length, numbers.data + a * (length.bits / 8));
        }
        long b = value(*length.right, scope), result = 0;
        bool is_bad = false;
        switch (length.operation) {
            case '+':
                is_bad = __builtin_add_overflow(a, b, &result);
                break;
            case '-':
                is_bad = __builtin_sub_overflow(a, b, &result);
                break;
            case '*':
                is_bad = __builtin_mul_overflow(a, b, &result);
                break;
            case '/':
            case '%':
                is_bad = b == 0 || (b == -1 && a == INT64_MIN);
                if (!is_bad) result = length.operation == '/' ? a / b : a % b;
                break;
            default:
                is_bad = b < 0 || b > 62;
                if (!is_bad) result = a >> b;
                if (!is_bad && length.operation == '<') {
                    is_bad = __builtin_mul_overflow(a, 1l << b, &result);
                }
        }
        if (is_bad) {
            bool is_shift = length.operation == '<' || length.operation == '>';
            char sign[] = {length.operation, is_shift ? length.operation : '\0', '\0'};
            fail("has a length that cannot be computed: %ld %s %ld", a, sign, b);
        }
        return result;
    }

    Side side_;
    Follow follow_;
    void* context_;
};

}  // namespace cf::internal
