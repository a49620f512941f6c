"""Users' array-likes as columns, and their row numbers as checked arrays."""

import operator
import re
from collections.abc import Mapping, Sequence
from types import NoneType
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column
from feedline.columns.dense import DenseColumn, IndexedColumn
from feedline.columns.ragged import ImageListColumn, RaggedColumn, StringColumn

MASK_NAMES = ("mask", "masks")
_MASK_WORD = re.compile(
    r"masks?|labels?|ann(ot(ation)?s?)?|gts?|gtfine|groundtruths?|truths?|manual|targets?"
    r"|seg|segs|segmaps?|segmentations?|semantics?|trimaps?|depths?"
)


def as_column(name: str, values: Any, beside_image: bool = False) -> Column:
    """The column that suits `values`, of the kind that its name implies. Arrays are not copied."""
    if isinstance(values, Column):
        return with_kind_of_name(name, values, beside_image)
    column = column_of(name, values, name == "image" or (beside_image and name in MASK_NAMES))
    if not isinstance(values, list | tuple):
        column.editable = _can_be_edited(values)
    return with_kind_of_name(name, column, beside_image)


def with_kind_of_name(name: str, column: Column, beside_image: bool) -> Column:
    """`image` is an image, unless it holds volumes.

    `mask` is a mask if it has a picture's shape and the data set has an image."""
    if column.kind != "values":
        return column
    if name == "image":
        if not column.decoded and is_volume(column.shape):
            return column
        if not column.decoded:
            check_image_shape(name, column)
        return column.changed(kind="image")
    if name in MASK_NAMES and beside_image and (column.decoded or len(column.shape) in (2, 3)):
        return column.as_masks()
    return column


def with_kind_of_size(name: str, column: Column, image: Column) -> Column:
    """An array that is named as a target, and is as large as the image, lies on it and must move with it."""
    if column.kind != "values" or column.is_unread or not (name == "y" or mentions_masks(name)):
        return column
    shape = column.shape
    if len(shape) not in (2, 3) or column.ragged or column.dtype.kind not in "biuf":
        return column
    if shape[:2] != image.shape[:2]:
        return column
    is_photograph = shape[2:] == image.shape[2:] == (3,) and name in ("target", "y")
    return column.changed(kind="paired") if is_photograph else column.as_masks()


def mentions_masks(name: str) -> bool:
    """Whether a name has a word for masks or labels, as `seg_map` and `SegmentationClass` do."""
    return any(map(_MASK_WORD.fullmatch, words_of(name)))


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]*[a-z]+|[A-Z]+", name)]


def is_volume(shape: tuple[int, ...]) -> bool:
    """Whether a row is too deep for a picture: it has four axes, or is a cube or a stack of slices."""
    if len(shape) == 3 and min(shape) > 4:
        return shape[0] < min(shape[1:]) or len(set(shape)) == 1
    return len(shape) == 4


def check_image_shape(name: str, column: Column) -> None:
    shape = column.shape
    is_planar = len(shape) == 3 and shape[2] > 4 and shape[0] < min(shape[1:])
    if len(shape) in (2, 3) and all(shape) and not is_planar:
        return
    advice = "Reshape the array, or give the column another name."
    if column.dtype.kind in "OSU":
        advice = "For paths or encoded bytes, pass fl.Images(paths)."
    elif is_planar:
        advice = "For channels-first data, pass array.transpose(0, 2, 3, 1), which copies nothing."
    raise ValueError(
        f"column {name!r} has shape {(len(column), *shape)}, but images are (N, H, W) or (N, H, W, C). "
        f"{advice}"
    )


def checked_row(row: Any, length: int) -> int:
    """One row number, which may count from the end, as one in 0..length-1."""
    if not hasattr(row, "__index__") or np.ndim(row):
        raise TypeError(f"a data set takes one row number, not {row!r}: use subset(rows) or column(name)")
    if not -length <= operator.index(row) < length:
        raise IndexError(f"row {row} is out of range for a data set of {length:,} rows")
    return operator.index(row) % length


def checked_rows(name: str, rows: Any, length: int) -> Array:
    """`rows` as a new int64 array, each in 0..length-1."""
    numbers = np.asarray(rows if hasattr(rows, "__getitem__") else list(rows))
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise TypeError(
            f"{name} must be a flat list of row numbers, not {numbers.dtype} of shape {numbers.shape}"
        )
    if numbers.size and (numbers.min() < 0 or numbers.max() >= length):
        stray = numbers[(numbers < 0) | (numbers >= length)][0]
        raise IndexError(f"{name} has row {stray}, which is out of range for a data set of {length:,} rows")
    return numbers.astype(np.int64)


def _can_be_edited(values: Any) -> bool:
    """Anything can but a read-only array whose memory is not a view of a writable one."""
    if not isinstance(values, np.ndarray):
        return True
    while not values.flags.writeable and isinstance(values.base, np.ndarray):
        values = values.base
    return bool(values.flags.writeable)


def column_of(name: str, values: Any, is_picture: bool = False) -> Column:
    """The storage that suits an array-like or a list. What makes no array stays as Python objects."""
    if hasattr(values, "chunks") and hasattr(values, "dtype"):
        return IndexedColumn(values)
    if not isinstance(values, list | tuple):
        array = values if isinstance(values, np.ndarray) else np.asarray(values)
        if array.ndim == 0:
            raise TypeError(
                f"column {name!r} must have one value a row, but is a single {type(values).__name__}"
            )
        if array.dtype != object or array.ndim > 1:
            return DenseColumn(array)
        values = list(array)
    types = set(map(type, values))
    if values and all(issubclass(each, str) for each in types):
        return StringColumn.of(values)
    if any(issubclass(each, str | bytes | Mapping | NoneType) for each in types):
        return _objects(values)
    if not values or np.isscalar(values[0]):
        return DenseColumn(np.array(values))
    try:
        arrays = [np.asarray(value) for value in values]
    except ValueError:  # Lists of lists of unequal length.
        return _objects(values)
    if any(array.dtype.kind in "OSU" for array in arrays):
        return _objects(values)
    if len({array.shape for array in arrays}) == 1:
        return DenseColumn(np.array(arrays))
    if (is_picture and arrays[0].ndim > 1) or len({array.shape[1:] for array in arrays if array.size}) > 1:
        return ImageListColumn(arrays)
    return RaggedColumn.of(arrays)


def _objects(values: Sequence[Any]) -> Column:
    return DenseColumn(np.fromiter(values, object, len(values)))
