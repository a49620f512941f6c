"""A column of bounding boxes."""

from collections.abc import Iterable
from typing import Any, Literal, Self

import numpy as np

from feedline.aliases import Array
from feedline.columns.frames import Drawn, Frame, turned_boxes
from feedline.columns.points import Coordinates, arrays_of
from feedline.columns.results import are_fractions
from feedline.errors import one_of
from feedline.order.steps import offsets_of

BoxFormat = Literal["xyxy", "xywh", "cxcywh"]
MOST_NORMALIZED = 1.5
"""Fractions overhang their image a little. Anything larger is in pixels."""


class Boxes(Coordinates):
    """A column of bounding boxes, which follow every geometric transform of `image`.

    They come out as float32 (left, top, right, bottom) in pixels. A loader cuts them off at the image's edges,
    drops those that are left empty, and drops their entries from each column that has one for every box.

    Parameters
    ----------
    rows : iterable of array-like
        For each image, its (boxes, 4) numbers. An empty list or None stands for no boxes.
    format : {"xyxy", "xywh", "cxcywh"}
        Two corners; the top left corner and a size; or the centre and a size.
    normalized : bool
        Whether the numbers are fractions of the image's width and height.
    upright : bool
        Whether they refer to the image as it is shown. False means as it is stored, before any EXIF turn.

    Examples
    --------
    >>> boxes = fl.Boxes([[[2, 1, 4, 3]], []], format="xywh")
    >>> data = fl.from_arrays(image=np.zeros((2, 8, 8, 3), np.uint8), boxes=boxes, labels=[[7], []])
    >>> batch = next(iter(fl.Loader(data, 2, shuffle=False, transform=T.Resize(16))))
    >>> batch.boxes[0].tolist(), batch.labels.tolist()
    ([[4.0, 2.0, 12.0, 8.0]], [[7], [-100]])
    """

    kind = "boxes"

    def __init__(
        self,
        rows: Iterable[Any],
        format: BoxFormat = "xyxy",
        normalized: bool = False,
        *,
        upright: bool = True,
    ) -> None:
        one_of("format", format, ("xyxy", "xywh", "cxcywh"))
        arrays = arrays_of("Boxes", rows)
        for place, array in enumerate(arrays):
            if array.size and (array.ndim > 2 or array.shape[-1:] != (4,)):
                raise ValueError(
                    f"Boxes takes (boxes, 4) numbers for each row, but row {place} is {array.shape}"
                )
        given = np.concatenate([np.empty((0, 4)), *(array.reshape(-1, 4) for array in arrays)])
        offsets = offsets_of([array.size // 4 for array in arrays])
        corners = as_corners(given, format)
        mistakes = {
            f"ends before it begins. Is format={format!r} right?": (corners[:, 2:] < corners[:, :2]).any(
                axis=1
            ),
            "is not in fractions of its image. Is normalized=True right?": normalized
            & (given > MOST_NORMALIZED).any(axis=1),
        }
        for mistake, made in mistakes.items():
            if made.any():
                row = offsets.searchsorted(made.argmax(), "right") - 1
                raise ValueError(f"the box {given[made.argmax()].tolist()} in row {row} {mistake}")
        if not normalized and are_fractions(given):
            raise ValueError(
                "every box lies within the first pixel: for fractions of the image, pass normalized=True"
            )
        super().__init__(corners.astype(np.float32), offsets, 0)
        self.normalized, self.frame = normalized, Frame(upright)

    @classmethod
    def _of(cls, corners: Array, offsets: Array, frame: Frame, normalized: bool = False) -> Self:
        """From a reader's checked float32 arrays, which are not copied."""
        boxes = cls([])
        boxes.values, boxes.offsets, boxes.frame, boxes.normalized = corners, offsets, frame, normalized
        return boxes

    def _turned(self, values: Array, lengths: Array, drawn: Drawn) -> Array:
        return turned_boxes(values, drawn.turns.repeat(lengths), drawn.sizes.repeat(lengths, axis=0))


def as_corners(boxes: Array, format: BoxFormat) -> Array:
    """(n, 4) boxes as left, top, right and bottom."""
    if format == "xyxy":
        return boxes
    place, size = boxes[:, :2], boxes[:, 2:]
    return np.hstack([place, place + size] if format == "xywh" else [place - size / 2, place + size / 2])
