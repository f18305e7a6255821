// Which bytes of an allocation have been written.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

#include "basics.h"

namespace cuferry::cpu {

// Calls `visit(index, bits)` for each word of a bitmap that a range of bits lies in, while it
// returns true.
template <class Visit>
bool for_each_word(Size start, Size count, Visit visit) {
    for (Size end = start + count; start < end;) {
        Size here = std::min(64 - start % 64, end - start);
        if (!visit(start / 64, low_bits(here) << start % 64)) return false;
        start += here;
    }
    return true;
}

// The same for `count` ranges that lie `stride` apart, with one call for each word.
template <class Visit>
void for_each_word(Size start, Size size, Size stride, Size count, Visit visit) {
    if (stride == size) size *= std::exchange(count, 1);
    Size current = start / 64;
    Word gathered = 0;
    for (Size i = 0; i < count; i++) {
        for_each_word(start + i * stride, size, [&](Size index, Word bits) {
            if (index != current) visit(std::exchange(current, index), std::exchange(gathered, 0));
            return gathered |= bits;
        });
    }
    visit(current, gathered);
}

// A bit for each byte. The system gives a large bitmap its pages only when they are touched, and
// bytes that are filled from the start need none. Any threads may mark and ask at once.
class Written {
public:
    // Fresh memory holds zeros. If the host can reach it, code that is not instrumented may fill
    // it, so there a byte that is not zero counts as written.
    const bool host_may_write;

    explicit Written(Size size, bool host_may_write = false)
        : host_may_write(host_may_write),
          size_(size),
          bits_(static_cast<Word*>(std::calloc(size / 64 + 1, sizeof(Word)))) {
        if (!bits_) throw std::bad_alloc();
    }
    Written(const Written&) = delete;
    ~Written() { std::free(bits_); }

    void mark(Size offset, Size count) {
        Size prefix = prefix_.load(std::memory_order_relaxed);
        if (offset + count <= prefix) return;
        while (offset <= prefix && count >= 4096) {
            if (offset + count <= prefix || prefix_.compare_exchange_weak(prefix, offset + count)) {
                return;
            }
        }
        mark(offset, count, count, 1);
    }

    // Elements that lie `stride` apart. It is faster if one thread has the bitmap to itself.
    void mark(Size offset, Size size, Size stride, Size count, bool is_alone = false) {
        for_each_word(offset, size, stride, count, [&](Size index, Word bits) {
            if (is_alone || bits == ~Word(0)) {
                __atomic_store_n(bits_ + index, bits | word(index), __ATOMIC_RELAXED);
            } else if (bits & ~word(index)) {
                __atomic_fetch_or(bits_ + index, bits, __ATOMIC_RELAXED);
            }
        });
    }

    void unmark(Size offset, Size count) {
        if (Size prefix = prefix_; count && offset < prefix) {
            prefix_ = offset;
            if (offset + count < prefix) mark(offset + count, prefix - offset - count);
        }
        for_each_word(offset, count, [&](Size index, Word bits) {
            if (bits & word(index)) __atomic_fetch_and(bits_ + index, ~bits, __ATOMIC_RELAXED);
            return true;
        });
    }

    void clear() { prefix_ = 0, std::fill_n(bits_, size_ / 64 + 1, 0); }

    // True only if all are written, but quick: it looks at no bits.
    bool surely_all(Size offset, Size count) const {
        return offset + count <= prefix_.load(std::memory_order_relaxed);
    }

    bool all(Size offset, Size count) const {
        Size start = std::max(offset, prefix_.load(std::memory_order_relaxed));
        return start >= offset + count ||
               for_each_word(start, offset + count - start,
                             [&](Size index, Word bits) { return !(bits & ~word(index)); });
    }

    bool all(Size offset, Size size, Size stride, Size count) const {
        Word missing = 0;
        for_each_word(offset, size, stride, count,
                      [&](Size index, Word bits) { missing |= bits & ~word(index); });
        return !missing || all(offset, (count - 1) * stride + size);
    }

    bool any(Size offset, Size count) const {
        return offset < prefix_.load(std::memory_order_relaxed) ||
               !for_each_word(offset, count,
                              [&](Size index, Word bits) { return !(bits & word(index)); });
    }

    // Follows a copy. A null `source` is all written, and the two ranges do not overlap.
    void copy(Size offset, const Written* source, Size from, Size count) {
        if (!source || source->all(from, count)) return mark(offset, count);
        unmark(offset, count);
        for_each_word(from, count, [&](Size index, Word bits) {
            Size prefix = source->prefix_, first = index * 64;
            bits &= source->word(index) |
                    low_bits(std::min<Size>(prefix - std::min(prefix, first), 64));
            while (bits) {
                unsigned start = lowest(bits);
                unsigned length = ~(bits >> start) ? lowest(~(bits >> start)) : 64;
                mark(offset + first + start - from, length);
                bits &= ~(low_bits(length) << start);
            }
            return true;
        });
    }

    // Makes `surely_all` true for the written bytes at the start. Each word is passed only once.
    void settle() {
        Size prefix = prefix_;
        while (prefix < size_) {
            Word missing = ~word(prefix / 64) >> prefix % 64;
            prefix += missing ? lowest(missing) : 64 - prefix % 64;
            if (missing) break;
        }
        prefix_ = prefix;
    }

    Size size() const { return size_; }

private:
    Word word(Size index) const { return __atomic_load_n(bits_ + index, __ATOMIC_RELAXED); }

    Size size_;
    Word* bits_;
    std::atomic<Size> prefix_{0};  // these bytes are written, whatever their bits say
};

}  // namespace cuferry::cpu
