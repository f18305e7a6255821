// Who owns what in a download that has smart pointers.
#include "testing.h"

inline std::shared_ptr<Asset> new_asset(const char* name) {
    auto asset = std::make_shared<Asset>();
    asset->name = name;
    asset->layers = {{1, Kind::rock}, {2, Kind::water}};
    return asset;
}

CASE(shared_pointers_outlive_a_fresh_copy) {
    auto first = new_asset("a name too long to lie in its object"), second = new_asset("second");
    first->next = second, second->previous = first;
    auto there = cf::upload(Library{nullptr, {first, second, first}, {}, {}}, chosen);
    std::shared_ptr<Asset> kept;
    {
        auto copy = there.download();
        EXPECT(copy[0].assets[0].use_count() == 2 && copy[0].assets[1].use_count() == 2);
        kept = copy[0].assets[2];
    }
    EXPECT(kept != first && kept->name == first->name && kept.use_count() == 1);
    EXPECT(kept->next->previous.lock() == kept && kept->shared_from_this() == kept);
    auto last = kept->next;
    kept.reset();
    EXPECT(last->previous.expired() && last.use_count() == 1 && last->layers[1].density == 2);
}

CASE(a_shared_pointer_to_a_part_keeps_the_whole) {
    auto asset = new_asset("whole");
    auto there = cf::upload(Library{{asset, &asset->layers[1]}, {asset}, {}, {}}, chosen);
    Library fresh = there.download()[0], in_place;
    there.download(in_place);
    for (Library* each : {&fresh, &in_place}) {
        std::weak_ptr<Asset> whole = each->assets[0];
        each->assets.clear();
        EXPECT(!whole.expired() && each->part.get() == &whole.lock()->layers[1]);
        EXPECT(each->part->density == 2 && whole.lock()->shared_from_this()->name == "whole");
        each->part.reset();
        EXPECT(whole.expired());
    }
}

CASE(a_shared_pointer_into_the_elements_keeps_them) {
    Library library{nullptr, {new_asset("held")}, {}, {{7, Kind::rock}}};
    library.part = {std::shared_ptr<void>(), &library.own[0]};
    Library other = [&] {
        auto copy = cf::upload(library, chosen).download();
        EXPECT(copy[0].part.get() == &copy[0].own[0]);
        return Library{copy[0].part, {}, copy[0].assets[0], {}};
    }();
    EXPECT(other.part->density == 7 && other.part.use_count() == 1 && !other.guest.expired());
    other.part.reset();
    EXPECT(other.guest.expired());
}

CASE(a_fresh_copy_keeps_what_only_a_weak_pointer_reaches) {
    auto guest = new_asset("guest");
    auto copy = cf::upload(Library{nullptr, {}, guest, {}}, chosen).download();
    std::weak_ptr<Asset> weak = copy[0].guest;
    auto locked = weak.lock();
    copy = {};
    EXPECT(locked->name == "guest" && locked.use_count() == 1);
    locked.reset();
    EXPECT(weak.expired());
}

CASE(a_circle_of_shared_pointers_lasts_until_it_is_broken) {
    auto first = new_asset("first");
    first->next = new_asset("second"), first->next->next = first;
    auto there = cf::upload(std::vector{first}, chosen);
    first->next.reset();
    std::weak_ptr<Asset> weak = there.download()[0];
    EXPECT(weak.use_count() == 1 && weak.lock()->next->next == weak.lock());
    weak.lock()->next.reset();
    EXPECT(weak.expired());
}

CASE(a_shared_object_keeps_the_numbers_that_it_points_to) {
    float values[] = {1, 2, 3};
    for (int size : {0, 2}) {
        Batch batch{std::make_shared<Buffer>(Buffer{3, values}), size, {}};
        batch.numbers.reset(new long[2]{4, 5});
        Batch kept = cf::upload(batch, chosen).download()[0];
        EXPECT(kept.buffer->values != values && kept.buffer->values[2] == 3);
        EXPECT(kept.buffer.use_count() == 1 && kept.numbers.use_count() == 1);
        EXPECT(!size || kept.numbers[1] == 5);
    }
}

CASE(a_long_chain_of_shared_pointers_ends_with_no_recursion) {
    auto head = new_asset("tail");
    for (int i = 0; i < 100000; i++) {
        auto next = std::exchange(head, std::make_shared<Asset>());
        head->next = next;
    }
    auto kept = cf::upload(std::vector{head}, chosen).download()[0];
    while (head) head = head->next;
    Asset* last = kept.get();
    while (last->next) last = last->next.get();
    std::weak_ptr<Asset> tail = last->weak_from_this();
    EXPECT(tail.lock()->name == "tail");
    kept.reset();
    EXPECT(tail.expired());
}

CASE(a_destructor_in_a_fresh_copy_leaves_the_originals_alone) {
    int users = 1;
    std::vector<std::vector<Network>> networks(1);
    Network& network = networks[0].emplace_back();
    network.layers = 2, network.weights = new int*[1]{new int[2]{3, 4}}, network.users = &users;
    {
        auto fresh = cf::upload(networks, chosen).download();
        EXPECT(fresh[0][0].weights[0][1] == 4 && fresh[0][0].users == &users);
    }
    EXPECT(users == 1);
}

CASE(what_a_dropped_element_owns_is_not_freed_under_a_pointer) {
    Ledger ledger{{{1}, {2, 3}}, {}};
    ledger.view = {2, ledger.rows[1].data()};
    auto there = cf::upload(ledger, chosen);
    launch([l = there.data()] __device__ { l->rows = {l->rows.data(), 1}; });
    EXPECT_ERROR("`Ledger.view.values` leads into a container whose size", there.download(ledger));
    EXPECT(ledger.rows.size() == 2);
}
