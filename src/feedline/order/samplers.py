"""The global order of an epoch: which row stands at each position."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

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


class Repeated:
    """A sampler for repeated augmentation (Hoffer et al., 2020): shuffled rows, each `times` times in a row.

    Each repeat has draws of its own. An epoch keeps its usual length, and so sees a share of the rows.
    """

    def __init__(self, times: int = 3) -> None:
        self.times = whole_number("times", times, 1)

    def order(self, key: np.uint64, length: int) -> Order:
        return Order(length, lambda positions: streams.shuffled(key, length, positions // self.times))


class Weighted:
    """A sampler that draws `num_samples` rows an epoch (by default, as many as there are), in proportion to weights.

    All ranks make one global draw, which is then sharded.
    """

    def __init__(self, weights: Any, num_samples: int | None = None, replacement: bool = True) -> None:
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

    def order(self, key: np.uint64) -> Order:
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
