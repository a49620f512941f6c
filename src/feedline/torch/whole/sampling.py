"""The rows that PyTorch's samplers draw, without their Python for each row.

Each generator here makes the same calls on the same random generator as the sampler that it stands for. Where
others can see that generator, it also makes them no earlier than the sampler would.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from feedline.aliases import Array
from feedline.torch.stock import origin, whole_numbers

_SAMPLERS = "torch.utils.data.sampler."
_ROWS_AT_ONCE = 1 << 18
_PYTORCHS_ROWS_AT_ONCE = 32


class Batches(NamedTuple):
    """Consecutive batches."""

    rows: Array
    """int64; or the sampler's own objects, where they are not row numbers."""
    counts: Array
    keys: Array
    """What the workers draw for each row. It is filled in after the sampler has spoken."""

    @classmethod
    def of(cls, rows: Array, counts: Array) -> "Batches":
        return cls(rows, counts, np.zeros(len(rows), np.uint64))

    @classmethod
    def joined(cls, parts: "list[Batches]") -> "Batches":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def split(self, batches: int) -> "tuple[Batches, Batches]":
        rows = int(self.counts[:batches].sum())
        first = Batches(self.rows[:rows], self.counts[:batches], self.keys[:rows])
        return first, Batches(self.rows[rows:], self.counts[batches:], self.keys[rows:])


def batches_of(batch_sampler: Any) -> Iterator[Batches]:
    """Like `iter(batch_sampler)`. Asking for several batches has the effects of asking for the first."""
    if _is_stock(batch_sampler):
        sampler = batch_sampler.sampler
        draw = _draw_of(sampler)
        if draw is None and (rows := whole_numbers(sampler)) is not None:
            draw = functools.partial(_listed, rows)
        if draw is not None:
            is_seen = getattr(sampler, "generator", None) is not None and draw is _random
            least = 0 if is_seen else _ROWS_AT_ONCE
            return _batched(draw(sampler), batch_sampler.batch_size, batch_sampler.drop_last, least)
    if type(batch_sampler) in (list, tuple):
        return iter([Batches.joined(list(map(_single, batch_sampler)))] if batch_sampler else [])
    return map(_single, batch_sampler)


def batches_in_turn(batch_sampler: Any) -> Iterator[Array] | None:
    """Like `iter(batch_sampler)`, with nothing read ahead. None where that would need the sampler's own code."""
    draw = _draw_of(batch_sampler.sampler) if _is_stock(batch_sampler) else None
    return None if draw in (None, _random_subset) else _in_turn(draw(batch_sampler.sampler), batch_sampler)


def _is_stock(batch_sampler: Any) -> bool:
    return origin(getattr(type(batch_sampler), "__iter__", None)) == _SAMPLERS + "BatchSampler.__iter__"


def _draw_of(sampler: Any) -> Any:
    return _DRAWS.get(origin(getattr(type(sampler), "__iter__", None)))


def _in_turn(runs: Iterator[Array], batch_sampler: Any) -> Iterator[Array]:
    held, start = np.empty(0, np.int64), 0
    while True:
        size = batch_sampler.batch_size
        while len(held) - start < size and (run := next(runs, None)) is not None:
            held, start = np.concatenate([held[start:], run]), 0
        rows = held[start : (start := start + size)]
        if len(rows) < (size if batch_sampler.drop_last else 1):
            return
        yield rows


def _single(batch: Any) -> Batches:
    batch = batch if hasattr(batch, "__getitem__") else list(batch)
    rows = _rows(batch)
    return Batches.of(rows if len(rows) else rows.astype(object), np.array([len(rows)]))


def _rows(values: Any) -> Array:
    rows = whole_numbers(values)
    return np.fromiter(values, object) if rows is None else rows


def _batched(runs: Iterable[Array], size: int, drop_last: bool, least: int) -> Iterator[Batches]:
    """Draw until there is a batch and at least `least` rows, and then give out all whole batches."""
    held: list[Array] = []
    count = 0
    for run in runs:
        held.append(run)
        count += len(run)
        if count >= max(size, least):
            rows, whole = np.concatenate(held), count - count % size
            held, count = [rows[whole:]], count - whole
            yield Batches.of(rows[:whole], np.full(whole // size, size))
    count -= count % size if drop_last else 0
    if count:
        yield Batches.of(np.concatenate(held)[:count], np.minimum(count - np.arange(0, count, size), size))


def _listed(rows: Array, sampler: Any) -> Iterator[Array]:
    yield rows


def _sequential(sampler: Any) -> Iterator[Array]:
    yield np.arange(len(sampler.data_source))


def _random(sampler: Any) -> Iterator[Array]:
    length, wanted, generator = len(sampler.data_source), sampler.num_samples, sampler.generator
    is_private = generator is None
    if is_private:
        generator = torch.Generator().manual_seed(drawn_seed())
    if sampler.replacement:
        step = _ROWS_AT_ONCE if is_private else _PYTORCHS_ROWS_AT_ONCE
        for done in range(0, wanted, step):
            yield torch.randint(length, (min(step, wanted - done),), generator=generator).numpy()
        return
    for _ in range(wanted // length):
        yield torch.randperm(length, generator=generator).numpy()
    # PyTorch shuffles once more even if it needs no more rows, which moves a shared generator on.
    if wanted % length or not is_private:
        yield torch.randperm(length, generator=generator).numpy()[: wanted % length]


def _random_subset(sampler: Any) -> Iterator[Array]:
    yield _rows(sampler.indices)[torch.randperm(len(sampler.indices), generator=sampler.generator).numpy()]


def _weighted(sampler: Any) -> Iterator[Array]:
    draws = torch.multinomial(
        sampler.weights, sampler.num_samples, sampler.replacement, generator=sampler.generator
    )
    yield draws.cpu().numpy()


def _distributed(sampler: Any) -> Iterator[Array]:
    length = len(sampler.dataset)
    places = np.arange(sampler.rank, sampler.total_size, sampler.num_replicas)
    if len(places) != sampler.num_samples or (sampler.drop_last and length < sampler.total_size):
        yield _rows(list(sampler))  # It no longer fits its data set, and says so itself.
    elif sampler.shuffle:
        generator = torch.Generator().manual_seed(sampler.seed + sampler.epoch)
        yield torch.randperm(length, generator=generator).numpy().take(places, mode="wrap")
    else:
        yield places % max(length, 1)


def drawn_seed(generator: Any = None) -> int:
    return int(torch.empty((), dtype=torch.int64).random_(generator=generator).item())


_DRAWS: dict[str, Any] = {
    _SAMPLERS + "SequentialSampler.__iter__": _sequential,
    _SAMPLERS + "RandomSampler.__iter__": _random,
    _SAMPLERS + "SubsetRandomSampler.__iter__": _random_subset,
    _SAMPLERS + "WeightedRandomSampler.__iter__": _weighted,
    "torch.utils.data.distributed.DistributedSampler.__iter__": _distributed,
}
