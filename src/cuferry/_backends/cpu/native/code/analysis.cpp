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
            // A large struct or a buffer is copied by a loop, whose passes may see only padding.
            u32 number = &block - draft_.blocks.data();
            if (std::count(block.successors.begin(), block.successors.end(), number)) continue;
            for (auto& [key, loads] : copies) join(loads);
        }
    }

private:
    struct Part {
        Access* load;
        s64 offset;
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

    // Whether a compare-and-swap expects this value, as when a loop starts from a plain load.
    bool is_guess(Slot value, int& budget) const {
        for (const Op* op : readers_[value]) {
            if (--budget < 0) break;
            if (op->role == Role::atomic && op->in.size() == 3 && op->in[1] == value) return true;
            bool copies = op->role == Role::copy || op->role == Role::retype;
            if (copies && is_guess(op->out[0], budget)) return true;
        }
        return false;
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
        // CUDA's own guide builds atomics so, and a stale guess only costs another pass.
        if (int budget = 64;
            op.role == Role::load && op.out.size() == 1 && from.kind != Provenance::local)
            access.strong |= is_guess(op.out[0], budget);
        if (!on_chip)
            note_bases(op.in[0], access.scope == Scope::block ? Use(access.writes) : access.use());
        access.observes = access.strong && returns;
        if (!on_chip && access.strong) {
            code_.order_matters |= !access.commutes || returns || access.releases;
            code_.needs.signals_host |= access.writes && access.scope == Scope::system;
        }
        code_.has_fences |= access.acquires || access.releases;
        code_.needs_block |= access.strong && (access.is_volatile || access.scope == Scope::block);
        if (op.role == Role::load) follow_values(op, access, copies);
    }

    enum Fate { unused, spare, copied, needed };

    // Compilers load padding to copy a struct, a whole word to set a bit-field, and both values
    // to choose between them. None of those is a use of what is loaded.
    Fate fate(const Op& load, Slot value, bool masked, int& budget) const {
        Fate worst = unused;
        for (const Op* op : readers_[value]) {
            if (--budget < 0) return needed;
            Fate here = needed;
            if (op->role == Role::store && op->in[0] != value) {
                bool in_place =
                    op->in[0] == load.in[0] && op->access->offset == load.access->offset;
                here = masked && in_place ? spare : masked ? needed : copied;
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
                for (Slot next : op->out)
                    here = std::max(here, fate(load, next, masked || masks, budget));
            }
            worst = std::max(worst, here);
        }
        return worst;
    }

    void follow_values(const Op& op, Access& access, Copies& copies) {
        unsigned size = access.size / access.elements;
        Word used = 0;
        bool is_copy = false;
        access.needed_elements = 0;
        for (unsigned k = 0; k < op.out.size(); k++) {
            int budget = 64;
            Fate found = fate(op, op.out[k], false, budget);
            Word bytes = low_bits(size) << k * size & (access.used_bytes ?: ~Word(0));
            if (found == unused || !bytes) continue;
            used |= bytes;
            access.needed_elements |= (found == needed) << k;
            is_copy |= found == copied;
            for (const Op* reader : readers_[op.out[k]]) {
                access.finds_callee |=
                    reader->role == Role::call && !reader->detail && reader->in.back() == op.out[k];
            }
        }
        access.used_bytes = used == low_bits(access.size) ? 0 : used;
        // A packed struct is copied a byte at a time.
        if (is_copy && access.size > 1) {
            const Place* place = op.place;
            auto [base, offset] = base_of(op);
            copies[{base, place ? place->file : nullptr, place ? place->line : 0}].push_back(
                {&access, offset});
        }
    }

    static void join(const std::vector<Part>& parts) {
        s64 start = parts[0].offset, end = start;
        for (auto [load, offset] : parts) {
            start = std::min(start, offset);
            end = std::max<s64>(end, Word(offset) + load->size);
        }
        for (auto [load, offset] : parts) {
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
