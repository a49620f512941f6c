"""A column made of many arrays that lie apart in one file, as each client's do in HDF5."""

import math
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column, OpenImages
from feedline.columns.dense import DenseColumn
from feedline.order.steps import offsets_of


def row_at_every_byte(file: Array, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    """A view of the bytes `file` in which row i is the C-ordered array that starts at byte i."""
    row = np.ndarray(shape, dtype, file)
    return np.ndarray((len(file) - row.nbytes + 1, *shape), dtype, file, 0, (1, *row.strides))


class ScatteredColumn(Column):
    """Block b has `counts[b]` rows, end to end from byte `addresses[b]` of a mapped file, at any alignment.

    `everywhere` is the file's `row_at_every_byte`, perhaps with the axes of a row transposed.
    """

    def __init__(self, everywhere: Array, addresses: Array, counts: Array) -> None:
        self._everywhere = DenseColumn(everywhere)
        self._row_bytes = math.prod(everywhere.shape[1:]) * everywhere.itemsize
        self._offsets = offsets_of(counts)
        self._row_zero = addresses - self._offsets[:-1] * self._row_bytes
        self.resident = self._everywhere.resident

    def __len__(self) -> int:
        return int(self._offsets[-1])

    @property
    def shape(self) -> tuple[int, ...]:
        return self._everywhere.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._everywhere.dtype

    def take(self, rows: Array) -> Array:
        return self._everywhere.take(self._addresses(rows))

    def check(self) -> None:
        self._everywhere.check()

    def open_images(self, rows: Array) -> OpenImages:
        return self._everywhere.open_images(self._addresses(rows))

    def _addresses(self, rows: Array) -> Array:
        blocks = self._offsets.searchsorted(rows, "right") - 1
        return self._row_zero[blocks] + rows * self._row_bytes
