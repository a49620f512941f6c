"""Crops, pads, flips and quarter turns, with torchvision's parameters and distributions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.errors import one_of
from feedline.transforms import arguments
from feedline.transforms.base import Transform
from feedline.transforms.forms import FillLike, PaddingMode, Size, spelled_out
from feedline.transforms.moves import NO_FILL
from feedline.transforms.planner import Planner
from feedline.transforms.plans import CONSTANT, FLIP_COLUMNS, FLIP_ROWS, PADDING_MODES, TRANSPOSE

ATTEMPTS = 10
_QUARTER_TURNS = np.array([0, FLIP_COLUMNS | TRANSPOSE, FLIP_COLUMNS | FLIP_ROWS, FLIP_ROWS | TRANSPOSE])


@dataclass(frozen=True)
class Pad(Transform):
    """Add a border to each image.

    Parameters
    ----------
    padding : int or sequence of int
        One number, (left and right, top and bottom), or (left, top, right, bottom). A negative number
        crops.
    fill : number, sequence or dict
        The colour of constant padding, in levels 0..255 until the chain passes ToTensor. A whole number
        fills masks too; ``{"image": ..., "mask": ...}`` sets the two apart.
    padding_mode : {"constant", "edge", "reflect", "symmetric"}
        What the padding shows, as in `numpy.pad`.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 20, 30, 3), np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=T.Pad((1, 2))))).image.shape
    (1, 3, 24, 32)
    """

    padding: Size
    fill: FillLike = 0
    padding_mode: PaddingMode = "constant"

    def __post_init__(self) -> None:
        one_of("padding_mode", self.padding_mode, PADDING_MODES)
        self._settle(padding=arguments.four_sides(self.padding), fill=arguments.fill_of(self.fill))

    def plan(self, planner: Planner) -> None:
        _pad(planner, spelled_out(self.padding), self.padding_mode, self.fill)


@dataclass(frozen=True)
class RandomCrop(Transform):
    """Pad, then crop at a place drawn uniformly.

    Parameters
    ----------
    size : int or (int, int)
        The height and width of the result.
    padding : int or sequence of int, optional
        A border to add first, as for `Pad`.
    pad_if_needed : bool
        Whether an image smaller than `size` is padded, rather than refused.
    fill : number, sequence or dict
        The colour of constant padding, in levels 0..255 until the chain passes ToTensor. A whole number
        fills masks too; ``{"image": ..., "mask": ...}`` sets the two apart.
    padding_mode : {"constant", "edge", "reflect", "symmetric"}
        What the padding shows, as in `numpy.pad`.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 20, 30, 3), np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=T.RandomCrop(16, padding=4)))).image.shape
    (1, 3, 16, 16)
    """

    size: Size
    padding: Size | None = None
    pad_if_needed: bool = False
    fill: FillLike = 0
    padding_mode: PaddingMode = "constant"
    random = True

    def __post_init__(self) -> None:
        one_of("padding_mode", self.padding_mode, PADDING_MODES)
        padding = None if self.padding is None else arguments.four_sides(self.padding)
        self._settle(size=arguments.height_and_width("size", self.size), padding=padding)
        self._settle(fill=arguments.fill_of(self.fill))

    def plan(self, planner: Planner) -> None:
        height, width = spelled_out(self.size)
        if self.padding is not None:
            _pad(planner, spelled_out(self.padding), self.padding_mode, self.fill)
        if self.pad_if_needed:
            down, across = np.maximum(height - planner.heights, 0), np.maximum(width - planner.widths, 0)
            mode = PADDING_MODES.index(self.padding_mode)
            planner.pad(across, down, across, down, mode, arguments.fill_of(self.fill))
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
    """Keep the middle of each image, after padding a smaller one with zeros.

    Parameters
    ----------
    size : int or (int, int)
        The height and width of the result.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 20, 30, 3), np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=T.CenterCrop(16)))).image.shape
    (1, 3, 16, 16)
    """

    size: Size

    def __post_init__(self) -> None:
        self._settle(size=arguments.height_and_width("size", self.size))

    def plan(self, planner: Planner) -> None:
        height, width = spelled_out(self.size)
        down, across = np.maximum(height - planner.heights, 0), np.maximum(width - planner.widths, 0)
        planner.pad(across // 2, down // 2, (across + 1) // 2, (down + 1) // 2, CONSTANT, NO_FILL)
        planner.crop(
            rounded((planner.heights - height) / 2), rounded((planner.widths - width) / 2), height, width
        )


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
    """Mirror left and right, by chance.

    Parameters
    ----------
    p : float
        The probability of doing so.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.array([[[1, 2], [3, 4]]], np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=T.RandomHorizontalFlip(1), dtype="uint8"))).image[0, 0].tolist()
    [[2, 1], [4, 3]]
    """

    _orientation = FLIP_COLUMNS


class RandomVerticalFlip(_Flip):
    """Mirror top and bottom, by chance.

    Parameters
    ----------
    p : float
        The probability of doing so.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.array([[[1, 2], [3, 4]]], np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=T.RandomVerticalFlip(1), dtype="uint8"))).image[0, 0].tolist()
    [[3, 4], [1, 2]]
    """

    _orientation = FLIP_ROWS


@dataclass(frozen=True)
class RandomRot90(Transform):
    """Turn by 0, 90, 180 or 270 degrees, each as likely.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 8, 8, 3), np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=T.RandomRot90()))).image.shape
    (1, 3, 8, 8)
    """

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


def _pad(planner: Planner, sides: tuple[int, ...], mode: str, fill: FillLike) -> None:
    """Negative padding crops, before the other sides are padded."""
    if min(sides) < 0:
        left, top, right, bottom = (max(-side, 0) for side in sides)
        heights, widths = planner.heights - (top + bottom), planner.widths - (left + right)
        planner.require(
            (heights > 0) & (widths > 0), lambda _: f"padding {sides} leaves nothing of the image"
        )
        planner.crop(top, left, heights, widths)
    left, top, right, bottom = (max(side, 0) for side in sides)
    planner.pad(left, top, right, bottom, PADDING_MODES.index(mode), arguments.fill_of(fill))
