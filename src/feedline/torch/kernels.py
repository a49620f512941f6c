"""Kernels that workers have loaded, loaded by their parent too. Otherwise every pass's workers would do it again."""

import functools
import importlib
import sys
from typing import Any

from numba.core.caching import NullCache
from numba.core.dispatcher import Dispatcher

Specialisation = tuple[str, str, Any]
"""A kernel's module and name, and the types of its arguments."""


def loaded() -> list[Specialisation]:
    return [
        (module, name, types)
        for module, name, kernel in _kernels(len(sys.modules))
        for types in kernel.overloads
    ]


def load(specialisations: list[Specialisation]) -> None:
    """From Numba's cache on disk, where the worker found them or left them."""
    for module, name, types in specialisations:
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
