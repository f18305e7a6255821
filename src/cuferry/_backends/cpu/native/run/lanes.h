// Sets of a team's lanes, and the registers that hold a value for each.
#pragma once

#include <algorithm>

#include "../base/basics.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace cuferry::cpu {

constexpr unsigned most_warps = most_threads / warp_size;

// Iterates over the numbers of the bits that are set.
class Bits {
public:
    explicit Bits(u32 bits) : bits_(bits) {}
    Bits begin() const { return *this; }
    Bits end() const { return Bits(0); }
    bool operator!=(Bits other) const { return bits_ != other.bits_; }
    unsigned operator*() const { return __builtin_ctz(bits_); }
    void operator++() { bits_ &= bits_ - 1; }

private:
    u32 bits_;
};

// The lanes of a warp whose predicates hold.
inline u32 true_lanes(const u32* predicates) {
    u32 lanes = 0;
#ifdef __AVX2__
    for (unsigned i = 0; i < warp_size; i += 8) {
        __m256i eight = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(predicates + i));
        lanes |= u32(_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_slli_epi32(eight, 31)))) << i;
    }
#else
    for (unsigned i = 0; i < warp_size; i++) lanes |= (predicates[i] & 1) << i;
#endif
    return lanes;
}

struct Mask {
    u32 words[most_warps] = {};
    u32 warps = 0;  // those whose words are not zero

    static Mask first(unsigned count) {
        Mask mask;
        unsigned whole = count / warp_size;
        for (unsigned w = 0; w < most_warps; w++) mask.words[w] = -u32(w < whole);
        mask.warps = low_bits(whole);
        if (count % warp_size) mask.set(whole, low_bits(count % warp_size));
        return mask;
    }

    explicit operator bool() const { return warps; }
    bool has(unsigned lane) const { return words[lane / warp_size] >> lane % warp_size & 1; }
    unsigned first() const { return lowest(warps) * warp_size + lowest(words[lowest(warps)]); }
    unsigned last() const { return highest(warps) * warp_size + highest(words[highest(warps)]); }

    unsigned count() const {
        unsigned total = 0;
        for (unsigned w = 0; w < most_warps; w += 2)
            total += count_bits(words[w] | Word(words[w + 1]) << 32);
        return total;
    }

    void set(unsigned w, u32 lanes) {
        words[w] = lanes;
        warps = (warps & ~(1u << w)) | u32(lanes != 0) << w;
    }
    void add(unsigned w, u32 lanes) { set(w, words[w] | lanes); }
    void add(unsigned lane) { add(lane / warp_size, 1u << lane % warp_size); }

    void operator|=(const Mask& other) {
        for (unsigned w = 0; w < most_warps; w++) words[w] |= other.words[w];
        warps |= other.warps;
    }

    void operator-=(const Mask& other) {
        for (unsigned w = 0; w < most_warps; w++) words[w] &= ~other.words[w];
        find_warps();
    }

    Mask operator&(const Mask& other) const {
        Mask both;
        for (unsigned w = 0; w < most_warps; w++) both.words[w] = words[w] & other.words[w];
        return both.find_warps(), both;
    }

    void find_warps() {
        u32 used[most_warps];
        for (unsigned w = 0; w < most_warps; w++) used[w] = words[w] != 0;
        warps = true_lanes(used);
    }

    template <class Visit>
    void each(Visit visit) const {
        for (unsigned w : Bits(warps)) {
            for (unsigned lane : Bits(words[w])) visit(w * warp_size + lane);
        }
    }
};

template <class T>
struct List {
    T *first, *last;
    T* begin() const { return first; }
    T* end() const { return last; }
};

// For each byte, the numbers of its bits that are set.
struct SetBits {
    u16 of[256][8] = {};
    constexpr SetBits() {
        for (unsigned byte = 0; byte < 256; byte++) {
            for (unsigned bit = 0, count = 0; bit < 8; bit++) {
                if (byte >> bit & 1) of[byte][count++] = bit;
            }
        }
    }
};
inline constexpr SetBits set_bits{};

// The lanes that are running, in the forms that ops go through them in.
class Active : public Mask {
public:
    struct Stretch {
        u16 first, count;
    };

    unsigned size = 0, low = 0, high = 0;  // how many, and the first and last
    // With few lanes in each warp, it is quicker to visit them than to compute for whole warps.
    bool sparse = false;

    void operator=(const Mask& mask) {
        Mask::operator=(mask);
        size = count(), low = first(), high = last();
        sparse = size < 5 * count_bits(warps);
        listed_ = stretched_ = 0;
    }

    bool is_unbroken() const { return high - low + 1 == size; }

    // Within warps, which is near enough for estimates.
    unsigned gaps() const {
        if (is_unbroken()) return 0;
        unsigned total = 0;
        for (u32 word : words) total += count_bits(word & ~(word << 1) & ~1u);
        return total;
    }
    // Its stretches are so short that it is quicker to visit single lanes.
    bool is_fragmented() const { return 8 * gaps() > size; }

    List<u16> list() {
        if (!listed_) find_list();
        return {lanes_, lanes_ + listed_};
    }

    List<Stretch> stretches() {
        if (!stretched_ && is_unbroken()) stretches_[stretched_++] = {u16(low), u16(size)};
        if (!stretched_) find_stretches();
        return {stretches_, stretches_ + stretched_};
    }

private:
    // Eight lanes at a time, since a branch for each would be mispredicted.
    void find_list() {
        u16* next = lanes_;
        for (unsigned w : Bits(warps)) {
            for (unsigned first = 0; first < warp_size; first += 8) {
                u8 bits = words[w] >> first;
                u16 __attribute__((vector_size(16))) eight;
                std::memcpy(&eight, set_bits.of[bits], sizeof eight);
                eight += u16(w * warp_size + first);
                std::memcpy(next, &eight, sizeof eight), next += count_bits(bits);
            }
        }
        listed_ = size;
    }

    void find_stretches() {
        unsigned end = ~0u;
        for (unsigned w : Bits(warps)) {
            for (Word rest = words[w]; rest;) {
                unsigned skipped = lowest(rest), count = lowest(~(rest >> skipped));
                unsigned start = w * warp_size + skipped;
                if (start != end) stretches_[stretched_++] = {u16(start), 0};
                stretches_[stretched_ - 1].count += count;
                end = start + count;
                rest &= ~low_bits(skipped + count);
            }
        }
    }

    unsigned listed_ = 0, stretched_ = 0;
    u16 lanes_[most_threads + 8];
    Stretch stretches_[most_threads / 2];
};

// A team's lanes form rows. This value is `base + dx * column + dy * row`, modulo its width.
struct Affine {
    Word base = 0, dx = 0, dy = 0;
};

// Indices and addresses are mostly uniform or affine, and then cost the same for any number of
// lanes.
struct Register : Affine {
    enum Form : u8 { uniform, affine, varying };
    static constexpr Size repeated_bytes = warp_size * sizeof(Word);

    Form form = uniform;
    bool wide = false;
    bool filled = false;  // `repeated()` holds a uniform value, or `lanes` an affine one
    bool kept = false;    // lanes that are not running need it, so a write must spare theirs
    char* lanes = nullptr;

    char* repeated() const { return lanes - repeated_bytes; }

    void set(Word value) {
        base = wide ? value : u32(value), dx = dy = 0, form = uniform, filled = false;
    }

    void set(const Affine& value) {
        // One word at a time: a wider load would wait for the stores that have just made it.
        base = wide ? value.base : u32(value.base);
        dx = wide ? value.dx : s32(value.dx), dy = wide ? value.dy : s32(value.dy);
        form = dx | dy ? affine : uniform, filled = false;
    }

    // Of a varying one.
    Word at(unsigned lane) const { return wide ? as<u64>()[lane] : as<u32>()[lane]; }
    void put(unsigned lane, Word value) {
        wide ? as<u64>()[lane] = value : as<u32>()[lane] = value;
    }

    template <class T>
    T* as() const {
        return reinterpret_cast<T*>(lanes);
    }
};

// An operand's values, in which a lane's is at `lane & mask`.
struct Source {
    const char* data;
    unsigned mask;

    template <class T>
    const T* at(unsigned lane) const {
        return reinterpret_cast<const T*>(data) + (lane & mask);
    }
};

// Each lane's bit, so that a loop over a warp can test a mask with no shift.
template <class T>
struct LaneBits {
    T of[warp_size] = {};
    constexpr LaneBits() {
        for (unsigned lane = 0; lane < warp_size; lane++) of[lane] = T(1) << lane;
    }
};
template <class T>
inline constexpr LaneBits<T> lane_bits{};

template <class T>
void blend(T* __restrict target, const T* __restrict fresh, u32 lanes) {
#pragma GCC unroll 1
    for (unsigned i = 0; i < warp_size; i++) {
        T chosen = -T((lanes & lane_bits<T>.of[i]) != 0);
        target[i] = (fresh[i] & chosen) | (target[i] & ~chosen);
    }
}

}  // namespace cuferry::cpu
