"""Mixing each sample of a batch with the one before it, and their labels into soft ones."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.errors import whole_number
from feedline.native.jit import kernel
from feedline.order import streams
from feedline.order.variates import beta
from feedline.transforms import arguments
from feedline.transforms.base import BatchTransform
from feedline.transforms.blending import blend_with_previous

_SHARE, _PLACE = streams.stream("mixing share"), streams.stream("mixing place")


class Mix(NamedTuple):
    """What was drawn for one batch."""

    kept: float
    """The weight of a sample's own label."""
    box: tuple[slice, slice] | None
    """The rows and columns that come from the other sample; None where all of the two are blended."""


@dataclass(frozen=True, kw_only=True)
class _Mixing(BatchTransform):
    alpha: float = 1.0
    num_classes: int | None = None
    """Needed where labels are class numbers."""
    labels_getter: str = "default"
    """The name of the labels' column, if it is not "label"."""
    mixes_samples = True

    def __post_init__(self) -> None:
        self._settle(alpha=arguments.number("alpha", self.alpha, 1e-9))
        if self.num_classes is not None:
            whole_number("num_classes", self.num_classes, 1)
        if not isinstance(self.labels_getter, str):
            raise TypeError(f"labels_getter must be the name of a column, not {self.labels_getter!r}")

    @property
    def label_column(self) -> str:
        return "label" if self.labels_getter == "default" else self.labels_getter

    @abstractmethod
    def draw(self, key: np.uint64, height: int, width: int) -> Mix:
        """`key` is that of the batch's first row."""

    def apply(self, batch: dict[str, Array], keys: Array) -> dict[str, Array]:
        views, batch = self._views(batch), self.passed_over(batch)
        if len(keys) < 2:
            return batch
        mixes = [self.draw(keys[0], *images.shape[2:]) for images in views]
        if any(mix != mixes[0] for mix in mixes):
            raise ValueError(f"{type(self).__name__} needs views of one size, since they share their labels")
        kept, box = mixes[0]
        for images in views:
            if box is None:
                blend_with_previous(images, kept)
            else:
                _roll(images[:, :, box[0], box[1]])
        labels = batch[self.label_column]
        return {**batch, self.label_column: np.roll(labels, 1, axis=0) * (1 - kept) + labels * kept}

    def passed_over(self, batch: dict[str, Array]) -> dict[str, Array]:
        name, column, classes = type(self).__name__, self.label_column, self.num_classes
        if column not in batch:
            raise ValueError(f"{name} needs the column {column!r}, but the batch has only {list(batch)}")
        labels = batch[column]
        if labels.ndim == 2 and labels.dtype.kind in "biuf":
            if classes not in (None, labels.shape[1]):
                raise ValueError(
                    f"{name} has num_classes={classes}, but the labels have {labels.shape[1]} columns"
                )
            return {**batch, column: labels if labels.dtype.kind == "f" else labels.astype(np.float32)}
        if labels.ndim != 1 or labels.dtype.kind not in "biu":
            raise ValueError(
                f"{name} needs labels that are class numbers or rows of weights, not {labels.dtype} of shape "
                f"{labels.shape}. Give real-valued targets a second axis"
            )
        if classes is None:
            raise ValueError(f"{name} needs num_classes= to turn class numbers into soft labels")
        if len(strays := labels[(labels < 0) | (labels >= classes)]):
            raise ValueError(f"{name} has num_classes={classes}, but met the label {strays[0]}")
        soft = np.zeros((len(labels), classes), np.float32)
        soft[np.arange(len(labels)), labels.astype(np.int64)] = 1
        return {**batch, column: soft}

    def _views(self, batch: dict[str, Any]) -> tuple[Array, ...]:
        name = type(self).__name__
        if "image" not in batch:
            raise ValueError(f"{name} needs the column 'image', but the batch has only {list(batch)}")
        columns = {key: values if isinstance(values, tuple) else (values,) for key, values in batch.items()}
        views = columns.pop("image")
        for key, (values, *_) in columns.items():
            if values.shape[2:] == views[0].shape[2:]:
                raise ValueError(
                    f"{name} would mix the images but not their masks, {key!r}: remove one of the two"
                )
        return views

    def _share(self, key: np.uint64) -> float:
        return _symmetric_beta(key ^ _SHARE, self.alpha)


class MixUp(_Mixing):
    """Blend images and labels by one weight a batch, drawn from Beta(alpha, alpha) (Zhang et al., 2018)."""

    def draw(self, key: np.uint64, height: int, width: int) -> Mix:
        return Mix(self._share(key), None)


class CutMix(_Mixing):
    """Paste one rectangle a batch from the other image, and weigh labels by area (Yun et al., 2019)."""

    def draw(self, key: np.uint64, height: int, width: int) -> Mix:
        half = math.sqrt(1 - self._share(key)) / 2

        def around(draw: float, length: int) -> slice:
            centre, reach = int(draw * length), int(half * length)
            return slice(max(centre - reach, 0), min(centre + reach, length))

        rows, columns = map(around, streams.draws(np.array([key]), _PLACE, 2)[:, 0], (height, width))
        area = (rows.stop - rows.start) * (columns.stop - columns.start)
        return Mix(1 - area / (height * width), (rows, columns))


def _roll(patches: Array) -> None:
    """Move each row of the batch on by one, in place."""
    if patches.nbytes < len(patches) << 15:
        patches[:] = np.roll(patches, 1, axis=0)
        return
    # Large patches are moved once each, where NumPy would first copy them all aside.
    last = patches[-1].copy(order="K")
    for row in range(len(patches) - 1, 0, -1):
        patches[row] = patches[row - 1]
    patches[0] = last


@kernel
def _symmetric_beta(key: np.uint64, alpha: float) -> float:
    return beta(key, alpha, alpha)
