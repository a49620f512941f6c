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
    """Turn some images grey, keeping their three channels.

    Parameters
    ----------
    p : float
        The probability of changing an image.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.array([[[[255, 0, 0]]]], np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.RandomGrayscale(p=1), dtype="uint8")
    >>> next(iter(loader)).image.ravel().tolist()
    [76, 76, 76]
    """

    p: float = 0.1

    def _change(self, planner: Planner) -> None:
        require_colours(planner, "RandomGrayscale")
        if planner.channels >= 3:
            planner.step("grey", np.empty((len(planner), 0)))


@dataclass(frozen=True)
class RandomInvert(_Sometimes):
    """Turn some images into their negatives.

    Parameters
    ----------
    p : float
        The probability of changing an image.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.array([[[0, 200]]], np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.RandomInvert(p=1), dtype="uint8")
    >>> next(iter(loader)).image.ravel().tolist()
    [255, 55]
    """

    p: float = 0.5

    def _change(self, planner: Planner) -> None:
        adjust(planner, "solarize", -np.inf)


@dataclass(frozen=True)
class RandomSolarize(_Sometimes):
    """Invert the bright values of some images.

    Parameters
    ----------
    threshold : float
        The lowest value that is inverted: in levels 0..255, or in 0..1 for floats and after `ToTensor`.
    p : float
        The probability of changing an image.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.array([[[100, 200]]], np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.RandomSolarize(128, p=1), dtype="uint8")
    >>> next(iter(loader)).image.ravel().tolist()
    [100, 55]
    """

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
    """Reduce some images to fewer levels.

    Parameters
    ----------
    bits : int
        How many of each value's eight bits are kept, from the highest.
    p : float
        The probability of changing an image.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.array([[[100, 200]]], np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.RandomPosterize(2, p=1), dtype="uint8")
    >>> next(iter(loader)).image.ravel().tolist()
    [64, 192]
    """

    bits: int
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.number("bits", whole_number("bits", self.bits), 0, 8)

    def _change(self, planner: Planner) -> None:
        adjust(planner, "posterize", self.bits)


@dataclass(frozen=True)
class RandomAutocontrast(_Sometimes):
    """Stretch each channel of some images, so that its darkest value is black and its lightest white.

    Parameters
    ----------
    p : float
        The probability of changing an image.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.array([[[100, 120, 151]]], np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.RandomAutocontrast(p=1), dtype="uint8")
    >>> next(iter(loader)).image.ravel().tolist()
    [0, 100, 255]
    """

    p: float = 0.5

    def _change(self, planner: Planner) -> None:
        adjust(planner, "autocontrast")


@dataclass(frozen=True)
class RandomEqualize(_Sometimes):
    """Flatten the histogram of each channel of some images.

    Parameters
    ----------
    p : float
        The probability of changing an image.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.arange(4, dtype=np.uint8).repeat(256).reshape(1, 4, 256))
    >>> loader = fl.Loader(data, 1, transform=T.RandomEqualize(p=1), dtype="uint8")
    >>> next(iter(loader)).image[0, 0, :, 0].tolist()
    [0, 85, 171, 255]
    """

    p: float = 0.5

    def _change(self, planner: Planner) -> None:
        adjust(planner, "equalize")


@dataclass(frozen=True)
class RandomAdjustSharpness(_Sometimes):
    """Sharpen or smooth some images.

    Parameters
    ----------
    sharpness_factor : float
        0 smooths, 1 changes nothing and 2 sharpens.
    p : float
        The probability of changing an image.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.pad(np.full((1, 1, 1), 130, np.uint8), [(0, 0), (1, 1), (1, 1)]))
    >>> loader = fl.Loader(data, 1, transform=T.RandomAdjustSharpness(0, p=1), dtype="uint8")
    >>> next(iter(loader)).image[0, 0, 1].tolist()
    [0, 50, 0]
    """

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
