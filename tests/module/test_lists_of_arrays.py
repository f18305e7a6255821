"""Arguments for pointers to pointers."""

import numpy as np
from module import loops
from module.loops import floats
from module.support import fetch, live_allocations, raises

import cuferry as cf

module = loops.module


def test_each_array_is_used_in_place(module):
    whole, vector, total = floats(1, 2, 4), cf.Vector(np.float32), floats(0)
    vector.append(8)
    module.add_rows[1, 1]([whole, None, whole[2:], vector, floats(16)], 5, total)
    assert (fetch(total), fetch(whole), fetch(vector)) == ([29], [-1, 2, -1], [-1])


def test_spans_get_their_lengths_and_lists_nest(module):
    total = floats(0)
    module.add_spans[1, 1]((floats(1, 2), floats(), floats(4)), total)
    module.add_spans[1, 1]([], total)
    assert fetch(total) == [7]
    module.pick[1, 1]([[floats(1)], [floats(2), floats(3)]], 1, 1, total)
    assert fetch(total) == [3]


def test_the_launch_follows_work_on_each_array_and_leaves_nothing_behind(module):
    rows, total = [floats(0), floats(0)], floats(0)
    before = live_allocations()
    module.slow_write[1, 1, 0, cf.Stream()](rows[1], 7)
    module.add_rows[1, 1, 0, cf.Stream()](rows, 2, total)
    assert (fetch(rows[1]), fetch(total), live_allocations()) == ([-1], [7], before)


def test_a_wrong_item_is_named(module):
    total = floats(0)
    with raises(cf.ArgumentError, "add_rows", "`rows[1]`", "`float`", "`double`"):
        module.add_rows[1, 1]([floats(1), cf.zeros(1, float)], 2, total)
    with raises(cf.ArgumentError, "`rows[0]`", "contiguous"):
        module.add_rows[1, 1]([floats(1, 2, 3)[::2]], 1, total)
    with raises(cf.ArgumentError, "`planes[0][1]`", "device array"):
        module.pick[1, 1]([[floats(1), 2.0]], 0, 0, total)
    with raises(cf.ArgumentError, "`rows[0]`", "cuferry.upload(rows)"):
        module.add_rows[1, 1]([np.float32([1])], 1, total)


def test_uploaded_rows_serve_for_bare_pointers(module):
    rows, total = cf.upload([np.float32([1, 5]), np.float32([2]), np.float32([4])]), floats(0)
    module.add_rows[1, 1](rows[::2], 2, total)
    module.add_rows[1, 1](rows[::-1], 2, total)
    assert (fetch(total), fetch(rows)) == ([6], [[-1, 5], [-1], [-1]])


def test_a_member_takes_a_list_of_arrays(device):
    source = """
    struct Table { int count; float** rows; };
    __global__ void last(const Table& table, float* out) { *out = table.rows[table.count - 1][1]; }
    """
    module, out = cf.Module(source, lengths={"Table.rows": "count"}), floats(0)
    for rows, expected in [([floats(1), floats(2, 3)], 3), ([[1], np.float32([4, 5])], 5)]:
        module.last[1, 1](cf.upload({"rows": rows}, module.types["Table"]), out)
        assert fetch(out) == [expected]
