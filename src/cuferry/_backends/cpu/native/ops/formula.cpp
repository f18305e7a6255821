#include "formula.h"

namespace cuferry::cpu {

using namespace scalar;

namespace {

// The processor's own modes serve for every step. The call through a pointer keeps the compiler
// from moving arithmetic across the change.
const Op* run_rounded(Team& team, const Op* op) {
    RoundingMode mode{Rounding(op->immediate)};
    return op->get<Run>()(team, op);
}

}  // namespace

Slots Formula::read_all(Size count, Type type) {
    if (code.operand_count() != count + 1) code.lack();
    Slots in;
    while (in.size() < count) in.push_back(read(in.size() + 1, type));
    return in;
}

Slot Formula::apply(const Step& step, Slots in, Role role) {
    if (!step.run || in.size() != step.operands) code.lack();
    for (Size i = 0; i < in.size(); i++) {
        if (code.is_wide(in[i]) != (step.wide_operands >> i & 1)) code.lack();
    }
    last_ = &code.emit(step.run, {code.temporary(step.is_wide)}, std::move(in), role);
    return last_->out[0];
}

Slot Formula::apply(const Step& exact, const Slots& in, Rounding rounding) {
    if (rounding == Rounding::to_odd) {
        return apply(step<odd_one>,
                     {apply(exact, in, Rounding::down), apply(exact, in, Rounding::up)});
    }
    if (rounding == Rounding::nearest_away) code.lack();
    Slot result = apply(exact, in);
    if (rounding != Rounding::nearest) {
        last_->run = run_rounded, last_->immediate = Word(rounding), last_->function = nullptr;
        last_->detail = std::make_shared<const Run>(exact.run);
    }
    return result;
}

void Formula::write(const Operand& operand, Type type, Slot value) {
    Slot target = code.write(operand, type);
    if (code.is_wide(target) != code.is_wide(value)) code.lack();
    if (last_ && last_->out[0] == value) {
        last_->out[0] = target;
    } else {
        code.copy(target, value);
    }
    last_ = nullptr;
}

}  // namespace cuferry::cpu
