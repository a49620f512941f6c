"""The share of loading that holds the GIL. It limits how many threads can work: at 2%, fifty.

With `threads=0` one thread does all the work, the tasks' and the loop's. The system's profiling timer
interrupts it at even steps of CPU time, and a compiled handler asks the interpreter whether it holds the GIL.
A figure of 2% has a standard error of 0.3.
"""

import ctypes
import signal

import numpy as np

import feedline as fl
from benchmarks import ours
from benchmarks.inputs import photographs
from benchmarks.rows import Measure, Row, Skip
from benchmarks.suites import annotated
from benchmarks.workloads import IN_MEMORY

_INTERVAL, _SAMPLES = 0.001, 2500
_PHOTOGRAPHS = ("imagenet", "imagenet-plain", "imagenet-eval")


def percent_held(work, samples=_SAMPLES):
    """Call `work()` until the timer has fired `samples` times. Python's own signal handlers wait for the GIL."""
    if not hasattr(signal, "setitimer"):
        raise Skip("the system has no interval timer")
    tally = np.zeros(2, np.int64)
    handler, set_handler = _counting_handler(tally), ctypes.CDLL(None).signal
    set_handler.argtypes, set_handler.restype = (ctypes.c_int, ctypes.c_void_p), ctypes.c_void_p
    before = set_handler(signal.SIGPROF, handler.address)
    signal.setitimer(signal.ITIMER_PROF, _INTERVAL, _INTERVAL)
    try:
        while tally.sum() < samples:
            work()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        set_handler(signal.SIGPROF, before)
    return float(100 * tally[1] / tally.sum())


def _counting_handler(tally):
    """A C function that adds one to `tally[1]` if its thread holds the GIL, and else to `tally[0]`."""
    import numba

    holds_gil = ctypes.CFUNCTYPE(ctypes.c_int)(("PyGILState_Check", ctypes.pythonapi))
    address, pointer = tally.ctypes.data, numba.types.CPointer(numba.int64)

    @numba.extending.intrinsic
    def as_pointer(_, number):
        return pointer(number), lambda context, builder, _, given: builder.inttoptr(
            given[0], context.get_value_type(pointer)
        )

    @numba.cfunc("void(int32)")
    def handler(_):
        as_pointer(address)[holds_gil()] += 1

    return handler


def loader(workload, folder=None, cache=False):
    if workload == "detection":
        return annotated.loader(workload, folder, threads=0)
    dataset = fl.read.image_folder(folder) if folder else ours.in_memory(IN_MEMORY[workload])
    return ours.loader(dataset, workload, threads=0, cache=cache)


def share(*arguments):
    batches = loader(*arguments)

    def epoch():
        # Looking at a batch would add the loop's own Python.
        for _ in batches:
            pass

    epoch()
    return percent_held(epoch)


def _row(name, *arguments, target=None, note=""):
    return Row(f"gil-{name}", Measure(share, arguments), target=target, unit="%", note=note)


ROWS = [
    _row("cifar", "cifar"),
    _row("mnist", "mnist"),
    *(_row(name, name, photographs, target=2, note="cache=False") for name in _PHOTOGRAPHS),
    _row("imagenet-cached", "imagenet", photographs, "auto", target=2, note="from decoded pixels"),
    _row("detection", "detection", annotated.annotated_photographs, target=2, note="cache=False"),
]
