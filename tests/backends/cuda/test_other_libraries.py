"""The exchange with other GPU libraries, by way of stand-ins for them."""

import contextlib
import functools
import gc
import weakref
from dataclasses import dataclass

import numpy as np
import pytest
from backends.cuda import stand_ins
from backends.cuda.stand_ins import Library, WithDLPack, WithInterface
from module.support import fetch, raises
from numpy.typing import NDArray

import cuferry as cf
from cuferry._data import dlpack

WITH_CURRENT_STREAM = pytest.mark.parametrize("name", ["torch", "cupy"])


@dataclass
class Row:
    values: NDArray[np.float32]
    id: np.int32 = 0


def floats(*values):
    return np.array(values, np.float32)


@functools.cache
def kernels():
    source = "__global__ void scale(float* values) {} __global__ void take(Row row) {}"
    return cf.Module(source, types=[Row])


def scale(values, stream=None):
    kernels().scale[1, 1, 0, stream](values)


@contextlib.contextmanager
def holds_up(fake, stalled, follower):
    """Fails unless the block puts the stream `follower` behind the work on `stalled`."""
    kernels()  # loading waits for the whole device
    with fake.stalled(stalled._queue):
        yield
        marker = follower._queue.mark()
        assert not marker.done()
    marker.wait()


def test_each_protocol_gives_members_and_columns(fake):
    for kind in [WithInterface, WithDLPack, stand_ins.BeforeVersionOne]:
        values, offsets = kind(floats(1, 2, 4)), [0, 1, 1, 3]
        columns = cf.Columns(values=cf.Ragged(values, offsets), id=kind(np.int32([7, 8, 9])))
        rows = cf.upload(columns, Row)
        assert (fetch(rows["values"]), fetch(rows["id"])) == ([[1], [], [2, 4]], [7, 8, 9])
        assert rows["values"].values.__cuda_array_interface__["data"][0] == values.address
        assert fetch(cf.upload(Row(values))["values"]) == [1, 2, 4]


def test_offsets_on_the_device_go_to_a_kernel(fake):
    for kind in [WithInterface, WithDLPack]:
        cf.upload(cf.Columns(values=cf.Ragged(kind(floats(1, 2)), kind(np.int32([0, 1, 2])))), Row)
        assert len(fake.calls("cuLaunchKernel")) == 1


def test_every_type_of_number_is_recognised(fake):
    for kind in [WithInterface, WithDLPack]:
        for dtype in "?bhiqBHIQefdFD":
            numbers = np.array([[0, 1, 1], [1, 0, 1]], dtype)
            np.testing.assert_array_equal(cf.upload(kind(numbers)).download(), numbers, strict=True)


def test_negative_strides_that_were_divided_as_unsigned(fake):
    values = Library("cupy").array(floats(1, 2, 3))
    values.interface |= {"data": (values.address + 8, False), "strides": (-4,)}
    assert fetch(cf.upload(values)) == [3, 2, 1]


def test_read_only_arrays_are_refused_where_a_kernel_could_write(fake):
    one = floats(1)
    for values in [WithInterface(one, True), WithDLPack(one, True), Library("jax").array(one)]:
        with raises(cf.ArgumentError, "`values`", "read-only", "cuferry.upload"):
            scale(values)
        with raises(cf.DataError, "[0].values", "read-only"):
            cf.upload([Row(values)])
        scale(cf.upload(values))
    assert len(fake.calls("cuLaunchKernel")) == 3


def test_what_cannot_be_shared_is_refused(fake):
    class Sharded(WithDLPack):
        def __dlpack_device__(self):
            raise BufferError("it lies on two devices")

    with raises(cf.ArgumentError, "this Sharded cannot be shared: it lies on two devices"):
        scale(Sharded(floats(1)))
    with raises(cf.ArgumentError, "no C form", "Columns"):
        scale(WithInterface(np.zeros(1, "i4,f4")))
    with raises(cf.ArgumentError, "big-endian"):
        scale(WithInterface(np.zeros(1, ">f4")))


def test_a_tensor_is_borrowed_without_its_graph(fake):
    tensor = Library("torch").array(floats(1, 2))
    tensor.requires_grad = True
    row, graph, storage = cf.upload(Row(tensor)), weakref.ref(tensor), weakref.ref(tensor.storage)
    del tensor
    assert (graph(), fetch(row["values"])) == (None, [1, 2])
    del row
    gc.collect()
    cf.synchronize()
    assert storage() is None


def test_a_temporary_lives_until_its_kernel_ends(fake):
    stream, values = cf.Stream(), WithDLPack(floats(1))
    storage = weakref.ref(values.storage)
    kernels()
    with fake.stalled(stream._queue):
        scale(values, stream)
        assert values.stream_given == stream.__cuda_stream__()[1]
        del values
        cf.zeros(1, int)
        assert storage() is not None
    cf.synchronize()
    assert storage() is None


@WITH_CURRENT_STREAM
def test_a_launch_and_the_current_stream_follow_each_other(fake, name):
    library, ours = Library(name), cf.Stream()
    values = library.array(floats(1))
    with library.side_stream() as theirs:
        with holds_up(fake, theirs.ours, ours):
            scale(values, ours)
        with holds_up(fake, ours, theirs.ours):
            scale(values, ours)


def test_a_launch_and_the_stream_of_the_interface_follow_each_other(fake):
    values, ours = WithInterface(floats(1)), cf.Stream()
    values.stream = theirs = stand_ins.Stream()
    with holds_up(fake, theirs.ours, ours):
        scale(values, ours)
    with holds_up(fake, ours, theirs.ours):
        scale(values, ours)


@WITH_CURRENT_STREAM
def test_a_member_follows_the_stream_that_was_current_at_its_upload(fake, name):
    library, ours = Library(name), cf.Stream()
    values = library.array(floats(1))
    with library.side_stream() as theirs, holds_up(fake, theirs.ours, ours):
        row = cf.upload(Row(values), stream=theirs.ours)
        library.current = stand_ins.DEFAULT_STREAM
        kernels().take[1, 1, 0, ours](row)


@WITH_CURRENT_STREAM
def test_an_export_and_the_consumers_stream_follow_each_other(fake, name):
    library, ours, values = Library(name), cf.Stream(), cf.zeros(1, np.float32)
    with library.side_stream() as theirs:
        with holds_up(fake, ours, theirs.ours):
            scale(values, ours)
            values.__dlpack__(stream=theirs.handle)
        with holds_up(fake, theirs.ours, ours):
            scale(values, ours)
        with holds_up(fake, ours, theirs.ours):
            scale(values, ours)


@WITH_CURRENT_STREAM
def test_a_like_array_is_not_imported_but_is_checked_ordered_and_kept(fake, name):
    library, ours, launch = Library(name), cf.Stream(), kernels().scale[1, 1]
    first = library.array(floats(1))
    launch(first)
    values = library.array(floats(1, 2, 3))
    storage, values.refuses_export = weakref.ref(values.storage), True
    with library.side_stream() as theirs:
        with holds_up(fake, theirs.ours, ours):
            scale(values, ours)
        assert fake.calls("cuLaunchKernel")[-1][-1] == values.address
        with holds_up(fake, ours, theirs.ours):
            scale(values, ours)
            del values
            cf.zeros(1, int)
            assert storage() is not None
    cf.synchronize()
    assert storage() is None

    strided, misaligned = library.array(floats(1, 2, 3)), library.array(floats(1, 2))
    strided.interface |= {"shape": (2,), "strides": (8,)}
    misaligned.interface |= {"shape": (1,), "data": (misaligned.address + 2, False)}
    wrong = {"contiguous": strided, "aligned": misaligned, "`int`": library.array(np.int32([1]))}
    for mention, array in wrong.items():
        with raises(cf.ArgumentError, "`values`", mention):
            launch(array)


@WITH_CURRENT_STREAM
def test_a_like_array_has_its_own_count_and_last_axis(fake, name):
    library = Library(name)
    module = cf.Module("__global__ void f(cf::span<float3> points, float& one) {}")
    one = library.array(floats(1))
    for count in (1, 4):
        points = library.array(np.zeros((count, 2, 3), np.float32))
        module.f[1, 1](points, one)
        assert fake.calls("cuLaunchKernel")[-1][-2] == 2 * count << 64 | points.address
    with raises(cf.ArgumentError, "`points`", "last axis"):
        module.f[1, 1](library.array(np.zeros((3, 2), np.float32)), one)
    with raises(cf.ArgumentError, "`one`", "one element"):
        module.f[1, 1](points, library.array(floats(1, 2)))


def test_an_array_of_another_gpu_is_refused_whatever_its_protocol(fake):
    fake.set(gpus=2)
    there = cf.upload(floats(1, 2), device="cuda:1")
    interface, managed = WithInterface(floats(1, 2)), WithDLPack(floats(1, 2))
    managed.kind, managed_there = stand_ins.MANAGED, there.to(memory="managed")
    interface.interface["data"] = there.__cuda_array_interface__["data"]
    managed.interface["data"] = managed_there.__cuda_array_interface__["data"]
    for values in [interface, managed]:
        with raises(cf.ArgumentError, "`values`", "expected memory on cuda:0", "cuda:1"):
            scale(values)
        assert fetch(cf.upload(values)) == [1, 2]
    assert (there.__dlpack_device__(), managed_there.__dlpack_device__()) == ((2, 1), (13, 0))
    pinned = there.to(memory="pinned")
    interface.interface["data"] = pinned.__cuda_array_interface__["data"]
    scale(interface)
    assert len(fake.calls("cuLaunchKernel")) == 1


def test_an_interface_to_memory_that_no_gpu_reaches_is_refused(fake):
    values, host = WithInterface(floats(1)), floats(1)
    values.interface["data"] = host.ctypes.data, False
    with raises(cf.ArgumentError, "`values`", "no GPU can reach"):
        scale(values)


def test_an_export_goes_to_the_device_that_is_asked_for(fake):
    fake.set(gpus=2)
    values = cf.upload(floats(1, 2))
    assert np.from_dlpack(values, device="cpu").tolist() == [1, 2]
    with pytest.raises(BufferError, match="only as a copy"):
        np.from_dlpack(values, device="cpu", copy=False)
    for device in [(2, 1), (3, 0), (13, 0)]:
        capsule = values.__dlpack__(max_version=(1, 0), dl_device=device)
        tensor = dlpack.Imported(capsule)
        assert (tensor.device_type, tensor.device_id) == device
    with pytest.raises(BufferError, match="no cuda:2"):
        values.__dlpack__(dl_device=(2, 2))
