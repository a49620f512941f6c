"""The data sets that hold samples themselves, as they are at the start of a pass."""

import itertools
import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sized
from typing import Any

import numpy as np
import torch

from feedline.aliases import Array
from feedline.columns.dense import DenseColumn
from feedline.engine.engine import Engine
from feedline.order.schedule import Picks, Schedule
from feedline.order.steps import offsets_of
from feedline.torch import engines
from feedline.torch.stock import as_array, attribute, origin, picked, whole_numbers
from feedline.transforms.chain import with_parts
from feedline.transforms.translation import Steps, Translation
from feedline.transforms.translation_rules import Form, Untranslatable

_VISION = "torchvision.datasets."
# Batches up to this size are gathered by the loop's own thread, a few at a time, so that they stay in its cache.
_LARGEST_GATHERED_HERE = 4 << 20
_BYTES_GATHERED_AT_ONCE = 1 << 20


class Listed(Schedule):
    """Batches whose rows are given."""

    padded = False

    def __init__(self, rows: Array, counts: Array, keys: Callable[[slice], Array]) -> None:
        self.rows, self.counts, self._keys = rows, counts, keys
        self.bounds = offsets_of(counts)
        self.identity, self.steps, self.batch_shape = object(), len(counts), (int(counts.max()),)
        self.next: Listed | None = None

    def picks(self, first: int, stop: int) -> Picks:
        part = slice(self.bounds[first], self.bounds[stop])
        return Picks(self.rows[part], self._keys(part), self.counts[first:stop])

    def following(self) -> "Listed | None":
        return self.next


class Source(ABC):
    random = False
    kind: Hashable
    """Equal for sources whose samples can share a batch."""

    @abstractmethod
    def batches(self, schedule: Listed) -> Iterator[Any]:
        """Each batch's tensors. For images it is the one tensor of pixels, without the labels."""

    @abstractmethod
    def explain(self) -> str: ...


class Tensors(Source):
    """A TensorDataset."""

    def __init__(self, dataset: Any, rows: Array, pin_memory: bool) -> None:
        self._dataset, self._pin_memory = dataset, pin_memory
        self._tensors = tensors = tuple(attribute(dataset, "tensors"))
        for tensor in tensors:
            if type(tensor) is not torch.Tensor or tensor.layout != torch.strided or tensor.is_quantized:
                raise Untranslatable(f"{type(dataset).__name__} holds other things than dense tensors")
            _check_length(dataset, tensor)
        arrays = {f"tensor{i}": array for i, array in enumerate(map(as_array, tensors)) if array is not None}
        self._arrays = arrays if len(arrays) == len(tensors) else None
        self.kind = tuple((tensor.dtype, tensor.shape[1:]) for tensor in tensors) if self._arrays else self

    def batches(self, schedule: Listed) -> Iterator[Any]:
        if (arrays := self._arrays) is None:
            return self._selected(schedule)
        batch_bytes = sum(array.nbytes // len(array) for array in arrays.values()) * schedule.batch_shape[0]
        if batch_bytes > _LARGEST_GATHERED_HERE:
            engine = engines.for_arrays(self._dataset, arrays, [], "float32", self._pin_memory)
            return engine.batches(schedule, 0, schedule.steps)
        columns = list(map(DenseColumn, arrays.values()))
        step = max(_BYTES_GATHERED_AT_ONCE // max(batch_bytes, 1), 1)

        def gathered(first: int) -> Iterator[Any]:
            bounds = schedule.bounds[first : first + step + 1]
            rows, parts = schedule.rows[bounds[0] : bounds[-1]], parts_of(bounds - bounds[0])
            return zip(*[tensors_of(column.take(rows), parts) for column in columns], strict=True)

        return itertools.chain.from_iterable(map(gathered, range(0, schedule.steps, step)))

    def explain(self) -> str:
        return f"{len(self._tensors)} tensor(s), gathered a batch or more at a time"

    def _selected(self, schedule: Listed) -> Iterator[Any]:
        """For tensors on a device, with gradients, or of a dtype that NumPy lacks."""
        rows = [torch.from_numpy(schedule.rows).to(tensor.device) for tensor in self._tensors]
        for part in parts_of(schedule.bounds):
            yield [tensor.index_select(0, own[part]) for tensor, own in zip(self._tensors, rows, strict=True)]


class Images(Source):
    """One of torchvision's sets of (image, label)."""

    _engine: Engine

    def __init__(self, dataset: Any) -> None:
        transform, translation = attribute(dataset, "transform"), Translation(strict=True)
        self._steps: Steps = [] if transform is None else translation.of(transform)
        if translation.form is Form.PILLOW:
            raise Untranslatable("the transform gives Pillow images rather than tensors")
        self.kind = self._dtype = "uint8" if translation.form is Form.BYTES else "float32"
        self.random = any(step.random for step in with_parts(self._steps))  # type: ignore[arg-type]
        self._target_transform = attribute(dataset, "target_transform")

    def batches(self, schedule: Listed) -> Iterator[Any]:
        return engines.images_of(self._engine, schedule, len(schedule.rows))

    def explain(self) -> str:
        return self._engine.explain()

    def labels(self, rows: Array) -> tuple[Any, ...]:
        """Just as `__getitem__` gives them."""
        targets = self._targets(rows)
        return tuple(targets if self._target_transform is None else map(self._target_transform, targets))

    def label_array(self, rows: Array) -> Array | None:
        """The labels as int64, if that is what PyTorch would collate them to."""
        if self._target_transform is not None:
            return None
        return _as_int64(self._targets(rows))

    @abstractmethod
    def _targets(self, rows: Array) -> Any: ...


class Cifar(Images):
    _labels_name = "targets"

    def __init__(self, dataset: Any, rows: Array, pin_memory: bool) -> None:
        super().__init__(dataset)
        pixels, self._stored = self._pixels(attribute(dataset, "data")), attribute(dataset, self._labels_name)
        if pixels is None or pixels.dtype != np.uint8:
            raise Untranslatable(f"{type(dataset).__name__}.data no longer holds 8-bit images")
        _check_length(dataset, pixels)
        if not isinstance(self._stored, Sized) or len(self._stored) < len(pixels):
            raise Untranslatable(f"{type(dataset).__name__}.{self._labels_name} is shorter than its data")
        self._engine = engines.for_arrays(dataset, {"image": pixels}, self._steps, self._dtype, pin_memory)

    def label_array(self, rows: Array) -> Array | None:
        stored = self._stored
        if self._target_transform is None:
            if (values := as_array(stored)) is not None and values.dtype == np.int64:
                return whole_numbers(values, rows)
            # Reading a list in order is several times faster than picking from it.
            if (
                type(stored) is list
                and 4 * len(rows) > len(stored)
                and (every := _as_int64(stored)) is not None
            ):
                return every.take(rows)
        return super().label_array(rows)

    def _pixels(self, data: Any) -> Array | None:
        """(N, H, W) or (N, H, W, C), if `data` is of the kind that `__getitem__` is written for."""
        suits = isinstance(data, np.ndarray) and (data.ndim == 3 or data.shape[3:] == (3,))
        return as_array(data) if suits else None

    def _targets(self, rows: Array) -> Any:
        return picked(self._stored, rows)


class Mnist(Cifar):
    def _pixels(self, data: Any) -> Array | None:
        return as_array(data) if isinstance(data, torch.Tensor) and data.ndim == 3 else None

    def _targets(self, rows: Array) -> Any:
        numbers = whole_numbers(self._stored, rows)
        return list(map(int, picked(self._stored, rows))) if numbers is None else numbers.tolist()


class Planar(Mnist):
    """SVHN and STL10, which keep their images as (N, 3, H, W)."""

    _labels_name = "labels"

    def _pixels(self, data: Any) -> Array | None:
        suits = isinstance(data, np.ndarray) and data.ndim == 4 and data.shape[1] == 3
        return as_array(data.transpose(0, 2, 3, 1)) if suits else None


class Qmnist(Mnist):
    """Its targets have eight columns. Unless `compat` is off, the label is the first."""

    def __init__(self, dataset: Any, rows: Array, pin_memory: bool) -> None:
        super().__init__(dataset, rows, pin_memory)
        self._first_only = attribute(dataset, "compat")
        if as_array(self._stored) is None or self._stored.ndim != 2:
            raise Untranslatable(f"{type(dataset).__name__}.targets is no longer a table")
        if self._first_only:
            self._stored = self._stored[:, 0]

    def _targets(self, rows: Array) -> Any:
        return super()._targets(rows) if self._first_only else picked(self._stored, rows)


class Folder(Images):
    def __init__(self, dataset: Any, rows: Array, pin_memory: bool) -> None:
        super().__init__(dataset)
        loader, self._samples = origin(attribute(dataset, "loader")), attribute(dataset, "samples")
        by_default = (
            loader == _VISION + "folder.default_loader"
            and sys.modules["torchvision"].get_image_backend() == "PIL"
            and origin(dataset.loader.__globals__["pil_loader"]) == _VISION + "folder.pil_loader"
        )
        if not by_default and loader != _VISION + "folder.pil_loader":
            raise Untranslatable(f"{type(dataset).__name__} has a loader of its own")
        _check_length(dataset, self._samples)
        self._engine = engines.for_files(dataset, self._samples, rows, self._steps, self._dtype, pin_memory)

    def _targets(self, rows: Array) -> Any:
        return list(map(operator.itemgetter(1), picked(self._samples, rows)))


SOURCES: dict[str, Callable[[Any, Array, bool], Source]] = {
    "torch.utils.data.dataset.TensorDataset.__getitem__": Tensors,
    _VISION + "cifar.CIFAR10.__getitem__": Cifar,
    _VISION + "mnist.MNIST.__getitem__": Mnist,
    _VISION + "mnist.QMNIST.__getitem__": Qmnist,
    _VISION + "svhn.SVHN.__getitem__": Planar,
    _VISION + "stl10.STL10.__getitem__": Planar,
    _VISION + "folder.DatasetFolder.__getitem__": Folder,
}
"""By the origin of `__getitem__`. Each takes the data set, the rows that may be asked for, and `pin_memory`."""


def parts_of(bounds: Array) -> list[slice]:
    return list(itertools.starmap(slice, itertools.pairwise(bounds.tolist())))


def tensors_of(values: Array, parts: list[slice]) -> Iterator[Any]:
    return map(torch.from_numpy, map(values.__getitem__, parts))


def _as_int64(labels: Any) -> Array | None:
    return whole_numbers(labels) if set(map(type, labels)) <= {int, np.int64} else None


def _check_length(dataset: Any, contents: Any) -> None:
    if len(dataset) != len(contents):
        raise Untranslatable(
            f"{type(dataset).__name__} has {len(contents):,} rows, but a length of {len(dataset):,}"
        )
