"""Batches whose size is not one number: by length, by shape, or by chance."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.errors import DataError, whole_number
from feedline.native.jit import kernel
from feedline.order import streams
from feedline.order.samplers import Rows, independently
from feedline.order.steps import offsets_of, runs

# Lengths that agree in this many leading bits count as equal. That costs under 3% of padding, and lets rows
# meet other rows in each epoch, while every epoch has the same number of batches.
_LENGTH_BITS = 6


class Groups(NamedTuple):
    """An epoch's rows, batch after batch."""

    rows: Array
    counts: Array
    buckets: Array | None = None
    """For each row, the place of its size in `Batching.image_sizes`."""


class Batching(ABC):
    """Divides an epoch's rows into batches."""

    is_random: ClassVar[bool] = False
    ranks_share_batches: ClassVar[bool] = False
    """Whether each batch is divided among the ranks. Otherwise they take whole batches in turn."""

    @abstractmethod
    def group(self, data: Rows, rows: Array, key: np.uint64, shuffle: bool, drop: bool) -> Groups:
        """`rows` of `data` are in the epoch's order. `drop` leaves out batches that fall short."""

    @property
    def image_sizes(self) -> Sequence[tuple[int, int]]:
        """The sizes to bring images to, by bucket."""
        return ()

    @property
    def largest(self) -> int | None:
        """The most rows that a batch can have, where that is known beforehand."""
        return None


@dataclass(frozen=True)
class ByLength(Batching):
    """A `batch_size` that puts rows of similar length together, as many as fit in a number of tokens.

    Parameters
    ----------
    max_tokens : int
        The most that a batch's rows times its longest row may come to. A longer row is an error.
    column : str, optional
        The ragged column that is measured. By default `input_ids`, or else the first ragged column.
    max_rows : int, optional
        The most rows in a batch, however short they are.

    Examples
    --------
    >>> data = fl.from_arrays(input_ids=[[1] * length for length in (2, 6, 3, 5, 2, 3)])
    >>> [batch.input_ids.shape for batch in fl.Loader(data, fl.ByLength(12))]
    [(4, 3), (2, 6)]
    """

    max_tokens: int
    column: str | None = None
    max_rows: int | None = None

    def __post_init__(self) -> None:
        whole_number("max_tokens", self.max_tokens, 1)
        if self.max_rows is not None:
            whole_number("max_rows", self.max_rows, 1)

    def group(self, data: Rows, rows: Array, key: np.uint64, shuffle: bool, drop: bool) -> Groups:
        lengths = np.maximum(data.lengths(self.column)[rows], 1).astype(np.int64)
        for place in np.flatnonzero(lengths > self.max_tokens)[:1]:
            raise DataError(
                f"row {rows[place]} has {lengths[place]:,} tokens, which no batch of max_tokens={self.max_tokens:,} "
                "can hold: raise it, or cut or leave out the long rows"
            )
        unit = 1 << np.maximum(np.frexp(lengths)[1] - _LENGTH_BITS, 0)
        lengths = np.minimum(-(-lengths // unit) * unit, self.max_tokens)
        by_length = lengths.argsort(kind="stable")
        counts = _fill_batches(lengths[by_length], self.max_tokens, self.max_rows or self.max_tokens)
        if not shuffle:
            return Groups(rows[by_length], counts)
        batches = streams.shuffled(key, len(counts))
        return Groups(rows[by_length[runs(offsets_of(counts)[batches], counts[batches])]], counts[batches])


@dataclass(frozen=True)
class Buckets(Batching):
    """A `batch_size` that puts images of similar proportions together, at one of several sizes.

    Each image goes to the size whose aspect ratio is nearest its own. Before the loader's transforms, it is
    resized until it covers that size, and its centre is kept.

    Parameters
    ----------
    batch_size : int
        The rows of a batch. The last batch of each bucket may have fewer.
    sizes : sequence of (int, int)
        The height and width of each bucket.

    Examples
    --------
    >>> data = fl.from_arrays(image=[np.zeros(shape, np.uint8) for shape in [(9, 20), (20, 11), (10, 22)]])
    >>> [batch.image.shape for batch in fl.Loader(data, fl.Buckets(2, [(4, 8), (8, 4)]))]
    [(2, 1, 4, 8), (1, 1, 8, 4)]
    """

    batch_size: int
    sizes: Sequence[tuple[int, int]]

    def __post_init__(self) -> None:
        whole_number("batch_size", self.batch_size, 1)
        if not len(self.sizes) or any(np.shape(size) != (2,) for size in self.sizes):
            raise ValueError(f"sizes must be a list of (height, width), not {self.sizes!r}")
        sizes = tuple(tuple(whole_number("a bucket's side", side, 1) for side in size) for size in self.sizes)
        object.__setattr__(self, "sizes", sizes)

    @property
    def image_sizes(self) -> Sequence[tuple[int, int]]:
        return self.sizes

    @property
    def largest(self) -> int:
        return self.batch_size

    def group(self, data: Rows, rows: Array, key: np.uint64, shuffle: bool, drop: bool) -> Groups:
        buckets = self._nearest(data.image_sizes()[rows])
        by_bucket, totals = buckets.argsort(kind="stable"), np.bincount(buckets, minlength=len(self.sizes))
        batches = totals // self.batch_size if drop else -(-totals // self.batch_size)
        within = runs(np.zeros_like(batches), batches) * self.batch_size
        starts = offsets_of(totals)[:-1].repeat(batches) + within
        counts = np.minimum(totals.repeat(batches) - within, self.batch_size)
        # A batch comes when its first row does, which shuffles the batches if the rows were shuffled.
        turns = by_bucket[starts].argsort()
        places = by_bucket[runs(starts[turns], counts[turns])]
        return Groups(rows[places], counts[turns], buckets[places])

    def _nearest(self, image_sizes: Array) -> Array:
        own, nearest = image_sizes[:, 1] / image_sizes[:, 0], np.zeros(len(image_sizes), np.int64)
        least = np.full(len(own), np.inf)
        for bucket, (height, width) in enumerate(self.sizes):
            stretch = np.maximum(own / (width / height), (width / height) / own)
            nearest[stretch < least], least = bucket, np.minimum(stretch, least)
        return nearest


@dataclass(frozen=True)
class Poisson(Batching):
    """A `batch_size` for private training: each row is in each batch independently, with one probability.

    Batches vary in size, and may be empty. Distributed ranks each take a part of every batch.

    Parameters
    ----------
    rate : float
        The probability, in (0, 1].
    steps : int, optional
        The batches of an epoch. By default `1 / rate`, rounded, so that each row comes about once.

    Examples
    --------
    >>> loader = fl.Loader(fl.from_arrays(x=np.arange(1000)), fl.Poisson(0.25), seed=0)
    >>> len(loader), all(200 < len(batch.x) < 300 for batch in loader)
    (4, True)
    """

    rate: float
    steps: int | None = None
    is_random = True
    ranks_share_batches = True

    def __post_init__(self) -> None:
        if not 0 < self.rate <= 1:
            raise ValueError(f"rate must be a probability in (0, 1], not {self.rate}")
        if self.steps is not None:
            whole_number("steps", self.steps, 1)

    def group(self, data: Rows, rows: Array, key: np.uint64, shuffle: bool, drop: bool) -> Groups:
        steps = (self.steps or math.floor(1 / self.rate + 0.5)) if len(rows) else 0
        batch_of, places = np.divmod(independently(key, steps * len(rows), self.rate), max(len(rows), 1))
        return Groups(rows[places], np.bincount(batch_of, minlength=steps))


@kernel
def _fill_batches(lengths: Array, max_tokens: int, max_rows: int) -> Array:
    """The rows of each batch, when each takes the next rows for as long as they fit."""
    counts, batches, longest = np.zeros(len(lengths) + 1, np.int64), 0, 0
    for length in lengths:
        longest = max(longest, length)
        if counts[batches] == max_rows or (counts[batches] + 1) * longest > max_tokens:
            batches, longest = batches + 1, length
        counts[batches] += 1
    return counts[: batches + (counts[batches] > 0)]
