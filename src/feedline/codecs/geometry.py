"""Pixels tables as views, copies and turned pictures."""

from types import SimpleNamespace

import numba
import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import (
    ADDRESS,
    CHANNEL_STRIDE,
    COLUMN_STRIDE,
    HEIGHT,
    LEFT,
    ROW_STRIDE,
    TOP,
    WIDTH,
    Pixels,
)
from feedline.native.jit import kernel
from feedline.native.words import pointer_to

# By EXIF orientation, how the stored picture is shown: whether its rows are taken from the bottom, whether
# its columns are taken from the right, and whether the two then change places.
_TURNS = np.array(
    [(0, 0, 0), (0, 0, 0), (0, 1, 0), (1, 1, 0), (1, 0, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)], bool
)


def whole_windows(sizes: Array) -> Array:
    return np.concatenate([np.zeros_like(sizes), sizes], axis=1)


def shown_sizes(stored: Array, orientations: Array) -> Array:
    return np.where(_TURNS[orientations, 2:], stored[:, ::-1], stored)


def stored_windows(windows: Array, stored: Array, orientations: Array) -> Array:
    """(top, left, height, width) in the pictures as shown, as the same in the pictures as stored."""
    turns = _TURNS[orientations]
    windows = np.where(turns[:, 2:], windows[:, [1, 0, 3, 2]], windows)
    windows[:, :2] = np.where(turns[:, :2], stored - windows[:, :2] - windows[:, 2:], windows[:, :2])
    return windows


def shown_table(table: Array, stored: Array, orientations: Array) -> Array:
    """Rows of a Pixels table for stored pictures, as rows for the pictures as shown. No pixel moves."""
    turns, table = _TURNS[orientations] & (table[:, :1] != 0), table.copy()
    strides, corner, extent = (table[:, field : field + 2] for field in (ROW_STRIDE, TOP, HEIGHT))
    table[:, ADDRESS] += (turns[:, :2] * (extent - 1) * strides).sum(axis=1)
    corner[:] = np.where(turns[:, :2], stored - corner - extent, corner)
    strides[:] = np.where(turns[:, :2], -strides, strides)
    swapped = [ADDRESS, COLUMN_STRIDE, ROW_STRIDE, CHANNEL_STRIDE, LEFT, TOP, WIDTH, HEIGHT]
    return np.where(turns[:, 2:], table[:, swapped], table)


def packed(table: Array, channels: int, itemsize: int) -> Array:
    """The table of the same images with packed rows. Grey that is shown as colour stays one channel."""
    table = table.copy()
    table[:, CHANNEL_STRIDE] = itemsize * (table[:, CHANNEL_STRIDE] != 0)
    table[:, COLUMN_STRIDE] = itemsize * np.where(table[:, CHANNEL_STRIDE], channels, 1)
    table[:, ROW_STRIDE] = table[:, COLUMN_STRIDE] * table[:, WIDTH]
    return table


def view_of(pixels: Pixels, place: int) -> Array:
    """The part of one image that is present, as a read-only (H, W, C) array that keeps its memory alive."""
    row = pixels.table[place].tolist()
    interface = {
        "version": 3,
        "data": (row[ADDRESS], True),
        "typestr": pixels.dtype.str,
        "shape": (row[HEIGHT], row[WIDTH], pixels.channels),
        "strides": (row[ROW_STRIDE], row[COLUMN_STRIDE], row[CHANNEL_STRIDE]),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=pixels.owner))


@kernel
def copy_images(sources: Array, targets: Array, channels: int, itemsize: int) -> None:
    """Copy the images of one Pixels table to those of another, which have the same sizes and packed rows."""
    for place in range(len(sources)):
        source, target = sources[place], targets[place]
        depth, width = channels if target[CHANNEL_STRIDE] else 1, target[WIDTH]
        is_packed = source[COLUMN_STRIDE] == depth * itemsize and (
            depth == 1 or source[CHANNEL_STRIDE] == itemsize
        )
        for row in range(target[HEIGHT]):
            address = source[ADDRESS] + row * source[ROW_STRIDE]
            size = width * depth * itemsize
            out = numba.carray(pointer_to(target[ADDRESS] + row * target[ROW_STRIDE]), size)
            if is_packed:
                line = numba.carray(pointer_to(address), size)
                for byte in range(size):
                    out[byte] = line[byte]
                continue
            for channel in range(depth):
                for byte in range(itemsize):
                    first = address + channel * source[CHANNEL_STRIDE] + byte
                    for column in range(width):
                        value = pointer_to(first + column * source[COLUMN_STRIDE])[0]
                        out[np.uint64((column * depth + channel) * itemsize + byte)] = value
