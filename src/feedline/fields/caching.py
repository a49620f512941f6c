"""What the pixel cache keeps of a column: whole images, or what a chain's unchanging start makes of them."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import ADDRESS, HEIGHT, TOP, Pixels
from feedline.columns.budget import Budget, cache_budget
from feedline.columns.cached import CachedImages
from feedline.columns.column import Column, ColumnOver, OpenImages
from feedline.columns.dense import DenseColumn
from feedline.columns.encoded import DecodingColumn
from feedline.errors import DataError
from feedline.order.launchers import ranks_on_node
from feedline.render.cpu.renderer import render_arrays
from feedline.transforms.base import Transform
from feedline.transforms.chain import with_parts
from feedline.transforms.planner import BYTES, FLOATS, Planner, Shapes, SizeError

Transforms = tuple[Transform, ...]

# The first image may be smaller than most, so a result somewhat larger than it is still worth keeping.
_MOST_GROWTH = 2


class PixelCache:
    """A loader's cached columns. They outlive a change of its transforms."""

    def __init__(self, option: Any) -> None:
        self._option = option
        self._whole: dict[int, CachedImages] = {}

    @functools.cached_property
    def budget(self) -> Budget:
        """Worked out on demand, since most data sets in memory need none."""
        return cache_budget(self._option, ranks_on_node())

    def whole(self, column: Column) -> Column:
        if not self._helps(column):
            return column
        if id(column) not in self._whole:
            self._whole[id(column)] = CachedImages(column, self.budget)
        return self._whole[id(column)]

    def with_prefix(self, column: Column, transforms: Transforms) -> tuple[Column, Transforms]:
        """A column to read in place of `column`, and the first of `transforms`, which it has applied already."""
        prefix = _unchanging_start(column, transforms) if self._helps(column) else ()
        return CachedImages(CachedPrefix(column, prefix), self.budget) if prefix else self.whole(
            column
        ), prefix

    def _helps(self, column: Column) -> bool:
        in_memory = column.resident or isinstance(column, DenseColumn)
        return not (in_memory or column.editable or column.calls_python) and self.budget.total > 0


class CachedPrefix(ColumnOver, DecodingColumn):
    """Images after transforms that draw nothing and keep the dtype."""

    def __init__(self, column: Column, transforms: Transforms) -> None:
        super().__init__(column)
        self.transforms = transforms
        self._typical = self.planner(np.array([column.shape[:2]]))

    @property
    def shape(self) -> tuple[int, ...]:
        return int(self._typical.heights[0]), int(self._typical.widths[0]), self._typical.channels

    @property
    def dtype(self) -> np.dtype[Any]:
        return BYTES if self.column.dtype == BYTES else FLOATS

    @property
    def keeps_scale(self) -> bool:
        return not self._typical.unit_scale and self._typical.dtype == self.dtype

    def planner(self, sizes: Array) -> Planner:
        shapes = Shapes(sizes, (*self.column.shape, 1)[2], self.dtype)
        planner = Planner(np.zeros(len(sizes), np.uint64), shapes)
        planner.apply(self.transforms)
        return planner

    def open_images(self, rows: Array) -> OpenImages:
        source = self.column.open_images(rows)
        sizes = source.sizes.copy()
        sizes[list(source.errors)] = self.column.shape[:2]
        try:
            planner = self.planner(sizes)
        except SizeError as error:
            raise DataError(f"{self.describe(int(rows[error.sample]))}: {error}") from None
        sizes = np.column_stack([planner.heights, planner.widths])
        return _OpenPrefix(sizes, planner.dtype, planner.channels, source, planner, errors=source.errors)


@dataclass
class _OpenPrefix(OpenImages):
    source: OpenImages
    planner: Planner

    def pixels(self, windows: Array) -> Iterator[Pixels]:
        # A window may be empty, where a crop shows only padding.
        corners, sizes = np.minimum(windows[:, :2], self.sizes - 1), np.maximum(windows[:, 2:], 1)
        self.planner.crop(*corners.T, *sizes.T)
        plan, start = self.planner.finish(self.dtype), 0
        for chunk in self.source.pixels(plan.first.needed()):
            part = slice(start, start := start + len(chunk))
            images: list[Any] = render_arrays(plan[part], chunk)
            prefix = Pixels.of_images(images, self.dtype, self.channels)
            prefix.table[:, TOP:HEIGHT] = corners[part]
            prefix.table[chunk.table[:, ADDRESS] == 0] = 0
            yield prefix


def _unchanging_start(column: Column, transforms: Transforms) -> Transforms:
    """The longest start of a chain whose result is the same each time, and not much larger than the source."""
    fixed = tuple(itertools.takewhile(_draws_nothing, transforms))
    for length in range(len(fixed), 0, -1):
        try:
            prefix = CachedPrefix(column, fixed[:length])
        except SizeError:
            continue
        if prefix.keeps_scale and math.prod(prefix.shape) <= _MOST_GROWTH * math.prod(column.shape):
            return prefix.transforms
    return ()


def _draws_nothing(transform: Transform) -> bool:
    return not any(part.random for part in with_parts([transform]))
