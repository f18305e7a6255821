// cf::map. Include <cuferry/containers.h> for it.
#pragma once

#include "text.h"

namespace cf {

template <class K, class V>
struct map_entry {
    K key;
    V value;
};

// Entries in the order of their keys, which are integers or text. Something else owns them.
template <class K, class V>
class map {
public:
    using value_type = map_entry<K, V>;

    map() = default;
    CUFERRY_FUNCTION constexpr map(value_type* data, size_type size) : data_(data), size_(size) {}

    CUFERRY_FUNCTION constexpr size_type size() const { return size_; }
    CUFERRY_FUNCTION constexpr bool empty() const { return size_ == 0; }
    CUFERRY_FUNCTION constexpr value_type* begin() const { return data_; }
    CUFERRY_FUNCTION constexpr value_type* end() const { return data_ + size_; }

    // The value with that key, or null.
    template <class Key>
    CUFERRY_FUNCTION V* find(const Key& key) const {
        if constexpr (__is_class(K)) {
            span<const char> wanted = as_text(key);
            return search([&](const K& other) { return detail::compare(other, wanted); });
        } else {
            K wanted = K(key);
            if constexpr (!__is_enum(K) && !__is_enum(Key)) {  // it must survive the conversion
                if (Key(wanted) != key || (wanted > 0) != (key > 0))
                    return detail::hidden_null<V>();
            }
            return search([&](K other) { return (other > wanted) - (other < wanted); });
        }
    }

private:
    static CUFERRY_FUNCTION span<const char> as_text(span<const char> key) { return key; }
    static CUFERRY_FUNCTION span<const char> as_text(const char* key) { return detail::text(key); }

    template <class Order>
    CUFERRY_FUNCTION V* search(Order order_of) const {
        for (size_type low = 0, high = size_; low < high;) {
            size_type middle = (low + high) / 2;
            int order = order_of(data_[middle].key);
            if (order == 0) return &data_[middle].value;
            if (order < 0) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        return detail::hidden_null<V>();
    }

    value_type* data_;
    size_type size_;
};

}  // namespace cf
