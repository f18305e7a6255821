// The one rule for numbers: a value is converted if it survives.
#pragma once

#include <cmath>
#include <complex>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

namespace cuferry {

// A 16-bit IEEE-style float.
template <int MantissaBits>
struct ShortFloat {
    static constexpr int kBias = (1 << (14 - MantissaBits)) - 1;
    static constexpr int kOne = 1 << MantissaBits;
    static constexpr int kInfinity = 0x8000 - kOne;

    uint16_t bits;

    ShortFloat() = default;

    // Rounds once, to nearest even. Going through float would round twice.
    explicit ShortFloat(double value) {
        int sign = std::signbit(value) ? 0x8000 : 0;
        double magnitude = std::fabs(value);
        if (std::isnan(value)) {
            bits = sign | kInfinity | kOne / 2;
            return;
        }
        int exponent = magnitude < std::ldexp(1.0, 1 - kBias) ? 1 - kBias : std::ilogb(magnitude);
        if (exponent > kBias) {
            bits = sign | kInfinity;
            return;
        }
        int steps = int(std::nearbyint(std::ldexp(magnitude, MantissaBits - exponent)));
        bits = sign | ((exponent + kBias - 1) * kOne + steps);
    }

    operator double() const {
        int exponent = (bits & 0x7fff) >> MantissaBits, mantissa = bits & (kOne - 1);
        double magnitude;
        if ((bits & kInfinity) == kInfinity) {
            magnitude = mantissa ? NAN : INFINITY;
        } else {
            int scale = (exponent ? exponent : 1) - kBias - MantissaBits;
            magnitude = std::ldexp(double(exponent ? mantissa + kOne : mantissa), scale);
        }
        return bits & 0x8000 ? -magnitude : magnitude;
    }
};

template <class T>
constexpr bool is_complex = false;
template <class T>
constexpr bool is_complex<std::complex<T>> = true;

template <class To, class From>
inline bool narrow(From from, To& to) {
    if constexpr (is_complex<To>) {
        typename To::value_type real = 0, imaginary = 0;
        bool fits;
        if constexpr (is_complex<From>) {
            fits = narrow(from.real(), real) & narrow(from.imag(), imaginary);
        } else {
            fits = narrow(from, real);
        }
        to = To(real, imaginary);
        return fits;
    } else if constexpr (is_complex<From> ||
                         (std::is_integral_v<To> && !std::is_integral_v<From>)) {
        to = To();
        return false;
    } else if constexpr (std::is_integral_v<To>) {
        to = To(from);
        return From(to) == from && (to < To(0)) == (from < From(0));
    } else {
        if constexpr (std::is_class_v<To> || std::is_class_v<From>) {
            to = To(double(from));
        } else {
            to = To(from);
        }
        return !std::isinf(double(to)) | std::isinf(double(from));
    }
}

template <class T>
inline T load(const char* at) {
    if constexpr (std::is_same_v<T, bool>) {
        return *at != 0;
    } else {
        T value;
        std::memcpy(&value, at, sizeof value);
        return value;
    }
}

template <class To, class From>
inline bool convert_one(char* out, const char* in) {
    if constexpr (std::is_same_v<To, From> && !std::is_same_v<To, bool>) {
        std::memcpy(out, in, sizeof(To));
        return true;
    } else {
        To to;
        bool fits = narrow(load<From>(in), to);
        std::memcpy(out, &to, sizeof to);
        return fits;
    }
}

template <class To, class From>
int64_t convert_run(char* out, int64_t out_stride, const char* in, int64_t in_stride, int64_t n) {
    // No early exit, so that the loops vectorise; a bad value is found again afterwards.
    int all_fit = 1;
    if (out_stride == sizeof(To) && in_stride == sizeof(From)) {
        if constexpr (std::is_same_v<To, From> && !std::is_same_v<To, bool>) {
            std::memcpy(out, in, n * sizeof(To));
        } else {
            for (int64_t i = 0; i < n; i++)
                all_fit &= convert_one<To, From>(out + i * sizeof(To), in + i * sizeof(From));
        }
    } else {
        for (int64_t i = 0; i < n; i++)
            all_fit &= convert_one<To, From>(out + i * out_stride, in + i * in_stride);
    }
    for (int64_t i = 0; !all_fit && i < n; i++)
        if (!convert_one<To, From>(out + i * out_stride, in + i * in_stride)) return i;
    return -1;
}

using Converter = int64_t (*)(char*, int64_t, const char*, int64_t, int64_t);
using SingleConverter = bool (*)(char*, const char*);

template <class... Types>
struct NumberTable {
    template <class To>
    static constexpr Converter into[] = {convert_run<To, Types>...};
    static constexpr const Converter* converters[] = {into<Types>...};
    template <class To>
    static constexpr SingleConverter one_into[] = {convert_one<To, Types>...};
    static constexpr const SingleConverter* single_converters[] = {one_into<Types>...};
    static constexpr int sizes[] = {sizeof(Types)...};
};

using Numbers = NumberTable<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t,
                            uint64_t, ShortFloat<10>, ShortFloat<7>, float, double,
                            std::complex<float>, std::complex<double>>;

}  // namespace cuferry
