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
        return all;
    }();
    return *handlers;
}

}  // namespace cuferry::cpu
