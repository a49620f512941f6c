"""Loader: a data set in batches, epoch after epoch."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from feedline.data.dataset import Dataset
from feedline.engine.engine import Engine
from feedline.engine.facade import EngineFacade
from feedline.engine.options import Options
from feedline.errors import whole_number
from feedline.loader.epochs import Epochs, EpochSchedule
from feedline.loader.sharding import Sharding
from feedline.order.steps import Steps

STATE_VERSION = 1


@dataclass
class _Progress:
    """How far an epoch has come. Each iterator has its own, and the loader shows the latest."""

    epoch: int
    start: int = 0
    division: Steps | None = None
    """None until an iterator begins."""
    steps: int = 0
    chosen: bool = True
    """Whether the user asked for this very epoch, rather than restored a state."""

    @property
    def delivered(self) -> int:
        return self.start if self.division is None else self.division.reached(self.steps)


class Loader(EngineFacade):
    """Batches of `dataset` as named tuples. Each `iter()` starts the next epoch.

    Order and random draws depend only on `seed`, the epoch and the position in the global order. The
    manual's page on the Loader describes each option.
    """

    batch_sampler = None
    """Lightning expects it of whatever has a `sampler`."""

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int,
        *,
        shuffle: bool | str = False,
        transform: Any = None,
        seed: int | None = None,
        epoch: int = 0,
        last: str = "keep",
        columns: Sequence[str] | None = None,
        masks: Sequence[str] = (),
        framework: str = "numpy",
        device: Any = "cpu",
        pin_memory: bool = False,
        dtype: Any = "float32",
        layout: str = "chw",
        shard: tuple[int, int] | str | bool | None = None,
        sampler: Any = None,
        threads: int | None = None,
        cache: str | bool | int = "auto",
        decode: str = "auto",
        on_error: str = "raise",
    ) -> None:
        options = Options(
            transform,
            columns,
            masks,
            framework,
            device,
            pin_memory,
            dtype,
            layout,
            threads,
            cache,
            decode,
            on_error,
        )
        self._engine = Engine(dataset, options)
        self._epochs = Epochs(dataset, batch_size, shuffle, sampler, last)
        self.dataset, self.batch_size = dataset, self._epochs.batch_size
        self._sharding = Sharding(shard, sampler)
        if seed is None and self._sharding.is_asked_for and self._epochs.is_random:
            raise ValueError(
                "a sharded loader that shuffles needs seed=, so that all ranks agree on the order"
            )
        self.seed = _drawn_seed() if seed is None else whole_number("seed", seed)
        self._progress = _Progress(whole_number("epoch", epoch))

    def __iter__(self) -> Iterator[Any]:
        self._sharding.begin()
        progress = self._progress
        schedule = self._schedule(progress.epoch, progress.start) if progress.division is None else None
        # A state from after an epoch's last batch goes on as the unbroken run would have.
        if schedule is None or (progress.start and not schedule.steps and not progress.chosen):
            schedule = self._schedule(progress.epoch + 1, 0)
        self._progress = _Progress(schedule.epoch, schedule.start, schedule.division)
        self._epochs.forget_draw()
        return self._counted(self._engine.batches(schedule, 0, schedule.steps), self._progress)

    def __len__(self) -> int:
        """The steps of a whole epoch, which are the same on every rank."""
        progress = self._progress
        if progress.division is not None:
            rank, world_size = self._sharding.current()
            return len(replace(progress.division, start=0, rank=rank, world_size=world_size))
        return self._schedule(progress.epoch, 0).steps

    def __repr__(self) -> str:
        return f"Loader({self.dataset!r}, batch_size={self.batch_size}, seed={self.seed}, epoch={self.epoch})"

    @property
    def epoch(self) -> int:
        """The epoch under way, or the one that was set or restored."""
        return self._progress.epoch

    @property
    def sampler(self) -> SimpleNamespace:
        """For `loader.sampler.set_epoch(n)`, by which Lightning and many scripts announce each epoch."""
        return SimpleNamespace(set_epoch=self.set_epoch)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next `iter()`. Setting the epoch that was just restored keeps its offset."""
        progress, epoch = self._progress, whole_number("epoch", epoch)
        self._progress = _Progress(epoch, 0 if progress.steps or epoch != progress.epoch else progress.start)

    def set_transform(self, transform: Any) -> None:
        """Use another chain from the next `iter()` on, as for growing the images during training."""
        self._engine = self._engine.with_transform(transform)

    def state_dict(self) -> dict[str, Any]:
        """Plain JSON, the same on every rank. Prefetched batches do not count as delivered."""
        return {
            "version": STATE_VERSION,
            "seed": self.seed,
            "epoch": self.epoch,
            "delivered": self._progress.delivered,
            "fingerprint": self._epochs.fingerprint(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a `state_dict()`, which may come from another world size or batch size."""
        missing = [
            key for key in ("version", "seed", "epoch", "delivered", "fingerprint") if key not in state
        ]
        if "version" in state and state["version"] != STATE_VERSION:
            raise ValueError(f"the state has version {state['version']!r}, which needs a newer Feedline")
        if missing:
            raise ValueError(f"this is not a Loader's state_dict(): it lacks {missing}")
        if state["fingerprint"] != self._epochs.fingerprint():
            raise ValueError(
                "the state's fingerprint does not match: it was saved with another data set, shuffle or sampler. "
                "To go on with these from the start of an epoch, use set_epoch() instead"
            )
        seed, epoch, delivered = (whole_number(key, state[key]) for key in ("seed", "epoch", "delivered"))
        self.seed, self._progress = seed, _Progress(epoch, delivered, chosen=False)

    def _schedule(self, epoch: int, start: int) -> EpochSchedule:
        return EpochSchedule(self._epochs, self.seed, epoch, start, self._sharding.current())

    def _counted(self, batches: Iterator[Any], progress: _Progress) -> Iterator[Any]:
        # Lightning sets the epoch between `iter()` and the first batch, which PyTorch's lazy samplers allow.
        if self._progress.division is None:
            yield from self
            return
        for progress.steps, batch in enumerate(batches, 1):
            yield batch


def _drawn_seed() -> int:
    """From the generator that the user's script has most likely seeded. It fits a JSON number exactly."""
    if (torch := sys.modules.get("torch")) is not None:
        return int(torch.randint(1 << 53, (), device="cpu"))
    return int(np.random.randint(1 << 53, dtype=np.int64))
