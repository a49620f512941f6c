"""The numbers that torchvision's crops and flips would draw one at a time, drawn in bulk from the same generator.

`torch.randint(n)` takes one 32-bit word from the generator and keeps its remainder by n. So does `torch.rand`,
with n = 2**24, before it divides by that.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from feedline.aliases import Array
from feedline.transforms.base import Transform
from feedline.transforms.planner import Planner

UNIT = 1 << 24
_WIDEST = 16  # The bits of a key that hold an offset.


@dataclass(frozen=True)
class Draw:
    """One of a sample's draws, and where it goes in the sample's key."""

    modulus: int
    shift: int
    below: int | None = None
    """For a coin, the remainders under this are a 1, and the others a 0."""

    @property
    def bits(self) -> int:
        return _WIDEST if self.below is None else 1

    def of(self, planner: Planner) -> Array:
        return (planner.keys >> np.uint64(self.shift)).astype(np.int64) & (1 << self.bits) - 1


@dataclass(frozen=True)
class DrawnCrop(Transform):
    size: tuple[int, int]
    top: Draw | None
    left: Draw | None
    random = True

    def plan(self, planner: Planner) -> None:
        top, left = (0 if draw is None else draw.of(planner) for draw in (self.top, self.left))
        planner.crop(top, left, *self.size)


@dataclass(frozen=True)
class DrawnFlip(Transform):
    orientation: int
    coin: Draw
    random = True

    def plan(self, planner: Planner) -> None:
        planner.orient(self.coin.of(planner) * self.orientation)


def words(count: int, last_modulus: int, generator: Any = None) -> Array:
    """The generator's next words, as uint32. An odd count's last is right only in its remainder."""
    pairs = torch.empty((count + 1) // 2, dtype=torch.int64, device="cpu")
    pairs[: count // 2].random_(-(1 << 63), None, generator=generator)
    both = pairs.numpy().view(np.uint64)
    drawn = np.empty(2 * len(both), np.uint32)
    drawn[::2], drawn[1::2] = both >> np.uint64(32), both
    if count % 2:
        drawn[-2] = torch.randint(last_modulus, (), generator=generator, device="cpu").item()
    return drawn[:count]


def keys_of(draws: tuple[Draw, ...], drawn: Array) -> Array:
    """Each sample's key, from its (samples, draws) words."""
    keys = np.zeros(len(drawn), np.uint64)
    for draw, column in zip(draws, drawn.T, strict=True):
        values = column % np.uint32(draw.modulus)
        keys |= (values if draw.below is None else values < draw.below).astype(np.uint64) << np.uint64(
            draw.shift
        )
    return keys


@functools.cache
def match_pytorchs() -> bool:
    """Whether this version of PyTorch draws as described above."""
    bulk, single = (torch.Generator().manual_seed(1) for _ in range(2))
    drawn = words(5, 7, bulk) % np.array([9, 1000, UNIT, UNIT, 7])
    options = {"generator": single, "device": "cpu"}
    theirs = [torch.randint(modulus, (1,), **options).item() for modulus in (9, 1000)]
    theirs += [torch.rand(1, dtype=torch.float32, **options).item() * UNIT for _ in range(2)]
    theirs += [torch.randint(7, (1,), **options).item()]
    return drawn.tolist() == theirs and torch.equal(bulk.get_state(), single.get_state())


class WorkerWords:
    """The words that PyTorch's workers would draw. They take batches in turn, and each has its own generator."""

    def __init__(self, seed: int, workers: int) -> None:
        self._generators = [torch.Generator().manual_seed(seed + worker) for worker in range(workers)]
        self._spare = [np.empty(0, np.uint32)] * workers
        self.begin_pass(0)

    def begin_pass(self, batches_loaded: int) -> None:
        """Lasting workers go on from the last batch that they were asked for, however far words were drawn."""
        workers = len(self._generators)
        if batches_loaded:
            counts = np.concatenate(self._counts)[:batches_loaded]
            for worker, (state, spare) in enumerate(self._start):
                self._generators[worker].set_state(state)
                self._spare[worker] = spare
                self._next(worker, int(counts[worker::workers].sum()))
        states = (generator.get_state() for generator in self._generators)
        self._start: list[tuple[Any, Array]] = list(zip(states, self._spare, strict=True))
        self._counts: list[Array] = []
        self._batches = 0

    def for_batches(self, counts: Array) -> Array:
        """The words of the pass's next batches, end to end, given how many each takes."""
        workers = len(self._generators)
        owners = ((np.arange(len(counts)) + self._batches) % workers).astype(np.uint16).repeat(counts)
        self._counts.append(counts)
        self._batches += len(counts)
        drawn = np.empty(len(owners), np.uint32)
        for worker in range(workers):
            own = owners == worker
            drawn[own] = self._next(worker, int(np.count_nonzero(own)))
        return drawn

    def _next(self, worker: int, count: int) -> Array:
        missing = count - len(self._spare[worker])
        fresh = words(max(missing + missing % 2, 0), 1, self._generators[worker])
        drawn = np.concatenate([self._spare[worker], fresh])
        self._spare[worker] = drawn[count:].copy()
        return drawn[:count]
