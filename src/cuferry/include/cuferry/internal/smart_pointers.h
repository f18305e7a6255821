// The operations on smart pointers.
#pragma once

#include "standard.h"

namespace cf::internal {

template <class P>
constexpr bool has_default_deleter = false;
template <template <class...> class P, class T, class Deleter>
constexpr bool has_default_deleter<P<T, Deleter>> = std::is_same_v<P<T>, P<T, Deleter>>;

template <class T>
using self_in =
    std::pair<typename T::enable_shared_from_this*, decltype(std::declval<T&>().weak_from_this())>;

template <class P>
auto locked(const char* slot) {
    if constexpr (Pointer<P>::hold == Hold::weak) {
        return object_at<P>(slot).lock();
    } else {
        return object_at<P>(slot);
    }
}

template <class P>
void add_unique_operations(Container& made) {
    using T = target_in<P>;
    made.can_grow = has_default_deleter<P>;
    made.release = [](char* slot) { static_cast<void>(object_at<P>(slot).release()); };
    made.point = [](char* slot, char* target, Share, Keeper& kept) {
        P& pointer = object_at<P>(slot);
        if (pointer) kept.make<P>(std::move(pointer));
        pointer.reset(static_cast<T*>(static_cast<void*>(target)));
    };
    if constexpr (Pointer<P>::is_array && std::is_default_constructible_v<T>) {
        made.resize = [](char* slot, size_t count, const Type&) {
            object_at<P>(slot).reset(new std::remove_cv_t<T>[count]());
        };
    }
}

// No constructor or destructor of a made object runs, so its std::enable_shared_from_this is
// started and ended here. That holds just a std::weak_ptr.
template <class T>
struct Deleter {
    Held held;

    static void start([[maybe_unused]] T* object) {
        if constexpr (has<self_in, T>) {
            if (object) ::new (self(object)) typename self_in<T>::second_type();
        }
    }
    void operator()([[maybe_unused]] T* object) const {
        if constexpr (has<self_in, T>) {
            if (object) object_at<typename self_in<T>::second_type>(self(object)).reset();
        }
        held.release(held.object);
    }

private:
    static char* self(T* object) { return bytes_of((typename self_in<T>::first_type)object); }
};

template <class P>
void add_shared_operations(Container& made) {
    using Shared = decltype(locked<P>(nullptr));
    using Any = typename Pointer<Shared>::to_void;
    using T = std::remove_cv_t<target_in<Shared>>;
    made.share = [](const char* slot, Keeper& kept) -> Share {
        return &kept.make<Any>(locked<P>(slot));
    };
    made.adopt = [](Held held, char* whole, Keeper& kept) -> Share {
        T* object = Pointer<P>::is_array ? nullptr : static_cast<T*>(static_cast<void*>(whole));
        Deleter<T>::start(object);
        return &kept.make<Any>(Any(object, Deleter<T>{held}));
    };
    made.has_share = [](const char* slot, Share share) {
        const Any& other = *static_cast<const Any*>(share);
        return !object_at<P>(slot).owner_before(other) && !other.owner_before(object_at<P>(slot));
    };
    made.point = [](char* slot, char* target, Share share, Keeper& kept) {
        if (object_at<P>(slot).use_count()) kept.make<Any>(locked<P>(slot));
        object_at<P>(slot) = Shared(share ? *static_cast<const Any*>(share) : Any(),
                                    static_cast<T*>(static_cast<void*>(target)));
    };
}

template <class P>
const Container* smart_container() {
    static const Container container = [] {
        Container made = container_of<P>();
        made.view = [](const char* slot) {
            if constexpr (Pointer<P>::hold == Hold::weak) {
                return View{bytes_of(locked<P>(slot).get()), 0};
            } else {
                return View{bytes_of(object_at<P>(slot).get()), 0};
            }
        };
        if constexpr (Pointer<P>::hold == Hold::unique) {
            add_unique_operations<P>(made);
        } else {
            add_shared_operations<P>(made);
        }
        return made;
    }();
    return &container;
}

}  // namespace cf::internal
