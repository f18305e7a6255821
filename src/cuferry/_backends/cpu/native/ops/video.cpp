// The video instructions, which work on bytes and half-words that their operands select.
#include "formula.h"

namespace cuferry::cpu {
namespace {

using Operation = s64 (*)(s64, s64);

// Parts of a word, or of the second and third operands together: `.b3210`, `.h1` and the like.
struct Selection {
    unsigned width = 32, count = 0;
    unsigned parts[4] = {};  // from the lowest
    bool is_signed = false, negated = false;

    s64 get(Word bits, unsigned i = 0) const {
        return extend(bits >> parts[i] * width, width, is_signed);
    }
    u32 put(u32 bits, unsigned part, s64 value) const {
        Word mask = low_bits(width) << part * width;
        return (bits & ~mask) | (Word(value) << part * width & mask);
    }
};

struct Video {
    explicit Video(Lowering& code, unsigned lanes, bool has_result_type = true)
        : formula(code), lanes(lanes) {
        d.is_signed = has_result_type && code.take_type().is_signed();
        a.is_signed = code.take_type().is_signed();
        b.is_signed = code.take_type().is_signed();
        target = split(0, d, 0);
        in.push_back(formula.read(split(1, a, 0), types::b32));
        in.push_back(formula.read(split(2, b, lanes > 1 ? lanes : 0), types::b32));
        in.push_back(code.operand_count() > 3 ? formula.read(split(3, c, 0), types::b32)
                                              : formula.constant(0));
        saturates = code.take("sat");
    }

    Formula formula;
    unsigned lanes;
    Selection d, a, b, c;
    Operand target;
    Slots in;
    bool saturates;

    template <class Function>
    void finish(Function function) {
        formula.write(target, types::b32, formula.compute(false, in, function));
    }

private:
    // The operand without its selection, which by default has a part for each lane from `first`.
    Operand split(Size number, Selection& selection, unsigned first) {
        Lowering& code = formula.code;
        Operand bare = code.operand(number);
        if (code.opcode == "vmad") selection.negated = std::exchange(bare.negated, false);
        Size dot = std::min(bare.name.find('.'), bare.name.size());
        Text suffix = bare.name.substr(dot);
        selection.width = 32 / lanes;
        if (suffix.size() < 3) {
            for (; selection.count < lanes; selection.count++)
                selection.parts[selection.count] = first + selection.count;
            return bare;
        }
        unsigned width = suffix[1] == 'b' ? 8 : suffix[1] == 'h' ? 16 : 0;
        if (!width || (lanes > 1 && width != selection.width) || suffix.size() - 2 > lanes)
            code.lack();
        for (selection.width = width; suffix.size() > 2; suffix.remove_suffix(1)) {
            unsigned part = suffix.back() - '0';
            if (part >= (lanes > 1 && number ? 64 : 32) / width) code.lack();
            selection.parts[selection.count++] = part;
        }
        return bare.name = bare.name.substr(0, dot), bare;
    }
};

Operation take_operation(Lowering& code, Text name) {
    if (name == "vadd") return [](s64 a, s64 b) { return a + b; };
    if (name == "vsub") return [](s64 a, s64 b) { return a - b; };
    if (name == "vabsdiff") return [](s64 a, s64 b) { return std::abs(a - b); };
    if (name == "vmin") return [](s64 a, s64 b) { return std::min(a, b); };
    if (name == "vmax") return [](s64 a, s64 b) { return std::max(a, b); };
    if (name == "vavrg") return [](s64 a, s64 b) { return (a + b + (a + b >= 0)) >> 1; };
    if (name == "vset") {
        if (code.take("eq")) return [](s64 a, s64 b) -> s64 { return a == b; };
        if (code.take("ne")) return [](s64 a, s64 b) -> s64 { return a != b; };
        if (code.take("lt")) return [](s64 a, s64 b) -> s64 { return a < b; };
        if (code.take("le")) return [](s64 a, s64 b) -> s64 { return a <= b; };
        if (code.take("gt")) return [](s64 a, s64 b) -> s64 { return a > b; };
        if (code.take("ge")) return [](s64 a, s64 b) -> s64 { return a >= b; };
    } else if (code.take("wrap")) {
        if (name == "vshl")
            return [](s64 a, s64 b) { return extend(Word(a) << (b & 31), 34, true); };
        return [](s64 a, s64 b) { return a >> (b & 31); };
    } else if (code.take("clamp")) {
        if (name == "vshl")
            return [](s64 a, s64 b) { return extend(Word(a) << std::min<Word>(b, 32), 34, true); };
        return [](s64 a, s64 b) { return a >> std::min<Word>(b, 32); };
    }
    code.lack();
}

void lower_video(Lowering& code) {
    Text name = code.opcode.substr(0, code.opcode.find_first_of("24"));
    unsigned lanes = name == code.opcode ? 1 : code.opcode.back() - '0';
    Video video(code, lanes, name != "vset");
    Operation operation = take_operation(code, name), second = nullptr;
    if (int which = code.take_one({"add", "min", "max"}); which >= 0) {
        second = take_operation(code, which == 0 ? "vadd" : which == 1 ? "vmin" : "vmax");
    }
    video.finish(
        [=, d = video.d, a = video.a, b = video.b, saturates = video.saturates](const Word* in) {
            Word both = in[1] << 32 | u32(in[0]);
            s64 result = extend(in[2], 32, d.is_signed);
            for (unsigned i = 0; i < d.count; i++) {
                unsigned part = d.parts[i];
                s64 value = lanes > 1 ? operation(a.get(both, part), b.get(both, part))
                                      : operation(a.get(in[0]), b.get(in[1]));
                if (saturates) value = saturate(value, d.width, d.is_signed);
                result = second ? second(value, result) : d.put(result, part, value);
            }
            return u32(result);
        });
}

void lower_vmad(Lowering& code) {
    Video video(code, 1);
    int scale = code.take_one({"shr7", "shr15"});
    unsigned shift = scale < 0 ? 0 : scale ? 15 : 7;
    bool plus_one = code.take("po");
    video.finish(
        [=, a = video.a, b = video.b, c = video.c, saturates = video.saturates](const Word* in) {
            bool negates = a.negated != b.negated;
            bool is_signed = a.is_signed || b.is_signed || negates || c.negated;
            // A GPU takes whole words as signed, though PTX's text heeds the types.
            __int128 product = s64(s32(a.get(in[0]))) * s32(b.get(in[1])), added = s32(in[2]);
            __int128 total =
                ((negates ? -product : product) + (c.negated ? -added : added) + plus_one) >> shift;
            return u32(saturates ? saturate(total, 32, is_signed) : total);
        });
}

}  // namespace

void add_video(Handlers& handlers) {
    handlers.add({"vadd", "vsub", "vabsdiff", "vmin", "vmax", "vset", "vshl", "vshr"}, lower_video);
    handlers.add({"vadd2", "vsub2", "vabsdiff2", "vmin2", "vmax2", "vset2", "vavrg2"}, lower_video);
    handlers.add({"vadd4", "vsub4", "vabsdiff4", "vmin4", "vmax4", "vset4", "vavrg4"}, lower_video);
    handlers.add({"vmad"}, lower_vmad);
}

}  // namespace cuferry::cpu
