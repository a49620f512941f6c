"""Resizes that keep an image's proportions: to a drawn size, as detectors train, or into a frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from feedline.aliases import Array
from feedline.errors import whole_number
from feedline.transforms import arguments
from feedline.transforms.base import Transform
from feedline.transforms.forms import FillLike, Interpolation, Size
from feedline.transforms.geometry import between, offset, rounded
from feedline.transforms.planner import Planner
from feedline.transforms.plans import CONSTANT
from feedline.transforms.resizing import Resizing, shorter_side_to


@dataclass(frozen=True)
class ScaleJitter(Resizing):
    """Resize to fit a target, times a random factor (Ghiasi et al., 2021).

    Parameters
    ----------
    target_size : (int, int)
        The width and height to fit within, in that order, as in torchvision.
    scale_range : (float, float)
        The range of the factor.
    interpolation : str or InterpolationMode
        The filter, such as "nearest", "bilinear" or "bicubic". Masks always take the nearest pixel.
    antialias : bool
        Whether shrinking averages over all the pixels that it covers, as Pillow does.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 20, 30, 3), np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=T.ScaleJitter((30, 30), (2, 2))))).image.shape
    (1, 3, 40, 60)
    """

    target_size: tuple[int, int]
    scale_range: tuple[float, float] = (0.1, 2.0)
    interpolation: Interpolation = "bilinear"
    antialias: bool | None = True
    random = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(target_size=arguments.height_and_width("target_size", self.target_size))
        self._settle(scale_range=arguments.interval("scale_range", self.scale_range, 1e-9))

    def plan(self, planner: Planner) -> None:
        width, height = self.target_size
        fitting = np.minimum(height / planner.heights, width / planner.widths)
        self._resize(planner, *_times(planner, fitting * between(planner.draw(1)[0], *self.scale_range)))


@dataclass(frozen=True)
class RandomShortestSize(Resizing):
    """Resize so that the shorter side is one of some sizes, as Faster R-CNN and DETR train.

    Parameters
    ----------
    min_size : int or sequence of int
        The sizes to draw from.
    max_size : int, optional
        The most that the longer side may be.
    interpolation : str or InterpolationMode
        The filter, such as "nearest", "bilinear" or "bicubic". Masks always take the nearest pixel.
    antialias : bool
        Whether shrinking averages over all the pixels that it covers, as Pillow does.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 20, 30, 3), np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=T.RandomShortestSize([10])))).image.shape
    (1, 3, 10, 15)
    """

    min_size: int | Sequence[int]
    max_size: int | None = None
    interpolation: Interpolation = "bilinear"
    antialias: bool | None = True
    random = True

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = tuple(whole_number("min_size", size, 1) for size in arguments.listed(self.min_size))
        if not sizes:
            raise ValueError("min_size must be a number, or a list of numbers to draw from")
        self._settle(min_size=sizes)
        if self.max_size is not None:
            whole_number("max_size", self.max_size, 1)

    def plan(self, planner: Planner) -> None:
        sizes, sides = np.array(self.min_size), (planner.heights, planner.widths)
        factors = sizes[offset(planner.draw(1)[0], len(sizes) - 1)] / np.minimum(*sides)
        if self.max_size is not None:
            factors = np.minimum(factors, self.max_size / np.maximum(*sides))
        self._resize(planner, *_times(planner, factors))


@dataclass(frozen=True)
class RandomResize(Resizing):
    """Resize so that the shorter side has a length drawn uniformly.

    Parameters
    ----------
    min_size : int
        The shortest that it may be.
    max_size : int
        One more than the longest.
    interpolation : str or InterpolationMode
        The filter, such as "nearest", "bilinear" or "bicubic". Masks always take the nearest pixel.
    antialias : bool
        Whether shrinking averages over all the pixels that it covers, as Pillow does.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 20, 30, 3), np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=T.RandomResize(10, 11)))).image.shape
    (1, 3, 10, 15)
    """

    min_size: int
    max_size: int
    interpolation: Interpolation = "bilinear"
    antialias: bool | None = True
    random = True

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("max_size", self.max_size, whole_number("min_size", self.min_size, 1) + 1)

    def plan(self, planner: Planner) -> None:
        sizes = self.min_size + offset(planner.draw(1)[0], self.max_size - self.min_size - 1)
        self._resize(planner, *shorter_side_to(sizes, None, planner.heights, planner.widths))


@dataclass(frozen=True)
class Letterbox(Resizing):
    """Resize to fit within a size, with the proportions kept, and pad the rest, as YOLO does.

    Parameters
    ----------
    size : int or (int, int)
        The height and width of the result.
    fill : number, sequence or dict, optional
        The colour of the bars, as for `Pad`. By default the grey of level 114, and 0 in masks.
    scale_up : bool
        Whether a smaller image is enlarged.
    center : bool
        Whether the image lies in the middle, rather than at the top left.
    interpolation : str or InterpolationMode
        The filter, such as "nearest", "bilinear" or "bicubic". Masks always take the nearest pixel.
    antialias : bool
        Whether shrinking averages over all the pixels that it covers, as Pillow does.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 20, 30, 3), np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=T.Letterbox(16)))).image.shape
    (1, 3, 16, 16)
    """

    size: Size
    fill: FillLike = None
    scale_up: bool = True
    center: bool = True
    interpolation: Interpolation = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(size=arguments.height_and_width("size", self.size))
        self._settle(fill=None if self.fill is None else arguments.fill_of(self.fill))

    def plan(self, planner: Planner) -> None:
        height, width = np.array(self.size).tolist()
        factors = np.minimum(height / planner.heights, width / planner.widths)
        factors = factors if self.scale_up else np.minimum(factors, 1)
        heights, widths = (
            np.maximum(rounded(side * factors), 1) for side in (planner.heights, planner.widths)
        )
        self._resize(planner, heights, widths)
        down, across = height - heights, width - widths
        top, left = down // 2 * self.center, across // 2 * self.center
        planner.pad(left, top, across - left, down - top, CONSTANT, self._fill(planner))

    def _fill(self, planner: Planner) -> arguments.Fill:
        if self.fill is not None:
            return arguments.fill_of(self.fill)
        grey = 114 if planner.in_levels else 114 / 255 if planner.eight_bit else 0
        return arguments.Fill((grey,), (0,))


@dataclass(frozen=True)
class RandomSizeCrop(Transform):
    """DETR's crop: each side is drawn from `min_size` to `max_size`, as far as the image allows."""

    min_size: int
    max_size: int
    random = True

    def plan(self, planner: Planner) -> None:
        draws, sides = planner.draw(4), np.array([planner.heights, planner.widths])
        least, most = np.minimum(sides, self.min_size), np.minimum(sides, self.max_size)
        height, width = sizes = least + offset(draws[:2], most - least)
        top, left = offset(draws[2:], sides - sizes)
        planner.crop(top, left, height, width)


def _times(planner: Planner, factors: Array) -> tuple[Array, Array]:
    """The images' heights and widths, scaled and rounded down."""
    heights, widths = np.maximum((np.array([planner.heights, planner.widths]) * factors).astype(np.int64), 1)
    return heights, widths
