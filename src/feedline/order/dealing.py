"""Which positions each rank takes at each step, where the batches have sizes of their own."""

import numpy as np

from feedline.aliases import Array
from feedline.order.steps import Division, offsets_of, runs


class WholeBatches(Division):
    """The ranks take batches in turn. So that all take as many, the last few are halved, or dropped."""

    def __init__(self, counts: Array, start: int, rank: int, world_size: int, last: str) -> None:
        bounds = offsets_of(counts)
        bounds = np.append(start, bounds[bounds > start]) if start else bounds
        odd = (len(bounds) - 1) % world_size
        if odd and last == "drop":
            bounds = bounds[:-odd]
        for _ in range(-(len(bounds) - 1) % world_size):
            bounds = _with_one_more(bounds, may_be_empty=bool(start) or last == "pad")
        self._bounds, self._rank, self._world_size = bounds, rank, world_size

    def __len__(self) -> int:
        return (len(self._bounds) - 1) // self._world_size

    def reached(self, steps: int) -> int:
        return int(self._bounds[steps * self._world_size])

    def positions(self, first: int, stop: int) -> tuple[Array, Array]:
        own = np.arange(first, stop) * self._world_size + self._rank
        counts = self._bounds[own + 1] - self._bounds[own]
        return runs(self._bounds[own], counts), counts


class SharedBatches(Division):
    """Each rank takes a part of every batch. Since a batch may be empty, progress is counted in batches."""

    def __init__(self, counts: Array, start: int, rank: int, world_size: int, last: str) -> None:
        self._start, starts, counts = start, offsets_of(counts)[start:-1], counts[start:]
        self._starts = starts + counts * rank // world_size
        self._counts = starts + counts * (rank + 1) // world_size - self._starts

    def __len__(self) -> int:
        return len(self._counts)

    def reached(self, steps: int) -> int:
        return self._start + steps

    def positions(self, first: int, stop: int) -> tuple[Array, Array]:
        return runs(self._starts[first:stop], self._counts[first:stop]), self._counts[first:stop]


def _with_one_more(bounds: Array, may_be_empty: bool) -> Array:
    counts = np.diff(bounds)
    # Halves of one row are the last resort, since they break batch normalisation.
    for least in (4, 2):
        for batch in np.flatnonzero(counts >= least)[-1:]:
            return np.insert(bounds, batch + 1, bounds[batch] + counts[batch] // 2)
    if not may_be_empty:
        raise ValueError(
            f'{len(counts)} batches of one row cannot be dealt evenly to the ranks. Use last="pad", or last="drop"'
        )
    return np.append(bounds, bounds[-1])
