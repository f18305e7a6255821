#include "execution.h"

namespace cuferry::cpu {
namespace {

// Unchecked, or for a library's reads, a near miss of shared memory is as harmless as on a GPU.
constexpr Size shared_slack = 512, nearby_areas = 1024, most_deferred = 256;

template <class Visit>
[[gnu::always_inline]] inline void each_lane(Active& active, Visit visit) {
    if (active.is_unbroken()) {
        for (Size lane = active.low, end = active.high + 1; lane < end; lane++) visit(lane);
    } else {
        for (Size lane : active.list()) visit(lane);
    }
}

// Calls `visit` with the size as a constant, so that its copies are single instructions.
template <class Visit>
[[gnu::always_inline]] inline void with_size(Size size, Visit visit) {
    // clang-format off
    switch (size) {
        case 4: return visit(std::integral_constant<Size, 4>());
        case 8: return visit(std::integral_constant<Size, 8>());
        case 1: return visit(std::integral_constant<Size, 1>());
        case 2: return visit(std::integral_constant<Size, 2>());
        case 16: return visit(std::integral_constant<Size, 16>());
        default: return visit(size);
    }
    // clang-format on
}

struct [[gnu::packed]] Eight {
    u32 __attribute__((vector_size(32))) words;
};

// For words, in rows whose width is a multiple of 16.
template <class Load>
void each_sixteen(char* to, const char* row, Word dy, Size width, Size lanes, Load load) {
    Eight *target = reinterpret_cast<Eight*>(to), *end = target + lanes / 8;
    for (Size column = 0; target < end; target += 2) {
        target[0].words = load(row, column).words, target[1].words = load(row, column + 8).words;
        if ((column += 16) == width) column = 0, row += s64(dy);
    }
}

void copy_rows(char* to, const char* first, Word dy, Size width, Size lanes) {
    each_sixteen(to, first, dy, width, lanes, [](const char* row, Size column) {
        return Eight{reinterpret_cast<const Eight*>(row + 4 * column)->words};
    });
}

void fill_rows(char* to, const char* first, Word dy, Size width, Size lanes) {
    each_sixteen(to, first, dy, width, lanes, [](const char* row, Size) {
        return Eight{Eight{}.words + *reinterpret_cast<const u32*>(row)};
    });
}

// Meanwhile it asks for the memory that lies `ahead` of the source, which the next pass will load.
[[gnu::always_inline]] inline void copy_run(char* to, const char* from, Size size, Word ahead = 0) {
    if (size < 64) return void(std::memcpy(to, from, size));
    auto copy_line = [&](Size at) {
        __builtin_prefetch(reinterpret_cast<char*>(address_of(from) + at + ahead), 0, 2);
        auto* source = reinterpret_cast<const Eight*>(from + at);
        auto* target = reinterpret_cast<Eight*>(to + at);
        target[0].words = source[0].words, target[1].words = source[1].words;
    };
    for (Size at = 0; at + 64 < size; at += 64) copy_line(at);
    copy_line(size - 64);
}

}  // namespace

TeamMemory::TeamMemory(Team& team)
    : team_(team),
      areas_(team.code.accesses.size()),
      last_loaded_(team.code.accesses.size()),
      frees_(team.execution.global.generation),
      warned_(team.code.accesses.size()),
      stride_(round_up(team.shape.lanes, warp_size)),
      arena_(team.execution.global.new_arena()) {
    Size total = 0;
    for (Size number = 0; number < team.code.shared.size(); number++) {
        Size size = number ? team.code.shared[number].bytes.size : team.launch.shared_bytes;
        // With a page to itself, a variable that is only being read costs the checks less.
        shared_starts_.push_back(total + shared_slack);
        total = round_up(total + size + 2 * shared_slack, team.launch.checked ? Page::size : 128);
    }
    if (team.code.uses_shared) shared_.resize(total / sizeof(Word));
    if (!team.launch.checked) return;
    if (team.code.uses_shared) shared_written_ = std::make_unique<Written>(total);
    if (!team.execution.finds_races) return;
    if (team.code.uses_shared) shared_shadow_ = std::make_unique<Shadow>(Range{0, total});
    last_written_.resize(team.code.shared.size());
    order = std::make_unique<Order>(team.execution.stamps, team.execution.releases);
    auto report = [this](auto&&... facts) { report_race(facts...); };
    races_ = std::make_unique<RaceDetector>(team.code, *order, arena_, report);
    shared_races_ = std::make_unique<RaceDetector>(team.code, *order, shared_arena_, report);
}

void TeamMemory::start() {
    // Otherwise a kernel that reads what it never wrote would see whichever block ran here last.
    for (Size number = 0; team_.code.uses_shared && number < shared_starts_.size(); number++) {
        Area area = shared_area(number, false);
        std::memset(area.host(area.bytes.start), 0, area.bytes.size);
    }
    local_.clear();
    if (!copies.empty()) copies.clear();
    if (shared_written_) shared_written_->clear();
    if (order) order->start(team_.number);
}

void TeamMemory::reserve_local(Size end) {
    Size words = (end - first_local_address + 3) / 4 * stride_;
    if (words > local_.size()) local_.resize(words);
}

Area TeamMemory::shared_area(Size number, bool is_lenient) {
    Range bytes = team_.code.shared[number].bytes;
    Area area{Area::shared,
              {shared_window + bytes.start, number ? bytes.size : team_.launch.shared_bytes}};
    area.origin = area.bytes.start - shared_starts_[number];
    area.to_host = address_of(shared_.data()) - area.origin;
    // Only cooperative groups use the part that has no name, and they rely on a warp's lockstep.
    if (!number || !team_.code.shared[number].name.empty())
        area.written = shared_written_.get(), area.shadow = shared_shadow_.get();
    area.finds_races = area.shadow, area.variable = number;
    if (is_lenient)
        area.bytes = {area.bytes.start - shared_slack, area.bytes.size + 2 * shared_slack};
    return area;
}

const char* TeamMemory::set_written(const Copied& copied, bool is_written) {
    Range bytes = copied.bytes;
    Area area = shared_area(shared_near(*copied.op->access, bytes.start), false);
    Size offset = bytes.start - area.origin;
    is_written ? shared_written_->mark(offset, bytes.size, bytes.size, 1, true)
               : shared_written_->unmark(offset, bytes.size);
    return area.host(bytes.start);
}

Size TeamMemory::shared_near(const Access& access, Address address) const {
    if (access.provenance.kind == Provenance::shared) return access.provenance.id;
    const auto& all = team_.code.shared;
    auto after = std::partition_point(all.begin() + 1, all.end(), [&](const SharedVariable& each) {
        return each.bytes.start - shared_slack <= address - shared_window;
    });
    return after - all.begin() - 1;
}

std::optional<Area> TeamMemory::find_area(const Access& access, Address address) {
    bool checked = team_.launch.checked;
    if (address - shared_window < window_size && access.space != Access::global) {
        if (!team_.code.uses_shared) return {};
        bool in_library = access.place && access.place->in_library;
        return shared_area(shared_near(access, address),
                           !checked || (in_library && !access.writes));
    }
    if (address - local_window < window_size && access.space != Access::global) {
        const Frame& frame = *team_.frame;
        Range bytes{first_local_address, round_up(frame.local_end, 4) - first_local_address};
        if (checked && access.local_size)
            bytes = {frame.local_start + access.provenance.id, access.local_size};
        return Area{Area::local, {local_window + bytes.start, bytes.size}};
    }
    if (nearby_.empty() && areas_[access.site].bytes.size) nearby_.resize(nearby_areas);
    Area* near = nearby_.empty() ? nullptr : &nearby_[(address >> 6) * 0x9e3779b97f4a7c15 >> 54];
    if (near && near->bytes.holds(address)) return *near;
    std::optional<Area> found = team_.execution.global.find(address);
    if (near && found) *near = *found;
    return found;
}

const Area* TeamMemory::area_for(const Access& access, Address first, Size size) {
    if (Word now = frees_.load(std::memory_order_relaxed); now != generation_) {
        generation_ = now;
        for (auto* list : {&areas_, &nearby_}) {
            for (Area& area : *list) area.bytes.size = 0;
        }
    }
    Area& area = areas_[access.site];
    if (area.kind != Area::local && area.bytes.holds(first, size)) return &area;
    std::optional<Area> found = find_area(access, first);
    if (!found || !found->bytes.holds(first, size) || (found->is_read_only && access.writes))
        return nullptr;
    return &(area = *found);
}

const Area& TeamMemory::usable_area(const Op* op, const Access& access, unsigned lane,
                                    Address address) {
    const Area* area =
        address % access.alignment ? nullptr : area_for(access, address, access.size);
    if (!area) reject(op, access, lane, address);
    if (access.strong && area->kind == Area::global) team_.execution.take_turn(team_, op);
    return *area;
}

TeamMemory::Pattern TeamMemory::pattern(const Op* op) {
    const Access& access = *op->access;
    Register& r = team_.registers[op->in[0]];
    Active& active = team_.active;
    Address first = address(access, team_.value(r, active.low));
    Pattern found{{}, access};
    Word unaligned = first;
    if (auto spread = r.form == Register::varying || (!r.wide && access.space < Access::shared)
                          ? std::nullopt
                          : team_.spread(r)) {
        found.dx = r.dx, found.dy = r.dy;
        found.base = first - team_.affine_at(found, active.low);
        found.hull = {first + spread->first, Size(spread->second - spread->first) + access.size};
        unaligned |= r.dx | r.dy;
        found.area = area_for(access, found.hull.start, found.hull.size);
    } else {
        Source values = team_.source(r);
        found.lanes = addresses_;
        if (r.wide && access.space < Access::shared) {
            found.lanes = values.at<Address>(0), found.base = access.offset;
        } else if (r.wide || access.space < Access::shared) {
            each_lane(active,
                      [&](Size lane) { addresses_[lane] = address(access, team_.value(r, lane)); });
        } else {
            found.base = access.space == Access::shared ? shared_window : local_window;
            const u32 *narrow = values.at<u32>(0), offset = access.offset;
            each_lane(active, [&](Size lane) { addresses_[lane] = narrow[lane] + offset; });
        }
        if ((found.area = area_for(access, first, access.size))) {
            found.hull = found.area->bytes;
            // The top bit of either term shows an address outside the area.
            Word outside = 0, shift = found.base - found.hull.start,
                 room = found.hull.size - access.size;
            const Address *lanes = found.lanes, base = found.base;
            each_lane(active, [&](Size lane) {
                outside |= (lanes[lane] + shift) | (room - shift - lanes[lane]);
                unaligned |= lanes[lane] + base;
            });
            if (s64(outside) < 0) found.area = nullptr;
        }
    }
    if (unaligned & (access.alignment - 1)) found.area = nullptr;
    if (access.strong && found.area && found.area->kind == Area::global)
        team_.execution.take_turn(team_, op);
    return found;
}

// Calls `visit(first, count, address)` for lanes of an affine pattern that lie `dx` apart.
template <class Visit>
[[gnu::always_inline]] inline void TeamMemory::for_each_run(const Pattern& pattern, Active& active,
                                                            Visit visit) {
    unsigned width = team_.is_linear(pattern) ? most_threads : team_.shape.width;
    for (auto stretch : active.stretches()) {
        unsigned first = stretch.first, end = first + stretch.count;
        unsigned column = width == most_threads ? 0 : team_.column(first);
        for (Address row = team_.affine_at(pattern, first) - column * pattern.dx; first < end;
             row += pattern.dy) {
            unsigned count = std::min(end - first, width - column);
            visit(first, count, row + column * pattern.dx);
            first += count, column = 0;
        }
    }
}

// Calls `visit(first, count, address, stride)` for evenly spaced parts of any pattern. Of many
// lanes that use one address, the first and the last show any race that all would.
template <class Visit>
void TeamMemory::for_each_sweep(const Pattern& pattern, Active& active, bool ends_suffice,
                                Visit visit) {
    Size size = pattern.access.size;
    auto is_stride = [=](Word step) { return step - size < Page::size - size; };
    if (const Address* lanes = pattern.lanes) {
        // Each check takes a lock, so their cache misses would otherwise come one after another.
        const Area* area = pattern.area;
        bool is_large = area && area->shadow && area->shadow->bytes.size > 64 << 10;
        for (auto [first, count] : active.stretches()) {
            for (unsigned lane = first, end = first + count, next; lane < end; lane = next) {
                if (is_large && lane + 8 < end) {
                    Address ahead = lanes[lane + 8] + pattern.base;
                    area->shadow->prefetch(ahead - area->origin),
                        __builtin_prefetch(area->host(ahead));
                }
                Word step = lane + 1 < end ? lanes[lane + 1] - lanes[lane] : 0;
                for (next = lane + 1;
                     is_stride(step) && next < end && lanes[next] == lanes[next - 1] + step;)
                    next++;
                if (next == lane + 2 && step != size) next--;  // any two are evenly spaced
                visit(lane, next - lane, lanes[lane] + pattern.base, next - lane > 1 ? step : size);
            }
        }
        return;
    }
    if (ends_suffice && !pattern.dx && !pattern.dy) {
        visit(active.low, 1, pattern.base, size);
        if (active.size > 1) visit(active.high, 1, pattern.base, size);
        return;
    }
    unsigned width = team_.shape.width;
    bool rows_repeat = ends_suffice && !pattern.dy && active.is_unbroken();
    for_each_run(pattern, active, [&](unsigned first, unsigned count, Address address) {
        if (rows_repeat && first >= active.low + width && first + count + width <= active.high + 1)
            return;
        if (is_stride(pattern.dx)) return visit(first, count, address, pattern.dx);
        unsigned step = ends_suffice && !pattern.dx && count > 1 ? count - 1 : 1;
        for (unsigned i = 0; i < count; i += step)
            visit(first + i, 1, address + i * pattern.dx, size);
    });
}

void TeamMemory::gather(const Pattern& pattern, const Area& area, char* packed) {
    with_size(
        pattern.access.size, [&](auto size) __attribute__((always_inline)) {
            if (const Address* lanes = pattern.lanes) {
                Address base = pattern.base + area.to_host;
                return each_lane(team_.active, [=](Size lane) {
                    std::memcpy(packed + lane * size, reinterpret_cast<char*>(lanes[lane] + base),
                                size);
                });
            }
            Word step = pattern.dx,
                 ahead =
                     pattern.base - std::exchange(last_loaded_[pattern.access.site], pattern.base);
            // The rows of a tile are short, so that it pays to know their length.
            Active& active = team_.active;
            unsigned width = team_.shape.width;
            if (size == 4 && step <= 4 && width % 16 == 0 && active.size == team_.shape.lanes &&
                !team_.is_linear(pattern)) {
                const char* row = area.host(pattern.base);
                return step ? copy_rows(packed, row, pattern.dy, width, active.size)
                            : fill_rows(packed, row, pattern.dy, width, active.size);
            }
            for_each_run(
                pattern, team_.active,
                [&](Size first, Size count, Address address) __attribute__((always_inline)) {
                    char *to = packed + first * size, *from = area.host(address);
                    if (step == size) return copy_run(to, from, count * size, ahead);
                    for (Size i = 0; i < count; i++)
                        std::memcpy(to + i * size, from + s64(i * step), size);
                });
        });
}

void TeamMemory::scatter(const Pattern& pattern, const Area& area, const char* packed) {
    with_size(
        pattern.access.size, [&](auto size) __attribute__((always_inline)) {
            if (const Address* lanes = pattern.lanes) {
                Address base = pattern.base + area.to_host;
                return each_lane(team_.active, [=](Size lane) {
                    std::memcpy(reinterpret_cast<char*>(lanes[lane] + base), packed + lane * size,
                                size);
                });
            }
            Word step = pattern.dx;
            for_each_run(
                pattern, team_.active,
                [&](Size first, Size count, Address address) __attribute__((always_inline)) {
                    const char* from = packed + first * size;
                    char* to = area.host(address);
                    if (step == size) return copy_run(to, from, count * size);
                    for (Size i = 0; i < count; i++)
                        std::memcpy(to + s64(i * step), from + i * size, size);
                });
        });
}

void TeamMemory::move_local(unsigned lane, Address address, Size size, char* bytes,
                            bool to_memory) {
    for (Size at = 0, part; at < size; at += part) {
        part = std::min<Size>(4 - (address + at) % 4, size - at);
        char* memory = local(lane, u32(address + at));
        to_memory ? std::memcpy(memory, bytes + at, part) : std::memcpy(bytes + at, memory, part);
    }
}

void TeamMemory::move_local(const Pattern& pattern, char* packed, bool to_memory) {
    Size size = pattern.access.size;
    if (!pattern.lanes && !pattern.dx && !pattern.dy && size % 4 == 0) {
        for (Size word = 0, words = size / 4; word < words; word++) {
            u32 *row = reinterpret_cast<u32*>(local(0, u32(pattern.base) + 4 * word)),
                *values = reinterpret_cast<u32*>(packed) + word;
            to_memory
                ? each_lane(team_.active, [=](Size lane) { row[lane] = values[lane * words]; })
                : each_lane(team_.active, [=](Size lane) { values[lane * words] = row[lane]; });
        }
        return;
    }
    with_size(
        size, [&](auto size) __attribute__((always_inline)) {
            each_lane(team_.active, [&](Size lane) {
                u32 address = pattern.lanes ? pattern.lanes[lane] + pattern.base
                                            : team_.affine_at(pattern, lane);
                for (Size at = 0, part = std::min<Size>(size, 4); at < size; at += 4) {
                    char *memory = local(lane, address + at), *value = packed + lane * size + at;
                    to_memory ? std::memcpy(memory, value, part) : std::memcpy(value, memory, part);
                }
            });
        });
}

bool TeamMemory::is_watched(const Access& access, const Area& area, Range hull) const {
    if (area.shadow) return true;
    if (!area.written || (!access.writes &&
                          (warned_[access.site] || !(access.needed_elements | access.copied_size))))
        return false;
    Size offset = hull.start - area.origin;
    return !(hull.size <= 16 << 10 ? area.written->all(offset, hull.size)
                                   : area.written->surely_all(offset, hull.size));
}

bool TeamMemory::is_unwatched(const Op* op, Address* to_host) {
    Pattern found = pattern(op);
    if (!found.area || found.area->kind == Area::local ||
        is_watched(found.access, *found.area, found.hull))
        return false;
    return *to_host = found.area->to_host, true;
}

bool TeamMemory::load(const Op* op, char* packed) {
    const Access& access = *op->access;
    Size size = access.size;
    Pattern found = pattern(op);
    auto address_of_lane = [&](Size lane) {
        return found.lanes ? found.lanes[lane] + found.base : team_.affine_at(found, lane);
    };
    if (!found.area) {
        const Register& r = team_.registers[op->in[0]];
        for (Size lane : team_.active.list()) {
            read(op, access, lane,
                 found.lanes ? address_of_lane(lane) : address(access, team_.value(r, lane)),
                 packed + lane * size);
        }
        return false;
    }
    const Area& area = *found.area;
    if (area.kind == Area::local) return move_local(found, packed, false), false;
    if (is_watched(access, area, found.hull)) {
        Area watched = area;
        if (area.written && found.hull.size <= 64 << 10 &&
            area.written->all(found.hull.start - area.origin, found.hull.size)) {
            watched.written = nullptr;
        }
        if (warned_[access.site]) watched.written = nullptr;
        if (area.kind == Area::shared && defer(op, found)) watched.shadow = nullptr;
        if (watched.shadow || watched.written) {
            for_each_sweep(found, team_.active, true,
                           [&](unsigned first, unsigned count, Address address, Size stride) {
                               observe(op, watched,
                                       {access, first, count, address, stride, area.host(address)});
                           });
        }
    }
    if (access.strong) {
        Word digest = 0;
        each_lane(team_.active, [&](Size lane) {
            Address address = address_of_lane(lane);
            Word value = 0;
            std::memcpy(&value, area.host(address), std::min(size, sizeof value));
            digest = digest * 31 + address + value * 0x9e3779b97f4a7c15;
            synchronise(access, lane, address);
        });
        team_.note_poll(digest);
    }
    if (found.lanes || found.dx || found.dy) return gather(found, area, packed), false;
    with_size(size, [&](auto size) {
        std::memcpy(packed + team_.active.low * size, area.host(found.base), size);
    });
    return true;
}

void TeamMemory::store(const Op* op, const char* packed, bool is_uniform) {
    const Access& access = *op->access;
    Size size = access.size;
    Pattern found = pattern(op);
    if (access.strong) team_.note_progress();
    if (!found.area || (access.strong && order && team_.code.has_fences)) {
        const Register& r = team_.registers[op->in[0]];
        for (Size lane : team_.active.list())
            write(op, access, lane, address(access, team_.value(r, lane)), packed + lane * size);
        return;
    }
    const Area& area = *found.area;
    if (area.kind == Area::local) return move_local(found, const_cast<char*>(packed), true);
    if (!is_watched(access, area, found.hull)) return scatter(found, area, packed);
    for_each_sweep(found, team_.active, is_uniform,
                   [&](unsigned first, unsigned count, Address address, Size stride) {
                       observe(op, area,
                               {access, first, count, address, stride, area.host(address),
                                packed + first * size});
                   });
}

void TeamMemory::read(const Op* op, const Access& access, unsigned lane, Address address,
                      void* out) {
    const Area& area = usable_area(op, access, lane, address);
    if (area.kind == Area::local)
        return move_local(lane, address, access.size, static_cast<char*>(out), false);
    if (area.shadow || area.written)
        observe(op, area, {access, lane, 1, address, access.size, area.host(address)});
    with_size(access.size, [&](auto size) { std::memcpy(out, area.host(address), size); });
    if (!access.strong) return;
    Word value = 0;
    std::memcpy(&value, out, std::min<Size>(access.size, sizeof value));
    team_.note_poll(address + value * 0x9e3779b97f4a7c15);
    synchronise(access, lane, address);
}

void TeamMemory::write(const Op* op, const Access& access, unsigned lane, Address address,
                       const void* in) {
    const Area& area = usable_area(op, access, lane, address);
    char* bytes = static_cast<char*>(const_cast<void*>(in));
    if (area.kind == Area::local) return move_local(lane, address, access.size, bytes, true);
    observe(op, area, {access, lane, 1, address, access.size, area.host(address), bytes});
    if (access.strong) synchronise(access, lane, address);
}

char* TeamMemory::locate(const Op* op, const Access& access, unsigned lane, Address address) {
    const Area& area = usable_area(op, access, lane, address);
    if (area.kind == Area::local) {
        team_.fail("bad-address", op, lane, "an atomic is used on a thread's own variable",
                   "Atomics work only on global and shared memory.");
    }
    if (area.shadow || area.written)
        observe(op, area, {access, lane, 1, address, access.size, area.host(address)});
    return area.host(address);
}

bool TeamMemory::defer(const Op* op, const Pattern& pattern) {
    if (!order || last_written_[pattern.area->variable] >= order->settled()) return false;
    if (!deferred_.empty() && deferred_.back().when < order->settled())
        deferred_.clear(), deferred_addresses_.clear();
    if (deferred_.size() >= most_deferred) return false;
    Size listed_at = pattern.lanes ? deferred_addresses_.size() : ~Size(0);
    if (pattern.lanes)
        deferred_addresses_.insert(deferred_addresses_.end(), pattern.lanes,
                                   pattern.lanes + team_.active.high + 1);
    deferred_.push_back({op, pattern, listed_at, *pattern.area, team_.active,
                         order->stamp(0, pattern.access.site)});
    return true;
}

void TeamMemory::note_shared_write(const Area& area) {
    if (std::exchange(last_written_[area.variable], order->stamp(0, 0)) >= order->settled()) return;
    for (Deferred& read : deferred_) {
        if (read.when < order->settled() || read.area.variable != area.variable) continue;
        const Access& access = *read.op->access;
        Active lanes;
        lanes = read.lanes, read.area.written = nullptr;
        Pattern pattern{read.addresses, access,
                        ~read.listed_at ? &deferred_addresses_[read.listed_at] : nullptr};
        for_each_sweep(pattern, lanes, true,
                       [&](unsigned first, unsigned count, Address address, Size stride) {
                           observe(read.op, read.area,
                                   {access, first, count, address, stride, read.area.host(address),
                                    nullptr, read.when});
                       });
    }
}

// It also does the store, if there is one: another team must not come between the two.
void TeamMemory::observe(const Op* op, const Area& area, const Lanes& lanes) {
    const Access& access = lanes.access;
    Size offset = lanes.address - area.origin, size = access.size, stride = lanes.stride;
    Size span = (lanes.count - 1) * stride + size;
    bool is_shared = area.kind == Area::shared;
    if (Written* written = area.written; written && !written->surely_all(offset, span)) {
        if (access.reads && !warned_[access.site] && !written->all(offset, span))
            check_written(op, area, lanes);
        if (access.writes) written->mark(offset, size, stride, lanes.count, is_shared);
    }
    auto store = [&](const Lanes& part, Size bytes) {
        char* to = area.host(part.address);
        if (bytes == stride && part.count > 1)
            return copy_run(to, part.storing, bytes * part.count);
        with_size(bytes, [&](auto bytes) {
            for (Size i = 0; i < part.count; i++)
                std::memcpy(to + i * stride, part.storing + i * size, bytes);
        });
    };
    if (!area.shadow) return lanes.storing ? store(lanes, size) : void();
    if (is_shared && access.writes) note_shared_write(area);
    current_ = op;
    // The checks take the bytes that are used as aligned elements, a page at a time.
    for (Size within = 0, shift; within < size; within += Size(1) << shift) {
        Word used = access.used_bytes ? access.used_bytes >> within : ~Word(0);
        if (shift = 0; !(used & 1)) continue;
        Size wanted = std::min<Size>(size - within, ~used ? lowest(~used) : 64);
        shift =
            std::min(highest(wanted), lowest((offset + within) | (lanes.count > 1 ? stride : 64)));
        for (unsigned done = 0, count; done < lanes.count; done += count) {
            Size at = done * stride + within, in_page = (offset + at) % Page::size;
            count = lanes.count - done;
            if (in_page + (count - 1) * stride >= Page::size)
                count = (Page::size - 1 - in_page) / stride + 1;
            const char* storing = lanes.storing ? lanes.storing + done * size + within : nullptr;
            Lanes part{access, lanes.first + done, count,   lanes.address + at,
                       stride, lanes.memory + at,  storing, lanes.when};
            Page& page =
                area.shadow->page((offset + at) / Page::size, is_shared ? shared_arena_ : arena_);
            std::unique_lock<Page> lock(page, std::defer_lock);
            if (!is_shared) lock.lock();
            if (area.finds_races)
                (is_shared ? shared_races_ : races_)->check(page, in_page, shift, part, is_shared);
            if (area.notes_touches) {
                Word*& bits = page.touched[int(access.use())];
                if (!bits) bits = static_cast<Word*>(arena_.take(page.extent / 8, false));
                for_each_word(in_page, Size(1) << shift, stride, count,
                              [&](Size index, Word more) { bits[index] |= more; });
            }
            if (storing) store(part, Size(1) << shift);
        }
    }
}

void TeamMemory::check_written(const Op* op, const Area& area, const Lanes& lanes) {
    const Access& access = lanes.access;
    const Written& written = *area.written;
    auto is_unwritten = [&](Address start, Size size) {
        Address end = std::min(start + size, area.bytes.end());
        start = std::max(start, area.bytes.start);
        return start < end && !written.any(start - area.origin, end - start);
    };
    // Libraries compute with the unfilled ends of their tiles, and then drop the results.
    bool in_library = access.place && access.place->in_library;
    if (in_library && (area.kind == Area::shared || access.strong ||
                       !is_unwritten(area.bytes.start, area.bytes.size))) {
        return void(warned_[access.site] = true);
    }
    Size element = access.size / access.elements;
    for (unsigned i = 0; i < lanes.count; i++) {
        Address address = lanes.address + i * lanes.stride, found = 0;
        if (access.copied_size && is_unwritten(address + access.copied_from, access.copied_size))
            found = address;
        for (unsigned k : Bits(access.needed_elements)) {
            if (!found && is_unwritten(address + k * element, element))
                found = address + k * element;
        }
        if (!found) continue;
        if (written.host_may_write && has_hidden_writes(area, found)) continue;
        warned_[access.site] = true;
        return report_unwritten(op, access, lanes.first + i, found);
    }
}

// Code that is not instrumented, such as `scanf`, has filled a page if a byte of it is not zero.
bool TeamMemory::has_hidden_writes(const Area& area, Address address) {
    Address start = std::max(area.bytes.start, address - (address - area.origin) % Page::size);
    Size size = std::min(Page::size, area.bytes.end() - start);
    for (Size at = 0; at < size; at++) {
        if (!*area.host(start + at) || area.written->any(start + at - area.origin, 1)) continue;
        return area.written->mark(start - area.origin, size), true;
    }
    return false;
}

}  // namespace cuferry::cpu
