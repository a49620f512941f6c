"""Folding crops, pads, a resize and orientations into the geometry of one stage."""

from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.transforms import plans as p


class OpenStage:
    """A stage that transforms are still being folded into. Only folds that change no pixel are offered."""

    def __init__(self, heights: Array, widths: Array) -> None:
        # Rectangles are [top, left, height, width]; each entry is an array, or a number that all share.
        self._source: list[Any] = [0, 0, _shared(heights), _shared(widths)]
        self._window: list[Any] | None = None
        self._resized: list[Any] | None = None
        self._output: list[Any] = []
        self._orientation: Any = None
        self._count = len(heights)
        self._filter: int | None = None
        self._padding_mode = p.CONSTANT
        self._levels: dict[int, Array] = {}
        self.converts = False
        """Whether it scales, shifts or turns bytes into floats. That comes last, after any pad or resize."""
        self.names: list[str] = []

    def can_pad(self, mode: int, fill: Array) -> bool:
        if self.converts or self._resized is not None:
            return False
        if self._window is None:
            return True
        return mode == self._padding_mode == p.CONSTANT and np.array_equal(fill, self._levels[p.FILL])

    def can_resize(self) -> bool:
        # Nearest sampling is not symmetric, and transposing changes the order of the passes.
        return not self.converts and self._resized is None and self._orientation is None

    def crop(self, *rectangle: Any) -> None:
        innermost = self._output or self._window or self._source
        top, left, height, width = self._unoriented(innermost, *rectangle)
        innermost[:] = innermost[0] + top, innermost[1] + left, height, width

    def pad(self, mode: int, fill: Array, *rectangle: Any) -> None:
        """`rectangle` overhangs the present image."""
        if self._window is None:
            self._window = [0, 0, *self._source[2:]]
        else:
            self._forget_outside_window(self._window)
        self._padding_mode, self._levels[p.FILL] = mode, fill
        self.crop(*rectangle)

    def resize(self, heights: Any, widths: Any, filter: int) -> None:
        self._resized, self._output, self._filter = [heights, widths], [0, 0, heights, widths], filter

    def normalize(self, mean: Array, std: Array) -> None:
        self._levels[p.MEAN], self._levels[p.STD], self.converts = mean, std, True

    def orient(self, orientation: Array) -> None:
        if self._orientation is None:
            self._orientation = orientation
            return
        # After a transposition, flipping the rows is flipping what were the columns.
        swapped = (
            orientation & p.TRANSPOSE | (orientation & p.FLIP_COLUMNS) << 1 | (orientation & p.FLIP_ROWS) >> 1
        )
        self._orientation = self._orientation ^ np.where(
            self._orientation & p.TRANSPOSE, swapped, orientation
        )

    def close(self, sizes: Array, channels: int, dtype: np.dtype[Any]) -> p.Stage:
        window = self._window or [0, 0, *self._source[2:]]
        resized = self._resized or window[2:]
        orientation = 0 if self._orientation is None else self._orientation
        fields = [*self._source, *window, *resized, *(self._output or [0, 0, *resized]), orientation]
        own = {field: values for field, values in enumerate(fields) if isinstance(values, np.ndarray)}
        shared = np.array([0 if field in own else values for field, values in enumerate(fields)], np.int32)
        geometry = np.ndarray((self._count, len(fields)), np.int32, shared, 0, (0, shared.itemsize))
        if own:
            # Repeating a row of what all share is quicker than writing each field down its column.
            geometry = geometry[:1].repeat(self._count, axis=0)
            for field, values in own.items():
                geometry[:, field] = values
        levels = np.zeros((3, max(channels, p.FEWEST_LEVELS)), np.float32)
        levels[p.STD] = 1
        for row, values in self._levels.items():
            levels[row, : len(values)] = values
        names = tuple(dict.fromkeys(self.names))
        return p.Stage(geometry, sizes, self._padding_mode, self._filter, levels, channels, dtype, names)

    def _unoriented(self, frame: list[Any], top: Any, left: Any, height: Any, width: Any) -> tuple[Any, ...]:
        """A rectangle of the oriented image, as a rectangle of `frame`."""
        turn = self._orientation
        if turn is None:
            return top, left, height, width
        transposed = turn & p.TRANSPOSE != 0
        if transposed.any():
            top, left = np.where(transposed, left, top), np.where(transposed, top, left)
            height, width = np.where(transposed, width, height), np.where(transposed, height, width)
        top = np.where(turn & p.FLIP_ROWS, frame[2] - top - height, top)
        left = np.where(turn & p.FLIP_COLUMNS, frame[3] - left - width, left)
        return top, left, height, width

    def _forget_outside_window(self, window: list[Any]) -> None:
        """Pixels that a crop has cut away must not show again under a second pad."""
        for axis in (0, 1):
            length = self._source[axis + 2]
            low = np.minimum(np.maximum(window[axis], 0), length)
            high = np.maximum(np.minimum(window[axis] + window[axis + 2], length), low)
            self._source[axis], self._source[axis + 2] = self._source[axis] + low, high - low
            window[axis] = window[axis] - low


def _shared(sides: Array) -> Array | int:
    return int(sides[0]) if len(sides) and (sides == sides[0]).all() else sides
