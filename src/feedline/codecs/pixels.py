"""Where decoded pixels lie in memory: what every source hands to a renderer."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from feedline.aliases import Array
from feedline.native.jit import brief_kernel
from feedline.native.scratch import scratch

# The fields of `Pixels.table`. Strides are in bytes, and a channel stride of 0 shows grey as colour.
# TOP, LEFT, HEIGHT and WIDTH give the part of the picture that is present; ADDRESS is its first pixel.
ADDRESS, ROW_STRIDE, COLUMN_STRIDE, CHANNEL_STRIDE, TOP, LEFT, HEIGHT, WIDTH = range(8)
FIELDS = 8


@dataclass(frozen=True, slots=True)
class Pixels:
    """Images of one dtype (uint8 or float32) and channel count, each with its own place and size.

    A table row of zeros stands for an image that could not be read; renderers pass over it.
    """

    table: Array
    """(images, FIELDS) int64."""
    dtype: np.dtype[Any]
    channels: int
    owner: object
    """Whatever keeps the addressed memory alive."""

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, images: slice) -> Self:
        return type(self)(self.table[images], self.dtype, self.channels, self.owner)

    @classmethod
    def of_stack(cls, stack: Array, rows: Array | None = None) -> Self:
        """The images of an (N, H, W, C) array with any strides: all, or `rows`, which must be in range."""
        rows = np.arange(len(stack)) if rows is None else np.ascontiguousarray(rows, np.int64)
        table = scratch("stack", 8 * FIELDS * len(rows)).view(np.int64).reshape(-1, FIELDS)
        _fill_table(
            table, (stack.ctypes.data, *stack.strides[1:], 0, 0, *stack.shape[1:3]), rows, stack.strides[0]
        )
        return cls(table, stack.dtype, stack.shape[3], stack)

    @classmethod
    def of_images(cls, images: list[Array | None], dtype: np.dtype[Any], channels: int) -> Self:
        """Separate (H, W, C) arrays, where C is `channels` or 1."""
        rows = [(0,) * FIELDS if image is None else _table_row(image) for image in images]
        return cls(np.array(rows, np.int64).reshape(-1, FIELDS), dtype, channels, images)


def _table_row(image: Array) -> tuple[int, ...]:
    (height, width, channels), (down, across, deep) = image.shape, image.strides
    return image.ctypes.data, down, across, deep if channels > 1 else 0, 0, 0, height, width


@brief_kernel
def _fill_table(table: Array, first: tuple[int, ...], rows: Array, stride: int) -> None:
    """`first` is the table row of a stack's first image."""
    for place in range(len(rows)):
        for field in range(FIELDS):
            table[place, field] = first[field]
        table[place, ADDRESS] += rows[place] * stride
