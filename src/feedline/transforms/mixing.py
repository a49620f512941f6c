"""Mixing each sample of a batch with the one before it, and their labels into soft ones."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.errors import whole_number
from feedline.native.jit import kernel
from feedline.order import streams
from feedline.order.variates import beta
from feedline.transforms import arguments, regrouping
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
    labels_getter: str = "default"
    mixes_samples = True
    _cannot_carry: ClassVar[tuple[str, ...]]
    _instead: ClassVar[str]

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

    def _check_roles(self) -> None:
        name = type(self).__name__
        if not regrouping.named(self.roles, "image"):
            raise ValueError(f"{name} needs the column 'image', but the batch has only {list(self.roles)}")
        for column in regrouping.named(self.roles, *self._cannot_carry):
            raise ValueError(f"{name} would mix the images but not {column!r}. {self._instead}")
        regrouping.boxes_to_carry(name, self.roles)

    def apply(self, batch: dict[str, Array], keys: Array) -> dict[str, Array]:
        pictures, batch = self._pictures(batch), self.passed_over(batch)
        if len(keys) < 2:
            return batch
        mixes = [self.draw(keys[0], *images.shape[2:]) for images in pictures]
        if any(mix != mixes[0] for mix in mixes):
            raise ValueError(f"{type(self).__name__} needs views of one size, since they share their labels")
        kept, box = mixes[0]
        for images in pictures:
            if box is None:
                blend_with_previous(images, kept)
            else:
                regrouping.roll(images[:, :, box[0], box[1]])
        if self._mixes_labels(batch):
            labels = batch[self.label_column]
            batch = {**batch, self.label_column: np.roll(labels, 1, axis=0) * (1 - kept) + labels * kept}
        return batch | self._objects_of_both(batch)

    def passed_over(self, batch: dict[str, Array]) -> dict[str, Array]:
        name, column, classes = type(self).__name__, self.label_column, self.num_classes
        if not self._mixes_labels(batch):
            return batch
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

    def _mixes_labels(self, batch: dict[str, Array]) -> bool:
        """Where there are other targets, a label for the whole image may be missing."""
        if self.label_column in self.roles:
            return self.roles[self.label_column].boxes is None
        return not regrouping.named(self.roles, "boxes", "mask", "paired")

    def _pictures(self, batch: dict[str, Any]) -> list[Array]:
        names = regrouping.named(self.roles, "image", "paired", "mask")
        columns = {key: values if isinstance(values, tuple) else (values,) for key, values in batch.items()}
        pictures = [view for name in names for view in columns.pop(name)]
        for key, (values, *_) in columns.items():
            if values.shape[2:] == pictures[0].shape[2:] and not (
                key in self.roles and self.roles[key].boxes
            ):
                raise ValueError(
                    f"{type(self).__name__} would mix the images but not {key!r}, which has their size: "
                    "make it with fl.Masks or fl.Images, or leave it out"
                )
        return pictures

    def _objects_of_both(self, batch: dict[str, Array]) -> dict[str, Array]:
        """Each sample's own objects, and then those of the image that was blended into it."""
        if (boxes := regrouping.boxes_to_carry(type(self).__name__, self.roles)) is None:
            return {}
        rows = np.arange(len(batch[boxes]))
        sources = np.column_stack([rows, np.roll(rows, 1)])
        present = regrouping.present(batch[boxes])[sources]
        samples, which, places = present.nonzero()
        objects = regrouping.objects_of(batch, self.roles, sources[samples, which], places)
        return regrouping.regrouped(objects, self.roles, present.sum(axis=(1, 2)))

    def _share(self, key: np.uint64) -> float:
        return _symmetric_beta(key ^ _SHARE, self.alpha)


class MixUp(_Mixing):
    """Blend each image and its label with the one before it, by one share a batch (Zhang et al., 2018).

    Paired images are blended too, and each sample gets the boxes of both. Masks of class ids are refused.

    Parameters
    ----------
    alpha : float
        The share is drawn from Beta(alpha, alpha).
    num_classes : int, optional
        Needed where labels are class numbers, which come out as rows of weights.
    labels_getter : str
        The name of the labels' column, if it is not "label".

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((4, 8, 8, 3), np.uint8), label=[0, 1, 2, 0])
    >>> next(iter(fl.Loader(data, 4, transform=T.MixUp(num_classes=3)))).label.shape
    (4, 3)
    """

    _cannot_carry, _instead = ("mask",), "Class ids cannot be blended: CutMix and Mosaic carry masks"

    def draw(self, key: np.uint64, height: int, width: int) -> Mix:
        return Mix(self._share(key), None)


class CutMix(_Mixing):
    """Paste one rectangle a batch from the image before, and weigh labels by area (Yun et al., 2019).

    Masks and paired images get the same rectangle. Boxes and keypoints are refused.

    Parameters
    ----------
    alpha : float
        The share is drawn from Beta(alpha, alpha).
    num_classes : int, optional
        Needed where labels are class numbers, which come out as rows of weights.
    labels_getter : str
        The name of the labels' column, if it is not "label".

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((4, 8, 8, 3), np.uint8), label=[0, 1, 2, 0])
    >>> next(iter(fl.Loader(data, 4, transform=T.CutMix(num_classes=3)))).label.shape
    (4, 3)
    """

    _cannot_carry, _instead = (
        ("boxes", "keypoints", "instances"),
        "MixUp and Mosaic carry boxes, and all that belongs to them",
    )

    def draw(self, key: np.uint64, height: int, width: int) -> Mix:
        half = math.sqrt(1 - self._share(key)) / 2

        def around(draw: float, length: int) -> slice:
            centre, reach = int(draw * length), int(half * length)
            return slice(max(centre - reach, 0), min(centre + reach, length))

        rows, columns = map(around, streams.draws(np.array([key]), _PLACE, 2)[:, 0], (height, width))
        area = (rows.stop - rows.start) * (columns.stop - columns.start)
        return Mix(1 - area / (height * width), (rows, columns))


@kernel
def _symmetric_beta(key: np.uint64, alpha: float) -> float:
    return beta(key, alpha, alpha)
