// What a grid-stride loop needs to run a pass at a time. See `translation/strided_loops.py`.
#pragma once

#include "abi.h"

#define CUFERRY_INLINE __attribute__((always_inline))

namespace cuferry::cpu {

// Whether arithmetic on a name of this type runs no code of the user's and follows no reference.
template <class T>
constexpr bool is_plain = !__is_class(T) && !__is_union(T) && !__is_enum(T);
template <class T>
constexpr bool is_plain<T&> = false;
template <class T>
constexpr bool is_plain<T&&> = false;

// Of `decltype((name))`.
template <class T>
constexpr bool is_constant = is_plain<T>;
template <class T>
constexpr bool is_constant<const T&> = is_plain<T>;

template <class T, class = void>
constexpr bool is_integer = false;
template <class T>
constexpr bool is_integer<T, decltype(void(T() % 2))> = is_plain<T> && !__is_same(T, bool);

// The part of its loop that a thread is to run, and what came of it.
struct Passes {
    Word first = 0;        // the pass to begin with
    unsigned shift = 0;    // how far that pass is from pass 0, if the step is the grid's width
    bool single = false;   // no other pass is to follow
    bool resumed = false;  // the thread has made that pass, or found its loop ended there
    bool entered = false;
    bool completed = false;  // it reached the end of the pass with its variables as they were

    // Takes the counter to the first pass. False if it cannot.
    template <class Counter, class Step>
    CUFERRY_INLINE bool skip(Counter& counter, Step step) const {
        if constexpr (is_integer<Counter> && is_integer<decltype(step())>) {
            // Both say the same. Adding `shift` cancels the thread loop's subtraction of it.
            const Word distance = first * Word(step());
            counter =
                distance == shift ? Counter(counter + shift) : Counter(Word(counter) + distance);
            return true;
        }
        return false;
    }

    CUFERRY_INLINE bool enter(bool condition) { return entered = condition; }
};

template <Size bytes>
struct Unsigned {
    using Type = unsigned char;
};
template <>
struct Unsigned<4> {
    using Type = unsigned;
};
template <>
struct Unsigned<8> {
    using Type = Word;
};

// Tells whether a variable has changed. It is there for the optimiser to fold, which is the proof.
template <class T>
class Snapshot {
public:
    CUFERRY_INLINE Snapshot(const T& variable) : now_((const Unit*)__builtin_addressof(variable)) {
        __builtin_memcpy(old_, now_, sizeof old_);
    }

    template <Size at = 0>
    CUFERRY_INLINE bool same() const {
        if constexpr (at < count) return old_[at] == now_[at] && same<at + 1>();
        return sizeof old_ == sizeof(T);
    }

private:
    using Unit = typename Unsigned<(alignof(T) < 8 ? alignof(T) : 8)>::Type;
    static constexpr Size count = sizeof(T) <= 32 * sizeof(Unit) ? sizeof(T) / sizeof(Unit) : 1;

    const Unit* now_;
    Unit old_[count];
};

}  // namespace cuferry::cpu
