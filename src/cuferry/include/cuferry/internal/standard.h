// The operations on standard containers.
#pragma once

#include <new>

#include "sort.h"
#include "type.h"

namespace cf::internal {

template <class T>
T& object_at(const char* slot) {
    return *reinterpret_cast<T*>(const_cast<char*>(slot));
}

inline char* bytes_of(const volatile void* address) {
    return static_cast<char*>(const_cast<void*>(address));
}

template <class T>
void destroy(T& object) {
    if constexpr (std::is_array_v<T>) {
        for (auto& each : object) internal::destroy(each);
    } else {
        object.~T();
    }
}

template <class C>
Container container_of() {
    Container made;
    made.construct = made.destroy = [](char*) {};
    if constexpr (std::is_default_constructible_v<C>) {
        made.construct = [](char* slot) { ::new (slot) C(); };
        made.destroy = [](char* slot) { internal::destroy(object_at<C>(slot)); };
    }
    return made;
}

template <class T>
constexpr bool can_be_made = std::is_move_constructible_v<T>;

// Calls `use` with an empty T, even if T has no default constructor.
template <class T, class Use>
void with_blank(const Type& type, Use use) {
    struct Blank {
        const Type& type;
        alignas(T) char bytes[sizeof(T)];
        ~Blank() { destroy_members(type, bytes); }
    };
    Blank* blank = new Blank{type, {}};
    AtExit release{[=] { delete blank; }};
    construct_members(type, blank->bytes);
    use(std::move(object_at<T>(blank->bytes)));
}

template <class C>
void resize_sequence(char* slot, size_t count, [[maybe_unused]] const Type& type) {
    using T = typename C::value_type;
    C& items = object_at<C>(slot);
    if constexpr (std::is_default_constructible_v<T> && can_be_made<T>) {
        items.resize(count);
    } else {
        while (items.size() > count) items.pop_back();
        if constexpr (can_be_made<T>) {
            while (items.size() < count) {
                with_blank<T>(type, [&](T&& blank) { items.push_back(std::move(blank)); });
            }
        }
    }
}

template <class C>
View size_of(const char* slot) {
    return {nullptr, object_at<C>(slot).size()};
}

template <class C>
void list_elements(const char* slot, Table<char*>& elements) {
    for (auto& each : object_at<C>(slot)) elements.push_back(bytes_of(std::addressof(each)));
}

// cf::map finds its keys by bisection. A key lies at the start of its entry.
template <class C>
void sort_entries([[maybe_unused]] Table<char*>& entries) {
    if constexpr (has<mapped_in, C>) {
        using Key = typename C::key_type;
        Table<char*> spare;
        spare.grow(entries.size() / 2);
        merge_sort(entries.begin(), entries.size(), spare.begin(),
                   [](char* a, char* b) { return object_at<Key>(a) < object_at<Key>(b); });
    }
}

// Keys may be written only while their nodes are out of the container.
template <class C>
void open_nodes(char* slot, size_t count, [[maybe_unused]] const Type& type, Table<char*>& elements,
                Keeper& kept) {
    struct Nodes {
        C& items;
        std::vector<typename C::node_type> held{};
        Table<Keyed> dropped{};  // in order of address

        char* take(C& from) {
            char* address = bytes_of(std::addressof(*from.begin()));
            held.push_back(from.extract(from.begin()));
            return address;
        }
        ~Nodes() {
            for (auto& node : held) {
                size_t address;
                if constexpr (has<mapped_in, C>) {
                    address = size_t(std::addressof(node.key()));
                } else {
                    address = size_t(std::addressof(node.value()));
                }
                if (!lies_among(dropped, address)) items.insert(items.end(), std::move(node));
            }
        }
    };
    using T = typename C::value_type;
    C& items = object_at<C>(slot);
    Nodes* nodes = &kept.make<Nodes>(items);
    nodes->held.reserve(std::max(items.size(), count));
    while (!items.empty()) elements.push_back(nodes->take(items));
    sort_entries<C>(elements);
    while (elements.size() > count) {
        size_t address = size_t(elements.pop_back());
        nodes->dropped.push_back({address, address + 1});
    }
    sort_alone(nodes->dropped);
    if constexpr (can_be_made<T>) {
        while (elements.size() < count) {
            with_blank<T>(type, [&](T&& blank) { items.emplace(std::move(blank)); });
            elements.push_back(nodes->take(items));
        }
    }
}

template <class C>
constexpr bool is_bits = false;
template <class Allocator>
constexpr bool is_bits<std::vector<bool, Allocator>> = true;

// The link for a container of any form, whose elements are `target`.
template <class C>
Link link_to_elements(TypeOf target) {
    using T = typename C::value_type;
    constexpr Form form = form_of<C>();
    static const Container container = [] {
        Container made = container_of<C>();
        made.can_grow = can_be_made<T>;
        made.view = size_of<C>;
        if constexpr (is_bits<C>) {
            made.copy_bits = [](const char* slot, Keeper& kept) {
                Table<char>& bytes = kept.make<Table<char>>();
                for (bool bit : object_at<C>(slot)) bytes.push_back(bit);
                return bytes.begin();
            };
            made.open = [](char* slot, size_t count, const Type&, Table<char*>& elements,
                           Keeper& kept) {
                struct Bits {
                    C& bits;
                    Table<char> bytes{bits.size()};
                    ~Bits() {
                        for (size_t i = 0; i < bits.size(); i++) bits[i] = bytes[i] != 0;
                    }
                };
                object_at<C>(slot).resize(count);
                elements.push_back(kept.make<Bits>(object_at<C>(slot)).bytes.begin());
            };
        } else if constexpr (form == Form::vector) {
            made.view = [](const char* slot) {
                return View{bytes_of(object_at<C>(slot).data()), object_at<C>(slot).size()};
            };
            made.views = [](const char* slot, size_t stride, size_t count, View* out) {
                for (; count; count--, slot += stride) {
                    const C& each = object_at<C>(slot);
                    bool is_null = is_a<std::vector, C> && !each.size();
                    *out++ = {is_null ? nullptr : bytes_of(each.data()), each.size()};
                }
            };
            made.resize = resize_sequence<C>;
        } else if constexpr (form == Form::list) {
            made.list = list_elements<C>;
            made.open = [](char* slot, size_t count, const Type& type, Table<char*>& found,
                           Keeper&) {
                resize_sequence<C>(slot, count, type);
                list_elements<C>(slot, found);
            };
        } else {
            made.list = [](const char* slot, Table<char*>& elements) {
                list_elements<C>(slot, elements);
                sort_entries<C>(elements);
            };
            made.open = open_nodes<C>;
        }
        return made;
    }();
    Link::Kind kind = form == Form::vector ? Link::sequence : Link::scattered;
    Link link{is_bits<C> ? Link::bits : kind, target, &container};
    link.is_string = is_a<std::basic_string, C>;
    return link;
}

template <class C>
const Container* optional_container() {
    using T = std::remove_cv_t<typename C::value_type>;
    static const Container container = [] {
        Container made = container_of<C>();
        made.can_grow = can_be_made<T> || std::is_default_constructible_v<T>;
        made.view = [](const char* slot) {
            C& value = object_at<C>(slot);
            return value ? View{bytes_of(std::addressof(*value)), 1} : View{};
        };
        made.resize = [](char* slot, size_t count, [[maybe_unused]] const Type& type) {
            C& value = object_at<C>(slot);
            if (!count) return value.reset();
            if constexpr (std::is_default_constructible_v<T>) {
                value.emplace();
            } else if constexpr (can_be_made<T>) {
                with_blank<T>(type, [&](T&& blank) { value.emplace(std::move(blank)); });
            }
        };
        return made;
    }();
    return &container;
}

}  // namespace cf::internal
