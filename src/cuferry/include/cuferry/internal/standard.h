// The operations on standard containers and smart pointers.
#pragma once

#include <algorithm>
#include <new>

#include "type.h"

namespace cf::internal {

template <class T>
T& object_at(const char* slot) {
    return *reinterpret_cast<T*>(const_cast<char*>(slot));
}

inline char* bytes_of(const volatile void* address) {
    return static_cast<char*>(const_cast<void*>(address));
}

template <class C>
Container container_of() {
    Container made;
    made.construct = made.destroy = [](char*) {};
    if constexpr (std::is_default_constructible_v<C>) {
        made.construct = [](char* slot) { ::new (slot) C(); };
        made.destroy = [](char* slot) { std::destroy_at(&object_at<C>(slot)); };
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
    std::unique_ptr<Blank> blank(new Blank{type, {}});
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
        auto less = [](char* a, char* b) { return object_at<Key>(a) < object_at<Key>(b); };
        if (!std::is_sorted(entries.begin(), entries.end(), less)) {
            std::sort(entries.begin(), entries.end(), less);
        }
    }
}

// Keys may be written only while their nodes are out of the container.
template <class C>
Owner open_nodes(char* slot, size_t count, [[maybe_unused]] const Type& type,
                 Table<char*>& elements) {
    struct Nodes {
        C& items;
        std::vector<typename C::node_type> held{};
        Table<char*> dropped{};  // in order of address

        char* take(C& from) {
            char* address = bytes_of(std::addressof(*from.begin()));
            held.push_back(from.extract(from.begin()));
            return address;
        }
        ~Nodes() {
            for (auto& node : held) {
                char* address;
                if constexpr (has<mapped_in, C>) {
                    address = bytes_of(std::addressof(node.key()));
                } else {
                    address = bytes_of(std::addressof(node.value()));
                }
                if (!std::binary_search(dropped.begin(), dropped.end(), address)) {
                    items.insert(items.end(), std::move(node));
                }
            }
        }
    };
    using T = typename C::value_type;
    C& items = object_at<C>(slot);
    std::shared_ptr<Nodes> nodes(new Nodes{items});
    nodes->held.reserve(std::max(items.size(), count));
    while (!items.empty()) elements.push_back(nodes->take(items));
    sort_entries<C>(elements);
    while (elements.size() > count) nodes->dropped.push_back(elements.pop_back());
    std::sort(nodes->dropped.begin(), nodes->dropped.end());
    if constexpr (can_be_made<T>) {
        while (elements.size() < count) {
            with_blank<T>(type, [&](T&& blank) { items.emplace(std::move(blank)); });
            elements.push_back(nodes->take(items));
        }
    }
    return nodes;
}

// The link for a container of any form, whose elements are `target`.
template <class C>
Link link_to_elements(TypeOf target) {
    using T = typename C::value_type;
    constexpr Form form = form_of<C>();
    constexpr bool is_bits = form == Form::vector && std::is_same_v<T, bool>;
    static const Container container = [] {
        Container made = container_of<C>();
        made.can_grow = can_be_made<T>;
        made.view = size_of<C>;
        if constexpr (is_bits) {
            made.copy_bits = [](const char* slot) {
                char* out = new char[object_at<C>(slot).size()];
                Owner bytes(out, std::default_delete<char[]>());
                for (bool bit : object_at<C>(slot)) *out++ = bit;
                return bytes;
            };
            made.open = [](char* slot, size_t count, const Type&, Table<char*>& elements) {
                C& bits = object_at<C>(slot);
                bits.resize(count);
                Owner bytes(new char[count](), [&bits](char* written) {
                    for (size_t i = 0; i < bits.size(); i++) bits[i] = written[i] != 0;
                    delete[] written;
                });
                elements.push_back(static_cast<char*>(bytes.get()));
                return bytes;
            };
        } else if constexpr (form == Form::vector) {
            made.view = [](const char* slot) {
                return View{bytes_of(object_at<C>(slot).data()), object_at<C>(slot).size()};
            };
            made.resize = resize_sequence<C>;
        } else if constexpr (form == Form::list) {
            made.list = list_elements<C>;
            made.open = [](char* slot, size_t count, const Type& type, Table<char*>& found) {
                resize_sequence<C>(slot, count, type);
                list_elements<C>(slot, found);
                return Owner();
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
    Link link{is_bits ? Link::bits : kind, target, &container};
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

template <class P>
const Container* smart_container() {
    using T = target_in<P>;
    static const Container container = [] {
        Container made = container_of<P>();
        made.view = [](const char* slot) {
            if constexpr (Pointer<P>::hold == Hold::weak) {
                return View{bytes_of(object_at<P>(slot).lock().get())};
            } else {
                return View{bytes_of(object_at<P>(slot).get())};
            }
        };
        if constexpr (Pointer<P>::hold == Hold::unique) {
            made.can_grow = is_a<std::default_delete, typename P::deleter_type>;
            made.release = [](char* slot) { static_cast<void>(object_at<P>(slot).release()); };
            made.point = [](char* slot, char* target, const Owner&) {
                P& pointer = object_at<P>(slot);
                Owner former = pointer ? Owner(new P(std::move(pointer))) : Owner();
                pointer.reset(static_cast<T*>(static_cast<void*>(target)));
                return former;
            };
            if constexpr (Pointer<P>::is_array && std::is_default_constructible_v<T>) {
                made.resize = [](char* slot, size_t count, const Type&) {
                    object_at<P>(slot).reset(new std::remove_cv_t<T>[count]());
                };
            }
        } else {
            using Shared =
                std::conditional_t<Pointer<P>::hold == Hold::weak, std::shared_ptr<T>, P>;
            static constexpr auto share = [](const char* slot) {
                if constexpr (Pointer<P>::hold == Hold::weak) {
                    return Owner(object_at<P>(slot).lock(), nullptr);
                } else {
                    return Owner(object_at<P>(slot), nullptr);
                }
            };
            made.share = share;
            made.point = [](char* slot, char* target, const Owner& owner) {
                Owner former = share(slot);
                object_at<P>(slot) = Shared(owner, static_cast<T*>(static_cast<void*>(target)));
                return former;
            };
        }
        return made;
    }();
    return &container;
}

}  // namespace cf::internal
