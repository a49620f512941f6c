"""The numbers that torchvision's crops and flips would draw one at a time, drawn in bulk from the same generator.

`torch.randint(n)` takes one 32-bit word from the generator and keeps its remainder by n. So does `torch.rand`,
with n = 2**24, before it divides by that.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from feedline.aliases import Array
from feedline.native.jit import brief_kernel
from feedline.order.steps import offsets_of
from feedline.transforms.base import Transform
from feedline.transforms.planner import Planner

UNIT = 1 << 24
_FEWEST_WORDS_DRAWN = 4096


class Draw(NamedTuple):
    """One of a sample's draws. It is a digit of the sample's key, so that the keys count up from 0."""

    modulus: int
    unit: int
    """What a 1 in this digit is worth."""
    below: int = -1
    """For a coin, the remainders under this are a 1, and the others a 0."""

    @property
    def outcomes(self) -> int:
        return self.modulus if self.below < 0 else 2

    def of(self, planner: Planner) -> Array:
        higher = planner.keys.view(np.int64) // self.unit
        return higher - higher // self.outcomes * self.outcomes  # NumPy's own remainder is far slower.


def outcomes_of(draws: tuple[Draw, ...]) -> int:
    return math.prod(draw.outcomes for draw in draws)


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
    pairs = torch.empty(count // 2, dtype=torch.int64, device="cpu")
    drawn = _halves(pairs.random_(-(1 << 63), None, generator=generator).numpy(), count)
    if count % 2:
        drawn[-1] = torch.randint(last_modulus, (), generator=generator, device="cpu").item()
    return drawn


@brief_kernel
def _halves(pairs: Array, count: int) -> Array:
    drawn = np.empty(count, np.uint32)
    for i in range(len(pairs)):
        drawn[2 * i], drawn[2 * i + 1] = np.uint32(pairs[i] >> 32), np.uint32(pairs[i])
    return drawn


@functools.lru_cache(32)
def _table_of(draws: tuple[Draw, ...]) -> Array:
    return np.array(draws, np.int64).reshape(-1, 3)


def keys_of(draws: tuple[Draw, ...], drawn: Array, count: int) -> Array:
    """The keys of `count` samples, from their words end to end."""
    return _keys(_table_of(draws), drawn, count)


def drawn_keys(draws: tuple[Draw, ...], count: int) -> Array:
    """The keys of the next `count` samples, from the global generator."""
    if not draws:
        return np.zeros(count, np.uint64)
    return keys_of(draws, words(count * len(draws), draws[-1].modulus), count)


@brief_kernel
def _keys(draws: Array, drawn: Array, count: int) -> Array:
    keys = np.zeros(count, np.uint64)
    for place in range(len(draws)):
        modulus, unit, below = np.uint32(draws[place, 0]), draws[place, 1], draws[place, 2]
        for sample in range(count):
            value = np.int64(drawn[sample * len(draws) + place] % modulus)
            keys[sample] += np.uint64(unit * (value if below < 0 else np.int64(value < below)))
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
        workers, first = len(self._generators), self._batches
        self._counts.append(counts)
        self._batches += len(counts)
        if len(counts) == 1:
            return self._next(first % workers, int(counts[0]))
        totals = [int(counts[(worker - first) % workers :: workers].sum()) for worker in range(workers)]
        own = [self._next(worker, total) for worker, total in enumerate(totals)]
        return _dealt(np.concatenate(own), offsets_of(np.array(totals)), counts, first)

    def _next(self, worker: int, count: int) -> Array:
        spare = self._spare[worker]
        if count > len(spare):
            fresh = max(count - len(spare) + 1 & -2, _FEWEST_WORDS_DRAWN)
            spare = np.concatenate([spare, words(fresh, 1, self._generators[worker])])
        self._spare[worker] = spare[count:]
        return spare[:count]


@brief_kernel
def _dealt(words: Array, starts: Array, counts: Array, first: int) -> Array:
    """Each worker's `words` begin at its place in `starts`. Batch `first + i` takes `counts[i]` of its worker's."""
    dealt, end = np.empty_like(words), 0
    for batch in range(len(counts)):
        worker = (first + batch) % (len(starts) - 1)
        for i in range(counts[batch]):
            dealt[end + i] = words[starts[worker] + i]
        starts[worker] += counts[batch]
        end += counts[batch]
    return dealt
