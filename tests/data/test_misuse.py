"""What looks as if it should work either does, or says what to write instead."""

import pickle

import numpy as np
import pytest
from data import holders
from module.support import fetch, raises

import cuferry as cf

module = holders.module


def test_a_global_is_not_set_as_an_attribute_or_deleted(module):
    remedy = 'module.globals["counter"]'
    for owner in [module, module.globals]:
        with raises(cf.ArgumentError, remedy):
            owner.counter = 5
        with raises(AttributeError, remedy):
            _ = owner.counter
    with raises(cf.ArgumentError, remedy):
        module["counter"] = 5
    with raises(cf.ArgumentError, "counter", "None"):
        del module.globals["counter"]
    assert module.globals["counter"] == 0


def test_assigning_by_index_points_to_update(module):
    with raises(cf.ArgumentError, "['n'].update("):
        cf.zeros(2, module.types["Counted"])["n"] = [1, 2]
    with raises(cf.ArgumentError, "[0].update("):
        holders.vector_of([1], 1)[0] = 2


@pytest.mark.parametrize("key", [slice(0, 2, 0), slice(1.0, None), True, np.array(1.0), [0], None])
def test_a_bad_index_is_an_argument_error(device, key):
    with raises(cf.ArgumentError, "integer"):
        cf.zeros(3, int)[key]


def test_an_array_is_no_count(module):
    with raises(cf.ArgumentError, "capacity"):
        cf.Vector(int, np.array([1, 2]))
    with raises(cf.ArgumentError, "threads"):
        module.push.forall(np.array([1, 2]))


def test_update_with_one_number_fills(module):
    outs = cf.upload([{"tag": i} for i in range(4)], module.types["Out"])
    outs["tag"][1:].update(7)
    with raises(cf.DataError, "tag", "2.5"):
        outs["tag"].update(2.5)
    assert fetch(outs["tag"]) == [0, 7, 7, 7]
    table = cf.zeros((2, 3), np.float32)
    table[:, ::2].update(1)
    assert fetch(table) == [[1, 0, 1]] * 2


def test_nested_lists_for_a_pointer_to_numbers_get_a_remedy(module):
    with raises(cf.DataError, "first[0]", "NumPy array"):
        cf.upload({"first": [[1, 2], [3, 4]]}, module.types["Window"])


def test_a_dtype_with_no_python_form_shows_its_c_name(module):
    assert repr(cf.zeros(2, module.types["Out"])["hits"].dtype) == "<cuferry type cf::vector<int>>"


@pytest.mark.parametrize(
    "one", [2, np.array(2), lambda: cf.upload(2)], ids=["int", "0-d", "device"]
)
def test_one_number_fills_every_component(device, one):
    points = cf.zeros(3, cf.float3)
    points[::2].update(one() if callable(one) else one)
    assert fetch(points) == [[2, 2, 2], [0, 0, 0], [2, 2, 2]]


def test_device_data_is_not_searched_or_converted_unasked(device):
    for numbers in [cf.upload([1]), holders.vector_of([1], 1)]:
        with raises(cf.ArgumentError, "download"):
            _ = 1 in numbers
        with raises(cf.ArgumentError, "download"):
            np.asarray(numbers)


def test_only_a_ragged_column_has_values(module):
    rows = cf.zeros(2, module.types["Counted"])
    assert (hasattr(rows, "values"), hasattr(rows["values"], "values")) == (False, True)


def test_a_memory_space_is_no_device(device):
    with raises(cf.ArgumentError, 'memory="pinned"'):
        cf.zeros(1, int).to("pinned")


def test_an_uploaded_string_passes_as_its_characters(module):
    text, out = cf.upload("héllo"), cf.zeros(2, np.int32)
    module.spell[1, 1](cf.upload("ab"), text, out)
    assert fetch(out) == [ord("b"), 6]
    assert fetch(cf.upload({"name": text}, module.types["Named"])["name"]) == "héllo"


def test_ragged_rows_for_bare_pointers_must_be_of_their_type(module):
    out = cf.zeros((), np.int32)
    module.sum_rows[1, 1](cf.upload([[1], [2, 3]], list[np.int32]), out)
    assert out.download() == 3
    with raises(cf.ArgumentError, "`rows`", "`int`", "`cf::span<float>`"):
        module.sum_rows[1, 1](cf.upload([[1], [2, 3]], list[np.float32]), out)


def test_a_view_is_no_argument(module):
    rows = cf.zeros(1, module.types["Counted"], memory="pinned").view()
    with raises(cf.ArgumentError, "`rows`", "a view"):
        module.lengthen[1, 1](rows, 0, 0)


def test_what_belongs_to_its_process_is_not_pickled(module):
    rows = cf.zeros(1, module.types["Counted"], memory="pinned").view()
    for local in [module.push, module.globals, cf.Stream(), rows, rows[0]]:
        with raises(cf.ArgumentError, "cannot be pickled"):
            pickle.dumps(local)
