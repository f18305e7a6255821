// Asynchronous copies, and the barriers in shared memory that count threads and copied bytes.
// A copy is done when it is issued, by the thread that issues it. To the checks, its bytes arrive
// only when it is waited for.
#include "../run/team_memory.h"
#include "lanewise.h"

namespace cuferry::cpu {
namespace {

// The 8 bytes of an `mbarrier`. A token is a copy of them from before an arrival.
struct Mbarrier {
    Word pending : 20, expected : 20;
    s64 bytes : 23;  // negative if a copy has ended before it was announced
    Word phase : 1;
};

struct Change {
    Word arrivals = 0;
    s64 bytes = 0;
    bool drops = false;
};

using Copied = TeamMemory::Copied;

// So that a loop that never waits does not take all memory. Shared memory has room for fewer.
constexpr Size most_copies = 1 << 16;

void deliver_all(TeamMemory& memory, Address owner) {
    auto found = memory.copies.find(owner);
    if (found == memory.copies.end()) return;
    for (const Copied& copied : found->second) {
        if (copied.op) memory.set_written(copied, true);
    }
    memory.copies.erase(found);
}

void note_copy(Team& team, Address owner, Copied copied) {
    if (!team.launch.checked) return;
    TeamMemory& memory = *team.memory;
    if (memory.copies[owner].size() >= most_copies) deliver_all(memory, owner);
    memory.copies[owner].push_back(copied);
    if (copied.op) memory.set_written(copied, false);
}

Address address_in(Team& team, const Op* op, Size number, const Access& access, unsigned lane) {
    return TeamMemory::address(access, team.value(op->in[number], lane));
}

char* find_barrier(Team& team, const Op* op, const Access& access, unsigned lane, Address address) {
    if (address - shared_window >= window_size)
        team.fail("barrier", op, lane, "an mbarrier is not in shared memory");
    return team.memory->locate(op, access, lane, address);
}

// Returns the token.
Word change_barrier(Team& team, const Op* op, Size number, const Access& access, unsigned lane,
                    Change change) {
    Address address = address_in(team, op, number, access, lane);
    auto& barrier = *reinterpret_cast<Mbarrier*>(find_barrier(team, op, access, lane, address));
    Word token = bit_cast<Word>(barrier);
    if (change.arrivals > barrier.pending) {
        team.fail("barrier", op, lane, "more threads arrive at a barrier than it expects",
                  "Initialise it with the number of arrivals in each phase, and call "
                  "__syncthreads() before it is used.");
    }
    barrier.pending -= change.arrivals, barrier.bytes += change.bytes;
    if (change.drops) barrier.expected -= change.arrivals;
    if (!barrier.pending && !barrier.bytes) barrier.pending = barrier.expected, barrier.phase ^= 1;
    team.memory->synchronise(access, lane, address);
    team.note_progress();
    return token;
}

// It takes the modifiers. Without one for the order, a use acquires or releases if it `orders`.
Access& barrier_access(Lowering& code, bool writes, bool orders) {
    Access& access = code.access(sizeof(Mbarrier), true, writes);
    if (!access.strong && orders) access.releases = writes, access.acquires = !writes;
    access.strong = access.is_atomic = true, access.scope = Scope::block;
    code.code.needs_block = code.code.has_fences = true;
    return access;
}

template <class Visit>
const Op* for_each_result(Team& team, const Op* op, Visit visit) {
    Word results[most_threads];  // the result's register may be an operand's too
    for (unsigned lane : team.active.list()) results[lane] = visit(lane);
    for (Slot slot : op->out) {
        Register& out = team.target(team.registers[slot]);
        for (unsigned lane : team.active.list()) out.put(lane, results[lane]);
    }
    return op + 1;
}

enum ChangeFlags : Word { drops = 1, completes = 2 };

// The operands are the barrier, the arrivals and the bytes.
const Op* run_change(Team& team, const Op* op) {
    return for_each_result(team, op, [&](unsigned lane) {
        s64 bytes = team.value(op->in[2], lane);
        Change change{team.value(op->in[1], lane), op->immediate & completes ? -bytes : bytes,
                      bool(op->immediate & drops)};
        return change_barrier(team, op, 0, *op->access, lane, change);
    });
}

Op& emit_change(Lowering& code, Slots out, Slot arrivals, Slot bytes, Word flags, bool orders) {
    Access& access = barrier_access(code, true, orders);
    Slot barrier = code.address(code.operand(out.size()), access);
    Op& op = code.emit(run_change, std::move(out), {barrier, arrivals, bytes}, Role::other);
    return op.access = &access, op.immediate = flags, op;
}

// The second operand is a parity if `immediate` is set, and otherwise a token.
const Op* run_wait(Team& team, const Op* op) {
    const Access& access = *op->access;
    return for_each_result(team, op, [&](unsigned lane) {
        Address address = address_in(team, op, 0, access, lane);
        auto barrier = *reinterpret_cast<Mbarrier*>(find_barrier(team, op, access, lane, address));
        Word awaited = team.value(op->in[1], lane);
        bool is_over =
            barrier.phase != (op->immediate ? awaited & 1 : bit_cast<Mbarrier>(awaited).phase);
        if (is_over) deliver_all(*team.memory, address);
        is_over ? team.memory->synchronise(access, lane, address)
                : team.note_poll(Team::mbarrier, address + bit_cast<Word>(barrier));
        return is_over;
    });
}

const Op* run_initialise(Team& team, const Op* op) {
    const Access& access = *op->access;
    return for_each_result(team, op, [&](unsigned lane) {
        Word count = team.value(op->in[1], lane) & low_bits(20);
        Mbarrier barrier{count, count};
        team.memory->write(op, access, lane, address_in(team, op, 0, access, lane), &barrier);
        return 0;
    });
}

void lower_mbarrier(Lowering& code) {
    enum {
        init,
        inval,
        expect_tx,
        complete_tx,
        arrive,
        arrive_drop,
        test_wait,
        try_wait,
        pending_count
    };
    int kind = code.take_one({"init", "inval", "expect_tx", "complete_tx", "arrive", "arrive_drop",
                              "test_wait", "try_wait", "pending_count"});
    if (kind < 0 || !code.take("b64")) code.lack();
    Slot zero = code.constant(0, false), one = code.constant(1, false);
    if (kind == init || kind == inval) {
        Access& access = kind == init ? code.access(sizeof(Mbarrier), false, true)
                                      : barrier_access(code, true, false);
        Slots in{code.address(code.operand(0), access),
                 kind == init ? code.read(1, types::b32) : zero};
        code.emit(run_initialise, {}, in, Role::other).access = &access;
    } else if (kind == expect_tx || kind == complete_tx) {
        emit_change(code, {}, zero, code.read(1, types::b32),
                    kind == complete_tx ? completes : Word(0), false);
    } else if (kind == arrive || kind == arrive_drop) {
        bool expects = code.take("expect_tx");
        code.take("noComplete");
        Slot amount = code.operand_count() > 2 ? code.read(2, types::b32) : one;
        emit_change(code, {code.write(0, types::b64)}, expects ? one : amount,
                    expects ? amount : zero, kind == arrive_drop ? drops : Word(0), true);
    } else if (kind == pending_count) {
        per_lane(code, {code.write(0, types::b32)}, {code.read(1, types::b64)},
                 [](const Word* in, Word* out) { *out = bit_cast<Mbarrier>(*in).pending; });
    } else {
        bool by_parity = code.take("parity");
        Access& access = barrier_access(code, false, true);
        Slots in{code.address(code.operand(1), access),
                 code.read(2, by_parity ? types::b32 : types::b64)};
        Op& op = code.emit(run_wait, {code.write(0, types::pred)}, in, Role::other);
        op.access = &access, op.immediate = by_parity;
    }
}

// The op's own access is to the destination.
struct Copy {
    const Access *source, *barrier;
};

// The operands are the destination, the source, and how many bytes to read. The rest are zeros.
const Op* run_copy(Team& team, const Op* op) {
    const Access& target = *op->access;
    Access source = *op->get<Copy>().source;
    for (unsigned lane : team.active.list()) {
        char bytes[16] = {};
        source.size = std::min<Word>(team.value(op->in[2], lane), target.size);
        if (source.size)
            team.memory->read(op, source, lane, address_in(team, op, 1, source, lane), bytes);
        Address to = address_in(team, op, 0, target, lane);
        team.memory->write(op, target, lane, to, bytes);
        note_copy(team, lane, {op, {to, target.size}});
    }
    return op + 1;
}

const Op* run_commit(Team& team, const Op* op) {
    for (unsigned lane : team.active.list()) note_copy(team, lane, {});
    return op + 1;
}

// It leaves the newest `immediate` groups. The others' bytes are written again, since only a later
// barrier orders them for other threads.
const Op* run_wait_for_groups(Team& team, const Op* op) {
    if (!team.launch.checked) return op + 1;
    TeamMemory& memory = *team.memory;
    for (unsigned lane : team.active.list()) {
        std::vector<Copied>& copies = memory.copies[lane];
        auto end = copies.end();
        for (Word left = op->immediate; end != copies.begin() && (end[-1].op || left--);) --end;
        for (auto copied = copies.begin(); copied != end; ++copied) {
            if (!copied->op) continue;
            char bytes[16];
            std::memcpy(bytes, memory.set_written(*copied, true), copied->bytes.size);
            memory.write(copied->op, *copied->op->access, lane, copied->bytes.start, bytes);
        }
        copies.erase(copies.begin(), end);
    }
    // Copies that were handed to a barrier may be among those that are waited for.
    for (auto& [owner, copies] : memory.copies) {
        if (owner < most_threads) continue;
        for (const Copied& copied : std::exchange(copies, {})) memory.set_written(copied, true);
    }
    return op + 1;
}

// The barrier now stands for the lane's copies.
const Op* run_arrive_after_copies(Team& team, const Op* op) {
    for (unsigned lane : team.active.list()) {
        if (!team.launch.checked) break;
        for (const Copied& copied : std::exchange(team.memory->copies[lane], {})) {
            if (copied.op) note_copy(team, address_in(team, op, 0, *op->access, lane), copied);
        }
    }
    return run_change(team, op);
}

// The operands are the destination, the source, the size, and any barrier.
const Op* run_bulk_copy(Team& team, const Op* op) {
    const Access& target = *op->access;
    auto [source, barrier] = op->get<Copy>();
    for (unsigned lane : team.active.list()) {
        Address to = address_in(team, op, 0, target, lane),
                from = address_in(team, op, 1, *source, lane);
        Word size = team.value(op->in[2], lane);
        char bytes[16];
        if (size % sizeof bytes) {
            team.fail(
                "bad-address", op, lane,
                format("a bulk copy has %u bytes, which is no multiple of 16", unsigned(size)));
        }
        for (Word at = 0; at < size; at += sizeof bytes) {
            team.memory->read(op, *source, lane, from + at, bytes);
            team.memory->write(op, target, lane, to + at, bytes);
            if (barrier && target.space == Access::shared)
                note_copy(team, address_in(team, op, 3, *barrier, lane),
                          {op, {to + at, sizeof bytes}});
        }
        if (barrier) change_barrier(team, op, 3, *barrier, lane, {0, -s64(size)});
    }
    return op + 1;
}

Access& copy_access(Lowering& code, unsigned size, bool writes) {
    int space = code.take_one({"global", "shared", "shared::cta", "shared::cluster"});
    if (space < 0) code.lack();
    return code.access(space ? Access::shared : Access::global, size, !writes, writes);
}

Slot bytes_to_read(Lowering& code, Word size, bool has_policy) {
    if (code.operand_count() <= 3u + has_policy) return code.constant(size, false);
    const ptx::Variable* given = code.register_of(code.operand(3));
    if (!given || given->type.kind != Type::predicate) return code.read(3, types::b32);
    Slot count = code.temporary(false);
    per_lane(code, {count}, {code.read(3, types::pred)},
             [=](const Word* ignores, Word* out) { *out = *ignores ? 0 : size; });
    return count;
}

void lower_cp(Lowering& code) {
    if (!code.take("async") || code.has("tensor")) code.lack();
    bool is_bulk = code.take("bulk");
    enum { commit_group, wait_group, wait_all, prefetch };
    if (int kind = code.take_one({"commit_group", "wait_group", "wait_all", "prefetch"});
        kind >= 0) {
        if (is_bulk) return code.take_all();
        if (kind != wait_group) code.emit(run_commit, {}, {}, Role::other);
        Word left = kind == wait_group ? code.operand(0).value : 0;
        if (kind != commit_group)
            code.emit(run_wait_for_groups, {}, {}, Role::other).immediate = left;
        return;
    }
    if (code.take("mbarrier")) {
        if (!code.take("arrive") || !code.take("b64")) code.lack();
        Slot arrivals = code.constant(code.take("noinc"), false);
        emit_change(code, {}, arrivals, code.constant(0, false), 0, true).run =
            run_arrive_after_copies;
        return;
    }
    bool has_policy = code.take("L2::cache_hint");
    Word size = is_bulk ? 16 : code.value_of(code.read(2, types::b32)).value_or(0);
    if (size != 4 && size != 8 && size != 16) code.lack();
    Access &target = copy_access(code, size, true), &source = copy_access(code, size, false);
    if (!is_bulk && target.space != Access::shared) code.lack();
    Slots in{code.address(code.operand(0), target), code.address(code.operand(1), source)};
    in.push_back(is_bulk ? code.read(2, types::b32) : bytes_to_read(code, size, has_policy));
    Access* barrier = nullptr;
    if (is_bulk && code.take("mbarrier::complete_tx::bytes")) {
        barrier = &barrier_access(code, true, true);
        barrier->space = Access::shared;
        in.push_back(code.address(code.operand(3), *barrier));
    }
    code.take_one({"ca", "cg", "bulk_group"}), code.take_starting("L2::");
    code.emit(is_bulk ? run_bulk_copy : run_copy, {}, in, Role::other, Copy{&source, barrier})
        .access = &target;
}

}  // namespace

void add_asynchronous(Handlers& handlers) {
    handlers.add({"mbarrier"}, lower_mbarrier);
    handlers.add({"cp"}, lower_cp);
}

}  // namespace cuferry::cpu
