// Reads a host type and its description into a Type.
//
// Each source file has Types of its own, since a virtual table belongs to the device code of one.
#pragma once

#include "assembly.h"
#include "smart_pointers.h"

namespace cf::internal {

template <class T>
constexpr bool never = false;

// Says what is wrong with a type of no known form.
template <class T>
constexpr void refuse() {
    if constexpr (std::is_same_v<T, long double>) {
        static_assert(never<T>, "A GPU has no 'long double'. Use 'double'.");
    } else if constexpr (std::is_class_v<T> || std::is_union_v<T>) {
        static_assert(never<T>,
                      "This struct has no description, so its pointers are unknown. Run 'cuferry "
                      "generate HEADER --type NAME -o NAME.ferry.h', and include that file first.");
    } else {
        static_assert(never<T>, "cuferry cannot copy this type. Mark its pointer cf::shallow.");
    }
}

template <class T>
using own_new = decltype(T::operator new(sizeof(T)));

template <class T>
using own_delete = decltype(T::operator delete(nullptr));

template <class T, class Expression>
struct LengthOf {
    static_assert(never<Expression>, "This rule is not one for a pointer.");
    static Length* make() { return nullptr; }
};

template <class Integer>
Length* integer_at(char operation, size_t offset) {
    static_assert(std::is_integral_v<Integer>, "A length must be an integer.");
    return new Length{operation, 0, offset, 0, 8 * sizeof(Integer), std::is_signed_v<Integer>};
}

template <class T, auto First, auto... Rest>
struct LengthOf<T, length<First, Rest...>> {
    static Length* make() {
        if constexpr (std::is_integral_v<decltype(First)>) {
            return new Length{Length::number, long(First)};
        } else if constexpr (sizeof...(Rest) == 0) {
            return integer_at<member_type<First>>(Length::field, member_offset<T>(First));
        } else {
            Length* inner = LengthOf<member_type<First>, length<Rest...>>::make();
            inner->offset += member_offset<T>(First);
            return inner;
        }
    }
};
template <class T, class Integer, size_t Position, size_t Width>
struct LengthOf<T, bits<Integer, Position, Width>> {
    static Length* make() {
        constexpr bool is_signed = std::is_signed_v<Integer>;
        return new Length{Length::field, 0, Position / 8, Position % 8, Width, is_signed};
    }
};
template <class T, int Level>
struct LengthOf<T, index<Level>> {
    static_assert(Level >= 0 && Level < most_indices, "A length can use four levels of indices.");
    static Length* make() { return new Length{Length::index, Level}; }
};
template <class T, auto Member, class Index>
struct LengthOf<T, element<Member, Index>> {
    static Length* make() {
        using Array = std::remove_cv_t<member_type<Member>>;
        using Integer = std::remove_reference_t<decltype(std::declval<Array&>()[0])>;
        Length* made = integer_at<Integer>(Length::element, member_offset<T>(Member));
        if constexpr (has<element_in, Array>) made->value = Fixed<Array>::count;
        made->left = LengthOf<T, Index>::make();
        return made;
    }
};
template <class T, char Operator, class A, class B>
struct LengthOf<T, arithmetic<Operator, A, B>> {
    static Length* make() {
        Length* made = new Length{Operator};
        made->left = LengthOf<T, A>::make();
        made->right = LengthOf<T, B>::make();
        return made;
    }
};

// A length's rule, with the struct whose members it names.
template <class T, class Expression>
struct Within {
    using length = LengthOf<T, Expression>;
};
template <class Rule>
constexpr bool is_field = false;
template <class T, auto First, auto... Rest>
constexpr bool is_field<Within<T, length<First, Rest...>>> = !std::is_integral_v<decltype(First)>;
template <class T, class Rule>
using rule_within =
    std::conditional_t<is_among<Rule, one, text, shallow, plain, opaque>, Rule, Within<T, Rule>>;

namespace {

template <class T, class... Rules>
const Type& type_of();

template <class T, class... Rules>
constexpr TypeOf getter = type_of<std::remove_cv_t<T>, Rules...>;

#ifdef __CUDACC__
template <class T>
__global__ void construct_on_device(T* object, [[maybe_unused]] T* zeros) {
    if constexpr (std::is_move_constructible_v<T>) {
        ::new (static_cast<void*>(object)) T(static_cast<T&&>(*zeros));
    } else {
        ::new (static_cast<void*>(object)) T;
    }
}
#endif

template <class Host, class Device>
Type& new_type() {
    static_assert(alignof(Device) <= 256, "CUDA aligns its allocations to 256 bytes.");
    Type& type = *new Type;  // never destroyed, so that destructors of globals may use it
    type.size = {sizeof(Host), sizeof(Device)};
    type.alignment = {alignof(Host), alignof(Device)};
    type.id = &typeid(Host);
    type.is_same = std::is_same_v<Host, Device>;
    if constexpr (has<own_new, Host> && has<own_delete, Host>) {
        type.allocate = [] { return Host::operator new(sizeof(Host)); };
    }
    return type;
}

template <class P, class Rule, class... Rest>
void add_pointer(Type& type) {
    using Target = target_in<P>;
    constexpr Hold hold = Pointer<P>::hold;
    if constexpr (std::is_same_v<Rule, shallow> && hold == Hold::raw) {
        add_value(type, {}, sizeof(P));
        type.has_addresses = true;
    } else {
        Link link{Link::address, getter<char>, nullptr, hold};
        if constexpr (hold != Hold::raw) link.container = smart_container<P>();
        if constexpr (!std::is_same_v<Rule, shallow>) {
            link.kind = std::is_same_v<Rule, one> ? Link::one : Link::text;
            link.target = getter<Target, Rest...>;
            link.is_const = std::is_const_v<Target>;
        }
        if constexpr (is_a<Within, Rule>) {
            link.kind = Link::counted;
            Length* length = Rule::length::make();
            if constexpr (!is_field<Rule>) length->general = type.general = general_steps();
            link.length = length;
            link.allows_null = true;
        } else if constexpr (std::is_same_v<Rule, text>) {
            static_assert(std::is_same_v<const Target, const char>, "A C string is a 'char*'.");
        } else {
            static_assert(is_among<Rule, one, shallow>, "A pointer's own rule must come first.");
        }
        if constexpr (!is_a<Within, Rule> || hold != Hold::raw ||
                      form<std::remove_cv_t<Target>, Rest...> != Form::value) {
            type.general = general_steps();
        }
        add_link(type, link);
    }
}

template <class P>
void add_pointer(Type& type) {
    using Target = std::remove_cv_t<target_in<P>>;
    constexpr bool is_raw = Pointer<P>::hold == Hold::raw;
    if constexpr (is_raw && std::is_same_v<Target, char>) {
        add_pointer<P, text>(type);
    } else if constexpr (is_raw ? std::is_class_v<Target> : !Pointer<P>::is_array) {
        add_pointer<P, one>(type);
    } else {
        static_assert(never<P>,
                      "Nothing says how many elements this pointer leads to. Make it a member of a "
                      "struct, and give 'cuferry generate' a --length for it.");
    }
}

template <class T, auto Member, auto Twin, class... Rules>
void add_member(Type& type) {
    using Host = std::remove_cv_t<member_type<Member>>;
    using Device = device_type<Host, rule_within<T, Rules>...>;
    Offsets offset{member_offset<T>(Member), member_offset<T>(Member)};
    if constexpr (std::is_null_pointer_v<decltype(Twin)>) {
        static_assert(std::is_same_v<Host, Device> && !names_twin<entries_of<T>>,
                      "This member needs a place in its struct's twin. Run 'cuferry generate'.");
    } else {
        constexpr bool is_bytes = is_among<shallow, Rules...> || is_among<opaque, Rules...>;
        static_assert(std::is_same_v<std::remove_cv_t<member_type<Twin>>, Device> ||
                          (is_bytes && sizeof(member_type<Twin>) == sizeof(Device)),
                      "This member's type is not the one that was described. Run 'cuferry "
                      "generate' again, or bring the twin up to date.");
        offset.device = member_offset<twin<T>>(Twin);
    }
    const Type& part = type_of<Host, rule_within<T, Rules>...>();
    add_part(type, offset, part, MemberName(signature_with<Member>()).text);
}

template <class T, auto Member, class... Rules>
void add_entry(Type& type, member<Member, Rules...>*) {
    add_member<T, Member, nullptr, Rules...>(type);
}
template <class T, auto Member, auto Twin, class... Rules>
void add_entry(Type& type, member<Member, as<Twin>, Rules...>*) {
    add_member<T, Member, Twin, Rules...>(type);
}
template <class T, class Integer, size_t Position, size_t Width>
void add_entry(Type& type, bits<Integer, Position, Width>*) {
    static_assert(!names_twin<entries_of<T>>, "A twin cannot have bit-fields.");
    add_value(type, {Position / 8, Position / 8}, (Position % 8 + Width + 7) / 8);
}
template <class T, class... Classes>
void add_entry(Type& type, derived<Classes...>*) {
    (type.derived.push_back({getter<Classes>, base_offset<Classes, T>()}), ...);
}

template <class Entry>
struct Unplaced {
    using type = Entry;
};
template <auto Member, size_t Actual, size_t Offset, size_t Size, class... Rest>
struct Unplaced<member<Member, at<Actual, Offset, Size>, Rest...>> {
    using type = member<Member, Rest...>;
};

template <class T>
void add_virtual_functions(Type& type) {
    static_assert(!names_twin<entries_of<T>>, "A class with virtual functions cannot have a twin.");
    type.general = general_steps();
    type.classes.push_back({{}, &type});
    type.identify = [](const char* start) {
        const T& object = object_at<T>(start);
        return Type::Dynamic{&typeid(object), bytes_of(dynamic_cast<const void*>(&object))};
    };
#ifdef __CUDACC__
    if constexpr (std::is_move_constructible_v<T> || std::is_default_constructible_v<T>) {
        void (*kernel)(T*, T*) = construct_on_device<T>;
        type.constructor = reinterpret_cast<const void*>(kernel);
    }
#else
    static_assert(never<T>,
                  "Upload a class with virtual functions in the .cu file that calls them.");
#endif
}

template <class T, class... Entries>
void add_struct(Type& type, List<Entries...>) {
    (add_entry<T>(type, static_cast<typename Unplaced<Entries>::type*>(nullptr)), ...);
    take_ownership(type, getter<T>);
    if constexpr (std::is_polymorphic_v<T>) add_virtual_functions<T>(type);
}

template <class Key, class Value, class... Rules>
const Type& entry_type() {
    using Host = std::pair<const Key, Value>;
    using Device = map_entry<device_type<Key>, device_type<Value, Rules...>>;
    static_assert(
        std::is_integral_v<Key> || std::is_enum_v<Key> || std::is_same_v<Key, std::string>,
        "The keys of a map must be integers, enums or std::string.");
    static const Type* made = [] {  // of a reference, g++ 13 would say that it dangles
        Type& type = new_type<Host, Device>();
        Offsets second{member_offset<Host>(&Host::second), member_offset<Device>(&Device::value)};
        add_part(type, {}, type_of<Key>(), ".first");
        add_part(type, second, getter<Value, Rules...>(), ".second");
        return &type;
    }();
    return *made;
}

template <class T, class... Rules>
[[gnu::cold]] const Type& make_type() {
    using Device = device_type<T, Rules...>;
    constexpr Form kind = form<T, Rules...>;
    Type& type = new_type<T, Device>();
    if constexpr ((kind > Form::vector && kind <= Form::span) || is_bits<T>)
        type.general = general_steps();
    if constexpr (kind == Form::value) {
        add_value(type, {}, sizeof(T));
    } else if constexpr (kind == Form::opaque) {
        static const Container container = container_of<T>();
        add_link(type, {Link::opaque, getter<char[sizeof(T)]>, &container});
    } else if constexpr (kind == Form::pointer) {
        add_pointer<T, Rules...>(type);
    } else if constexpr (kind == Form::fixed) {
        add_part(type, {}, getter<element_in<T>, Rules...>(), "", true, Fixed<T>::count);
    } else if constexpr (kind == Form::pair) {
        Offsets second{member_offset<T>(&T::second), member_offset<Device>(&Device::second)};
        add_part(type, {}, getter<typename T::first_type, Rules...>(), ".first");
        add_part(type, second, getter<typename T::second_type, Rules...>(), ".second");
    } else if constexpr (kind == Form::optional) {
        TypeOf value = getter<typename T::value_type, Rules...>;
        type.parts.push_back({{}, &value(), 1});
        add_link(type, {Link::optional, value, optional_container<T>()});
    } else if constexpr (kind == Form::map) {
        add_link(type,
                 link_to_elements<T>(entry_type<typename T::key_type, mapped_in<T>, Rules...>));
    } else if constexpr (kind == Form::vector || kind == Form::list || kind == Form::set) {
        add_link(type, link_to_elements<T>(getter<typename T::value_type, Rules...>));
    } else if constexpr (kind == Form::span) {
        // A pointer and a size, which for cf::vector is the capacity at its end.
        Link link{Link::counted, getter<typename T::value_type, Rules...>};
        link.is_const = std::is_const_v<typename T::value_type>;
        link.length = integer_at<size_t>(Length::field, sizeof(T) - sizeof(size_t));
        add_link(type, link);
        constexpr size_t words = sizeof(T) / sizeof(size_t) - 1;
        add_part(type, {sizeof(void*), sizeof(void*)}, type_of<size_t>(), "", true, words);
        take_ownership(type, getter<T, Rules...>);
    } else if constexpr (kind == Form::described) {
        add_struct<T>(type, entries_of<T>());
    } else {
        refuse<T>();
    }
    return type;
}

template <class T, class... Rules>
const Type& type_of() {
    if constexpr (sizeof...(Rules) > 0 && form<T, Rules...> == Form::described) {
        return type_of<T>();
    } else {
        static const Type& type = make_type<T, Rules...>();
        return type;
    }
}

}  // namespace
}  // namespace cf::internal
