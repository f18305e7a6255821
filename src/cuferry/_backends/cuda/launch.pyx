"""A loaded kernel, whose launch costs little more than the driver's own call."""

from ctypes import addressof, byref, c_int, c_void_p

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport uintptr_t
from libcpp.vector cimport vector

from cuferry._backends.cuda.context cimport Context, Handle, Status
from cuferry._backends.cuda.queues cimport Queue
from cuferry._backends.launching cimport Grid

from cuferry._backends.cuda.driver import CU, CUDA_KERNEL_NODE_PARAMS, CUlaunchAttributeValue
from cuferry._backends.protocol import Attributes
from cuferry._errors import ArgumentError, DeviceError, OutOfMemoryError


cdef extern from "native.h" namespace "cuferry" nogil:
    cdef cppclass Holders:
        Holders(int count)
        int load()

    void let_go(void* holders)


cdef int native_launch(kernel, const Grid* grid, queue, char* parameters) except -1:
    return (<Kernel>kernel).enqueue(grid, <Queue?>queue, parameters)


@cython.final
cdef class Kernel:
    cdef Context context
    cdef Handle function
    cdef object program  # which keeps the function loaded
    cdef readonly str name
    cdef vector[size_t] offsets
    cdef Py_ssize_t parameter_bytes
    cdef unsigned granted_shared_bytes
    cdef readonly bint is_cooperative
    cdef readonly object attributes
    cdef readonly int max_threads
    cdef readonly int max_shared_bytes

    def __init__(
        self, Context context, uintptr_t function, info, int block_shared_bytes, program,
        bint is_cooperative,
    ):
        def attribute(which):
            return context.get(c_int, "cuFuncGetAttribute", which, function)

        self.context = context
        self.function = <Handle>function
        self.program = program
        self.name = info.name
        self.offsets = [parameter.offset for parameter in info.parameters]
        self.parameter_bytes = max([p.offset + p.layout.size for p in info.parameters], default=0)
        self.is_cooperative = is_cooperative
        self.attributes = Attributes(
            registers=attribute(CU.FUNC_ATTRIBUTE_NUM_REGS),
            shared_bytes=attribute(CU.FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
            local_bytes=attribute(CU.FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES),
            max_threads=attribute(CU.FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
        )
        self.max_threads = self.attributes.max_threads
        self.max_shared_bytes = block_shared_bytes - self.attributes.shared_bytes
        self.granted_shared_bytes = attribute(CU.FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)

    @property
    def native_launch(self):
        return PyCapsule_New(<void*>native_launch, "native_launch", NULL)

    def launch(
        self, grid, block, unsigned shared_bytes, Queue queue not None, bytes parameters not None
    ):
        cdef Grid shape
        shape.blocks, shape.threads, shape.shared_bytes = grid, block, shared_bytes
        if len(parameters) < self.parameter_bytes:
            raise ArgumentError(
                f"{self.name} takes {self.parameter_bytes} bytes of parameters, "
                f"but got {len(parameters)}."
            )
        self.enqueue(&shape, queue, PyBytes_AS_STRING(parameters))

    cdef int enqueue(self, const Grid* grid, Queue queue, char* parameters) except -1:
        cdef Status status
        cdef Grid shown
        cdef Context context = self.context
        context.before_launch()
        try:
            self.grant_shared_memory(grid.shared_bytes)
            with nogil:
                status = context.native.launch(
                    self.function, grid.blocks, grid.threads, grid.shared_bytes, queue.stream,
                    parameters, self.offsets.data(), self.offsets.size(), self.is_cooperative,
                )
            context.check(status)
        except (DeviceError, OutOfMemoryError) as error:
            shown = grid[0]
            shape = f"{tuple(shown.blocks)}, {tuple(shown.threads)}, {shown.shared_bytes}"
            raise type(error)(f"Could not launch {self.name}[{shape}] on {error}") from None
        return context.remember_launch(self.name)

    def occupancy(self, int threads, unsigned shared_bytes):
        self.grant_shared_memory(shared_bytes)
        symbol = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
        return self.context.get(c_int, symbol, <uintptr_t>self.function, threads, shared_bytes)

    def add_node(self, graph, after, step):
        """Puts a launch into a graph, behind the node `after` if there is one. Returns its node."""
        cdef uintptr_t values = <uintptr_t>PyBytes_AS_STRING(step.parameters)
        self.grant_shared_memory(step.shared_bytes)
        each = (c_void_p * self.offsets.size())(*[values + offset for offset in self.offsets])
        launch = CUDA_KERNEL_NODE_PARAMS(
            <uintptr_t>self.function, *step.grid, *step.block, step.shared_bytes, addressof(each)
        )
        earlier = [byref(c_void_p(after)), 1] if after else [None, 0]
        node = self.context.get(c_void_p, "cuGraphAddKernelNode_v2", graph, *earlier, byref(launch))
        if self.is_cooperative:
            setting = CU.LAUNCH_ATTRIBUTE_COOPERATIVE, byref(CUlaunchAttributeValue(cooperative=1))
            self.context.call("cuGraphKernelNodeSetAttribute", node, *setting)
        return node

    cdef int grant_shared_memory(self, unsigned shared_bytes) except -1:
        """A kernel gets more than 48 KiB only on request. Occupancy follows what a launch uses."""
        if shared_bytes > self.granted_shared_bytes:
            self.context.call(
                "cuFuncSetAttribute",
                <uintptr_t>self.function,
                CU.FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                self.max_shared_bytes,
            )
            self.granted_shared_bytes = self.max_shared_bytes
        return 0


@cython.final
cdef class UserObject:
    """Tells when a graph, and every copy of it, can no longer run."""

    cdef Holders* holders

    def __init__(self, Context context, graph):
        self.holders = new Holders(2)
        callback = [<uintptr_t>self.holders, <uintptr_t><void*>let_go]
        handle = context.get(
            c_void_p, "cuUserObjectCreate", *callback, 1, CU.USER_OBJECT_NO_DESTRUCTOR_SYNC
        )
        context.call("cuGraphRetainUserObject", graph, handle, 1, CU.GRAPH_USER_OBJECT_MOVE)

    def __dealloc__(self):
        if self.holders:
            let_go(self.holders)

    @property
    def is_released(self):
        return self.holders.load() == 1
