#include "built_ins.h"

#include "../run/execution.h"

namespace cuferry::cpu {
namespace {

// Reads memory for one lane's call, with the checks that its own loads would get.
struct Reader {
    Team& team;
    const Op* op;
    unsigned lane;

    Word argument(Size number) const { return team.value(op->in[number], lane); }

    Word number(Address address, unsigned size) const {
        Access access = *op->get<const Access*>();
        access.size = access.alignment = size;
        Word value = 0;
        return team.memory->read(op, access, lane, address, &value), value;
    }

    std::string text(Address address, Size most = ~Size(0)) const {
        std::string found;
        while (found.size() < most) {
            char next = number(address + found.size(), 1);
            if (!next) break;
            found += next;
        }
        return found;
    }
};

template <class Value>
void append(std::string& output, const std::string& pattern, Value value) {
    int size = std::snprintf(nullptr, 0, pattern.c_str(), value);
    if (size <= 0 || size > 1 << 24) return;
    Size start = output.size();
    output.resize(start + size);
    std::snprintf(&output[start], size + 1, pattern.c_str(), value);
}

// Returns the number of its arguments, not of characters.
Word print(const Reader& reader) {
    if (!reader.argument(0)) return -1;
    std::string pattern = reader.text(reader.argument(0)), output;
    Address next = reader.argument(1);
    Word count = 0;
    auto take = [&](unsigned size) {
        return count++, next = round_up(next, size) + size, reader.number(next - size, size);
    };
    for (Size at = 0; at < pattern.size(); at++) {
        Size end = pattern[at] == '%' ? pattern.find_first_not_of("0123456789.*#+- hlLjzt", at + 1)
                                      : pattern.npos;
        if (end == pattern.npos || !std::strchr("diouxXcpsaAeEfFgG%", pattern[end])) {
            output += pattern[at];
            continue;
        }
        std::string field, lengths;
        for (; at < end; at++) {
            if (pattern[at] == '*')
                field += std::to_string(s32(take(4)));
            else
                (std::strchr("hlLjzt", pattern[at]) ? lengths : field) += pattern[at];
        }
        char conversion = pattern[end];
        if (conversion == '%') {
            output += '%';
        } else if (conversion == 's') {
            Size dot = field.find('.'),
                 most = dot == field.npos ? ~Size(0) : std::atol(&field[dot + 1]);
            Address text = take(8);
            append(output, field + 's', text ? reader.text(text, most).c_str() : "(null)");
        } else if (conversion == 'p') {
            append(output, field + 'p', reinterpret_cast<void*>(take(8)));
        } else if (std::strchr("aAeEfFgG", conversion)) {
            append(output, field + conversion, bit_cast<double>(take(8)));
        } else if (lengths.find_first_of("lLjzt") != lengths.npos && conversion != 'c') {
            append(output, field + 'l' + conversion, take(8));
        } else {
            append(output, field + (conversion == 'c' ? "" : lengths.substr(0, 2)) + conversion,
                   u32(take(4)));
        }
    }
    return reader.team.output += output, count;
}

Word allocate(const Reader& reader) {
    return reader.team.execution.global.allocate(reader.argument(0));
}

Word allocate_aligned(const Reader& reader) {
    return reader.team.execution.global.allocate(reader.argument(0), reader.argument(1));
}

Word release(const Reader& reader) {
    Address address = reader.argument(0);
    if (address && !reader.team.execution.global.release(address))
        reader.team.memory->reject_free(reader.op, reader.lane, address);
    return 0;
}

Word fail_assertion(const Reader& reader) {
    reader.team.fail("assertion", reader.op, reader.lane,
                     "assert(" + reader.text(reader.argument(0), 400) + ") failed");
}

Word fail_pure_call(const Reader& reader) {
    reader.team.fail("trap", reader.op, reader.lane, "a pure virtual function is called",
                     "Call virtual functions only on objects that are fully built.");
}

// `<<<...>>>` asks for a buffer, stores the arguments in it, and then launches that.
Word prepare_launch(const Reader& reader) {
    Team& team = reader.team;
    auto fail = [&](const std::string& detail) {
        team.fail("bad-launch", reader.op, reader.lane, detail,
                  "A GPU would skip this launch. Test for its cause first.");
    };
    auto extent = [&](Size first) {
        Word both = reader.argument(first);
        return Index{u32(both), u32(both >> 32), u32(reader.argument(first + 1))};
    };
    const Kernel* kernel = team.code.functions[0].symbol->unit->kernel_at(reader.argument(0));
    if (!kernel) fail("a launch is given a pointer that is no kernel of this module");
    Child child{kernel, extent(1), extent(3), u32(reader.argument(5))};
    std::string objection = objection_to_shape(kernel->signature, child.grid, child.block);
    if (child.shared_bytes > most_shared_bytes) objection = "more shared memory than a GPU has";
    if (!objection.empty()) fail("`" + kernel->signature.name + "` is launched with " + objection);
    child.parameters.resize(kernel->signature.parameter_bytes + 1);
    team.execution.take_turn(team, reader.op);
    Address buffer = team.execution.global.allocate(child.parameters.size(), 64);
    if (!buffer) throw std::bad_alloc();
    return team.execution.children.prepared[buffer] = std::move(child), buffer;
}

Word launch_prepared(const Reader& reader) {
    constexpr Word tail_stream = 3;
    Execution& execution = reader.team.execution;
    execution.take_turn(reader.team, reader.op);
    auto found = execution.children.prepared.extract(reader.argument(0));
    if (!found) reader.team.fail("bad-launch", reader.op, reader.lane, "a launch has no buffer");
    Child& child = execution.children.launched.emplace_back(std::move(found.mapped()));
    std::copy_n(reinterpret_cast<char*>(found.key()), child.parameters.size(),
                child.parameters.data());
    child.is_tail = reader.argument(1) == tail_stream;
    return execution.global.release(found.key()), 0;
}

// Children run one at a time in the order of their launches, which suits all streams and events.
// A launch that fails ends its kernel, so there is never an error to give.
Word succeed(const Reader&) { return 0; }

Word create_handle(const Reader& reader) {
    Access access = *reader.op->get<const Access*>();
    access.size = access.alignment = sizeof(Word);
    access.reads = false, access.writes = true;
    Word handle = 256;
    return reader.team.memory->write(reader.op, access, reader.lane, reader.argument(0), &handle),
           0;
}

template <Word (*function)(const Reader&)>
const Op* run(Team& team, const Op* op) {
    for (unsigned lane : team.active.list()) {
        Word result = function({team, op, lane});
        for (Slot slot : op->out) team.target(team.registers[slot]).put(lane, result);
    }
    return op + 1;
}

struct BuiltIn {
    Text name;
    Run run;
    Size arguments;
};

constexpr BuiltIn built_ins[] = {
    {"vprintf", run<print>, 2},
    {"malloc", run<allocate>, 1},
    {"__nv_aligned_device_malloc_impl", run<allocate_aligned>, 2},
    {"__cuda_syscall_aligned_malloc", run<allocate_aligned>, 2},
    {"free", run<release>, 1},
    {"__assertfail", run<fail_assertion>, 1},
    {"__cxa_pure_virtual", run<fail_pure_call>, 0},
    {"__cudaCDP2GetParameterBufferV2", run<prepare_launch>, 6},
    {"__cudaCDP2LaunchDeviceV2", run<launch_prepared>, 2},
    {"__cudaCDP2StreamCreateWithFlags", run<create_handle>, 1},
    {"__cudaCDP2EventCreateWithFlags", run<create_handle>, 1},
    {"__cudaCDP2StreamDestroy", run<succeed>, 0},
    {"__cudaCDP2StreamWaitEvent", run<succeed>, 0},
    {"__cudaCDP2EventRecord", run<succeed>, 0},
    {"__cudaCDP2EventDestroy", run<succeed>, 0},
    {"__cudaCDP2GetLastError", run<succeed>, 0},
    {"__cudaCDP2PeekAtLastError", run<succeed>, 0},
};

}  // namespace

bool lower_built_in(Lowering& code, Text name, Slots out, Slots in) {
    name = name.substr(0, name.rfind("_ptsz"));  // with a default stream for each thread
    for (const BuiltIn& each : built_ins) {
        if (each.name != name || in.size() < each.arguments) continue;
        // Output and launches come in the order of the blocks.
        bool launches = each.run == run<prepare_launch> || each.run == run<launch_prepared>;
        code.code.needs_block |= launches || name == "vprintf";
        code.code.order_matters |= launches;
        const Access* access = &code.access(Access::generic, 1, true, false);
        return code.emit(each.run, out, in, Role::other, access), true;
    }
    return false;
}

}  // namespace cuferry::cpu
