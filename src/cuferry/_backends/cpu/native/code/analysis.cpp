// What each address is computed from, and what becomes of each loaded value.
#include <set>
#include <tuple>

#include "draft.h"

namespace cuferry::cpu {
namespace {

constexpr Provenance unknown{Provenance::unknown};

class Analysis {
public:
    Analysis(Draft& draft, Code& code)
        : draft_(draft),
          code_(code),
          readers_(draft.registers.size()),
          writers_(draft.registers.size()),
          provenance_(draft.registers.size()),
          seen_(draft.registers.size()) {
        for (const Block& block : draft.blocks) {
            for (const Op& op : block.ops) {
                for (Slot slot : op.in) readers_[slot].push_back(&op);
                for (Slot slot : op.out) writers_[slot].push_back(&op);
                if (op.provenance.kind == Provenance::local) arrays_.insert(op.provenance.id);
            }
        }
        arrays_.insert(draft.function.local_bytes);
    }

    void run() {
        find_provenance();
        for (const Block& block : draft_.blocks) {
            Copies copies;
            std::map<std::pair<Slot, Word>, Access*> loads;
            for (const Op& op : block.ops) {
                if (!op.access) continue;
                describe(op, *op.access, copies);
                Access*& load = loads[{op.in[0], op.access->offset}];
                if (op.role == Role::load) load = op.access;
                if (op.role == Role::store && load) load->updates = op.access->updates = true;
            }
            u32 number = &block - draft_.blocks.data();
            bool in_loop = std::count(block.successors.begin(), block.successors.end(), number);
            for (auto& [key, loads] : copies) join(loads, in_loop);
        }
    }

private:
    struct Part {
        Access* load;
        s64 offset;
        bool is_copy, is_speculated;
    };
    // The loads that copy one object share their base register and their place.
    using Copies = std::map<std::tuple<Slot, const std::string*, unsigned>, std::vector<Part>>;

    // Unoptimised code adds a member's offset in a register of its own.
    std::pair<Slot, s64> base_of(const Op& load) const {
        Slot base = load.in[0];
        s64 offset = load.access->offset;
        for (int depth = 0; depth < 8 && writers_[base].size() == 1; depth++) {
            const Op& op = *writers_[base][0];
            if (op.role != Role::add || op.in.size() != 2 ||
                !draft_.registers[op.in[1]].is_constant)
                break;
            base = op.in[0], offset += s32(draft_.registers[op.in[1]].value);
        }
        return {base, offset};
    }

    // For an op with three operands. Unoptimised code calls a function for it.
    static bool is_swap(const Op& op) {
        if (op.role != Role::call || !op.detail) return op.role == Role::atomic;
        return plain_name(op.get<const Function*>()->symbol->function->name).find("atomicCAS") == 0;
    }

    // The compare-and-swap that expects this value, as when a loop starts from a plain load.
    const Op* swap_expecting(Slot value, int& budget) const {
        for (const Op* op : readers_[value]) {
            if (--budget < 0) break;
            if (op->in.size() == 3 && op->in[1] == value && is_swap(*op)) return op;
            bool copies = op->role == Role::copy || op->role == Role::retype;
            if (const Op* found = copies ? swap_expecting(op->out[0], budget) : nullptr)
                return found;
        }
        return nullptr;
    }

    // CUDA's own guide builds atomics so, and a stale guess only costs another pass. But the
    // compiler also uses a caller's load as the guess, as in `if (*p < x) atomic_max(p, x)`.
    bool is_guess(const Op& load) const {
        int budget = 64;
        const Op* swap = swap_expecting(load.out[0], budget);
        if (!swap || depth(swap->place) <= depth(load.place) || !load.place) return swap;
        const auto& readers = readers_[load.out[0]];
        return std::none_of(readers.begin(), readers.end(), [&](const Op* op) {
            return op->role == Role::number && op->place && op->place->file == load.place->file &&
                   op->place->line == load.place->line;
        });
    }

    // How many functions it is inlined through, CUDA's wrappers aside.
    static int depth(const Place* place) {
        int count = 0;
        for (; place; place = place->caller) count += !place->is_intrinsic;
        return count;
    }

    enum Effect { steers = 1, addresses = 2 };

    // What the results of an access may do, besides going into global memory.
    unsigned effects(const Op& access) const {
        unsigned found = 0;
        int budget = 256;
        std::set<Slot> seen(access.out.begin(), access.out.end());
        for (Slots pending = access.out; !pending.empty();) {
            Slot value = pending.back();
            pending.pop_back();
            for (const Op* op : readers_[value]) {
                if (--budget < 0) return steers;
                if (op->access) {
                    if (op->in[0] == value)
                        found |= addresses;
                    else if (op->role != Role::store || op->access->space != Access::global)
                        return steers;
                    continue;
                }
                if (op->out.empty() || op->role == Role::call ||
                    (op->role == Role::select && op->in[2] == value))
                    return steers;
                for (Slot next : op->out) {
                    if (seen.insert(next).second) pending.push_back(next);
                }
            }
        }
        return found;
    }

    // The operands whose address, if they hold one, is in the result.
    static std::pair<Size, Size> carried(const Op& op) {
        Role role = op.role;
        if (op.provenance.kind) return {0, 0};
        if (role == Role::copy || role == Role::retype || role == Role::subtract) return {0, 1};
        if (role == Role::add || role == Role::bitwise || role == Role::select) return {0, 2};
        return role == Role::scale_add ? std::pair(2, 3) : std::pair(0, 0);
    }

    Provenance own_provenance(const Op& op, Slot result) const {
        bool may_be_any = op.role == Role::other || op.role >= Role::load;
        if (op.provenance.kind || !may_be_any) return op.provenance;
        return draft_.registers[result].wide ? unknown : Provenance{};
    }

    void find_provenance() {
        Slots changed;
        auto add = [&](Slot slot, Provenance more) {
            Provenance& known = provenance_[slot];
            if (!more.kind || known == more || known == unknown) return;
            known = known.kind ? unknown : more;
            changed.push_back(slot);
        };
        for (Slot slot = 0; slot < provenance_.size(); slot++) {
            add(slot, draft_.registers[slot].provenance);
            for (const Op* op : writers_[slot]) add(slot, own_provenance(*op, slot));
        }
        while (!changed.empty()) {
            Slot slot = changed.back();
            changed.pop_back();
            for (const Op* op : readers_[slot]) {
                for (auto [i, end] = carried(*op); i < std::min(end, op->in.size()); i++) {
                    if (op->in[i] == slot) add(op->out[0], provenance_[slot]);
                }
                // A distance between addresses may be added to any other.
                if (op->role == Role::subtract && op->in[1] == slot) add(op->out[0], unknown);
            }
        }
    }

    // Each register is followed once for each use, since the list has what earlier ones reached.
    void note_bases(Slot address, Use use) {
        std::vector<Provenance>& bases = code_.bases[int(use)];
        if (!provenance_[address].kind) bases.push_back(unknown);
        for (Slots pending{address}; !pending.empty();) {
            Slot slot = pending.back();
            pending.pop_back();
            if (seen_[slot] >> int(use) & 1) continue;
            seen_[slot] |= 1 << int(use);
            if (Provenance own = draft_.registers[slot].provenance; own.kind) bases.push_back(own);
            for (const Op* op : writers_[slot]) {
                if (Provenance own = own_provenance(*op, slot); own.kind) bases.push_back(own);
                for (auto [i, end] = carried(*op); i < std::min(end, op->in.size()); i++) {
                    pending.push_back(op->in[i]);
                }
            }
        }
    }

    void describe(const Op& op, Access& access, Copies& copies) {
        Provenance from = access.provenance = provenance_[op.in[0]];
        if (from.kind == Provenance::local) {
            auto next = arrays_.upper_bound(from.id);
            access.local_size = next == arrays_.end() ? 0 : *next - from.id;
        }
        bool on_chip = access.space >= Access::shared || from.kind == Provenance::shared ||
                       from.kind == Provenance::local;
        bool returns = !op.out.empty();
        if (op.role == Role::load && op.out.size() == 1 && from.kind != Provenance::local)
            access.strong |= is_guess(op);
        // Volatile stores may race with each other, as may atomics of too narrow a scope.
        bool may_race = access.scope == Scope::block || (access.is_volatile && access.writes &&
                                                         !(op.place && op.place->in_library));
        if (!on_chip) note_bases(op.in[0], may_race ? Use(access.writes) : access.use());
        unsigned effect = access.strong && returns ? effects(op) : 0;
        access.observes = effect & steers;
        code_.polls_volatile |= access.is_volatile && !on_chip && effect;
        if (!on_chip && access.strong) {
            code_.order_matters |= !access.commutes || returns || access.releases;
            code_.needs.signals_host |= access.writes && access.scope == Scope::system;
        }
        code_.has_fences |= access.acquires || access.releases;
        code_.needs_block |= access.strong && (access.is_volatile || access.scope == Scope::block);
        if (op.role == Role::load) follow_values(op, access, copies);
    }

    enum Fate { unused, spare, copied, speculated, needed };

    // Compilers load padding to copy a struct, a whole word to set a bit-field, and both values
    // to choose between them. None of those is a use of what is loaded. They also compute with a
    // member that may be unset, and only then choose, or pass it to a function with the rest.
    Fate fate(const Op& load, Slot value, bool masked, int& budget) const {
        Fate worst = unused;
        for (const Op* op : readers_[value]) {
            if (--budget < 0) return std::max(worst, speculated);
            Fate here = needed;
            if (op->role == Role::store && op->in[0] != value) {
                bool in_place =
                    op->in[0] == load.in[0] && op->access->offset == load.access->offset;
                bool widens = load.access->size == 1 && op->access->size > op->access->elements;
                here = masked && in_place ? spare : masked || widens ? needed : copied;
            } else if (op->role == Role::select && op->in[2] != value) {
                here = spare;
            } else if (op->role == Role::copy || op->role == Role::retype ||
                       op->role == Role::bitwise) {
                bool masks = op->role == Role::bitwise;
                bool by_constant = std::any_of(op->in.begin(), op->in.end(), [&](Slot slot) {
                    return draft_.registers[slot].is_constant;
                });
                if (masks && !masked && !by_constant) return needed;
                here = unused;
                // An argument's bytes are gathered in place.
                for (Slot next : op->out) {
                    if (next != value || masks)
                        here = std::max(here, fate(load, next, masked || masks, budget));
                }
            } else if (op->role == Role::call ||
                       (op->role != Role::select && is_only_chosen(*op, budget))) {
                here = speculated;
            }
            worst = std::max(worst, here);
        }
        return worst;
    }

    // Whether all that an op computes is one of the values that a selection chooses between.
    bool is_only_chosen(const Op& op, int& budget) const {
        if (op.role == Role::other || op.role >= Role::load || op.out.size() != 1) return false;
        Slot value = op.out[0];
        return std::all_of(readers_[value].begin(), readers_[value].end(), [&](const Op* next) {
            if (--budget < 0) return false;
            return next->role == Role::select ? next->in[2] != value
                                              : is_only_chosen(*next, budget);
        });
    }

    void follow_values(const Op& op, Access& access, Copies& copies) {
        unsigned size = access.size / access.elements;
        Word used = 0;
        bool is_copy = false, is_speculated = false;
        access.needed_elements = 0;
        for (unsigned k = 0; k < op.out.size(); k++) {
            int budget = 64;
            Fate found = fate(op, op.out[k], false, budget);
            Word bytes = low_bits(size) << k * size & (access.used_bytes ?: ~Word(0));
            if (found == unused || !bytes) continue;
            used |= bytes;
            access.needed_elements |= (found == needed) << k;
            is_copy |= found == copied, is_speculated |= found == speculated;
            for (const Op* reader : readers_[op.out[k]]) {
                access.finds_callee |=
                    reader->role == Role::call && !reader->detail && reader->in.back() == op.out[k];
            }
        }
        access.used_bytes = used == low_bits(access.size) ? 0 : used;
        // A packed struct is copied a byte at a time.
        is_copy &= access.size > 1;
        const Place* place = op.place;
        auto [base, offset] = base_of(op);
        copies[{base, place ? place->file : nullptr, place ? place->line : 0}].push_back(
            {&access, offset, is_copy, is_speculated});
    }

    static void join(const std::vector<Part>& parts, bool in_loop) {
        s64 start = parts[0].offset, end = start;
        for (auto [load, offset, is_copy, is_speculated] : parts) {
            start = std::min(start, offset);
            end = std::max<s64>(end, Word(offset) + load->size);
        }
        for (auto [load, offset, is_copy, is_speculated] : parts) {
            // A large struct or a buffer is copied by a loop, whose passes may see only padding.
            if (!is_speculated && (!is_copy || in_loop)) continue;
            load->copied_from = Word(start) - offset, load->copied_size = Word(end) - start;
        }
    }

    Draft& draft_;
    Code& code_;
    std::vector<std::vector<const Op*>> readers_, writers_;
    std::vector<Provenance> provenance_;
    std::vector<u8> seen_;
    std::set<Word> arrays_;  // where each local one starts
};

}  // namespace

void analyse(Draft& draft, Code& code) { Analysis(draft, code).run(); }

}  // namespace cuferry::cpu
