#include "memory.h"

#include <pthread.h>

namespace cuferry::cpu {

std::atomic<Word> Memory::generation{1};

Memory& Memory::instance() {
    // Never destroyed, since blocks are released until the very end of the process.
    static Memory* memory = [] {
        pthread_atfork([] { memory->mutex.lock(); }, [] { memory->mutex.unlock(); },
                       [] { memory->mutex.unlock(); });
        return new Memory;
    }();
    return *memory;
}

}  // namespace cuferry::cpu
