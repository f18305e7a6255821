// Puts a Type together from its members.
#pragma once

#include "type.h"

namespace cf::internal {

// Types are never destroyed, and nor are their texts.
[[gnu::cold]] inline const char* joined(const char* first, const char* second) {
    size_t size = std::strlen(first) + std::strlen(second) + 1;
    char* both = new char[size];
    std::snprintf(both, size, "%s%s", first, second);
    return both;
}

[[gnu::cold]] inline void add_value(Type& type, Offsets offset, size_t size) {
    if (!type.values.empty()) {
        Type::Value& last = type.values.back();
        size_t end = last.offset.host + last.size;
        if (end == offset.host && last.offset.device + last.size == offset.device) {
            last.size += size;
            return;
        }
    }
    type.values.push_back({offset, size});
}

// Adds a member, or with `is_array` the `count` elements of a fixed array.
[[gnu::cold]] inline void add_part(Type& type, Offsets start, const Type& part, const char* name,
                                   bool is_array = false, size_t count = 1) {
    type.parts.push_back({start, &part, count});
    type.has_addresses |= part.has_addresses;
    if (part.is_leaf()) return add_value(type, start, count * part.size.host);
    for (size_t i = 0; i < count; i++) {
        Offsets offset = start + part.size * i;
        for (auto& value : part.values) add_value(type, offset + value.offset, value.size);
        for (auto& each : part.classes) type.classes.push_back({offset + each.offset, each.type});
        for (const Link& inner : part.links) {
            Link& link = type.links.push_back(inner);
            link.offset = offset + inner.offset;
            link.owner_offset = offset + inner.owner_offset;
            char index[24];
            std::snprintf(index, sizeof index, "[%zu]", i);
            link.path = joined(is_array ? index : name, inner.path);
            if (link.owner || !is_array) continue;
            link.indices = {{i}, 1};
            for (int k = 0; k < inner.indices.count; k++) link.indices.add(inner.indices.at[k]);
        }
    }
    if (part.general) type.general = part.general;
    type.inherits_scope |= part.inherits_scope;
}

[[gnu::cold]] inline void add_link(Type& type, const Link& link) {
    type.links.push_back(link);
    type.inherits_scope = true;
}

[[gnu::cold]] inline bool reads_field(const Length* length, const Length& field) {
    if (!length) return false;
    return (length->operation == Length::field && length->offset == field.offset &&
            length->first_bit == field.first_bit) ||
           reads_field(length->left, field) || reads_field(length->right, field);
}

// Makes a struct the owner of its links. A null pointer must have the length zero only if that
// length is a member which counts nothing else.
[[gnu::cold]] inline void take_ownership(Type& type, TypeOf owner) {
    for (Link& link : type.links) {
        if (link.owner || !link.length || link.length->operation != Length::field) continue;
        int uses = 0;
        for (size_t i = 0; i < type.links.size() && uses < 2; i++) {
            uses += !type.links[i].owner && reads_field(type.links[i].length, *link.length);
        }
        link.allows_null = uses > 1;
    }
    for (Link& link : type.links) {
        if (!link.owner) link.owner = owner, link.owner_offset = {};
    }
    type.inherits_scope = false;
}

// ".count" from a function's signature that ends as "[with auto Member = &Cell::count]".
struct MemberName {
    char text[256];

    [[gnu::cold]] explicit MemberName(const char* signature) {
        const char* name = std::strrchr(signature, ':') + 1;
        std::snprintf(text, sizeof text, ".%.*s", int(std::strcspn(name, "];)")), name);
    }
};

template <auto Member>
const char* signature_with() {
    return __PRETTY_FUNCTION__;
}

// The casts are C's, which may convert to a private base. They read nothing.
template <class T, class Base, class = void>
constexpr bool has_fixed_base = false;
template <class T, class Base>
constexpr bool has_fixed_base<T, Base, std::void_t<decltype((T*)std::declval<Base*>())>> = true;

template <class T, class Base>
size_t base_offset() {
    static_assert(has_fixed_base<T, Base>,
                  "cuferry cannot copy a class whose base is virtual, or is inherited twice.");
    constexpr std::uintptr_t somewhere = 1 << 20;
    return reinterpret_cast<std::uintptr_t>((Base*)reinterpret_cast<T*>(somewhere)) - somewhere;
}

// In the Itanium ABI a pointer to a data member is its offset.
template <class T, class M, class Owner>
size_t member_offset(M Owner::*member) {
    return base_offset<T, Owner>() + load<size_t>(reinterpret_cast<const char*>(&member));
}

}  // namespace cf::internal
