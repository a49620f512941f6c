"""Columns of int64 rows, cut on demand from compact arrays of tokens."""

import dataclasses
from abc import abstractmethod
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Calls, Column, Source
from feedline.order import streams
from feedline.text.arrays import Slots, TokenArrays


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
    """int64 rows of `length` ids, filled up with `padding`."""

    writes_in_place = True

    def __init__(self, count: int, length: int, padding: int) -> None:
        super().__init__(count, (length,), np.int64)
        self.length = length
        self.padding: int = padding

    @abstractmethod
    def take_into(self, rows: Array, values: Array, places: Array) -> None: ...

    def take(self, rows: Array) -> Array:
        values = np.empty((len(rows), self.length), np.int64)
        self.take_into(rows, values, np.arange(len(rows)))
        return values

    def _write(self, tokens: TokenArrays, starts: Array, sizes: Array, values: Array, places: Array) -> None:
        """Give each row at most `sizes` of the tokens from `starts` on."""
        slots = Slots(places * self.length, (places + 1) * self.length)
        tokens.gather(starts, sizes.clip(0, self.length), slots, values, self.padding)


@dataclasses.dataclass(frozen=True)
class Cuts:
    """Where windows lie in `lanes` equal stretches of text. Row i is window `i // lanes` of lane `i % lanes`."""

    tokens: int
    """In each lane. All but the last are inputs."""
    lanes: int
    length: int
    stride: int
    second: int
    """Where the second window starts. Before `stride`, it shortens the first, and takes one more at the end."""

    @property
    def windows(self) -> int:
        """In each lane: as many as reach its end."""
        inputs = self.tokens - 1
        usual = 1 + -(-max(inputs - max(self.length, self.stride), 0) // self.stride)
        return usual + (self.second < self.stride)

    def locate(self, rows: Array) -> tuple[Array, Array]:
        """Where the inputs of each of `rows` start, and at most how many it has."""
        window, lane = np.divmod(rows, self.lanes)
        starts, inputs = self._starts(window), self.tokens - 1
        stops = self._starts(window + 1) + max(self.length - self.stride, 0)
        stops = np.where(window + 1 < self.windows, np.minimum(stops, inputs), inputs)
        return lane * self.tokens + starts, stops - starts

    def moved(self, seed: int, epoch: int) -> "Cuts":
        """The cuts of that epoch. Each place is used once before any comes again."""
        turn, place = divmod(epoch, self.stride - 1)
        second = streams.shuffled(streams.stream(seed, "jitter", turn), self.stride - 1, np.array([place]))[0]
        return dataclasses.replace(self, second=1 + int(second))

    def _starts(self, windows: Array) -> Array:
        # The last window keeps at least one target: the loss of a batch without any is NaN.
        return (self.second + (windows - 1) * self.stride).clip(0, self.tokens - 2)


class Windows(TokenRows):
    """Inputs, or the targets one token later. `corpus` is a Corpus, which knows how to be pickled."""

    def __init__(self, corpus: Any, cuts: Cuts, is_target: bool, padding: int) -> None:
        super().__init__(cuts.lanes * cuts.windows, cuts.length, padding)
        self.corpus, self._cuts, self._is_target = corpus, cuts, is_target
        self.editable = any(part.editable for part in corpus._arrays.parts)

    @property
    def computes(self) -> bool:
        return self._cuts.second < self._cuts.stride

    def take_into(self, rows: Array, values: Array, places: Array) -> None:
        starts, sizes = self._cuts.locate(rows)
        self._write(self.corpus._arrays, starts + self._is_target, sizes, values, places)

    def compute(self, rows: Array, calls: Calls) -> Source:
        if not self.computes:
            return Source(self, rows)
        return Source(
            Windows(self.corpus, self._cuts.moved(calls.seed, calls.epoch), self._is_target, self.padding),
            rows,
        )


class LaneNumbers(ComputedColumn):
    """The lane of each row of `Windows`."""

    def __init__(self, count: int, lanes: int) -> None:
        super().__init__(count, (), np.int64)
        self._lanes = lanes

    def take(self, rows: Array) -> Array:
        return rows % self._lanes
