"""Columns with a mask for each object in an image."""

import copy
import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column, Source
from feedline.columns.frames import Frame, look_at, turned_array
from feedline.columns.ragged import StringColumn, padded
from feedline.errors import DataError


class _Instances(Column):
    """A row is (objects, height, width) uint8, with 1 on the object."""

    kind = "instances"
    ragged = True
    padding = 0
    dtype = np.dtype(np.uint8)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.item(0).shape

    def take(self, rows: Array) -> Array:
        return padded(*self.unpadded(rows), 0)

    def unpadded(self, rows: Array) -> tuple[Array, Array]:
        stacks = [self.item(row) for row in rows.tolist()]
        filled = [stack for stack in stacks if len(stack)] or stacks[:1] or [np.empty((0, 0, 0), np.uint8)]
        if len({stack.shape[1:] for stack in filled}) > 1:
            raise DataError("masks of unequal size do not make one array: use a Loader with T.Resize((h, w))")
        return np.concatenate(filled), np.array([len(stack) for stack in stacks], np.int64)


class InstanceMasks(_Instances):
    """A column with a mask for each box, as Mask R-CNN takes them. They follow `image`, and are dropped with their box.

    Parameters
    ----------
    rows : iterable of array-like
        For each image, (objects, height, width) values that are true on the object. An empty list or None stands
        for no objects.

    Examples
    --------
    >>> masks = fl.InstanceMasks([np.ones((3, 8, 8), bool)])
    >>> data = fl.from_arrays(image=np.zeros((1, 8, 8, 3), np.uint8), masks=masks)
    >>> next(iter(fl.Loader(data, 1, transform=T.CenterCrop(4)))).masks.shape
    (1, 3, 4, 4)
    """

    def __init__(self, rows: Iterable[Any]) -> None:
        self._stacks = [np.asarray([] if row is None else row) for row in rows]
        for place, stack in enumerate(self._stacks):
            if stack.size and stack.ndim != 3:
                raise ValueError(
                    f"InstanceMasks takes (objects, height, width) for each row, but row {place} is {stack.shape}"
                )

    def __len__(self) -> int:
        return len(self._stacks)

    def item(self, row: int) -> Array:
        stack = self._stacks[row]
        return (stack != 0).view(np.uint8) if stack.ndim == 3 else np.empty((0, 0, 0), np.uint8)

    def lengths(self, rows: Array) -> Array:
        return np.array([len(self._stacks[row]) for row in rows.tolist()], np.int64)


class Outlines(_Instances):
    """Masks that are drawn when they are read, from COCO's polygons and run lengths."""

    decoded = True
    _image: Source

    def __init__(
        self, outlines: StringColumn, order: Array, offsets: Array, frame: Frame, normalized: bool
    ) -> None:
        """`outlines` has each object's JSON, and `order` lists them image by image."""
        self._outlines, self._order, self._offsets = outlines, order, offsets
        self._frame, self._normalized, self._is_placed = frame, normalized, False

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def on_image(self, image: Source) -> Column:
        if self._is_placed:
            return self
        placed = copy.copy(self)
        placed._image, placed._is_placed = image, True
        return placed

    def lengths(self, rows: Array) -> Array:
        return self._offsets[rows + 1] - self._offsets[rows]

    def describe(self, row: int) -> str:
        return self._image.column.describe(int(self._image.locate(np.array([row]))[0]))

    def item(self, row: int) -> Array:
        from pycocotools.mask import decode

        rows = np.array([row])
        shown = look_at(self._image, rows)
        if shown.errors:
            raise shown.errors[0]
        sizes, turns, misfits = self._frame.drawn(rows, shown)
        if misfits:
            raise DataError(f"{self.describe(row)}: {misfits[0]}")
        height, width = sizes[0].tolist()
        texts = self._outlines.take(self._order[self._offsets[row] : self._offsets[row + 1]])
        try:
            codes = [run_lengths(json.loads(text), height, width, self._normalized) for text in texts]
            stack = decode(codes) if codes else np.empty((height, width, 0), np.uint8)
        except (KeyError, TypeError, ValueError) as error:
            raise DataError(f"{self.describe(row)}: a segmentation cannot be read: {error}") from None
        return turned_array(stack, turns[0]).transpose(2, 0, 1)


def run_lengths(outline: Any, height: int, width: int, normalized: bool = False) -> Any:
    """One object's polygons, or its run lengths in either form, as pycocotools' compressed run lengths."""
    from pycocotools.mask import frPyObjects, merge

    if isinstance(outline, dict):
        if list(outline["size"]) != [height, width]:
            raise ValueError(f"it is {outline['size']}, but its image is {[height, width]}")
        if isinstance(outline["counts"], str):
            return outline
        if sum(outline["counts"]) != height * width:
            raise ValueError(f"its run lengths do not add up to {height} x {width}")
        return frPyObjects(outline, height, width)
    if outline and not isinstance(outline[0], list):
        outline = [outline]
    scale = (width, height) if normalized else 1
    # Fewer than three corners enclose nothing, and pycocotools would take two for a box.
    corners = [np.reshape(polygon, (-1, 2)) * scale for polygon in outline if len(polygon) >= 6]
    if any(np.abs(polygon).max() > 100 * max(height, width) for polygon in corners):
        raise ValueError("it has a corner far outside its image")
    polygons = [polygon.ravel().tolist() for polygon in corners] or [[0.0] * 6]
    return merge(frPyObjects(polygons, height, width))
