// Memory and a vector of plain data. Each std::vector of a new type would add to every compile.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>  // for std::min, at less cost than <algorithm>

#include "basics.h"

#define CUFERRY_SELDOM [[gnu::cold, gnu::noinline]]

namespace cf::internal {

using std::size_t;
using namespace cuferry::basics;

inline size_t round_up(size_t value, size_t multiple) { return (value + multiple - 1) & -multiple; }

// Bytes that are not cleared. A few large ones are kept for later calls, since new pages cost more
// than the work that is done in them.
class Bytes {
public:
    Bytes() = default;
    Bytes(const Bytes&) = delete;
    [[gnu::noinline]] ~Bytes() {
        if (own_.data) give_back(own_);
    }

    char* data() const { return own_.data; }
    size_t capacity() const { return own_.capacity; }

    [[gnu::noinline]] void reserve(size_t wanted, size_t used = 0, size_t alignment = 256) {
        if (wanted <= own_.capacity) return;
        Piece larger{};
        if (wanted >= kept_from) exchange_spare(larger, wanted);
        if (!larger.data) {
            if (wanted >= kept_from) alignment = wanted >= 2 * huge_page ? huge_page : 256;
            larger.capacity = round_up(wanted, alignment);
            larger.data = static_cast<char*>(std::aligned_alloc(alignment, larger.capacity));
            if (!larger.data) throw std::bad_alloc();
            if (alignment == huge_page) madvise(larger.data, larger.capacity, MADV_HUGEPAGE);
        }
        if (used) std::memcpy(larger.data, own_.data, used);
        give_back(own_);
        own_ = larger;
    }

    void swap(Bytes& other) { swap(own_, other.own_); }

private:
    struct Piece {
        char* data;
        size_t capacity;
    };
    static constexpr size_t kept_from = 1 << 20, kept_up_to = 64 << 20, huge_page = 2 << 20;

    static void swap(Piece& a, Piece& b) {
        Piece first = a;
        a = b, b = first;
    }

    [[gnu::noinline]] static void give_back(Piece piece) {
        if (piece.capacity >= kept_from && piece.capacity <= kept_up_to) exchange_spare(piece, 0);
        std::free(piece.data);
    }

    // For the smallest spare of at least `wanted` bytes, if that is better for the caller or, with
    // none wanted, for the spares. A thread that finds them in use does without.
    [[gnu::cold]] static void exchange_spare(Piece& piece, size_t wanted) {
        static Piece spares[3];
        static bool is_busy;
        if (__atomic_test_and_set(&is_busy, __ATOMIC_ACQUIRE)) return;
        Piece* best = nullptr;
        for (Piece& each : spares) {
            if (each.capacity >= wanted && (!best || each.capacity < best->capacity)) best = &each;
        }
        if (best && (wanted || best->capacity < piece.capacity)) swap(piece, *best);
        __atomic_clear(&is_busy, __ATOMIC_RELEASE);
    }

    Piece own_{};
};

// What a Table does whatever its type, so that it is compiled once.
class Items {
public:
    size_t size() const { return size_; }
    bool empty() const { return !size_; }
    void truncate(size_t count) { size_ = count; }

    [[gnu::noinline]] void swap(Items& other) {
        std::swap(size_, other.size_);
        bytes_.swap(other.bytes_);
    }

protected:
    Items() = default;
    [[gnu::noinline]] Items(size_t count, size_t item) {
        if (count) std::memset(add(count, item), 0, count * item);
    }

    [[gnu::noinline]] char* add(size_t count, size_t item) {
        size_t used = size_ * item, wanted = used + count * item, ample = 2 * used + 512;
        if (wanted > bytes_.capacity()) bytes_.reserve(wanted > ample ? wanted : ample, used, 16);
        size_ += count;
        return bytes_.data() + used;
    }

    Bytes bytes_;
    size_t size_ = 0;
};

template <class T>
class Table : public Items {
public:
    Table() = default;
    explicit Table(size_t count) : Items(count, sizeof(T)) {}  // of zeros

    T* data() const { return reinterpret_cast<T*>(bytes_.data()); }
    T* begin() const { return reinterpret_cast<T*>(bytes_.data()); }
    T* end() const { return begin() + size_; }
    T& back() const { return begin()[size_ - 1]; }
    T& operator[](size_t index) const { return begin()[index]; }

    // The new elements are left for the caller, or its threads, to write. Returns the first's
    // index.
    size_t grow(size_t count) { return add(count, sizeof(T)), size_ - count; }
    T& push_back(T item) { return *reinterpret_cast<T*>(add(1, sizeof(T))) = item; }
    T pop_back() { return begin()[--size_]; }
};

// Refers to a lambda, so that a function which takes one need not be a template.
template <class... Arguments>
struct Call {
    template <class Body>
    [[gnu::always_inline]] Call(const Body& body) : body_(&body), run_(run<Body>) {}
    void operator()(Arguments... arguments) const { run_(body_, arguments...); }

private:
    template <class Body>
    static void run(const void* body, Arguments... arguments) {
        (*static_cast<const Body*>(body))(arguments...);
    }

    const void* body_;
    void (*run_)(const void*, Arguments...);
};

// An object of any type, and how to let go of it.
struct Held {
    void* object;
    void (*release)(void*);
};

// Owns objects of any types, and destroys the latest first.
class Keeper {
public:
    Keeper() = default;
    [[gnu::noinline]] ~Keeper() {
        while (!held_.empty()) {
            if (Held last = held_.pop_back(); last.object) last.release(last.object);
        }
    }

    template <class T, class... Arguments>
    T& make(Arguments&&... arguments) {
        Held& held = add([](void* object) { delete static_cast<T*>(object); });
        return *static_cast<T*>(held.object = new T{static_cast<Arguments&&>(arguments)...});
    }

    // For the caller to fill, so that nothing is made that cannot be kept.
    [[gnu::noinline]] Held& add(void (*release)(void*)) {
        return held_.push_back({nullptr, release});
    }

private:
    Table<Held> held_;
};

}  // namespace cf::internal
