// Finds the regions of a function.
#include <algorithm>
#include <set>

#include "draft.h"
#include "region.h"

namespace cuferry::cpu {
namespace {

// The host compiler's time grows faster than these.
constexpr Size most_fused_ops = 256, most_loop_ops = 1024;
// Before a loop, since vector code does them sooner: in all, and before the first test.
constexpr Size most_guarding_ops = 32, most_testing_ops = 6;

// How a register is likely to differ between lanes. A wrong guess costs only speed.
enum Form : u8 { uniform, affine, varying };

bool computes(const Op& op) { return op.role == Role::copy || op.function; }

bool is_plain_access(const Op& op) {
    return (op.role == Role::load || op.role == Role::store) && !op.access->strong;
}

bool needs_lone_lane(const Op& op) {
    return op.access && (op.access->writes || op.access->space == Access::local);
}

bool meets(const Slots& slots, const std::set<Slot>& set) {
    return std::any_of(slots.begin(), slots.end(), [&](Slot slot) { return set.count(slot); });
}

// Ops in their order, and the registers that they use.
struct Sequence {
    std::vector<Op> ops;
    std::set<Slot> read, written;

    bool must_precede(const Op& op) const {
        return meets(op.in, written) || meets(op.out, written) || meets(op.out, read);
    }

    void add(Op& op) {
        read.insert(op.in.begin(), op.in.end()), written.insert(op.out.begin(), op.out.end());
        ops.push_back(std::move(op));
    }
};

class Finder {
public:
    Finder(Draft& draft, Code& code)
        : code_(code),
          blocks_(draft.blocks),
          registers_(draft.registers),
          forms_(registers_.size()),
          uses_(registers_.size()),
          definitions_(registers_.size()),
          last_readers_(registers_.size()),
          forbids_cuts_(blocks_.size()),
          is_kernel_(&draft.function == &code.functions[0]) {
        for (Slot slot : draft.function.parameters) forms_[slot] = affine, definitions_[slot]++;
    }

    void run() {
        for (const Block& block : blocks_) {
            for (const Op& op : block.ops) {
                for (Slot slot : op.in) uses_[slot]++, last_readers_[slot] = &block - &blocks_[0];
                for (Slot slot : op.out) definitions_[slot]++;
            }
        }
        for (int round = 0; round < 8 && guess_forms(); round++) {
        }
        std::vector<u32> latches(blocks_.size());  // for a loop's head, its last block
        for (u32 number = 0; number < blocks_.size(); number++) {
            for (u32 next : blocks_[number].successors) {
                if (next <= number) latches[next] = number;
            }
        }
        std::vector<std::pair<u32, const Region*>> loops;
        for (u32 head = 1; head < blocks_.size(); head++) {
            if (const Region* found = find_loops(head, latches)) loops.push_back({head, found});
        }
        if (is_kernel_) allow_cuts();
        for (Block& block : blocks_) fuse(block);
        for (auto [head, region] : loops)
            blocks_[head].ops.insert(blocks_[head].ops.begin(), marker(run_loops, *region));
    }

private:
    Form form_of(const Op& op) const {
        if (op.is_invariant) return op.is_index ? affine : uniform;
        Form form = uniform;
        for (Slot slot : op.in) form = std::max(form, forms_[slot]);
        if (!computes(op) && !is_plain_access(op)) return varying;
        return form == uniform || op.rule || op.role == Role::copy ? form : varying;
    }

    bool guess_forms() {
        bool changed = false;
        for (const Block& block : blocks_) {
            for (const Op& op : block.ops) {
                Form form = form_of(op);
                for (Slot slot : op.out) {
                    if (form > forms_[slot]) forms_[slot] = form, changed = true;
                }
            }
        }
        return changed;
    }

    Region& new_region(Region::Kind kind) {
        return *code_.regions.emplace_back(std::make_shared<Region>(kind, code_.regions.size()));
    }

    static Op marker(Run run, const Region& region) {
        Op op{run};
        return op.role = Role::marker, op.detail = std::make_shared<const Region*>(&region), op;
    }

    bool can_hoist(const Op& op) const { return op.is_invariant && definitions_[op.out[0]] == 1; }

    bool fits_loop(const Op& op) const {
        return computes(op) || is_plain_access(op) || can_hoist(op) || op.role == Role::divisor ||
               (op.role == Role::jump && !op.is_index);
    }

    // The loop at `head`, and for one that only reads, the like loops that follow it.
    const Region* find_loops(u32 head, const std::vector<u32>& latches) {
        u32 end = 0, open_until = latches[head];
        bool writes = false;
        Size size = 0;
        for (u32 number = head; latches[head] && number < blocks_.size(); number++) {
            const Block& block = blocks_[number];
            auto leaves_back = [&](u32 next) { return next < head; };
            if ((size += block.ops.size()) > most_loop_ops ||
                std::any_of(block.successors.begin(), block.successors.end(), leaves_back) ||
                !std::all_of(block.ops.begin(), block.ops.end(),
                             [&](const Op& op) { return fits_loop(op); }))
                break;
            bool here = std::any_of(block.ops.begin(), block.ops.end(), needs_lone_lane);
            if (end && (here || writes)) break;
            writes |= here;
            open_until = std::max(open_until, latches[number]);
            if (number == open_until) end = number + 1;
        }
        if (!end) return nullptr;
        Region& region = new_region(writes ? Region::writing : Region::reading);
        for (u32 number = head; number < end; number++) {
            Block& block = blocks_[number];
            hoist(block);
            region.count +=
                *std::min_element(block.successors.begin(), block.successors.end()) <= number;
            if (number <= latches[head]) add_costs(region, block);
        }
        // Whether its results are affine depends on whether it has been compiled.
        if (region.is_irregular()) forbids_cuts_[head] = true;
        if (writes) return &region;
        if (head >= read_until_) {
            read_until_ = end,
            widest_ = region.is_irregular() ? with_guards(region, head, end, latches) : nullptr;
        }
        if (widest_ != &region) region.wider = widest_;
        return &region;
    }

    // Starts a second region at the tests that the compiler puts before a loop, if lanes may part
    // there.
    const Region* with_guards(const Region& loops, u32 head, u32 end,
                              const std::vector<u32>& latches) {
        // A result that is needed later would no longer be uniform or affine.
        auto escapes = [&](Slot slot) {
            return forms_[slot] != varying && last_readers_[slot] >= end;
        };
        auto fits = [&](const Op& op) {
            return can_hoist(op) || (fits_loop(op) && !needs_lone_lane(op) &&
                                     std::none_of(op.out.begin(), op.out.end(), escapes));
        };
        u32 first_block = head;
        Size from_end = 0, size = 0, since_test = most_testing_ops;
        for (u32 number = head; number-- && (number + 1 == head || !latches[number + 1]);) {
            const Block& block = blocks_[number];
            auto goes_back = [&](u32 next) { return next <= number; };
            if (std::any_of(block.successors.begin(), block.successors.end(), goes_back)) break;
            auto op = block.ops.rbegin();
            for (Size count = 0; op != block.ops.rend() && fits(*op) && size < most_guarding_ops;
                 ++op) {
                if (can_hoist(*op)) continue;
                count++, size++;
                bool varies = form_of(*op) == varying;
                if (op->role == Role::jump)
                    since_test =
                        !op->in.empty() && forms_[op->in[0]] == varying ? 0 : most_testing_ops;
                if (since_test++ < most_testing_ops && varies)
                    first_block = number, from_end = count;
            }
            if (op != block.ops.rend()) break;
        }
        if (first_block == head) return &loops;
        Region& region = new_region(Region::reading);
        static_cast<LoopCosts&>(region) = loops, region.count = loops.count;
        for (u32 number = first_block; number < head; number++) hoist(blocks_[number]);
        std::vector<Op>& ops = blocks_[first_block].ops;
        ops.insert(ops.end() - from_end, marker(run_loops, region))->pauses = true;
        return &region;
    }

    // See run/batches.cpp.
    void allow_cuts() {
        for (u32 number = 0; number < blocks_.size();) {
            bool is_pure = !forbids_cuts_[number];
            for (Op& op : blocks_[number].ops) {
                is_pure &= computes(op) || op.is_invariant || op.role == Role::jump ||
                           op.role == Role::divisor || (is_plain_access(op) && !op.access->writes);
                op.may_cut = is_pure && op.rule && form_of(op) == affine;
            }
            u32 earliest = number + 1;
            for (u32 next : blocks_[number].successors) {
                if (is_pure || forbids_cuts_[next]) continue;
                forbids_cuts_[next] = true, earliest = std::min(earliest, next);
            }
            number = earliest;
        }
    }

    // The compiler reads parameters and thread indices again where it needs them.
    void hoist(Block& block) {
        auto moved = std::stable_partition(block.ops.begin(), block.ops.end(),
                                           [&](const Op& op) { return !can_hoist(op); });
        std::vector<Op> invariants(moved, block.ops.end()), &entry = blocks_[0].ops;
        block.ops.erase(moved, block.ops.end());
        entry.insert(entry.begin(), invariants.begin(), invariants.end());
    }

    void add_costs(Region& region, const Block& block) const {
        auto is_wide = [&](Slot slot) { return registers_[slot].wide; };
        region.pass += block.ops.size();
        for (const Op& op : block.ops) {
            if (form_of(op) != varying || (op.role == Role::jump && op.in.empty())) continue;
            if (op.role == Role::jump) {
                region.diverges |= forms_[op.in[0]] == varying;
            } else if (op.access) {
                (forms_[op.in[0]] == varying ? region.scattered : region.narrow)++;
            } else {
                (std::any_of(op.in.begin(), op.in.end(), is_wide) ? region.wide : region.narrow)++;
            }
        }
    }

    // Arithmetic on indices moves out of the way, since the interpreter does it once for all lanes.
    // Accesses keep their order.
    void fuse(Block& block) {
        std::vector<Op> done;
        Sequence members, after;
        auto close = [&] {
            mark(members.ops, done);
            for (Sequence* each : {&members, &after})
                std::move(each->ops.begin(), each->ops.end(), std::back_inserter(done));
            members = after = {};
        };
        for (Op& op : block.ops) {
            Form form = form_of(op);
            bool is_access = is_plain_access(op) && op.access->space != Access::local &&
                             forms_[op.in[0]] != varying;
            if (!is_access && !computes(op) && !op.is_invariant) {
                close(), done.push_back(std::move(op));
                continue;
            }
            bool is_blocked = after.must_precede(op);
            if (!is_access && form != varying) {
                if (!is_blocked && !members.must_precede(op)) {
                    done.push_back(std::move(op));
                    continue;
                }
                if (is_blocked || form == affine || !meets(op.in, members.written)) {
                    after.add(op);
                    continue;
                }
            }
            if (is_blocked || members.ops.size() == most_fused_ops ||
                (is_access && members.written.count(op.in[0])))
                close();
            members.add(op);
        }
        close();
        block.ops = std::move(done);
    }

    void mark(std::vector<Op>& members, std::vector<Op>& done) {
        unsigned passes = 0;
        for (const Op& op : members) passes += form_of(op) == varying ? passes_of(op) : 0;
        if (passes < 2) return;
        std::map<Slot, u32> own_uses;  // of what members have written
        for (const Op& op : members) {
            for (Slot slot : op.in) {
                if (own_uses.count(slot)) own_uses[slot]++;
            }
            for (Slot slot : op.out) own_uses[slot];
        }
        for (Op& op : members) {
            for (Size i = 0; i < op.out.size(); i++)
                op.escapes |= (own_uses[op.out[i]] < uses_[op.out[i]]) << i;
        }
        Region& region = new_region(Region::fused);
        region.count = members.size();
        done.push_back(marker(run_fused, region));
    }

    Code& code_;
    std::vector<Block>& blocks_;
    const std::vector<VirtualRegister>& registers_;
    std::vector<Form> forms_;
    std::vector<u32> uses_, definitions_, last_readers_;
    const Region* widest_ = nullptr;  // the last one that only reads and lies in no other
    u32 read_until_ = 0;              // the block after it
    std::vector<bool> forbids_cuts_;  // for each block, at its start
    bool is_kernel_;
};

bool has(const SlotSet& set, Slot slot) { return set[slot / 64] >> slot % 64 & 1; }

void finish_fused(Region& region, Size variables) {
    region.end = region.first + region.count;
    std::set<Slot> known;
    for (const Op* op = region.first; op < region.end; op++) {
        for (Size i = op->access != nullptr; i < op->in.size(); i++) {
            if (op->in[i] < variables && known.insert(op->in[i]).second)
                region.inputs.push_back(op->in[i]);
        }
        known.insert(op->out.begin(), op->out.end());
    }
}

void finish_loops(Region& region, const Op* marker) {
    std::set<Slot> used, written;
    std::set<const Op*> targets;
    const Op* op = marker;
    for (unsigned left = region.count; left; op++) {
        used.insert(op->in.begin(), op->in.end()), written.insert(op->out.begin(), op->out.end());
        auto goes_back = [&](const Op* target) { return target <= op; };
        left -= std::any_of(op->targets.begin(), op->targets.end(), goes_back);
        for (const Op* target : op->targets) {
            if (goes_back(target)) targets.insert(target);
        }
    }
    region.first = marker, region.end = op;
    for (op = marker; op < region.end; op++) {
        for (const Op* target : op->targets) {
            if (target >= region.end) targets.insert(target);
        }
    }
    used.insert(written.begin(), written.end());
    for (Slot slot : used) {
        if (has(*marker->live, slot)) region.inputs.push_back(slot);
    }
    for (const Op* target : targets) {
        Slots& outputs = region.exits.emplace_back(Region::Exit{target}).outputs;
        for (Slot slot : written) {
            if (has(*target->live, slot)) outputs.push_back(slot);
        }
    }
}

}  // namespace

// Also with the JIT off: moving ops can change the size of teams, and so the order of atomics.
void find_regions(Draft& draft, Code& code) { Finder(draft, code).run(); }

void finish_regions(const Function& function) {
    for (const Op& op : function.ops) {
        if (op.role != Role::marker) continue;
        Region& region = const_cast<Region&>(region_of(op));
        region.function = &function, region.first = &op + 1;
        region.kind == Region::fused ? finish_fused(region, function.variables())
                                     : finish_loops(region, &op);
    }
}

}  // namespace cuferry::cpu
