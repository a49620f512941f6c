"""Which positions of an epoch's global order each rank takes at each step."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from feedline.aliases import Array
from feedline.native.jit import brief_kernel

Last: TypeAlias = Literal["keep", "drop", "pad"]
LAST_MODES = get_args(Last)


class Division(ABC):
    """One rank's part of an epoch, from some position on. Its length is the steps, which all ranks share."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def reached(self, steps: int) -> int:
        """Where all ranks are after so many steps: the start for the rest, at any world size."""

    @abstractmethod
    def positions(self, first: int, stop: int) -> tuple[Array, Array]:
        """This rank's positions in steps first..stop-1, and how many of them each step has."""


@dataclass(frozen=True)
class Steps(Division):
    """Step s covers global positions start + [sG, (s + 1)G), where G is the batch size times the world size."""

    total: int
    start: int
    batch_size: int
    rank: int
    world_size: int
    last: str

    def __post_init__(self) -> None:
        whole, closing = self._layout()
        if self.last == "drop" and self.total and not self.start and not whole:
            raise ValueError(
                f'last="drop" leaves no batch: there are {self.total} samples, and a step takes '
                f'{self.batch_size * self.world_size}. Use last="keep" or a smaller batch'
            )
        # What is left of a resumed epoch may be less than a sample a rank. Some then take an empty batch.
        if self.last == "keep" and not self.start and closing and closing[-1] < self.world_size:
            raise ValueError(
                f"{self.total - self.start} samples cannot give each of {self.world_size} ranks the same number of "
                f'batches of at most {self.batch_size}. Use last="pad", or last="drop"'
            )

    def __len__(self) -> int:
        whole, closing = self._layout()
        return whole + len(closing)

    def reached(self, steps: int) -> int:
        whole, closing = self._layout()
        return (
            self.start
            + min(steps, whole) * self.batch_size * self.world_size
            + sum(closing[: max(steps - whole, 0)])
        )

    def positions(self, first: int, stop: int) -> tuple[Array, Array]:
        whole, closing = self._layout()
        starts = self.start + (np.arange(first, stop) * self.world_size + self.rank) * self.batch_size
        counts = np.full(stop - first, self.batch_size)
        for step in range(max(first, whole), stop):
            share, extra = divmod(closing[step - whole], self.world_size)
            starts[step - first] = self.reached(step) + self.rank * share + min(self.rank, extra)
            counts[step - first] = share + (self.rank < extra)
        return runs(starts, counts), counts

    def _layout(self) -> tuple[int, tuple[int, ...]]:
        """The number of whole steps, and the global sizes of the shorter ones after them."""
        step = self.batch_size * self.world_size
        whole, tail = divmod(self.total - self.start, step)
        if not tail or self.last == "drop":
            return whole, ()
        # A batch of one sample breaks batch normalisation, and none at all hangs the other ranks.
        if self.last == "keep" and self.world_size > 1 and whole and tail < 2 * self.world_size:
            return whole - 1, ((step + tail + 1) // 2, (step + tail) // 2)
        return whole, (tail,)


def runs(starts: Array, counts: Array, step: int = 1) -> Array:
    """The ranges of `counts` numbers from `starts`, joined. With a step of 0, each start is repeated."""
    if len(starts) != len(counts):
        raise ValueError(f"{len(starts)} starts do not go with {len(counts)} counts")
    # Copies, so that one kernel serves every kind of array.
    return _runs(np.array(starts, np.int64), np.array(counts, np.int64), step)


@brief_kernel
def _runs(starts: Array, counts: Array, step: int) -> Array:
    total = 0
    for count in counts:
        total += max(count, 0)
    numbers, done = np.empty(total, np.int64), 0
    for run in range(len(counts)):
        for place in range(counts[run]):
            numbers[done + place] = starts[run] + place * step
        done += max(counts[run], 0)
    return numbers


def offsets_of(lengths: Sequence[int] | Array) -> Array:
    """0, followed by the running total of `lengths`."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets
