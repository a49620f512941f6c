"""Taking information out of an image: blur, noise and erased rectangles. Masks are left as they are."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.errors import one_of, whole_number
from feedline.transforms import arguments
from feedline.transforms.base import Transform
from feedline.transforms.geometry import ATTEMPTS, between, offset, rounded
from feedline.transforms.planner import Planner

_WIDEST_BLUR = 1e4  # Far wider than any use, and it keeps the sums of bytes within 32 bits.


@dataclass(frozen=True)
class GaussianBlur(Transform):
    """`kernel_size` is one odd number or (width, height); `sigma` a number or (min, max). Edges reflect."""

    kernel_size: Any
    sigma: Any = (0.1, 2.0)
    random = True

    def __post_init__(self) -> None:
        sides = arguments.height_and_width("kernel_size", self.kernel_size)
        if not all(side % 2 for side in sides):
            raise ValueError(f"kernel_size must be odd, not {self.kernel_size!r}")
        ends = arguments.listed(self.sigma)
        self._settle(
            kernel_size=sides, sigma=arguments.interval("sigma", ends * (2 if len(ends) == 1 else 1), 1e-9)
        )

    def plan(self, planner: Planner) -> None:
        heights, widths = planner.heights, planner.widths
        across, down = (side // 2 for side in self.kernel_size)
        planner.require(
            (heights > down) & (widths > across),
            lambda i: f"an image of {heights[i]}x{widths[i]} is too small for kernel_size {self.kernel_size}",
        )
        planner.step("blur", _table(planner, between(planner.draw(1)[0], *self.sigma), down, across))


@dataclass(frozen=True)
class PillowGaussianBlur(Transform):
    """Blur as Pillow's `ImageFilter.GaussianBlur` does, which MoCo, DINO and DeiT III train with.

    It is three box blurs along each axis, whose edges repeat. Its time does not depend on the radius.

    Parameters
    ----------
    radius : float or (min, max)
        The standard deviation, in pixels.
    p : float
        The probability of blurring an image.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.array([[[0, 0, 255, 0, 0]]], np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=[T.PillowGaussianBlur(1)], dtype="uint8"))).image.ravel()
    array([ 15,  56, 113,  56,  15], dtype=uint8)
    """

    radius: float | tuple[float, float] = (0.1, 2.0)
    p: float = 1.0
    random = True

    def __post_init__(self) -> None:
        ends = arguments.listed(self.radius)
        radius = arguments.interval("radius", ends * (2 if len(ends) == 1 else 1), 0, _WIDEST_BLUR)
        self._settle(radius=radius, p=arguments.probability(self.p))

    def plan(self, planner: Planner) -> None:
        chance, strength = planner.draw(2)
        radii = between(strength, *arguments.listed(self.radius))
        with planner.only(chance < self.p):
            planner.step("pillow blur", radii[:, None])


@dataclass(frozen=True)
class GaussianNoise(Transform):
    """Add a normal draw to every value. `mean` and `sigma` are on a scale of 0..1, to which `clip` clamps."""

    mean: float = 0.0
    sigma: float = 0.1
    clip: bool = True
    random = True

    def __post_init__(self) -> None:
        self._settle(mean=arguments.number("mean", self.mean), sigma=arguments.number("sigma", self.sigma, 0))

    def plan(self, planner: Planner) -> None:
        if planner.unit_scale or not self.clip:
            planner.to_floats()
        if self.clip:
            planner.expect_unit_range()
        planner.step("noise", _table(planner, planner.draw(1)[0], self.mean, self.sigma, self.clip))


@dataclass(frozen=True)
class RandomErasing(Transform):
    """With probability `p`, fill a rectangle with `value`, or for "random" with standard normal draws."""

    p: float = 0.5
    scale: tuple[float, float] = (0.02, 0.33)
    ratio: tuple[float, float] = (0.3, 3.3)
    value: Any = 0
    inplace: bool = False
    """Accepted, and of no consequence."""
    random = True

    def __post_init__(self) -> None:
        self._settle(
            p=arguments.probability(self.p),
            scale=arguments.interval("scale", self.scale, 0, 1),
            ratio=arguments.interval("ratio", self.ratio, 1e-9),
        )
        if isinstance(self.value, str):
            one_of("value", self.value, ["random"])
        else:
            self._settle(value=arguments.finite("value", self.value))

    def plan(self, planner: Planner) -> None:
        heights, widths = planner.heights, planner.widths
        draws = planner.draw(2 * ATTEMPTS + 4)
        chance, down, across, seed = draws[-4:]
        area = heights * widths * between(draws[:ATTEMPTS], *self.scale)
        aspect = np.exp(between(draws[ATTEMPTS:-4], *map(math.log, self.ratio)))
        height, width = rounded(np.sqrt(area * aspect)), rounded(np.sqrt(area / aspect))
        fits = (height < heights) & (width < widths)
        first = fits.argmax(axis=0), np.arange(len(planner))
        height, width = height[first], width[first]
        box = offset(down, heights - height), offset(across, widths - width), height, width
        with planner.only((chance < self.p) & fits[first]):
            if self.value == "random":
                planner.to_floats()
                planner.step("erase with noise", _table(planner, *box, seed))
            else:
                planner.step("erase", _table(planner, *box, *planner.fill_levels(self.value)))


@dataclass(frozen=True)
class Cutout(Transform):
    """Fill `holes` rectangles of `size`, centred anywhere and cut off at the edges (DeVries and Taylor, 2017)."""

    size: Any
    holes: int = 1
    fill: Any = 0
    p: float = 1.0
    random = True

    def __post_init__(self) -> None:
        whole_number("holes", self.holes, 1)
        self._settle(size=arguments.height_and_width("size", self.size), p=arguments.probability(self.p))
        self._settle(fill=arguments.finite("fill", self.fill))

    def plan(self, planner: Planner) -> None:
        height, width = self.size
        draws, levels = planner.draw(2 * self.holes + 1), planner.fill_levels(self.fill)
        with planner.only(draws[0] < self.p):
            for down, across in draws[1:].reshape(self.holes, 2, -1):
                top = offset(down, planner.heights - 1) - height // 2
                left = offset(across, planner.widths - 1) - width // 2
                planner.step("erase", _table(planner, top, left, height, width, *levels))


def _table(planner: Planner, *columns: Any) -> Array:
    """Parameters from arrays, and from numbers that all samples share."""
    table = np.empty((len(planner), len(columns)))
    for place, values in enumerate(columns):
        table[:, place] = values
    return table
