// A team's shared and local memory, and its way into global memory. Every access passes here.
#pragma once

#include "../checks/races.h"
#include "team.h"

namespace cuferry::cpu {

constexpr Size first_local_address = 1024;

// Bytes that may be used, and what watches them.
struct Area {
    enum Kind : u8 { global, shared, local } kind = global;
    Range bytes;          // in generic addresses
    Address to_host = 0;  // added to one of those
    Address origin = 0;   // where `written` and `shadow` start
    Written* written = nullptr;
    Shadow* shadow = nullptr;
    bool finds_races = false, notes_touches = false, is_read_only = false;

    char* host(Address address) const { return reinterpret_cast<char*>(address + to_host); }
};

class TeamMemory {
public:
    explicit TeamMemory(Team& team);

    // Null unless races are looked for.
    std::unique_ptr<Order> order;

    void start();
    void reserve_local(Size end);

    // For all the active lanes, by the op's own access. `packed` has `access.size` bytes for each.
    // `load` returns true if it has filled only the first active lane's, which stand for all.
    bool load(const Op* op, char* packed);
    void store(const Op* op, const char* packed, bool is_uniform);

    // For one lane. Each fails on a bad address, and tells the checks of the access.

    // The generic address, from the value of the register.
    static Address address(const Access& access, Word value) {
        value += access.offset;
        if (access.space < Access::shared) return value;
        return (access.space == Access::shared ? shared_window : local_window) + u32(value);
    }
    void read(const Op* op, const Access& access, unsigned lane, Address address, void* out);
    void write(const Op* op, const Access& access, unsigned lane, Address address, const void* in);
    // For an atomic, whose memory is never local. After using it, call `synchronise`.
    char* locate(const Op* op, const Access& access, unsigned lane, Address address);
    void synchronise(const Access& access, unsigned lane, Address address) {
        if (order && team_.code.has_fences) order->synchronise(lane, address, access);
    }
    // True if the active lanes' addresses all lie in one area that no check watches. `*to_host`
    // then turns them into the host's, and `locate` is not needed.
    bool is_unwatched(const Op* op, Address* to_host);

    // With checks, the shared memory that asynchronous copies have filled counts as unwritten until
    // they are waited for. They are listed by lane, or by the address of their barrier.
    struct Copied {
        const Op* op;  // null at the end of a group
        Range bytes;
    };
    std::unordered_map<Address, std::vector<Copied>> copies;
    const char* set_written(const Copied& copied, bool is_written);  // returns the bytes

    // Local memory holds the lanes' words side by side.
    char* local(unsigned lane, Address offset) {
        return reinterpret_cast<char*>(
                   &local_[(offset - first_local_address) / 4 * stride_ + lane]) +
               offset % 4;
    }

    // For an address that `free` cannot take.
    [[noreturn]] void reject_free(const Op* op, unsigned lane, Address address);

private:
    struct Pattern;

    Pattern pattern(const Op* op);
    Area shared_area(Size number, bool is_lenient);
    void move_local(const Pattern& pattern, char* packed, bool to_memory);
    const Area* area_for(const Access& access, Address first, Size size);
    std::optional<Area> find_area(const Access& access, Address address);
    const Area& usable_area(const Op* op, const Access& access, unsigned lane, Address address);
    Size shared_near(const Access& access, Address address) const;
    bool is_watched(const Access& access, const Area& area, Range hull) const;
    template <class Visit>
    void for_each_run(const Pattern& pattern, Visit visit);
    template <class Visit>
    void for_each_sweep(const Pattern& pattern, bool ends_suffice, Visit visit);
    void gather(const Pattern& pattern, const Area& area, char* packed);
    void scatter(const Pattern& pattern, const Area& area, const char* packed);
    void observe(const Op* op, const Area& area, Lanes lanes);
    bool has_hidden_writes(const Area& area, Address address);
    void check_written(const Op* op, const Area& area, const Lanes& lanes);
    void move_local(unsigned lane, Address address, Size size, char* bytes, bool to_memory);

    // mistakes.cpp has these.
    [[noreturn]] void reject(const Op* op, const Access& access, unsigned lane, Address address);
    std::optional<Record> describe(const Access& access, Address address);
    Record describe_shared(Size number) const;
    Record describe_access(const char* kind, const Op* op, const Access& access, unsigned lane,
                           Address address);
    void report_race(const Access& access, unsigned lane, Address address, Stamp other);
    void report_unwritten(const Op* op, const Access& access, unsigned lane, Address address);

    Team& team_;
    const Op* current_ = nullptr;
    std::vector<Area> areas_;   // that each site used last
    std::vector<Area> nearby_;  // by address, for sites that use many
    Word generation_ = 0;
    std::vector<bool> warned_;  // for each site, of unwritten memory

    // The variables lie apart in addresses, but close together here.
    std::vector<Size> shared_starts_;
    std::vector<Word> shared_;
    std::unique_ptr<Written> shared_written_;
    std::unique_ptr<Shadow> shared_shadow_;
    std::vector<u32> local_;
    Size stride_;

    std::atomic<Size> own_shadow_bytes_{0};
    ShadowArena& arena_;
    ShadowArena shared_arena_{own_shadow_bytes_};
    std::unique_ptr<RaceDetector> races_, shared_races_;
    Address addresses_[most_threads];
};

}  // namespace cuferry::cpu
