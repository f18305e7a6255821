// Lowers a kernel with all that it reaches.
#include <cxxabi.h>

#include <charconv>

#include "lowering.h"

namespace cuferry::cpu {
namespace {

// The demangler gives up on long symbols, which templates make. This reads only their start.
std::string leading_name(Text symbol) {
    Text name = symbol,
         rest = symbol.substr(std::min(symbol.find_first_not_of("_ZNKL"), symbol.size()));
    for (Size length = 0;; rest.remove_prefix(length)) {
        auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), length);
        rest.remove_prefix(end - rest.data());
        if (error != std::errc() || length > rest.size()) return std::string(name);
        name = rest.substr(0, length);
    }
}

}  // namespace

std::string plain_name(Text symbol) {
    // Separate compilation puts this before a name with internal linkage.
    if (Size at = symbol.find("__Z"); symbol.substr(0, 12) == "__nv_static_" && at != Text::npos) {
        symbol.remove_prefix(at + 1);
    }
    std::string name(symbol.substr(0, symbol.find('$', 1)));
    if (name.substr(0, 2) != "_Z") return name;
    if (name.size() > 4096) return leading_name(name);
    std::unique_ptr<char, decltype(&std::free)> full(
        abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
    if (!full) return leading_name(name);
    std::string outer;
    int depth = 0;
    for (char c : Text(full.get())) {
        depth += c == '<' || c == '(' || c == '{';
        if (depth <= 0) outer += c;
        depth -= c == '>' || c == ')' || c == '}';
    }
    outer.erase(std::min(
        outer.size(), outer.rfind(" const") == outer.size() - 6 ? outer.size() - 6 : outer.npos));
    return outer.substr(outer.find_last_of(": ") + 1);
}

std::string objection_to_shape(const Signature& signature, Index grid, Index block) {
    if (block.count() > signature.max_threads) {
        bool bounded = signature.max_threads < most_threads;
        return format("%lu threads in a block, and %s %u", block.count(),
                      bounded ? "its __launch_bounds__ allow" : "a GPU allows",
                      signature.max_threads);
    }
    for (auto [name, extent, most] :
         {std::tuple("a block", block, largest_block), {"a grid", grid, largest_grid}}) {
        if (extent.x - 1 < most.x && extent.y - 1 < most.y && extent.z - 1 < most.z) continue;
        return name + (" of " + to_text(extent)) + ", and a GPU allows from (1, 1, 1) to " +
               to_text(most);
    }
    if (auto wanted = signature.required_block; wanted && to_text(*wanted) != to_text(block)) {
        return "a block of " + to_text(block) + ", and it requires " + to_text(*wanted);
    }
    return "";
}

Kernel::Kernel(const Symbol& symbol) : symbol_(symbol) {
    const ptx::Function& heading = *symbol.function;
    signature.symbol = heading.name;
    signature.name = plain_name(heading.name);
    signature.max_threads = heading.max_threads;
    signature.required_block = heading.required_block;
    signature.required_cluster = heading.required_cluster;
    signature.target = symbol.unit->syntax->target;
    for (const ptx::Variable& parameter : heading.parameters) {
        Size offset = round_up(signature.parameter_bytes, parameter.alignment);
        signature.parameters.push_back({offset, parameter.size});
        signature.parameter_bytes = offset + parameter.size;
    }
    if (signature.parameter_bytes > 32764) {
        throw BadPtx("the parameters of `" + signature.name + "` take more than 32,764 bytes");
    }
}

Kernel::~Kernel() = default;

const Needs& Kernel::needs() const { return code().needs; }

const Code& Kernel::code() const {
    std::lock_guard<std::mutex> lock(mutex_);
    if (!code_) code_ = std::move(KernelLowering(symbol_, signature).code);
    return *code_;
}

namespace {

constexpr Size reserved_shared_bytes = 1024, shared_gap = 1024;

}  // namespace

KernelLowering::KernelLowering(const Symbol& symbol, const Signature& signature)
    : signature(signature), symbol_(symbol) {
    Text setting = std::getenv("CUFERRY_JIT") ?: "";
    code->jit.is_off = setting == "never", code->jit.is_forced = setting == "always";
    code->shared.push_back({"", {reserved_shared_bytes, most_shared_bytes}});
    function(symbol);
    for (Size next = 0; next < code->functions.size(); next++) {
        Lowering(*this, code->functions[next]).run();
    }
    code->needs.local_bytes = code->functions[0].local_bytes;
    code->needs.synchronises_grid = finds_grid_workspace && code->order_matters && code->has_fences;
    code->needs_block |= code->has_fences;
    find_recursion();
}

const Function& KernelLowering::function(const Symbol& symbol) {
    auto [entry, is_new] = functions_.try_emplace(&symbol);
    if (is_new) entry->second = &code->functions.emplace_back(Function{&symbol});
    return *entry->second;
}

void KernelLowering::calls_indirectly() {
    if (std::exchange(calls_indirectly_, true)) return;
    for (const Symbol* each : symbol_.unit->addressed())
        code->by_address[each->address] = &function(*each);
}

Size KernelLowering::shared_variable(const ptx::Variable& variable) {
    code->needs_block = code->uses_shared = true;
    if (variable.linkage == ptx::Linkage::external) return 0;
    auto [entry, is_new] = shared_.try_emplace({&variable, variable.name}, code->shared.size());
    if (!is_new) return entry->second;
    Size& total = code->needs.shared_bytes;
    if (!variable.name.empty()) total = round_up(total, variable.alignment) + variable.size;
    Size start = round_up(code->shared.back().bytes.end() + shared_gap,
                          std::max<Size>(variable.alignment, 128));
    if (start + variable.size > 64 << 20) {
        throw BadPtx("`" + signature.name + "` has far more shared memory than any GPU");
    }
    code->shared.push_back({plain_name(variable.name), {start, variable.size}});
    return entry->second;
}

// A call through a pointer may go to any function that takes such parameters.
void KernelLowering::find_recursion() {
    std::map<const void*, std::vector<const void*>> edges;
    std::map<Size, char> kinds;  // each stands for all the functions that such a call may reach
    for (const Function& each : code->functions) {
        code->stack_is_unbounded |= each.allocates_stack;
        edges[&each].assign(each.callees.begin(), each.callees.end());
        for (Size count : each.indirect_calls) edges[&each].push_back(&kinds[count]);
    }
    for (auto [address, each] : code->by_address)
        edges[&kinds[each->parameters.size()]].push_back(each);
    std::map<const void*, Size> callers;
    for (const auto& [from, targets] : edges) {
        callers[from];
        for (const void* to : targets) callers[to]++;
    }
    std::vector<const void*> free;
    for (auto [node, count] : callers) {
        if (count == 0) free.push_back(node);
    }
    for (Size next = 0; next < free.size(); next++) {
        for (const void* to : edges[free[next]]) {
            if (--callers[to] == 0) free.push_back(to);
        }
    }
    code->stack_is_unbounded |= free.size() < callers.size();
}

}  // namespace cuferry::cpu
