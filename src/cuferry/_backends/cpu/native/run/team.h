// A team is up to 1,024 threads, its lanes, that one system thread runs together: a block, or a
// row of threads across several blocks. Each op is done for all the lanes that have reached it.
//
// Where lanes part, the hindmost run first, so they catch up with the others and join them. A team
// has no state on the host's stack between ops, so it can be put aside at any loop.
#pragma once

#include <chrono>

#include "../checks/clock.h"
#include "../code/code.h"
#include "../jit/state.h"
#include "lanes.h"

namespace cuferry::cpu {

class Execution;
class TeamMemory;

// How a launch is divided into teams.
struct Shape {
    Index grid, block;
    unsigned blocks = 0;    // whose rows a team takes; 0 if it is one whole block
    unsigned width, lanes;  // of a team
    Word teams;

    Shape(Index grid, Index block, const Code& code);
    // The block and the thread.
    std::pair<Index, Index> position(Word team, unsigned lane) const;
};

struct Frame {
    const Function* function;
    Frame* caller = nullptr;
    const Op* call = nullptr;
    unsigned depth = 0;
    unsigned lanes_inside = 0;
    Size local_start = 0, local_end = 0;
    Size stack_bytes = 0;  // as on a GPU, with its callers'
    std::vector<Register> registers;
    SlotSet kept;  // those of the registers that are marked so
    bool has_kept = false;
    std::unique_ptr<char, decltype(&std::free)> storage{nullptr, std::free};
};

// Lanes that are not running.
struct Group {
    Frame* frame;
    const Op* op;
    Mask lanes;
};

// It joins a group that is at the same op, if there is one.
void add_to(std::vector<Group>& groups, const Group& more);
void drop_empty(std::vector<Group>& groups);

// What ends a launch.
struct Mistake {
    Record record;
};

class Team {
public:
    enum Status {
        finished,
        paused,   // it has used its fuel
        waiting,  // for other teams
    };

    Team(Execution& execution);
    ~Team();

    // The teams that follow it, up to `available` in all, may be started only by this object.
    void start(Word team_number, Word available);
    // Once it has finished: the team to start next, which is itself if a cut has left some lanes.
    Word next_number() const;
    // Throws Mistake. Fuel is an op for a warp.
    Status run(s64 fuel);

    Execution& execution;
    const Launch& launch;
    const Code& code;
    const Shape& shape;
    Word number = 0;
    s64 beyond = 0;  // the lanes of later teams that it stands for too: see batches.cpp
    Index block{}, first_thread{};
    s64 fuel = 0;
    bool has_turn = false;  // see `Turns`
    s64 fuel_at_turn = 0;
    std::unique_ptr<TeamMemory> memory;
    JitState jit;

    // Registers.

    Frame* frame = nullptr;
    Register* registers = nullptr;
    Active active;
    Mask alive;
    unsigned alive_count = 0;

    bool is_linear(const Affine& value) const { return value.dy == value.dx * shape.width; }
    Word affine_at(const Affine& value, unsigned lane) const {
        return value.base + value.dx * column_[lane] + value.dy * row_[lane];
    }
    // The same value for the lanes that it stands for, in its simplest form.
    Affine narrowed(Affine value) const;
    // For an op whose rule has failed: leaves to later the lanes from the first that spoils it.
    bool cut(const Op& op);
    unsigned column(unsigned lane) const { return column_[lane]; }
    // The least and the greatest by which the active lanes' values can exceed the first one's.
    std::optional<std::pair<s64, s64>> spread(const Affine& value) const {
        constexpr Word limit = Word(1) << 44;
        if (value.dx + limit > 2 * limit || value.dy + limit > 2 * limit) return {};
        return is_linear(value) ? spread_along(value.dx) : spread_over_rows(value.dx, value.dy);
    }

    Word value(const Register& r, unsigned lane) const {
        if (r.form == Register::varying) return r.at(lane);
        return r.wide ? affine_at(r, lane) : u32(affine_at(r, lane));
    }
    Word value(Slot slot, unsigned lane) const { return value(registers[slot], lane); }

    // For the active lanes, and unless they are sparse, for the rest of their warps.
    Source source(Register& r) {
        if (r.form == Register::varying) return {r.lanes, ~0u};
        if (r.form == Register::uniform) {
            if (active.sparse) return {reinterpret_cast<const char*>(&r.base), 0};
            if (!r.filled) repeat(r);
            return {r.repeated(), 0};
        }
        if (!r.filled) fill_active(r);
        return {r.lanes, ~0u};
    }

    // Readies a register to have some lanes written. Take the op's sources first.
    Register& target(Register& r) {
        if (r.form != Register::varying && r.kept) expand(r);
        return r.form = Register::varying, r;
    }
    // Makes it varying, with every lane's value as it was.
    void expand(Register& r);
    // Gives the active lanes a value.
    void assign(Register& r, const Affine& value) { r.kept ? assign_kept(r, value) : r.set(value); }
    void copy(Register& to, Register& from, bool spare_others);
    Mask where(Register& predicate);

    // Control flow. Each returns the op to run next.

    const Op* go(const Op* from, const Op* to) {
        if (to <= from) return loop(from, to);
        return to < next_parked_ ? to : reschedule(to);
    }
    // Some of the active lanes go to one op, and the others to another.
    const Op* split(const Op* from, const Mask& some, const Op* theirs, const Op* others);
    // Parks all the active lanes that have not been parked yet, and picks the next to run.
    const Op* reschedule(const Op* at);
    void park(const Op* at, const Mask& lanes) { make_ready({frame, at, lanes}); }
    // Parks lanes at the start of a function, with their arguments.
    void call(const Op* op, const Function& function, const Mask& lanes);
    const Op* return_from(const Op* op);
    const Op* exit(const Op* op);
    const Op* pick();
    // One lane is active, and would meet no others on its way there.
    bool is_alone_until(const Op* op) const { return active.size == 1 && next_parked_ >= op; }
    // Makes the frame end there, for `alloca`.
    void grow_frame(const Op* op, Size local_end);

    // Waiting.

    // For barriers and warp functions. Each group stays at its op until it is woken.
    std::vector<Group> blocked;
    void block_lanes(const Op* at, const Mask& lanes);
    // Those that are blocked go on to their next ops.
    void wake(const Mask& lanes);
    // The active lanes go on to the next op, but for any that were blocked at this one.
    const Op* go_on_without(const Op* op, const Mask& stayed);

    // A loop that reads what it read on an earlier pass, with accesses that can see other threads'
    // writes, is waiting. Its lanes then sleep until no others can run.
    enum Poll { volatile_read = 1, atomic_read = 2, mbarrier = 4, pause = 8 };
    static Poll poll_of(const Access& read) {
        return read.is_volatile ? volatile_read : atomic_read;
    }
    void note_poll(Poll kind, Word digest) {
        polled_ = mixed(polled_, digest), poll_kinds_ |= kind;
    }
    bool has_polled() const { return polled_; }
    // Such an access has changed memory, so the team is not merely waiting for others.
    void note_progress() { idle_rounds_ = 0; }
    // Lanes of several warps retry one atomic, which takes quadratic time unless they take turns.
    void note_contention() { contended_ = true; }

    struct Barrier {
        Mask arrived, waiting, votes;
        unsigned expected = 0;  // threads, or 0 for all
        bool is_split = false;  // some arrived and did not wait
        Clock brought;
    };
    std::vector<Barrier> barriers;  // empty until lanes have to wait at one

    // Mistakes.

    // With the kernel, the lines and the thread.
    Record describe(const char* kind, const Op* op, unsigned lane, const Frame* in = nullptr) const;
    [[noreturn]] void fail(const char* kind, const Op* op, unsigned lane, const std::string& detail,
                           const char* remedy = "") const;
    std::string output;

private:
    static constexpr Word longest_batch = 64;

    // The state in which threads have left a batch.
    struct Split {
        const Op* op;   // null if they start again
        Word number;    // of the team whose registers these are
        Word end;       // counted as `origin` is
        bool is_final;  // no batch can do the op
        std::vector<Affine> registers;
    };

    // Of a warp whose other lanes wait for some that are polling.
    struct Hold {
        unsigned passes, count;
        Word states[4];
    };

    // Never zero.
    static Word mixed(Word digest, Word more) {
        digest = (digest ^ more) * 0x9e3779b97f4a7c15;
        return (digest >> 32 | digest << 32) | 1;
    }

    void start_batch(Word available);
    const Op* run_batch(const Op* op);
    bool has_no_effect(const Op* op);
    Word origin() const { return number * shape.lanes; }
    // These count lanes from the team's first.
    void stand_for(Word first, Word end);
    void split_batch(const Op* op, Word kept, bool is_final);
    bool may_cut() const;

    void burn(const Op* first, const Op* last) {
        fuel -= (last - first + 1) * s64(count_bits(active.warps));
    }
    std::pair<s64, s64> spread_along(s64 dx) const {
        s64 last = dx * (active.high - active.low + beyond);
        return {std::min<s64>(last, 0), std::max<s64>(last, 0)};
    }
    std::pair<s64, s64> spread_over_rows(s64 dx, s64 dy) const;
    void repeat(Register& r);
    void fill(Register& r, unsigned first, unsigned end);
    void fill_active(Register& r);
    void assign_kept(Register& r, const Affine& value);
    const Op* loop(const Op* from, const Op* to);
    const Op* after_poll(const Op* from, const Op* to);
    Word digest_of_warp(const Op* at, unsigned w) const;
    void hold_warps(const Op* at, unsigned passes);
    bool wake_sleepers();  // false if other teams should run first
    void check_for_deadlock();
    void make_ready(const Group& group);
    void find_kept();
    Frame& new_frame(const Function& function);
    void place_frame(Frame& fresh, const Op* op, unsigned lane);
    void leave_frame(Frame& left, unsigned lanes);

    std::vector<Group> ready_;  // the last runs next
    std::vector<Group> asleep_;
    std::vector<Split> splits_;
    Word end_ = 0;                     // of the threads that it stands for, counted as `origin` is
    unsigned started_with_ = 0;        // of its own lanes
    u8 cuts_[longest_batch];           // made in each team of the batch
    const Op* next_parked_ = nullptr;  // of those in this frame
    SlotSet wanted_;
    Status status_ = finished;
    Word polled_ = 0, recent_polls_[4] = {};
    unsigned polls_ = 0, idle_rounds_ = 0, rounds_ = 0;
    unsigned poll_kinds_ = 0, idle_poll_kinds_ = 0;  // in this pass, and since the last check
    std::chrono::steady_clock::time_point stuck_since_;
    Mask held_;
    Hold holds_[most_warps];
    bool contended_ = false, warned_of_stack_ = false;
    std::deque<Frame> frames_;
    std::map<const Function*, std::vector<Frame*>> spare_frames_;
    u16 column_[most_threads], row_[most_threads];
};

// When no lanes can run, these wake any that waited only for lanes that have since exited, or that
// wait at different ops. ops/ defines them.
void settle_barriers(Team& team);
void settle_exchanges(Team& team);
[[noreturn]] void fail_stuck(Team& team);
const Op* run_exit(Team& team, const Op* op);

// The user's lines and the libraries', innermost first.
std::vector<Record> describe_places(const Place* place);

}  // namespace cuferry::cpu
