// The part of Team that decides which lanes run.
#include "execution.h"
#include "team_memory.h"

namespace cuferry::cpu {
namespace {

const Op* const nowhere = reinterpret_cast<const Op*>(~Address(0));

// Lanes in a call are behind those that it will return to.
bool is_behind(const Group& a, const Group& b) {
    return a.frame->depth != b.frame->depth ? a.frame->depth > b.frame->depth : a.op < b.op;
}

bool joins(Group& group, const Group& more) {
    if (group.frame != more.frame || group.op != more.op) return false;
    return group.lanes |= more.lanes, true;
}

}  // namespace

void add_to(std::vector<Group>& groups, const Group& more) {
    if (std::none_of(groups.begin(), groups.end(), [&](Group& g) { return joins(g, more); })) {
        groups.push_back(more);
    }
}

void drop_empty(std::vector<Group>& groups) {
    auto is_empty = [](const Group& group) { return !group.lanes; };
    groups.erase(std::remove_if(groups.begin(), groups.end(), is_empty), groups.end());
}

Shape::Shape(Index grid, Index block, const Code& code)
    : grid(grid), block(block), width(block.x), lanes(block.count()), teams(grid.count()) {
    if (block.x == 1) width = block.y;
    if (code.needs_block) return;
    // More lanes spread the cost of an op's dispatch, until their registers outgrow the cache or
    // too few teams are left for the cores.
    const Function& kernel = code.functions[0];
    Word wanted = kernel.variables() <= 24 ? 1024 : 256;
    wanted = std::clamp<Word>(grid.count() * block.count() / 64, 128, wanted);
    unsigned count = std::min<Word>(wanted / block.x, grid.x);
    if (count * block.x < std::min<Word>(lanes, wanted / 2) || count == 0) return;
    blocks = count, width = block.x, lanes = count * block.x;
    teams = Word((grid.x - 1) / count + 1) * block.y * block.z * grid.y * grid.z;
}

// Teams of rows are numbered in the order of memory, for a kernel that indexes it as usual.
std::pair<Index, Index> Shape::position(Word team, unsigned lane) const {
    if (!blocks) return {grid.at(team), block.at(lane)};
    Word in_row = (grid.x - 1) / blocks + 1, row = team / in_row, layer = row / block.y / grid.y;
    return {{unsigned(team % in_row * blocks + lane / block.x), unsigned(row / block.y % grid.y),
             unsigned(layer / block.z)},
            {lane % block.x, unsigned(row % block.y), unsigned(layer % block.z)}};
}

Team::Team(Execution& execution)
    : execution(execution),
      launch(execution.launch),
      code(execution.code),
      shape(execution.shape),
      memory(std::make_unique<TeamMemory>(*this)) {
    jit.backoffs.assign(code.regions.size(), Backoff(code));
    for (unsigned lane = 0, row = 0, column = 0; lane < shape.lanes; lane++) {
        column_[lane] = column, row_[lane] = row;
        if (++column == shape.width) column = 0, row++;
    }
}

Team::~Team() = default;

void Team::start(Word team_number, Word available) {
    number = team_number;
    std::tie(block, first_thread) = shape.position(number, 0);
    has_turn = contended_ = false;
    polled_ = polls_ = poll_kinds_ = idle_rounds_ = rounds_ = 0;
    if (held_) held_ = {};
    std::fill(std::begin(recent_polls_), std::end(recent_polls_), 0);
    barriers.clear();
    memory->start();
    frame = nullptr;
    start_batch(available);
}

Team::Status Team::run(s64 given) {
    fuel = given;
    for (const Op* op = run_batch(pick()); op;) op = op->run(*this, op);
    return status_;
}

void Team::make_ready(const Group& group) {
    auto at = ready_.end();
    for (; at != ready_.begin() && !is_behind(group, at[-1]); --at) {
        if (joins(at[-1], group)) return;
    }
    ready_.insert(at, group);
}

const Op* Team::pick() {
    if (ready_.empty() && !blocked.empty()) settle_exchanges(*this), settle_barriers(*this);
    if (ready_.empty() && !asleep_.empty() && !wake_sleepers()) return status_ = waiting, nullptr;
    if (ready_.empty()) {
        if (!blocked.empty()) fail_stuck(*this);
        return status_ = finished, nullptr;
    }
    if (fuel <= 0) return status_ = paused, nullptr;
    const Op* op = ready_.back().op;
    frame = ready_.back().frame, registers = frame->registers.data();
    active = ready_.back().lanes;
    ready_.pop_back();
    if (held_) held_ -= active;
    find_kept();
    return op;
}

void Team::find_kept() {
    next_parked_ = nowhere;
    bool is_alone = frame->lanes_inside == active.size;
    if (is_alone && !frame->has_kept) return;
    SlotSet& wanted = wanted_;
    wanted.assign(frame->kept.size(), 0);
    auto add = [&](const Op* op) {
        for (Size i = 0; i < wanted.size(); i++) wanted[i] |= (*op->live)[i];
    };
    for (auto group = ready_.rbegin(); !is_alone && group != ready_.rend(); ++group) {
        if (group->frame->depth < frame->depth) break;
        if (group->frame == frame) add(group->op), next_parked_ = std::min(next_parked_, group->op);
    }
    for (const auto* groups : {&blocked, &asleep_}) {
        for (auto group = groups->begin(); !is_alone && group != groups->end(); ++group) {
            const Frame* in = group->frame;
            const Op* op = group->op;
            for (; in->depth > frame->depth; in = in->caller) op = in->call + 1;
            if (in == frame) add(op);
        }
    }
    frame->has_kept = !is_alone;
    for (Size i = 0; i < wanted.size(); i++) {
        for (Word changed = wanted[i] ^ frame->kept[i]; changed; changed &= changed - 1) {
            registers[i * 64 + lowest(changed)].kept ^= true;
        }
    }
    frame->kept.swap(wanted);
}

const Op* Team::reschedule(const Op* at) { return park(at, active), pick(); }

const Op* Team::split(const Op* from, const Mask& some, const Op* theirs, const Op* others) {
    Mask rest = active;
    rest -= some;
    if (!some || !rest || theirs == others) return go(from, some ? theirs : others);
    bool some_first = theirs < others;
    const Op* first = some_first ? theirs : others;
    park(some_first ? others : theirs, some_first ? rest : some);
    if (first > from && first >= next_parked_) return park(first, some_first ? some : rest), pick();
    active = some_first ? some : rest;
    find_kept();
    return first > from ? first : loop(from, first);
}

const Op* Team::loop(const Op* from, const Op* to) {
    burn(to, from);
    if (polled_) return after_poll(from, to);
    return fuel > 0 && to < next_parked_ ? to : reschedule(to);
}

void Team::block_lanes(const Op* at, const Mask& lanes) { add_to(blocked, {frame, at, lanes}); }

void Team::wake(const Mask& lanes) {
    for (Group& group : blocked) {
        if (Mask woken = group.lanes & lanes) {
            make_ready({group.frame, group.op + 1, woken});
            group.lanes -= woken;
        }
    }
    drop_empty(blocked);
}

const Op* Team::go_on_without(const Op* op, const Mask& stayed) {
    Mask going = active;
    going -= stayed;
    if (going) park(op + 1, going);
    return pick();
}

Frame& Team::new_frame(const Function& function) {
    std::vector<Frame*>& spare = spare_frames_[&function];
    if (!spare.empty()) {
        Frame& reused = *spare.back();
        return spare.pop_back(), reused;
    }
    Size variables = function.variables();
    Size lanes = round_up(shape.lanes, warp_size);
    // The odd size keeps registers from falling into the same sets of the cache.
    auto bytes = [&](Slot slot) {
        return Register::repeated_bytes + lanes * (function.wide[slot] ? 8 : 4) + 64;
    };
    Size total = 64;
    for (Slot slot = 0; slot < variables; slot++) total += bytes(slot);
    Frame& fresh = frames_.emplace_back(Frame{&function});
    fresh.storage.reset(static_cast<char*>(std::aligned_alloc(64, total)));
    if (!fresh.storage) throw std::bad_alloc();
    fresh.registers.resize(function.wide.size());
    fresh.kept.resize(function.wide.size() / 64 + 1);
    char* next = fresh.storage.get();
    for (Slot slot = 0; slot < function.wide.size(); slot++) {
        Register& r = fresh.registers[slot];
        r.wide = function.wide[slot];
        if (slot < variables) {
            r.lanes = next + Register::repeated_bytes, next += bytes(slot);
        } else {
            const Function::Constant& constant = function.constants[slot - variables];
            r.base = constant.value, r.filled = true;
            r.lanes = const_cast<char*>(constant.lanes) + Register::repeated_bytes;
        }
    }
    return fresh;
}

void Team::call(const Op* op, const Function& function, const Mask& lanes) {
    Frame& fresh = new_frame(function);
    fresh.caller = frame, fresh.call = op;
    fresh.depth = frame ? frame->depth + 1 : 0;
    fresh.lanes_inside = lanes.count();
    fresh.local_start =
        round_up(frame ? frame->local_end : first_local_address, function.local_alignment);
    fresh.local_end = fresh.local_start + function.local_bytes;
    fresh.stack_bytes = (frame ? frame->stack_bytes : 0) + function.stack_bytes;
    place_frame(fresh, op, lanes.first());
    for (Slot slot : function.unset) fresh.registers[slot].set(0);
    for (Size i = 0; op && i < function.parameters.size(); i++) {
        copy(fresh.registers[function.parameters[i]], registers[op->in[i]], false);
    }
    fuel -= 4 * count_bits(lanes.warps);
    make_ready({&fresh, function.ops.data(), lanes});
}

void Team::grow_frame(const Op* op, Size local_end) {
    frame->stack_bytes += local_end - frame->local_end;
    frame->local_end = local_end;
    place_frame(*frame, op, active.low);
}

void Team::place_frame(Frame& fresh, const Op* op, unsigned lane) {
    if (fresh.stack_bytes > most_local_bytes) throw Mistake{describe("stack-overflow", op, lane)};
    memory->reserve_local(fresh.local_end);
    if (fresh.stack_bytes <= launch.stack_limit || !code.stack_is_unbounded || !launch.checked)
        return;
    if (std::exchange(warned_of_stack_, true)) return;
    execution.warn(number, "stack-limit", code.functions[0].place, nullptr, [&] {
        return describe("stack-limit", op, lane).number("size", launch.stack_limit);
    });
}

void Team::leave_frame(Frame& left, unsigned lanes) {
    if ((left.lanes_inside -= lanes) == 0) spare_frames_[left.function].push_back(&left);
}

const Op* Team::return_from(const Op* op) {
    Frame& caller = *frame->caller;
    const Op* call = frame->call;
    for (Size i = 0; i < std::min(call->out.size(), op->in.size()); i++) {
        copy(caller.registers[call->out[i]], registers[op->in[i]],
             caller.lanes_inside > active.size);
    }
    burn(frame->function->ops.data(), op);
    leave_frame(*frame, active.size);
    make_ready({&caller, call + 1, active});
    return pick();
}

const Op* Team::exit(const Op* op) {
    burn(frame->function->ops.data(), op);
    for (Frame* left = frame; left; left = left->caller) leave_frame(*left, active.size);
    alive -= active, alive_count -= active.size;
    return pick();
}

std::vector<Record> describe_places(const Place* place) {
    std::vector<Record> places;
    for (; place && places.size() < 64; place = place->caller) {
        places.push_back(Record().text("file", *place->file).number("line", place->line));
    }
    return places;
}

Record Team::describe(const char* kind, const Op* op, unsigned lane, const Frame* in) const {
    std::vector<Record> places = describe_places(op ? op->place : nullptr);
    for (in = in ? in : frame; op && in->caller && places.size() < 128; in = in->caller) {
        for (Record& place : describe_places(in->call->place)) places.push_back(std::move(place));
    }
    auto [in_block, thread] = shape.position(number, lane);
    Record record;
    record.text("kind", kind)
        .text("kernel", launch.kernel->signature.name)
        .records("places", places);
    if (const Place* start = code.functions[0].place)
        record.text("file", *start->file).number("line", start->line);
    return record.index("block", in_block).index("thread", thread);
}

void Team::fail(const char* kind, const Op* op, unsigned lane, const std::string& detail,
                const char* remedy) const {
    throw Mistake{describe(kind, op, lane).text("detail", detail).text("remedy", remedy)};
}

}  // namespace cuferry::cpu
