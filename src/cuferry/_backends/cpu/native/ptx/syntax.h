// PTX as it is written. Names are views of the unit's text.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "../base/basics.h"

namespace cuferry::cpu {

// The text is no PTX, or is beyond a limit.
struct CUFERRY_EXPORT BadPtx : std::runtime_error {
    using runtime_error::runtime_error;
};

namespace ptx {

using Text = std::string_view;

constexpr Size most_bytes = 256 << 20;

struct Type {
    enum Kind : u8 { none, bits, unsigned_, signed_, real, predicate } kind = none;
    unsigned width = 0;  // in bits, of all that it packs
    Text name;           // such as "s32" or "bf16x2"

    explicit operator bool() const { return kind != none; }
    bool is_integer() const { return kind == bits || kind == unsigned_ || kind == signed_; }
    bool is_signed() const { return kind == signed_; }
    bool is_wide() const { return width > 32; }
    unsigned bytes() const { return (width + 7) / 8; }
};

Type type_named(Text name);

struct Operand {
    enum Kind : u8 {
        named,    // `name` plus `value`; a register may be `negated` by ! or -
        integer,  // `value`
        real32,   // the bits are in `value`
        real64,
        address,  // [parts...]
        vector,   // {parts...}
        list,     // (parts...)
        pair,     // parts[0]|parts[1]
    } kind = named;
    bool negated = false;
    Text name;
    Word value = 0;
    std::vector<Operand> parts;
    bool is_unsigned = false;  // an integer, within an expression
};

// An address within an initialiser: `size` of its bytes, from number `first`, go to `offset`.
struct Reference {
    Size offset;
    Text name;
    Word addend;
    unsigned first, size;
};

enum class Linkage { internal, visible, weak, external };

struct Variable {
    Text name, space;  // "reg", "param", "local", "shared", "global" or "const"
    Type type;
    Linkage linkage = Linkage::internal;
    Size size = 0, alignment = 1;
    unsigned vector = 1;
    unsigned numbered = 0;  // %r<5> declares five
    bool managed = false;
    std::string initial;  // its first bytes
    std::vector<Reference> references;
};

// A line of the source, and the location that it was inlined at, or -1.
struct Location {
    unsigned file, line, column;
    int caller;
};

struct Statement {
    Text label;     // if there is one, there is nothing else but the targets of a `.branchtargets`
    Text spelling;  // the opcode with its modifiers
    Text guard;
    bool guard_negated = false;
    std::vector<Operand> operands;
    Word used_bytes = 0;  // of a load that the compiler has widened
    int location = -1;
    unsigned scope = 0;
};

struct Scope {
    unsigned parent = 0;
    std::unordered_map<Text, const Variable*> variables;
    std::unordered_map<Text, Size> labels;  // to their statements
};

struct Body {
    std::deque<Variable> variables;
    std::deque<std::string> element_names;  // of registers that are vectors
    std::vector<Scope> scopes;
    std::vector<Statement> statements;
    std::vector<Location> locations;
};

struct Function {
    Text name;
    bool is_kernel = false;
    Linkage linkage = Linkage::internal;
    std::vector<Variable> results, parameters;
    unsigned max_threads = most_threads;
    std::optional<Index> required_block, required_cluster;
    Text body;   // empty for a declaration
    Text alias;  // the function that it is another name for
};

// Bodies are parsed only when a kernel that needs them is launched.
struct Unit {
    std::string text;
    unsigned target = 0;  // 90 for sm_90
    std::deque<Variable> variables;
    std::deque<Function> functions;
    std::map<unsigned, std::string> files;
};

// These throw BadPtx.
std::unique_ptr<Unit> parse(std::string text);
Body parse_body(const Unit& unit, const Function& function);

}  // namespace ptx
}  // namespace cuferry::cpu
