"""Taking information out of an image: blur, noise and erased rectangles. Masks are left as they are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from feedline.aliases import Array
from feedline.errors import one_of, whole_number
from feedline.transforms import arguments
from feedline.transforms.arguments import Range
from feedline.transforms.base import Transform
from feedline.transforms.forms import Size
from feedline.transforms.geometry import ATTEMPTS, between, offset, rounded
from feedline.transforms.planner import Planner

_WIDEST_BLUR = 1e4  # Far wider than any use, and it keeps the sums of bytes within 32 bits.


@dataclass(frozen=True)
class GaussianBlur(Transform):
    """Blur each image with a Gaussian kernel, as torchvision does. Edges reflect.

    Parameters
    ----------
    kernel_size : int or (int, int)
        The width and height of the kernel, which are odd.
    sigma : float or (min, max)
        The standard deviation, in pixels.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.array([[[0, 0, 255, 0, 0]]], np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.GaussianBlur((3, 1), sigma=1), dtype="uint8")
    >>> next(iter(loader)).image.ravel().tolist()
    [0, 70, 115, 70, 0]
    """

    kernel_size: Size
    sigma: Range = (0.1, 2.0)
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
        across, down = (side // 2 for side in arguments.listed(self.kernel_size))
        planner.require(
            (heights > down) & (widths > across),
            lambda i: f"an image of {heights[i]}x{widths[i]} is too small for kernel_size {self.kernel_size}",
        )
        planner.step(
            "blur", _table(planner, between(planner.draw(1)[0], *arguments.listed(self.sigma)), down, across)
        )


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
    >>> loader = fl.Loader(data, 1, transform=T.PillowGaussianBlur(1), dtype="uint8")
    >>> next(iter(loader)).image.ravel().tolist()
    [15, 60, 103, 60, 15]
    """

    radius: Range = (0.1, 2.0)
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
    """Add a normal draw to every value.

    Parameters
    ----------
    mean : float
        The mean of the noise, on a scale of 0..1.
    sigma : float
        Its standard deviation, on that scale.
    clip : bool
        Whether to clamp the result to 0..1. Without it, 8-bit images become floats.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 8, 8, 3), np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.GaussianNoise(sigma=0.05))
    >>> next(iter(loader)).image.shape
    (1, 3, 8, 8)
    """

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
    """Fill a random rectangle of some images (Zhong et al., 2020).

    Parameters
    ----------
    p : float
        The probability of changing an image.
    scale : (min, max)
        The rectangle's share of the area.
    ratio : (min, max)
        Its height over its width.
    value : number, sequence or "random"
        The fill. "random" gives standard normal draws, which are meant for after `Normalize`.
    inplace : bool
        Accepted as in torchvision, and ignored: sources are never written to.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 8, 8, 3), np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.RandomErasing(1, (0.25, 0.25), (1, 1), value=1), dtype="uint8")
    >>> next(iter(loader)).image.sum().item()
    48
    """

    p: float = 0.5
    scale: tuple[float, float] = (0.02, 0.33)
    ratio: tuple[float, float] = (0.3, 3.3)
    value: float | Sequence[float] | Literal["random"] = 0
    inplace: bool = False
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
                planner.step(
                    "erase", _table(planner, *box, *planner.fill_levels(arguments.listed(self.value)))
                )


@dataclass(frozen=True)
class Cutout(Transform):
    """Fill rectangles that are centred anywhere and cut off at the edges (DeVries and Taylor, 2017).

    Parameters
    ----------
    size : int or (int, int)
        The height and width of each.
    holes : int
        How many an image gets.
    fill : number or sequence
        Their colour.
    p : float
        The probability of changing an image.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 8, 8, 3), np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.Cutout(1, fill=1), dtype="uint8")
    >>> next(iter(loader)).image.sum().item()
    3
    """

    size: Size
    holes: int = 1
    fill: float | Sequence[float] = 0
    p: float = 1.0
    random = True

    def __post_init__(self) -> None:
        whole_number("holes", self.holes, 1)
        self._settle(size=arguments.height_and_width("size", self.size), p=arguments.probability(self.p))
        self._settle(fill=arguments.finite("fill", self.fill))

    def plan(self, planner: Planner) -> None:
        height, width = arguments.listed(self.size)
        draws, levels = planner.draw(2 * self.holes + 1), planner.fill_levels(arguments.listed(self.fill))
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
