"""Loader: a data set in batches, epoch after epoch."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np
import numpy.typing as npt

from feedline.data.dataset import Dataset
from feedline.engine.options import (
    Cache,
    Collate,
    Decode,
    Framework,
    ImageLayout,
    OnError,
    Options,
    Transforms,
)
from feedline.errors import whole_number
from feedline.io.storage import digest
from feedline.loader.agreement import Agreement
from feedline.loader.buckets import for_each_bucket, has_buckets
from feedline.loader.columns import engine_for
from feedline.loader.epochs import Epochs, EpochSchedule
from feedline.loader.facade import EngineFacade
from feedline.loader.fingerprints import contents_fingerprint, order_fingerprint, results_fingerprint
from feedline.loader.progress import Progress
from feedline.loader.sharding import Sharding
from feedline.loader.state import State, checked_state
from feedline.loader.users_sampler import Draw
from feedline.order.batching import Batching
from feedline.order.samplers import Sampler
from feedline.order.steps import Last
from feedline.transforms.chain import Chain


class _Length(NamedTuple):
    """An answer of `len`, and what it holds for."""

    steps: int
    key: tuple[int, int, tuple[int, int]]
    """The seed, the epoch and the shard."""
    draw: Draw | None


class Loader(EngineFacade):
    """Batches of a data set, epoch after epoch.

    Each loop over it is the next epoch. Order and random draws depend only on `seed`, the epoch and the
    position in the global order. A batch is a named tuple, which also takes `batch["label"]`.

    Parameters
    ----------
    dataset : Dataset
        The rows to load.
    batch_size : int, ByLength, Buckets, Poisson or a batch sampler
        The rows of a batch, on each rank. A batch sampler is anything that yields lists of row numbers.
    shuffle : bool or "blocks"
        Whether each epoch has an order of its own. "blocks" keeps reads local in shards and remote files.
    transform : list of transforms, optional
        Feedline's, torchvision's or MindSpore's. Masks, boxes and keypoints move with their image.
    seed : int, optional
        By default it is drawn from PyTorch's global generator if PyTorch is imported, and else from NumPy's.
    epoch : int
        The first epoch.
    last : {"keep", "drop", "pad"}
        What becomes of a short last batch. "pad" fills it, and adds a boolean field `valid` to every batch;
        lists, from `collate`, stay short and may be empty.
    columns : sequence of str, optional
        The fields of a batch. Besides the data set's own there are "index", "path", "size", and "NAME_length"
        of a ragged column. By default `image` and `label` if there are both and no other targets, and else all
        columns but `client`, `lane` and `source`, with the inputs first.
    masks : sequence of str
        More columns to treat as masks.
    collate : {"dict", "list"} or callable, optional
        "dict" gives plain dicts. "list" gives a list of images of any sizes and a list of dicts of the rest.
        A function is called with a list of the transformed rows, as dicts. All three get every column by default.
    pad : mapping of str to number, optional
        What fills a ragged column: by default -100 for labels and targets, and else 0. Naming an image pads
        it and its masks, on the right and below, to the largest in the batch.
    framework : {"numpy", "torch", "jax", "paddle", "mindspore", "tensorflow"}
        Whose tensors the batches hold.
    device : str or torch.device
        Where they lie. With "cuda", the GPU renders the images.
    pin_memory : bool
        Whether PyTorch's tensors are page-locked, for faster copies to a GPU.
    dtype : {"float32", "float16", "bfloat16", "uint8"}
        Of images. As floats, 8-bit images are in 0..1 before they are normalised.
    layout : {"chw", "hwc", "channels_last"}
        Of images. "channels_last" has the shape of CHW and the memory order of HWC.
    shard : (int, int), "auto" or False, optional
        This process's rank and the number of ranks, or "auto" to ask the launcher. False loads everything on
        every rank; so does the default, with a warning.
    sampler : row numbers, callable, Weighted, Repeated, Mix or a framework's sampler, optional
        The rows of an epoch. A function is called with the epoch.
    threads : int, optional
        By default the CPUs that the process may use, divided among the node's ranks. With 0, the loop's own
        thread does the work.
    workers : int
        Processes for your own Python, where it holds the GIL. The batches are the same.
    cache : "auto", False or int
        The bytes for keeping decoded pixels. "auto" is a quarter of the memory that is free.
    decode : {"auto", "cpu", "gpu"}
        Where JPEGs are decoded.
    on_error : {"raise", "skip"}
        What a row that cannot be loaded does. Skipped rows are listed in `errors`.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((100, 32, 32, 3), np.uint8), label=np.arange(100) % 10)
    >>> loader = fl.Loader(data, 64, shuffle=True, transform=[T.RandomCrop(28), T.RandomHorizontalFlip()])
    >>> [images.shape for images, labels in loader]
    [(64, 3, 28, 28), (36, 3, 28, 28)]
    """

    batch_sampler = None
    """Lightning expects it of whatever has a `sampler`."""

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int | Batching | Iterable[Sequence[int]],
        *,
        shuffle: bool | Literal["blocks"] = False,
        transform: Transforms = None,
        seed: int | None = None,
        epoch: int = 0,
        last: Last = "keep",
        columns: Sequence[str] | None = None,
        masks: Sequence[str] = (),
        collate: Collate = None,
        pad: Mapping[str, float] | None = None,
        framework: Framework = "numpy",
        device: object = "cpu",
        pin_memory: bool = False,
        dtype: npt.DTypeLike = "float32",
        layout: ImageLayout = "chw",
        shard: tuple[int, int] | Literal["auto", False] | None = None,
        sampler: Sampler | Iterable[int] | Callable[[int], Iterable[int]] | None = None,
        threads: int | None = None,
        workers: int = 0,
        cache: Cache = "auto",
        decode: Decode = "auto",
        on_error: OnError = "raise",
    ) -> None:
        options = Options(
            transform=for_each_bucket(batch_size, transform)[0],
            collate=collate,
            pad=pad,
            framework=framework,
            device=device,
            pin_memory=pin_memory,
            dtype=dtype,
            layout=layout,
            threads=threads,
            workers=workers,
            cache=cache,
            decode=decode,
            on_error=on_error,
            chains_differ=has_buckets(batch_size),
        )
        self._engine, self._transform = engine_for(dataset, columns, masks, options), transform
        self._epochs = epochs = Epochs(dataset, batch_size, shuffle, sampler, last)
        if last == "pad":
            self._engine.check_padding()
        self._sharding = Sharding(
            shard, epochs.users_sampler.inner if epochs.users_sampler else epochs.sampler
        )
        if seed is None and self._sharding.is_asked_for and epochs.needs_seed:
            raise ValueError(
                "a sharded loader that shuffles needs seed=, so that all ranks agree on the order"
            )
        self._seed = _drawn_seed() if seed is None else whole_number("seed", seed)
        self._progress, self._agreement = Progress(whole_number("epoch", epoch)), Agreement()
        self._contents: dict[str, str] | None = None
        self._length: _Length | None = None

    def __iter__(self) -> Iterator[Any]:
        # Nothing happens before the first batch is asked for: Lightning sets the epoch in between.
        return self._one_pass(self._progress)

    def __len__(self) -> int:
        """The steps of a whole epoch, which are the same on every rank."""
        progress, sampler = self._progress, self._epochs.users_sampler
        # Between loops it is the next epoch's, but a sampler of the user's must not be asked for that yet.
        epoch = progress.epoch + (progress.has_ended and sampler is None)
        key, known = (self.seed, epoch, self._sharding.current()), self._length
        if sampler is not None and progress.draw is None:
            return self._schedule(epoch, 0).steps
        # Loops ask at every step, and working out an epoch can take long.
        if known is None or known.key != key or known.draw is not progress.draw:
            with sampler.holding(epoch, progress.draw) if sampler else contextlib.nullcontext():
                known = self._length = _Length(self._schedule(epoch, 0).steps, key, progress.draw)
        return known.steps

    def __repr__(self) -> str:
        return f"Loader({self.dataset!r}, batch_size={self.batch_size}, seed={self.seed}, epoch={self.epoch})"

    @property
    def dataset(self) -> Dataset:
        """As given."""
        return self._epochs.rows.dataset

    @property
    def batch_size(self) -> Any:
        """As given."""
        return self._epochs.batch_size

    @property
    def seed(self) -> int:
        """As given, drawn or restored."""
        return self._seed

    @property
    def epoch(self) -> int:
        """The epoch under way, or the one that was set or restored."""
        return self._progress.epoch

    @property
    def sampler(self) -> SimpleNamespace:
        """For `loader.sampler.set_epoch(n)`, by which Lightning and many scripts announce each epoch."""
        return SimpleNamespace(set_epoch=self.set_epoch)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next loop.

        Parameters
        ----------
        epoch : int
            Setting the epoch that was just restored keeps its offset.

        Examples
        --------
        >>> loader = fl.Loader(fl.from_arrays(x=np.arange(9)), 9, shuffle=True)
        >>> (first,) = loader
        >>> loader.set_epoch(0)
        >>> [batch.x.tolist() for batch in loader] == [first.x.tolist()]
        True
        """
        progress, epoch = self._progress, whole_number("epoch", epoch)
        if epoch == progress.epoch and progress.is_restored and progress.is_peek:
            self._progress = Progress(epoch, progress.start, is_restored=True, draw=progress.draw)
        else:
            self._progress = Progress(epoch)
        if self._epochs.users_sampler is not None:
            self._epochs.users_sampler.set_epoch(epoch)

    def set_transform(self, transform: Transforms) -> None:
        """Use another chain from the next loop on, as for growing the images during training.

        Parameters
        ----------
        transform : list of transforms
            As for the loader itself.

        Examples
        --------
        >>> loader = fl.Loader(fl.from_arrays(image=np.zeros((2, 8, 8, 3), np.uint8)), 2)
        >>> loader.set_transform([T.Resize(16)])
        >>> next(iter(loader)).image.shape
        (2, 3, 16, 16)
        """
        self._engine = self._engine.with_transform(for_each_bucket(self.batch_size, transform)[0])
        self._transform = transform

    def state_dict(self) -> dict[str, Any]:
        """Say how far the loader has come. Batches that were only prefetched do not count.

        Returns
        -------
        dict
            Plain JSON, the same on every rank.

        Examples
        --------
        >>> loader = fl.Loader(fl.from_arrays(x=np.arange(9)), 4)
        >>> batch = next(iter(loader))
        >>> loader.state_dict()["delivered"]
        4
        """
        progress, sampler = self._progress, self._epochs.users_sampler
        draw = None if sampler is None or sampler.follows_epoch else progress.draw
        fingerprints = order_fingerprint(self._epochs), self._data_fingerprint()
        return State(
            self.seed, self.epoch, progress.delivered, *fingerprints, draw, self._sharding.lone_rank()
        ).stored()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a saved state.

        Parameters
        ----------
        state : mapping
            From `state_dict()`, at any world size and batch size, with the same data and kind of order.

        Examples
        --------
        >>> first, later = (fl.Loader(fl.from_arrays(x=np.arange(9)), size) for size in (4, 5))
        >>> batch = next(iter(first))
        >>> later.load_state_dict(first.state_dict())
        >>> [batch.x.tolist() for batch in later]
        [[4, 5, 6, 7, 8]]
        """
        stored = checked_state(state, order_fingerprint(self._epochs), self._data_fingerprint)
        sampler, draw = self._epochs.users_sampler, None
        if sampler is not None and (draw := stored.draw_for(self._sharding.lone_rank(), sampler.is_function)):
            sampler.restore(stored.epoch, draw)
        self._seed = stored.seed
        self._progress = Progress(
            stored.epoch, stored.delivered, is_restored=True, is_chosen=False, draw=draw
        )

    def _one_pass(self, before: Progress) -> Iterator[Any]:
        """`before` is the loader's progress when `iter()` was called."""
        self._sharding.begin()
        progress, schedule = self._begin(before)
        self._progress, engine = progress, self._engine
        if engine.pipeline.can_change:
            schedule.identity = object()  # What an earlier pass prefetched may be out of date.
        for first, stop in progress.stretches(schedule.steps):
            for batch in engine.batches(schedule, first, stop):
                if progress.steps == 1:
                    self._check_ranks("begun", schedule)
                progress.steps += 1
                yield batch
        progress.has_ended = True
        self._check_ranks("ended", schedule)

    def _begin(self, before: Progress) -> tuple[Progress, EpochSchedule]:
        progress, sampler = self._progress, self._epochs.users_sampler
        if progress.division is not None:
            # A lone loader may as well move on, but a rank must stay with the others, and a restored offset hold.
            must_stay = progress.is_restored or self._sharding.has_peers()
            # A pass that began after this iterator was made is a second reader, as in `zip(loader, loader)`.
            was_peek = progress.is_peek and progress is before
            progress = (
                progress.after_peek(self._epochs.varies)
                if must_stay and was_peek
                else Progress(progress.epoch + 1)
            )
        if sampler is not None and progress.draw is not None:
            sampler.hold(progress.epoch, progress.draw)
        schedule = self._schedule(progress.epoch, progress.start)
        # A state from after an epoch's last batch goes on as the unbroken run would have.
        if progress.start and not schedule.steps and not progress.is_chosen:
            progress = Progress(progress.epoch + 1, is_restored=True)
            schedule = self._schedule(progress.epoch, 0)
        if sampler is not None:
            sampler.hold(progress.epoch, None)
        return replace(progress, division=schedule.division, draw=schedule.draw), schedule

    def _schedule(self, epoch: int, start: int) -> EpochSchedule:
        each = for_each_bucket(self.batch_size, self._transform) if has_buckets(self.batch_size) else []
        chains = list(map(Chain, each))
        return EpochSchedule(self._epochs, self.seed, epoch, start, self._sharding.current(), chains)

    def _contents_fingerprint(self) -> dict[str, str]:
        if self._contents is None or self._engine.pipeline.can_change:
            self._contents = contents_fingerprint(self.dataset, self._engine.sources)
        return self._contents

    def _data_fingerprint(self) -> dict[str, Any]:
        return {**self._contents_fingerprint(), **results_fingerprint(self.dataset, self._engine.sources)}

    def _check_ranks(self, moment: Literal["begun", "ended"], schedule: EpochSchedule) -> None:
        if self._agreement.applies(schedule.shard):
            epochs = self._epochs
            drawn = None if schedule.draw is None else schedule.draw.rows[:64].tolist()
            data = digest(order_fingerprint(epochs), self._contents_fingerprint(), schedule.steps, drawn)
            facts = {
                "seed": schedule.seed if epochs.needs_seed else None,
                "epoch": f"{schedule.epoch if epochs.varies else 'any'} from sample {schedule.start}",
                "data": data[:8],
            }
            self._agreement.check(moment, schedule.shard[0], facts)


def _drawn_seed() -> int:
    """From the generator that the user's script has most likely seeded. It fits a JSON number exactly."""
    if (torch := sys.modules.get("torch")) is not None:
        return int(torch.randint(1 << 53, (), device="cpu"))
    return int(np.random.randint(1 << 53, dtype=np.int64))
