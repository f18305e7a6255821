// The steps of deep copies within one device. kernels.py launches them and packs their structs.
//
// Every parameter and member takes 8 bytes. No kernel has a barrier, since the CPU runs them too.
// They follow a pointer only after checking it against the regions. Whatever they cannot accept,
// they leave to the host, which names the mistake.

typedef long long Integer;
typedef unsigned long long Word;
typedef Word Address;

constexpr Integer kLargest = Integer(1) << 60;  // sums stop here, so they cannot overflow
constexpr int kIndexShift = 48;                 // in a guard
constexpr int kChunk = 64;                      // of a prefix sum

enum Seen { kNull = 1, kText = 2, kNotText = 4, kMisaligned = 8 };
enum Extent { kCounted, kSingle, kBare };

struct Status {
    Word refused;  // not zero once anything was; for an index, its distance from the end
    Word seen;
    Integer total;
    Address start;
};

#define FOR_EACH(index, count)                                                          \
    for (Integer index = Integer(blockIdx.x) * blockDim.x + threadIdx.x; index < count; \
         index += Integer(gridDim.x) * blockDim.x)

// Members of a packed struct need not be aligned.
__device__ Word load_bytes(Address at, Integer size) {
    if (size == 8 && at % 8 == 0) return *reinterpret_cast<const Word*>(at);
    if (size == 4 && at % 4 == 0) return *reinterpret_cast<const unsigned*>(at);
    Word bits = 0;
    for (int i = 0; i < size; i++) bits |= Word(reinterpret_cast<unsigned char*>(at)[i]) << 8 * i;
    return bits;
}

__device__ void store_bytes(Address at, Integer size, Word bits) {
    if (size == 8 && at % 8 == 0) {
        *reinterpret_cast<Word*>(at) = bits;
    } else {
        for (int i = 0; i < size; i++) reinterpret_cast<unsigned char*>(at)[i] = bits >> 8 * i;
    }
}

// An integer of `size` bytes, or a bit-field within them. A size of 0 means that there is none.
struct Field {
    Integer distance, size, is_signed, bit_offset, bit_width;

    // False if it is too large for an Integer.
    __device__ bool load(Address base, Integer& value) const {
        if (size > 8) return false;
        int spare = 64 - int(bit_width ? bit_width : 8 * size);
        Word bits = load_bytes(base + distance, size) >> bit_offset << spare;
        value = is_signed ? Integer(bits) >> spare : Integer(bits >> spare);
        return is_signed || value >= 0;
    }

    __device__ void store(Address base, Integer value) const {
        store_bytes(base + distance, size, value);
    }
};

// Of a length in postfix order: 'f' pushes the field, 'c' its distance, and the rest are operators.
struct Step {
    Integer operation;
    Field field;
};

// Terms stay below 2**31 unless they are alone, which is enough to rule out an overflow.
__device__ bool evaluate(const Step* steps, Integer count, Address pointer, Integer& length) {
    if (count == 1 && steps->operation == 'f') return steps->field.load(pointer, length);
    constexpr int kDeepest = 8;
    constexpr Integer kBound = Integer(1) << 31;
    Integer stack[kDeepest];
    int depth = 0;
    for (const Step* step = steps; step < steps + count; step++) {
        Integer operation = step->operation;
        if (operation == 'c' || operation == 'f') {
            if (depth == kDeepest) return false;
            stack[depth] = step->field.distance;
            if (operation == 'f' && !step->field.load(pointer, stack[depth])) return false;
            depth++;
            continue;
        }
        Integer right = stack[--depth], &left = stack[depth - 1];
        if (left <= -kBound || left >= kBound || right <= -kBound || right >= kBound) return false;
        if ((operation == '/' || operation == '%') && right <= 0) return false;
        if ((operation == '<' || operation == '>') && (right < 0 || right > 31)) return false;
        if (operation == '+') left += right;
        if (operation == '-') left -= right;
        if (operation == '*') left *= right;
        if (operation == '/') left /= right;
        if (operation == '%') left %= right;
        if (operation == '<') left *= Integer(1) << right;
        if (operation == '>') left >>= right;
    }
    length = stack[0];
    return true;
}

// The last of `count` entries in order that starts at or before `address`, or null.
template <class Entry>
__device__ const Entry* entry_at(const Entry* entries, Integer count, Address address) {
    Integer low = 0, high = count;
    while (low < high) {
        Integer middle = (low + high) / 2;
        if (entries[middle].start <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low ? entries + low - 1 : nullptr;
}

// One pointer member in each of a run of elements. An item is one such pointer.
struct Pointers {
    Address rows;
    Integer stride, items;
    const Integer* places;  // each is an offset and then `flags` guards, as slots.py describes
    Integer place_count, flags;

    // 0 if the bytes are another alternative's. An empty optional's pointer is not used.
    __device__ Address at(Integer item, bool& is_used) const {
        Integer row = place_count == 1 ? item : item / place_count;
        const Integer* place = places + (item - row * place_count) * (1 + flags);
        Address base = rows + row * stride;
        is_used = true;
        for (int i = 1; i <= flags; i++) {
            Integer index = place[i] >> kIndexShift;
            Integer byte = load_bytes(base + (place[i] - (index << kIndexShift)), 1);
            is_used &= index ? byte == index - 1 : byte != 0;
            if (index && byte != index - 1) return 0;
        }
        return base + place[0];
    }
};

// Runs of elements to copy. Without `offsets`, each has `width` elements.
struct Runs {
    Address* sources;
    Integer* counts;   // to copy; the rest of a run's room is zeroed
    Integer* offsets;  // where each starts in the copy, and where the last ends
    Integer items, width, size;

    __device__ Integer start(Integer item) const { return offsets ? offsets[item] : item * width; }

    // The run that holds unit `index`, at `scale` units to an element. It is not before `low`.
    __device__ Integer holder(Integer index, Integer scale, Integer low) const {
        if (!offsets) return index / (width * scale);
        Integer step = low ? 1 : items;
        for (; low + step < items && offsets[low + step] * scale <= index; step *= 2) low += step;
        for (Integer high = low + step < items ? low + step : items; high - low > 1;) {
            Integer middle = (low + high) / 2;
            (offsets[middle] * scale <= index ? low : high) = middle;
        }
        return low;
    }
};

// Prefix sums.

__device__ Integer add(Integer a, Integer b) { return a + b < kLargest ? a + b : kLargest; }

__global__ void sum_chunks(const Integer* values, Integer count, Integer* sums) {
    FOR_EACH(chunk, (count + kChunk - 1) / kChunk) {
        Integer sum = 0, first = chunk * kChunk;
        for (Integer i = first; i < first + kChunk && i < count; i++) sum = add(sum, values[i]);
        sums[chunk] = sum;
    }
}

// Replaces each value by the sum of those before it, and adds the total as one more.
__global__ void scan_chunks(Integer* values, Integer count, const Integer* starts, Status* status) {
    FOR_EACH(chunk, (count + kChunk - 1) / kChunk) {
        Integer sum = starts ? starts[chunk] : 0, i = chunk * kChunk;
        for (Integer stop = i + kChunk; i < stop && i < count; i++) {
            Integer value = values[i];
            values[i] = sum;
            sum = add(sum, value);
        }
        if (i == count) values[count] = status->total = sum;
    }
}

// Users' integers: indices, masks and lengths.

struct Integers {
    Address first;
    Integer stride;
    Field field;

    __device__ bool load(Integer index, Integer& value) const {
        return field.load(first + index * stride, value);
    }
};

__global__ void load_mask(Integers mask, Integer count, Integer* flags) {
    FOR_EACH(i, count) {
        Integer value;
        flags[i] = mask.load(i, value) && value;
    }
}

__global__ void list_chosen(const Integer* offsets, Integer count, Integer* indices) {
    FOR_EACH(i, count) {
        if (offsets[i + 1] > offsets[i]) indices[offsets[i]] = i;
    }
}

__global__ void load_lengths(Integers lengths, Integers capacities, Integer longest, Runs runs,
                             Status* status) {
    FOR_EACH(i, runs.items) {
        Integer length = 0, room = 0;
        bool fits = lengths.load(i, length) && capacities.load(i, room);
        if (!fits || length < 0 || length > longest || room < 0 || room > kLargest) {
            status->refused = 1;
            length = room = 0;
        }
        runs.sources[i] = 1;  // not null
        runs.counts[i] = length;
        runs.offsets[i] = room > length ? room : length;
    }
}

struct Axis {
    Integer extent, stride;
};

// Each index chooses `inner` runs out of `extent` such groups. No indices means all in order.
__global__ void locate_rows(Integers indices, Integer extent, Integer inner, Address first,
                            const Axis* axes, Integer axis_count, Runs runs, Status* status) {
    FOR_EACH(item, runs.items) {
        Integer position = inner == 1 ? item : item / inner, index = position;
        if (indices.first &&
            !(indices.load(position, index) && -extent <= index && index < extent)) {
            atomicMax(&status->refused, Word(runs.items / inner - position));
            runs.sources[item] = 0;
            continue;
        }
        Integer rest = (index < 0 ? index + extent : index) * inner + item - position * inner;
        Address source = first;
        for (Integer axis = axis_count - 1; axis > 0; rest /= axes[axis--].extent) {
            source += rest % axes[axis].extent * axes[axis].stride;
        }
        runs.sources[item] = source + rest * axes[0].stride;
    }
}

// Following pointers.

struct Region {
    Address start, stop;
    Integer is_text, has_capacities, takes_sequences;
    Integer period;  // an element may start at these offsets from any multiple of it
    Integer first_offset, offset_count;
};

struct Sequence {
    Address start;
    Integer bytes;
};

struct Rule {
    Integer extent, is_raw, allows_null, is_text, is_char, word;
    Field capacity;
    const Step* steps;
    Integer step_count;
    const Region* regions;
    Integer region_count;
    const Integer* offsets;
    const Sequence* sequences;
    Integer sequence_count;
};

struct Target {
    Address address;
    Integer count;
    bool is_text;
};

__device__ bool measure_bare(const Rule& rule, const Region& region, Integer size, Target& target) {
    if (region.start == region.stop) return true;
    const Sequence* sequence = entry_at(rule.sequences, rule.sequence_count, target.address);
    if (!sequence) return false;
    Integer into = target.address - sequence->start;
    if (!target.is_text) {
        target.count = sequence->bytes / size;
        return into == 0 && sequence->bytes >= 0 && region.takes_sequences;
    }
    if (into > sequence->bytes || sequence->start + sequence->bytes > region.stop) return false;
    const char* text = reinterpret_cast<const char*>(target.address);
    while (into + target.count < sequence->bytes && text[target.count]) target.count++;
    return true;
}

// It accepts no more than the host's reader does.
__device__ bool follow(const Rule& rule, Address pointer, Integer size, Target& target) {
    target = {load_bytes(pointer, 8), 0, rule.is_text != 0};
    if (!target.address && rule.allows_null) return true;
    if (rule.extent == kCounted) {
        Integer room = kLargest;
        if (!evaluate(rule.steps, rule.step_count, pointer, target.count)) return false;
        if (rule.capacity.size && !rule.capacity.load(pointer, room)) return false;
        if (target.count < 0 || target.count > room) return false;
    }
    if (!target.address) return target.count == 0;

    const Region* region = entry_at(rule.regions, rule.region_count, target.address);
    if (region && target.address > region->stop) region = nullptr;
    if (region && rule.is_raw) target.is_text = region->is_text && size == 1;
    if (rule.extent == kCounted && !target.count) return true;
    if (!region || !size) return false;
    if (rule.extent == kSingle) target.count = 1;
    if (rule.extent == kBare && !measure_bare(rule, *region, size, target)) return false;
    if (rule.extent == kCounted && rule.is_raw && region->has_capacities) {
        const Sequence* room = entry_at(rule.sequences, rule.sequence_count, target.address);
        bool is_known = room && room->start == target.address && room->bytes >= 0;
        if (is_known && target.count > room->bytes / size) return false;
    }
    if (!target.count) return true;
    if (target.count > Integer(region->stop - target.address) / size) return false;
    Integer offset = region->period == 1 ? 0 : (target.address - region->start) % region->period;
    for (Integer i = 0; i < region->offset_count; i++) {
        if (rule.offsets[region->first_offset + i] == offset) return true;
    }
    return false;
}

// Leaves the room of each run in `offsets`, to be summed.
__global__ void measure(Pointers pointers, Rule rule, Runs runs, Status* status) {
    FOR_EACH(item, pointers.items) {
        bool is_used;
        Address pointer = pointers.at(item, is_used);
        Target target{};
        if (is_used && !follow(rule, pointer, runs.size, target)) {
            status->refused = 1;
            target = {};
        }
        Word seen = !target.address ? kNull : target.is_text ? kText : kNotText;
        if (target.count && target.address & (rule.word - 1)) seen |= kMisaligned;
        if (seen & ~status->seen) atomicOr(&status->seen, seen);
        bool is_c_string = rule.extent == kBare && rule.is_char && target.count;
        runs.sources[item] = target.address;
        runs.counts[item] = target.count;
        runs.offsets[item] = target.count + (target.address && (target.is_text || is_c_string));
    }
}

// The work is divided by the copy's units, so that long and short runs cost the same for each byte.
// `lanes` neighbouring threads take turns, for `steps` units each.
template <class Unit>
__device__ void copy_units(const Runs& runs, Unit* copy, Integer units, Integer lanes,
                           Integer steps) {
    Integer scale = runs.size / sizeof(Unit), tile = lanes * steps;
    FOR_EACH(thread, (units + tile - 1) / tile * lanes) {
        Integer index = thread / lanes * tile + thread % lanes;
        Integer last = index + tile < units ? index + tile : units;
        for (Integer item = 0; index < last;) {
            item = runs.holder(index, scale, item);
            Integer start = runs.start(item) * scale, stop = runs.start(item + 1) * scale;
            const Unit* source = reinterpret_cast<const Unit*>(runs.sources[item]);
            Integer filled = !source       ? start
                             : runs.counts ? start + runs.counts[item] * scale
                                           : stop;
            do {
                copy[index] = index < filled ? source[index - start] : Unit{};
                index += lanes;
            } while (index < stop && index < last);
        }
    }
}

__global__ void copy_runs(Runs runs, char* copy, Integer bytes, Integer word, Integer lanes,
                          Integer steps) {
    if (word == 16) copy_units(runs, reinterpret_cast<uint4*>(copy), bytes / 16, lanes, steps);
    if (word == 8) copy_units(runs, reinterpret_cast<Word*>(copy), bytes / 8, lanes, steps);
    if (word == 4) copy_units(runs, reinterpret_cast<unsigned*>(copy), bytes / 4, lanes, steps);
    if (word == 2) copy_units(runs, reinterpret_cast<short*>(copy), bytes / 2, lanes, steps);
    if (word == 1) copy_units(runs, copy, bytes, lanes, steps);
}

// With `sequences`, each run needs an address of its own, and gets an entry there.
__global__ void point_to_runs(Pointers pointers, Runs runs, Address copy, Address empty,
                              Field counter, Field capacity, Integer is_text, Sequence* sequences) {
    FOR_EACH(item, pointers.items) {
        bool is_used;
        Address pointer = pointers.at(item, is_used);
        Integer start = runs.offsets[item], room = runs.offsets[item + 1] - start;
        Address address = sequences && !room ? empty : copy + start * runs.size;
        if (sequences) sequences[item] = {room ? address : 0, runs.counts[item] * runs.size};
        if (!pointer) continue;
        store_bytes(pointer, 8, runs.sources[item] ? address : 0);
        counter.store(pointer, runs.counts[item]);
        capacity.store(pointer, is_text ? runs.counts[item] : room);
    }
}

// Runs that were measured and summed. One launch finds where the first starts, and the next refuses
// any that does not follow on.
__global__ void check_adjacent(Runs runs, Integer checks, Status* status) {
    FOR_EACH(item, runs.items) {
        if (!runs.counts[item]) continue;
        if (!checks && !runs.offsets[item]) status->start = runs.sources[item];
        if (checks && runs.sources[item] != status->start + runs.offsets[item] * runs.size) {
            status->refused = 1;
        }
    }
}

// Structs with an identity: a hash table from each one's address to that of its first copy.

struct Forward {
    Address source, copy;
    Word rank;  // higher for earlier claims; odd if the struct is copied on its own
};

struct Forwards {
    Forward* entries;
    Integer bits, serial;  // which numbers this launch's claims

    __device__ Word rank(Integer claim, bool alone) const {
        return Word(kLargest - serial - claim) * 2 + alone;
    }

    __device__ Forward& operator[](Address source) const {
        Word mask = (Word(1) << bits) - 1;
        for (Word at = source * 0x9E3779B97F4A7C15ull >> (64 - bits);; at = (at + 1) & mask) {
            Address found = entries[at].source;
            if (!found) found = atomicCAS(&entries[at].source, Address(0), source);
            if (!found || found == source) return entries[at];
        }
    }
};

__global__ void rehash(const Forward* old, Integer count, Forwards forwards) {
    FOR_EACH(i, count) {
        if (!old[i].source) continue;
        Forward& entry = forwards[old[i].source];
        entry.copy = old[i].copy;
        entry.rank = old[i].rank;
    }
}

// For the structs at `offsets` in elements that were copied. One launch claims, the next settles.
// A struct that was copied on its own before would now be in two places.
__global__ void enter_copies(Forwards forwards, Runs runs, Address copy, Integer elements,
                             const Integer* offsets, Integer offset_count, Integer settles,
                             Integer only_once, Status* status) {
    FOR_EACH(claim, elements * offset_count) {
        Integer element = claim / offset_count, offset = offsets[claim % offset_count];
        Integer item = runs.holder(element, 1, 0);
        Address source = runs.sources[item] + (element - runs.start(item)) * runs.size;
        Forward& entry = forwards[source + offset];
        if (!settles) {
            atomicMax(&entry.rank, forwards.rank(claim, false));
        } else if (entry.rank == forwards.rank(claim, false)) {
            entry.copy = copy + element * runs.size + offset;
        } else if (only_once || entry.rank % 2) {
            status->refused = 1;
        }
    }
}

// For pointers to single structs. Once it is settled, only the first to each new one has a run.
__global__ void claim_singles(Forwards forwards, Runs runs, Integer settles) {
    FOR_EACH(item, runs.items) {
        if (!runs.sources[item]) continue;
        Forward& entry = forwards[runs.sources[item]];
        if (settles) {
            runs.counts[item] = runs.offsets[item] = entry.rank == forwards.rank(item, true);
        } else {
            atomicMax(&entry.rank, forwards.rank(item, true));
        }
    }
}

__global__ void place_singles(Forwards forwards, Runs runs, Address copy) {
    FOR_EACH(item, runs.items) {
        if (runs.counts[item])
            forwards[runs.sources[item]].copy = copy + runs.start(item) * runs.size;
    }
}

__global__ void point_to_singles(Pointers pointers, Runs runs, Forwards forwards) {
    FOR_EACH(item, pointers.items) {
        bool is_used;
        Address source = runs.sources[item], pointer = pointers.at(item, is_used);
        if (pointer) store_bytes(pointer, 8, source ? forwards[source].copy : 0);
    }
}

// Copies of whole regions.

struct Shift {
    Address start, stop;
    Integer distance;
};

__global__ void shift_pointers(Pointers pointers, const Shift* shifts, Integer shift_count,
                               Integer allows_others, Status* status) {
    FOR_EACH(item, pointers.items) {
        bool is_used;
        Address pointer = pointers.at(item, is_used),
                address = pointer ? load_bytes(pointer, 8) : 0;
        if (!address) continue;
        const Shift* shift = entry_at(shifts, shift_count, address);
        if (shift && address <= shift->stop) {
            store_bytes(pointer, 8, address + shift->distance);
        } else if (!allows_others) {
            status->refused = 1;
        }
    }
}
