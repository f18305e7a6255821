"""`Event`."""

import pickle
import time

import numpy as np
from module import loops
from module.loops import floats
from module.support import raises

import cuferry as cf

module = loops.module


def test_elapsed_time_is_in_milliseconds_and_waits_for_both(module):
    start, values, began = cf.Event(), floats(0), time.perf_counter()
    assert start.record() is start
    start.synchronize()
    time.sleep(0.02)
    module.slow_write[1, 1](values, 1)
    end = cf.Event().record()
    assert 19 <= start.elapsed_time(end) <= 1000 * (time.perf_counter() - began)
    assert end.query()
    assert end.elapsed_time(start.record()) >= 0


def test_an_event_orders_streams_that_share_no_array(module):
    values, first, second = cf.zeros(1, np.float32, memory="pinned"), cf.Stream(), cf.Stream()
    seen = values.view()
    module.slow_write[1, 1, 0, first](values, 7)
    cf.Event().record(first).wait(second)
    cf.Event().record(second).synchronize()
    assert seen[0] == 7


def test_one_that_was_never_recorded_is_reached_but_has_no_time(device):
    event = cf.Event()
    event.synchronize()
    event.wait()
    assert (event.query(), event.device) == (True, device)
    with raises(cf.ArgumentError, "record()"):
        event.elapsed_time(cf.Event().record())
    with raises(cf.ArgumentError, "takes an Event"):
        event.record().elapsed_time(0)
    with raises(cf.ArgumentError, "cannot be pickled"):
        pickle.dumps(event)
