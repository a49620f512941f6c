"""What PyTorch's iterators call for each batch, in the loop's process or in a worker: record, render, collate."""

from typing import Any

import torch

from feedline.torch.collation import Collation
from feedline.torch.parcels import Outbox
from feedline.torch.recording import pillow_calls, session, shortcuts, vision_calls
from feedline.torch.recording.notes import Notes
from feedline.torch.recording.patches import Patches

# After this many batches that have gained nothing, only one in so many is recorded, until one gains again.
_FRUITLESS_BATCHES, _BATCHES_A_RETRY = 4, 32

_RECORDING_PATCHES = Patches(
    lambda: [*pillow_calls.PATCHES, *vision_calls.patches(), *shortcuts.patches()],
    lambda: session.current.recording is not None,
)


class RecordingFetcher:
    def __init__(self, pytorchs: Any, recording: session.Recording, outbox: Outbox | None = None) -> None:
        """PyTorch's own fetcher from now on only gathers samples. `outbox` is a worker's."""
        self.pytorchs, self.collate_fn, self.recording = pytorchs, pytorchs.collate_fn, recording
        pytorchs.collate_fn = lambda samples: [samples]
        self._outbox = outbox
        if outbox is not None and not pytorchs.auto_collation:
            recording.for_stacks = self._for_batch_of_its_own
        self._fruitless = 0

    def fetch(self, index: Any) -> Any:
        recording = self.recording
        if self._fruitless < _FRUITLESS_BATCHES or self._fruitless % _BATCHES_A_RETRY == 0:
            with _RECORDING_PATCHES.applied(), session.recording_into(recording):
                samples = self.pytorchs.fetch(index)
        else:
            samples = self.pytorchs.fetch(index)
        if not recording.images and not recording.tensors:
            self._fruitless += 1
            return self.collate_fn(samples.pop())
        recording.pool.begin_batch()
        batch = self.collated(samples)
        self._fruitless = 0 if recording.gain > 0 else self._fruitless + 1
        recording.gain = 0
        return batch

    def collated(self, samples: list[Any]) -> Any:
        """`samples` holds what `collate_fn` takes, and is emptied."""
        collation = Collation(self.recording, (self._outbox or self.recording.pool).empty)
        with session.recording_into(None):  # This loader may itself be part of another's data set.
            return self.sent(collation.batch_of(samples, self.collate_fn))

    def sent(self, batch: Any) -> Any:
        """The batch, or in a worker the parcel that it travels as."""
        if self._outbox is None:
            return batch
        notes, self.recording.notes = self.recording.notes, Notes()
        return self._outbox.pack(batch, notes)

    def _for_batch_of_its_own(self, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        """The stacks of a data set that is not batched are mostly its batches, but may be clips in a buffer."""
        outbox = self._outbox
        return (self.recording.pool if outbox is None or outbox.is_hoarded else outbox).empty(shape, dtype)
