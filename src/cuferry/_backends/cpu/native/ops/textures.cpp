// tex, tld4, txq, suld, sust and suq, on texture and surface objects.
#include "../run/team_memory.h"
#include "lanewise.h"
#include "sampler.h"

namespace cuferry::cpu {
namespace {

constexpr Size most_operands = 16;

// One thread's use of an object.
struct Thread {
    Team& team;
    const Op* op;
    unsigned lane;
    const Texture& object;
    const u32* coordinates;  // and the operands that follow them
    const Word* in;          // the same, in full
    Word* out;
};

using Action = std::function<void(const Thread&)>;

struct Instruction {
    bool on_surface;
    Action action;
};

std::shared_ptr<const Texture> find_object(Team& team, const Op* op, unsigned lane, Word handle,
                                           bool surface) {
    auto object = find_texture(handle);
    if (object && object->is_surface == surface) return object;
    std::string wanted = surface ? "surface" : "texture";
    if (!object && was_texture(handle)) {
        team.fail("use-after-free", op, lane,
                  "a " + wanted + " object is used after it has been destroyed",
                  "Destroy an object only after its last use.");
    }
    std::string what = object ? (surface ? "a texture object" : "a surface object")
                              : format("%#lx, which is no object,", handle);
    Record record = team.describe(handle ? "bad-address" : "null-pointer", op, lane);
    record.text("detail", what + " is used as a " + wanted).text("lacks", wanted);
    throw Mistake{
        record.text("remedy", format("Pass what cudaCreate%sObject gave, and check that it worked.",
                                     surface ? "Surface" : "Texture"))};
}

const Op* run(Team& team, const Op* op) {
    const Instruction& instruction = op->get<Instruction>();
    Register* registers = team.registers;
    Size count = op->in.size();
    Source sources[most_operands];
    for (Size i = 0; i < count; i++) sources[i] = team.source(registers[op->in[i]]);
    for (Slot slot : op->out) team.target(registers[slot]);
    std::shared_ptr<const Texture> object;
    Word handle = 0;
    for (unsigned lane : team.active.list()) {
        Word in[most_operands], out[5] = {};
        u32 narrow[most_operands];
        for (Size i = 0; i < count; i++) {
            narrow[i] = in[i] =
                registers[op->in[i]].wide ? *sources[i].at<u64>(lane) : *sources[i].at<u32>(lane);
        }
        if (!object || in[0] != handle)
            object = find_object(team, op, lane, handle = in[0], instruction.on_surface);
        instruction.action({team, op, lane, *object, narrow + 1, in + 1, out});
        for (Size i = 0; i < op->out.size(); i++) registers[op->out[i]].put(lane, out[i]);
    }
    return op + 1;
}

struct Geometry {
    unsigned dimensions;
    bool layered, cube;

    explicit Geometry(Lowering& code) {
        int which = code.take_one({"1d", "2d", "3d", "a1d", "a2d", "cube", "acube"});
        if (which < 0) code.lack();
        cube = which >= 5, layered = which >= 3 && which != 5;
        dimensions = cube ? 3 : which % 3 + 1;
    }
};

void read_some(Lowering& code, const Operand& operand, Size first, Size count, Type type,
               Slots& slots) {
    bool is_vector = operand.kind == Operand::vector;
    if (first + count > (is_vector ? operand.parts.size() : 1)) code.lack();
    for (Size i = first; i < first + count; i++)
        slots.push_back(code.read(is_vector ? operand.parts[i] : operand, type));
}

// The handle, and then the layer and the coordinates, if there is a geometry.
Slots read_place(Lowering& code, const Operand& place, const Geometry* geometry, Type type) {
    if (place.kind != Operand::address || place.parts.size() != (geometry ? 2 : 1)) code.lack();
    if (!code.register_of(place.parts[0])) code.lack("a texture or surface reference");
    Slots slots{code.read(place.parts[0], types::b64)};
    if (!geometry) return slots;
    if (!geometry->layered) slots.push_back(code.constant(0, false));
    read_some(code, place.parts[1], 0, geometry->layered, types::b32, slots);
    read_some(code, place.parts[1], geometry->layered, geometry->dimensions, type, slots);
    return slots;
}

void write_all(Lowering& code, const Operand& operand, Size count, Type type, Slots& slots) {
    bool is_vector = operand.kind == Operand::vector;
    if (count != (is_vector ? operand.parts.size() : 1)) code.lack();
    for (Size i = 0; i < count; i++)
        slots.push_back(code.write(is_vector ? operand.parts[i] : operand, type));
}

// What tex and tld4 ask of a texture.
struct Fetch {
    Geometry geometry;
    enum Detail { base, level, gradients } detail = base;
    int gathered = -1;  // the channel
    bool by_index = false, has_offset = false;
    unsigned half_pairs = 0;  // 1 or 2 halves in each result
    const Access* access = nullptr;

    void operator()(const Thread& thread) const {
        Access texel = *access;
        texel.size = texel.alignment = thread.object.texel_bytes();
        Sampler sampler(thread.object, [&](Address address, void* bytes) {
            thread.team.memory->read(thread.op, texel, thread.lane, address, bytes);
        });
        const u32* next = thread.coordinates;
        auto take = [&](void* values, Size count) {
            std::memcpy(values, next, 4 * count), next += count;
        };
        unsigned dimensions = geometry.dimensions;
        typename decltype(sampler)::Point point{dimensions, {}, {}, s32(*next++)};
        s32 indices[3];
        take(by_index ? static_cast<void*>(indices) : point.at, dimensions);
        float lod = 0, along_x[3], along_y[3];
        if (detail == level) take(&lod, 1);
        if (detail == gradients) take(along_x, dimensions), take(along_y, dimensions);
        if (has_offset) take(point.offset, dimensions);
        if (detail == gradients) lod = sampler.detail_of(dimensions, along_x, along_y);
        if (geometry.cube) sampler.project(point);
        auto value = by_index        ? sampler.fetch(point, indices)
                     : gathered >= 0 ? sampler.gather(point, gathered)
                                     : sampler.sample(point, lod);
        for (unsigned c = 0; c < 4; c++) {
            if (!half_pairs) thread.out[c] = value[c];
            if (half_pairs)
                thread.out[c / half_pairs] |= to_f16(bit_cast<float>(value[c]))
                                              << c % half_pairs * 16;
        }
        thread.out[half_pairs == 2 ? 2 : 4] = true;  // all of it is resident
    }
};

void lower_fetch(Lowering& code) {
    Fetch fetch{Geometry(code)};
    const Geometry& geometry = fetch.geometry;
    if (code.opcode == "tld4") fetch.gathered = code.take_one({"r", "g", "b", "a"});
    fetch.detail = Fetch::Detail(std::max(code.take_one({"base", "level", "grad"}), 0));
    code.take_one({"v2", "v4"});
    Type result = code.take_type(), coordinate = code.take_type();
    fetch.by_index = coordinate.is_integer();
    fetch.half_pairs = result.name == "f16x2" ? 2 : result.name == "f16";
    if (result.is_wide() || coordinate.width != 32 ||
        (geometry.cube && (fetch.by_index || fetch.detail == Fetch::gradients)))
        code.lack();

    Slots in = read_place(code, code.operand(1), &geometry, coordinate), out;
    Size next = 2;
    if (fetch.detail == Fetch::level) read_some(code, code.operand(next++), 0, 1, coordinate, in);
    for (int i = 0; i < 2 && fetch.detail == Fetch::gradients; i++) {
        read_some(code, code.operand(next++), 0, geometry.dimensions, coordinate, in);
    }
    fetch.has_offset = next < code.operand_count() && code.operand(next).kind == Operand::vector;
    if (fetch.has_offset)
        read_some(code, code.operand(next++), 0, geometry.dimensions, types::b32, in);
    if (next != code.operand_count()) code.lack("a comparison with a depth texture");

    const Operand& results = code.operand(0);
    bool is_pair = results.kind == Operand::pair;
    write_all(code, is_pair ? results.parts[0] : results, fetch.half_pairs == 2 ? 2 : 4, result,
              out);
    if (is_pair) out.push_back(code.write(results.parts[1], types::pred));
    fetch.access = &code.access(Access::global, 4, true, false);
    code.emit(run, out, in, Role::number, Instruction{false, fetch});
}

// What suld and sust do. The first coordinate counts bytes.
struct Transfer {
    Geometry geometry;
    enum Boundary { trap, clamp, zero } boundary;
    unsigned count, bytes;  // of its values
    const Access* access;

    // Null for an access that is dropped.
    Address locate(const Thread& thread) const {
        const Texture::Level& level = thread.object.levels[0];
        s64 size = access->size, width = level.extent[0] * thread.object.texel_bytes();
        s64 at[3] = {0, 0, s32(thread.coordinates[0])};
        for (unsigned d = 0; d < geometry.dimensions; d++) at[d] = s32(thread.coordinates[d + 1]);
        if (at[0] % size) {
            thread.team.fail(
                "misaligned", thread.op, thread.lane,
                format("a surface is used at x = %ld, which is no multiple of %ld", at[0], size),
                "A surface's x counts bytes: multiply the column by the size of an element.");
        }
        s64 last[] = {width / size * size - size, level.extent[1] - 1, level.extent[2] - 1};
        for (unsigned d = 0; d < 3; d++) {
            if (at[d] >= 0 && at[d] <= last[d]) continue;
            if (boundary == trap) {
                thread.team.fail(
                    "out-of-bounds", thread.op, thread.lane,
                    format("a surface of (%ld bytes, %ld, %ld) is %s at (%ld, %ld, %ld)", width,
                           level.extent[1], level.extent[2], access->writes ? "written" : "read",
                           at[0], at[1], at[2]),
                    "Check the coordinates against the size, or pass cudaBoundaryModeClamp or "
                    "cudaBoundaryModeZero.");
            }
            if (boundary == zero || last[d] < 0) return 0;
            at[d] = std::clamp<s64>(at[d], 0, last[d]);
        }
        return level.row(at[1], at[2]) + at[0];
    }

    void operator()(const Thread& thread) const {
        Address address = locate(thread);
        if (!address) return;
        alignas(32) char packed[32];
        TeamMemory& memory = *thread.team.memory;
        if (access->reads) memory.read(thread.op, *access, thread.lane, address, packed);
        for (unsigned i = 0; i < count; i++) {
            access->reads
                ? std::memcpy(thread.out + i, packed + i * bytes, bytes)
                : std::memcpy(packed + i * bytes, thread.in + 1 + geometry.dimensions + i, bytes);
        }
        if (access->writes) memory.write(thread.op, *access, thread.lane, address, packed);
    }
};

void lower_transfer(Lowering& code) {
    bool writes = code.opcode == "sust";
    Geometry geometry(code);
    code.take_one({"ca", "cg", "cs", "cv", "wb", "wt"});
    auto boundary = Transfer::Boundary(std::max(code.take_one({"trap", "clamp", "zero"}), 0));
    unsigned count = 1 << (code.take_one({"v2", "v4"}) + 1);
    Type type = code.take_type();
    if (!code.take("b") || geometry.cube || type.width < 8 || type.width > 64) code.lack();
    Slots in = read_place(code, code.operand(!writes), &geometry, types::b32), out;
    writes ? read_some(code, code.operand(1), 0, count, type, in)
           : write_all(code, code.operand(0), count, type, out);
    Access& access = code.access(Access::global, count * type.bytes(), !writes, writes);
    access.alignment = 1;  // it is the offset in a row that must be aligned
    if (writes) code.code.bases[int(Use::write)].push_back({Provenance::unknown});
    code.emit(run, out, in, Role::other,
              Instruction{true, Transfer{geometry, boundary, count, type.bytes(), &access}});
}

void lower_query(Lowering& code) {
    bool of_level = code.take("level");
    int which = code.take_one({"width", "height", "depth", "array_size", "num_mipmap_levels",
                               "normalized_coords", "filter_mode"});
    if (which < 0) code.lack();
    Type type = code.take_type();
    Slots in = read_place(code, code.operand(1), nullptr, type);
    in.push_back(of_level ? code.read(2, types::b32) : code.constant(0, false));
    Action action = [which](const Thread& thread) {
        const Texture& object = thread.object;
        const s64* extent =
            object.levels[std::min<Size>(*thread.coordinates, object.levels.size() - 1)].extent;
        s64 answers[] = {extent[0],
                         extent[1],
                         extent[2],
                         extent[2],
                         s64(object.levels.size()),
                         object.normalised_coordinates,
                         object.interpolates};
        *thread.out = answers[which];
    };
    code.emit(run, {code.write(0, type)}, in, Role::number,
              Instruction{code.opcode == "suq", action});
}

}  // namespace

void add_textures(Handlers& handlers) {
    handlers.add({"tex", "tld4"}, lower_fetch);
    handlers.add({"suld", "sust"}, lower_transfer);
    handlers.add({"txq", "suq"}, lower_query);
}

}  // namespace cuferry::cpu
