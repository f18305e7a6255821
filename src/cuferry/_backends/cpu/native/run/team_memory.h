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
    unsigned variable = 0;  // its number, in shared memory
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

    // For compiled code, which moves the bytes itself. If a load is watched, call `observe_load`.
    bool find_rows(const Op* op, Rows& rows);
    void observe_load(const Op* op) {
        if (Pattern found = pattern(op); found.area) observe_load(op, found);
    }
    // Null unless the access is good, and no check watches any of its area.
    const Area* unwatched_area(const Access& access, Address address);

    // With checks, the shared memory that asynchronous copies have filled counts as unwritten until
    // they are waited for. They are listed by lane, or by the address of their barrier.
    struct Copied {
        const Op* op;  // null at the end of a group
        Range bytes;
    };
    std::unordered_map<Address, std::vector<Copied>> copies;
    const char* set_written(const Copied& copied, bool is_written);  // returns the bytes

    // A short cut for one address: the host's, if the access is plain, good and unwatched.
    char* if_simple(const Access& access, Word value) const {
        const Area& area = areas_[access.site];
        Address at = address(access, value);
        bool is_simple = area.bytes.holds(at, access.size) && !(at & (access.alignment - 1)) &&
                         area.kind != Area::local && !access.strong && !area.shadow &&
                         frees_.load(std::memory_order_relaxed) == generation_ &&
                         (!area.written || area.written->surely_all(at - area.origin, access.size));
        return is_simple ? area.host(at) : nullptr;
    }

    // Local memory holds the lanes' words side by side.
    char* local(unsigned lane, Address offset) {
        return reinterpret_cast<char*>(
                   &local_[(offset - first_local_address) / 4 * stride_ + lane]) +
               offset % 4;
    }

    // For an address that `free` cannot take.
    [[noreturn]] void reject_free(const Op* op, unsigned lane, Address address);

private:
    // The active lanes' generic addresses: affine, or else `lanes[lane] + base`.
    struct Pattern : Affine {
        const Access& access;
        const Address* lanes;
        const Area* area;  // null unless they are aligned and it holds them all
        Range bounds;
    };

    // A read of shared memory that can race only with a write before the next barrier. Mostly none
    // comes, and then the shadow need never hear of it.
    struct Deferred {
        const Op* op;
        Affine addresses;
        Size listed_at;  // or else they lie there in `deferred_addresses_`
        Area area;
        Mask lanes;
        Stamp when;
    };

    // A load that the checks have seen.
    struct Observed {
        Stamp when = 0;
        Affine addresses;
        Mask lanes;
    };

    Pattern pattern(const Op* op);
    bool find_affine(const Register& r, Pattern& found);
    Area shared_area(Size number, bool is_lenient);
    void move_local(const Pattern& pattern, char* packed, bool to_memory);
    const Area* area_for(const Access& access, Address first, Size size);
    const Area* change_area(const Access& access, Address first, Size size);
    std::optional<Area> find_area(const Access& access, Address address);
    const Area& usable_area(const Op* op, const Access& access, unsigned lane, Address address);
    Size shared_near(const Access& access, Address address) const;
    bool is_watched(const Access& access, const Area& area, Range bounds) const;
    template <class Visit>
    void for_each_run(const Pattern& pattern, Active& active, Visit visit);
    template <class Visit>
    void for_each_sweep(const Pattern& pattern, Active& active, bool ends_suffice, Visit visit);
    void gather(const Pattern& pattern, const Area& area, char* packed);
    void scatter(const Pattern& pattern, const Area& area, const char* packed);
    void observe_load(const Op* op, const Pattern& pattern);
    void observe_store(const Op* op, const Pattern& pattern, const char* packed, bool is_uniform);
    bool is_repeated(const Pattern& pattern);
    void observe_all(const Op* op, const Area& area, const Pattern& pattern, const char* packed,
                     bool ends_suffice);
    void observe_each(const Op* op, const Area& area, const Address* addresses, Address base,
                      const char* packed);
    void observe_written(const Op* op, const Area& area, const Lanes& lanes);
    void note_touches(Page& page, Size offset, Size size, const Lanes& lanes);
    bool defer(const Op* op, const Pattern& pattern);
    void note_shared_write(const Area& area);
    void observe(const Op* op, const Area& area, const Lanes& lanes);
    void observe_parts(const Area& area, const Lanes& lanes);
    void observe_page(const Area& area, const Lanes& lanes, unsigned shift);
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
    std::vector<Area> areas_;           // that each site used last
    std::vector<Area> nearby_;          // by address, for sites that use many
    std::vector<Address> last_loaded_;  // for each site
    const std::atomic<Word>& frees_;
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
    std::vector<Stamp> last_written_;  // for each shared variable
    std::vector<Deferred> deferred_;
    std::vector<Address> deferred_addresses_;
    Observed observed_[16];  // the latest, by site
    Address addresses_[most_threads];
};

}  // namespace cuferry::cpu
