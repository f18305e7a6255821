// The rules come from the machine code that ptxas 13 makes for sm_90. A product is fused only if
// all its uses are sums in its own basic block. Where a sum has two products, the one with fewer
// uses wins, or else the first.
#include "contraction.h"

#include <algorithm>

namespace cuferry::cpu {
namespace {

using ptx::Operand;
using ptx::Statement;
using ptx::Text;

constexpr Text fused_spellings[] = {
    "fma.rn.f32",   "fma.rn.ftz.f32",   "fma.rn.sat.f32",   "fma.rn.ftz.sat.f32",
    "fma.rn.f16",   "fma.rn.ftz.f16",   "fma.rn.sat.f16",   "fma.rn.ftz.sat.f16",
    "fma.rn.f16x2", "fma.rn.ftz.f16x2", "fma.rn.sat.f16x2", "fma.rn.ftz.sat.f16x2",
    "fma.rn.f64",   "fma.rn.bf16",      "fma.rn.bf16x2",
};

Text opcode_of(const Statement& s) { return s.spelling.substr(0, s.spelling.find('.')); }
Text modifiers_of(const Statement& s) { return s.spelling.substr(opcode_of(s).size()); }
bool has(const Statement& s, Text part) { return s.spelling.find(part) != Text::npos; }

// Empty if it names a rounding, or is not of floating point.
Text fused_spelling(const Statement& s) {
    for (Text spelling : fused_spellings) {
        if (spelling.substr(Text("fma.rn").size()) == modifiers_of(s)) return spelling;
    }
    return {};
}

bool is_product(const Statement& s) {
    return opcode_of(s) == "mul" && s.operands.size() == 3 && !has(s, ".sat") &&
           !fused_spelling(s).empty();
}

// Exact divisions and roots have a branch to a slow path.
bool ends_block(const Statement& s) {
    Text opcode = opcode_of(s);
    if (opcode == "div" || opcode == "rem" || opcode == "rcp" || opcode == "sqrt")
        return has(s, ".r") || has(s, "s64") || has(s, "u64");
    return !s.label.empty() || opcode == "bra" || opcode == "brx" || opcode == "call";
}

class Contraction {
public:
    explicit Contraction(ptx::Body& body)
        : body_(body), names_(body.scopes.size()), taken_(body.statements.size()) {}

    void run() {
        for (const Statement& s : body_.statements) {
            each_name(
                s, [&](Name& name, bool is_result) { (is_result ? name.writes : name.reads)++; });
        }
        for (Size at = 0; at < body_.statements.size(); at++) visit(at);
        std::stable_sort(uses_.begin(), uses_.end(), [](const Use& a, const Use& b) {
            return a.product->sums.size() < b.product->sums.size();
        });
        for (const Use& use : uses_) fuse(*use.product);
    }

private:
    struct Product;

    struct Use {
        Product* product;
        Size at, operand;
        bool negated;
    };

    struct Product {
        Size at, other_uses;
        std::vector<Use> sums;
    };

    struct Name {
        Size reads = 0, writes = 0, written_at = 0;
        Product* product = nullptr;  // that it holds
        bool negated = false;
    };

    // Inline PTX declares the same names in many scopes. Numbered registers count as the body's.
    Name& find(const Statement& s, Text name) {
        unsigned scope = s.scope;
        while (scope && !body_.scopes[scope].variables.count(name))
            scope = body_.scopes[scope].parent;
        return names_[scope][name];
    }

    template <class Visit>
    void each_name(const Statement& s, const Operand& operand, bool is_result, Visit visit) {
        if (!operand.name.empty()) visit(find(s, operand.name), is_result);
        for (const Operand& part : operand.parts)
            each_name(s, part, is_result && operand.kind != Operand::address, visit);
    }

    template <class Visit>
    void each_name(const Statement& s, Visit visit) {
        for (const Operand& operand : s.operands)
            each_name(s, operand, &operand == s.operands.data(), visit);
    }

    // Null unless it is a register with a product from this block.
    const Name* holder(const Statement& s, Size number) {
        const Operand& operand = s.operands[number];
        if (operand.kind != Operand::named || operand.negated) return nullptr;
        const Name& name = find(s, operand.name);
        return name.product && name.product->at >= block_start_ ? &name : nullptr;
    }

    // The innermost that declares anything.
    unsigned scope_of(const Statement& s) const {
        unsigned scope = s.scope;
        while (scope && body_.scopes[scope].variables.empty()) scope = body_.scopes[scope].parent;
        return scope;
    }

    bool can_fuse(const Product& product, const Statement& sum) {
        const Statement& made = body_.statements[product.at];
        auto type = [](const Statement& s) { return s.spelling.substr(s.spelling.rfind('.')); };
        auto is_intact = [&](const Operand& factor) {
            return factor.name.empty() || find(made, factor.name).written_at <= product.at;
        };
        return type(made) == type(sum) && has(made, ".ftz") == has(sum, ".ftz") &&
               scope_of(made) == scope_of(sum) && is_intact(made.operands[1]) &&
               is_intact(made.operands[2]);
    }

    void visit(Size at) {
        const Statement& s = body_.statements[at];
        if (ends_block(s)) block_start_ = at;
        Text opcode = opcode_of(s);
        if ((opcode == "add" || opcode == "sub") && s.operands.size() == 3 &&
            !fused_spelling(s).empty()) {
            for (Size operand : {1, 2}) {
                const Name* from = holder(s, operand);
                if (!from || !can_fuse(*from->product, s)) continue;
                uses_.push_back({from->product, at, operand, from->negated});
                from->product->sums.push_back(uses_.back());
                from->product->other_uses--;
            }
        }
        each_name(s, [&](Name& name, bool is_result) {
            if (is_result) name.written_at = at + 1;
        });
        if (s.operands.size() < 2 || s.operands[0].kind != Operand::named || !s.guard.empty())
            return;
        Name& result = find(s, s.operands[0].name);
        if (result.writes != 1) return;
        // To negate a bf16 takes an instruction, and not just a mark on an operand.
        bool negates = opcode == "neg" && !fused_spelling(s).empty() && !has(s, "bf16");
        if (is_product(s)) {
            result.product = &products_.emplace_back(Product{at, result.reads});
        } else if (const Name* from = negates || opcode == "mov" ? holder(s, 1) : nullptr) {
            result.product = from->product, result.negated = from->negated != negates;
            result.product->other_uses += result.reads - 1;
        }
    }

    void fuse(Product& product) {
        std::vector<Use> sums = std::exchange(product.sums, {});
        for (Size i = 0; i < sums.size(); i++) {
            if (product.other_uses || taken_[sums[i].at] || (i && sums[i].at == sums[i - 1].at))
                return;
        }
        for (const Use& use : sums) {
            Statement& sum = body_.statements[use.at];
            std::vector<Operand> operands = body_.statements[product.at].operands;
            operands[0] = sum.operands[0];
            operands.push_back(sum.operands[3 - use.operand]);
            operands[1].negated ^= use.negated;
            operands[use.operand == 1 ? 3 : 1].negated ^= opcode_of(sum) == "sub";
            sum.spelling = fused_spelling(sum), sum.operands = std::move(operands);
            taken_[use.at] = true;
        }
    }

    ptx::Body& body_;
    std::vector<std::unordered_map<Text, Name>> names_;  // for each scope
    std::deque<Product> products_;
    std::vector<Use> uses_;
    std::vector<bool> taken_;
    Size block_start_ = 0;
};

bool is_for_debugging(Text unit) {
    Text target = unit.substr(std::min(unit.find("\n.target"), unit.size()));
    return target.substr(0, target.find('\n', 1)).find("debug") != Text::npos;
}

}  // namespace

void contract(const ptx::Unit& unit, ptx::Body& body) {
    if (std::any_of(body.statements.begin(), body.statements.end(), is_product) &&
        !is_for_debugging(unit.text))
        Contraction(body).run();
}

}  // namespace cuferry::cpu
