// The part of TeamMemory that finds where accesses lead.
#include "execution.h"
#include "lane_loops.h"

namespace cuferry::cpu {

// Unchecked, or for a library's reads, a near miss of shared memory is as harmless as on a GPU.
constexpr Size shared_slack = 512, nearby_areas = 1024;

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

[[gnu::always_inline]] inline const Area* TeamMemory::area_for(const Access& access, Address first,
                                                               Size size) {
    const Area& area = areas_[access.site];
    bool is_current = frees_.load(std::memory_order_relaxed) == generation_;
    return is_current && area.kind != Area::local && area.bytes.holds(first, size)
               ? &area
               : change_area(access, first, size);
}

const Area* TeamMemory::change_area(const Access& access, Address first, Size size) {
    if (Word now = frees_.load(std::memory_order_relaxed); now != generation_) {
        generation_ = now;
        for (auto* list : {&areas_, &nearby_}) {
            for (Area& area : *list) area.bytes.size = 0;
        }
        for (Observed& load : observed_) load.when = 0;
    }
    std::optional<Area> found = find_area(access, first);
    if (!found || !found->bytes.holds(first, size) || (found->is_read_only && access.writes))
        return nullptr;
    return &(areas_[access.site] = *found);
}

const Area& TeamMemory::usable_area(const Op* op, const Access& access, unsigned lane,
                                    Address address) {
    const Area* area =
        address % access.alignment ? nullptr : area_for(access, address, access.size);
    if (!area) reject(op, access, lane, address);
    if (access.strong && area->kind == Area::global) team_.execution.take_turn(team_, op);
    return *area;
}

// False unless the addresses are affine.
[[gnu::always_inline]] inline bool TeamMemory::find_affine(const Register& r, Pattern& found) {
    const Access& access = found.access;
    if (r.form == Register::varying || (!r.wide && access.space < Access::shared)) return false;
    auto spread = team_.spread(r);
    if (!spread) return false;
    Word lead = team_.affine_at({0, r.dx, r.dy}, team_.active.low);
    Address first = address(access, r.wide ? r.base + lead : u32(r.base + lead));
    found.base = first - lead, found.dx = r.dx, found.dy = r.dy;
    found.bounds = {first + spread->first, Size(spread->second - spread->first) + access.size};
    if (!((first | r.dx | r.dy) & (access.alignment - 1)))
        found.area = area_for(access, found.bounds.start, found.bounds.size);
    return true;
}

TeamMemory::Pattern TeamMemory::pattern(const Op* op) {
    const Access& access = *op->access;
    Register& r = team_.registers[op->in[0]];
    Active& active = team_.active;
    Pattern found{{}, access};
    if (!find_affine(r, found)) {
        Address first = address(access, team_.value(r, active.low));
        Word unaligned = 0;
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
            found.bounds = found.area->bytes;
            // The top bit of either term shows an address outside the area.
            Word outside = 0, shift = found.base - found.bounds.start,
                 room = found.bounds.size - access.size;
            const Address *lanes = found.lanes, base = found.base;
            each_lane(active, [&](Size lane) {
                outside |= (lanes[lane] + shift) | (room - shift - lanes[lane]);
                unaligned |= lanes[lane] + base;
            });
            if (s64(outside) < 0 || unaligned & (access.alignment - 1)) found.area = nullptr;
        }
    }
    if (access.strong && found.area && found.area->kind == Area::global)
        team_.execution.take_turn(team_, op);
    return found;
}

bool TeamMemory::is_watched(const Access& access, const Area& area, Range bounds) const {
    if (area.shadow) return true;
    if (!area.written || (!access.writes &&
                          (warned_[access.site] || !(access.needed_elements | access.copied_size))))
        return false;
    Size offset = bounds.start - area.origin;
    return !(bounds.size <= 16 << 10 ? area.written->all(offset, bounds.size)
                                     : area.written->surely_all(offset, bounds.size));
}

bool TeamMemory::is_unwatched(const Op* op, Address* to_host) {
    Pattern found = pattern(op);
    if (!found.area || found.area->kind == Area::local ||
        is_watched(found.access, *found.area, found.bounds))
        return false;
    return *to_host = found.area->to_host, true;
}

bool TeamMemory::find_rows(const Op* op, Rows& rows) {
    const Access& access = *op->access;
    Pattern found{{}, access};
    const Area* area = find_affine(team_.registers[op->in[0]], found) ? found.area : nullptr;
    if (!area || area->kind == Area::local) return false;
    rows.base = found.base + area->to_host, rows.dx = found.dx, rows.dy = found.dy;
    rows.op = op, rows.bounds = {found.bounds.start + area->to_host, found.bounds.size};
    rows.size = access.size, rows.writes = access.writes;
    return rows.is_watched = is_watched(access, *area, found.bounds), true;
}

const Area* TeamMemory::unwatched_area(const Access& access, Address address) {
    const Area* area =
        address % access.alignment ? nullptr : area_for(access, address, access.size);
    return area && area->kind != Area::local && !is_watched(access, *area, area->bytes) ? area
                                                                                        : nullptr;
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
    if (is_watched(access, area, found.bounds)) observe_load(op, found);
    bool is_uniform = !found.lanes && !found.dx && !found.dy;
    Active& active = team_.active;
    if (is_uniform) {
        with_size(size, [&](auto size) {
            std::memcpy(packed + active.low * size, area.host(found.base), size);
        });
    } else {
        gather(found, area, packed);
    }
    if (!access.strong) return is_uniform;
    if (order && team_.code.has_fences) {
        each_lane(active, [&](Size lane) { synchronise(access, lane, address_of_lane(lane)); });
    }
    u32 digest = 0;
    with_size(size, [&](auto size) {
        auto add = [&](Size lane) {
            for (Size at = 0; at < size; at += 4) {
                u32 word = 0;
                std::memcpy(&word, packed + lane * size + at, std::min<Size>(size, 4));
                digest += word * u32(2 * lane + 8 * at + 1);
            }
        };
        is_uniform ? add(active.low) : each_lane(active, add);
    });
    team_.note_poll(Team::poll_of(access),
                    address_of_lane(active.low) + digest * 0x9e3779b97f4a7c15);
    return is_uniform;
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
    if (!is_watched(access, area, found.bounds)) return scatter(found, area, packed);
    observe_store(op, found, packed, is_uniform);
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
    team_.note_poll(Team::poll_of(access), address + value * 0x9e3779b97f4a7c15);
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

}  // namespace cuferry::cpu
