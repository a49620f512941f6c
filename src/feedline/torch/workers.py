"""How each of PyTorch's workers gets the drop-in's fetchers."""

import gc
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import _DatasetKind

from feedline.torch.fetching import RecordingFetcher
from feedline.torch.memory import TensorPool
from feedline.torch.parcels import Outbox
from feedline.torch.recording import session
from feedline.torch.recording.notes import Notes
from feedline.torch.settings import settings
from feedline.torch.shared_blocks import SharedBlock
from feedline.torch.whole.fetching import in_bulk


@dataclass
class WorkerStart:
    """A `worker_init_fn`. It leaves the data set unwrapped, so that `get_worker_info().dataset` is the user's."""

    users_own: Callable[[int], None] | None
    thread_count: int
    inbox: int
    blocks: dict[int, list[SharedBlock]]

    def __call__(self, worker: int) -> None:
        gc.freeze()  # A collection would otherwise copy every page of the parent's objects.
        settings.threads = self.thread_count  # This worker's share.
        if self.users_own is not None:
            self.users_own(worker)
        recording = session.Recording(TensorPool(), Notes())
        outbox = Outbox(self.inbox, worker, self.blocks.get(worker, []))
        create = _DatasetKind.create_fetcher

        def create_fetcher(*arguments: Any) -> Any:
            # A data set may run loaders of its own.
            is_workers_own = sys._getframe(1).f_code is torch.utils.data._utils.worker._worker_loop.__code__
            if not is_workers_own:
                return create(*arguments)
            fetcher = RecordingFetcher(create(*arguments), recording, outbox)
            return in_bulk(fetcher) or fetcher

        _DatasetKind.create_fetcher = staticmethod(create_fetcher)
