"""Rotations, affine maps and perspective, sampled as Pillow samples them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline.transforms import arguments, matrices
from feedline.transforms.base import Transform
from feedline.transforms.geometry import between, offset, rounded
from feedline.transforms.moves import NO_FILL
from feedline.transforms.planner import Planner
from feedline.transforms.plans import CONSTANT


@dataclass(frozen=True)
class RandomRotation(Transform):
    """Turn anticlockwise by an angle in (min, max), or within `degrees` either way. `center` is (x, y)."""

    degrees: Any
    interpolation: Any = "nearest"
    expand: bool = False
    center: Any = None
    fill: Any = 0
    random = True

    def __post_init__(self) -> None:
        self._settle(degrees=_angles("degrees", self.degrees), center=_point(self.center))
        self._settle(
            interpolation=arguments.warp_filter_name(self.interpolation), fill=arguments.fill_of(self.fill)
        )

    def plan(self, planner: Planner) -> None:
        heights, widths = planner.heights, planner.widths
        angles = between(planner.draw(1)[0], *self.degrees)
        matrix = matrices.about(matrices.turning(angles), self.center or (widths / 2, heights / 2))
        if not self.expand:
            planner.warp(matrix, self.interpolation, self.fill)
            return
        square_turns = (angles % 90 == 0) & (self.center is None)
        matrix, new_heights, new_widths = matrices.expanded(matrix, heights, widths, square_turns)
        # A warp keeps the size, so it is given a canvas that holds both the source and the result.
        right, bottom = np.maximum(new_widths - widths, 0), np.maximum(new_heights - heights, 0)
        planner.pad(0, 0, right, bottom, CONSTANT, NO_FILL)
        planner.warp(matrix, self.interpolation, self.fill, (heights, widths))
        planner.crop(0, 0, new_heights, new_widths)


@dataclass(frozen=True)
class RandomAffine(Transform):
    """Turn clockwise, shear and scale about `center`, and move by up to `translate` of (width, height)."""

    degrees: Any
    translate: Any = None
    scale: Any = None
    shear: Any = None
    """Degrees: a spread or (min, max) along x, or four numbers for x and then y."""
    interpolation: Any = "nearest"
    fill: Any = 0
    center: Any = None
    v2: bool = field(default=False, kw_only=True)
    random = True

    def __post_init__(self) -> None:
        self._settle(degrees=_angles("degrees", self.degrees), center=_point(self.center))
        self._settle(
            interpolation=arguments.warp_filter_name(self.interpolation), fill=arguments.fill_of(self.fill)
        )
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
        shear = self.shear or (0, 0, 0, 0)
        linear = matrices.skewing(
            between(angle, *self.degrees),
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
        planner.warp(matrix, self.interpolation, self.fill)


@dataclass(frozen=True)
class RandomPerspective(Transform):
    """With probability `p`, move each corner inwards by up to `distortion_scale` of half the image."""

    distortion_scale: float = 0.5
    p: float = 0.5
    interpolation: Any = "bilinear"
    fill: Any = 0
    random = True

    def __post_init__(self) -> None:
        self._settle(distortion_scale=arguments.number("distortion_scale", self.distortion_scale, 0, 1))
        self._settle(p=arguments.probability(self.p), fill=arguments.fill_of(self.fill))
        self._settle(interpolation=arguments.warp_filter_name(self.interpolation))

    def plan(self, planner: Planner) -> None:
        heights, widths = planner.heights, planner.widths
        draws = planner.draw(9)
        across = offset(draws[:4], (self.distortion_scale * (widths // 2)).astype(np.int64))
        down = offset(draws[4:8], (self.distortion_scale * (heights // 2)).astype(np.int64))
        # Clockwise from the top left.
        across[1:3], down[2:] = widths - 1 - across[1:3], heights - 1 - down[2:]
        matrix = matrices.from_corners(across, down, heights, widths)
        with planner.only(draws[8] < self.p):
            planner.warp(matrix, self.interpolation, self.fill)


def _angles(name: str, degrees: Any) -> tuple[float, float]:
    if np.ndim(degrees) == 0:
        spread = arguments.number(name, degrees, 0)
        return -spread, spread
    return arguments.interval(name, degrees)


def _point(center: Any) -> tuple[float, ...] | None:
    if center is not None and np.size(center) != 2:
        raise ValueError(f"center must be (x, y), not {center!r}")
    return None if center is None else arguments.finite("center", center)
