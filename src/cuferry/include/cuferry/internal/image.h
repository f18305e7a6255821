// The bytes of an upload, of which threads can produce any range.
//
// The structure comes first: every element that has a link or a virtual table. The leaves follow,
// so a download can check the first before it fetches the second.
#pragma once

#include "pipeline.h"
#include "sharing.h"

namespace cf::internal {

// One of a class's pointers to its virtual tables.
struct TablePointer {
    const Type* type;
    size_t offset;
    std::uintptr_t device, host;
};

// What a download needs to know of an upload.
struct Layout {
    struct Region {
        size_t start, stop;
        const Type* type;
    };
    size_t structure_bytes = 0, bytes = 0;
    size_t root = 0, count = 0;
    bool shares = false;    // some bytes are reached twice
    Table<Region> regions;  // of the structure, in order
    Table<Region> arrays;   // of twins, if anything is shared
    Table<TablePointer> tables;

    bool exceeds_cache() const { return bytes > size_t(cuferry::kLongestLone); }
};

class Image {
public:
    Layout& layout;
    std::uintptr_t base = 0;  // the device's address, which `fill` needs

    CUFERRY_SELDOM Image(const Link& root, const char* slot, const Features& features,
                         Layout& result)
        : layout(result), walk_(root, slot, features), blocks_(walk_.blocks) {
        if (features.pointers) Sharing::find(walk_, features);
        layout.shares = walk_.shares;
        place_structure();
        place_leaves();
        layout.root = blocks_[0].role == Block::none ? 0 : offset_of(0);
        layout.count = root.container->view(slot).count;
    }

    const Table<Node>& nodes() const { return walk_.nodes; }

    // The long leaves of data that is mostly such.
    CUFERRY_SELDOM void list_verbatim(Table<cuferry::Verbatim>& found) const {
        for (size_t i = 0; blocks_.size() <= share_size && i < blocks_.size(); i++) {
            if (leaf_bytes(blocks_[i]) <= size_t(cuferry::kLongestInlined)) continue;
            std::int64_t start = offset_of(i);
            found.push_back({start, start + std::int64_t(blocks_[i].bytes), blocks_[i].host});
        }
    }

    static bool fill(void* image, std::int64_t start, std::int64_t stop, char* out) {
        const Image& self = *static_cast<Image*>(image);
        auto part = [&](size_t from, size_t to) {
            from = std::max<size_t>(from, start), to = std::min<size_t>(to, stop);
            return from < to ? Window{from, to, out + (from - start)} : Window{};
        };
        const Layout& layout = self.layout;
        if (Window some = part(0, layout.structure_bytes); some.out) self.fill_structure(some);
        if (Window some = part(layout.structure_bytes, self.grouped_); some.out)
            self.fill_leaves(some);
        if (Window some = part(self.grouped_, layout.bytes); some.out) self.fill_groups(some);
        return true;
    }

    // For memory that the host can write.
    void fill_all(char* out) {
        constexpr size_t piece = 512 << 10;
        in_parallel(round_up(layout.bytes, piece) / piece, [&](size_t i) {
            fill(this, i * piece, std::min(layout.bytes, (i + 1) * piece), out + i * piece);
        });
    }

private:
    // Writes are cut to the range that was asked for.
    struct Window {
        size_t start, stop;
        char* out;

        [[gnu::noinline]] void put(size_t at, const void* bytes, size_t size) const {
            size_t from = std::max(at, start), to = std::min(at + size, stop);
            if (from >= to) return;
            std::memcpy(out + (from - start), static_cast<const char*>(bytes) + (from - at),
                        to - from);
        }
        void put_word(size_t at, size_t word) const {
            if (at >= start && at + sizeof word <= stop) return store(out + (at - start), word);
            put(at, &word, sizeof word);
        }
        [[gnu::noinline]] void clear(size_t from, size_t to) const {
            from = std::max(from, start), to = std::min(to, stop);
            if (from < to) std::memset(out + (from - start), 0, to - from);
        }
    };

    static bool is_stored_leaf(const Block& block) {
        return block.role == Block::stored && !block.node;
    }
    static size_t leaf_bytes(const Block& block) { return is_stored_leaf(block) ? block.bytes : 0; }
    static size_t end_of(const Node& node) {
        return node.device + node.count * node.type->size.device;
    }

    [[gnu::noinline]] void place_structure() {
        size_t end = 0;
        for (Node& node : walk_.nodes) {
            if (blocks_[node.block].role != Block::stored) continue;
            node.device = round_up(end, node.type->alignment.device);
            auto& regions = layout.regions;
            if (regions.empty() || regions.back().type != node.type) {
                regions.push_back({node.device, 0, node.type});
            }
            end = regions.back().stop = end_of(node);
            placed_.push_back(&node);
            if (walk_.shares && node.count > 1 && !node.type->is_same) {
                layout.arrays.push_back({node.device, end, node.type});
            }
        }
        layout.structure_bytes = round_up(end, 256);
    }

    // A share does not start at an empty block, which may mark the end of the one before it.
    size_t share_start(size_t share) const {
        size_t at = std::min(share * share_size, blocks_.size());
        size_t limit = share ? std::min(at + share_size / 2, blocks_.size()) : 0;
        while (at < limit && !leaf_bytes(blocks_[at])) at++;
        return at;
    }

    // Each share is measured from zero, and then placed from where those before it end.
    [[gnu::noinline]] void place_leaves() {
        struct Share {
            size_t start, size, alignment;
        };
        Table<Share> shares(shares_of(blocks_.size()));
        size_t end = 0;
        for (bool places : {false, true}) {
            in_parallel(shares.size(), [&](size_t index) {
                size_t at = shares[index].start, widest = 1;
                for (size_t i = share_start(index), stop = share_start(index + 1); i < stop; i++) {
                    Block& block = blocks_[i];
                    if (is_stored_leaf(block)) {
                        size_t alignment = size_t(1) << block.alignment_bits;
                        at += ((block.keeps_phase ? size_t(block.host) : 0) - at) & (alignment - 1);
                        widest = std::max(widest, alignment);
                    }
                    if (places) block.device = at;
                    at += leaf_bytes(block);
                }
                if (!places) shares[index] = {0, at, widest};
            });
            if (places) break;
            for (Share& share : shares) {
                share.start = round_up(end, share.alignment);
                end = share.start + share.size;
            }
        }
        grouped_ = end += layout.structure_bytes;
        for (Group& group : walk_.groups) {
            group.device = round_up(end, walk_.ragged[group.ragged].alignment);
            end = group.device + group.bytes;
        }
        layout.bytes = end;
    }

    [[gnu::noinline]] size_t offset_of(size_t index) const {
        size_t offset = 0;
        const Block* block = &blocks_[index];
        for (; block->role == Block::alias; block = &blocks_[block->owner]) offset += block->offset;
        if (block->node) return offset + walk_.nodes[block->node - 1].device;
        return offset + layout.structure_bytes + block->device;
    }

    [[gnu::noinline]] void fill_leaves(const Window& window) const {
        constexpr int ahead = 8;  // blocks, whose first lines are fetched early
        size_t origin = layout.structure_bytes, done = window.start;
        const Block* block = partition_point(blocks_.begin(), blocks_.end(), [&](auto& each) {
            return origin + each.device + leaf_bytes(each) <= window.start;
        });
        for (; block < blocks_.end() && origin + block->device < window.stop; block++) {
            if (blocks_.end() - block > ahead)
                cuferry::prefetch_bytes(block[ahead].host, leaf_bytes(block[ahead]));
            if (!is_stored_leaf(*block)) continue;
            if (done < origin + block->device) window.clear(done, origin + block->device);
            window.put(origin + block->device, block->host, block->bytes);
            done = origin + block->device + block->bytes;
        }
        window.clear(done, window.stop);
    }

    [[gnu::noinline]] void fill_groups(const Window window) const {
        const Table<Group>& groups = walk_.groups;
        const Group* group = partition_point(groups.begin(), groups.end(), [&](const Group& each) {
            return each.device + each.bytes <= window.start;
        });
        View buffer[Ragged::rows_at_once];
        size_t done = window.start;
        bool is_uncached = layout.exceeds_cache();
        for (; group < groups.end() && group->device < window.stop; group++) {
            const Ragged& of = walk_.ragged[group->ragged];
            if (done < group->device) window.clear(done, group->device);
            done = group->device + group->bytes;
            Column row = of.on_host(group->rows, group->count, buffer);
            size_t size = of.size, zero = of.link->is_string;
            size_t at = group->device - window.start, room = window.stop - window.start;
            for (size_t i = 0, count = group->count; i < count; i++, row.next()) {
                if (is_uncached) row.prefetch(i, count, size);
                if (!row.data()) continue;
                size_t bytes = (row.count() + zero) * size;
                if (at < room && bytes <= room - at) {
                    std::memcpy(window.out + at, row.data(), bytes);
                } else {
                    window.put(window.start + at, row.data(), bytes);
                }
                at += bytes;
            }
        }
        window.clear(done, window.stop);
    }

    // The pointers and sizes of one group, whose first row lies at `at`.
    [[gnu::noinline]] void write_group(const Group& group, size_t at, const Window& window) const {
        const Ragged& of = walk_.ragged[group.ragged];
        View buffer[Ragged::rows_at_once];
        Column row = of.on_host(group.rows, group.count, buffer);
        size_t size = of.size, zero = of.link->is_string, address = base + group.device;
        size_t stride = of.stride.device;
        bool has_size = of.link->container;
        bool is_inside = at >= window.start && at + group.count * stride <= window.stop;
        char* out = window.out + (at + of.link->offset.device - window.start);
        for (size_t left = group.count; left; left--, row.next(), out += stride) {
            size_t count = row.count(), pointer = row.data() ? address : 0;
            if (pointer) address += (count + zero) * size;
            if (!is_inside) {
                size_t words[] = {pointer, count};
                window.put(window.start + (out - window.out), words, sizeof(size_t) << has_size);
                continue;
            }
            store(out, pointer);
            if (has_size) store(out + sizeof pointer, count);
        }
    }

    [[gnu::noinline]] void fill_structure(const Window& window) const {
        size_t done = window.start;
        auto node = partition_point(placed_.begin(), placed_.end(),
                                    [&](auto* each) { return end_of(*each) <= window.start; });
        for (; node < placed_.end() && (*node)->device < window.stop; node++) {
            if (done < (*node)->device) window.clear(done, (*node)->device);
            write(**node, (*node)->device, window);
            done = end_of(**node);
        }
        window.clear(done, window.stop);
    }

    [[gnu::noinline]] void write(const Node& node, size_t start, const Window& window) const {
        const Type& type = *node.type;
        size_t size = type.size.device, stop = start + node.count * size;
        if (stop <= window.start || start >= window.stop) return;
        if (type.is_same) {
            window.put(start, node.host, stop - start);
        } else {
            window.clear(start, stop);
        }
        size_t index = start < window.start ? (window.start - start) / size : 0;
        for (size_t k = 0; node.is_grouped && k < type.links.size(); k++) {
            constexpr size_t rows = Ragged::rows_at_once;
            const Group* groups = &walk_.groups[node.children + k * node.groups_of_link()];
            for (size_t i = index / rows; start + i * rows * size < std::min(stop, window.stop);
                 i++) {
                write_group(groups[i], start + i * rows * size, window);
            }
        }
        if (node.is_grouped && (type.is_same || type.values.empty())) return;
        size_t block = node.children + index * type.links.size();
        for (size_t at = start + index * size; at < std::min(stop, window.stop); at += size) {
            const char* element = node.host + index++ * type.size.host;
            for (size_t i = 0; !type.is_same && i < type.values.size(); i++) {
                auto& value = type.values[i];
                window.put(at + value.offset.device, element + value.offset.host, value.size);
            }
            if (node.is_grouped) continue;
            for (const Type::Class& each : type.classes) {
                for (const TablePointer& table : layout.tables) {
                    if (table.type != each.type) continue;
                    window.put_word(at + each.offset.device + table.offset, table.device);
                }
            }
            for (const Link& link : type.links) {
                write(link, block++, element + link.offset.host, at + link.offset.device, window);
            }
        }
    }

    void write(const Link& link, size_t index, const char* slot, size_t at,
               const Window& window) const {
        const Block& block = blocks_[index];
        if (link.kind == Link::opaque) return window.put(at, slot, link.target().size.host);
        if (link.kind == Link::address) return window.put_word(at, size_t(pointer_at(link, slot)));
        if (link.kind == Link::optional) {
            if (block.role == Block::none) return;
            if (block.node) {
                write(walk_.nodes[block.node - 1], at, window);
            } else {
                window.put(at, block.host, block.bytes);
            }
            return window.put(at + link.target().size.device, "\1", 1);
        }
        size_t address = block.role == Block::none ? 0 : base + offset_of(index);
        if (link.kind == Link::one && address && link.target().identify) {
            char* pointer = pointer_at(link, slot);
            address += pointer - link.target().identify(pointer).start;
        }
        window.put_word(at, address);
        if (!link.is_pointer()) window.put_word(at + sizeof at, link.container->view(slot).count);
    }

    Walk walk_;
    Table<Block>& blocks_;
    Table<const Node*> placed_;
    size_t grouped_ = 0;  // where the groups start, after the other leaves
};

}  // namespace cf::internal
