"""Queues, markers, and what is kept until work is done."""

import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from backends.cuda.driving import ONE, Loaded, Owner, allocate, get, until_blocked
from backends.cuda.stand_ins import RawStream

import cuferry as cf
from cuferry._backends.cuda.backend import CudaBackend
from cuferry._errors import ArgumentError


def queue_of(backend, kind):
    return backend.default_queue if kind == "default" else backend.new_queue()


def held(backend, markers):
    owner = Owner()
    backend.hold(owner, markers)
    return weakref.ref(owner)


def test_launches_on_the_default_queue_record_no_events(fake, backend):
    kernel, queue = Loaded(backend).kernel("nothing"), backend.default_queue
    fake.calls()
    for _ in range(20):
        kernel.launch(ONE, ONE, 0, queue, b"")
        queue.mark()
    assert [call[0] for call in fake.calls()] == ["cuLaunchKernel"] * 20


@pytest.mark.parametrize("kind", ["default", "new"])
def test_a_marker_covers_the_work_before_it(fake, backend, kind):
    queue = queue_of(backend, kind)
    early = queue.mark()
    assert early.done()
    with ThreadPoolExecutor(1) as threads, fake.stalled(queue):
        late = queue.mark()
        assert (early.done(), late.done(), late.queue) == (True, False, queue)
        waiting = threads.submit(late.wait)
        until_blocked(fake)  # which needs the GIL
        assert not waiting.done()
    waiting.result()
    assert late.done()


@pytest.mark.parametrize(("first", "second"), [("default", "new"), ("new", "default")])
def test_one_queue_waits_for_another_without_the_host(fake, backend, first, second):
    producer, consumer = queue_of(backend, first), queue_of(backend, second)
    source, target = (allocate(backend, 8).address for _ in range(2))
    with fake.stalled(producer):
        backend.zero(source, 8, producer)
        before = consumer.mark()
        consumer.wait_for(producer.mark())
        backend.copy(target, source, 8, consumer)
        after = consumer.mark()
        assert (before.done(), after.done()) == (True, False)
    after.wait()
    assert not get(backend, target, 8).any()


def test_a_queue_waits_for_a_marker_once(fake, backend):
    marker = backend.new_queue().mark()
    for _ in range(5):
        backend.default_queue.wait_for(marker)
    assert len(fake.calls("cuStreamWaitEvent")) == 1


def test_events_and_streams_do_not_pile_up(fake, backend):
    for _ in range(200):
        backend.new_queue().mark().wait()
    backend.synchronize()
    assert (fake["events"], fake["streams"]) == (1, 0)


def test_a_foreign_stream_is_one_queue_that_keeps_its_owner(fake, backend):
    owner = backend.new_queue()
    queue = backend.foreign_queue(owner.handle, owner)
    assert backend.foreign_queue(owner.handle, None) is queue
    assert backend.foreign_queue(0, None) is backend.foreign_queue(1, None) is backend.default_queue
    marker, watched = queue.mark(), weakref.ref(owner)
    del owner, queue
    assert watched() is not None
    del marker
    assert watched() is None


def test_the_per_thread_stream_is_another_queue_in_each_thread(backend):
    mine = backend.foreign_queue(2, None)
    with ThreadPoolExecutor(1) as threads:
        assert threads.submit(backend.foreign_queue, 2, None).result() is not mine


def test_another_gpus_stream_is_refused_but_its_markers_order(fake):
    fake.set(gpus=2)
    first, second = CudaBackend(0), CudaBackend(1)
    queue = first.new_queue()
    with pytest.raises(ArgumentError, match="got one of cuda:0"):
        second.foreign_queue(queue.handle, queue)
    with fake.stalled(queue):
        second.default_queue.wait_for(queue.mark())
        assert not second.default_queue.mark().done()


def test_an_owner_is_held_until_all_its_markers_are_done(fake, backend):
    slow, slower = backend.default_queue, backend.new_queue()
    with fake.stalled(slower):
        with fake.stalled(slow):
            both = held(backend, [slower.mark(), slow.mark()])
            one = held(backend, [slow.mark()])
            allocate(backend, 1)
            assert both() is not None
            assert one() is not None
        allocate(backend, 1)
        assert both() is not None
        assert one() is None
    backend.synchronize()
    assert both() is None


def test_a_loop_of_launches_lets_go_of_owners(backend):
    kernel, queue = Loaded(backend).kernel("nothing"), backend.default_queue
    first = held(backend, [queue.mark()])
    for _ in range(2000):
        kernel.launch(ONE, ONE, 0, queue, b"")
    assert first() is None


def test_an_owners_destructor_may_call_the_back_end(fake, backend):
    block, watched = allocate(backend, 512), Owner()
    weakref.finalize(watched, lambda: (backend.release(block, []), backend.synchronize()))
    backend.hold(watched, [backend.default_queue.mark()])
    del watched
    backend.synchronize()
    assert backend.pooled_bytes("device") == 512


def test_release_and_hold_make_no_driver_call(fake, backend):
    block = allocate(backend, 1, exact=True)
    fake.calls()
    backend.release(block, [backend.default_queue.mark()])
    backend.hold(Owner(), [backend.default_queue.mark()])
    assert fake.calls() == []


def test_a_new_thread_does_not_inherit_a_dead_ones_stream(backend):
    queues = []
    for _ in range(4):  # each is likely to get the identifier of the one before
        with ThreadPoolExecutor(1) as threads:
            queues.append(threads.submit(backend.foreign_queue, 2, None).result())
    assert len(set(queues)) == 4


def test_a_launch_for_the_per_thread_stream_is_ordered_in_whichever_thread_calls_it(fake):
    module, values = cf.Module("__global__ void f(int* p) {}"), cf.zeros(1, np.int32)
    launch = module.f[1, 1, 0, SimpleNamespace(__cuda_stream__=lambda: (0, 2))]
    launch(values)
    fake.calls()
    with ThreadPoolExecutor(1) as threads:
        threads.submit(launch, values).result()
    assert len(fake.calls("cuStreamWaitEvent")) == 1


def test_a_reused_handle_is_another_queue(fake, backend):
    old = RawStream(fake)
    marker = backend.foreign_queue(old.handle, None).mark()
    fake.library.cuStreamDestroy_v2(old.pointer)
    fake.set(reuse_stream=old.handle)
    new = RawStream(fake)
    assert new.handle == old.handle
    assert backend.foreign_queue(new.handle, new) is not marker.queue


def test_a_stream_that_was_first_seen_without_its_owner_keeps_it_later(fake, backend):
    owner = RawStream(fake)
    queue, watched = backend.foreign_queue(owner.handle, None), weakref.ref(owner)
    assert backend.foreign_queue(owner.handle, owner) is queue
    del owner
    assert watched() is not None
