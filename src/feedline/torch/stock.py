"""Telling PyTorch's and torchvision's own code from users', and reading their lists of numbers."""

import array
import operator
from typing import Any

import numpy as np
import torch

from feedline.aliases import Array
from feedline.transforms.translation_rules import Untranslatable

_MOST_PICKED_FROM_RANGE = 100


def origin(function: Any) -> str:
    """Where a function's code was written. Its own attributes would be copied by `functools.wraps`."""
    code = getattr(function, "__code__", None)
    return "" if code is None else f"{function.__globals__.get('__name__')}.{code.co_qualname}"


def attribute(dataset: Any, name: str) -> Any:
    """An attribute that can be read once for a whole pass, which a property cannot."""
    if name not in vars(dataset) or isinstance(getattr(type(dataset), name, None), property):
        raise Untranslatable(f"{type(dataset).__name__}.{name} is not a plain attribute")
    return getattr(dataset, name)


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
    if type(values) is range and (places is None or len(places) > _MOST_PICKED_FROM_RANGE):
        chosen = np.arange(len(values)) if places is None else wrapped(places, len(values))
        return None if chosen is None else values.start + values.step * chosen
    if type(values) in (list, tuple, range):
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
