"""The global order of an epoch: which row stands at each position."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from feedline.aliases import Array
from feedline.errors import whole_number
from feedline.order import streams

_BLOCKS_MIXED = 8


class Order(NamedTuple):
    """Rows are worked out only for the positions asked for, so an epoch of any size starts at once."""

    length: int
    rows_at: Callable[[Array], Array]


def in_order(length: int) -> Order:
    return Order(length, lambda positions: positions)


def listed(rows: Array) -> Order:
    return Order(len(rows), rows.__getitem__)


def shuffled(order: Order, key: np.uint64) -> Order:
    return Order(
        order.length, lambda positions: order.rows_at(streams.shuffled(key, order.length, positions))
    )


def shuffled_in_blocks(order: Order, offsets: Array, key: np.uint64) -> Order:
    """Shuffle the blocks that `offsets` cut `order` into, and then the rows within every few blocks."""
    blocks = streams.shuffled(key, len(offsets) - 1)
    starts = np.concatenate([[0], np.diff(offsets)[blocks].cumsum()])
    groups = np.append(starts[:-1:_BLOCKS_MIXED], order.length)

    def rows_at(positions: Array) -> Array:
        group_of = groups.searchsorted(positions, "right") - 1
        mixed = np.empty_like(positions)
        for group in np.unique(group_of).tolist():
            inside, (low, high) = group_of == group, groups[group : group + 2].tolist()
            mixed[inside] = low + streams.shuffled(
                streams.stream(int(key), group), high - low, positions[inside] - low
            )
        place = starts.searchsorted(mixed, "right") - 1
        return order.rows_at(offsets[blocks[place]] + mixed - starts[place])

    return Order(order.length, rows_at)


def independently(key: np.uint64, population: int, rate: float) -> Array:
    """Rising numbers below `population`, each drawn with probability `rate`. The gaps are geometric."""
    if rate >= 1:
        return np.arange(population)
    scale, count = math.log1p(-rate), int(1.1 * rate * population) + 64
    while True:
        gaps = np.minimum(np.log1p(-streams.uniforms_at(key, np.arange(count))) / scale, population)
        drawn = np.cumsum(gaps.astype(np.int64) + 1) - 1
        if drawn[-1] >= population:
            return drawn[drawn < population]
        count *= 2


class Rows(ABC):
    """What an order may ask of the data set."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def groups(self, column: str) -> dict[Any, Array | range]:
        """The rows that have each value of a column."""

    @abstractmethod
    def lengths(self, column: str | None) -> Array:
        """Of each row of a ragged column: by default, of the tokens."""

    @abstractmethod
    def image_sizes(self) -> Array:
        """(rows, 2): the height and width of each image."""


class Sampler(ABC):
    """One of our own samplers: a pure function of the seed and the epoch."""

    @abstractmethod
    def order(self, rows: Rows, seed: int, epoch: int) -> Order: ...

    @abstractmethod
    def identity(self) -> list[Array]:
        """Numbers that tell it from other samplers, for the fingerprint of a loader's state."""

    def check(self, rows: Rows) -> None:  # noqa: B027
        """Raise if it does not fit the data set."""


class Repeated(Sampler):
    """A sampler for repeated augmentation (Hoffer et al., 2020): shuffled rows, each several times running.

    Each repeat has draws of its own. An epoch keeps its usual length, and so sees a share of the rows.

    Parameters
    ----------
    times : int
        How often each row comes.

    Examples
    --------
    >>> (batch,) = fl.Loader(fl.from_arrays(x=np.arange(6)), 6, sampler=fl.Repeated(3))
    >>> len(set(batch.x[:3])), len(set(batch.x))
    (1, 2)
    """

    def __init__(self, times: int = 3) -> None:
        self.times = whole_number("times", times, 1)

    def order(self, rows: Rows, seed: int, epoch: int) -> Order:
        key, length = streams.stream(seed, "order", epoch), len(rows)
        return Order(length, lambda positions: streams.shuffled(key, length, positions // self.times))

    def identity(self) -> list[Array]:
        return [np.array([self.times])]


class Weighted(Sampler):
    """A sampler that draws rows in proportion to weights. All ranks make one draw, which is then sharded.

    Parameters
    ----------
    weights : array-like of float
        One for each row, none negative.
    num_samples : int, optional
        The rows of an epoch. By default as many as there are or, without replacement, as have weight.
    replacement : bool
        Whether a row can come more than once. Its repeats are augmented differently.

    Examples
    --------
    >>> (batch,) = fl.Loader(fl.from_arrays(x=np.arange(3)), 4, sampler=fl.Weighted([0, 1, 0], num_samples=4))
    >>> batch.x.tolist()
    [1, 1, 1, 1]
    """

    def __init__(
        self, weights: npt.ArrayLike, num_samples: int | None = None, replacement: bool = True
    ) -> None:
        self.weights = np.array(np.asarray(weights), np.float64)
        if self.weights.ndim != 1 or not np.isfinite(self.weights).all() or (self.weights < 0).any():
            raise ValueError("weights must be a flat list of finite numbers, none negative: one for each row")
        available = np.count_nonzero(self.weights)
        if not available:
            raise ValueError("weights are all zero")
        default = len(self.weights) if replacement else available
        self.num_samples = whole_number("num_samples", default if num_samples is None else num_samples, 1)
        self.replacement = replacement
        if not replacement and self.num_samples > available:
            raise ValueError(
                f"{self.num_samples} rows cannot be drawn without replacement from {available} with weight"
            )
        self._cumulative = np.cumsum(self.weights / self.weights.max())

    def order(self, rows: Rows, seed: int, epoch: int) -> Order:
        return self.draw(streams.stream(seed, "order", epoch))

    def identity(self) -> list[Array]:
        return [self.weights, np.array([self.num_samples, self.replacement])]

    def check(self, rows: Rows) -> None:
        if len(self.weights) != len(rows):
            raise ValueError(
                f"sampler has {len(self.weights):,} weights, but the data set has {len(rows):,} rows"
            )

    def draw(self, key: np.uint64) -> Order:
        if self.replacement:
            total = self._cumulative[-1]
            return Order(
                self.num_samples,
                lambda at: self._cumulative.searchsorted(streams.uniforms_at(key, at) * total, "right"),
            )
        # The first to ring among exponential clocks (Efraimidis and Spirakis, 2006).
        rows = np.flatnonzero(self.weights)
        clocks = -np.log1p(-streams.uniforms_at(key, rows)) / self.weights[rows]
        return listed(rows[clocks.argsort(kind="stable")[: self.num_samples]])
