// Finds everything that the host's data leads to, with a work list in place of recursion.
#pragma once

#include "host_data.h"
#include "scratch.h"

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
    const Type* type;
    const char* host;
    size_t count, block;
    Trail trail;
    size_t scope;         // of the link that led here
    size_t children = 0;  // the block for the first link of the first element
    size_t device = 0;
};

class Walk {
public:
    Table<Block> blocks;  // the root is the first
    Table<Node> nodes;
    bool shares = false;  // some bytes are reached twice

    // `has_pointers` says whether anything may be reached twice.
    Walk(const Link& root, const char* slot, bool has_pointers) : remembers_(has_pointers) {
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

    // Adds `count` elements that are reached as `like` is.
    void add_run(Node like, const char* host, size_t count) {
        size_t block = blocks.grow(1);
        blocks[block] = block_of(*like.type, {const_cast<char*>(host), count});
        add_node(block, like.trail, like.scope);
    }

    void finish() {
        while (visited_ < nodes.size()) visit(visited_++);
    }

private:
    static Block block_of(const Type& type, View view, Block::Role role = Block::stored) {
        auto bits = static_cast<unsigned char>(__builtin_ctzl(type.alignment.device));
        role = view.data ? role : Block::none;
        return {{view.data}, {view.count * type.size.host}, {&type}, 0, role, bits, false, false};
    }

    static Block measure(const Link& link, const char* slot, const Scope& scope) {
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
        char* pointer = link.is_pointer() ? pointer_at(link, slot) : nullptr;
        if (!pointer) return block_of(target, {});
        if (link.kind == Link::text) return block_of(target, {pointer, std::strlen(pointer) + 1});
        Object object = whole_object(target, pointer);
        if (!object.type) {
            std::string name = name_of(*target.identify(pointer).id);
            fail("leads to a `%s`, which has no description. Give `cuferry generate` --type '%s'",
                 name.c_str(), name.c_str());
        }
        return block_of(*object.type, {object.start, 1});
    }

    bool measure_ragged(const Node& node, const Ragged* links, size_t start, size_t stop) const {
        size_t count = node.type->links.size(), size = node.type->size.host;
        for (size_t k = 0; k < count; k++) {
            const Ragged link = links[k];
            Block block = block_of(*link.target, {}), *out = &blocks[node.children + k];
            for (size_t i = start; i < stop; i++) {
                const char* element = node.host + i * size;
                block.host = load<char*>(element + link.pointer);
                block.bytes = link.bytes_in(element);
                block.role = block.host ? Block::stored : Block::none;
                if (block.bytes >= Ragged::longest || (block.bytes && !block.host)) return false;
                out[i * count] = block;
            }
        }
        return true;
    }

    [[gnu::noinline]] void visit(size_t index) {
        const Node node = nodes[index];
        const Table<Link>& links = node.type->links;
        size_t first = nodes[index].children = blocks.grow(node.count * links.size());
        bool leads_on = false;
        for (const Link& link : links) {
            bool is_gathered = link.kind == Link::scattered || link.kind == Link::bits;
            leads_on |= is_gathered || !link.target().is_leaf();
        }
        // `use` takes each link of some elements, with its block, its slot and its scope.
        auto for_links = [&](size_t start, size_t stop, auto use) {
            Trail trail{index, start, nullptr};
            try {
                for (size_t block = first + start * links.size(); trail.element != stop;) {
                    const char* element = node.host + trail.element * node.type->size.host;
                    for (const Link& link : links) {
                        trail.link = &link;
                        use(block++, trail, element);
                    }
                    trail.element++;
                }
            } catch (const error& cause) {
                fail_at(nodes, trail, cause.what());
            }
        };
        auto scope_at = [&](const Trail& trail, const char* element) {
            size_t position = node.trail.index(trail.element);
            return scope_of(*trail.link, element, Side::host, scopes_[node.scope], position);
        };
        Ragged ragged[Ragged::most_links];
        bool is_ragged = node.count > 1 && Ragged::describe(*node.type, ragged);
        in_parallel(links.empty() ? 0 : shares_of(node.count), [&](size_t share) {
            size_t start = share * share_size, stop = std::min(start + share_size, node.count);
            if (is_ragged && measure_ragged(nodes[index], ragged, start, stop)) return;
            for_links(start, stop, [&](size_t block, const Trail& trail, const char* element) {
                const Link& link = *trail.link;
                blocks[block] = measure(link, element + link.offset.host, scope_at(trail, element));
            });
        });
        if (!leads_on) return;
        for_links(0, node.count, [&](size_t block, const Trail& trail, const char* element) {
            bool inherits = blocks[block].type->inherits_scope;
            if (inherits) scopes_.push_back(scope_at(trail, element));
            adopt(block, trail, element + trail.link->offset.host,
                  inherits ? scopes_.size() - 1 : 0);
        });
    }

    // Makes a node of a block that needs one, unless its elements have been met.
    [[gnu::noinline]] void adopt(size_t index, const Trail& trail, const char* slot, size_t scope) {
        if (trail.link->kind == Link::scattered) return gather(index, trail, slot, scope);
        if (trail.link->kind == Link::bits) return gather_bits(index, *trail.link, slot);
        Block& block = blocks[index];
        if (block.role == Block::none || !block.bytes || block.type->is_leaf()) return;
        if (remembers_ && block.role == Block::stored) {
            // Most pointers among the elements of an array stay within it.
            if (!nodes.empty() && (lies_in(block, 0) || lies_in(block, trail.parent))) return;
            size_t& known = seen_(block.type, block.host);
            if (known && lies_in(block, known - 1)) return;
            known = nodes.size() + 1;
        }
        add_node(index, trail, scope);
    }

    bool lies_in(Block& block, size_t index) {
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
        nodes.push_back({block.type, block.host, count, index, trail, scope});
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
        gathered_.push_back(link.container->copy_bits(slot));
        char* bytes = static_cast<char*>(gathered_.back().get());
        blocks[index] = block_of(link.target(), {bytes, count});
    }

    bool remembers_;
    size_t visited_ = 0;
    Seen seen_;
    Table<Scope> scopes_;
    std::vector<Owner> gathered_;
};

}  // namespace cf::internal
