#include "host_heap.h"

#include <pthread.h>

namespace cuferry::cpu {
namespace {

struct Piece {
    Size size;
    std::unique_ptr<Origin> origin;
};

struct Heap {
    std::mutex mutex;
    // The table itself allocates. Thread-local storage would too, in a library that dlopen loads.
    std::atomic<pthread_t> holder{};
    std::map<Address, Piece> pieces;
    Size traced = 0;

    void lock() { mutex.lock(), holder = pthread_self(); }
    void unlock() { holder = {}, mutex.unlock(); }

    const std::pair<const Address, Piece>* find(Address address) const {
        auto after = pieces.upper_bound(address);
        if (after == pieces.begin()) return nullptr;
        auto& before = *std::prev(after);
        return Range{before.first, before.second.size}.holds(address) ? &before : nullptr;
    }
};

std::atomic<Heap*> watched{nullptr};
std::atomic<pthread_t> paused{};  // only the latest, since a pause just saves time
thread_local Range arrays[2];

template <class Use>
void with_heap(Use use) {
    Heap* heap = watched;
    if (!heap || heap->holder == pthread_self()) return;
    std::lock_guard<Heap> lock(*heap);
    use(*heap);
}

}  // namespace

void HostHeap::start() {
    auto unlock = [] { lasting<Heap>().unlock(); };
    pthread_atfork([] { lasting<Heap>().lock(); }, unlock, unlock);
    watched = &lasting<Heap>();
}

void HostHeap::stop() { watched = nullptr; }

HostHeap::Pause::Pause() { paused = pthread_self(); }
HostHeap::Pause::~Pause() { paused = {}; }

void HostHeap::remember(void* pointer, Size size) {
    if (!pointer || paused == pthread_self()) return;
    with_heap([&](Heap& heap) { heap.pieces[address_of(pointer)] = {size, nullptr}; });
}

void HostHeap::forget(void* pointer) {
    if (pointer) with_heap([&](Heap& heap) { heap.pieces.erase(address_of(pointer)); });
}

void HostHeap::trace(void* pointer) {
    with_heap([&](Heap& heap) {
        auto found = heap.pieces.find(address_of(pointer));
        // A trace takes microseconds, too long for a program that makes millions of small objects.
        if (found == heap.pieces.end() || (found->second.size < 1024 && heap.traced++ > 100000)) {
            return;
        }
        (found->second.origin = std::make_unique<Origin>())->capture();
    });
}

Range HostHeap::range_around(Address address) {
    Range range;
    with_heap([&](Heap& heap) {
        if (auto piece = heap.find(address)) range = {piece->first, piece->second.size};
    });
    for (Range array : arrays) {
        if (!range.start && array.start == address) range = array;
    }
    return range;
}

std::optional<Record> HostHeap::describe(Address address) {
    Range range;
    std::optional<Origin> origin;
    with_heap([&](Heap& heap) {
        auto piece = heap.find(address);
        if (piece) range = {piece->first, piece->second.size};
        if (piece && piece->second.origin) origin = *piece->second.origin;
    });
    if (!range.start) return {};
    Record record;
    record.text("space", "host").number("start", range.start).number("size", range.size);
    return origin ? record.trace("origin", *origin) : record;
}

extern "C" {
void cuferry_allocated(void* pointer, Size size) { HostHeap::remember(pointer, size); }
void cuferry_freeing(void* pointer) { HostHeap::forget(pointer); }

// See `host_code.h`. A size that the compiler does not know has all bits set.
void cuferry_note_arrays(const void* first, Size first_size, const void* second, Size second_size) {
    arrays[0] = ~first_size ? Range{address_of(first), first_size} : Range{};
    arrays[1] = ~second_size ? Range{address_of(second), second_size} : Range{};
}
}

}  // namespace cuferry::cpu
