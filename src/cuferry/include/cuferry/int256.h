// cf::int256, the scaled integer of Arrow's decimal256. Most values fit a narrower type, so cast to
// one for anything more than sums and comparisons.
#pragma once

#ifdef __CUDACC__
#define CUFERRY_FUNCTION __host__ __device__
#else
#define CUFERRY_FUNCTION
#endif

namespace cf {

struct alignas(16) int256 {
    unsigned long long words[4];  // two's complement, the lowest first

    int256() = default;
    CUFERRY_FUNCTION int256(__int128 value) {
        words[0] = static_cast<unsigned long long>(value);
        words[1] = static_cast<unsigned long long>(value >> 64);
        words[2] = words[3] = value < 0 ? ~0ull : 0;
    }

    CUFERRY_FUNCTION explicit operator long long() const { return words[0]; }
    CUFERRY_FUNCTION explicit operator __int128() const {
        return static_cast<unsigned __int128>(words[1]) << 64 | words[0];
    }
    CUFERRY_FUNCTION explicit operator double() const {
        bool negative = words[3] >> 63;
        int256 magnitude = negative ? -*this : *this;
        double sum = 0;
        for (int i = 3; i >= 0; i--) sum = sum * 0x1p64 + static_cast<double>(magnitude.words[i]);
        return negative ? -sum : sum;
    }

    CUFERRY_FUNCTION int256& operator+=(int256 other) {
        unsigned __int128 carry = 0;
        for (int i = 0; i < 4; i++, carry >>= 64)
            words[i] = static_cast<unsigned long long>(carry = carry + words[i] + other.words[i]);
        return *this;
    }
    CUFERRY_FUNCTION int256& operator-=(int256 other) { return *this += -other; }
    CUFERRY_FUNCTION int256 operator-() const {
        int256 inverse;
        for (int i = 0; i < 4; i++) inverse.words[i] = ~words[i];
        return inverse += 1;
    }

    CUFERRY_FUNCTION friend int256 operator+(int256 a, int256 b) { return a += b; }
    CUFERRY_FUNCTION friend int256 operator-(int256 a, int256 b) { return a -= b; }
    CUFERRY_FUNCTION friend bool operator<(int256 a, int256 b) {
        if (a.words[3] >> 63 != b.words[3] >> 63) return a.words[3] >> 63;
        int i = 3;
        while (i > 0 && a.words[i] == b.words[i]) i--;
        return a.words[i] < b.words[i];
    }
    CUFERRY_FUNCTION friend bool operator>(int256 a, int256 b) { return b < a; }
    CUFERRY_FUNCTION friend bool operator<=(int256 a, int256 b) { return !(b < a); }
    CUFERRY_FUNCTION friend bool operator>=(int256 a, int256 b) { return !(a < b); }
    CUFERRY_FUNCTION friend bool operator==(int256 a, int256 b) { return a <= b && b <= a; }
    CUFERRY_FUNCTION friend bool operator!=(int256 a, int256 b) { return !(a == b); }
};

}  // namespace cf

#undef CUFERRY_FUNCTION
