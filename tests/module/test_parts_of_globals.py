"""`module.globals["params.dt"] = 0.5` changes that member and no other."""

from pathlib import Path

import numpy as np
import pytest
from module.support import fetch, live_allocations, plain, raises, reuse_freed_memory

import cuferry as cf

P = "settings::params"


@pytest.fixture
def module(device):
    lengths = {"Params.weights": "count", "Params.matrix": "rows * columns"}
    return cf.Module.from_file(Path(__file__).with_name("parts.cu"), lengths=lengths)


def seen_by_kernel(module):
    out = cf.zeros(3, np.float32)
    module.read[1, 1](out)
    return fetch(out)


def test_a_value_that_was_read_is_a_copy(module):
    module.globals[P].dt = 0.5
    assert seen_by_kernel(module)[0] == 1
    module.globals[f"{P}.dt"] = 0.5
    assert seen_by_kernel(module)[0] == 0.5


def test_members_and_elements_at_any_depth(module):
    expected = plain(module.globals[P])
    changes = {"level": 31, "name": "né", "inner[1].taps[0][-1]": 7, "inner[0].gravity": [1, 2, 3]}
    for path, value in changes.items():
        module.globals[f"{P}.{path}"] = value
        assert plain(module.globals[f"{P}.{path}"]) == value
    expected.update(level=31, name="né")
    expected["inner"][1]["taps"][0][1], expected["inner"][0]["gravity"] = 7, [1, 2, 3]
    assert plain(module.globals[P]) == expected


def test_a_pointer_member_gets_its_length_and_keeps_its_target(module):
    module.globals[f"{P}.weights"] = [4, 5]
    module.globals[f"{P}.steps"] = cf.upload([1, 2, 3], np.int32)
    module.globals["tables[0]"], module.globals["tables[1]"] = [8], [9]
    reuse_freed_memory()
    assert (seen_by_kernel(module), module.globals[f"{P}.count"]) == ([1, 5, 8], 2)
    module.globals[f"{P}.weights[1]"] = 6
    assert (seen_by_kernel(module)[1], list(module.globals[P].steps)) == (6, [1, 2, 3])


def test_a_length_of_several_fields_must_agree(module):
    module.globals[f"{P}.rows"], module.globals[f"{P}.columns"] = 1, 2
    with raises(cf.DataError, f"{P}.matrix", "3"):
        module.globals[f"{P}.matrix"] = [1, 2, 3]
    module.globals[f"{P}.matrix"] = [1, 2]
    assert list(module.globals[f"{P}.matrix"]) == [1, 2]


def test_a_path_goes_through_a_pointer_to_one_struct(module):
    with raises(cf.DataError, "other is null"):
        module.globals[f"{P}.other.gravity"] = [0, 0, 1]
    inner = cf.zeros((), module.types["Inner"])
    module.globals[f"{P}.other"] = inner
    module.globals[f"{P}.other->gravity[2]"] = 9
    assert fetch(inner["gravity"]) == [0, 0, 9]


def test_replaced_targets_are_let_go(module):
    before, shared = live_allocations(), cf.upload([1], np.int32)
    module.globals["tables[1]"] = shared
    for _ in range(30):
        module.globals["tables[0]"], module.globals[f"{P}.weights"] = shared, [1]
    assert live_allocations() - before < 8
    module.globals["tables"], module.globals[P] = [None, None], {}
    del shared
    assert live_allocations() - before <= 1


def test_mistakes_change_nothing(module):
    before = plain(module.globals[P])
    for path, value, error, mention in [
        (f"{P}.td", 1, cf.UnknownNameError, "no field `td`"),
        ("param.dt", 1, cf.UnknownNameError, "no global `param`"),
        (f"{P}.dt", "fast", cf.DataError, f"{P}.dt"),
        (f"{P}.mode", 8, cf.DataError, "mode"),
        (f"{P}.inner[2].gravity", 1, cf.OutOfRangeError, "2 elements"),
        (f"{P}.dt[0]", 1, cf.OutOfRangeError, "indices"),
        ("fixed.gravity", [1, 2, 3], cf.ArgumentError, "const"),
    ]:
        with raises(error, mention):
            module.globals[path] = value
    assert plain(module.globals[P]) == before


def test_a_component_of_a_vector_type(module):
    gravity = f"{P}.inner[1].gravity"
    module.globals[f"{gravity}.y"] = 2
    assert (module.globals[f"{gravity}.y"], list(module.globals[gravity])) == (2, [0, 2, 0])
    with raises(cf.ArgumentError, "`w`"):
        module.globals[f"{gravity}.w"]


def test_get_gives_the_default_for_a_part_that_is_not_there(module):
    for path in ("tables[9]", f"{P}.inner[2].taps", f"{P}.other_name", "nothing"):
        assert module.globals.get(path, 7) == 7
    assert module.globals.get(f"{P}.dt", 7) == 1
