"""What columns of boxes and of keypoints share: coordinates that come out in the pixels of their image."""

import copy
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column, Source
from feedline.columns.frames import Drawn, Frame, Shown, look_at
from feedline.columns.ragged import RaggedColumn, padded
from feedline.errors import DataError, RowErrors


class Coordinates(RaggedColumn):
    """Kept as they were given, since only an image's file says how large it is and how it is turned."""

    normalized = False
    frame = Frame()
    _image: Source | None = None

    def on_image(self, image: Source) -> Column:
        if self._image is not None or (
            self.frame.upright and self.frame.sizes is None and not self.normalized
        ):
            return self
        placed = copy.copy(self)
        placed._image = image
        return placed

    def unpadded(self, rows: Array) -> tuple[Array, Array]:
        if self._image is None:
            return super().unpadded(rows)
        shown = look_at(self._image, rows)
        if self.normalized and shown.errors:
            raise shown.errors[min(shown.errors)]
        try:
            return self.on(rows, shown)
        except RowErrors as failed:
            raise failed.errors[min(failed.errors)] from None

    def on(self, rows: Array, shown: Shown) -> tuple[Array, Array]:
        """`unpadded`, for a caller that has opened the images already."""
        values, lengths = super().unpadded(rows)
        drawn = self.frame.drawn(rows, shown)
        if drawn.misfits:
            raise RowErrors(
                {at: DataError(f"{self.describe(int(rows[at]))}: {why}") for at, why in drawn.misfits.items()}
            )
        if self.normalized:
            values = scaled(values, drawn.sizes.repeat(lengths, axis=0))
        if drawn.turns.any():
            values = self._turned(values, lengths, drawn).astype(np.float32)
        return values, lengths

    def describe(self, row: int) -> str:
        if self._image is None:
            return super().describe(row)
        return self._image.column.describe(int(self._image.locate(np.array([row]))[0]))

    @abstractmethod
    def _turned(self, values: Array, lengths: Array, drawn: Drawn) -> Array: ...


class Rescaled(Column):
    """Boxes or keypoints, for images that have been resized since."""

    ragged = True
    dtype = np.dtype(np.float32)

    def __init__(self, coordinates: Source, before: Source, after: Source) -> None:
        self._coordinates, self._before, self._after = coordinates, before, after
        column = coordinates.column
        self.kind, self.padding, self.flip = column.kind, column.padding, column.flip

    def __len__(self) -> int:
        column, rows = self._coordinates
        return len(column if rows is None else rows)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._coordinates.column.shape

    def take(self, rows: Array) -> Array:
        return padded(*self.unpadded(rows), self.padding or 0)

    def unpadded(self, rows: Array) -> tuple[Array, Array]:
        values, lengths = self._coordinates.column.unpadded(self._coordinates.locate(rows))
        factors = look_at(self._after, rows).sizes / look_at(self._before, rows).sizes
        return scaled(values, factors.repeat(lengths, axis=0)), lengths

    def lengths(self, rows: Array) -> Array:
        return self._coordinates.column.lengths(self._coordinates.locate(rows))


def scaled(values: Array, factors: Array) -> Array:
    """Boxes or keypoints, each stretched by its own (down, across)."""
    down, across = factors.T
    by_field = [across, down, across, down] if values.shape[-1] == 4 else [across, down, np.ones_like(down)]
    by_value = np.stack(by_field[: values.shape[-1]], axis=1)
    return (values * (by_value if values.ndim == 2 else by_value[:, None])).astype(np.float32)


def arrays_of(name: str, rows: Iterable[Any]) -> list[Array]:
    """Each row as finite float64 numbers. A row of None is empty."""
    arrays = []
    for place, row in enumerate(rows):
        try:
            # A data frame gives a list of lists as an array of objects.
            nested = list(row) if isinstance(row, np.ndarray) and row.dtype == object else row
            arrays.append(np.asarray([] if row is None else nested, np.float64))
        except (TypeError, ValueError):
            raise ValueError(
                f"{name} takes an array of numbers for each row, but row {place} is {row!r}"
            ) from None
        if not np.isfinite(arrays[-1]).all():
            raise ValueError(f"row {place} of {name} has a coordinate that is not a finite number")
    return arrays
