"""8-bit images into values of any width, through a table for each channel."""

import numpy as np

from feedline.aliases import Array
from feedline.native.jit import kernel
from feedline.native.spans import span_at


@kernel
def widen(sources: Array, targets: Array, areas: Array, tables: Array, interleaved: bool) -> None:
    """`sources` and `targets` are the addresses of compact images, and `tables` is (images, channels, 256)."""
    channels = tables.shape[1]
    for image in range(len(sources)):
        area = areas[image]
        levels = span_at(sources[image], area * channels, np.uint8)
        values = span_at(targets[image], area * channels, tables)
        table = span_at(tables[image].ctypes.data, channels * 256, tables)
        if interleaved and channels == 3:
            for i in range(0, 3 * area, 3):
                values[i] = table[levels[i]]
                values[i + 1] = table[256 + levels[i + 1]]
                values[i + 2] = table[512 + levels[i + 2]]
        else:
            for channel in range(channels):
                for i in range(channel * area, (channel + 1) * area):
                    values[i] = table[256 * channel + levels[i]]
