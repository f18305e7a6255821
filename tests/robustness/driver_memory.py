"""The memory that this process holds of the CUDA driver.

The driver reports only what is free on the whole GPU, which other processes change, and NVML's
figures for each process are missing in containers. So the driver's calls are counted.
"""

from cuferry._backends.cuda import driver

ALLOCATING = {"cuMemAlloc_v2": "gpu", "cuMemAllocManaged": "gpu", "cuMemHostAlloc": "pinned"}
FREEING = ("cuMemFree_v2", "cuMemFreeHost")


class DriverMemory:
    """Counts from the moment that it is made."""

    def __init__(self):
        self.live = {}
        self.driver_function, driver.function = driver.function, self.function

    def bytes_in(self, space):
        return sum(size for kind, size in list(self.live.values()) if kind == space)

    def function(self, symbol):
        call = self.driver_function(symbol)

        def allocate(result, size, *flags):
            status = call(result, size, *flags)
            if status == 0:
                self.live[result._obj.value] = ALLOCATING[symbol], size
            return status

        def free(address):
            del self.live[address]  # first, since another thread may be given the address at once
            return call(address)

        return allocate if symbol in ALLOCATING else free if symbol in FREEING else call
