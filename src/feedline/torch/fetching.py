"""What PyTorch's iterators call for each batch, in the loop's process or in a worker: record, render, collate."""

import gc
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import _DatasetKind

from feedline.torch.collation import Collation
from feedline.torch.memory import TensorPool
from feedline.torch.parcels import Outbox
from feedline.torch.recording import pillow_calls, session, shortcuts, vision_calls
from feedline.torch.recording.notes import Notes
from feedline.torch.recording.patches import Patches
from feedline.torch.shared_blocks import SharedBlock

# After this many batches without an image, only one in so many is recorded, until one has an image again.
_FRUITLESS_BATCHES, _BATCHES_A_RETRY = 4, 32

_RECORDING_PATCHES = Patches(
    lambda: [*pillow_calls.PATCHES, *vision_calls.patches(), *shortcuts.patches()],
    lambda: session.current.recording is not None,
)


class RecordingFetcher:
    def __init__(self, fetcher: Any, recording: session.Recording) -> None:
        """`fetcher` is PyTorch's own, and from now on only gathers samples."""
        self._fetcher, self._collate_fn = fetcher, fetcher.collate_fn
        fetcher.collate_fn = lambda samples: [samples]
        self._recording = recording
        self._fruitless = 0

    def fetch(self, index: Any) -> Any:
        recording = self._recording
        if self._fruitless < _FRUITLESS_BATCHES or self._fruitless % _BATCHES_A_RETRY == 0:
            with _RECORDING_PATCHES.applied(), session.recording_into(recording):
                samples = self._fetcher.fetch(index)
        else:
            samples = self._fetcher.fetch(index)
        if not recording.images and not recording.tensors:
            self._fruitless += 1
            return self._collate_fn(samples.pop())
        self._fruitless = 0
        recording.pool.begin_batch()
        with session.recording_into(None):  # This loader may itself be part of another's data set.
            return self._batch_of(samples)

    def _batch_of(self, samples: list[Any]) -> Any:
        return Collation(self._recording, self._recording.pool.empty).batch_of(samples, self._collate_fn)


class _WorkerFetcher(RecordingFetcher):
    def __init__(self, fetcher: Any, recording: session.Recording, outbox: Outbox) -> None:
        super().__init__(fetcher, recording)
        self._outbox = outbox

    def _batch_of(self, samples: list[Any]) -> Any:
        recording = self._recording
        batch = Collation(recording, self._outbox.empty).batch_of(samples, self._collate_fn)
        notes, recording.notes = recording.notes, Notes()
        return self._outbox.pack(batch, notes)


@dataclass
class WorkerStart:
    """A `worker_init_fn`. It leaves the data set unwrapped, so that `get_worker_info().dataset` is the user's."""

    users_own: Callable[[int], None] | None
    thread_count: int
    inbox: int
    blocks: dict[int, list[SharedBlock]]

    def __call__(self, worker: int) -> None:
        gc.freeze()  # A collection would otherwise copy every page of the parent's objects.
        if self.users_own is not None:
            self.users_own(worker)
        recording = session.Recording(self.thread_count, TensorPool(), Notes())
        outbox = Outbox(self.inbox, worker, self.blocks.get(worker, []))
        create = _DatasetKind.create_fetcher

        def create_fetcher(*arguments: Any) -> Any:
            # A data set may run loaders of its own.
            is_workers_own = sys._getframe(1).f_code is torch.utils.data._utils.worker._worker_loop.__code__
            return (
                _WorkerFetcher(create(*arguments), recording, outbox)
                if is_workers_own
                else create(*arguments)
            )

        _DatasetKind.create_fetcher = staticmethod(create_fetcher)
