"""Columns that nobody stores: each row's number, its length, and its values in a wider dtype."""

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column, ColumnOver


class RowNumbers(Column):
    shape, dtype = (), np.dtype(np.int64)

    def __init__(self, length: int) -> None:
        self._length = length

    def __len__(self) -> int:
        return self._length

    def take(self, rows: Array) -> Array:
        return rows.astype(np.int64)


class Lengths(ColumnOver):
    """The length of each row of a ragged column, before it is padded."""

    shape, dtype = (), np.dtype(np.int64)

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        self.kind = "values"

    def take(self, rows: Array) -> Array:
        return self.column.lengths(rows).astype(np.int64)


class AsInt64(ColumnOver):
    """Small integers as the int64 that loss functions want. They are converted only as they are read."""

    dtype = np.dtype(np.int64)

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        self.ragged = column.ragged

    @property
    def shape(self) -> tuple[int, ...]:
        return self.column.shape

    def take(self, rows: Array) -> Array:
        return self.column.take(rows).astype(np.int64)

    def unpadded(self, rows: Array) -> tuple[Array, Array]:
        values, lengths = self.column.unpadded(rows)
        return values.astype(np.int64), lengths

    def lengths(self, rows: Array) -> Array:
        return self.column.lengths(rows)
