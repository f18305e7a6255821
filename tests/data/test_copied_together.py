"""What points into something else still does after both are pickled or deep-copied in one go."""

import copy
import itertools
import pickle
import warnings

import numpy as np
import pytest
from data import holders
from data.holders import vector_of
from module.support import fetch, live_allocations, reuse_freed_memory

import cuferry as cf

module = holders.module


@pytest.fixture(params=[0, 5, "deepcopy"])
def duplicate(request):
    if request.param == "deepcopy":
        return copy.deepcopy
    return lambda value: pickle.loads(pickle.dumps(value, request.param))


def in_each_order(duplicate, *objects):
    for order in itertools.permutations(range(len(objects))):
        copies = dict(zip(order, duplicate([objects[i] for i in order]), strict=True))
        yield [copies[index] for index in range(len(objects))]


def test_a_link_that_a_kernel_made(module, duplicate):
    window, hits = cf.upload({}, module.types["Window"]), vector_of([1, 2], 4)
    module.look_at[1, 1](window.keep(hits), hits)
    for new_window, new_hits in in_each_order(duplicate, window, hits):
        module.set_first[1, 1](new_window, 7)
        assert (fetch(new_hits), new_hits.capacity, fetch(hits)) == ([7, 2], 4, [1, 2])


def test_borrowed_arrays_and_their_parts(module, duplicate):
    values = cf.upload([1, 2, 3], np.int32, memory="pinned")
    rows = cf.upload([{"values": values[1:]}, {"values": values}], module.types["Counted"])
    for new_rows, whole, part in in_each_order(duplicate, rows[::-1], values, values[::-2]):
        whole.update([4, 5, 6])
        assert (fetch(new_rows["values"]), fetch(part)) == ([[4, 5, 6], [5, 6]], [6, 4])
        assert (new_rows.memory, whole.memory, fetch(values)) == ("device", "pinned", [1, 2, 3])
    for new_rows, part in in_each_order(duplicate, rows, values[2:]):
        part.update([9])
        assert fetch(new_rows["values"]) == [[2, 9], [1, 2, 9]]


def test_two_arrays_that_borrow_one(module, duplicate):
    values = cf.upload([1], np.int32)
    first, second = duplicate([cf.upload({"first": values}, module.types["Window"]) for _ in "ab"])
    module.set_first[1, 1](first, 5)
    assert fetch(second) == {"first": [5]}


def test_unlinked_parts_and_separate_copies_share_nothing(device, duplicate):
    values = cf.upload([1, 2], int)
    (whole, part), other = duplicate((values, values[1:])), duplicate(values)
    whole.update(0)
    assert (fetch(part), fetch(other)) == ([2], [1, 2])


def test_arrays_that_keep_each_other_in_a_long_ring(module, duplicate):
    before = live_allocations()
    ring = [cf.upload([{"values": [i]}], module.types["Counted"]) for i in range(1200)]
    for array, following in zip(ring, [*ring[1:], ring[0]], strict=True):
        array.keep(following)
    assert [fetch(array["values"]) for array in duplicate(ring[:2])] == [[[0]], [[1]]]
    del ring, array, following
    assert live_allocations() == before


def test_a_pointer_to_a_vector_follows_the_copy_as_it_grows(module, duplicate):
    hits = vector_of([1], 1)
    link = cf.upload({"hits": hits}, module.types["Link"])
    for new_link, new_hits in in_each_order(duplicate, link, hits):
        new_hits.append(2)
        module.push_through[1, 1](new_link, 3)
        assert (fetch(new_hits), fetch(hits)) == ([1, 2, 3], [1])
    assert fetch(duplicate(link)) == fetch(link)


def test_globals_keep_what_kernels_wrote(module, duplicate):
    module.globals["first"] = cf.upload([1], np.int32)
    module.set_global_first[1, 1](5)
    kept = cf.upload([8, 9], np.int32)
    module.globals.keep(kept)
    module.remember[1, 1](kept)
    module.globals["into_table"] = module.globals["into_table"][1:]
    copied = duplicate(duplicate(module))
    reuse_freed_memory()
    found = [copied.globals[name].tolist() for name in ("first", "second", "into_table")]
    assert found == [[5], [8, 9], [2, 3]]
    copied.globals["table"] = [4, 5, 6]
    assert (copied.globals["tail"].first.tolist(), list(module.globals["table"])) == (
        [4, 5, 6],
        [1, 2, 3],
    )


def test_globals_keep_the_lengths_of_parts_of_one_array(module, duplicate):
    values = cf.upload([1, 2, 3, 4], np.int32)
    module.globals["first"], module.globals["second"] = values[:1], values[1:3]
    copied = duplicate(module)
    assert [list(copied.globals[name]) for name in ("first", "second")] == [[1], [2, 3]]


def test_globals_point_into_the_arrays_that_come_along(module, duplicate):
    values, hits = cf.upload([1], np.int32), vector_of([], 2)
    module.globals["first"], module.globals["linked"] = values, hits
    for new_module, new_values, new_hits in in_each_order(duplicate, module, values, hits):
        new_module.set_global_first[1, 1](5)
        new_module.push_to_global[1, 1](6)
        assert (fetch(new_values), fetch(new_hits)) == ([5], [6])
    assert (fetch(values), fetch(hits)) == ([1], [])


def test_a_global_that_cannot_come_along_is_named(device, duplicate):
    module = cf.Module("""
        __device__ int count, *owned;
        __device__ const int fixed = 4;
        __global__ void start() { count += fixed; owned = new int; }
        __global__ void stop() { delete owned; owned = nullptr; }
    """)
    module.start[1, 1]()
    with pytest.warns(UserWarning, match="`owned` will have its initial value"):
        copied = duplicate(module)
    assert (copied.globals["count"], copied.globals["owned"]) == (4, None)
    module.stop[1, 1]()
    with warnings.catch_warnings(action="error"):
        assert duplicate(module).globals["count"] == copy.copy(module).globals["count"] == 4


def test_pointers_that_the_source_set_are_the_copys_own(device, duplicate):
    module = cf.Module("""
        __device__ int three() { return 3; }
        struct Params { int step; const char* name; int (*function)(); int* values; };
        __device__ Params params = {1, "x", three, nullptr};
        __device__ const char* greeting = "hi";
        __constant__ const char* names[2] = {"a", "b"};
        __device__ int (*function)() = three;
        __global__ void read(int* out) {
            out[0] = params.step++, out[1] = params.name[0], out[2] = params.function();
            out[3] = greeting[1], out[4] = names[out[4]][0], out[5] = function();
        }
        __global__ void point(int* values) { params.values = values; }
        __global__ void follow(int* out) { *out = *params.values; }
    """)
    module.globals["params.step"] = 5
    values = cf.upload([9], np.int32)
    module.globals.keep(values)
    module.point[1, 1](values)
    for step in (5, 6):
        with warnings.catch_warnings(action="error"):
            module = duplicate(module)
        out = cf.zeros(6, np.int32)
        module.read[1, 1](out)
        assert fetch(out) == [step, ord("x"), 3, ord("i"), ord("a"), 3]
        values.update(0)
        module.follow[1, 1](out)
        assert fetch(out)[0] == 9


def test_a_pointer_that_a_kernel_set_to_a_literal_is_named(device, duplicate):
    module = cf.Module("""
        __device__ const char* name = "old";
        __global__ void change() { name = "new"; }
    """)
    module.change[1, 1]()
    with pytest.warns(UserWarning, match="`name` will have its initial value"):
        duplicate(module)
