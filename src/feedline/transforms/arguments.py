"""The forms in which torchvision takes its arguments, checked and reduced to one."""

import enum
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.errors import one_of, whole_number
from feedline.transforms.plans import ALIASED_BILINEAR, FILTERS, WARP_FILTERS

Range = float | Sequence[float]
"""(min, max), or one number that stands for a range."""


class InterpolationMode(enum.StrEnum):
    """The filters of resizing, under torchvision's names. Warps have only the first four.

    Examples
    --------
    >>> T.Resize(8, T.InterpolationMode.LANCZOS).interpolation
    'lanczos'
    """

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    LANCZOS = "lanczos"
    BOX = "box"
    HAMMING = "hamming"


class Fill(NamedTuple):
    image: tuple[float, ...]
    mask: tuple[float, ...]


_PILLOWS_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")
_OTHER_FILTER_NAMES: dict[Any, str] = {**dict(enumerate(_PILLOWS_FILTERS)), "nearest-exact": "nearest"}


def filter_name(interpolation: str | int, antialias: bool | None = True) -> str:
    """One of FILTERS, for resizing."""
    name = one_of("interpolation", _name_of(interpolation), FILTERS)
    if antialias is not False or name in ("nearest", FILTERS[ALIASED_BILINEAR]):
        return name
    if name != "bilinear":
        raise ValueError(f"{name} resizing is always antialiased: remove antialias=False, or use bilinear")
    return FILTERS[ALIASED_BILINEAR]


def warp_filter_name(interpolation: str | int) -> str:
    """One of WARP_FILTERS."""
    return one_of("interpolation", _name_of(interpolation), WARP_FILTERS)


def _name_of(interpolation: str | int) -> str:
    name: Any = getattr(interpolation, "value", interpolation)
    return _OTHER_FILTER_NAMES.get(name, name)


def listed(values: Any) -> list[Any]:
    """A number, sequence, array or tensor as a flat list."""
    return np.asarray(values).reshape(-1).tolist()


def height_and_width(name: str, size: Any) -> tuple[int, int]:
    sides = [whole_number(name, side, 1) for side in listed(size)]
    if len(sides) not in (1, 2):
        raise ValueError(f"{name} must be a number or (height, width), not {size!r}")
    return sides[0], sides[-1]


def four_sides(padding: Any) -> tuple[int, ...]:
    """Left, top, right and bottom."""
    sides = listed(padding)
    if len(sides) not in (1, 2, 4) or not all(isinstance(side, int) for side in sides):
        raise ValueError(f"padding must be one, two or four whole numbers, not {padding!r}")
    return tuple(sides * (4 // len(sides)))


def finite(name: str, values: Any) -> tuple[float, ...]:
    items = listed(values)
    if not items or not all(isinstance(item, numbers.Real) and math.isfinite(item) for item in items):
        raise ValueError(f"{name} must be finite numbers, not {values!r}")
    return tuple(float(item) for item in items)


def interval(name: str, values: Any, low: float = -math.inf, high: float = math.inf) -> tuple[float, float]:
    ends = finite(name, values)
    if len(ends) != 2 or not low <= ends[0] <= ends[1] <= high:
        raise ValueError(f"{name} must be (min, max) within [{low}, {high}], not {values!r}")
    return ends[0], ends[1]


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if not isinstance(value, numbers.Real) or not (math.isfinite(value) and low <= float(value) <= high):
        raise ValueError(f"{name} must be a number within [{low}, {high}], not {value!r}")
    return float(value)


def probability(p: Any) -> float:
    if not isinstance(p, numbers.Real) or not 0 <= float(p) <= 1:
        raise ValueError(f"p must be a probability in 0..1, not {p!r}")
    return float(p)


def fill_of(fill: Any) -> Fill:
    """A whole number fills images and masks alike. A colour or a fraction is no class, and leaves masks 0.

    A dict has the keys "image", "mask" and "others", or torchvision's types of those names.
    """
    if isinstance(fill, Fill):
        return fill
    if isinstance(fill, Mapping):
        names = [key.__name__.lower() if isinstance(key, type) else key for key in fill]
        named = dict(zip(names, fill.values(), strict=True))
        for name in names:
            one_of("a key of fill", name, (*Fill._fields, "tensor", "others"))
        others = named.get("others")
        image, mask = named.get("image", named.get("tensor", others)), named.get("mask", others)
        return Fill(fill_of(image).image, fill_of(mask).image if "mask" in named else fill_of(mask).mask)
    levels = finite("fill", 0 if fill is None else fill)
    return Fill(levels, levels if len(levels) == 1 and levels[0].is_integer() else (0.0,))
