"""Classes with virtual functions, built on the host and called on the device."""

import pickle
import random

import numpy as np
import pytest
from module import shapes as shared
from module.shapes import areas, results
from module.support import fetch, raises

import cuferry as cf

module, t = shared.module, shared.t


def mixed(t):
    shapes = [t.Circle(r=1), t.Square(side=2), t.Coin(name="one", r=2, value=5), None]
    shapes += [t.Polygon(count=2, parts=[1, 6]), t.Diamond(id=1, left=2, right=4)]
    return [*shapes, t.FixedInt(size=8)], [3, 4, 17, -1, 7, 9, 8]


def test_classes_know_their_bases(t):
    assert all(issubclass(t.Coin, base) for base in (t.Coin, t.Circle, t.Named, t.Shape))
    assert issubclass(t.Left, t.Shape)
    assert not any(issubclass(cls, t.Circle) for cls in (t.Shape, t.Square, int))
    assert isinstance(t.Diamond(), t.Shape)
    assert t.Circle(r=1) != t.Coin(r=1)


def test_each_object_is_called_and_comes_back_as_its_class(module, t, memory):
    shapes, expected = mixed(t)
    array = cf.upload(shapes, cf.Ref[t.Shape], memory=memory)
    assert areas(module, array) == expected
    assert array.download() == shapes


def test_many_shuffled_objects_with_sharing(module, t):
    rng = random.Random(0)
    makers = [
        lambda n: (t.Circle(r=n), 3 * n * n),
        lambda n: (t.Coin(r=1, value=n), 3 + n),
        lambda n: (t.Link(inner=t.Square(side=n)), n * n),
    ]
    pairs = [rng.choice(makers)(rng.randrange(50)) for _ in range(9000)]
    shapes, expected = map(list, zip(*pairs, *rng.sample(pairs, 1000), strict=True))
    array = cf.upload(shapes, cf.Ref[t.Shape])
    assert areas(module, array) == expected
    back = array.download()
    assert back == shapes
    assert len(set(map(id, back))) == 9000


def test_cycles_and_pointers_to_different_bases_of_one_object(module, t):
    coin = t.Coin(name="ab", r=1)
    link = t.Link(inner=coin, named=coin)
    link.other = t.Link(other=link)
    array = cf.upload([link, coin], cf.Ref[t.Shape])
    assert areas(module, array) == [203, 3]
    first, second = array.download()
    assert first.inner is first.named is second
    assert first.other.other is first


def test_a_long_chain_of_alternating_classes(module, t):
    head = None
    for i in range(3000):
        head = t.Link(id=i, inner=t.Circle(r=i), other=head)
    back = cf.upload(head).download()
    for i in reversed(range(3000)):
        assert (back.id, back.inner) == (i, t.Circle(r=i))
        back = back.other


def test_objects_by_value_in_any_other_type(module, t):
    holder = t.Holder(t.Circle(r=1), [t.Square(side=2)], more=[t.Square(side=3)])
    holder.either, holder.chosen = t.Square(side=4), holder.more[0]
    array = cf.upload(holder)
    assert results(module.held, array) == [3 + 4 + 9 + 16 + 3 + 9]
    back = array.download()
    assert (back.spare, back.squares[1], back.either) == (holder.circle, t.Square(), holder.either)
    assert back.chosen is back.more[0]


def test_what_is_left_out_still_has_its_tables(module, t):
    for array in cf.zeros(1, t.Holder), cf.upload([{}], t.Holder):
        assert results(module.held, array) == [0]
        assert array.download()[0].either == t.Circle()
    roomy = cf.zeros(1, t.Holder, lengths={"more": 2})
    assert roomy.download()[0].more == [t.Square()] * 2


def test_rows_from_columns_and_from_zeros(module, t):
    radii = np.float32([1, 2])
    blank = cf.zeros(2, t.Circle)
    blank["r"].update(radii)
    for columns in cf.Columns(r=radii), cf.Columns(r=cf.upload(radii)), blank:
        assert results(module.circles, cf.upload(columns, t.Circle), count=2) == [3, 12]


def test_one_derived_object_passes_as_its_base_or_by_value(module, t):
    coins = cf.upload([t.Coin(r=1, value=1), t.Coin(r=2, value=1)])
    assert results(module.one, coins[1]) == [13]
    assert areas(module, [coins[0], cf.upload(t.Square(side=3))]) == [4, 9]
    assert areas(module, cf.upload([coins[1]], cf.Ref[t.Shape])) == [13]
    for circle in t.Circle(r=2), cf.upload(t.Circle(r=2)):
        assert results(module.by_value, circle) == [12]
    with raises(cf.ArgumentError, "`shape`", "cuferry.Ref[Shape]"):
        results(module.one, coins)


def test_indexing_gives_the_object_as_its_class(module, t):
    array = cf.upload(mixed(t)[0], cf.Ref[t.Shape])
    assert (array[2].dtype, fetch(array[2]["value"])) == (t.Coin, 5)
    assert results(module.one, array[5]) == [9]
    assert "1  Square(id=0, side=2.0)" in str(array)


def test_update_keeps_each_class(module, t):
    array = cf.upload([t.Circle(r=1), t.Coin(name="a")], cf.Ref[t.Shape])
    array.update([t.Circle(r=2), t.Coin(name="b", r=1, value=2)])
    assert areas(module, array) == [12, 5]
    with raises(cf.DataError, "[0]", "`Circle`", "`Square`"):
        array.update([t.Square(), t.Coin(name="c")])


def test_vectors_of_pointers_and_of_objects(module, t):
    shapes, expected = mixed(t)
    pointers, objects = cf.Vector(cf.Ref[t.Shape]), cf.Vector(t.Circle)
    for shape in shapes * 2:
        pointers.append(shape)
    assert areas(module, pointers) == expected * 2
    objects.append(t.Circle(r=1))
    module.append[1, 1](objects)
    objects.reserve(100)
    assert results(module.circles, objects, count=2) == [3, 12]
    assert objects.download() == [t.Circle(r=1), t.Circle(id=9, r=2)]


def test_a_derived_class_s_vector_takes_a_capacity(module, t):
    shapes = [t.Polygon(parts=[1.0]), t.Circle(r=1)]
    array = cf.upload(shapes, cf.Ref[t.Shape], capacities={"notes": 2})
    module.grow[1, 1](array)
    polygon, circle = array.download()
    assert (list(polygon.notes), circle.r) == ([1], 2)


@pytest.mark.parametrize("repeats", [1, 300])
def test_copies_keep_the_classes(module, t, repeats):
    shapes = [shape for _ in range(repeats) for shape in mixed(t)[0]]
    array, expected = cf.upload(shapes, cf.Ref[t.Shape]), mixed(t)[1] * repeats
    assert areas(module, array.take([5, 2, 2])) == [9, 17, 17]
    assert areas(module, array[2:6].to()) == expected[2:6]
    for copy in array.to(), array.compact(), pickle.loads(pickle.dumps(array)):
        assert areas(module, copy) == expected
        assert copy.download() == shapes


def test_live_views(module, t, host_visible_memory):
    shapes = [t.Coin(r=1, value=2), t.Link()]
    array = cf.upload(shapes, cf.Ref[t.Shape], memory=host_visible_memory)
    view = array.view()
    view[0].value = 7
    view[1].inner = view[0]
    assert areas(module, array) == [10, 10]


def test_globals(module, t):
    module.globals["favourite"] = t.Coin(name="x", r=1, value=1)
    module.globals["unit"] = t.Circle(r=2)
    module.globals["table[1]"] = "square"
    for each in module, pickle.loads(pickle.dumps(module)):
        assert each.globals["table"] == ["twice", "square"]
        assert results(each.from_globals, count=4) == [4, 12, 10, 25]
        assert each.globals["favourite"] == t.Coin(name="x", r=1, value=1)


@pytest.mark.parametrize(("word", "mention"), [(0, "no virtual table"), (0xBAD0, "0xbad0")])
def test_a_damaged_table_is_an_error_with_its_path(module, t, word, mention):
    array = cf.upload([t.Circle(), t.Link(inner=t.Square())], cf.Ref[t.Shape])
    module.set_table[1, 1](array[1]["inner"], word)
    with raises(cf.DataError, "[1].inner: ", mention):
        array.download()
    holder = cf.upload([t.Holder()])
    module.set_table[1, 1](holder[0]["squares"][1], word)
    with raises(cf.DataError, "[0].squares[1]: ", mention):
        holder.download()


def test_the_table_says_the_class_if_that_fits(module, t):
    array = cf.upload([t.Circle(r=2), t.Square(), t.Coin()], cf.Ref[t.Shape])
    module.copy_table[1, 1](array[0], array[1])
    assert array[:1].download() == [t.Square(side=2)]
    module.copy_table[1, 1](array[1], array[2])
    with raises(cf.DataError, "[1]: ", "Coin"):
        array.download()


def test_what_cannot_be_built_is_refused_with_the_reason(module, t):
    for values, dtype, *mentions in [
        ([t.Circle(), t.Shape()], cf.Ref[t.Shape], "[1]", "abstract"),
        ([{"id": 1}], cf.Ref[t.Shape], "[0]", "abstract"),
        ([t.Circle()], t.Shape, "cuferry.Ref[Shape]"),
        ([t.Circle(), t.Square()], None, "[1]", "cuferry.Ref[Shape]"),
        ([t.Coin()], t.Circle, "by value", "cuferry.Ref[Circle]"),
        ([t.Named()], cf.Ref[t.Shape], "expected a `Shape` (Circle, Square"),
        ([t.Twice()], cf.Ref[t.Shape], "2 times"),
        ([module.types["Fixed<char>"]()], cf.Ref[t.Shape], "using Name = Fixed<char>"),
    ]:
        with raises(cf.DataError, *mentions):
            cf.upload(values, dtype)


def test_functions_are_set_and_come_back_by_name(module, t):
    array = cf.upload([t.Step("twice", 4), t.Step("square", 4), t.Step()])
    assert results(module.steps, array[:2], count=2) == [8, 16]
    module.choose[1, 1](array[0], 1)
    assert [step.function for step in array.download()] == ["square", "square", None]
    array["function"].update(["twice"] * 3)
    assert results(module.steps, array, count=3) == [8, 8, 0]
    for step in t.Step("twice", 1), array[0]:
        found = results(module.call, "square", [None, "twice"], step, count=3)
        assert found[:2] == [9, 6]
    assert found[2] == 8


def test_a_function_that_has_no_name_is_refused(module, t):
    with raises(cf.DataError, "[0].function", "`twise`", "twice"):
        cf.upload([t.Step("twise")])
    with raises(cf.ArgumentError, "`function`", "name of a `__device__` function"):
        results(module.call, 8, None, t.Step())
    array = cf.upload([t.Step()])
    module.choose[1, 1](array, 0)
    with raises(cf.DataError, "[0].function", "lambda"):
        array.download()
    with raises(cf.DataError, "Step.function", "cannot leave"):
        pickle.dumps(array)


def test_a_class_with_a_table_is_not_declared_as_a_plain_struct(t):
    with raises(cf.ArgumentError, "Circle", "its own C++ source"):
        cf.declare(t.Circle)
