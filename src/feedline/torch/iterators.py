"""Starting a pass: on the whole-data-set path where that applies, and otherwise recorded, in PyTorch's iterators."""

import contextlib
import copy
import weakref
from typing import Any

import torch
from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter, _SingleProcessDataLoaderIter

from feedline.order.launchers import default_threads
from feedline.torch import kernels
from feedline.torch.fetching import RecordingFetcher, WorkerStart
from feedline.torch.memory import TensorPool
from feedline.torch.parcels import Inbox
from feedline.torch.recording.notes import Notes
from feedline.torch.recording.session import Recording
from feedline.torch.settings import settings
from feedline.torch.shared_blocks import spare_blocks
from feedline.torch.stock import origin
from feedline.torch.whole.fetching import WholeFetcher
from feedline.torch.whole.holders import Folder
from feedline.torch.whole.passes import WholePass
from feedline.torch.whole.row_map import RowMap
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
                _check_options(loader)
                return WholePass(loader, RowMap(loader.dataset, loader.persistent_workers))
        iterator = self._recorded(loader, self._notes)
        if not loader.num_workers:
            with contextlib.suppress(Untranslatable):
                _check_options(loader)
                iterator._dataset_fetcher = WholeFetcher(
                    loader.dataset, iterator._dataset_fetcher, self._pool
                )
        return iterator

    def explain(self, loader: Any) -> list[str]:
        with contextlib.suppress(Untranslatable):
            _check_options(loader)
            holders = RowMap(loader.dataset, is_lasting=False).holders
            if loader.num_workers or (len(holders) == 1 and not isinstance(holders[0], Folder)):
                return [
                    "Feedline's engine, reading the whole data set",
                    *dict.fromkeys(holder.explain() for holder in holders),
                ]
        notes = self._notes
        if not notes.deferred and not notes.forced:
            notes = self._trial(loader)
        return ["Feedline's engine, recording the data set's own code", *notes.lines()]

    def _recorded(self, loader: Any, notes: Notes) -> Any:
        thread_count = max((settings.threads or default_threads()) // max(loader.num_workers, 1), 1)
        if not loader.num_workers:
            iterator = _SingleProcessDataLoaderIter(loader)
            recording = Recording(thread_count, self._pool, notes)
            iterator._dataset_fetcher = RecordingFetcher(iterator._dataset_fetcher, recording)
            return iterator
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
        next(self._recorded(trial, notes), None)
        return notes


def _check_options(loader: Any) -> None:
    """Raise Untranslatable where users' code would have to run."""
    if origin(loader.collate_fn) != "torch.utils.data._utils.collate.default_collate":
        raise Untranslatable("it has a collate_fn")
    if loader.batch_sampler is None or loader._index_sampler is not loader.batch_sampler:
        raise Untranslatable("it has no batch sampler")
    if loader.num_workers and loader.worker_init_fn is not None:
        raise Untranslatable("it has a worker_init_fn")
    if isinstance(loader.dataset, torch.utils.data.IterableDataset) or not torch.empty(0).is_cpu:
        raise Untranslatable("its data set is iterable, or the default device is not the CPU")


def _nothing(samples: Any) -> None:
    return None
