// Tables that grow to millions of entries without a page fault for every few hundred.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "pages.h"

namespace cuferry {

// A vector of plain data. Large ones lie in spare huge pages, and grow without being copied.
template <class T>
class Table {
public:
    Table() = default;
    Table(const Table&) = delete;
    ~Table() {
        is_mapped() ? page_source->give_back(room_, size_ * sizeof(T)) : std::free(room_.data);
    }

    T* data() const { return reinterpret_cast<T*>(room_.data); }
    int64_t size() const { return size_; }
    T& operator[](int64_t index) const { return data()[index]; }
    T& back() const { return data()[size_ - 1]; }

    void push(const T& value) { *extend(1) = value; }

    // The caller writes the new elements.
    T* extend(int64_t count) {
        size_t bytes = (size_ + count) * sizeof(T);
        if (bytes > room_.bytes) reserve(std::max({bytes, 2 * room_.bytes, kSmallest}));
        return data() + std::exchange(size_, size_ + count);
    }

    // The new elements are zero.
    void grow_to(int64_t size) {
        if (size <= size_) return;
        size_t bytes = (size - size_) * sizeof(T);
        char* added = reinterpret_cast<char*>(extend(size - size_));
        is_mapped() ? page_source->clear(added, bytes) : void(std::memset(added, 0, bytes));
    }

    void swap(Table& other) {
        std::swap(room_, other.room_);
        std::swap(size_, other.size_);
    }

private:
    static constexpr size_t kSmallest = 256, kMappedFrom = 512 << 10;

    bool is_mapped() const { return room_.bytes >= kMappedFrom; }

    void reserve(size_t bytes) {
        if (bytes < kMappedFrom) {
            void* data = std::realloc(room_.data, bytes);
            if (!data) throw std::bad_alloc();
            room_ = {static_cast<char*>(data), bytes};
            return;
        }
        Pages pages = is_mapped() ? room_ : Pages{};
        if (!page_source->grow(&pages, bytes)) throw std::bad_alloc();
        if (!is_mapped() && room_.data) {
            std::memcpy(pages.data, room_.data, size_ * sizeof(T));
            std::free(room_.data);
        }
        room_ = pages;
    }

    Pages room_{};
    int64_t size_ = 0;
};

// Numbers things by their type and their position: an address, divided by their alignment. Each
// has a cell, which holds its number plus 1, or else 0.
//
// Only pages of positions are hashed. Neighbours in memory stay neighbours here, where a hash of
// each address would cost a cache miss for every object.
class IdentityMap {
public:
    // The number that this thing already has; if it has none, it gets `number`.
    uint32_t number(uint64_t position, uint32_t type, uint32_t number) {
        int64_t index = locate(position, type);
        uint32_t& cell = cells()[index];
        if (!cell) cell = number + 1;
        return cell - 1;
    }

    // The index of its cell, or -1 if it has none yet. Threads may call this together.
    int64_t find(uint64_t position, uint32_t type) const {
        if (!pages_) return -1;
        const Slot& slot = slot_of(position / kPage, type);
        return slot.type ? slot.index * kPage + position % kPage : -1;
    }

    int64_t locate(uint64_t position, uint32_t type) {
        if (2 * pages_ >= slots_.size()) grow();
        Slot& slot = slot_of(position / kPage, type);
        if (!slot.type) slot = {position / kPage, type, uint32_t(pages_++)};
        return slot.index * kPage + position % kPage;
    }

    // Valid until the next `locate`.
    uint32_t* cells() {
        cells_.grow_to(pages_ * kPage);
        return cells_.data();
    }

private:
    static constexpr int64_t kPage = 256;

    struct Slot {
        uint64_t page;
        uint32_t type, index;  // a type is never 0
    };

    Slot& slot_of(uint64_t page, uint32_t type) const {
        for (uint64_t i = page * 0x9e3779b97f4a7c15 >> 32;; i++) {
            Slot& slot = slots_[i & (slots_.size() - 1)];
            if (!slot.type || (slot.page == page && slot.type == type)) return slot;
        }
    }

    void grow() {
        Table<Slot> other;
        other.grow_to(std::max<int64_t>(16, 2 * slots_.size()));
        other.swap(slots_);
        for (int64_t i = 0; i < other.size(); i++)
            if (other[i].type) slot_of(other[i].page, other[i].type) = other[i];
    }

    Table<Slot> slots_;
    Table<uint32_t> cells_;
    int64_t pages_ = 0;
};

}  // namespace cuferry
