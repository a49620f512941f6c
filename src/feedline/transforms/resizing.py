"""Resizes to a given size, with torchvision's parameters and distributions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from feedline.aliases import Array
from feedline.errors import whole_number
from feedline.native.jit import brief_kernel
from feedline.transforms import arguments
from feedline.transforms.base import Transform
from feedline.transforms.forms import Interpolation, Size, spelled_out
from feedline.transforms.geometry import ATTEMPTS
from feedline.transforms.planner import Planner
from feedline.transforms.plans import FILTERS


class Resizing(Transform):
    """A transform that resizes, with a filter of the user's choice."""

    interpolation: Interpolation
    antialias: bool | None

    def __post_init__(self) -> None:
        self._settle(interpolation=arguments.filter_name(self.interpolation, self.antialias))

    def _resize(self, planner: Planner, height: Array | int, width: Array | int) -> None:
        planner.resize(height, width, FILTERS.index(self.interpolation))


@dataclass(frozen=True)
class Resize(Resizing):
    """Resize each image to a size, or by its shorter side.

    Parameters
    ----------
    size : int, (int, int) or None
        The height and width; or the shorter side, with the proportions kept; or None to go by
        `max_size` alone.
    interpolation : str or InterpolationMode
        The filter: "nearest", "bilinear", "bicubic", "lanczos", "box" or "hamming".
        Masks always take the nearest pixel.
    max_size : int, optional
        The most that the longer side may be.
    antialias : bool
        Whether shrinking averages over all the pixels that it covers, as Pillow does.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 20, 30, 3), np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=T.Resize(10)))).image.shape
    (1, 3, 10, 15)
    """

    size: Size | None
    interpolation: Interpolation = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size is not None or self.max_size is None:
            size = arguments.height_and_width("size", self.size)
            self._settle(size=size[0] if len(arguments.listed(self.size)) == 1 else size)
        if self.max_size is not None:
            if isinstance(self.size, Sequence):
                raise ValueError("max_size goes with a size of one number, the shorter side")
            whole_number("max_size", self.max_size, (self.size or 0) + 1)

    def plan(self, planner: Planner) -> None:
        if isinstance(self.size, Sequence):
            self._resize(planner, self.size[0], self.size[1])
        else:
            self._resize(planner, *shorter_side_to(self.size, self.max_size, planner.heights, planner.widths))


@dataclass(frozen=True)
class RandomResizedCrop(Resizing):
    """Crop a random share of the area with a random aspect ratio, and resize it.

    Parameters
    ----------
    size : int or (int, int)
        The height and width of the result.
    scale : (float, float)
        The range of the crop's area, as a share of the image's.
    ratio : (float, float)
        The range of the crop's width over its height.
    interpolation : str or InterpolationMode
        The filter: "nearest", "bilinear", "bicubic", "lanczos", "box" or "hamming".
        Masks always take the nearest pixel.
    antialias : bool
        Whether shrinking averages over all the pixels that it covers, as Pillow does.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 20, 30, 3), np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=T.RandomResizedCrop(8)))).image.shape
    (1, 3, 8, 8)
    """

    size: Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: Interpolation = "bilinear"
    antialias: bool | None = True
    random = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(
            size=arguments.height_and_width("size", self.size),
            scale=arguments.interval("scale", self.scale, 0),
            ratio=arguments.interval("ratio", self.ratio, 1e-9),
        )

    def plan(self, planner: Planner) -> None:
        draws, crops = planner.draw(2 * ATTEMPTS + 2), np.empty((4, len(planner)), np.int64)
        ranges = np.array([*self.scale, *self.ratio], np.float64)
        _choose_crops(np.array([planner.heights, planner.widths], np.int64), draws, ranges, crops)
        planner.crop(*crops)
        self._resize(planner, *spelled_out(self.size))


@brief_kernel
def _choose_crops(sizes: Array, draws: Array, ranges: Array, crops: Array) -> None:
    """Fill the rows of tops, lefts, heights and widths. NumPy would give up the GIL at every step of this."""
    least_share, most_share, least_ratio, most_ratio = ranges[0], ranges[1], ranges[2], ranges[3]
    low, high = math.log(least_ratio), math.log(most_ratio)
    for i in range(sizes.shape[1]):
        rows, columns = sizes[0, i], sizes[1, i]
        for attempt in range(ATTEMPTS):
            area = rows * columns * (least_share + draws[attempt, i] * (most_share - least_share))
            aspect = math.exp(low + draws[ATTEMPTS + attempt, i] * (high - low))
            height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if 0 < height <= rows and 0 < width <= columns:
                top, left = int(draws[-2, i] * (rows - height + 1)), int(draws[-1, i] * (columns - width + 1))
                break
        else:
            # The largest central crop whose ratio is in range.
            height = max(round(min(columns / least_ratio, float(rows))), 1)
            width = max(round(min(rows * most_ratio, float(columns))), 1)
            top, left = (rows - height) // 2, (columns - width) // 2
        crops[0, i], crops[1, i], crops[2, i], crops[3, i] = top, left, height, width


def shorter_side_to(
    size: Array | int | None, max_size: int | None, heights: Array, widths: Array
) -> tuple[Array, Array]:
    """The heights and widths whose shorter side is `size`, unless the longer would then pass `max_size`."""
    short, long = np.minimum(heights, widths), np.maximum(heights, widths)
    if size is not None:
        short, long = np.full_like(short, size), size * long // short
    if max_size is not None:
        scaled = (long > max_size) | (size is None)
        short = np.where(scaled, np.maximum(max_size * short // long, 1), short)
        long = np.where(scaled, max_size, long)
    tall = widths <= heights
    return np.where(tall, long, short), np.where(tall, short, long)
