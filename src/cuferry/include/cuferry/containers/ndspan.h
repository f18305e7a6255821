// cf::ndspan. Include <cuferry/containers.h> for it.
#pragma once

namespace cf {

// Elements with `Rank` axes, which something else owns. Strides count elements.
template <class T, int Rank>
class ndspan {
public:
    using value_type = T;

    ndspan() = default;
    // In C order.
    template <class... Extents, typename detail::when<sizeof...(Extents) == Rank>::type = true>
    CUFERRY_FUNCTION ndspan(T* data, Extents... extents)
        : data_(data), shape_{size_type(extents)...} {
        long step = 1;
        for (int axis = Rank; axis--; step *= shape_[axis]) strides_[axis] = step;
    }
    template <class U, detail::if_adds_const<T, U> = true>
    CUFERRY_FUNCTION ndspan(const ndspan<U, Rank>& other) : data_(other.data()) {
        for (int axis = 0; axis < Rank; axis++) {
            shape_[axis] = other.extent(axis);
            strides_[axis] = other.stride(axis);
        }
    }

    CUFERRY_FUNCTION T* data() const { return data_; }
    CUFERRY_FUNCTION size_type extent(int axis) const { return shape_[axis]; }
    CUFERRY_FUNCTION long stride(int axis) const { return strides_[axis]; }
    CUFERRY_FUNCTION bool empty() const { return size() == 0; }
    CUFERRY_FUNCTION size_type size() const {
        size_type product = 1;
        for (size_type extent : shape_) product *= extent;
        return product;
    }

    template <class... Indices>
    CUFERRY_FUNCTION T& operator()(Indices... indices) const {
        static_assert(sizeof...(Indices) == Rank, "an ndspan takes one index for each axis");
        long offset = 0;
        int axis = 0;
        ((offset += along(axis++, indices)), ...);
        return data_[offset];
    }

private:
    CUFERRY_FUNCTION long along(int axis, size_type index) const {
        CUFERRY_CHECK_INDEX(index, shape_[axis]);
        return long(index) * strides_[axis];
    }

    T* data_;
    size_type shape_[Rank];
    long strides_[Rank];
};

}  // namespace cf
