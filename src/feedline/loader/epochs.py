"""A Loader's order: from its seed, sampler, batch size and shard to the schedule of any epoch."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.coerce import checked_rows
from feedline.data.dataset import Dataset
from feedline.errors import one_of, whole_number
from feedline.loader.mindspore_samplers import from_mindspore
from feedline.loader.rows import DatasetRows
from feedline.loader.users_sampler import Draw, UsersSampler, is_users_sampler
from feedline.order import samplers, streams
from feedline.order.batching import Batching, Groups
from feedline.order.dealing import SharedBatches, WholeBatches
from feedline.order.samplers import Order, Sampler
from feedline.order.schedule import Picks, Schedule
from feedline.order.steps import LAST_MODES, Division, Steps
from feedline.transforms.chain import Chain

# Batches of unequal size are all worked out when their epoch begins.
_MOST_ROWS_GROUPED = 1 << 31


class Epochs:
    def __init__(
        self, dataset: Dataset, batch_size: Any, shuffle: bool | str, sampler: Any, last: str
    ) -> None:
        self.rows, self.batch_size = DatasetRows(dataset), batch_size
        self.shuffle = one_of("shuffle", shuffle, (False, True, "blocks"))
        self.last = one_of("last", last, LAST_MODES)
        self.sampler: Sampler | UsersSampler | Array | None
        if isinstance(batch_size, Iterable) and not isinstance(batch_size, str):
            if sampler is not None or shuffle:
                raise ValueError("a batch sampler decides the order itself: leave out sampler= and shuffle=")
            batches = batch_size if iter(batch_size) is not batch_size else list(batch_size)
            self.sampler = UsersSampler(batches, len(dataset), gives_batches=True)
        else:
            if not isinstance(batch_size, Batching):
                self.batch_size = whole_number("batch_size", batch_size, 1)
            self.sampler = self._checked(from_mindspore(sampler, len(dataset)))
        self.users_sampler = self.sampler if isinstance(self.sampler, UsersSampler) else None
        draws = isinstance(self.sampler, Sampler) or (
            isinstance(batch_size, Batching) and batch_size.is_random
        )
        self.needs_seed = bool(shuffle) or draws
        self.varies = self.needs_seed or self.users_sampler is not None
        """Whether the rows come in another order each epoch."""

    def order(self, seed: int, epoch: int, draw: Draw | None) -> Order:
        key = streams.stream(seed, "order", epoch)
        if self.shuffle == "blocks":
            return samplers.shuffled_in_blocks(*self.rows.blocks(), key)
        if isinstance(self.sampler, Sampler):
            return self.sampler.order(self.rows, seed, epoch)
        rows = self.sampler if draw is None else draw.rows
        order = samplers.listed(rows) if isinstance(rows, np.ndarray) else samplers.in_order(len(self.rows))
        return samplers.shuffled(order, key) if self.shuffle else order

    def groups(self, order: Order, seed: int, epoch: int, draw: Draw | None) -> Groups:
        """The batches of an epoch, where `batch_size` is not a number."""
        if draw is not None and draw.counts is not None:
            return Groups(draw.rows, draw.counts)
        if order.length > _MOST_ROWS_GROUPED:
            raise ValueError(
                f"{type(self.batch_size).__name__} takes epochs of up to {_MOST_ROWS_GROUPED:,} samples, "
                f"not {order.length:,}: use shorter epochs, or a number as batch_size"
            )
        rows, key = order.rows_at(np.arange(order.length)), streams.stream(seed, "batches", epoch)
        return self.batch_size.group(self.rows, rows, key, self.varies, self.last == "drop")

    def _checked(self, sampler: Any) -> Sampler | UsersSampler | Array | None:
        if sampler is None:
            return None
        if self.shuffle == "blocks":
            raise ValueError('shuffle="blocks" decides the order itself, and cannot go with a sampler')
        if isinstance(sampler, Sampler):
            sampler.check(self.rows)
            return sampler
        if is_users_sampler(sampler):
            return UsersSampler(sampler, len(self.rows))
        return checked_rows("sampler", sampler, len(self.rows))


class EpochSchedule(Schedule):
    """One rank's batches of one epoch, from the global position `start` on."""

    def __init__(
        self,
        epochs: Epochs,
        seed: int,
        epoch: int,
        start: int,
        shard: tuple[int, int],
        chains: Sequence[Chain],
    ) -> None:
        """`chains` has one for each bucket, if there are buckets."""
        self._epochs, self.seed, self.epoch, self.start, self.shard = epochs, seed, epoch, start, shard
        self.draw = None if epochs.users_sampler is None else epochs.users_sampler.draw(epoch)
        self._order, self._chains = epochs.order(seed, epoch, self.draw), chains
        self._buckets: Array | None = None
        self.division = self._divide()
        self.identity = (seed, epoch, start, shard) if self.draw is None else object()
        self.steps, self.padded = len(self.division), epochs.last == "pad"
        self._key = streams.stream(seed, "draws", epoch)
        self._following: EpochSchedule | None = None

    def picks(self, first: int, stop: int) -> Picks:
        positions, counts = self.division.positions(first, stop)
        chains = None if self._buckets is None else self._buckets[positions]
        return Picks(
            self._order.rows_at(positions), streams.keys_at(self._key, positions), counts, None, chains
        )

    def following(self) -> "EpochSchedule | None":
        if self._following is None and self.draw is None:
            self._following = EpochSchedule(
                self._epochs, self.seed, self.epoch + 1, 0, self.shard, self._chains
            )
        return self._following

    def chain(self, number: int) -> Chain:
        return self._chains[number]

    def _divide(self) -> Division:
        epochs, batch_size = self._epochs, self._epochs.batch_size
        if isinstance(batch_size, numbers.Integral):
            self.batch_shape = (int(batch_size),)
            self._check_start(self._order.length)
            return Steps(self._order.length, self.start, int(batch_size), *self.shard, epochs.last)
        rows, counts, self._buckets = epochs.groups(self._order, self.seed, self.epoch, self.draw)
        self._order, largest = samplers.listed(rows), int(counts.max(initial=1))
        if isinstance(batch_size, Batching) and batch_size.ranks_share_batches:
            self.batch_shape = (-(-largest // self.shard[1]),)
            self._check_start(len(counts))
            return SharedBatches(counts, self.start, *self.shard, epochs.last)
        self.batch_shape = ((isinstance(batch_size, Batching) and batch_size.largest) or largest,)
        self._check_start(len(rows))
        division = WholeBatches(counts, self.start, *self.shard, epochs.last)
        if epochs.last == "drop" and len(epochs.rows) and not self.start and not len(division):
            raise ValueError('last="drop" leaves no batch: use last="keep" or smaller batches')
        return division

    def _check_start(self, total: int) -> None:
        if self.start > total:
            raise ValueError(f"the state is {self.start:,} samples into an epoch of only {total:,}")
