// The steps that containers and arrays of numbers do not need. They are reached only through this
// table, which only the types that do need them name, so other programs do not compile them.
#pragma once

#include <cuda_runtime.h>

#include "type.h"

namespace cf::internal {

struct Block;
struct Range;
struct Scope;
struct Trail;
class Checker;
class DeviceData;
class Image;
class Lengths;
class Objects;
class Walk;
class Writer;

struct General {
    long (Lengths::*evaluate)(const Length&, const Scope&) const;
    Block (Walk::*measure_object)(const Link&, const char* slot);
    void (Walk::*adopt_once)(size_t block, const Trail&, const char* slot, size_t scope);
    void (*add_tables)(Image&, cudaStream_t);
    void (DeviceData::*measure_target)(const Link&, Range&) const;
    Objects* (*checked_objects)(Checker&);
    Objects* (*written_objects)(Writer&);
};

}  // namespace cf::internal
