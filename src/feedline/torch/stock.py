"""Telling PyTorch's and torchvision's own code from users', and reading their lists of numbers."""

import argparse
import array
import contextlib
import dis
import functools
import inspect
import operator
from typing import Any

import numpy as np
import torch

from feedline.aliases import Array
from feedline.transforms.translation_rules import Untranslatable

# What a function that only seeds a worker refers to. With `manual_seed` it would change torchvision's draws.
_SEEDING = frozenset({"initial_seed", "random", "seed", "get_state"})
_SEEDED = ("torch", "numpy", "numpy.random", "random")
_ASSIGNING = ("STORE_GLOBAL", "STORE_ATTR", "STORE_DEREF")
_LIGHTNINGS_SEEDING = "utilities.seed.pl_worker_init_function"


def origin(function: Any) -> str:
    """Where a function's code was written. Its own attributes would be copied by `functools.wraps`."""
    code = getattr(function, "__code__", None)
    return "" if code is None else f"{function.__globals__.get('__name__')}.{code.co_qualname}"


def attribute(dataset: Any, name: str) -> Any:
    """An attribute that can be read once for a whole pass, which a property cannot."""
    if name not in vars(dataset) or isinstance(getattr(type(dataset), name, None), property):
        raise Untranslatable(f"{type(dataset).__name__}.{name} is not a plain attribute")
    return getattr(dataset, name)


def only_seeds(function: Any) -> bool:
    """Whether a `worker_init_fn` just seeds NumPy and `random`, as in PyTorch's notes on reproducibility."""
    if origin(function.func if isinstance(function, functools.partial) else function).endswith(
        _LIGHTNINGS_SEEDING
    ):
        return True
    if not inspect.isfunction(function) or function.__code__.co_argcount != 1:
        return False
    code, known, values = function.__code__, {*_SEEDING, "int"}, outer_names(function)
    for name, value in values.items():
        if isinstance(value, argparse.Namespace):
            known |= {option for option, setting in vars(value).items() if type(setting) is int}
        elif type(value) is not int and not (inspect.ismodule(value) and value.__name__ in _SEEDED):
            return False
        known.add(name)
    assigns = any(step.opname.startswith(_ASSIGNING) for step in dis.get_instructions(code))
    return known.issuperset(code.co_names) and not assigns and not any(map(inspect.iscode, code.co_consts))


def outer_names(function: Any) -> dict[str, Any]:
    """The globals and the enclosing functions' variables that a function reads."""
    code = function.__code__
    read = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    values = {name: function.__globals__[name] for name in read if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # Not yet assigned.
            values[name] = cell.cell_contents
    return values


def as_array(values: Any) -> Array | None:
    """A view of an array or of a plain tensor in main memory; None for anything else."""
    if type(values) is torch.Tensor:
        try:
            return values.numpy()
        except (RuntimeError, TypeError):  # On a device, with a gradient, or of a dtype that NumPy lacks.
            return None
    return np.asarray(values) if type(values) in (np.ndarray, np.memmap) else None


def whole_numbers(values: Any, places: Array | None = None) -> Array | None:
    """`values[place]` for each place, or all of them, as new int64. None unless they are whole numbers."""
    if type(values) is range:
        return values.start + values.step * (np.arange(len(values)) if places is None else places)
    if type(values) in (list, tuple):
        if values and getattr(values[0], "ndim", 0):  # A tensor of one element would pass for a number.
            return None
        try:
            return np.frombuffer(
                array.array("q", values if places is None else picked(values, places)), np.int64
            )
        except (TypeError, OverflowError):
            return None
    numbers = as_array(values.cpu() if type(values) is torch.Tensor else values)
    if numbers is None or numbers.ndim != 1 or numbers.dtype.kind not in "iu":
        return None
    return (numbers if places is None else numbers[places]).astype(np.int64)


def picked(values: Any, places: Array) -> Any:
    """`values[place]` for each place, with the loop in C."""
    numbers = places.tolist()
    return operator.itemgetter(*numbers)(values) if len(numbers) > 1 else [values[i] for i in numbers]


def wrapped(rows: Array, length: int) -> Array | None:
    """Negative rows count from the end. None if any is out of range."""
    low, high = (rows.min(), rows.max()) if len(rows) else (0, -1)
    if low < -length or high >= length:
        return None
    return rows % length if low < 0 else rows
