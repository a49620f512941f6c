"""The sizes of images, and the mean and deviation of each channel."""

from dataclasses import dataclass

import numpy as np

from feedline.aliases import Array
from feedline.cli.scanning import decoded, in_parts
from feedline.columns.column import Column, Source, renderable
from feedline.columns.dense import DenseColumn


@dataclass
class Measures:
    """Over all the pixels together, on the Loader's scale: 0..1 for bytes, and as stored for floats."""

    sizes: Array
    """(images, 2), for those that could be read."""
    mean: Array
    std: Array
    unreadable: list[str]


def measure(images: Source, rows: Array) -> Measures:
    column = images.column
    channels = (*column.shape, 1)[2]
    sums, sizes, unreadable = np.zeros((2, channels)), [np.empty((0, 2), np.int64)], []
    for part in in_parts("Measuring", column, images.locate(rows), lambda rows: _sums(column, rows)):
        sums += part[0]
        sizes.append(part[1])
        unreadable += part[2]
    found = np.concatenate(sizes)
    with np.errstate(invalid="ignore"):
        mean, square = sums / found.prod(axis=1).sum()
        std = np.sqrt(np.maximum(square - mean**2, 0))
    scale = 255 if column.dtype == np.uint8 else 1
    return Measures(found, mean / scale, std / scale, unreadable)


def _sums(column: Column, rows: Array) -> tuple[Array, Array, list[str]]:
    if isinstance(column, DenseColumn):
        stack = renderable(column.take(rows))
        return _channel_sums(stack), np.tile(stack.shape[1:3], (len(rows), 1)), []
    opened = column.open_images(rows)
    sums = sum(map(_channel_sums, decoded(opened)), np.zeros((2, opened.channels)))
    errors = sorted(opened.errors)
    return sums, np.delete(opened.sizes, errors, axis=0), [str(opened.errors[place]) for place in errors]


def _channel_sums(pixels: Array) -> Array:
    """Of the values and of their squares. Long rows are added first: NumPy is slow across few channels."""
    lines = pixels.reshape(len(pixels), -1)
    if pixels.dtype == np.uint8 and len(lines) < 1 << 16:
        sums = [lines.sum(0, np.uint32), np.square(lines, dtype=np.uint16).sum(0, np.uint32)]
    else:
        sums = [lines.sum(0, np.float64), np.einsum("ij,ij->j", lines, lines, dtype=np.float64)]
    return np.array(sums, np.float64).reshape(2, -1, pixels.shape[-1]).sum(axis=1)
