// A type as the upload and the download read it. They are not templates, so a program compiles them
// once however many types it has.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
#include <typeinfo>

#include "../error.h"
#include "forms.h"
#include "table.h"

namespace cf::internal {

struct Type;
struct General;
const General* general_steps();  // see general.h
// Types may lead to each other in a circle, so each is made when it is first asked for.
using TypeOf = const Type& (*)();
// A std::shared_ptr<const void>, which a Keeper holds.
using Share = const void*;

enum class Side { host, device };

struct Offsets {
    size_t host = 0, device = 0;
    size_t on(Side side) const { return side == Side::host ? host : device; }
    Offsets operator+(Offsets other) const { return {host + other.host, device + other.device}; }
    Offsets operator*(size_t count) const { return {host * count, device * count}; }
};

struct View {
    char* data;
    size_t count;
};

// Operations on a standard container or smart pointer at `slot`. Each has those that suit it.
struct Container {
    void (*construct)(char* slot) = nullptr;
    void (*destroy)(char* slot) = nullptr;
    View (*view)(const char* slot) = nullptr;  // with no data where the elements are not adjacent
    void (*views)(const char* slot, size_t stride, size_t count, View* out) = nullptr;
    void (*resize)(char* slot, size_t count, const Type& element) = nullptr;
    bool can_grow = true;
    // The elements that are not adjacent, in the device's order.
    void (*list)(const char* slot, Table<char*>& elements) = nullptr;
    // Resizes it and lists its elements for writing. It is whole again when `kept` is gone.
    void (*open)(char* slot, size_t count, const Type& element, Table<char*>& elements,
                 Keeper& kept) = nullptr;
    char* (*copy_bits)(const char* slot, Keeper& kept) = nullptr;  // as bytes
    // Makes a smart pointer lead to `target`. `kept` keeps its former target alive.
    void (*point)(char* slot, char* target, Share share, Keeper& kept) = nullptr;
    Share (*share)(const char* slot, Keeper& kept) = nullptr;
    // The first share of `held`. `whole` is the object, if it has the pointer's type.
    Share (*adopt)(Held held, char* whole, Keeper& kept) = nullptr;
    bool (*has_share)(const char* slot, Share share) = nullptr;
    void (*release)(char* slot) = nullptr;
};

// A node of a length's expression.
struct Length {
    enum : char { number = 'n', index = 'i', field = 'f', element = '[' };
    char operation;  // one of those, or an operator
    long value = 0;  // the number, the index's level, or the count of a fixed array
    size_t offset = 0;
    unsigned first_bit = 0, bits = 0;
    bool is_signed = false;
    const Length *left = nullptr, *right = nullptr;
    const General* general = nullptr;  // in the root of any but a field
};

constexpr int most_indices = 4;
struct Indices {
    size_t at[most_indices];
    int count = 0;
    void add(size_t index) {
        if (count < most_indices) at[count++] = index;
    }
};

// A member that is more than its bytes.
struct Link {
    enum Kind {
        one,
        counted,
        text,
        sequence,   // adjacent elements that a container owns
        scattered,  // others
        bits,       // std::vector<bool>
        optional,
        address,  // a smart pointer that is not followed
        opaque,
    } kind;
    TypeOf target;
    const Container* container = nullptr;
    Hold hold = Hold::raw;
    const Length* length = nullptr;
    bool is_const = false;     // the target
    bool is_string = false;    // a zero follows its elements
    bool allows_null = false;  // whatever the length
    bool is_single = false;    // a root that is one object, whose path has no index
    Offsets offset{};
    // The struct whose members the length reads. With none, it is that of the link above.
    TypeOf owner = nullptr;
    Offsets owner_offset{};
    Indices indices{};  // in the fixed arrays between the owner and here
    const char* path = "";

    bool is_pointer() const { return kind <= text; }
    // A std::unique_ptr whose target a download can make, since `delete` frees it.
    bool is_owner() const {
        return hold == Hold::unique && container->can_grow &&
               (kind == one || (kind == counted && container->resize));
    }
};

struct Type {
    struct Value {
        Offsets offset;
        size_t size;
    };
    struct Part {  // a member, or all the elements of a fixed array
        Offsets offset;
        const Type* type;
        size_t count;
    };
    struct Class {
        Offsets offset;
        const Type* type;
    };
    struct Derived {
        TypeOf type;
        size_t base_offset;
    };
    struct Dynamic {
        const std::type_info* id;
        char* start;
    };

    Offsets size, alignment;
    const std::type_info* id = nullptr;  // of the host's type
    bool is_same = true;                 // the device's type is the host's
    bool inherits_scope = false;         // a link has no owner
    const General* general = nullptr;    // if it needs more than containers and arrays of numbers
    Table<Value> values;                 // the bytes that cross in both directions
    Table<Link> links;
    Table<Part> parts;
    bool has_addresses = false;     // it is, or has as a part, a raw pointer that is not followed
    Table<Class> classes;           // those with virtual functions: itself, and members
    void* (*allocate)() = nullptr;  // its own `new`, if any
    // These are for a class with virtual functions.
    Dynamic (*identify)(const char* object) = nullptr;
    const void* constructor = nullptr;  // a kernel that builds one from another
    Table<Derived> derived;

    bool is_leaf() const { return links.empty() && classes.empty() && is_same; }
};

template <class T>
T load(const char* from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class T>
void store(char* to, T value) {
    std::memcpy(to, &value, sizeof value);
}

inline char* pointer_at(const Link& link, const char* slot) {
    return link.container ? link.container->view(slot).data : load<char*>(slot);
}

// Gives zeroed bytes empty containers. No constructor of the user's runs.
inline void construct_members(const Type& type, char* object) {
    for (const Link& link : type.links) {
        if (link.container) link.container->construct(object + link.offset.host);
    }
}

inline void destroy_members(const Type& type, char* object) {
    for (const Link& link : type.links) {
        if (link.container) link.container->destroy(object + link.offset.host);
    }
}

inline bool is_overaligned(const Type& type) {
    return type.alignment.host > __STDCPP_DEFAULT_NEW_ALIGNMENT__;
}

// An object with no contents, in memory that `delete` can free.
inline char* new_blank(const Type& type) {
    size_t size = type.size.host;
    void* memory = type.allocate ? type.allocate()
                   : is_overaligned(type)
                       ? ::operator new(size, std::align_val_t(type.alignment.host))
                       : ::operator new(size);
    char* object = static_cast<char*>(std::memset(memory, 0, size));
    construct_members(type, object);
    return object;
}

constexpr size_t nowhere = ~size_t(0);

// An offset from the start of an array of `type`, as it is on the other side. It is `nowhere`
// within a container. If `wanted` is a twin's type, the result is where such a twin starts.
[[gnu::noinline]] inline size_t translate(const Type& type, size_t offset, Side from,
                                          const Type* wanted = nullptr) {
    if (type.is_same) return wanted && !wanted->is_same ? nowhere : offset;
    Side to = from == Side::host ? Side::device : Side::host;
    size_t start = offset / type.size.on(from) * type.size.on(to);
    offset %= type.size.on(from);
    if (offset == 0 && wanted && *wanted->id == *type.id) return start;
    for (const Type::Part& part : type.parts) {
        size_t inner = offset - part.offset.on(from);
        if (inner >= part.count * part.type->size.on(from)) continue;
        inner = translate(*part.type, inner, from, wanted);
        return inner == nowhere ? nowhere : start + part.offset.on(to) + inner;
    }
    return nowhere;
}

// Whether an array of `outer` has such a link at that offset. It descends by parts, since a fixed
// array may have very many links, and each link is the first of some part.
[[gnu::noinline]] inline bool has_link(const Type& outer, size_t slot, const Link& wanted,
                                       Side side) {
    if (outer.links.empty()) return false;
    slot %= outer.size.on(side);
    const Link& first = outer.links[0];
    if (first.offset.on(side) == slot && first.kind == wanted.kind &&
        *first.target().id == *wanted.target().id) {
        return true;
    }
    for (const Type::Part& part : outer.parts) {
        size_t within = slot - part.offset.on(side);
        if (within < part.count * part.type->size.on(side) &&
            has_link(*part.type, within, wanted, side)) {
            return true;
        }
    }
    return false;
}

// Whether an `inner` at that offset in an array of `outer` has its pointers where `outer` has.
[[gnu::noinline]] inline bool embeds(const Type& outer, size_t offset, const Type& inner,
                                     Side side) {
    if (&outer == &inner) return offset % outer.size.on(side) == 0;
    if (inner.links.empty()) return inner.classes.empty() || !outer.is_leaf();
    return has_link(outer, offset + inner.links[0].offset.on(side), inner.links[0], side);
}

// What can occur in the data of one root, which decides how much care it needs.
struct Features {
    const General* general = nullptr;
    bool pointers = false, containers = false, classes = false, addresses = false;
    bool borrowing_pointers = false;  // a fresh copy gives them targets that they do not own
    // These lead to what something else may own: to one object, and to one or more leaves.
    bool single_pointers = false, single_leaves = false, counted_leaves = false;
    bool needs_leaves = false;  // a download must see numbers or text before it writes anything

    [[gnu::cold]] explicit Features(const Type& root) {
        Table<const Type*> found;
        found.push_back(&root);
        auto add = [&](const Type& type) {
            for (const Type* known : found) {
                if (known == &type) return;
            }
            found.push_back(&type);
        };
        for (size_t i = 0; i < found.size(); i++) {
            const Type& type = *found[i];
            if (type.general) general = type.general;
            classes |= !type.classes.empty();
            containers |= !type.is_same;
            addresses |= type.has_addresses;
            for (const Type::Derived& each : type.derived) add(each.type());
            for (const Link& link : type.links) {
                add(link.target());
                pointers |= link.is_pointer();
                if (link.is_pointer()) {
                    bool is_one = link.kind == Link::one, is_leaf = link.target().is_leaf();
                    borrowing_pointers |=
                        !link.is_owner() && (!is_one || link.hold <= Hold::unique);
                    single_pointers |= is_one && !link.is_owner();
                    single_leaves |= is_one && is_leaf && !link.is_owner();
                    counted_leaves |= is_leaf && !is_one;
                }
                needs_leaves |= link.kind == Link::text || link.is_const || indexes(link.length);
            }
        }
    }

private:
    [[gnu::cold]] static bool indexes(const Length* length) {
        return length && (length->operation == Length::element || indexes(length->left) ||
                          indexes(length->right));
    }
};

}  // namespace cf::internal
