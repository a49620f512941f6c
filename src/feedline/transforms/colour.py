"""Changes of colour and of scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from feedline.aliases import Array
from feedline.errors import one_of
from feedline.native.jit import brief_kernel
from feedline.transforms import arguments
from feedline.transforms.arguments import Range
from feedline.transforms.base import Transform
from feedline.transforms.planner import Planner
from feedline.transforms.plans import BRIGHTNESS, CONTRAST, HUE, SATURATION, SKIP

_JITTERS = (BRIGHTNESS, CONTRAST, SATURATION, HUE)


@dataclass(frozen=True)
class ColorJitter(Transform):
    """Change brightness, contrast, saturation and hue by random amounts, in a random order.

    Parameters
    ----------
    brightness : float or (min, max)
        The range of the factor. One number is the most that it differs from 1.
    contrast : float or (min, max)
        Likewise, for the distance from the mean grey.
    saturation : float or (min, max)
        Likewise, for the distance from each pixel's own grey.
    hue : float or (min, max)
        The range of the turn round the colour wheel, within -0.5..0.5. One number is the most either way.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.array([[[10, 100]]], np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.ColorJitter(brightness=(2, 2)), dtype="uint8")
    >>> next(iter(loader)).image.ravel().tolist()
    [20, 200]
    """

    brightness: Range | None = 0
    contrast: Range | None = 0
    saturation: Range | None = 0
    hue: Range | None = 0
    random = True

    def __post_init__(self) -> None:
        for name in ("brightness", "contrast", "saturation"):
            self._settle(**{name: _jitter_range(name, getattr(self, name), 1, 0, math.inf)})
        self._settle(hue=_jitter_range("hue", self.hue, 0, -0.5, 0.5))

    def plan(self, planner: Planner) -> None:
        ranges, draws = (self.brightness, self.contrast, self.saturation, self.hue), planner.draw(8)
        if not any(ranges):
            return
        choices, parameters = np.full((4, 3), float(SKIP)), np.empty((len(planner), 8))
        for choice, operation, ends in zip(choices, _JITTERS, ranges, strict=True):
            if ends:
                choice[0], choice[1:] = operation, ends
        _choose_jitters(choices, draws, parameters)
        require_colours(planner, "ColorJitter")
        planner.expect_unit_range()
        planner.step("jitter", parameters)


@brief_kernel
def _choose_jitters(choices: Array, draws: Array, parameters: Array) -> None:
    """`choices` has each operation and its range. Four draws give the factors, and four more their order."""
    for sample in range(len(parameters)):
        for own in range(4):
            slot, mine = 0, draws[4 + own, sample]
            for other in range(4):
                slot += draws[4 + other, sample] < mine or (draws[4 + other, sample] == mine and other < own)
            low, high = choices[own, 1], choices[own, 2]
            parameters[sample, slot] = choices[own, 0]
            parameters[sample, 4 + slot] = np.float32(low + draws[own, sample] * (high - low))


@dataclass(frozen=True)
class Grayscale(Transform):
    """Turn each image grey, by ITU-R 601 luma. Alpha is dropped.

    Parameters
    ----------
    num_output_channels : {1, 3}
        With 3, the grey is repeated.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.array([[[[255, 0, 0]]]], np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.Grayscale(), dtype="uint8")
    >>> next(iter(loader)).image.ravel().tolist()
    [76]
    """

    num_output_channels: Literal[1, 3] = 1

    def __post_init__(self) -> None:
        one_of("num_output_channels", self.num_output_channels, (1, 3))

    def plan(self, planner: Planner) -> None:
        require_colours(planner, "Grayscale")
        if planner.channels >= 3:
            planner.step("grey", np.empty((len(planner), 0)))
        if planner.channels != self.num_output_channels:
            planner.set_channels(1)
            planner.set_channels(self.num_output_channels)


@dataclass(frozen=True)
class Normalize(Transform):
    """Subtract a mean from each channel, and divide it by a deviation.

    8-bit images are first scaled to 0..1. All others keep their levels, so for 16-bit images give both
    numbers in those levels.

    Parameters
    ----------
    mean : float or sequence
        One for all channels, or one for each.
    std : float or sequence
        The standard deviations, likewise.
    inplace : bool
        Accepted as in torchvision, and ignored: sources are never written to.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.array([[[0, 255]]], np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.Normalize(0.5, 0.5))
    >>> next(iter(loader)).image.ravel().tolist()
    [-1.0, 1.0]
    """

    mean: float | Sequence[float]
    std: float | Sequence[float]
    inplace: bool = False

    def __post_init__(self) -> None:
        self._settle(mean=arguments.finite("mean", self.mean), std=arguments.finite("std", self.std))
        if not np.all(self.std):
            raise ValueError(f"Normalize would divide by zero: std is {self.std}")

    def plan(self, planner: Planner) -> None:
        mean, std = arguments.listed(self.mean), arguments.listed(self.std)
        if planner.eight_bit and (max(mean) > 1 or max(std) > 10):
            raise ValueError(
                f"Normalize has mean {self.mean} and std {self.std}, which look like a 0..255 scale, "
                "but 8-bit images are scaled to 0..1 first: divide both by 255"
            )
        is_for_unit_range = min(mean) >= 0 and max(mean) <= 1 and max(map(abs, std)) < 1
        planner.normalizes_unit_range |= is_for_unit_range and not (planner.eight_bit or planner.normalized)
        planner.normalize(mean, std)


@dataclass(frozen=True)
class ToTensor(Transform):
    """Mark the place from which fills and thresholds are on a scale of 0..1.

    It is never needed for the result, since the Loader scales and transposes 8-bit images anyway.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.array([[[0, 255]]], np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.ToTensor())
    >>> next(iter(loader)).image.ravel().tolist()
    [0.0, 1.0]
    """

    def plan(self, planner: Planner) -> None:
        planner.unit_scale = True


def require_colours(planner: Planner, what: str) -> None:
    """Refuse images of many bands, of which `what` would change only the first three."""
    if planner.channels > 4:
        raise ValueError(
            f"{what} is for grey or colour images, but these have {planner.channels} bands. "
            "Geometry, blur, noise, erasing and Normalize take any number"
        )


def _jitter_range(
    name: str, value: Any, neutral: float, low: float, high: float
) -> tuple[float, float] | None:
    """None where the operation is switched off."""
    if value is None:
        return None
    if np.ndim(value) == 0:
        if value < 0:
            raise ValueError(f"{name} must not be negative, but is {value}")
        value = (max(neutral - value, 0) if neutral else -value, neutral + value)
    ends = arguments.interval(name, value, low, high)
    return None if ends == (neutral, neutral) else ends
