// Finds everything that the host's data leads to, with a work list in place of recursion.
#pragma once

#include "lookup.h"
#include "parallel.h"
#include "rows.h"

namespace cf::internal {

// What one link of one element leads to.
struct Block {
    enum Role : unsigned char {
        none,    // a null pointer, or no pointer at all
        stored,  // it has bytes of its own on the device
        alias,   // it lies within another block
        inside,  // an optional's value, which lies in its parent
    };
    union {
        const char* host;
        size_t offset;  // of an alias, in its owner on the device
    };
    union {
        size_t bytes;  // on the host
        size_t owner;  // of an alias
    };
    union {
        const Type* type;  // until it is placed
        size_t device;     // then a leaf's offset among the leaves, which never falls
    };
    std::uint32_t node;  // its index plus one, or zero for a leaf
    Role role;
    unsigned char alignment_bits;
    bool is_anchored;  // it must follow the element before it in its container
    bool keeps_phase;  // its address is kept modulo the alignment, for those that lie within it

    void make_alias(size_t of, size_t at) { role = alias, owner = of, offset = at; }
};

// A block whose elements have links or virtual tables.
struct Node {
    Trail trail;
    const Type* type;
    const char* host;
    size_t count, block;
    size_t scope;         // of the link that led here
    size_t children = 0;  // the block for the first link of the first element, or the first group
    size_t device = 0;
    bool is_grouped = false;
    bool is_deferred = false;  // other nodes have visited its elements, so it has no children

    size_t groups_of_link() const { return (count - 1) / Ragged::rows_at_once + 1; }
};

class Walk {
public:
    Table<Block> blocks;  // the root is the first
    Table<Node> nodes;
    Table<Group> groups;  // of each grouped node, one link after another
    Table<Ragged> ragged;
    bool shares = false;  // some bytes are reached twice

    CUFERRY_SELDOM Walk(const Link& root, const char* slot, const Features& features)
        : general_(features.general), remembers_(features.pointers) {
        scopes_.push_back({});
        Trail trail{nowhere, 0, &root};
        blocks.grow(1);
        try {
            if (View view = root.container->view(slot); view.data) {
                require_memory(view, root.target().size.host);
            }
            blocks[0] = measure(root, slot, scopes_[0]);
            adopt(0, trail, slot, 0);
        } catch (const error& cause) {
            fail_at(nodes, trail, cause.what());
        }
        finish();
    }

    // Adds `count` elements that are reached by `trail`.
    CUFERRY_SELDOM void add_run(Trail trail, size_t scope, const Type& type, size_t host,
                                size_t count) {
        size_t block = blocks.grow(1);
        blocks[block] = block_of(type, {reinterpret_cast<char*>(host), count});
        add_node(block, trail, scope);
    }

    // Has `finish` give children to a node that was deferred.
    void resume(size_t node) { nodes[node].is_deferred = false, resumed_.push_back(node); }

    bool is_finished() const { return visited_ == nodes.size() && resumed_.empty(); }

    [[gnu::noinline]] void finish() {
        while (!is_finished()) visit(resumed_.empty() ? visited_++ : resumed_.pop_back());
    }

    // Gives each leaf a block, so that it can be shared.
    CUFERRY_SELDOM void ungroup() {
        makes_groups_ = false;
        for (size_t i = 0; !groups.empty() && i < nodes.size(); i++) {
            if (nodes[i].is_grouped) nodes[i].is_grouped = false, resume(i);
        }
        groups.truncate(0);
        finish();
    }

private:
    friend const General* general_steps();

    static Block block_of(const Type& type, View view, Block::Role role = Block::stored) {
        auto bits = static_cast<unsigned char>(__builtin_ctzl(type.alignment.device));
        role = view.data ? role : Block::none;
        return {{view.data}, {view.count * type.size.host}, {&type}, 0, role, bits, false, false};
    }

    [[gnu::noinline]] Block measure(const Link& link, const char* slot, const Scope& scope) {
        const Type& target = link.target();
        if (link.kind == Link::counted)
            return block_of(target, host_elements(0, link, slot, scope));
        if (link.kind == Link::sequence) {
            View view = link.container->view(slot);
            view.count += link.is_string;
            return block_of(target, view.count ? view : View{});
        }
        if (link.kind == Link::optional) {
            return block_of(target, link.container->view(slot), Block::inside);
        }
        return link.is_pointer() ? (this->*general_->measure_object)(link, slot)
                                 : block_of(target, {});
    }

    Block measure_object(const Link& link, const char* slot) {
        const Type& target = link.target();
        char* pointer = pointer_at(link, slot);
        if (!pointer) return block_of(target, {});
        if (link.kind == Link::text)
            return block_of(target, {pointer, texts_.length(pointer, nowhere) + 1});
        Object object = whole_object(target, pointer);
        if (!object.type) {
            Name name(*target.identify(pointer).id);
            fail("leads to a `%s`, which has no description. Give `cuferry generate` --type '%s'",
                 name.text, name.text);
        }
        return block_of(*object.type, {object.start, 1});
    }

    // False if it meets anything unusual, or long leaves, which the pipeline takes better as
    // blocks.
    [[gnu::noinline]] bool add_groups(size_t index) {
        const Node& node = nodes[index];
        size_t described = ragged.size();
        if (!makes_groups_ || !Ragged::describe(*node.type, ragged)) return false;
        size_t links = node.type->links.size(), first = groups.grow(links * node.groups_of_link());
        Atomic<size_t> bytes{0}, failures{0};
        in_parallel(shares_of(node.count), [&](size_t share) {
            size_t start = share * share_size, stop = std::min(start + share_size, node.count),
                   total = 0;
            Readable readable;
            for (size_t k = 0; k < links; k++) {
                Group* group =
                    &groups[first + k * node.groups_of_link() + start / Ragged::rows_at_once];
                for (size_t row = start; row < stop; row += (group++)->count) {
                    *group = {node.host + row * node.type->size.host,
                              std::min(stop - row, Ragged::rows_at_once), described + k};
                    if (!group->measure(ragged[described + k], readable)) return void(failures++);
                    total += group->bytes;
                }
            }
            bytes += total;
        });
        if (failures || bytes / node.count >= 1 << 16) return groups.truncate(first), false;
        nodes[index].children = first;
        return nodes[index].is_grouped = true;
    }

    [[gnu::noinline]] void visit(size_t index) {
        size_t count = nodes[index].count;
        if (nodes[index].is_deferred || (count >= Ragged::fewest_rows && add_groups(index))) return;
        const Table<Link>& links = nodes[index].type->links;
        nodes[index].children = blocks.grow(count * links.size());
        in_parallel(links.empty() ? 0 : shares_of(count), [&](size_t share) {
            visit(index, share * share_size, std::min((share + 1) * share_size, count), false);
        });
        for (const Link& link : links) {
            bool is_gathered = link.kind == Link::scattered || link.kind == Link::bits;
            if (is_gathered || !link.target().is_leaf()) return visit(index, 0, count, true);
        }
    }

    // Threads measure the links of some elements, and then one thread adopts them.
    [[gnu::noinline]] void visit(size_t index, size_t start, size_t stop, bool adopts) {
        const Node node = nodes[index];
        const Table<Link>& links = node.type->links;
        Trail trail{index, start, nullptr};
        try {
            size_t block = node.children + start * links.size();
            for (; trail.element != stop; trail.element++) {
                const char* element = node.host + trail.element * node.type->size.host;
                for (const Link& link : links) {
                    trail.link = &link;
                    const char* slot = element + link.offset.host;
                    Scope scope;
                    bool keeps = adopts && blocks[block].type->inherits_scope;
                    if (keeps || (!adopts && link.length)) {
                        scope = scope_of(link, element, Side::host, scopes_[node.scope],
                                         node.trail.index(trail.element));
                    }
                    if (keeps) scopes_.push_back(scope);
                    if (adopts) {
                        adopt(block++, trail, slot, keeps ? scopes_.size() - 1 : 0);
                    } else {
                        blocks[block++] = measure(link, slot, scope);
                    }
                }
            }
        } catch (const error& cause) {
            fail_at(nodes, trail, cause.what());
        }
    }

    static bool needs_node(const Block& block) {
        return block.role != Block::none && block.bytes && !block.type->is_leaf();
    }

    [[gnu::noinline]] void adopt(size_t index, const Trail& trail, const char* slot, size_t scope) {
        if (general_) return (this->*general_->adopt_once)(index, trail, slot, scope);
        if (needs_node(blocks[index])) add_node(index, trail, scope);
    }

    // The same, unless its elements have been met.
    void adopt_once(size_t index, const Trail& trail, const char* slot, size_t scope) {
        if (trail.link->kind == Link::scattered) return gather(index, trail, slot, scope);
        if (trail.link->kind == Link::bits) return gather_bits(index, *trail.link, slot);
        Block& block = blocks[index];
        if (!needs_node(block)) return;
        if (remembers_ && block.role == Block::stored) {
            // Most pointers among the elements of an array stay within it.
            if (!nodes.empty() && (lies_in(block, 0) || lies_in(block, trail.parent))) return;
            size_t& known = seen_(block.type, block.host);
            if (known && lies_in(block, known - 1)) return;
            known = nodes.size() + 1;
        }
        add_node(index, trail, scope);
        if (trail.link->kind == Link::counted && nodes.back().count >= Covered::shortest) defer();
    }

    // If the latest node overlaps others, only the elements that they lack are visited.
    CUFERRY_SELDOM void defer() {
        const Node node = nodes.back();
        size_t size = node.type->size.host, start = size_t(node.host),
               stop = start + node.count * size;
        for (const Keyed& gap : covered_.add(node.type, start % size, 0, {start, stop})) {
            if (gap.item - gap.key == stop - start) return;
            Trail trail = node.trail;
            trail.first += (gap.key - start) / size;
            add_run(trail, node.scope, *node.type, gap.key, (gap.item - gap.key) / size);
        }
        nodes[blocks[node.block].node - 1].is_deferred = true;
    }

    [[gnu::noinline]] bool lies_in(Block& block, size_t index) {
        const Node& node = nodes[index];
        size_t size = node.type->size.host, offset = size_t(block.host) - size_t(node.host);
        bool fits = offset < node.count * size && block.bytes <= node.count * size - offset;
        if (node.type != block.type || !fits || offset % size) return false;
        if (blocks[node.block].role == Block::inside) return false;
        block.make_alias(node.block, offset / size * node.type->size.device);
        return shares = true;
    }

    [[gnu::noinline]] void add_node(size_t index, const Trail& trail, size_t scope) {
        if (nodes.size() == UINT32_MAX) fail("is past the limit of %u linked objects", UINT32_MAX);
        Block& block = blocks[index];
        size_t count = block.bytes / block.type->size.host;
        nodes.push_back({trail, block.type, block.host, count, index, scope});
        block.node = std::uint32_t(nodes.size());
    }

    // Each element is a node, so that pointers to it are kept, and they are placed in a row.
    [[gnu::cold]] void gather(size_t index, Trail trail, const char* slot, size_t scope) {
        const Type& type = *blocks[index].type;
        size_t& first = seen_(trail.link->container, slot);
        if (first) return blocks[index].make_alias(first, 0);
        Table<char*> elements;
        trail.link->container->list(slot, elements);
        if (elements.empty()) return;
        size_t block = first = blocks.grow(elements.size());
        blocks[index].make_alias(block, 0);
        for (char* element : elements) {
            blocks[block] = block_of(type, {element, 1});
            blocks[block].is_anchored = true;
            add_node(block++, trail, scope);
            if (remembers_) seen_(&type, element) = nodes.size();
            trail.first++;
        }
    }

    [[gnu::cold]] void gather_bits(size_t index, const Link& link, const char* slot) {
        size_t count = link.container->view(slot).count;
        if (!count) return;
        blocks[index] =
            block_of(link.target(), {link.container->copy_bits(slot, gathered_), count});
    }

    const General* general_;
    bool remembers_;  // anything may be reached twice
    bool makes_groups_ = true;
    size_t visited_ = 0;
    Table<size_t> resumed_;
    Seen seen_;
    Covered covered_;
    Texts texts_;
    Table<Scope> scopes_;
    Keeper gathered_;
};

}  // namespace cf::internal
