// Prepares the objects of a fresh copy for their end.
#pragma once

#include "host_data.h"
#include "made.h"

namespace cf::internal {

// Some made objects, and all that they own through containers and std::unique_ptr.
class Contents {
public:
    // A destructor may free what its object points to, so it must find null and a length of zero.
    static void disarm(Made& made) {
        Contents contents(made);
        for (const Slot& each : contents.borrowers_) {
            const Link& link = *each.link;
            char* slot = each.object + link.offset.host;
            if (link.hold == Hold::unique) link.container->release(slot);
            if (link.hold == Hold::raw) store<char*>(slot, nullptr);
            const Length* length = link.owner ? link.length : nullptr;
            if (length && length->operation == Length::field && !length->first_bit) {
                std::memset(each.object + link.owner_offset.host + length->offset, 0,
                            length->bits / 8);
            }
        }
        // From the far end, or a long list would be destroyed by recursion.
        while (!contents.owners_.empty()) {
            Slot last = contents.owners_.pop_back();
            char* slot = last.object + last.link->offset.host;
            last.link->container->destroy(slot);
            std::memset(slot, 0, sizeof(void*));
        }
    }

    // Clears the std::shared_ptrs by which the objects would keep themselves alive.
    CUFERRY_SELDOM static void drop_share(Made& made, Share share) {
        Keeper dropped;
        Contents contents(made);
        for (const Slot& each : contents.borrowers_) {
            const Container* container = each.link->container;
            char* slot = each.object + each.link->offset.host;
            if (each.link->hold != Hold::shared || !container->has_share(slot, share)) continue;
            container->point(slot, nullptr, nullptr, dropped);
        }
    }

private:
    struct Elements {
        const Type* type;
        char* start;
        size_t count;
    };
    struct Slot {
        const Link* link;
        char* object;
    };

    [[gnu::noinline]] explicit Contents(const Made& made) {
        pending_.push_back({&made.type, made.at(0), made.count});
        while (!pending_.empty()) {
            Elements next = pending_.pop_back();
            for (size_t i = 0; !next.type->links.empty() && i < next.count; i++) {
                for (const Link& link : next.type->links)
                    add(link, next.start + i * next.type->size.host);
            }
        }
    }

    void add(const Link& link, char* object) {
        char* slot = object + link.offset.host;
        const Type& target = link.target();
        Elements found{&target, nullptr, 0};
        if (link.is_pointer() && !link.is_owner()) {
            borrowers_.push_back({&link, object});
        } else if (link.kind == Link::sequence || link.kind == Link::optional) {
            View view = link.container->view(slot);
            found.start = view.data, found.count = view.count;
        } else if (link.kind == Link::scattered) {
            Table<char*> elements;
            link.container->list(slot, elements);
            for (char* each : elements) pending_.push_back({&target, each, 1});
        } else if (char* pointer = link.is_owner() ? pointer_at(link, slot) : nullptr) {
            owners_.push_back({&link, object});
            if (link.kind == Link::one) {
                Object whole = whole_object(target, pointer);
                if (whole.type) found = {whole.type, whole.start, 1};
            } else if (link.owner && !target.is_leaf()) {
                try {
                    Scope scope = scope_of(link, object, Side::host, {}, nowhere);
                    found = {&target, pointer, host_elements(0, link, slot, scope).count};
                } catch (const error&) {  // the user has changed its length
                }
            }
        }
        if (found.count) pending_.push_back(found);
    }

    Table<Elements> pending_;
    Table<Slot> owners_, borrowers_;
};

}  // namespace cf::internal
