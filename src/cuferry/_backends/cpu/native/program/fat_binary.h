// The containers in which nvcc embeds device code.
#pragma once

#include <vector>

#include "../base/basics.h"

namespace cuferry::cpu {

struct FatBinary {
    u32 magic;
    u16 version, header_size;
    u64 size;

    struct Entry {
        u16 kind, version;
        u32 header_size;
        u64 size;
        char others[40];
        u64 uncompressed_size;  // 0 if it is not compressed
    };

    // Empty if it has none that is plain text.
    std::string ptx() const {
        constexpr u16 ptx_kind = 1;
        const char* at = reinterpret_cast<const char*>(this) + header_size;
        for (const char* end = at + size; magic == 0xba55ed50 && at < end;) {
            auto* entry = reinterpret_cast<const Entry*>(at);
            const char* text = at + entry->header_size;
            if (entry->kind == ptx_kind && !entry->uncompressed_size) {
                return {text, strnlen(text, entry->size)};
            }
            if (!entry->header_size) break;
            at = text + entry->size;
        }
        return "";
    }
};

// What an object passes to __cudaRegisterFatBinary: see NVIDIA's fatbinary_section.h.
struct FatBinaryWrapper {
    int magic, version;
    const FatBinary* binary;
    const FatBinary* const* relocatable;  // of a device link; it ends with null

    std::vector<std::string> units() const {
        constexpr int linked_version = 2;
        const FatBinary* const alone[] = {binary, nullptr};
        std::vector<std::string> found;
        for (auto* each = version == linked_version ? relocatable : alone; *each; each++) {
            if (std::string text = (*each)->ptx(); !text.empty()) found.push_back(std::move(text));
        }
        return found;
    }
};

}  // namespace cuferry::cpu
