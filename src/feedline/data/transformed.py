"""A data set whose rows come out transformed, for loaders other than ours."""

import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.coerce import checked_row
from feedline.columns.column import Source
from feedline.engine.engine import Engine
from feedline.engine.options import ImageLayout, Options
from feedline.errors import whole_number
from feedline.order import streams
from feedline.order.schedule import Picks, Schedule
from feedline.records import record_type


class Transformed:
    """What `Dataset.with_transform` returns: rows by number, each a named tuple of arrays of its own."""

    def __init__(
        self,
        sources: Mapping[str, Source],
        length: int,
        classes: list[str] | None,
        seed: int | None,
        transform: object,
        dtype: str,
        layout: ImageLayout,
    ) -> None:
        self.columns, self.classes = tuple(sources), classes
        self._length, self._seed, self._epoch = length, seed, 0
        options = Options(
            transform=transform, collate=list, dtype=dtype, layout=layout, threads=0, cache=False
        )
        self._engine = Engine(sources, options)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, row: int) -> Any:
        return self.__getitems__([row])[0]

    def __getitems__(self, rows: Sequence[int]) -> list[Any]:
        """PyTorch's loader asks for a whole batch through this, which is several times as fast."""
        numbers = np.array([checked_row(row, len(self)) for row in rows], np.int64)
        if self._seed is None:
            # Python's generator is the one that PyTorch's and Paddle's workers seed afresh for each epoch.
            keys = np.array([random.getrandbits(64) for _ in numbers], np.uint64)
        else:
            keys = streams.keys_at(streams.stream(self._seed, "rows", self._epoch), numbers)
        [samples] = self._engine.batches(_OneBatch(numbers, keys, self._seed or 0, self._epoch), 0, 1)
        record = record_type("Row", self.columns)
        return [record(*(_own(sample[name]) for name in self.columns)) for sample in samples]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def set_epoch(self, epoch: int) -> None:
        """Move on to another epoch's random draws, where there is a seed.

        Parameters
        ----------
        epoch : int
            From 0.

        Examples
        --------
        >>> rows = fl.from_arrays(image=np.zeros((4, 8, 8), np.uint8)).with_transform(T.RandomCrop(4), seed=0)
        >>> rows.set_epoch(1)
        """
        self._epoch = whole_number("epoch", epoch)


class _OneBatch(Schedule):
    steps = 1

    def __init__(self, rows: Array, keys: Array, seed: int, epoch: int) -> None:
        self._picks = Picks(rows, keys, np.array([len(rows)]))
        self.identity, self.batch_shape, self.seed, self.epoch = object(), (len(rows),), seed, epoch

    def picks(self, first: int, stop: int) -> Picks:
        return self._picks


def _own(value: Any) -> Any:
    """A row that is kept must not keep the whole buffer that it was made in."""
    if isinstance(value, tuple):
        return tuple(map(_own, value))
    return value.copy() if isinstance(value, np.ndarray) else value
