// The memory of a fresh host copy.
#pragma once

#include "host_data.h"
#include "scratch.h"

namespace cf::internal {

// Objects that are the same on both sides lie in one mirror of the upload, where they overlap as
// they did there. The others are made member by member, and no constructor or destructor of
// theirs runs unless a standard container or std::unique_ptr holds them.
class Fresh {
public:
    Bytes mirror;
    char* root = nullptr;
    const Owner token = Owner(new char);  // what its std::shared_ptrs share
    bool has_pointers = false;

    Fresh() = default;
    Fresh(const Fresh&) = delete;

    [[gnu::cold]] ~Fresh() {
        Table<Slot> owners;
        Table<Elements> pending;
        for (size_t i = 0; has_pointers && i < made_.size(); i++) pending.push_back(made_[i]);
        while (!pending.empty()) {
            Elements next = pending.pop_back();
            for (size_t i = 0; !next.type->is_leaf() && i < next.count; i++) {
                disarm(*next.type, next.start + i * next.type->size.host, pending, owners);
            }
        }
        // From the far end, or a long list would be destroyed by recursion.
        for (; !owners.empty(); owners.pop_back()) {
            owners.back().link->container->destroy(owners.back().at);
            std::memset(owners.back().at, 0, sizeof(void*));
        }
        for (const Elements& each : made_) {
            for (size_t i = 0; i < each.count; i++) {
                destroy_members(*each.type, each.start + i * each.type->size.host);
            }
            std::free(each.start);
        }
    }

    [[gnu::cold]] char* make(const Type& type, size_t count) {
        made_.push_back({&type, nullptr, 0});
        size_t alignment = std::max(type.alignment.host, sizeof(void*));
        size_t size = round_up(count * type.size.host + 1, alignment);
        char* start = static_cast<char*>(std::aligned_alloc(alignment, size));
        if (!start) throw std::bad_alloc();
        std::memset(start, 0, size);
        Elements& made = made_.back() = {&type, start, 0};
        for (; made.count < count; made.count++) {
            construct_members(type, start + made.count * type.size.host);
        }
        return start;
    }

    // Whether the link's target is made for it, and deleted by it.
    static bool owns(const Link& link) {
        return link.hold == Hold::unique && link.container->can_grow &&
               (link.kind == Link::one || (link.kind == Link::counted && link.container->resize));
    }

private:
    struct Elements {
        const Type* type;
        char* start;
        size_t count;
    };
    struct Slot {
        const Link* link;
        char* at;
    };

    // A destructor may free what its object points to, so it must find null and a length of zero.
    [[gnu::cold]] static void disarm(const Type& type, char* object, Table<Elements>& pending,
                                     Table<Slot>& owners) {
        for (const Link& link : type.links) {
            char* slot = object + link.offset.host;
            const Type& target = link.target();
            if (link.kind == Link::sequence || link.kind == Link::optional) {
                View view = link.container->view(slot);
                pending.push_back({&target, view.data, view.count});
            } else if (link.kind == Link::scattered) {
                Table<char*> elements;
                link.container->list(slot, elements);
                for (char* each : elements) pending.push_back({&target, each, 1});
            } else if (char* pointer = owns(link) ? pointer_at(link, slot) : nullptr) {
                owners.push_back({&link, slot});
                if (link.kind == Link::one) {
                    Object whole = whole_object(target, pointer);
                    if (whole.type) pending.push_back({whole.type, whole.start, 1});
                } else if (link.owner && !target.is_leaf()) {
                    try {
                        Scope scope = scope_of(link, object, Side::host, {}, nowhere);
                        pending.push_back(
                            {&target, pointer, host_elements(0, link, slot, scope).count});
                    } catch (const error&) {  // the user has changed its length
                    }
                }
            }
        }
        for (const Link& link : type.links) {
            if (!link.is_pointer() || owns(link)) continue;
            if (link.hold == Hold::unique) link.container->release(object + link.offset.host);
            if (link.hold == Hold::raw) store<char*>(object + link.offset.host, nullptr);
            const Length* length = link.owner ? link.length : nullptr;
            if (length && length->operation == Length::field && !length->first_bit) {
                std::memset(object + link.owner_offset.host + length->offset, 0, length->bits / 8);
            }
        }
    }

    Table<Elements> made_;
};

}  // namespace cf::internal
