"""Rotations, affine maps and perspective, sampled as Pillow samples them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.transforms import arguments, matrices
from feedline.transforms.arguments import Range
from feedline.transforms.base import Transform
from feedline.transforms.forms import FillLike, Interpolation
from feedline.transforms.geometry import between, offset, rounded
from feedline.transforms.matrices import Matrix
from feedline.transforms.moves import NO_FILL
from feedline.transforms.planner import Planner
from feedline.transforms.plans import CONSTANT


class Warping(Transform):
    """A transform that warps, with a filter and a fill of the user's choice."""

    interpolation: Interpolation
    fill: FillLike
    random = True

    def __post_init__(self) -> None:
        self._settle(interpolation=arguments.warp_filter_name(self.interpolation))
        self._settle(fill=arguments.fill_of(self.fill))

    def _warp(self, planner: Planner, matrix: Matrix, source_size: tuple[Array, Array] | None = None) -> None:
        planner.warp(matrix, str(self.interpolation), arguments.fill_of(self.fill), source_size)


@dataclass(frozen=True)
class RandomRotation(Warping):
    """Turn each image anticlockwise by a random angle.

    Parameters
    ----------
    degrees : float or (min, max)
        The range of the angle. One number is the most either way.
    interpolation : {"nearest", "bilinear", "bicubic"} or InterpolationMode
        How pixels are sampled. Masks always take the nearest.
    expand : bool
        Whether to enlarge the result so that it holds all of the image. Sizes then vary: resize or crop next.
    center : (x, y), optional
        The point that stays still, in pixels. By default, the middle.
    fill : number, sequence or dict
        What the empty parts get. One whole number fills images and masks alike, a colour leaves masks 0, and
        {"image": ..., "mask": ...} gives each its own.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.array([[[1, 2], [3, 4]]], np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.RandomRotation((90, 90)), dtype="uint8")
    >>> next(iter(loader)).image.ravel().tolist()
    [2, 4, 1, 3]
    """

    degrees: Range
    interpolation: Interpolation = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: FillLike = 0

    def __post_init__(self) -> None:
        self._settle(degrees=_angles("degrees", self.degrees), center=_point(self.center))
        super().__post_init__()

    def plan(self, planner: Planner) -> None:
        heights, widths = planner.heights, planner.widths
        angles = between(planner.draw(1)[0], *arguments.listed(self.degrees))
        matrix = matrices.about(matrices.turning(angles), self.center or (widths / 2, heights / 2))
        if not self.expand:
            self._warp(planner, matrix)
            return
        square_turns = (angles % 90 == 0) & (self.center is None)
        matrix, new_heights, new_widths = matrices.expanded(matrix, heights, widths, square_turns)
        # A warp keeps the size, so it is given a canvas that holds both the source and the result.
        right, bottom = np.maximum(new_widths - widths, 0), np.maximum(new_heights - heights, 0)
        planner.pad(0, 0, right, bottom, CONSTANT, NO_FILL)
        self._warp(planner, matrix, (heights, widths))
        planner.crop(0, 0, new_heights, new_widths)


@dataclass(frozen=True)
class RandomAffine(Warping):
    """Turn each image clockwise, and shear, scale and move it, all by random amounts.

    Parameters
    ----------
    degrees : float or (min, max)
        The range of the angle. One number is the most either way.
    translate : (float, float), optional
        The farthest move either way, as shares of the width and the height.
    scale : (min, max), optional
        The range of the factor.
    shear : float or sequence, optional
        In degrees: the most either way along x, (min, max) along x, or (min, max) along x and then along y.
    interpolation : {"nearest", "bilinear", "bicubic"} or InterpolationMode
        How pixels are sampled. Masks always take the nearest.
    fill : number, sequence or dict
        What the empty parts get. One whole number fills images and masks alike, a colour leaves masks 0, and
        {"image": ..., "mask": ...} gives each its own.
    center : (x, y), optional
        The point that stays still, in pixels. By default, the middle.
    v2 : bool
        Whether to round the matrix as torchvision's v2 does, and not as its first version. The two differ
        only where places fall exactly on a pixel's centre or edge, as at quarter turns.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.array([[[1, 2], [3, 4]]], np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.RandomAffine((90, 90)), dtype="uint8")
    >>> next(iter(loader)).image.ravel().tolist()
    [3, 1, 4, 2]
    """

    degrees: Range
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Range | None = None
    interpolation: Interpolation = "nearest"
    fill: FillLike = 0
    center: Sequence[float] | None = None
    v2: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        self._settle(degrees=_angles("degrees", self.degrees), center=_point(self.center))
        super().__post_init__()
        if self.translate is not None:
            shares = arguments.finite("translate", self.translate)
            if len(shares) != 2 or not all(0 <= share <= 1 for share in shares):
                raise ValueError(f"translate must be two shares in 0..1, not {self.translate!r}")
            self._settle(translate=shares)
        if self.scale is not None:
            self._settle(scale=arguments.interval("scale", self.scale, 1e-9))
        if self.shear is not None:
            ends = arguments.listed(self.shear)
            along_x, along_y = (ends[:2], ends[2:]) if len(ends) == 4 else (self.shear, 0)
            self._settle(shear=_angles("shear", along_x) + _angles("shear", along_y))

    def plan(self, planner: Planner) -> None:
        heights, widths = planner.heights, planner.widths
        angle, across, down, scale, shear_x, shear_y = planner.draw(6)
        most_across, most_down = self.translate or (0, 0)
        shear = arguments.listed(self.shear or (0, 0, 0, 0))
        linear = matrices.skewing(
            between(angle, *arguments.listed(self.degrees)),
            between(scale, *self.scale or (1, 1)),
            between(shear_x, *shear[:2]),
            between(shear_y, *shear[2:]),
        )
        shift = (
            rounded((2 * across - 1) * most_across * widths),
            rounded((2 * down - 1) * most_down * heights),
        )
        about = matrices.about_as_v2 if self.v2 else matrices.about
        matrix = about(linear, self.center or (widths / 2, heights / 2), shift)
        self._warp(planner, matrix)


@dataclass(frozen=True)
class RandomPerspective(Warping):
    """Show some images from a slant, by moving each corner inwards at random.

    Parameters
    ----------
    distortion_scale : float
        The farthest move of a corner, as a share of half the image.
    p : float
        The probability of changing an image.
    interpolation : {"nearest", "bilinear", "bicubic"} or InterpolationMode
        How pixels are sampled. Masks always take the nearest.
    fill : number, sequence or dict
        What the empty parts get. One whole number fills images and masks alike, a colour leaves masks 0, and
        {"image": ..., "mask": ...} gives each its own.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 8, 8, 3), np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.RandomPerspective(0.3, p=1))
    >>> next(iter(loader)).image.shape
    (1, 3, 8, 8)
    """

    distortion_scale: float = 0.5
    p: float = 0.5
    interpolation: Interpolation = "bilinear"
    fill: FillLike = 0

    def __post_init__(self) -> None:
        self._settle(distortion_scale=arguments.number("distortion_scale", self.distortion_scale, 0, 1))
        self._settle(p=arguments.probability(self.p))
        super().__post_init__()

    def plan(self, planner: Planner) -> None:
        heights, widths = planner.heights, planner.widths
        draws = planner.draw(9)
        across = offset(draws[:4], (self.distortion_scale * (widths // 2)).astype(np.int64))
        down = offset(draws[4:8], (self.distortion_scale * (heights // 2)).astype(np.int64))
        # Clockwise from the top left.
        across[1:3], down[2:] = widths - 1 - across[1:3], heights - 1 - down[2:]
        matrix = matrices.from_corners(across, down, heights, widths)
        with planner.only(draws[8] < self.p):
            self._warp(planner, matrix)


def _angles(name: str, degrees: Any) -> tuple[float, float]:
    if np.ndim(degrees) == 0:
        spread = arguments.number(name, degrees, 0)
        return -spread, spread
    return arguments.interval(name, degrees)


def _point(center: Any) -> tuple[float, ...] | None:
    if center is not None and np.size(center) != 2:
        raise ValueError(f"center must be (x, y), not {center!r}")
    return None if center is None else arguments.finite("center", center)
