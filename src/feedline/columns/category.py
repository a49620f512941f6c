"""Columns whose many rows share few values: the ids of natural clients, and sets of labels."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column
from feedline.columns.ragged import RaggedColumn


class CategoryColumn(Column):
    """Row i is `names[codes[i]]`.

    `codes` holds an integer a row, and may be a memory map. `names` holds distinct ids in the file's order,
    also those that own no row: `str` objects, or int64 where the format has numbers.
    """

    shape = ()

    def __init__(self, codes: Array, names: Array | Sequence[str] | Sequence[int]) -> None:
        if not isinstance(names, np.ndarray):
            names = np.array(names, np.int64 if all(isinstance(name, int) for name in names) else object)
        self.codes = np.asarray(codes).view()
        self.names = names.astype(object) if names.dtype.kind == "U" else names.view()
        self.codes.flags.writeable = self.names.flags.writeable = False

    @classmethod
    def of_runs(cls, names: Array | Sequence[str] | Sequence[int], counts: Array | Sequence[int]) -> Self:
        """The first `counts[0]` rows are `names[0]`, and so on."""
        return cls(np.repeat(np.arange(len(names), dtype=np.int32), counts), names)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.names.dtype

    def take(self, rows: Array) -> Array:
        return self.names[self.codes[rows]]

    def whole(self) -> Array:
        return self.names[self.codes]


class MultiHotColumn(Column):
    """Several labels a row, as float32 with a 1 for each. Only their ids are stored."""

    dtype = np.dtype(np.float32)

    def __init__(self, ids: RaggedColumn, classes: list[str]) -> None:
        self.ids, self.classes, self._width = ids, classes, len(classes)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._width,)

    def take(self, rows: Array) -> Array:
        ids, counts = self.ids.unpadded(rows)
        hot = np.zeros((len(rows), self._width), np.float32)
        hot[np.repeat(np.arange(len(rows)), counts), ids] = 1
        return hot
