"""CuPy's texture and surface objects as arguments, by way of stand-ins for them."""

import gc
import sys
import weakref
from types import SimpleNamespace

from backends.cuda.stand_ins import Library
from module.support import raises

import cuferry as cf

SOURCE = "__global__ void sample(cudaTextureObject_t t, cudaSurfaceObject_t s, int n) {}"


class TextureObject:
    ptr = 0x1234


class SurfaceObject:
    ptr = 0x5678


def install():
    classes = SimpleNamespace(TextureObject=TextureObject, SurfaceObject=SurfaceObject)
    sys.modules["cupy.cuda.texture"] = classes
    return Library("cupy")


def test_the_handles_are_passed_and_the_objects_outlive_the_kernel(fake):
    cupy, module, stream = install(), cf.Module(SOURCE), cf.Stream()
    texture = TextureObject()
    alive = weakref.ref(texture)
    with cupy.side_stream() as filling, fake.stalled(filling.ours._queue):
        module.sample[1, 1, 0, stream](texture, SurfaceObject(), 0)
        del texture
        gc.collect()
        assert not stream._queue.mark().done()
        assert alive() is not None
    cf.synchronize()
    assert fake.calls("cuLaunchKernel")[-1][-3:] == (0x1234, 0x5678, 0)
    gc.collect()
    assert alive() is None


def test_an_object_of_the_wrong_kind_or_device_is_refused(fake):
    install()
    sample = cf.Module(SOURCE).sample[1, 1]
    with raises(cf.ArgumentError, "`t`", "cudaSurfaceObject_t"):
        sample(SurfaceObject(), 0, 0)
    with raises(cf.ArgumentError, "`n`", "cudaTextureObject_t"):
        sample(0, 0, TextureObject())
    with raises(cf.ArgumentError, "`t`", "on the CPU"):
        cf.Module(SOURCE, device="cpu").sample[1, 1](TextureObject(), 0, 0)
