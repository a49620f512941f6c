"""With workers: passes that the engine's threads load ahead, asking the sampler at the moments PyTorch would."""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch
from torch.utils.data._utils.pin_memory import pin_memory

from feedline.aliases import Array
from feedline.errors import DataError
from feedline.order.steps import offsets_of
from feedline.torch.stock import wrapped
from feedline.torch.whole.draws import WorkerWords, keys_of
from feedline.torch.whole.row_map import RowMap
from feedline.torch.whole.runs import Run
from feedline.torch.whole.sampling import Batches, batches_of, drawn_seed

# In a pass of more samples than this, loading the first batch on its own adds little.
_LONG = 2048


class WholePass:
    """It stands for PyTorch's iterator and its workers. Persistent ones are `_reset` for each further pass."""

    _batches: Iterator[Any] | None

    def __init__(self, loader: Any, row_map: RowMap) -> None:
        self._sampler, self._collate, self._row_map = loader.batch_sampler, loader.collate_fn, row_map
        self._pin = loader.pin_memory and _can_pin()
        self._lead = loader.num_workers * loader.prefetch_factor
        row_map.begin_pass(self._pin)
        batches_of(self._sampler)  # PyTorch starts the sampler twice, around drawing the workers' seed.
        self._words = WorkerWords(drawn_seed(loader.generator), loader.num_workers)
        self._begin()

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._sampler)

    def __next__(self) -> Any:
        self._ahead -= 1
        if self._ahead < self._lead:
            self._draw_ahead()
        if not self._left:
            self._begin_run()
        self._left -= 1
        self._num_yielded += 1
        # If this batch fails, the next starts afresh: the loop may go on after an exception, as with PyTorch.
        batches, self._batches = self._batches, None
        try:
            batches = batches or self._resumed()
            batch = next(batches)
            self._batches = batches
        except DataError as error:
            batch = self._by_pytorch(error)
        return pin_memory(batch) if self._pin else batch

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        self._row_map.begin_pass(self._pin)
        self._words.begin_pass(self._num_yielded + self._lead)
        self._begin()

    def _shutdown_workers(self) -> None:
        """Trainers call this on a persistent loader's iterator."""
        self._batches = None

    def _begin(self) -> None:
        self._drawn = batches_of(self._sampler)
        self._ahead: float = 0
        """Batches that the sampler has given, and that have not been asked for. Infinite once it has ended."""
        self._waiting: list[Batches] = []
        self._num_yielded = self._left = 0
        self._run: Run | None = None
        self._next_run: Run | None = None
        self._batches = None
        self._draw_ahead()

    def _draw_ahead(self) -> None:
        while self._ahead < self._lead:
            batches = next(self._drawn, None)
            if batches is None:
                self._ahead = math.inf
            else:
                self._waiting.append(batches._replace(keys=self._keys(batches)))
                self._ahead += len(batches.counts)

    def _keys(self, batches: Batches) -> Array:
        """What the workers would draw for each sample."""
        row_map, holders, rows = self._row_map, self._row_map.holders, None
        if row_map.owners is not None and batches.rows.dtype != object:
            rows = wrapped(batches.rows, len(row_map.rows))
        if rows is None or row_map.owners is None:
            draws = holders[0].draws
            return keys_of(draws, self._words.for_batches(batches.counts * len(draws)), len(batches.rows))
        owners, keys = row_map.owners[rows], np.zeros(len(rows), np.uint64)
        starts = offsets_of(np.array([len(holder.draws) for holder in holders])[owners])
        drawn = self._words.for_batches(np.diff(starts[offsets_of(batches.counts)]))
        for draws in {holder.draws for holder in holders} - {()}:
            at = np.flatnonzero(np.array([holder.draws == draws for holder in holders])[owners])
            keys[at] = keys_of(draws, drawn[(starts[at, None] + np.arange(len(draws))).ravel()], len(at))
        return keys

    def _begin_run(self) -> None:
        """Where the sampler gives single batches, half are loaded while the loop consumes the other half."""
        waiting, self._batches = self._waiting, None
        if not self._num_yielded and waiting and len(waiting[0].counts) > 1 and len(waiting[0].rows) > _LONG:
            # Scripts that take `next(iter(loader))` at every step would pay for a whole prefetch each time.
            waiting[:1] = waiting[0].split(1)
            self._run = self._take(1)
        else:
            self._run = self._next_run or self._take((len(waiting) + 1) // 2)
            self._next_run = self._take(len(waiting))
        if self._run is None:
            raise StopIteration
        if self._next_run is not None:
            self._run.precede(self._next_run)
        self._left = len(self._run)

    def _take(self, count: int) -> Run | None:
        if not count:
            return None
        batches = Batches.joined(self._waiting[:count])
        del self._waiting[:count]
        return Run(self._row_map, batches)

    def _resumed(self) -> Iterator[Any]:
        """The run's batches from the one now asked for."""
        assert self._run is not None
        if done := len(self._run) - self._left - 1:
            self._run = self._run.starting_at(done)
        return self._run.batches()

    def _by_pytorch(self, error: DataError) -> Any:
        """So that the batch, or else the exception, is the one that the script expects."""
        assert self._run is not None
        indices = self._run.indices(len(self._run) - self._left - 1)
        try:
            with torch.random.fork_rng(devices=[]):  # A worker's draws leave the loop's generator alone.
                return self._collate([self._row_map.dataset[index] for index in indices])
        except Exception as theirs:
            theirs.add_note(f"Feedline: {error}")
            raise theirs from None


def _can_pin() -> bool:
    return not torch.backends.mps.is_available() and bool(
        getattr(torch, "accelerator", torch.cuda).is_available()
    )
