"""A column of keypoints."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import IGNORE
from feedline.columns.frames import Drawn, Frame, mirrors, turned_points
from feedline.columns.points import Coordinates, arrays_of
from feedline.order.steps import offsets_of


class Keypoints(Coordinates):
    """A column of keypoints, which follow every geometric transform of `image`.

    A point is (x, y) in pixels, or (x, y, visibility). One that leaves the image gets a visibility of 0, and one
    that has a visibility of 0 to begin with is never moved. Batches are padded with zeros, or with -100 where
    points have no visibility.

    Parameters
    ----------
    rows : iterable of array-like
        For each image, (objects, points, 2 or 3) numbers, or just (points, 2 or 3). Objects go with the image's
        boxes, one each. An empty list or None stands for no points.
    flip : sequence of pairs, optional
        The points that change places in a mirror, such as ``[(1, 2), (3, 4)]`` for left and right eyes and
        ears. A flat list gives each point's opposite instead, as YOLO's ``flip_idx`` does.
    normalized : bool
        Whether x and y are fractions of the image's width and height.
    upright : bool
        Whether they refer to the image as it is shown. False means as it is stored, before any EXIF turn.

    Examples
    --------
    >>> eyes = fl.Keypoints([[[1, 2], [4, 3]]], flip=[(0, 1)])
    >>> data = fl.from_arrays(image=np.zeros((1, 8, 8, 3), np.uint8), keypoints=eyes)
    >>> next(iter(fl.Loader(data, 1, transform=T.RandomHorizontalFlip(1)))).keypoints.tolist()
    [[[3.0, 3.0], [6.0, 2.0]]]
    """

    kind = "keypoints"

    def __init__(
        self,
        rows: Iterable[Any],
        flip: Sequence[Sequence[int]] | Sequence[int] | None = None,
        normalized: bool = False,
        *,
        upright: bool = True,
    ) -> None:
        arrays = arrays_of("Keypoints", rows)
        filled = [array for array in arrays if array.size]
        shapes = {array.shape[1:] for array in filled} or {
            array.shape[1:] for array in arrays if array.ndim > 1
        }
        shape = next(iter(shapes), (2,))
        if len(shapes) > 1 or len(shape) not in (1, 2) or shape[-1] not in (2, 3):
            found = sorted({array.shape for array in filled})[:3]
            raise ValueError(
                "Keypoints takes (objects, points, 2 or 3) or (points, 2 or 3) numbers for each row, all of one "
                f"form, not {found}. COCO's flat lists need .reshape(-1, points, 3)"
            )
        values = np.concatenate([np.empty((0, *shape)), *filled]).astype(np.float32)
        offsets = offsets_of([len(array) if array.size else 0 for array in arrays])
        super().__init__(values, offsets, 0 if shape[-1] == 3 else IGNORE)
        self.normalized, self.frame = normalized, Frame(upright)
        if flip is not None and len(flip) and filled:
            counts = {array.shape[-2] for array in filled}
            if len(counts) > 1:
                raise ValueError(f"flip needs the same number of points in every row, not {sorted(counts)}")
            self.flip = opposites(flip, counts.pop())

    @classmethod
    def _of(
        cls, values: Array, offsets: Array, frame: Frame, flip: Sequence[Any], normalized: bool = False
    ) -> Self:
        """From a reader's checked float32 (objects, points, 3) array, which is not copied."""
        points = cls([])
        points.values, points.offsets, points.frame, points.normalized = values, offsets, frame, normalized
        points.padding, points.flip = 0, opposites(flip, values.shape[1]) if flip else None
        return points

    def _turned(self, values: Array, lengths: Array, drawn: Drawn) -> Array:
        points, counts = by_object(values, lengths, self.flip)
        turns, sizes = drawn.turns.repeat(counts), drawn.sizes.repeat(counts, axis=0)
        places = turned_points(points[..., :2], turns, sizes[:, ::-1] - 1)
        return moved(points, places, mirrors(turns), self.flip).reshape(values.shape)


def opposites(flip: Sequence[Any], count: int) -> Array:
    """For each of `count` points, the one whose place it takes in a mirror."""
    given, order = np.asarray(flip), np.arange(count)
    if given.dtype.kind in "iu" and given.min() >= 0 and given.max() < count:
        if given.shape[1:] == (2,):
            order[given] = given[:, ::-1]
        if given.shape[1:] == (2,) or given.shape == order.shape:
            order = order if given.ndim == 2 else given
            if (order[order] == np.arange(count)).all():
                return order
    raise ValueError(
        f"flip must be pairs of points in 0..{count - 1}, each point in one pair at most, not {flip!r}"
    )


def by_object(values: Array, lengths: Array, flip: Array | None) -> tuple[Array, Array]:
    """Keypoints as (objects, points, fields), and each row's number of objects."""
    if values.ndim == 3:
        return values, lengths
    count = 1 if flip is None else len(flip)
    return values.reshape(-1, count, values.shape[1]), lengths // count


def moved(points: Array, places: Array, mirrored: Array, flip: Array | None) -> Array:
    """(objects, points, fields) keypoints at new `places`, with left and right swapped in `mirrored` objects."""
    result = points.copy()
    labelled = points[..., 2:] != 0 if points.shape[2] == 3 else True
    result[..., :2] = np.where(labelled, places, points[..., :2])
    if flip is not None:
        result[mirrored] = result[mirrored][:, flip]
    return result
