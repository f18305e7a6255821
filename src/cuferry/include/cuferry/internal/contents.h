// What goes when some objects on the host do, and how those of a fresh copy are prepared for that.
#pragma once

#include "host_data.h"
#include "made.h"

namespace cf::internal {

// Some objects, and all that they own through containers and std::unique_ptr.
class Contents {
public:
    struct Elements {
        const Type* type;
        char* start;
        size_t count;
    };
    Table<Elements> all;  // each after its owner

    [[gnu::noinline]] explicit Contents(const Elements& first) {
        all.push_back(first);
        for (size_t done = 0; done < all.size(); done++) {
            Elements next = all[done];
            for (size_t i = 0; !next.type->links.empty() && i < next.count; i++) {
                for (const Link& link : next.type->links)
                    add(link, next.start + i * next.type->size.host);
            }
        }
    }

    // A destructor may free what its object points to, so it must find null and a length of zero.
    static void disarm(Made& made) {
        Contents contents({&made.type, made.at(0), made.count});
        for (const Elements& each : contents.all) clear_addresses(each);
        for (const Slot& each : contents.borrowers_) {
            const Link& link = *each.link;
            char* slot = each.object + link.offset.host;
            if (link.hold == Hold::unique) link.container->release(slot);
            if (link.hold == Hold::raw) store<char*>(slot, nullptr);
            if (link.owner) clear_fields(link.length, each.object + link.owner_offset.host);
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
        Contents contents({&made.type, made.at(0), made.count});
        for (const Slot& each : contents.borrowers_) {
            const Container* container = each.link->container;
            char* slot = each.object + each.link->offset.host;
            if (each.link->hold != Hold::shared || !container->has_share(slot, share)) continue;
            container->point(slot, nullptr, nullptr, dropped);
        }
    }

private:
    struct Slot {
        const Link* link;
        char* object;
    };

    // Shallow pointers lead to what the original objects own.
    [[gnu::noinline]] static void clear_addresses(const Elements& of) {
        for (size_t i = 0; of.type->has_addresses && i < of.count; i++) {
            char* object = of.start + i * of.type->size.host;
            if (of.type->parts.empty()) store<char*>(object, nullptr);
            for (const Type::Part& part : of.type->parts) {
                clear_addresses({part.type, object + part.offset.host, part.count});
            }
        }
    }

    [[gnu::noinline]] static void clear_fields(const Length* length, char* owner) {
        if (!length) return;
        if (length->operation == Length::field && !length->first_bit) {
            std::memset(owner + length->offset, 0, length->bits / 8);
        }
        clear_fields(length->left, owner), clear_fields(length->right, owner);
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
            for (char* each : elements) all.push_back({&target, each, 1});
        } else if (char* pointer = link.is_owner() ? pointer_at(link, slot) : nullptr) {
            owners_.push_back({&link, object});
            if (link.kind == Link::one) {
                Object whole = whole_object(target, pointer);
                if (whole.type) found = {whole.type, whole.start, 1};
            } else if (link.owner) {
                try {
                    Scope scope = scope_of(link, object, Side::host, {}, nowhere);
                    found = {&target, pointer, host_elements(0, link, slot, scope).count};
                } catch (const error&) {  // the user has changed its length
                }
            }
        }
        if (found.count) all.push_back(found);
    }

    Table<Slot> owners_, borrowers_;
};

}  // namespace cf::internal
