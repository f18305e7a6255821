// What the engine and the code that it compiles pass to each other.
#pragma once

#include "../base/words.h"

namespace cuferry::cpu {

// Neighbouring lanes, whose addresses are evenly spaced.
struct LaneRun {
    Size first, count, column, row;
};

// `words` holds each input's value, or its base, dx and dy, or its lanes. Then come each access's
// base, dx and dy, and each output's value or lanes.
using FusedEntry = void(Word* words, const LaneRun* runs, Size count);

// Generic addresses at which one instruction may access memory with no further check.
struct Window {
    Address start, count, to_host;  // `count` is of aligned addresses, as `start` is

    // The rotation makes an address that is not aligned seem far away.
    bool holds(Address address, Size alignment) const {
        Address offset = address - start;
        return (offset >> lowest(alignment) | offset << -lowest(alignment) % 64) < count;
    }
};

struct LoopCall {
    struct Input {
        const char* data;
        unsigned mask;  // for the lane's number
    };
    static constexpr Size most_lanes = 1024;

    const u16 *lane, *end;
    const Input* inputs;
    Word (*outputs)[most_lanes];    // for each of an exit's outputs
    u32 (*exits)[most_lanes / 32];  // a bit for each lane that took it
    s64 budget;                     // in ops. When it is spent, lanes leave at the head of a loop.
    // Makes an access that lies outside its window, and moves that, leaving room for a like
    // access that lies `beyond` any address in it. False if it may not.
    bool (*access)(LoopCall&, unsigned op, Address, Size beyond, Window&, char* bytes);
};

// Returns -1, or the number of an op that it could not do.
using LoopEntry = int(LoopCall&);

}  // namespace cuferry::cpu
