// Memory and a vector of plain data. Each std::vector of a new type would add to every compile.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <new>

namespace cf::internal {

using std::size_t;

inline size_t round_up(size_t value, size_t multiple) { return (value + multiple - 1) & -multiple; }

// Bytes that are not cleared. A few large ones are kept for later calls, since new pages cost more
// than the work that is done in them.
class Bytes {
public:
    Bytes() = default;
    Bytes(const Bytes&) = delete;
    ~Bytes() { give_back(own_); }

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

template <class T>
class Table {
public:
    Table() = default;
    explicit Table(size_t count) {  // of zeros
        grow(count);
        if (count) std::memset(bytes_.data(), 0, count * sizeof(T));
    }

    size_t size() const { return size_; }
    bool empty() const { return !size_; }
    T* begin() const { return reinterpret_cast<T*>(bytes_.data()); }
    T* end() const { return begin() + size_; }
    T& back() const { return end()[-1]; }
    T& operator[](size_t index) const { return begin()[index]; }

    // The new elements are left for the caller, or its threads, to write. Returns the first's
    // index.
    size_t grow(size_t count) {
        size_t used = size_ * sizeof(T), wanted = used + count * sizeof(T), ample = 2 * used + 512;
        if (wanted > bytes_.capacity()) bytes_.reserve(wanted > ample ? wanted : ample, used, 16);
        return (size_ += count) - count;
    }
    T& push_back(T item) {
        grow(1);
        return back() = item;
    }
    T pop_back() { return begin()[--size_]; }
    void truncate(size_t count) { size_ = count; }

    void swap(Table& other) {
        size_t count = size_;
        size_ = other.size_, other.size_ = count;
        bytes_.swap(other.bytes_);
    }

private:
    Bytes bytes_;
    size_t size_ = 0;
};

}  // namespace cf::internal
