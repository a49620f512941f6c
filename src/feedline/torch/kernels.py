"""Kernels that workers have loaded, loaded by their parent too. Otherwise every pass's workers would do it again."""

import contextlib
import functools
import importlib
import sys
import threading
from typing import Any

from numba.core.caching import NullCache
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target

Specialisation = tuple[str, str, Any]
"""A kernel's module and name, and the types of its arguments."""

_wanted: list[Specialisation] = []


class News:
    """The kernels that this process loads from now on."""

    def __init__(self) -> None:
        self._counts = {kernel: len(kernel.overloads) for _, _, kernel in _kernels(len(sys.modules))}

    def take(self) -> list[Specialisation]:
        news = []
        for module, name, kernel in _kernels(len(sys.modules)):
            if len(kernel.overloads) > (known := self._counts.get(kernel, 0)):
                news += [(module, name, types) for types in list(kernel.overloads)[known:]]
                self._counts[kernel] = len(kernel.overloads)
        return news


def load_soon(specialisations: list[Specialisation]) -> None:
    """At once on the main thread. Another might hold Numba's lock just as the next workers are forked."""
    _wanted.extend(specialisations)
    if threading.current_thread() is threading.main_thread():
        _load_wanted()


def prepare_to_fork() -> None:
    _load_wanted()
    _kernels(len(sys.modules))  # So that each worker need not search for them.
    if "torchvision" in sys.modules:
        _start_numba()


@functools.cache
def _start_numba() -> None:
    """Most of what the first kernel costs."""
    cpu_target.target_context.refresh()


def _load_wanted() -> None:
    """From Numba's cache on disk, where the worker found them or left them."""
    while _wanted:
        module, name, types = _wanted.pop()
        # A spawned worker imports Feedline anew, and after an upgrade has other kernels.
        with contextlib.suppress(AttributeError, ImportError, TypeError):
            getattr(importlib.import_module(module), name).compile(types)


@functools.lru_cache(1)
def _kernels(modules_imported: int) -> list[tuple[str, str, Dispatcher]]:
    return [
        (module, name, value)
        for module in list(sys.modules)
        if module.startswith("feedline.")
        for name, value in vars(sys.modules[module]).items()
        if isinstance(value, Dispatcher)
        and value.__module__ == module
        and not isinstance(value._cache, NullCache)
    ]
