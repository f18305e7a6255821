#include <list>

#include "testing.h"

CASE(nested_containers_of_numbers_need_no_description) {
    std::vector<std::vector<std::string>> words{
        {"a", "a string too long to lie in its object"}, {}, {""}};
    auto there = cf::upload(words, chosen);
    static_assert(std::is_same_v<decltype(there.data()), cf::span<cf::span<char>>*>);
    launch([w = there.data()] __device__ { w[0][0][0] = w[0][1].back() + w[2][0].data()[0]; });
    decltype(words) other;
    there.download(other);
    words[0][0] = "t";
    EXPECT(other == words && there.download()[0] == words[0]);

    std::list<double> numbers{1, 2, 3};
    auto flat = cf::upload(numbers, chosen);
    launch([n = flat.data()] __device__ { n[0] = n[2]; });
    flat.download(numbers);
    EXPECT(numbers == std::list<double>{3, 2, 3});
}

CASE(many_vectors_are_resized_to_what_the_device_has) {
    std::vector<std::vector<int>> rows(9000), other(9000, {1, 2});
    for (int i = 0; i < 9000; i++) rows[i].assign(i % 90, i);
    auto there = cf::upload(rows, chosen);
    there.download(other);
    EXPECT(other == rows);
    launch([r = there.data()] __device__ { r[0] = r[8999], r[5] = {r[5].data(), 2}; });
    rows[0] = rows[8999], rows[5].resize(2);
    there.download(other);
    EXPECT(other == rows);
}

inline void fill(Terrain& terrain) {
    terrain.materials = {{1, Kind::rock}, {2, Kind::water}};
    terrain.patches = {{"north", {1, 2}, std::nullopt, &terrain.materials[1]},
                       {"south", {}, std::vector{7, 8}, &terrain.materials[0]}};
    terrain.chosen = &terrain.patches[1];
    terrain.first = terrain.second = std::make_shared<Material>(Material{3, Kind::rock});
    terrain.halves = {{{1}, {2, 3}}};
    terrain.mask = {true, false, true};
    terrain.size = 2;
    terrain.heights.reset(new double[2]{10, 20});
}

CASE(a_twin_has_the_same_member_names) {
    Terrain terrain;
    fill(terrain);
    auto there = cf::upload(terrain, chosen);
    launch([t = there.data()] __device__ {
        t->chosen->material->density += (*t->chosen->extra)[1] + t->halves[1][1];
        t->first->density = t->second->density + t->heights[1] + (t->first == t->second);
        t->patches[0].extra = t->halves[1];
        t->patches[1].extra.reset();
        t->patches[1].name[0] = 'S';
        t->mask[1] = t->mask[2];
        t->heights[0] = t->patches[0].weights.size();
    });
    auto copy = there.download();
    there.download(terrain);
    for (const Terrain* each : {&terrain, &copy[0]}) {
        EXPECT(each->materials[0].density == 12 && each->second->density == 24);
        EXPECT(each->first == each->second && each->chosen == &each->patches[1]);
        EXPECT(each->patches[0].material == &each->materials[1] && each->chosen->name == "South");
        EXPECT(each->patches[0].extra == std::vector{2, 3} && !each->patches[1].extra);
        EXPECT(each->mask == std::vector<bool>(3, true) && each->heights[0] == 2);
    }
}

CASE(a_pointer_into_a_string_is_kept) {
    for (size_t size : {3, 40}) {  // a short one lies in its own object
        Label label{std::string(size, 'a'), nullptr};
        label.tail = label.text.c_str() + 1;
        auto there = cf::upload(label, chosen);
        launch([l = there.data()] __device__ { l->text[1] = 'b'; });
        EXPECT(evaluate([l = there.data()] __device__ { return l->tail[0]; }) == 'b');
        there.download(label);
        EXPECT(label.text[1] == 'b' && there.download()[0].tail[0] == 'b');
    }
}

CASE(an_empty_object_grows_to_take_a_download) {
    Terrain terrain, other{};
    fill(terrain);
    terrain.size = 0;
    cf::upload(terrain, chosen).download(other);
    EXPECT(other.chosen == &other.patches[1] && other.chosen->material == &other.materials[0]);
    EXPECT(other.first == other.second && other.first.use_count() == 2);
    EXPECT(other.first->density == 3 && other.patches[0].weights == terrain.patches[0].weights);
}

CASE(maps_are_sorted_and_pointers_into_a_deque_are_kept) {
    Catalogue catalogue{{{"pear", {1}}, {"apple", {2, 3}}, {"fig", {}}},
                        {{5, {1, Kind::rock}}, {-2, {2, Kind::water}}},
                        {30, 10, 20},
                        {},
                        nullptr};
    for (int i = 0; i < 200; i++) catalogue.queue.push_back({float(i), Kind::rock});
    catalogue.last = &catalogue.queue.back();
    auto there = cf::upload(catalogue, chosen);
    launch([c = there.data()] __device__ {
        c->by_number.find(5)->density = (*c->by_name.find("apple"))[1] + c->codes[0];
        (*c->by_name.find("pear"))[0] = c->last - c->queue.data();
        c->codes[0] = 40;
    });
    Catalogue empty{};
    auto copy = there.download();
    there.download(catalogue), there.download(empty);
    for (const Catalogue* each : {&catalogue, &empty, &copy[0]}) {
        EXPECT(each->by_number.at(5).density == 13 && each->by_name.at("pear")[0] == 199);
        EXPECT(each->codes == std::set<long>{20, 30, 40} && each->last == &each->queue[199]);
        EXPECT(each->by_name.size() == 3 && each->by_number.at(-2).kind == Kind::water);
    }
}

CASE(a_long_chain_of_private_owners) {
    constexpr long length = 100000;  // recursion would overflow the stack
    Chain chain(length);
    auto there = cf::upload(chain, chosen);
    launch([c = there.data()] __device__ { c->head->next->previous->value += 5; });
    EXPECT(there.download()[0].total() == length * (length - 1) / 2 + 5);

    Chain three(3), one(1);
    auto small = cf::upload(three, chosen);
    small.download(one);
    launch([c = small.data()] __device__ { c->head->next = nullptr; });
    small.download(three);
    EXPECT(one.total() == 3 && three.total() == 2);
}

CASE(private_unnamed_and_shallow_members_have_a_place_in_a_twin) {
    auto guarded = std::make_shared<Guarded>();
    guarded->self = guarded;
    auto there = cf::upload(*guarded, chosen);
    launch([g = there.data()] __device__ {
        g->hidden.count = g->title[1] + (g->self == g), g->label.second[0] = 'y';
    });
    auto copy = there.download();
    there.download(*guarded);
    for (Guarded* each : {guarded.get(), &copy[0]}) {
        EXPECT(each->state() == 'c' && each->label.second == "y" && each->age.count() == 3);
        EXPECT(each->self.lock().get() == each && each->title == L"ab");
    }
}

CASE(a_container_that_holds_itself_is_refused) {
    Tree tree{{Tree{}, Tree{}}};
    auto there = cf::upload(tree, chosen);
    launch([t = there.data()] __device__ { t->children[1].children = t->children; });
    EXPECT_ERROR("holds itself on the device", there.download(tree));
    EXPECT(tree.children[1].children.empty());

    tree.children.resize(50000);  // a fresh copy as deep as this is large would overflow the stack
    there.update(tree);
    launch([t = there.data()] __device__ { t->children[1].children = {&t->children[1], 1}; });
    EXPECT_ERROR("holds itself on the device", there.download());
}

struct Window {
    std::vector<int> all;
    int size;
    int* part;
};
template <>
struct cf::twin<Window> {
    cf::span<int> all;
    int size;
    int* part;
};
template struct cf::describe<
    Window, 40, cf::member<&Window::all, cf::as<&cf::twin<Window>::all>>,
    cf::member<&Window::size, cf::as<&cf::twin<Window>::size>>,
    cf::member<&Window::part, cf::as<&cf::twin<Window>::part>, cf::length<&Window::size>>>;

CASE(a_vector_is_not_resized_under_a_pointer) {
    Window window{{1, 2, 3}, 2, nullptr};
    window.part = &window.all[1];
    auto there = cf::upload(window, chosen);
    launch([w = there.data()] __device__ { w->part[1] = 9; });
    there.download(window);
    auto copy = there.download();
    EXPECT(window.all[2] == 9 && copy[0].part == &copy[0].all[1]);
    launch([w = there.data()] __device__ { w->all = {w->all.data(), 1}; });
    EXPECT_ERROR("`Window.part` leads into a container whose size", there.download(window));
    EXPECT(window.all.size() == 3);
}

CASE(many_rows_with_members_of_several_kinds) {
    std::vector<std::string> flags;
    for (int i = 0; i < 9000; i++) flags.emplace_back(i % 3 + 20, 'f');
    for (size_t name : {2, 30}) {  // a short one lies in its own object
        std::vector<Particle> particles;
        for (int i = 0; i < 9000; i++) {
            particles.push_back({std::string(name + i % 5, 'n'), short(i),
                                 std::vector<double>(i % 40, i), i % 3, flags[i].data()});
        }
        auto there = cf::upload(particles, chosen);
        launch([p = there.data()] __device__ {
            for (int i = 1; i < 9000; i += 40) {
                p[i].charge = p[i].name.data()[p[i].name.size()] + p[i].track[0] + p[i].size;
                p[i].name[1] = 'x', p[i + 1].track = {p[i + 1].track.data(), 1};
            }
        });
        auto copy = there.download();
        there.download(particles);
        for (const Particle* each : {particles.data(), copy.data()}) {
            for (int i = 0; i < 9000; i++) {
                std::string expected(name + i % 5, 'n');
                if (i % 40 == 1) expected[1] = 'x';
                EXPECT(each[i].name == expected && each[i].charge == i + (i % 40 == 1) * (i % 3));
                EXPECT(each[i].track == std::vector<double>(i % 40 == 2 ? 1 : i % 40, i));
                EXPECT(!std::memcmp(each[i].flags, "ff", i % 3));
            }
        }
    }
}

CASE(a_twin_keeps_its_members_own_types) {
    using Twin = cf::on_device<Packet>;
    static_assert(std::is_same_v<decltype(Twin::sender), Id> && offsetof(Twin, lanes) % 32 == 0);
    static_assert(std::is_same_v<decltype(Twin::scratch), void*>);
    int signal = 1;
    Packet packet{{{5}}, {}, {}, {std::byte{6}}, Id{7}, &signal, 't', {1, 2, 3, 4}, {}, {}};
    auto there = cf::upload(packet, chosen);
    launch([p = there.data()] __device__ {
        float4 lanes = *reinterpret_cast<float4*>(p->lanes);
        *p->signal = p->elements[0].number * int(p->payload[0]) + int(p->sender) + int(lanes.w);
    });
    there.download(packet);
    EXPECT(signal == 41);
}

CASE(a_smart_pointer_to_one_number_takes_a_length) {
    Samples samples{3, {static_cast<float*>(std::calloc(3, sizeof(float))), {}}};
    auto there = cf::upload(samples, chosen);
    launch([s = there.data()] __device__ { s->values[2] = 8; });
    there.download(samples);
    EXPECT(samples.values.get()[2] == 8 && there.download()[0].values.get()[2] == 8);
}
