"""Which thread is recording, and what it has deferred so far."""

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from feedline.torch.memory import TensorPool
from feedline.torch.recording import rendering
from feedline.torch.recording.field import Request
from feedline.torch.recording.notes import Notes
from feedline.torch.recording.records import Original, Record


class Recording:
    """The state of one pass over a data set, in one process."""

    def __init__(self, pool: TensorPool, notes: Notes) -> None:
        self.pool, self.notes = pool, notes
        self.for_stacks = pool.empty
        """What gives memory to the stacks that the data set makes itself."""
        self.images: list[weakref.ref[Any]] = []
        self.tensors: list[weakref.ref[Any]] = []
        # To draw into, which is quicker than making a tensor for each number.
        with torch.inference_mode(False):  # The pass may outlive such a block.
            self.whole_number, self.fraction = torch.empty((), dtype=torch.int64), torch.empty(())
        self.gain = 0
        """Of the batch under way, as `rendering.fulfil` counts it."""
        self.forces_views_in_turn = False
        """Whether the data set has needed pixels of one file more than once."""


class _Current(threading.local):
    recording: Recording | None = None


current = _Current()


@contextlib.contextmanager
def recording_into(recording: Recording | None) -> Iterator[None]:
    """With None, Pillow and torchvision behave as ever within the block."""
    outer, current.recording = current.recording, recording
    try:
        yield
    finally:
        current.recording = outer


def fulfil_early(pending: list[rendering.Pending]) -> None:
    """Render now, for code that is about to touch the pixels."""
    recording, requests = current.recording, [request for request, _ in pending]
    with recording_into(None):
        if recording is not None:
            recording.notes.add_forced([request.record for request in requests])
        for request in requests:
            _decode_if_shared(request.record, recording)
        gain = rendering.fulfil(requests)
        if recording is not None:
            recording.gain += gain
        for _, finish in pending:
            finish()


def _decode_if_shared(record: Record, recording: Recording | None) -> None:
    """Views that are forced one after another would each decode their own part of the file."""
    original: Original = record.original
    if original.array is not None:
        return
    if recording is not None:
        recording.forces_views_in_turn |= original.is_used
    if original.is_used or (recording is not None and recording.forces_views_in_turn):
        width, height = original.size
        array = np.empty((height, width, record.channels), np.uint8)
        whole = Record(original, (), original.size, "RGB" if record.channels == 3 else "L", record.channels)
        rendering.fulfil([Request(whole, None, array.ctypes.data, True, array)])
        original.array = array
