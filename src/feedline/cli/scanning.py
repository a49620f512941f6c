"""Going through a data set's images a few at a time, on every core."""

import math
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from feedline.aliases import Array
from feedline.cli.output import progress
from feedline.codecs.geometry import view_of, whole_windows
from feedline.columns.column import Column, OpenImages
from feedline.columns.encoded import DecodingColumn
from feedline.io.parallel import in_order
from feedline.native.machine import usable_cpus
from feedline.order import streams

Result = TypeVar("Result")

_BYTES_AT_ONCE = 8 << 20
_MOST_FILES_AT_ONCE = 256


def some_rows(length: int, count: int, seed: int = 0) -> Array:
    """`count` rows at random, or all if there are no more; in order, which reads fastest."""
    if count >= length:
        return np.arange(length)
    return np.sort(streams.shuffled(streams.stream(seed, "some rows"), length, np.arange(count)))


def in_parts(title: str, column: Column, rows: Array, work: Callable[[Array], Result]) -> Iterator[Result]:
    """`work` on each part of `rows`, in order, under a progress bar."""
    step = max(_BYTES_AT_ONCE // max(math.prod(column.shape) * column.dtype.itemsize, 128), 1)
    step = min(step, _MOST_FILES_AT_ONCE) if isinstance(column, DecodingColumn) else step
    starts = range(0, len(rows), step)
    with progress(title, len(starts)) as advance:
        for result in in_order(lambda start: work(rows[start : start + step]), starts, usable_cpus()):
            advance(1)
            yield result


def decoded(opened: OpenImages) -> Iterator[Array]:
    """Each readable image, (H, W, C), and valid until the next. The others are left in `opened.errors`."""
    first = 0
    for pixels in opened.pixels(whole_windows(opened.sizes)):
        for place in range(len(pixels)):
            if first + place not in opened.errors:
                yield view_of(pixels, place)
        first += len(pixels)
