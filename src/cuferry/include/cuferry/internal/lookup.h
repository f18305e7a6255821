// What a walk remembers, so that it does nothing twice.
#pragma once

#include "sort.h"

namespace cf::internal {

// A number for each address of each type, which starts as zero.
class Seen {
public:
    [[gnu::noinline]] size_t& operator()(const void* type, const void* address, size_t other = 0) {
        if (2 * used_ >= slots_.size()) {
            Table<Slot> old(std::max<size_t>(2 * slots_.size(), 32));
            old.swap(slots_);
            for (const Slot& each : old) {
                if (each.type) find(each) = each;
            }
        }
        Slot wanted{type, address, other, 0}, &slot = find(wanted);
        if (!slot.type) slot = wanted, used_++;
        return slot.value;
    }

    [[gnu::noinline]] size_t get(const void* type, const void* address, size_t other) const {
        return used_ ? find({type, address, other, 0}).value : 0;
    }

private:
    struct Slot {
        const void *type, *address;
        size_t other, value;
    };

    [[gnu::noinline]] Slot& find(const Slot& key) const {
        size_t mixed = size_t(key.address) + 31 * key.other + (size_t(key.type) << 20);
        size_t at = mixed * 0x9E3779B97F4A7C15 >> (__builtin_clzl(slots_.size()) + 1);
        for (;; at = (at + 1) & (slots_.size() - 1)) {
            Slot& slot = slots_[at];
            bool is_it = slot.address == key.address && slot.type == key.type;
            if (!slot.type || (is_it && slot.other == key.other)) return slot;
        }
    }

    Table<Slot> slots_;
    size_t used_ = 0;
};

// Sets of numbers. Each is a treap of ranges that do not overlap.
class Covered {
public:
    // Shorter ranges cost less to go over again than to look up.
    static constexpr size_t shortest = 16;

    // Adds a range to the set that the first three name, and returns its parts that were missing.
    CUFERRY_SELDOM const Table<Keyed>& add(const void* type, size_t first, size_t second,
                                           Keyed range) {
        size_t& root = roots_(type, reinterpret_cast<const void*>(first), second);
        if (spans_.empty()) spans_.push_back({});  // zero means none
        size_t added = spans_.grow(1), before, within, after;
        spans_[added] = {range.key, range.item, 0, 0};
        split(root, &Span::stop, range.key + 1, before, after);
        split(after, &Span::start, range.item, within, after);
        gaps_.truncate(0);
        absorb(within, spans_[added], range.key);
        if (range.key < range.item) gaps_.push_back(range);
        root = join(join(before, added), after);
        return gaps_;
    }

private:
    struct Span {
        size_t start, stop, left, right;
    };

    static size_t priority(size_t index) {
        index *= 0x9E3779B97F4A7C15;
        return (index ^ index >> 32) * 0x9E3779B97F4A7C15;
    }

    CUFERRY_SELDOM void split(size_t tree, size_t Span::*edge, size_t bound, size_t& below,
                              size_t& rest) {
        if (!tree) return void(below = rest = 0);
        Span& span = spans_[tree];
        if (span.*edge < bound)
            return below = tree, split(span.right, edge, bound, span.right, rest);
        rest = tree, split(span.left, edge, bound, below, span.left);
    }

    CUFERRY_SELDOM size_t join(size_t left, size_t right) {
        if (!left || !right) return left + right;
        if (priority(left) > priority(right)) {
            return spans_[left].right = join(spans_[left].right, right), left;
        }
        return spans_[right].left = join(left, spans_[right].left), right;
    }

    // `done` is where the gaps have been listed up to.
    CUFERRY_SELDOM void absorb(size_t tree, Span& into, size_t& done) {
        if (!tree) return;
        const Span& span = spans_[tree];
        absorb(span.left, into, done);
        if (done < span.start) gaps_.push_back({done, span.start});
        done = span.stop;
        if (span.start < into.start) into.start = span.start;
        if (span.stop > into.stop) into.stop = span.stop;
        absorb(span.right, into, done);
    }

    Seen roots_;
    Table<Span> spans_;
    Table<Keyed> gaps_;
};

// The lengths of C strings, of which many may be suffixes of one. Threads may share it.
class Texts {
public:
    // Like strnlen.
    [[gnu::noinline]] size_t length(const char* text, size_t room) {
        size_t lead = 2 * step - size_t(text) % step, size = strnlen(text, std::min(lead, room));
        if (size < lead) return size;
        Lock lock(mutex_);
        size_t at = lead, end;
        for (; !(end = ends_.get(this, text + at, 0)); at += step) {
            size = strnlen(text + at, std::min(step, room - at));
            end = size_t(text) + at + size;
            if (size < step) break;
        }
        for (; lead <= at; lead += step) ends_(this, text + lead) = end;
        return std::min(end - size_t(text), room);
    }

private:
    static constexpr size_t step = 1024;

    Seen ends_;  // for each multiple of `step` within a long string
    Mutex mutex_;
};

}  // namespace cf::internal
