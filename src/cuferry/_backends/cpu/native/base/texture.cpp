#include "texture.h"

#include <mutex>
#include <unordered_map>

namespace cuferry::cpu {
namespace {

std::mutex mutex;
// Never destroyed, since a program's own destructors may use it.
auto& textures = *new std::unordered_map<Word, std::shared_ptr<const Texture>>;
Word last = 0;

}  // namespace

Word add_texture(std::shared_ptr<const Texture> texture) {
    std::lock_guard lock(mutex);
    return textures.emplace(++last, std::move(texture)).first->first;
}

void remove_texture(Word handle) {
    std::lock_guard lock(mutex);
    textures.erase(handle);
}

std::shared_ptr<const Texture> find_texture(Word handle) {
    std::lock_guard lock(mutex);
    auto found = textures.find(handle);
    return found == textures.end() ? nullptr : found->second;
}

bool was_texture(Word handle) {
    std::lock_guard lock(mutex);
    return handle - 1 < last;
}

}  // namespace cuferry::cpu
