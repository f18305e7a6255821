// Checked views of what the host's pointers lead to.
#pragma once

#include <cxxabi.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "lengths.h"

namespace cf::internal {

[[gnu::cold]] inline std::string name_of(const std::type_info& id) {
    std::unique_ptr<char, void (*)(void*)> name(
        abi::__cxa_demangle(id.name(), nullptr, nullptr, nullptr), std::free);
    return name ? name.get() : id.name();
}

// Only a long range is worth a system call.
inline void require_memory(View view, size_t element_size) {
    size_t bytes;
    bool is_absurd = __builtin_mul_overflow(view.count, element_size, &bytes) || bytes >> 56;
    if (!is_absurd && bytes >= 1 << 20) {
        auto start = reinterpret_cast<std::uintptr_t>(view.data);
        size_t lead = start % sysconf(_SC_PAGESIZE);
        is_absurd = msync(view.data - lead, lead + bytes, MS_ASYNC) != 0;
    }
    if (is_absurd) fail("has the length %zu, which leads past the host's memory", view.count);
}

inline View host_elements(void*, const Link& link, const char* slot, const Scope& scope) {
    if (link.kind != Link::counted) return link.container->view(slot);
    View view{pointer_at(link, slot), Lengths(Side::host, host_elements, nullptr).of(link, scope)};
    if (view.data) return require_memory(view, link.target().size.host), view;
    if (view.count && !link.allows_null) fail("is null, but has the length %zu", view.count);
    return {};
}

struct Object {
    const Type* type;
    char* start;
};

// The whole object that a pointer to `base` leads to. Its type is null if it was not described.
inline Object whole_object(const Type& base, char* pointer) {
    if (!base.identify) return {&base, pointer};
    Type::Dynamic found = base.identify(pointer);
    if (*found.id == *base.id) return {&base, pointer};
    for (const Type::Derived& each : base.derived) {
        if (*found.id == *each.type().id) return {&each.type(), found.start};
    }
    return {nullptr, found.start};
}

// How a walk reached some elements, from which an error gets its path.
struct Trail {
    size_t parent, element;  // the elements that lead here, and which one of them
    const Link* link;
    size_t first = 0;  // the index of the first in its container

    bool is_indexed() const {
        return link->kind != Link::one && link->kind != Link::optional && !link->is_single;
    }
    size_t index(size_t offset) const { return is_indexed() ? first + offset : nowhere; }
};

// Throws `cause` again with the path to a link. `Step` has a `trail`, whose root has no parent.
template <class Step>
[[noreturn, gnu::cold]] void fail_at(const Table<Step>& steps, Trail last, const char* cause) {
    constexpr size_t shown = 6;  // at each end of a long path
    size_t depth = 0;
    for (Trail at = last; at.parent != nowhere; at = steps[at.parent].trail) depth++;
    std::string path;
    Trail at = last;
    for (size_t level = 0; level < depth; level++, at = steps[at.parent].trail) {
        char part[64] = "";
        const Trail& above = steps[at.parent].trail;
        if (level < shown || level + shown >= depth) {
            path.insert(0, at.link->path);
            if (above.is_indexed()) {
                std::snprintf(part, sizeof part, "[%zu]", above.first + at.element);
            } else if (above.link->kind == Link::one && path[0] == '.') {
                path.replace(0, 1, "->");
            }
        } else if (level == shown) {
            std::snprintf(part, sizeof part, " ...%zu more... ", depth - 2 * shown);
        }
        path.insert(0, part);
    }
    fail("`%s%s` %s.", name_of(*at.link->target().id).c_str(), path.c_str(), cause);
}

}  // namespace cf::internal
