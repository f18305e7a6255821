// Checked views of what the host's pointers lead to.
#pragma once

#include <cxxabi.h>

#include "lengths.h"
#include "mappings.h"

namespace cf::internal {

struct Name {
    char text[768];

    CUFERRY_SELDOM explicit Name(const std::type_info& id) {
        char* plain = abi::__cxa_demangle(id.name(), nullptr, nullptr, nullptr);
        std::snprintf(text, sizeof text, "%s", plain ? plain : id.name());
        std::free(plain);
    }
};

inline void require_memory(View view, size_t element_size) {
    size_t bytes;
    if (__builtin_mul_overflow(view.count, element_size, &bytes) || bytes >> 56 ||
        !Readable().holds(view.data, bytes)) {
        fail("has the length %zu, which leads past the host's memory", view.count);
    }
}

[[gnu::noinline]] inline View host_elements(void*, const Link& link, const char* slot,
                                            const Scope& scope) {
    if (link.kind != Link::counted) return link.container->view(slot);
    View view{pointer_at(link, slot), 0};
    // An empty object may have no length at all, as with `offsets[n]` or `layers - 1`.
    if (!view.data && link.allows_null) return {};
    view.count = Lengths(Side::host, host_elements, nullptr).of(link, scope);
    if (view.data) return require_memory(view, link.target().size.host), view;
    if (view.count) fail("is null, but has the length %zu", view.count);
    return {};
}

struct Object {
    const Type* type;
    char* start;
};

// The whole object that a pointer to `base` leads to. Its type is null if it was not described.
[[gnu::noinline]] inline Object whole_object(const Type& base, char* pointer) {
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

// Throws `cause` again with the path to a link. The trails lie `stride` bytes apart, and the root's
// has no parent.
[[noreturn]] CUFERRY_SELDOM inline void fail_at(const char* trails, size_t stride, Trail last,
                                                const char* cause) {
    constexpr size_t shown = 6;  // at each end of a long path
    size_t depth = 0;
    Trail ends[2 * shown + 1];  // from the last: the first few, and then the latest few in a ring
    for (;; depth++, last = load<Trail>(trails + last.parent * stride)) {
        ends[depth < shown ? depth : shown + depth % (shown + 1)] = last;
        if (last.parent == nowhere) break;
    }
    char path[1024] = "";
    for (size_t level = depth; level--;) {
        size_t used = std::strlen(path), room = sizeof path - used;
        if (level >= shown && level + shown < depth) {
            std::snprintf(path + used, room, " ...%zu more... ", depth - 2 * shown);
            level = shown;
            continue;
        }
        const Trail& at = ends[level < shown ? level : shown + level % (shown + 1)];
        Trail above = load<Trail>(trails + at.parent * stride);
        const char* member = at.link->path;
        if (above.is_indexed()) {
            std::snprintf(path + used, room, "[%zu]%s", above.first + at.element, member);
        } else {
            bool is_arrow = above.link->kind == Link::one && *member == '.';
            std::snprintf(path + used, room, "%s%s", is_arrow ? "->" : "", member + is_arrow);
        }
    }
    fail("`%s%s` %s.", Name(*last.link->target().id).text, path, cause);
}

// `Step` starts with its trail.
template <class Step>
[[noreturn]] void fail_at(const Table<Step>& steps, const Trail& last, const char* cause) {
    static_assert(offsetof(Step, trail) == 0);
    fail_at(reinterpret_cast<const char*>(steps.begin()), sizeof(Step), last, cause);
}

}  // namespace cf::internal
