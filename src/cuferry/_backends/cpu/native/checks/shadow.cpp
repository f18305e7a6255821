#include "shadow.h"

namespace cuferry::cpu {
namespace {

constexpr Size small_chunk = 64 << 10, large_chunk = 2 << 20, most_spare_chunks = 128;

// Fresh pages cost more than the checks that fill them, so chunks are kept between launches.
// Memory's mutex guards them.
std::vector<char*>& spare_chunks() {
    static auto* chunks = new std::vector<char*>;
    return *chunks;
}

char* new_chunk(Size size) {
    if (LockedMemory lock; size == large_chunk && !spare_chunks().empty()) {
        char* chunk = spare_chunks().back();
        return spare_chunks().pop_back(), chunk;
    }
    void* chunk = std::aligned_alloc(size == large_chunk ? size : 64, size);
    if (chunk && size == large_chunk) madvise(chunk, size, MADV_HUGEPAGE);
    return static_cast<char*>(chunk);
}

}  // namespace

void trim_shadow_memory() {
    LockedMemory lock;
    for (char* chunk : spare_chunks()) std::free(chunk);
    spare_chunks().clear();
}

ShadowArena::~ShadowArena() {
    if (chunks_.empty()) return;
    LockedMemory lock;
    for (auto [chunk, size] : chunks_) {
        bool kept = size == large_chunk && spare_chunks().size() < most_spare_chunks;
        kept ? spare_chunks().push_back(chunk) : std::free(chunk);
    }
}

void* ShadowArena::take(Size bytes, bool capped) {
    bytes = round_up(bytes, 64);
    if (chunks_.empty() || used_ + bytes > chunks_.back().second) {
        Size size = chunks_.size() < 4 ? small_chunk : large_chunk;
        if (capped && taken_ + size > most_shadow_bytes) return taken_ = ~Size(0) / 2, nullptr;
        chunks_.reserve(chunks_.size() + 1);
        char* chunk = new_chunk(size);
        if (!chunk) throw std::bad_alloc();
        taken_ += size, used_ = 0;
        chunks_.push_back({chunk, size});
    }
    return std::memset(chunks_.back().first + (used_ += bytes) - bytes, 0, bytes);
}

Page& Shadow::make(Size number, ShadowArena& arena) {
    Page* fresh = new (arena.take(sizeof(Page), false)) Page{};
    fresh->sweeps = fresh->own_sweeps;
    fresh->extent = round_up(std::min(Page::size, bytes.size - number * Page::size), 64);
    std::lock_guard<std::mutex> lock(mutex_);
    if (Page* other = find(number)) return *other;
    made.push_back(number);
    pages_[number].store(fresh, std::memory_order_release);
    return *fresh;
}

void list_touches(Shadow& shadow, Use use, std::vector<Touch>& touches) {
    std::sort(shadow.made.begin(), shadow.made.end());
    for (Size number : shadow.made) {
        const Page& page = *shadow.find(number);
        const Word* words = page.touched[int(use)];
        for (Size i = 0; words && i < page.extent / 64u; i++) {
            for (Word bits = words[i]; bits;) {
                unsigned skipped = lowest(bits),
                         count = ~(bits >> skipped) ? lowest(~(bits >> skipped)) : 64;
                Address start = shadow.bytes.start + number * Page::size + i * 64 + skipped;
                if (touches.empty() || touches.back().use != use ||
                    touches.back().bytes.end() != start) {
                    touches.push_back({{start, 0}, use});
                }
                touches.back().bytes.size += count;
                bits &= ~low_bits(skipped + count);
            }
        }
    }
}

}  // namespace cuferry::cpu
