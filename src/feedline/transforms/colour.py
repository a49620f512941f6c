"""Changes of colour and of scale."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.errors import one_of
from feedline.transforms import arguments
from feedline.transforms.base import Transform
from feedline.transforms.geometry import between
from feedline.transforms.planner import Planner
from feedline.transforms.plans import BRIGHTNESS, CONTRAST, HUE, SATURATION, SKIP


@dataclass(frozen=True)
class ColorJitter(Transform):
    """Brightness, contrast, saturation and hue in a random order. Each is a spread or (min, max)."""

    brightness: Any = 0
    contrast: Any = 0
    saturation: Any = 0
    hue: Any = 0
    random = True

    def __post_init__(self) -> None:
        for name in ("brightness", "contrast", "saturation"):
            self._settle(**{name: _jitter_range(name, getattr(self, name), 1, 0, math.inf)})
        self._settle(hue=_jitter_range("hue", self.hue, 0, -0.5, 0.5))

    def plan(self, planner: Planner) -> None:
        ranges = {
            BRIGHTNESS: self.brightness,
            CONTRAST: self.contrast,
            SATURATION: self.saturation,
            HUE: self.hue,
        }
        draws = planner.draw(8).T
        if not any(ranges.values()):
            return
        operations = np.array([operation if ends else SKIP for operation, ends in ranges.items()])
        low, high = np.array([ends or (0, 0) for ends in ranges.values()]).T
        factors = between(draws[:, :4], low, high).astype(np.float32)
        order = draws[:, 4:].argsort(axis=1, kind="stable")
        require_colours(planner, "ColorJitter")
        planner.expect_unit_range()
        planner.step("jitter", np.hstack([operations[order], np.take_along_axis(factors, order, axis=1)]))


@dataclass(frozen=True)
class Grayscale(Transform):
    """ITU-R 601 luma, in one channel or repeated in three. A second or fourth channel is dropped."""

    num_output_channels: int = 1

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
    """(pixel - mean) / std, where 8-bit pixels have first been scaled to 0..1."""

    mean: Any
    std: Any
    inplace: bool = False
    """Accepted, and of no consequence."""

    def __post_init__(self) -> None:
        self._settle(mean=arguments.finite("mean", self.mean), std=arguments.finite("std", self.std))
        if not all(self.std):
            raise ValueError(f"Normalize would divide by zero: std is {self.std}")

    def plan(self, planner: Planner) -> None:
        if planner.eight_bit and (max(self.mean) > 1 or max(self.std) > 10):
            raise ValueError(
                f"Normalize has mean {self.mean} and std {self.std}, which look like a 0..255 scale, "
                "but 8-bit images are scaled to 0..1 first: divide both by 255"
            )
        is_for_unit_range = min(self.mean) >= 0 and max(self.mean) <= 1 and max(map(abs, self.std)) < 1
        planner.normalizes_unit_range |= is_for_unit_range and not (planner.eight_bit or planner.normalized)
        planner.normalize(self.mean, self.std)


@dataclass(frozen=True)
class ToTensor(Transform):
    """Never needed, since the Loader scales and transposes. Fills that come after it are on a scale of 0..1."""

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
