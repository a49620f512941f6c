"""Arithmetic on a tensor of 8-bit pixels, as a table of what each level has become in each channel.

PyTorch itself works on the table, so the values are its own to the last bit, in any dtype.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import torch

from feedline.aliases import Array

# Arithmetic with random numbers gives a new table for each sample, which is not worth keeping.
_MOST_KEPT = 16

Scaling = tuple[tuple[float, ...], tuple[float, ...]]


class Levels:
    def __init__(self, table: torch.Tensor, is_unchanged: bool = False) -> None:
        """`table` is (channels, 1, 256), and so stands for an image in any operation on single values."""
        self.table, self.dtype, self.is_unchanged = table, table.dtype, is_unchanged
        self.bits: Array = table.view(torch.uint8).numpy().view(f"u{table.element_size()}")[:, 0]
        """The table as (channels, 256) unsigned integers."""
        self.scaling: Scaling | None = None
        """The means and deviations, if the values are (level / 255 - mean) / std, which a stage can write."""
        self._results: dict[Hashable, Levels | None] = {}

    def after(self, key: Hashable, operation: Callable[[torch.Tensor], Any]) -> "Levels | None":
        """The levels after the operation that `key` names: these if it returns its input as it was.

        None if it does not give one value for each.
        """
        if key in self._results:
            return self._results[key]
        given = self.table.clone()
        try:
            table, result = operation(given), None
        except RuntimeError:  # It is raised again by the real image, with that one's shape in its message.
            return None
        if table is given and torch.equal(table, self.table):
            result = self
        elif type(table) is torch.Tensor and table.shape == given.shape and _fits_a_word(table):
            result = Levels(table.contiguous())
        if len(self._results) < _MOST_KEPT:
            self._results[key] = result
        return result


@functools.cache
def unchanged(channels: int) -> Levels:
    return Levels(torch.arange(256, device="cpu").to(torch.uint8).repeat(channels, 1, 1), is_unchanged=True)


@functools.cache
def over_255(channels: int, dtype: torch.dtype) -> Levels:
    """What ToTensor gives."""
    levels = Levels(unchanged(channels).table.to(dtype).div(255))
    levels.scaling = ((0.0,), (1.0,)) if dtype == torch.float32 else None
    return levels


def _fits_a_word(table: torch.Tensor) -> bool:
    return table.is_cpu and table.element_size() <= 8 and not table.requires_grad
