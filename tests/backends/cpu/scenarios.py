"""Each runs in a process of its own, named by the first argument, and prints what it saw."""

import ctypes
import faulthandler
import os
import resource
import signal
import sys
from pathlib import Path

import numpy as np

import cuferry as cf

module = cf.Module.from_file(Path(__file__).with_name("mistakes.cu"))


def filled():
    values = cf.zeros(4096, np.int32)
    module.fill[64, 64](values)
    return int(values.download().sum()) == 7 * 4096


def fork():
    filled()
    if child := os.fork():
        print(os.waitpid(child, 0)[1], filled())
    else:
        os._exit(not filled())


def address_space_cap():
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (400 << 20),) * 2)
    try:
        cf.zeros(1 << 30, np.uint8)
    except cf.OutOfMemoryError as error:
        print(error)
    for _ in range(20):
        cf.zeros(100 << 20, np.uint8)
    order = cf.zeros(1024, np.int32)
    module.relay[1, 128](cf.zeros(1, np.int32), order)
    print(filled(), order.download()[0])


def threads_used():
    before = len(os.listdir("/proc/self/task"))
    module.fill[4096, 256](cf.zeros(1 << 20, np.int32))
    print(len(os.listdir("/proc/self/task")) - before + 1)


def interrupt(launch, *arguments):
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        launch(*arguments)
    except KeyboardInterrupt:
        print("stopped", filled())


def interrupt_computing():
    interrupt(module.count_for_long[64, 64], cf.zeros(4096, np.uint32))


def interrupt_polling():
    interrupt(module.wait_for_long[64, 64], cf.zeros(1, np.int32))


def crash_outside_a_kernel():
    filled()
    faulthandler.enable()
    try:
        module.divide[1, 1](0, cf.zeros(1, np.int32))
    except cf.KernelError:
        print("caught", flush=True)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(8)


globals()[sys.argv[1]]()
