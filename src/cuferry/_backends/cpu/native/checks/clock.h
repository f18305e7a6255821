// A vector clock with billions of possible entries, of which copies share all that they can.
#pragma once

#include <memory>

#include "../base/basics.h"

namespace cuferry::cpu {

// It is an immutable Patricia tree, so joining two clocks costs only as much as they differ.
class Clock {
public:
    explicit operator bool() const { return bool(root_); }
    bool operator==(const Clock& other) const { return root_ == other.root_; }

    // Zero if there is no entry.
    Word at(Word key) const {
        const Node* node = root_.get();
        while (node && node->bit) node = node->sides[(key & node->bit) != 0].get();
        return node && node->key == key ? node->time : 0;
    }

    void join(const Clock& other) { root_ = join(root_, other.root_); }

    void raise(Word key, Word time) {
        if (time > at(key)) root_ = join(root_, std::make_shared<const Node>(Node{key, 0, time}));
    }

private:
    struct Node;
    using Tree = std::shared_ptr<const Node>;

    // A leaf has no `bit`. The keys under a branch agree with `key` above that bit.
    struct Node {
        Word key, bit, time;
        Tree sides[2];

        bool covers(Word other) const { return (key ^ other) <= (bit ? 2 * bit - 1 : 0); }
    };

    static Tree branch(Word key, Word bit, Tree zero, Tree one) {
        return std::make_shared<const Node>(Node{key, bit, 0, {std::move(zero), std::move(one)}});
    }

    static Tree join(const Tree& a, const Tree& b) {
        if (!a || a == b) return b;
        if (!b) return a;
        if (a->bit < b->bit) return join(b, a);
        if (!a->covers(b->key)) {
            Word bit = Word(1) << highest(a->key ^ b->key);
            return a->key & bit ? branch(a->key, bit, b, a) : branch(a->key, bit, a, b);
        }
        if (!a->bit) return a->time >= b->time ? a : b;
        Tree sides[2] = {a->sides[0], a->sides[1]};
        if (a->bit == b->bit) {
            for (int side : {0, 1}) sides[side] = join(sides[side], b->sides[side]);
            if (sides[0] == b->sides[0] && sides[1] == b->sides[1]) return b;
        } else {
            Tree& side = sides[(b->key & a->bit) != 0];
            side = join(side, b);
        }
        if (sides[0] == a->sides[0] && sides[1] == a->sides[1]) return a;
        return branch(a->key, a->bit, std::move(sides[0]), std::move(sides[1]));
    }

    Tree root_;
};

}  // namespace cuferry::cpu
