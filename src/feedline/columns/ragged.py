"""Columns whose rows differ in length: sequences of numbers, strings, and decoded images."""

import json
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import Pixels
from feedline.columns.column import Column, DecodedImages, OpenImages, renderable
from feedline.errors import DataError
from feedline.order.steps import offsets_of, runs


class RaggedColumn(Column):
    """Row i is `values[offsets[i]:offsets[i + 1]]`. Rows taken together are padded to the longest."""

    ragged = True

    def __init__(self, values: Array, offsets: Array, padding: float | None = None) -> None:
        self.values, self.offsets, self.padding = values, offsets, padding

    @classmethod
    def of(cls, rows: Sequence[Array]) -> Self:
        # An empty list has no dtype of its own, and must not turn integers into floats.
        values = np.concatenate([row for row in rows if len(row)] or rows[:1])
        return cls(values, offsets_of([len(row) for row in rows]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def shape(self) -> tuple[int, ...]:
        return (-(-len(self.values) // max(len(self), 1)), *self.values.shape[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def take(self, rows: Array) -> Array:
        return padded(*self.unpadded(rows), self.padding or 0)

    def unpadded(self, rows: Array) -> tuple[Array, Array]:
        lengths = self.lengths(rows)
        return self.values[runs(self.offsets[rows], lengths)], lengths

    def lengths(self, rows: Array) -> Array:
        return self.offsets[rows + 1] - self.offsets[rows]


class StringColumn(Column):
    """Row i is the UTF-8 text `data[offsets[i]:offsets[i + 1]]`. Both arrays may be memory maps."""

    shape, dtype = (), np.dtype(object)

    def __init__(self, data: Array, offsets: Array) -> None:
        self.data, self.offsets = data, offsets

    @classmethod
    def of(cls, strings: Sequence[str]) -> Self:
        encoded = [string.encode() for string in strings]
        return cls(np.frombuffer(b"".join(encoded), np.uint8), offsets_of([len(item) for item in encoded]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def take(self, rows: Array) -> Array:
        data = self.data.data
        bounds = zip(self.offsets[rows].tolist(), self.offsets[rows + 1].tolist(), strict=True)
        return np.array([str(data[start:stop], "utf-8") for start, stop in bounds], object)


class JsonColumn(StringColumn):
    """Python objects, each stored as its JSON text: whatever has gaps or a structure that no array holds."""

    def take(self, rows: Array) -> Array:
        return np.fromiter(map(json.loads, super().take(rows)), object, len(rows))


class ImageListColumn(Column):
    """Decoded images of one dtype and channel count, each of its own size."""

    def __init__(self, images: Sequence[Array]) -> None:
        found = {(image.dtype, image.shape[2:]) for image in images}
        kinds = {(dtype.name, channels) for dtype, channels in found}
        if len(kinds) > 1:
            raise ValueError(f"images must share one dtype and channel count, but have {sorted(kinds)}")
        self._images = list(images)
        self.resident = self.dtype in (np.uint8, np.float32)

    def __len__(self) -> int:
        return len(self._images)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._images[0].shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._images[0].dtype

    def take(self, rows: Array) -> Array:
        images = [self._images[row] for row in rows]
        if len({image.shape for image in images}) > 1:
            raise DataError(
                "images of unequal size do not make one array: use a Loader with T.Resize((h, w))"
            )
        return np.array(images, self.dtype)

    def open_images(self, rows: Array) -> OpenImages:
        images = [self._images[row] for row in rows.tolist()]
        if not self.resident or len(self.shape) < 3:
            images = [renderable(image[None])[0] for image in images]
        return DecodedImages.of(Pixels.of_images([*images], images[0].dtype, images[0].shape[2]))


def padded(values: Array, lengths: Array, fill: Any) -> Array:
    """Rows of `lengths` whose values lie end to end, filled up to the longest; a view if all are equal."""
    if len(lengths) and (lengths == lengths[0]).all():
        return values.reshape(len(lengths), lengths[0], *values.shape[1:])
    present = np.arange(lengths.max(initial=0)) < lengths[:, None]
    rows = np.full((*present.shape, *values.shape[1:]), fill, values.dtype)
    rows[present] = values
    return rows
