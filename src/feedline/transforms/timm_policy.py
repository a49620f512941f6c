"""RandAugment as timm sets it up, from the same configuration strings."""

import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.errors import one_of
from feedline.transforms import arguments
from feedline.transforms.base import Transform
from feedline.transforms.forms import FillLike, Interpolation
from feedline.transforms.geometry import offset
from feedline.transforms.learned import OPERATIONS
from feedline.transforms.planner import Planner
from feedline.transforms.policies import perform

# Those after OPERATIONS are timm's own.
_NAMES = (*OPERATIONS, "SolarizeAdd", "Desaturate", "GaussianBlur")
# By the value of the "t" setting: how likely each operation is. Only the weighted sets never repeat one.
_SETS: dict[str, dict[str, float]] = {
    "": dict.fromkeys(_NAMES[1:-2], 1),
    "3a": dict.fromkeys(("Solarize", "Desaturate", "GaussianBlur"), 1),
    "3aw": {
        **dict.fromkeys(("Solarize", "Desaturate", "GaussianBlur"), 6),
        "Rotate": 3,
        "ShearX": 2,
        "ShearY": 2,
        **dict.fromkeys(("Posterize", "AutoContrast", "Equalize", "Invert"), 1),
        **dict.fromkeys(("Color", "Sharpness", "Contrast", "Brightness"), 1),
    },
    "weights": {
        "Rotate": 3,
        "ShearX": 2,
        "ShearY": 2,
        "TranslateX": 1,
        "TranslateY": 1,
        **dict.fromkeys(("Color", "Sharpness", "AutoContrast"), 0.25),
        **dict.fromkeys(("Solarize", "SolarizeAdd", "Contrast", "Brightness"), 0.05),
        **dict.fromkeys(("Equalize", "Posterize", "Invert"), 0.05),
    },
}
_WEIGHTED = ("3aw", "weights")
_FULL_MAGNITUDE, _WIDEST_NORMAL = 10, 100


class _Settings(NamedTuple):
    """Under the names that they have in a configuration string."""

    m: float = _FULL_MAGNITUDE
    n: float = 2
    p: float = 0.5
    mstd: float = 0
    mmax: float = _FULL_MAGNITUDE
    inc: float = 0
    t: str = ""


@dataclass(frozen=True)
class TimmRandAugment(Transform):
    """RandAugment with timm's operations and magnitudes, as DeiT, Swin and ConvNeXt train with.

    Parameters
    ----------
    config : str
        "rand", and then settings apart by dashes: ``m`` the magnitude, of which 10 is the full one; ``n`` the
        number of operations; ``p`` the probability of each; ``mstd`` the deviation of the magnitude, or above
        100 a uniform draw up to it; ``mmax`` its limit; ``inc1`` for operations that all grow stronger with
        the magnitude; ``tweights``, ``t3a`` or ``t3aw`` for another set of operations.
    interpolation : {"random", "nearest", "bilinear", "bicubic"}
        How warps sample. "random" is bilinear or bicubic, each as likely.
    fill : number, sequence or dict, optional
        The colour of what a warp leaves empty, as in `RandomRotation`. By default grey, and 0 for masks.
        timm's `create_transform` uses the data set's mean, which is (124, 116, 104) for ImageNet.

    Examples
    --------
    >>> chain = [T.TimmRandAugment("rand-m9-mstd0.5-inc1", "bicubic", fill=(124, 116, 104))]
    >>> data = fl.from_arrays(image=np.zeros((2, 8, 8, 3), np.uint8))
    >>> next(iter(fl.Loader(data, 2, transform=chain))).image.shape
    (2, 3, 8, 8)
    """

    config: str = "rand-m9-mstd0.5-inc1"
    interpolation: Interpolation = "random"
    fill: FillLike = None
    _settings: _Settings = field(init=False, repr=False, compare=False)
    random = True

    def __post_init__(self) -> None:
        self._settle(_settings=_parsed(self.config))
        if self.interpolation != "random":
            self._settle(interpolation=arguments.warp_filter_name(self.interpolation))
        if self.fill is not None:
            self._settle(fill=arguments.fill_of(self.fill))

    def plan(self, planner: Planner) -> None:
        settings, count = self._settings, int(self._settings.n)
        draws = planner.draw(5 * count).reshape(count, 5, len(planner))
        for operations, (chance, sign, smooth, *noise) in zip(self._choose(planner), draws, strict=True):
            operations = np.where(chance < settings.p, operations, _NAMES.index("Identity"))
            shares = _magnitudes(settings, *noise) / _FULL_MAGNITUDE
            self._operate(planner, operations, shares, np.where(sign < 0.5, -1, 1), smooth < 0.5)

    def _choose(self, planner: Planner) -> Array:
        """(operations, samples) places in _NAMES."""
        weights, count = _SETS[self._settings.t], int(self._settings.n)
        places = np.array([_NAMES.index(name) for name in weights])
        if self._settings.t not in _WEIGHTED:
            return places[offset(planner.draw(count), len(places) - 1)]
        # Taking the earliest of exponential waits draws without replacement.
        waits = -np.log1p(-planner.draw(len(places))) / np.array(list(weights.values()))[:, None]
        return places[waits.argsort(axis=0, kind="stable")[:count]]

    def _operate(
        self, planner: Planner, operations: Array, shares: Array, signs: Array, cubic: Array
    ) -> None:
        """Each sample gets its operation, at `shares` of the full magnitude."""
        increasing = bool(self._settings.inc or self._settings.t)
        amounts = _amounts(planner, shares, signs, increasing)[operations, np.arange(len(planner))]
        grey = 128 if planner.in_levels else 128 / 255
        fill = arguments.fill_of({"image": grey} if self.fill is None else self.fill)
        filters = {"bilinear": ~cubic, "bicubic": cubic}
        if self.interpolation != "random":
            filters = {arguments.warp_filter_name(self.interpolation): np.ones_like(cubic)}
        adds, pales, blurs = (operations == place for place in range(len(OPERATIONS), len(_NAMES)))
        shared = np.where(pales, _NAMES.index("Color"), np.where(adds | blurs, 0, operations))
        perform(planner, shared, amounts, filters, fill)
        levels = np.arange(256)
        with planner.only(adds):
            planner.step("lookup", np.minimum(levels + amounts[:, None] * (levels < 128), 255))
        if "GaussianBlur" in _SETS[self._settings.t]:
            with planner.only(blurs):
                planner.step("pillow blur", amounts[:, None])


def _parsed(config: str) -> _Settings:
    kind, *sections = str(config).split("-")
    if kind != "rand":
        raise ValueError(f"config must begin with 'rand', as 'rand-m9-mstd0.5-inc1' does, not {config!r}")
    values: dict[str, float] = {}
    name = ""
    for section in sections:
        if section.startswith("t"):
            name = one_of("the set of operations", section[1:], list(_SETS)[1:])
        elif match := re.fullmatch(r"(m|n|p|mstd|mmax|inc)(\d+\.?\d*)", section):
            values[match[1]] = float(match[2])
        else:
            raise ValueError(f"config has {section!r}, which is none of {_Settings._fields} with a value")
    settings = _Settings(**values, t=name)
    arguments.probability(settings.p)
    arguments.number("n", settings.n, 0, len(_SETS[name]) if name in _WEIGHTED else math.inf)
    return settings


def _magnitudes(settings: _Settings, first: Array, second: Array) -> Array:
    """From two uniform draws for each sample."""
    if settings.mstd > _WIDEST_NORMAL:
        drawn = settings.m * first
    else:
        drawn = settings.m + settings.mstd * np.sqrt(-2 * np.log1p(-first)) * np.cos(2 * np.pi * second)
    return drawn.clip(0, settings.mmax or _FULL_MAGNITUDE)  # type: ignore[no-any-return]


def _amounts(planner: Planner, shares: Array, signs: Array, increasing: bool) -> Array:
    """(operations, samples): the argument that each of _NAMES would get, as `perform` takes it."""
    factors = np.maximum(1 + signs * (shares * 0.9), 0.1) if increasing else shares * 1.8 + 0.1
    bits, threshold = np.floor(shares * 4), np.minimum(np.floor(shares * 256), 256)
    if increasing:
        bits, threshold = 4 - bits, 256 - threshold
    amounts = {
        **dict.fromkeys(("ShearX", "ShearY"), signs * (shares * 0.3)),
        "TranslateX": -signs * (shares * 0.45) * planner.widths,
        "TranslateY": -signs * (shares * 0.45) * planner.heights,
        "Rotate": signs * (shares * 30),
        **dict.fromkeys(("Brightness", "Color", "Contrast", "Sharpness"), factors),
        "Posterize": bits.clip(0, 8),
        "Solarize": threshold,
        "SolarizeAdd": np.minimum(np.floor(shares * 110), 128),
        "Desaturate": 1 - np.minimum(0.5 + 0.5 * shares, 1),
        "GaussianBlur": np.minimum(0.1 + 1.9 * shares, 2),
    }
    return np.array([amounts.get(name, 0 * shares) for name in _NAMES])
