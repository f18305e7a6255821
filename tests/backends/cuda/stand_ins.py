"""Arrays that behave as other GPU libraries' do, in the fake driver's memory.

NumPy makes their capsules, from a view that is never read.
"""

import contextlib
import ctypes
import sys
import threading
from types import SimpleNamespace

import numpy as np

import cuferry as cf

CUDA, MANAGED = 2, 13  # DLPack's device types


class Stream:
    def __init__(self):
        ours = cf.Stream()
        self.ours, self.cuda_stream = ours, ours.__cuda_stream__()[1]
        self.ptr = self.handle = self.cuda_stream


class RawStream:
    """One that cuferry did not make, and that can be captured in the strictest mode."""

    def __init__(self, fake, blocking=False):
        cf.default_device()
        fake.push_context()
        self.driver, self.pointer = fake.library, ctypes.c_void_p()
        self.driver.cuStreamCreate(ctypes.byref(self.pointer), int(not blocking))
        self.ptr = self.handle = self.cuda_stream = self.pointer.value

    def __cuda_stream__(self):
        return 0, self.handle

    @contextlib.contextmanager
    def capturing(self):
        """Fails if the block invalidates the capture."""
        driver, graph, executable = self.driver, ctypes.c_void_p(), ctypes.c_void_p()
        assert driver.cuStreamBeginCapture_v2(self.pointer, 0) == 0
        yield SimpleNamespace(
            launch=lambda: driver.cuGraphLaunch(executable, self.pointer),
            destroy=lambda: driver.cuGraphExecDestroy(executable),
        )
        assert driver.cuStreamEndCapture(self.pointer, ctypes.byref(graph)) == 0
        driver.cuGraphInstantiateWithFlags(ctypes.byref(executable), graph, ctypes.c_uint64(0))
        driver.cuGraphDestroy(graph)


DEFAULT_STREAM = SimpleNamespace(cuda_stream=0, ptr=0)


class Memory:
    def __init__(self, values, read_only=False):
        self.dtype, self.storage = values.dtype, cf.upload(values.view(np.uint8))
        self.address = self.storage.__cuda_array_interface__["data"][0]
        self.interface = {**values.__array_interface__, "data": (self.address, read_only)}

    def __len__(self):
        return self.interface["shape"][0]


class WithInterface(Memory):
    """As Numba's."""

    stream = None

    @property
    def __cuda_array_interface__(self):
        return {**self.interface, "stream": self.stream and self.stream.handle}


class WithDLPack(Memory):
    kind, refuses_export = CUDA, False

    def __dlpack_device__(self):
        return self.kind, 0

    def __dlpack__(self, *, stream, max_version=None):
        assert not self.refuses_export
        self.stream_given = stream
        return self.as_numpy().__dlpack__(max_version=max_version)

    def as_numpy(self):
        return np.asarray(SimpleNamespace(__array_interface__=self.interface, storage=self.storage))


class BeforeVersionOne(WithDLPack):
    def __dlpack__(self, stream):
        return super().__dlpack__(stream=stream)


def pointer_in(capsule, name):
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
def describe_tensor(tensor, out):
    """Fills a DLTensor, which has 48 bytes and its device's type at 8."""
    numbers = tensor.as_numpy()
    tensor.strides = (ctypes.c_int64 * numbers.ndim)(
        *(s // numbers.itemsize for s in numbers.strides)
    )
    tensor.capsule = numbers.__dlpack__()
    ctypes.memmove(out, pointer_in(tensor.capsule, b"dltensor"), 48)
    ctypes.c_int32.from_address(out + 8).value = CUDA
    ctypes.c_void_p.from_address(out + 32).value = ctypes.addressof(tensor.strides)
    return 0


# Version 1, then the link to older versions and the five functions.
EXCHANGE_API = (ctypes.c_void_p * 7)(1, 0, 0, 0, 0, ctypes.cast(describe_tensor, ctypes.c_void_p))
EXCHANGE_NAME = ctypes.c_char_p(b"dlpack_exchange_api")
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Tensor(WithDLPack):
    __dlpack_c_exchange_api__ = new_capsule(EXCHANGE_API, EXCHANGE_NAME, None)
    requires_grad = False

    def untyped_storage(self):
        return self.storage

    def is_neg(self):
        return False

    def detach(self):
        detached = object.__new__(Tensor)
        detached.interface, detached.storage = self.interface, self.storage
        detached.refuses_export = self.refuses_export
        return detached

    def __dlpack__(self, **options):
        if self.requires_grad:
            raise BufferError("Can't export tensors that require gradient")
        return super().__dlpack__(**options)


class CuPyArray(WithDLPack):
    shape = property(lambda self: self.as_numpy().shape)
    size = property(lambda self: self.as_numpy().size)
    _c_contiguous = property(lambda self: self.as_numpy().flags.c_contiguous)

    @property
    def data(self):
        return SimpleNamespace(ptr=self.interface["data"][0], device_id=0, mem=self.storage)

    def __dlpack__(self, *, stream, max_version=None):
        """It divides its strides by the element's size as unsigned numbers."""
        capsule = super().__dlpack__(stream=stream)
        tensor = pointer_in(capsule, b"dltensor")
        if strides := ctypes.c_void_p.from_address(tensor + 32).value:
            first = ctypes.c_uint64.from_address(strides)
            first.value = first.value * self.dtype.itemsize % 2**64 // self.dtype.itemsize
        return capsule


class JaxArray(WithDLPack):
    def __dlpack__(self, *, stream, max_version=None):
        return super().__dlpack__(stream=stream)


class Library(threading.local):
    """Puts itself in `sys.modules`, so it is for tests that have a process of their own.

    Each thread has its own current stream.
    """

    def __init__(self, name):
        self.current, self.cuda = DEFAULT_STREAM, self
        self.Tensor, self.ndarray, self.Array = Tensor, CuPyArray, JaxArray
        self.array = {"torch": Tensor, "cupy": CuPyArray, "jax": JaxArray}[name]
        self.nn = SimpleNamespace(Parameter=None)
        sys.modules[name] = self

    def current_stream(self, gpu):
        return self.current

    get_current_stream = current_stream

    def is_initialized(self):
        return True

    def device(self, gpu):
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def side_stream(self):
        stream = self.current = Stream()
        yield stream
        self.current = DEFAULT_STREAM
