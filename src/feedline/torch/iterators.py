"""Starting a pass: on the whole-data-set path where that applies, and otherwise recorded, in PyTorch's iterators."""

import contextlib
import copy
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.data._utils.fetch import _MapDatasetFetcher
from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter, _SingleProcessDataLoaderIter

from feedline.order.launchers import default_threads
from feedline.torch import kernels
from feedline.torch.collation import is_default
from feedline.torch.fetching import RecordingFetcher
from feedline.torch.memory import TensorPool
from feedline.torch.parcels import Inbox
from feedline.torch.recording.notes import Notes
from feedline.torch.recording.session import Recording
from feedline.torch.settings import settings
from feedline.torch.shared_blocks import spare_blocks
from feedline.torch.whole.fetching import WholeFetcher, WholeIterator, in_bulk
from feedline.torch.whole.holders import Holder
from feedline.torch.whole.passes import WholePass
from feedline.torch.whole.row_map import RowMap
from feedline.torch.workers import WorkerStart
from feedline.transforms.translation_rules import Untranslatable

_SAMPLES_TRIED = 16


class Passes:
    """What a loader keeps from one pass to the next."""

    def __init__(self) -> None:
        self._pool, self._spare, self._notes = TensorPool(), spare_blocks(), Notes()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Passes, ()

    def start(self, loader: Any) -> Any:
        if loader.num_workers:
            with contextlib.suppress(Untranslatable):
                return WholePass(loader, _row_map(loader, loader.persistent_workers))
            return self._in_workers(loader, self._notes)
        if (whole := self._in_bulk(loader)) is not None:
            return WholeIterator(loader, whole)
        iterator = _SingleProcessDataLoaderIter(loader)
        iterator._dataset_fetcher = self._recorded(iterator._dataset_fetcher)
        return iterator

    def explain(self, loader: Any) -> list[str]:
        holders: Sequence[Holder] = []
        if loader.num_workers:
            with contextlib.suppress(Untranslatable):
                holders = _row_map(loader, is_lasting=False).holders
        if not holders and (whole := self._in_bulk(loader)) is not None:
            holders = [whole.holder]
        if holders:
            return [
                "Feedline's engine, reading the whole data set",
                *dict.fromkeys(each.explain() for each in holders),
            ]
        notes = self._notes
        if not notes.deferred and not notes.forced:
            notes = self._trial(loader)
        return ["Feedline's engine, recording the data set's own code", *notes.lines()]

    def _recorded(self, fetcher: Any) -> RecordingFetcher:
        return RecordingFetcher(fetcher, Recording(self._pool, self._notes))

    def _in_bulk(self, loader: Any) -> WholeFetcher | None:
        if not _has_batches_of_rows(loader):
            return None
        return in_bulk(self._recorded(_MapDatasetFetcher(loader.dataset, True, loader.collate_fn, False)))

    def _in_workers(self, loader: Any, notes: Notes) -> Any:
        thread_count = max((settings.threads or default_threads()) // loader.num_workers, 1)
        loader.check_worker_number_rationality()
        kernels.prepare_to_fork()
        inbox, twin = Inbox(self._spare, notes), object.__new__(type(loader))
        start = WorkerStart(loader.worker_init_fn, thread_count, inbox.name, dict(inbox.blocks))
        vars(twin).update(vars(loader), worker_init_fn=start)
        iterator = _MultiProcessingDataLoaderIter(twin)
        weakref.finalize(iterator, inbox.close).atexit = False
        return iterator

    def _trial(self, loader: Any) -> Notes:
        """A few samples in a worker, which leaves the data set and the random generators as they were."""
        notes, trial = Notes(), copy.copy(loader)
        vars(trial).update(collate_fn=_nothing, pin_memory=False, generator=torch.Generator(), timeout=0)
        vars(trial).update(num_workers=1, prefetch_factor=1, persistent_workers=False)
        if not isinstance(loader.dataset, torch.utils.data.IterableDataset):
            rows = range(min(len(loader.dataset), _SAMPLES_TRIED))
            vars(trial).update(batch_sampler=[list(rows)] if rows else [])
        next(self._in_workers(trial, notes), None)
        return notes


def _row_map(loader: Any, is_lasting: bool) -> RowMap:
    """For a pass that starts no worker process. Raises Untranslatable where one is needed."""
    if not is_default(loader.collate_fn) or loader.worker_init_fn is not None:
        raise Untranslatable("users' code has to run in the workers")
    if not _has_batches_of_rows(loader) or not torch.empty(0).is_cpu:
        raise Untranslatable("it has no batches of rows, or the default device is not the CPU")
    return RowMap(loader.dataset, is_lasting)


def _has_batches_of_rows(loader: Any) -> bool:
    is_iterable = isinstance(loader.dataset, torch.utils.data.IterableDataset)
    return (
        not is_iterable and loader.batch_sampler is not None and loader._index_sampler is loader.batch_sampler
    )


def _nothing(samples: Any) -> None:
    return None
