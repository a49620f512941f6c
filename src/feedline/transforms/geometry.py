"""Crops, pads, resizes, flips and quarter turns, with torchvision's parameters and distributions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.errors import one_of, whole_number
from feedline.transforms import arguments
from feedline.transforms.base import Transform
from feedline.transforms.moves import NO_FILL
from feedline.transforms.planner import Planner
from feedline.transforms.plans import CONSTANT, FILTERS, FLIP_COLUMNS, FLIP_ROWS, PADDING_MODES, TRANSPOSE

ATTEMPTS = 10
_QUARTER_TURNS = np.array([0, FLIP_COLUMNS | TRANSPOSE, FLIP_COLUMNS | FLIP_ROWS, FLIP_ROWS | TRANSPOSE])


@dataclass(frozen=True)
class Pad(Transform):
    """`padding` is one number, (left and right, top and bottom), or (left, top, right, bottom)."""

    padding: Any
    fill: Any = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        one_of("padding_mode", self.padding_mode, PADDING_MODES)
        self._settle(padding=arguments.four_sides(self.padding), fill=arguments.fill_of(self.fill))

    def plan(self, planner: Planner) -> None:
        _pad(planner, self.padding, self.padding_mode, self.fill)


@dataclass(frozen=True)
class RandomCrop(Transform):
    """Pad, then crop at an offset drawn uniformly, both ends included."""

    size: Any
    padding: Any = None
    pad_if_needed: bool = False
    fill: Any = 0
    padding_mode: str = "constant"
    random = True

    def __post_init__(self) -> None:
        one_of("padding_mode", self.padding_mode, PADDING_MODES)
        padding = None if self.padding is None else arguments.four_sides(self.padding)
        self._settle(size=arguments.height_and_width("size", self.size), padding=padding)
        self._settle(fill=arguments.fill_of(self.fill))

    def plan(self, planner: Planner) -> None:
        height, width = self.size
        if self.padding is not None:
            _pad(planner, self.padding, self.padding_mode, self.fill)
        if self.pad_if_needed:
            down, across = np.maximum(height - planner.heights, 0), np.maximum(width - planner.widths, 0)
            mode = PADDING_MODES.index(self.padding_mode)
            planner.pad(across, down, across, down, mode, self.fill)
        heights, widths = planner.heights, planner.widths
        planner.require(
            (heights >= height) & (widths >= width),
            lambda i: (
                f"the crop of {height}x{width} is larger than the image of {heights[i]}x{widths[i]}. "
                "Resize first, or pass pad_if_needed=True"
            ),
        )
        down, across = planner.draw(2)
        planner.crop(offset(down, heights - height), offset(across, widths - width), height, width)


@dataclass(frozen=True)
class CenterCrop(Transform):
    """A smaller image is padded with zeros."""

    size: Any

    def __post_init__(self) -> None:
        self._settle(size=arguments.height_and_width("size", self.size))

    def plan(self, planner: Planner) -> None:
        height, width = self.size
        down, across = np.maximum(height - planner.heights, 0), np.maximum(width - planner.widths, 0)
        planner.pad(across // 2, down // 2, (across + 1) // 2, (down + 1) // 2, CONSTANT, NO_FILL)
        planner.crop(
            rounded((planner.heights - height) / 2), rounded((planner.widths - width) / 2), height, width
        )


@dataclass(frozen=True)
class Resize(Transform):
    """To (height, width); or, given one number, the shorter side to it and the longer to at most `max_size`."""

    size: Any
    interpolation: Any = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self._settle(interpolation=arguments.filter_name(self.interpolation, self.antialias))
        if self.size is not None or self.max_size is None:
            size = arguments.height_and_width("size", self.size)
            self._settle(size=size[0] if np.size(self.size) == 1 else size)
        if self.max_size is not None:
            if isinstance(self.size, tuple):
                raise ValueError("max_size goes with a size of one number, the shorter side")
            whole_number("max_size", self.max_size, (self.size or 0) + 1)

    def plan(self, planner: Planner) -> None:
        size = (
            self.size
            if isinstance(self.size, tuple)
            else self._keeping_aspect(planner.heights, planner.widths)
        )
        planner.resize(size[0], size[1], FILTERS.index(self.interpolation))

    def _keeping_aspect(self, heights: Array, widths: Array) -> tuple[Array, Array]:
        short, long = np.minimum(heights, widths), np.maximum(heights, widths)
        if self.size is not None:
            short, long = np.full_like(short, self.size), self.size * long // short
        if self.max_size is not None:
            scaled = (long > self.max_size) | (self.size is None)
            short = np.where(scaled, np.maximum(self.max_size * short // long, 1), short)
            long = np.where(scaled, self.max_size, long)
        tall = widths <= heights
        return np.where(tall, long, short), np.where(tall, short, long)


@dataclass(frozen=True)
class RandomResizedCrop(Transform):
    """Crop a random share of the area with a random aspect ratio, and resize it to `size`."""

    size: Any
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"
    antialias: bool | None = True
    random = True

    def __post_init__(self) -> None:
        self._settle(
            size=arguments.height_and_width("size", self.size),
            scale=arguments.interval("scale", self.scale, 0),
            ratio=arguments.interval("ratio", self.ratio, 1e-9),
            interpolation=arguments.filter_name(self.interpolation, self.antialias),
        )

    def plan(self, planner: Planner) -> None:
        heights, widths = planner.heights, planner.widths
        draws = planner.draw(2 * ATTEMPTS + 2)
        area = heights * widths * between(draws[:ATTEMPTS], *self.scale)
        aspect = np.exp(between(draws[ATTEMPTS:-2], *map(math.log, self.ratio)))
        height, width = rounded(np.sqrt(area / aspect)), rounded(np.sqrt(area * aspect))
        fits = (height > 0) & (height <= heights) & (width > 0) & (width <= widths)
        first = fits.argmax(axis=0), np.arange(len(planner))
        found, height, width = fits[first], height[first], width[first]
        top, left = offset(draws[-2], heights - height), offset(draws[-1], widths - width)
        if not found.all():
            # The largest central crop whose ratio is in range.
            height = np.where(found, height, np.clip(rounded(widths / self.ratio[0]), 1, heights))
            width = np.where(found, width, np.clip(rounded(heights * self.ratio[1]), 1, widths))
            top, left = (
                np.where(found, top, (heights - height) // 2),
                np.where(found, left, (widths - width) // 2),
            )
        planner.crop(top, left, height, width)
        planner.resize(self.size[0], self.size[1], FILTERS.index(self.interpolation))


@dataclass(frozen=True)
class _Flip(Transform):
    p: float = 0.5
    random = True
    _orientation = 0

    def __post_init__(self) -> None:
        self._settle(p=arguments.probability(self.p))

    def plan(self, planner: Planner) -> None:
        planner.orient((planner.draw(1)[0] < self.p) * self._orientation)


class RandomHorizontalFlip(_Flip):
    """Mirror left and right with probability `p`."""

    _orientation = FLIP_COLUMNS


class RandomVerticalFlip(_Flip):
    """Turn upside down with probability `p`."""

    _orientation = FLIP_ROWS


@dataclass(frozen=True)
class RandomRot90(Transform):
    """Turn by 0, 90, 180 or 270 degrees, each as likely."""

    random = True

    def plan(self, planner: Planner) -> None:
        planner.orient(_QUARTER_TURNS[offset(planner.draw(1)[0], 3)])


def offset(draws: Array, most: Any) -> Array:
    """Uniform whole numbers in 0..most, both ends included."""
    return (draws * (most + 1)).astype(np.int64)


def between(draws: Array, low: Any, high: Any) -> Array:
    return low + draws * (high - low)


def rounded(values: Array) -> Array:
    """Halves go to the even number, as with Python's `round`."""
    return np.rint(values).astype(np.int64)


def _pad(planner: Planner, sides: tuple[int, ...], mode: str, fill: arguments.Fill) -> None:
    """Negative padding crops, before the other sides are padded."""
    if min(sides) < 0:
        left, top, right, bottom = (max(-side, 0) for side in sides)
        heights, widths = planner.heights - (top + bottom), planner.widths - (left + right)
        planner.require(
            (heights > 0) & (widths > 0), lambda _: f"padding {sides} leaves nothing of the image"
        )
        planner.crop(top, left, heights, widths)
    left, top, right, bottom = (max(side, 0) for side in sides)
    planner.pad(left, top, right, bottom, PADDING_MODES.index(mode), fill)
