"""Batches made when they are asked for, from the data set and the global generator as they then are."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data._utils.pin_memory import pin_memory
from torch.utils.data.dataloader import _SingleProcessDataLoaderIter

from feedline.aliases import Array
from feedline.torch.collation import is_default
from feedline.torch.fetching import RecordingFetcher
from feedline.torch.stock import whole_numbers
from feedline.torch.whole.row_map import Nested
from feedline.torch.whole.sampling import batches_in_turn
from feedline.transforms.translation_rules import Untranslatable


class WholeFetcher:
    """It takes the place of a fetcher of PyTorch's, in the loop's process or in a worker."""

    def __init__(self, recorded: RecordingFetcher) -> None:
        """`recorded` fetches what this cannot. Raises Untranslatable."""
        self._dataset, self._pool, self._recorded = (
            recorded.pytorchs.dataset,
            recorded.recording.pool,
            recorded,
        )
        self._needs_samples = not is_default(recorded.collate_fn)
        nested = Nested(self._dataset, self._needs_samples)
        self.holder = nested.holder
        self._nested: Nested | None = nested

    def fetch(self, indices: Any) -> Any:
        rows = whole_numbers(indices)
        return self._recorded.fetch(indices) if rows is None or not len(rows) else self.batch(rows, indices)

    def batch(self, rows: Array, indices: Any = None) -> Any:
        """`indices` are the sampler's own, where it has given other things than a list of `rows`."""
        nested = self._nested
        if nested is not None and not nested.is_current():
            try:
                nested = self._nested = Nested(self._dataset, self._needs_samples)
            except Untranslatable:
                nested = self._nested = None
        if nested is not None:
            make = nested.holder.samples if self._needs_samples else nested.holder.batch
            try:
                made = make(nested.locate(rows), self._pool)
            except IndexError:
                pass
            else:
                return self._recorded.collated([made]) if self._needs_samples else self._recorded.sent(made)
        return self._recorded.fetch(rows.tolist() if indices is None else indices)


def in_bulk(recorded: RecordingFetcher) -> WholeFetcher | None:
    """For a stock data set, a fetcher to put in front of `recorded`."""
    if not recorded.pytorchs.auto_collation or not torch.empty(0).is_cpu:
        return None
    try:
        return WholeFetcher(recorded)
    except Untranslatable:
        return None


class WholeIterator(_SingleProcessDataLoaderIter):
    """PyTorch's iterator without workers, less its Python for each row, which takes longer than a small batch."""

    _dataset_fetcher: Any

    def __init__(self, loader: Any, fetcher: WholeFetcher) -> None:
        super().__init__(loader)
        self._dataset_fetcher = fetcher
        self._make: Callable[[Any], Any] = fetcher.fetch
        if (batches := batches_in_turn(loader.batch_sampler)) is not None:
            self._sampler_iter, self._make = batches, fetcher.batch

    def __next__(self) -> Any:
        batch = self._make(next(self._sampler_iter))
        self._num_yielded += 1
        return pin_memory(batch) if self._pin_memory else batch
