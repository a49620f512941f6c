"""Users' array-likes as columns, and their row numbers as checked arrays."""

from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column
from feedline.columns.dense import DenseColumn, IndexedColumn
from feedline.columns.ragged import ImageListColumn, RaggedColumn, StringColumn


def as_column(name: str, values: Any) -> Column:
    """The kind of column that suits `values`. Arrays are not copied."""
    column = values if isinstance(values, Column) else _column_of(name, values)
    if name == "image" and column.kind == "values":
        column.kind = "image"
        if not column.decoded:
            check_image_shape(name, column)
    if not isinstance(values, Column | list | tuple):
        column.editable = _can_be_edited(values)
    return column


def check_image_shape(name: str, column: Column) -> None:
    shape = column.shape
    if len(shape) in (2, 3) and all(shape) and shape[2:] <= (4,):
        return
    advice = "Reshape the array, or give the column another name."
    if len(shape) == 3 and shape[0] <= 4:
        advice = "For channels-first data, pass array.transpose(0, 2, 3, 1), which copies nothing."
    raise ValueError(
        f"column {name!r} has shape {(len(column), *shape)}, but images are (N, H, W) or (N, H, W, C) "
        f"with 1 to 4 channels. {advice}"
    )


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


def _column_of(name: str, values: Any) -> Column:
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
    if values and all(isinstance(value, str) for value in values):
        return StringColumn.of(values)
    if values and not np.isscalar(values[0]):
        values = [np.asarray(value) for value in values]
        if len({value.shape for value in values}) > 1:
            is_picture = name == "image" or len({value.shape[1:] for value in values if value.size}) > 1
            return ImageListColumn(values) if is_picture else RaggedColumn.of(values)
    return DenseColumn(np.array(values))
