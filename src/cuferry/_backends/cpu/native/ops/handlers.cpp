// The list of the files that give instructions their meaning.
#include "lanewise.h"

namespace cuferry::cpu {

void add_atomics(Handlers&);
void add_barriers(Handlers&);
void add_calls(Handlers&);
void add_control(Handlers&);
void add_integers(Handlers&);
void add_loads_and_stores(Handlers&);
void add_moves(Handlers&);
void add_warp_functions(Handlers&);
void add_arithmetic(Handlers&);
void add_bit_fields(Handlers&);
void add_comparisons(Handlers&);
void add_conversions(Handlers&);
void add_textures(Handlers&);
void add_asynchronous(Handlers&);
void add_integer_variants(Handlers&);
void add_matrices(Handlers&);
void add_video(Handlers&);

const Handlers& all_handlers() {
    static const Handlers* handlers = [] {
        auto* all = new Handlers;
        add_atomics(*all);
        add_barriers(*all);
        add_calls(*all);
        add_control(*all);
        add_integers(*all);
        add_loads_and_stores(*all);
        add_moves(*all);
        add_warp_functions(*all);
        // These have the rarer forms of some opcodes above.
        add_arithmetic(*all);
        add_bit_fields(*all);
        add_comparisons(*all);
        add_conversions(*all);
        add_textures(*all);
        add_asynchronous(*all);
        add_integer_variants(*all);
        add_matrices(*all);
        add_video(*all);
        return all;
    }();
    return *handlers;
}

}  // namespace cuferry::cpu
