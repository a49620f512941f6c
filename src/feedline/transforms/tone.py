"""Changes of tone that are made with some probability. A second or fourth channel is left alone."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.errors import whole_number
from feedline.transforms import arguments
from feedline.transforms.base import Transform
from feedline.transforms.colour import require_colours
from feedline.transforms.planner import BYTES, Planner

_UNIT_LEVELS = np.arange(256, dtype=np.float32) / np.float32(255)


class _Sometimes(Transform):
    p: float
    random = True

    def __post_init__(self) -> None:
        self._settle(p=arguments.probability(self.p))

    def plan(self, planner: Planner) -> None:
        with planner.only(planner.draw(1)[0] < self.p):
            self._change(planner)

    @abstractmethod
    def _change(self, planner: Planner) -> None: ...


@dataclass(frozen=True)
class RandomGrayscale(_Sometimes):
    """Put the luma in all three colour channels."""

    p: float = 0.1

    def _change(self, planner: Planner) -> None:
        require_colours(planner, "RandomGrayscale")
        if planner.channels >= 3:
            planner.step("grey", np.empty((len(planner), 0)))


@dataclass(frozen=True)
class RandomInvert(_Sometimes):
    """Make a negative."""

    p: float = 0.5

    def _change(self, planner: Planner) -> None:
        adjust(planner, "solarize", -np.inf)


@dataclass(frozen=True)
class RandomSolarize(_Sometimes):
    """Invert values from `threshold` up. It is in levels 0..255, or in 0..1 for floats and after ToTensor."""

    threshold: float
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(threshold=arguments.number("threshold", self.threshold))

    def _change(self, planner: Planner) -> None:
        threshold: Any = self.threshold
        if planner.in_levels:
            if 0 < threshold < 1:
                raise ValueError(
                    f"RandomSolarize: the threshold of 8-bit images is in levels 0..255, not {threshold}. "
                    "Multiply it by 255, or put T.ToTensor() first"
                )
            threshold = threshold if planner.dtype == BYTES else threshold / 255
        elif threshold > 1:
            raise ValueError(
                f"RandomSolarize: for floats and after ToTensor the threshold is in 0..1, not {threshold}"
            )
        elif planner.dtype == BYTES:
            threshold = _UNIT_LEVELS.searchsorted(np.float32(threshold))
        adjust(planner, "solarize", threshold)


@dataclass(frozen=True)
class RandomPosterize(_Sometimes):
    """Keep the highest `bits` of each value's eight."""

    bits: int
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.number("bits", whole_number("bits", self.bits), 0, 8)

    def _change(self, planner: Planner) -> None:
        adjust(planner, "posterize", self.bits)


@dataclass(frozen=True)
class RandomAutocontrast(_Sometimes):
    """Stretch each channel so that its darkest value is black and its lightest white."""

    p: float = 0.5

    def _change(self, planner: Planner) -> None:
        adjust(planner, "autocontrast")


@dataclass(frozen=True)
class RandomEqualize(_Sometimes):
    """Flatten each channel's histogram."""

    p: float = 0.5

    def _change(self, planner: Planner) -> None:
        adjust(planner, "equalize")


@dataclass(frozen=True)
class RandomAdjustSharpness(_Sometimes):
    """A factor of 0 smooths, 1 changes nothing and 2 sharpens."""

    sharpness_factor: float
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(sharpness_factor=arguments.number("sharpness_factor", self.sharpness_factor, 0))

    def _change(self, planner: Planner) -> None:
        adjust(planner, "sharpness", self.sharpness_factor)


def adjust(planner: Planner, kind: str, amount: Any = 0) -> None:
    """A step of one parameter that takes floats to lie in 0..1."""
    require_colours(planner, f"The {kind} step")
    planner.expect_unit_range()
    planner.step(kind, np.full(len(planner), amount, np.float64)[:, None])
