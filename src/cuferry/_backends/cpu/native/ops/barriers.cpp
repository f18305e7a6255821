// A block's barriers.
#include "../run/team_memory.h"
#include "lanewise.h"

namespace cuferry::cpu {
namespace {

constexpr unsigned barrier_count = 16;

// The operands are the barrier's number, the threads that it waits for or 0, and any vote.
struct Meeting {
    enum Reduction { none = -1, count, all, any } reduction;
    bool waits, is_aligned;
};

Word result(const Meeting& meeting, unsigned yes, unsigned all) {
    return meeting.reduction == Meeting::count ? yes
           : meeting.reduction == Meeting::all ? yes == all
                                               : yes != 0;
}

bool is_barrier(const Op* op);

// The line of the user's own call.
unsigned line_of(const Op* op) {
    const Place* place = op->place;
    while (place && place->caller && (place->in_library || place->is_intrinsic))
        place = place->caller;
    return place ? place->line : 0;
}

// A GPU lets whole warps meet at different barriers, and programs count on that.
void check_warp_agrees(Team& team, const Op* op, unsigned w) {
    for (const Group& group : team.blocked) {
        if (!group.lanes.words[w] || !is_barrier(group.op) || !group.op->get<Meeting>().is_aligned)
            continue;
        if (line_of(group.op) == line_of(op)) continue;
        // The later of the two is the one that the others never reach.
        bool is_later = line_of(op) > line_of(group.op);
        Record record =
            is_later ? team.describe("barrier", op, w * warp_size + lowest(team.active.words[w]))
                     : team.describe("barrier", group.op,
                                     w * warp_size + lowest(group.lanes.words[w]), group.frame);
        record.text("detail", format("this __syncthreads() waits for lanes of the same warp that "
                                     "wait at the one on line %u",
                                     std::min(line_of(op), line_of(group.op))));
        throw Mistake{record.text(
            "remedy",
            "Move __syncthreads() out of any branch or loop that threads take differently.")};
    }
}

// As on a GPU, a thread that has returned is no longer waited for.
void release_if_complete(Team& team, Team::Barrier& barrier) {
    u32 whole = 0;
    for (unsigned w : Bits(barrier.arrived.warps))
        whole |= u32(!(team.alive.words[w] & ~barrier.arrived.words[w])) << w;
    bool has_all = !(team.alive.warps & ~whole);
    if (!whole ||
        (!has_all && (!barrier.expected || count_bits(whole) * warp_size < barrier.expected)))
        return;
    Mask met;
    for (unsigned w : Bits(whole)) met.set(w, barrier.arrived.words[w]);
    Mask woken = barrier.waiting & met;
    if (Order* order = team.memory->order.get()) {
        barrier.is_split || !has_all ? order->depart(woken, barrier.brought) : order->barrier();
    }
    for (Group& group : team.blocked) {
        if (!is_barrier(group.op) || group.op->out.empty()) continue;
        Register& out = group.frame->registers[group.op->out[0]];
        Word value = result(group.op->get<Meeting>(), (barrier.votes & met).count(), met.count());
        (group.lanes & woken).each([&](unsigned lane) { team.expand(out), out.put(lane, value); });
    }
    team.wake(woken);
    team.note_progress();
    barrier.arrived -= met, barrier.waiting -= met, barrier.votes -= met;
    barrier.brought = {}, barrier.is_split = false;
}

const Op* run_barrier(Team& team, const Op* op) {
    const Meeting& meeting = op->get<Meeting>();
    Register* registers = team.registers;
    Order* order = team.memory->order.get();
    const Register& expected = registers[op->in[1]];
    if (team.active.size == team.alive_count && meeting.waits && team.barriers.empty() &&
        !expected.form && !expected.base) {
        if (order) order->barrier();
        if (op->out.empty()) return op + 1;
        Word value = result(meeting, team.where(registers[op->in[2]]).count(), team.alive_count);
        return team.assign(registers[op->out[0]], {value}), op + 1;
    }
    team.barriers.resize(barrier_count);
    Mask votes = op->in.size() > 2 ? team.where(registers[op->in[2]]) : Mask{};
    for (unsigned w : Bits(team.active.warps)) {
        if (meeting.is_aligned) check_warp_agrees(team, op, w);
    }
    if (meeting.waits) team.block_lanes(op, team.active);
    for (unsigned w : Bits(team.active.warps)) {
        unsigned lane = w * warp_size + lowest(team.active.words[w]);
        Team::Barrier& barrier = team.barriers[team.value(op->in[0], lane) % barrier_count];
        barrier.expected = team.value(expected, lane);
        barrier.arrived.add(w, team.active.words[w]);
        barrier.votes.add(w, votes.words[w]);
        if (meeting.waits) barrier.waiting.add(w, team.active.words[w]);
        barrier.is_split |= !meeting.waits;
        if (order && (barrier.expected || !meeting.waits)) order->arrive(w, barrier.brought);
        if (barrier.expected || w == highest(team.active.warps)) release_if_complete(team, barrier);
    }
    if (std::none_of(team.barriers.begin(), team.barriers.end(),
                     [](auto& b) { return bool(b.arrived); }))
        team.barriers.clear();
    return team.go_on_without(op, meeting.waits ? Mask(team.active) : Mask{});
}

bool is_barrier(const Op* op) { return op->run == run_barrier; }

void lower_barrier(Lowering& code) {
    // With a cluster for each block, its barrier is the block's.
    bool of_cluster = code.take("cluster");
    if (of_cluster) lower_use_of_cluster(code);
    if (of_cluster && code.take("arrive")) return code.take_all();
    int kind = of_cluster ? code.take_all(), 0 : code.take_one({"sync", "arrive", "red"});
    Meeting meeting{Meeting::none, kind != 1, code.take("aligned") || code.opcode == "bar"};
    code.take("cta");
    Slots out, in{code.constant(0, false), code.constant(0, false)};
    Size first = 0, count = code.operand_count();
    if (kind == 2) {
        meeting.reduction = Meeting::Reduction(code.take_one({"popc", "and", "or"}));
        out = {code.write(first++, code.take_type())};
        in.push_back(code.read(--count, types::pred));
        if (code.is_wide(out[0]) || count < first) code.lack();
    }
    if (kind < 0 || count - first > 2) code.lack();
    for (Size i = first; i < count; i++) in[i - first] = code.read(i, types::b32);
    code.emit(run_barrier, out, in, Role::other, meeting).pauses = true;
    code.code.needs_block = true;
}

}  // namespace

void settle_barriers(Team& team) {
    for (Team::Barrier& barrier : team.barriers) release_if_complete(team, barrier);
}

void fail_stuck(Team& team) {
    Mask at_barriers;
    for (const Team::Barrier& barrier : team.barriers) at_barriers |= barrier.waiting;
    auto stuck = std::find_if(team.blocked.begin(), team.blocked.end(),
                              [](const Group& g) { return !is_barrier(g.op); });
    const Group& group = stuck == team.blocked.end() ? team.blocked[0] : *stuck;
    unsigned lane = group.lanes.first();
    Record record = team.describe("barrier", group.op, lane, group.frame);
    if (is_barrier(group.op)) {
        record.text("remedy",
                    "Give every thread that takes part the same barrier and the same count.");
        throw Mistake{record.text("detail", "a barrier waits for more threads than ever arrive")};
    }
    u32 mask = team.value(group.frame->registers[group.op->in.back()], lane);
    u32 absent = mask & at_barriers.words[lane / warp_size];
    throw Mistake{record.text(
        "detail", absent ? format("a warp function waits for the lanes 0x%08x of its mask 0x%08x, "
                                  "which wait at __syncthreads()",
                                  absent, mask)
                         : format("the lanes of the mask 0x%08x wait with different masks", mask))};
}

void add_barriers(Handlers& handlers) { handlers.add({"bar", "barrier"}, lower_barrier); }

}  // namespace cuferry::cpu
