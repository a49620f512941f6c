"""A Loader's order: from its seed, sampler and shard to the schedule of any epoch."""

import hashlib
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.columns.coerce import checked_rows
from feedline.data.dataset import INDEX, Dataset
from feedline.errors import one_of, whole_number
from feedline.order import samplers, streams
from feedline.order.samplers import Order, Repeated, Weighted
from feedline.order.schedule import Schedule, Span
from feedline.order.steps import LAST_MODES, Steps, offsets_of

_ROWS_IN_A_BLOCK = 1024
_FINGERPRINTED_ROWS = 256
_serial_numbers = itertools.count()


class Epochs:
    def __init__(
        self, dataset: Dataset, batch_size: int, shuffle: bool | str, sampler: Any, last: str
    ) -> None:
        self.dataset = dataset
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self.shuffle = one_of("shuffle", shuffle, (False, True, "blocks"))
        self.last = one_of("last", last, LAST_MODES)
        if isinstance(sampler, Weighted):
            if len(sampler.weights) != len(dataset):
                raise ValueError(
                    f"sampler has {len(sampler.weights):,} weights, but the data set has {len(dataset):,} rows"
                )
        elif not (
            sampler is None or isinstance(sampler, Repeated) or callable(sampler) or _is_redrawn(sampler)
        ):
            sampler = checked_rows("sampler", sampler, len(dataset))
        if sampler is not None and shuffle == "blocks":
            raise ValueError('shuffle="blocks" decides the order itself, and cannot go with a sampler')
        self.sampler = sampler
        self.is_random = bool(shuffle) or isinstance(sampler, Weighted | Repeated)
        self.is_predictable = not (callable(sampler) or _is_redrawn(sampler))
        """Users' samplers may depend on the training so far, so they are never asked ahead."""
        self._drawn: tuple[int, Order] | None = None
        self._blocks: tuple[Order, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_drawn": None, "_blocks": None}

    def order(self, seed: int, epoch: int) -> Order:
        key = streams.stream(seed, "order", epoch)
        if self.shuffle == "blocks":
            self._blocks = self._blocks or _blocks_of(self.dataset)
            return samplers.shuffled_in_blocks(*self._blocks, key)
        if isinstance(self.sampler, Weighted):
            return self.sampler.order(key)
        if isinstance(self.sampler, Repeated):
            return self.sampler.order(key, len(self.dataset))
        if self.sampler is None:
            order = samplers.in_order(len(self.dataset))
        else:
            order = samplers.listed(self.sampler) if self.is_predictable else self._ask_sampler(epoch)
        return samplers.shuffled(order, key) if self.shuffle else order

    def forget_draw(self) -> None:
        """The next epoch asks the user's sampler anew, even if it has the same number."""
        self._drawn = None

    def fingerprint(self) -> str:
        """Tells data sets and kinds of order apart, wherever the files lie."""
        dataset, sampler = self.dataset, self.sampler
        rows = np.linspace(0, len(dataset) - 1, min(len(dataset), _FINGERPRINTED_ROWS)).astype(np.int64)
        arrays = [dataset.source(INDEX).take(rows)]
        if "label" in dataset.columns and dataset.source("label").column.dtype.kind in "iuf":
            arrays.append(dataset.source("label").take(rows))
        kind = "function" if not self.is_predictable else "rows" if isinstance(sampler, np.ndarray) else None
        if kind == "rows":
            arrays.append(sampler)
        elif isinstance(sampler, Weighted):
            arrays += [sampler.weights, np.array([sampler.num_samples, sampler.replacement])]
        elif isinstance(sampler, Repeated):
            arrays.append(np.array([sampler.times]))
        shuffle = self.shuffle if self.shuffle == "blocks" else bool(self.shuffle)
        digest = hashlib.sha256(repr((len(dataset), shuffle, kind)).encode())
        for array in arrays:
            digest.update(array.astype("<f8").tobytes())
        return digest.hexdigest()[:32]

    def _ask_sampler(self, epoch: int) -> Order:
        if self._drawn is None or self._drawn[0] != epoch:
            if hasattr(self.sampler, "set_epoch"):
                self.sampler.set_epoch(epoch)
            rows = self.sampler(epoch) if callable(self.sampler) else list(self.sampler)
            self._drawn = epoch, samplers.listed(checked_rows("sampler", rows, len(self.dataset)))
        return self._drawn[1]


@dataclass
class EpochSchedule(Schedule):
    """One rank's batches of one epoch, from the global position `start` on."""

    epochs: Epochs
    seed: int
    epoch: int
    start: int
    shard: tuple[int, int]

    def __post_init__(self) -> None:
        epochs = self.epochs
        self._order = epochs.order(self.seed, self.epoch)
        if self.start > self._order.length:
            raise ValueError(
                f"the state is {self.start:,} samples into an epoch of only {self._order.length:,}"
            )
        self.division = Steps(self._order.length, self.start, epochs.batch_size, *self.shard, epochs.last)
        self.identity = (
            (self.seed, self.epoch, self.start, self.shard)
            if epochs.is_predictable
            else next(_serial_numbers)
        )
        self.steps, self.batch_shape, self.padded = (
            len(self.division),
            (epochs.batch_size,),
            epochs.last == "pad",
        )
        self._key = streams.stream(self.seed, "draws", self.epoch)
        self._following: EpochSchedule | None = None

    def span(self, first: int, stop: int) -> Span:
        positions, counts = self.division.positions(first, stop)
        return Span(self._order.rows_at(positions), streams.keys_at(self._key, positions), counts)

    def following(self) -> "EpochSchedule | None":
        if self._following is None and self.epochs.is_predictable:
            self._following = EpochSchedule(self.epochs, self.seed, self.epoch + 1, 0, self.shard)
        return self._following


def _is_redrawn(sampler: Any) -> bool:
    """An object such as PyTorch's samplers, which gives new rows each time that it is iterated."""
    return (
        hasattr(sampler, "__iter__")
        and not hasattr(sampler, "__getitem__")
        and not hasattr(sampler, "__next__")
    )


def _blocks_of(dataset: Dataset) -> tuple[Order, Any]:
    """The rows grouped by the block of storage that they lie in, and where each group begins."""
    column, rows = dataset.source("image" if "image" in dataset.columns else dataset.columns[0])
    offsets = column.blocks
    if offsets is None:
        offsets = np.append(np.arange(0, len(column), _ROWS_IN_A_BLOCK), len(column))
    if rows is None:
        return samplers.in_order(len(column)), np.unique(offsets)
    block_of = offsets.searchsorted(rows, "right")
    return samplers.listed(block_of.argsort(kind="stable")), np.unique(offsets_of(np.bincount(block_of)))
