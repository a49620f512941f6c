"""The stock data sets that hold samples themselves, as they are at one moment."""

import copy
import itertools
import math
import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sized
from typing import Any

import numpy as np
import torch

from feedline.aliases import Array
from feedline.columns.dense import DenseColumn
from feedline.engine.engine import Engine
from feedline.native.jit import brief_kernel
from feedline.order.schedule import Listed
from feedline.torch.memory import SMALL_BYTES, TensorPool
from feedline.torch.stock import as_array, attribute, origin, picked, whole_numbers
from feedline.torch.whole import engines
from feedline.torch.whole.chains import StockChain, chain_of, looks_at_chain
from feedline.torch.whole.draws import Draw, drawn_keys
from feedline.torch.whole.watching import Look
from feedline.transforms.translation_rules import Untranslatable

_VISION = "torchvision.datasets."
# Batches up to this size are gathered by the loop's own thread, a few at a time, so that they stay in its cache.
_LARGEST_GATHERED_HERE = 4 << 20
_BYTES_GATHERED_AT_ONCE = 1 << 20
_MOST_VALUES_RENDERED_HERE = 2 << 20
_INT64 = frozenset({int, np.int64})
_MOST_BYTES_COPIED = 1 << 30


class Holder(ABC):
    draws: tuple[Draw, ...] = ()
    """What each sample takes from PyTorch's generator."""
    kind: Hashable
    """Equal for holders whose samples can share a batch."""

    @abstractmethod
    def fork(self, rows: Array, is_lasting: bool) -> Array:
        """Stop seeing edits in place, as workers do, and say where `rows` lie from now on.

        `is_lasting` is for workers that outlive a pass.
        """

    def begin_pass(self, rows: Array, pin_memory: bool) -> None:  # noqa: B027
        """Get ready for `batches` of any of these rows."""

    @abstractmethod
    def batches(self, schedule: Listed) -> Iterator[Any]:
        """Each batch's tensors, made ahead. For images it is the one tensor of pixels, without the labels."""

    @abstractmethod
    def explain(self) -> str: ...


class InMemory(Holder):
    """One that can also make a batch at the moment when it is asked for."""

    gives_samples = False

    @abstractmethod
    def batch(self, rows: Array, pool: TensorPool) -> list[Any]:
        """One batch, from the values as they are now, with draws from the global generator.

        Raises IndexError, before any draw, for rows that it leaves to the data set.
        """

    def samples(self, rows: Array, pool: TensorPool) -> list[Any]:
        """Likewise, what a `collate_fn` takes, if it `gives_samples`."""
        raise NotImplementedError

    @abstractmethod
    def looks(self) -> Iterable[Look]:
        """At all that this holder has gone by, besides the data set's own attributes."""


class TensorHolder(InMemory):
    """A TensorDataset."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self._tensors = dataset, tuple(attribute(dataset, "tensors"))
        for tensor in self._tensors:
            if type(tensor) is not torch.Tensor or tensor.layout != torch.strided or tensor.is_quantized:
                raise Untranslatable(f"{type(dataset).__name__} holds other things than dense tensors")
            _check_length(dataset, tensor)
        self.kind = tuple((tensor.dtype, tensor.shape[1:]) for tensor in self._tensors)
        self._are_on_cpu = all(tensor.is_cpu for tensor in self._tensors)
        self._largest_row = max(tensor.nbytes // max(len(tensor), 1) for tensor in self._tensors)

    def batch(self, rows: Array, pool: TensorPool) -> list[Any]:
        chosen = torch.from_numpy(rows)
        if self._are_on_cpu and len(rows) * self._largest_row <= SMALL_BYTES:
            try:
                return [tensor.index_select(0, chosen) for tensor in self._tensors]
            except RuntimeError:  # What PyTorch raises for a bad row depends on the tensor's shape.
                raise IndexError from None
        _check_rows(rows, len(self._tensors[0]))
        pool.begin_batch()
        return [
            torch.index_select(
                tensor, 0, chosen, out=pool.empty((len(rows), *tensor.shape[1:]), tensor.dtype)
            )
            if tensor.is_cpu and not tensor.requires_grad
            else tensor.index_select(0, chosen.to(tensor.device))
            for tensor in self._tensors
        ]

    def looks(self) -> Iterable[Look]:
        return [self._dataset.tensors.__iter__]

    def fork(self, rows: Array, is_lasting: bool) -> Array:
        self._arrays = {f"tensor{i}": _copied(tensor, rows) for i, tensor in enumerate(self._tensors)}
        self._engine: Engine | None = None
        return np.arange(len(rows))

    def begin_pass(self, rows: Array, pin_memory: bool) -> None:
        self._pin_memory = pin_memory

    def batches(self, schedule: Listed) -> Iterator[Any]:
        arrays = self._arrays
        batch_bytes = sum(array.nbytes // len(array) for array in arrays.values()) * schedule.batch_shape[0]
        if batch_bytes > _LARGEST_GATHERED_HERE:
            self._engine = self._engine or engines.for_arrays(self, arrays, [], "float32", self._pin_memory)
            return self._engine.batches(schedule, 0, schedule.steps)
        columns = list(map(DenseColumn, arrays.values()))
        step = max(_BYTES_GATHERED_AT_ONCE // max(batch_bytes, 1), 1)

        def gathered(first: int) -> Iterator[Any]:
            bounds = schedule.bounds[first : first + step + 1]
            rows, parts = schedule.rows[bounds[0] : bounds[-1]], parts_of(bounds - bounds[0])
            return zip(*[tensors_of(column.take(rows), parts) for column in columns], strict=True)

        return itertools.chain.from_iterable(map(gathered, range(0, schedule.steps, step)))

    def explain(self) -> str:
        return f"{len(self._tensors)} tensor(s), gathered a batch or more at a time"


class ImageHolder(Holder):
    """One of torchvision's sets of (image, label)."""

    _chain: StockChain
    _engine: Engine
    _stored: Any
    """The labels, or what holds them."""

    def __init__(self, dataset: Any, shape: tuple[int, int, int] | None) -> None:
        if attribute(dataset, "target_transform") is not None:
            raise Untranslatable("it has a target_transform")
        self._dataset, self._chain = dataset, chain_of(attribute(dataset, "transform"), shape)
        self.kind, self.draws = self._chain.kind, self._chain.draws

    def fork(self, rows: Array, is_lasting: bool) -> Array:
        self._stored = copy.copy(self._stored)
        if type(self._stored) is torch.Tensor:
            self._stored = torch.from_numpy(_copied(self._stored, np.arange(len(self._stored))))
        return rows

    def batches(self, schedule: Listed) -> Iterator[Any]:
        return engines.images_of(self._engine, self._chain, schedule)

    def explain(self) -> str:
        return (
            ", ".join(type(step).__name__.replace("Drawn", "Random") for step in self._chain.steps)
            or "no transform"
        )

    def label_array(self, rows: Array) -> Array | None:
        """The labels as int64, if that is what PyTorch would collate them to."""
        return _as_int64(self.labels(rows))

    @abstractmethod
    def labels(self, rows: Array) -> Any:
        """A sequence of them, just as `__getitem__` gives them."""


class Cifar(ImageHolder, InMemory):
    _labels_name = "targets"

    def __init__(self, dataset: Any) -> None:
        pixels, self._stored = (
            self._pixels_in(attribute(dataset, "data")),
            attribute(dataset, self._labels_name),
        )
        if pixels is None or pixels.dtype != np.uint8:
            raise Untranslatable(f"{type(dataset).__name__}.data no longer holds 8-bit images")
        _check_length(dataset, pixels)
        if not isinstance(self._stored, Sized) or len(self._stored) < len(pixels):
            raise Untranslatable(f"{type(dataset).__name__}.{self._labels_name} is shorter than its data")
        self._pixels = pixels if pixels.ndim == 4 else pixels[..., None]
        super().__init__(dataset, self._pixels.shape[1:])
        self.gives_samples = self._chain.gives_plain_samples

    def batch(self, rows: Array, pool: TensorPool) -> list[Any]:
        _check_rows(rows, len(self._pixels))
        labels = self.labels(rows)
        images = self._images(rows, pool)
        are_plain = _are_int64(labels)
        return [images, torch.tensor(labels) if are_plain else torch.utils.data.default_collate(labels)]

    def samples(self, rows: Array, pool: TensorPool) -> list[Any]:
        _check_rows(rows, len(self._pixels))
        labels = self.labels(rows)
        return list(zip(self._images(rows, pool).unbind(), labels, strict=True))

    def looks(self) -> Iterable[Look]:
        return looks_at_chain(self._dataset.transform)

    def batches(self, schedule: Listed) -> Iterator[Any]:
        """A sampler that is asked for one batch at a time gives runs that are too short for a job to pay."""
        if not self._is_small(len(schedule.rows)):
            return super().batches(schedule)
        picks = map(schedule.picks, range(schedule.steps), itertools.count(1))
        return (
            engines.rendered_here(self._pixels, each.rows, self._chain, each.keys, self._pool)
            for each in picks
        )

    def _is_small(self, count: int) -> bool:
        return count * math.prod(self._chain.result_shape) <= _MOST_VALUES_RENDERED_HERE

    def _images(self, rows: Array, pool: TensorPool) -> Any:
        chain, keys = self._chain, drawn_keys(self.draws, len(rows))
        if self._is_small(len(rows)):
            return engines.rendered_here(self._pixels, rows, chain, keys, pool)
        engine = engines.for_arrays(self._dataset, {"image": self._pixels}, chain.steps, chain.dtype, False)
        (images,) = engines.images_of(engine, chain, Listed.of_batch(rows, keys))
        return images

    def fork(self, rows: Array, is_lasting: bool) -> Array:
        self._pool = TensorPool()
        self._is_copy = is_lasting  # For a single pass, copying the pixels would cost more than the pass.
        if not is_lasting:
            return super().fork(rows, is_lasting)
        stored, self._pixels = self._stored, _copied(self._pixels, rows)
        if type(stored) is torch.Tensor:
            self._stored = torch.from_numpy(_copied(stored, rows))
        else:
            self._stored = stored[rows] if isinstance(stored, np.ndarray) else list(picked(stored, rows))
        return np.arange(len(rows))

    def begin_pass(self, rows: Array, pin_memory: bool) -> None:
        chain, owner = self._chain, self if self._is_copy else self._dataset
        self._engine = engines.for_arrays(
            owner, {"image": self._pixels}, chain.steps, chain.dtype, pin_memory
        )

    def label_array(self, rows: Array) -> Array | None:
        stored = self._stored
        if (values := as_array(stored)) is not None and values.dtype == np.int64:
            return whole_numbers(values, rows)
        # Reading a list in order is several times faster than picking from it.
        if type(stored) is list and 4 * len(rows) > len(stored) and (every := _as_int64(stored)) is not None:
            return every.take(rows)
        return super().label_array(rows)

    def labels(self, rows: Array) -> Any:
        return picked(self._stored, rows)

    def _pixels_in(self, data: Any) -> Array | None:
        """(N, H, W) or (N, H, W, C), if `data` is of the kind that `__getitem__` is written for."""
        suits = isinstance(data, np.ndarray) and (data.ndim == 3 or data.shape[3:] == (3,))
        return as_array(data) if suits else None


class Mnist(Cifar):
    def labels(self, rows: Array) -> Any:
        numbers = whole_numbers(self._stored, rows)
        return list(map(int, picked(self._stored, rows))) if numbers is None else numbers.tolist()

    def _pixels_in(self, data: Any) -> Array | None:
        return as_array(data) if isinstance(data, torch.Tensor) and data.ndim == 3 else None


class Planar(Mnist):
    """SVHN and STL10, which keep their images as (N, 3, H, W)."""

    _labels_name = "labels"

    def _pixels_in(self, data: Any) -> Array | None:
        suits = isinstance(data, np.ndarray) and data.ndim == 4 and data.shape[1] == 3
        return as_array(data.transpose(0, 2, 3, 1)) if suits else None


class Qmnist(Mnist):
    """Its targets have eight columns. Unless `compat` is off, the label is the first."""

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        self._first_only = attribute(dataset, "compat")
        if as_array(self._stored) is None or self._stored.ndim != 2:
            raise Untranslatable(f"{type(dataset).__name__}.targets is no longer a table")
        if self._first_only:
            self._stored = self._stored[:, 0]

    def labels(self, rows: Array) -> Any:
        return super().labels(rows) if self._first_only else picked(self._stored, rows)


class Folder(ImageHolder):
    """What it gains over recording is the pixel cache."""

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset, None)
        loader, self._stored = origin(attribute(dataset, "loader")), attribute(dataset, "samples")
        by_default = (
            loader == _VISION + "folder.default_loader"
            and sys.modules["torchvision"].get_image_backend() == "PIL"
            and origin(dataset.loader.__globals__["pil_loader"]) == _VISION + "folder.pil_loader"
        )
        if not by_default and loader != _VISION + "folder.pil_loader":
            raise Untranslatable(f"{type(dataset).__name__} has a loader of its own")
        _check_length(dataset, self._stored)

    def begin_pass(self, rows: Array, pin_memory: bool) -> None:
        chain = self._chain
        self._engine = engines.for_files(
            self._dataset, self._stored, rows, chain.steps, chain.dtype, pin_memory
        )

    def labels(self, rows: Array) -> Any:
        return list(map(operator.itemgetter(1), picked(self._stored, rows)))


HOLDERS: dict[str, Callable[[Any], Holder]] = {
    "torch.utils.data.dataset.TensorDataset.__getitem__": TensorHolder,
    _VISION + "cifar.CIFAR10.__getitem__": Cifar,
    _VISION + "mnist.MNIST.__getitem__": Mnist,
    _VISION + "mnist.QMNIST.__getitem__": Qmnist,
    _VISION + "svhn.SVHN.__getitem__": Planar,
    _VISION + "stl10.STL10.__getitem__": Planar,
    _VISION + "folder.DatasetFolder.__getitem__": Folder,
}
"""By the origin of `__getitem__`."""


def parts_of(bounds: Array) -> list[slice]:
    return list(itertools.starmap(slice, itertools.pairwise(bounds.tolist())))


def tensors_of(values: Array, parts: list[slice]) -> Iterator[Any]:
    return map(torch.from_numpy, map(values.__getitem__, parts))


def _copied(values: Any, rows: Array) -> Array:
    """Rows of an array or tensor. Workers would go on seeing edits to one whose memory is shared."""
    array = as_array(values)
    is_shared = isinstance(values, np.memmap) or (isinstance(values, torch.Tensor) and values.is_shared())
    if array is None or is_shared or array.nbytes // len(array) * len(rows) > _MOST_BYTES_COPIED:
        raise Untranslatable("the data set cannot be copied as a worker would copy it")
    return array[rows]


def _are_int64(labels: Any) -> bool:
    return _INT64.issuperset(map(type, labels))


def _as_int64(labels: Any) -> Array | None:
    return whole_numbers(labels) if _are_int64(labels) else None


def _check_rows(rows: Array, length: int) -> None:
    if not _are_within(rows, length):
        raise IndexError


@brief_kernel
def _are_within(rows: Array, length: int) -> bool:
    return len(rows) > 0 and rows.min() >= 0 and rows.max() < length


def _check_length(dataset: Any, contents: Any) -> None:
    if len(dataset) != len(contents):
        raise Untranslatable(
            f"{type(dataset).__name__} has {len(contents):,} rows, but a length of {len(dataset):,}"
        )
