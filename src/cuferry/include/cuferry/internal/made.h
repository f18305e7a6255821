// Objects that a download makes, and that last as long as anything holds them.
#pragma once

#include "type.h"

namespace cf::internal {

// They are made member by member, so no constructor or destructor of theirs runs.
class Made {
public:
    const Type& type;
    Bytes memory;
    size_t count = 0;
    Made* mirror = nullptr;           // which it holds, for its raw pointers
    void (*disarm)(Made&) = nullptr;  // called before the members are destroyed

    [[gnu::noinline]] static Made& create(const Type& type, size_t count, Keeper& kept) {
        Held& held = kept.add(release);
        Made& made = *new Made(type);
        held.object = &made;
        if (!count) return made;
        size_t size = count * type.size.host;
        made.memory.reserve(size, 0, std::max(type.alignment.host, sizeof(void*)));
        std::memset(made.memory.data(), 0, size);
        for (; made.count < count; made.count++) construct_members(type, made.at(made.count));
        return made;
    }

    char* at(size_t index) const { return memory.data() + index * type.size.host; }

    Held hold() { return holders_++, Held{this, release}; }

    // Those that it holds wait their turn, or a long list would be destroyed by recursion.
    [[gnu::noinline]] static void release(void* object) {
        static thread_local Made* waiting;
        static thread_local bool is_busy;
        Made* made = static_cast<Made*>(object);
        if (made->holders_-- > 1) return;
        made->next_ = waiting, waiting = made;
        if (is_busy) return;
        for (is_busy = true; waiting; delete made) {
            made = waiting, waiting = made->next_;
            try {
                if (made->disarm) made->disarm(*made);
            } catch (const std::bad_alloc&) {
                made->count = 0;  // their destructors would not be safe, and this may not throw
            }
            for (size_t i = 0; i < made->count; i++) destroy_members(made->type, made->at(i));
            if (made->mirror) release(made->mirror);
        }
        is_busy = false;
    }

private:
    explicit Made(const Type& of) : type(of) {}

    Atomic<size_t> holders_{1};
    Made* next_ = nullptr;
};

}  // namespace cf::internal
