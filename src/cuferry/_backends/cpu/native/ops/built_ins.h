// The functions that PTX declares and the driver supplies: printf, malloc and their like.
#pragma once

#include "lanewise.h"

namespace cuferry::cpu {

// False if there is none of that name. Each argument and result is in a wide register.
bool lower_built_in(Lowering& code, Text name, Slots out, Slots in);

}  // namespace cuferry::cpu
