// The owners of an upload and of a fresh host copy.
#pragma once

#include "internal/library.h"

namespace cf {

// What a kernel sees for a T: T itself, or its twin if it holds standard containers.
template <class T>
using on_device = internal::device_type<T>;

// The result of `download()`. It owns its elements and all that their pointers lead to.
template <class T>
class host_copy {
public:
    using value_type = T;

    host_copy() = default;
    explicit host_copy(const internal::Arena& arena) : size_(arena.count) {
        data_ = static_cast<T*>(arena.read_fresh(owner_));
    }
    host_copy(host_copy&& other) noexcept { swap(other); }
    host_copy& operator=(host_copy&& other) noexcept {
        host_copy(std::move(other)).swap(*this);
        return *this;
    }
    ~host_copy() {
        if (owner_.object) owner_.release(owner_.object);
    }

    T* data() const { return data_; }
    std::size_t size() const { return size_; }
    bool empty() const { return size_ == 0; }
    T* begin() const { return data(); }
    T* end() const { return data() + size_; }
    T& front() const { return at(0); }
    T& back() const { return at(size_ - 1); }
    T& operator[](std::size_t position) const { return data()[position]; }
    T& at(std::size_t position) const {
        if (position < size_) return data()[position];
        internal::fail("cf::host_copy: there is no element %zu among %zu.", position, size_);
    }

private:
    void swap(host_copy& other) {
        std::swap(owner_, other.owner_), std::swap(data_, other.data_);
        std::swap(size_, other.size_);
    }

    internal::Held owner_{};
    T* data_ = nullptr;
    std::size_t size_ = 0;
};

// Owns one allocation, with the elements and all that they reach. Its destructor waits for the
// device.
template <class T>
class array {
public:
    using value_type = on_device<T>;

    array() = default;  // empty, as after a move
    array(const internal::Root& root, const options& given) : array() {
        arena_ = new internal::Arena(root.link.target, given);
        arena_->write("cf::upload", root);
    }
    array(array&& other) noexcept : arena_(std::exchange(other.arena_, nullptr)) {}
    array& operator=(array&& other) noexcept {
        delete std::exchange(arena_, std::exchange(other.arena_, nullptr));
        return *this;
    }
    ~array() { delete arena_; }

    value_type* data() const {
        return arena_ ? reinterpret_cast<value_type*>(arena_->data) : nullptr;
    }
    std::size_t size() const { return arena_ ? arena_->count : 0; }
    std::size_t bytes() const { return arena_ ? arena_->bytes : 0; }
    bool empty() const { return size() == 0; }

    // The one element as the device has it, to pass by value. It waits for the stream.
    template <class Value = value_type>
    Value value() const {
        static_assert(std::is_trivially_copy_constructible_v<Value> &&
                          std::is_trivially_destructible_v<Value>,
                      "This class has a copy constructor, a destructor or virtual functions, which "
                      "would run on the host with the device's pointers. Pass data() instead.");
        alignas(Value) char first[sizeof(value_type)];
        arena("value").read_first(first);
        return *std::launder(reinterpret_cast<Value*>(first));
    }

    // Replaces the contents, after the stream's work. `data()` changes only if they do not fit.
    template <class Host>
    void update(const Host& host) {
        if constexpr (accepts<Host>()) write(internal::root_of(arena("update").type, host));
    }
    void update(const T* host, std::size_t count) {
        write(internal::root_at(arena("update").type, host, count));
    }

    // Writes into what was uploaded, or data of the same shape, after the stream's work.
    template <class Host>
    void download(Host&& host) const {
        constexpr bool is_writable = !std::is_const_v<std::remove_reference_t<Host>>;
        static_assert(is_writable, "download(host) writes into 'host', so it cannot be const.");
        if constexpr (is_writable && accepts<Host>()) {
            arena("download").read(internal::root_of(arena("download").type, host));
        }
    }
    void download(T* host, std::size_t count) const {
        arena("download").read(internal::root_at(arena("download").type, host, count));
    }

    [[nodiscard]] host_copy<T> download() const { return host_copy<T>(arena("download")); }

private:
    template <class Symbol, class U>
    friend void assign(const Symbol& symbol, const array<U>& values);

    template <class Host>
    static constexpr bool accepts() {
        constexpr bool fits = std::is_same_v<internal::element_of<Host>, T>;
        static_assert(fits,
                      "Give an object or a range of the type that was uploaded, or a pointer and a "
                      "count.");
        return fits;
    }

    internal::Arena& arena(const char* call) const {
        if (!arena_) internal::fail("cf::array::%s: the array holds no upload.", call);
        return *arena_;
    }

    void write(const internal::Root& root) { arena_->write("cf::array::update", root); }

    internal::Arena* arena_ = nullptr;
};

// Sets a __device__ or __constant__ variable: a pointer or a cf::span to the array's elements, or
// an element or fixed array to a copy of them. The array must outlive the variable's use.
template <class Symbol, class T>
void assign(const Symbol& symbol, const array<T>& values) {
    using Element = on_device<T>;
    using Variable = std::remove_cv_t<Symbol>;
    internal::Arena& arena = values.arena("assign");
    const void* address = const_cast<const Variable*>(std::addressof(symbol));
    if constexpr (internal::is_among<Variable, Element*, const Element*, span<Element>,
                                     span<const Element>>) {
        span<Element> all(values.data(), values.size());  // which starts with its pointer
        arena.assign(address, &all, sizeof(Variable), cudaMemcpyHostToDevice);
    } else {
        static_assert(
            std::is_same_v<Variable, Element> ||
                std::is_same_v<std::remove_extent_t<Variable>, Element>,
            "The variable must be a cf::on_device<T>, or a pointer, span or array of them.");
        arena.assign(address, values.data(), sizeof(Variable), cudaMemcpyDefault);
    }
}

template <class Symbol, class T>
void assign(const Symbol&, array<T>&&) {
    static_assert(sizeof(T) == 0, "The array would be freed at once. Keep it in a variable.");
}

}  // namespace cf
