"""`capture` and `Graph`."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from module import loops
from module.loops import floats
from module.support import fetch, live_allocations, raises, reuse_freed_memory

import cuferry as cf

module, checked = loops.module, loops.checked


def test_launches_run_in_order_at_each_replay_and_not_before(module):
    values = floats(1, 2)
    with cf.capture() as graph:
        module.add[1, 2](values, 1)
        module.twice.forall(2, block=2, stream=cf.Stream())(values=values)
        module.twice.forall(0)(values)
    assert fetch(values) == [1, 2]
    graph.replay()
    graph.replay()
    assert fetch(values) == [10, 14]
    assert repr(graph) == f"<cuferry.Graph of 2 launches on {module.device}>"


def test_an_empty_graph_does_nothing(device):
    with cf.capture() as graph:
        pass
    assert graph.replay() is None
    assert graph.device == device


def test_a_graph_keeps_its_arguments_and_module_until_it_is_dropped(device):
    total, before = floats(0), live_allocations()
    module, step = cf.Module.from_file(Path(__file__).with_name("loops.cu")), floats(5)
    with cf.capture() as graph:
        module.add_from[1, 1](total, step)
        del module, step
        gc.collect()
    reuse_freed_memory()
    cf.trim()
    graph.replay()
    del graph
    reuse_freed_memory()
    assert (fetch(total), live_allocations()) == ([5], before)


@pytest.mark.parametrize("where", ["default", "capture", "replay"])
def test_a_replay_is_ordered_against_other_work_on_its_arrays(module, where):
    source, total, copy, stream = floats(0), floats(0), floats(0), cf.Stream()
    with cf.capture(stream if where == "capture" else None) as graph:
        module.add_from[1, 1](total, source)
        module.slow_write[1, 1](source, 100)
    module.slow_write[1, 1, 0, cf.Stream()](source, 7)
    graph.replay(stream if where == "replay" else None)
    module.add_from[1, 1, 0, cf.Stream()](copy, source)
    assert (fetch(copy), fetch(total)) == ([100], [7])
    source.update([1])
    graph.replay()
    assert (fetch(source), fetch(total)) == ([100], [8])


UNRECORDABLE = {
    "download": lambda s: s["values"].download(),
    "download of rows": lambda s: s["rows"].download(),
    "download into": lambda s: s["values"].download(out=np.empty(1, np.float32)),
    "update": lambda s: s["values"].update([50]),
    "fill": lambda s: s["values"].update(50),
    "upload": lambda s: cf.upload([1]),
    "upload of rows": lambda s: cf.upload([[1], [2, 3]], list[int]),
    "zeros": lambda s: cf.zeros(1, int),
    "to": lambda s: s["values"].to(),
    "compact": lambda s: s["rows"].compact(),
    "take": lambda s: s["rows"].take([0]),
    "mask": lambda s: s["values"][np.array([True])],
    "number": lambda s: float(s["values"][0]),
    "upload of columns": lambda s: cf.upload(cf.Ragged(np.arange(3), [0, 1, 3])),
    "assignment": lambda s: s["module"].globals.__setitem__("target", None),
    "view": lambda s: s["pinned"].view(),
    "pickle": lambda s: pickle.dumps(s["values"]),
    "append": lambda s: s["vector"].append(1),
    "global": lambda s: s["module"].globals["target"],
    "synchronize": lambda s: cf.synchronize(),
    "device": lambda s: cf.Device().synchronize(),
    "stream": lambda s: cf.Stream().synchronize(),
    "trim": lambda s: cf.trim(),
    "event": lambda s: cf.Event().record(),
    "capture": lambda s: cf.capture().__enter__(),
    "replay": lambda s: s["graph"].replay(),
}


@pytest.mark.parametrize("what", UNRECORDABLE)
def test_what_cannot_be_recorded_is_an_error_that_leaves_all_usable(module, what):
    values, vector = floats(1), cf.Vector(int, 4)
    state = {
        "values": values,
        "vector": vector,
        "rows": cf.upload([[1], [2]], list[int]),
        "module": module,
    }
    state["pinned"] = cf.zeros(1, int, memory="pinned")
    with cf.capture() as state["graph"]:
        module.twice[1, 1](values)
    with cf.capture() as graph:
        module.add[1, 1](values, 1)
        with raises(cf.ArgumentError, "cannot be recorded"):
            UNRECORDABLE[what](state)
        module.add[1, 1](values, 10)
    graph.replay()
    assert (fetch(values), len(vector)) == ([12], 0)


def test_an_error_that_ends_a_capture_leaves_no_graph(module):
    values = floats(1)
    with raises(cf.ArgumentError, "`amount`"), cf.capture() as graph:
        module.twice[1, 1](values)
        module.add[1, 1](values, "one")
    with raises(cf.ArgumentError, "did not finish"):
        graph.replay()
    module.add[1, 1](values, 2)
    assert fetch(values) == [3]


def test_other_threads_go_on_during_a_capture(module):
    def elsewhere():
        own = floats(4)
        module.twice[1, 1](own)
        cf.synchronize()
        cf.trim()
        return fetch(own)

    values = floats(1)
    with ThreadPoolExecutor(1) as threads, cf.capture() as graph:
        module.twice[1, 1](values)
        assert threads.submit(elsewhere).result() == [8]
    graph.replay()
    assert fetch(values) == [2]


def test_a_checked_kernels_mistake_is_reported_by_the_replay(checked):
    values = floats(0, 0)
    with cf.capture() as graph:
        checked.poke[1, 1](values, 2)
    with raises(cf.KernelError, "poke", "2"):
        graph.replay()
    checked.poke[1, 1](values, 1)
    assert fetch(values) == [0, 1]


def test_a_struct_by_value_has_its_value_at_each_replay(module):
    gain = cf.upload({"factor": 2, "values": [1]}, module.types["Gain"])
    with cf.capture() as graph:
        module.amplify[1, 1](gain)
        module.amplify[1, 1](gain)
        module.set_factor[1, 1](gain, 10)
    graph.replay()
    assert fetch(gain["values"]) == [4]
    graph.replay()
    assert fetch(gain["values"]) == [400]
    gain["factor"].update(0.5)
    graph.replay()
    assert fetch(gain["values"]) == [100]


def test_a_python_value_is_fixed_by_the_capture(module):
    values = floats(1)
    gain = {"factor": 3, "values": values}
    with cf.capture() as graph:
        module.amplify[1, 1](gain)
    gain["factor"] = 100
    graph.replay()
    assert fetch(values) == [3]


def test_a_vector_is_followed_as_it_grows(module):
    vector, length = cf.Vector(np.float32, 1), floats(-1)
    with cf.capture() as graph:
        module.count[1, 1](vector, length)
        module.append[1, 1](vector, 7)
    graph.replay()
    assert fetch(length) == [0]
    vector.extend(range(20))
    vector.reserve(100)
    graph.replay()
    assert (fetch(length), fetch(vector)) == ([21], [7, *range(20), 7])


def test_a_copy_of_what_the_graph_itself_changes_is_refused(module):
    gain = cf.upload({"factor": 2, "values": [1]}, module.types["Gain"])
    vector, length = cf.Vector(np.float32, 1), floats(0)
    with cf.capture():
        module.set_factor[1, 1](gain, 10)
        module.append[1, 1](vector, 7)
        with raises(cf.ArgumentError, "`gain`", "earlier launch", "by reference"):
            module.amplify[1, 1](gain)
        with raises(cf.ArgumentError, "`values`", "earlier launch", "cf::vector<T>&"):
            module.count[1, 1](vector, length)


def test_a_replay_follows_the_globals_as_they_are_then(module):
    first, second = floats(0), floats(0)
    module.globals["target"] = first
    with cf.capture(cf.Stream()) as graph:
        module.add_to_target[1, 1]()
    graph.replay()
    module.globals["target"] = second
    module.slow_write[1, 1](second, 10)
    graph.replay()
    assert (fetch(first), fetch(second)) == ([1], [11])
    module.globals["target"] = None


def test_lists_of_arrays_and_ragged_rows_are_recorded(module):
    rows, total = [floats(1), floats(2)], floats(0)
    ragged = cf.upload([[10], [20]], list[np.float32])
    with cf.capture() as graph:
        module.add_rows[1, 1](rows, 2, total)
        module.add_rows[1, 1](ragged, 2, total)
    reuse_freed_memory()
    graph.replay()
    graph.replay()
    assert fetch(total) == [33 - 4]


def test_a_graph_comes_only_from_a_capture(device):
    with raises(cf.ArgumentError, "cuferry.capture"):
        cf.Graph(None)
    with raises(cf.ArgumentError, "__cuda_stream__"), cf.capture(3):
        pass
    with cf.capture() as graph:
        pass
    with raises(cf.ArgumentError, "cannot be pickled"):
        pickle.dumps(graph)


def vector_of(*values):
    vector = cf.Vector(np.float32, len(values))
    vector.extend(values)
    return vector


def test_a_vector_in_a_list_is_followed(module):
    vector, other, total = vector_of(1, 2), floats(100), floats(0)
    with cf.capture() as graph:
        module.add_spans[1, 1]([other, vector], total)
        module.shorten[1, 1]([other, vector])
        module.advance_inner[1, 1]([[vector]])
    graph.replay()
    assert (fetch(total), fetch(vector)) == ([103], [3, 3])
    vector.extend([10] * 20)
    graph.replay()
    assert (fetch(total), fetch(vector)) == ([103 + 101 + 206], [5, 4, *[11] * 20])


def test_a_vector_within_an_argument_is_refused_after_a_launch_that_may_change_it(module):
    vector, other = vector_of(1), floats(0)
    with cf.capture():
        module.append[1, 1](vector, 7)
        with raises(cf.ArgumentError, "`rows[1]`", "earlier launch"):
            module.shorten[1, 1]([other, vector])
        with raises(cf.ArgumentError, "`gain`", "earlier launch"):
            module.amplify[1, 1]({"factor": 2, "values": vector})


def test_a_vector_that_cannot_be_followed_is_refused_once_it_has_changed(module):
    vector, rows = vector_of(1), cf.Vector(list[np.float32])
    rows.append([5, 6])
    with cf.capture() as in_struct:
        module.amplify[1, 1]({"factor": 2, "values": vector})
    with cf.capture() as in_table:
        module.advance[1, 1](rows)
    for graph in (in_struct, in_struct, in_table, in_table):
        graph.replay()
    vector.reserve(100)
    rows.append([0])
    with raises(cf.ArgumentError, "`gain`", "since the capture"):
        in_struct.replay()
    with raises(cf.ArgumentError, "`rows`", "since the capture"):
        in_table.replay()
    assert (fetch(vector), fetch(rows)) == ([4], [[7, 6], [0]])


def test_a_vector_that_has_outgrown_a_reference_is_an_argument_error(module):
    vector = vector_of(1)
    with cf.capture() as graph:
        module.bump[1, 1](vector)
    vector.append(2)
    with raises(cf.ArgumentError, "`value`", "one element"):
        graph.replay()


def test_ragged_rows_give_the_pointers_that_they_have_at_the_launch(module):
    rows = cf.upload([[0], [10]], list[np.float32])
    backwards = rows[::-1]
    with cf.capture() as graph:
        module.advance[1, 1](rows)
        module.swap_rows[1, 1](rows)
        module.advance[1, 1](backwards)
    module.swap_rows[1, 1](rows)
    graph.replay()
    assert fetch(rows) == [[0], [12]]
    graph.replay()
    assert fetch(rows) == [[12], [2]]


def test_a_table_of_many_rows_is_filled(module):
    rows, total = cf.upload([[i] for i in range(700)], list[np.float32]), floats(0)
    with cf.capture() as graph:
        module.swap_rows[1, 1](rows[698:])
        module.add_rows[1, 1](rows, 699, total)
    graph.replay()
    assert fetch(total) == [sum(range(700)) - 698]


def test_what_a_kernel_stores_in_a_table_is_gone_at_the_next_replay(module):
    values = floats(0, 0, 0)
    with cf.capture() as graph:
        module.advance[1, 1]([values, None])
        module.advance_inner[1, 1]([[values]])
    for _ in range(3):
        graph.replay()
    assert fetch(values) == [6, 0, 0]
    assert "of 2 launches" in repr(graph)
