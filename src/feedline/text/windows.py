"""Columns of int64 rows, cut on demand from a compact array of tokens."""

from abc import abstractmethod
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column
from feedline.native.jit import kernel


class ComputedColumn(Column):
    """A column that knows its size, and works out its rows when they are asked for."""

    def __init__(self, count: int, shape: tuple[int, ...], dtype: Any) -> None:
        self._count, self._shape, self._dtype = count, shape, np.dtype(dtype)

    def __len__(self) -> int:
        return self._count

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype


class TokenRows(ComputedColumn):
    """Rows of `length` tokens. Targets are the same runs as inputs, one token later."""

    def __init__(self, count: int, length: int, is_target: bool, padding: int) -> None:
        super().__init__(count, (length,), np.int64)
        self._length, self._shift, self.padding = length, int(is_target), padding

    @abstractmethod
    def runs(self, rows: Array) -> tuple[Array, Array, Array]:
        """An array of tokens, where each row's run starts in it, and how many of its places may be filled."""

    def take(self, rows: Array) -> Array:
        tokens, starts, sizes = self.runs(rows)
        values = np.empty((len(rows), self._length), np.int64)
        _fill_rows(tokens, starts + self._shift, sizes, self.padding, values)
        return values


class Windows(TokenRows):
    """Row i is window `i // lanes` of lane `i % lanes`."""

    def __init__(self, corpus: Any, lanes: int, length: int, is_target: bool, padding: int) -> None:
        self._corpus, self._lanes, self._lane_length = corpus, lanes, len(corpus) // lanes
        super().__init__(lanes * -(-(self._lane_length - 1) // length), length, is_target, padding)

    def runs(self, rows: Array) -> tuple[Array, Array, Array]:
        window, lane = np.divmod(rows, self._lanes)
        before = window * self._length
        return self._corpus.tokens, lane * self._lane_length + before, self._lane_length - 1 - before


class Lanes(ComputedColumn):
    """The lane of each row of `Windows`."""

    def __init__(self, count: int, lanes: int) -> None:
        super().__init__(count, (), np.int64)
        self._lanes = lanes

    def take(self, rows: Array) -> Array:
        return rows % self._lanes


@kernel
def _fill_rows(tokens: Array, starts: Array, sizes: Array, padding: int, values: Array) -> None:
    for row in range(len(values)):
        size = max(min(sizes[row], values.shape[1]), 0)
        run, filled = tokens[starts[row] : starts[row] + size], values[row]
        for place in range(len(run)):
            filled[place] = run[place]
        filled[len(run) :] = padding
