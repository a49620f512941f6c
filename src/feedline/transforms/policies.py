"""Augmentation policies: tables that give each image an operation, and a magnitude for it."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from feedline.aliases import Array
from feedline.errors import one_of, whole_number
from feedline.transforms import arguments, matrices
from feedline.transforms.forms import FillLike, Interpolation
from feedline.transforms.geometry import offset
from feedline.transforms.learned import OPERATIONS, sub_policies
from feedline.transforms.planner import BYTES, Planner
from feedline.transforms.plans import BRIGHTNESS, CONTRAST, SATURATION
from feedline.transforms.tone import adjust
from feedline.transforms.warps import Warping

# Places in OPERATIONS. Those from _SHEAR_X to _SHARPEN go either way.
_IDENTITY, _SHEAR_X, _SHEAR_Y, _MOVE_X, _MOVE_Y, _ROTATE, _BRIGHTEN, _COLOUR, _CONTRAST, _SHARPEN = range(10)
_POSTERIZE, _SOLARIZE, _AUTOCONTRAST, _EQUALIZE, _INVERT = range(10, len(OPERATIONS))
_JITTERS = np.zeros(len(OPERATIONS))
_JITTERS[[_BRIGHTEN, _COLOUR, _CONTRAST]] = BRIGHTNESS, SATURATION, CONTRAST


class AutoAugmentPolicy(enum.StrEnum):
    """The data sets that `AutoAugment` has a policy for.

    Examples
    --------
    >>> T.AutoAugment(T.AutoAugmentPolicy.SVHN).policy
    'svhn'
    """

    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


class _Policy(Warping):
    # The strongest magnitude of each kind.
    _shear, _degrees, _enhancement, _bits_lost = 0.3, 30.0, 0.9, 4

    def _farthest_move(self, side: Array) -> Any:
        return 150 / 331 * side

    def _operate(self, planner: Planner, operations: Array, bins: Array, count: int, signs: Array) -> None:
        """Each sample gets its operation, at the magnitude `bins` of 0..count-1. `signs` are draws."""
        heights, widths = planner.heights, planner.widths
        strongest = np.full(len(OPERATIONS), self._enhancement)
        strongest[[_SHEAR_X, _SHEAR_Y, _ROTATE]] = self._shear, self._shear, self._degrees
        farthest = self._farthest_move(np.where(operations == _MOVE_X, widths, heights))
        moves = (operations == _MOVE_X) | (operations == _MOVE_Y)
        magnitudes = _evenly(np.where(moves, farthest, strongest[operations]), bins, count)
        magnitudes = np.where(signs < 0.5, -magnitudes, magnitudes)
        bits = 8 - np.rint(bins.astype(np.float32) / np.float32((count - 1) / self._bits_lost))
        thresholds = 255 * (count - 1 - bins) / (count - 1)
        amounts = np.select(
            [moves, operations <= _ROTATE, operations <= _SHARPEN, operations == _POSTERIZE],
            [np.trunc(magnitudes), magnitudes, 1 + magnitudes, bits],
            thresholds,
        )
        filters = {str(self.interpolation): np.ones(len(planner), bool)}
        perform(planner, operations, amounts, filters, arguments.fill_of(self.fill))


def perform(
    planner: Planner, operations: Array, amounts: Array, filters: Mapping[str, Array], fill: arguments.Fill
) -> None:
    """Give each sample one of OPERATIONS, by its place there.

    `amounts` are their arguments: slopes, pixels, degrees, factors, bits kept or levels in 0..255. `filters` says
    which samples are warped with each.
    """
    shear_x, shear_y, across, down, degrees = amounts * (operations == np.c_[_SHEAR_X : _ROTATE + 1])
    a, b, d, e = matrices.turning(degrees)
    half = (operations == _ROTATE) / 2  # Shears keep the top left corner still.
    centre = planner.widths * half, planner.heights * half
    matrix = matrices.about((a, b + shear_x, d + shear_y, e), centre, (across, down))
    for name, chosen in filters.items():
        with planner.only(chosen & (operations >= _SHEAR_X) & (operations <= _ROTATE)):
            planner.warp(matrix, name, fill)

    with planner.only(_JITTERS[operations] > 0):
        planner.step("jitter", np.stack([_JITTERS[operations], amounts], axis=1))
    with planner.only(operations == _SHARPEN):
        adjust(planner, "sharpness", amounts)
    with planner.only(operations == _POSTERIZE):
        adjust(planner, "posterize", amounts)
    with planner.only((operations == _SOLARIZE) | (operations == _INVERT)):
        thresholds = amounts if planner.dtype == BYTES else amounts / 255
        adjust(planner, "solarize", np.where(operations == _INVERT, -np.inf, thresholds))
    with planner.only(operations == _AUTOCONTRAST):
        adjust(planner, "autocontrast")
    with planner.only(operations == _EQUALIZE):
        adjust(planner, "equalize")


@dataclass(frozen=True)
class RandAugment(_Policy):
    """Apply a few of 14 operations, all at one magnitude (Cubuk et al., 2020), as torchvision does.

    `TimmRandAugment` has timm's settings.

    Parameters
    ----------
    num_ops : int
        How many operations each image gets.
    magnitude : int
        Their strength, below `num_magnitude_bins`.
    num_magnitude_bins : int
        The number of magnitudes, from none to the strongest.
    interpolation : {"nearest", "bilinear", "bicubic"} or InterpolationMode
        How pixels are sampled. Masks always take the nearest.
    fill : number, sequence or dict, optional
        What a warp leaves empty, as in `RandomRotation`. By default, 0.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 8, 8, 3), np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.RandAugment(2, 9))
    >>> next(iter(loader)).image.shape
    (1, 3, 8, 8)
    """

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Interpolation = "nearest"
    fill: FillLike = None

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("num_ops", self.num_ops)
        bins = whole_number("num_magnitude_bins", self.num_magnitude_bins, 2)
        arguments.number("magnitude", whole_number("magnitude", self.magnitude), 0, bins - 1)

    def plan(self, planner: Planner) -> None:
        bins = np.full(len(planner), self.magnitude)
        for choices, signs in planner.draw(2 * self.num_ops).reshape(self.num_ops, 2, len(planner)):
            self._operate(planner, offset(choices, _EQUALIZE), bins, self.num_magnitude_bins, signs)


@dataclass(frozen=True)
class TrivialAugmentWide(_Policy):
    """Apply one of 14 operations at a random magnitude (Müller and Hutter, 2021).

    Parameters
    ----------
    num_magnitude_bins : int
        The number of magnitudes, from none to the strongest.
    interpolation : {"nearest", "bilinear", "bicubic"} or InterpolationMode
        How pixels are sampled. Masks always take the nearest.
    fill : number, sequence or dict, optional
        What a warp leaves empty, as in `RandomRotation`. By default, 0.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 8, 8, 3), np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.TrivialAugmentWide())
    >>> next(iter(loader)).image.shape
    (1, 3, 8, 8)
    """

    num_magnitude_bins: int = 31
    interpolation: Interpolation = "nearest"
    fill: FillLike = None
    _shear, _degrees, _enhancement, _bits_lost = 0.99, 135.0, 0.99, 6

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("num_magnitude_bins", self.num_magnitude_bins, 2)

    def plan(self, planner: Planner) -> None:
        choices, strengths, signs = planner.draw(3)
        count = self.num_magnitude_bins
        self._operate(planner, offset(choices, _EQUALIZE), offset(strengths, count - 1), count, signs)

    def _farthest_move(self, side: Array) -> Any:
        return 32


@dataclass(frozen=True)
class AutoAugment(_Policy):
    """Apply one of the 25 pairs of operations that were learned for a data set (Cubuk et al., 2019).

    Parameters
    ----------
    policy : {"imagenet", "cifar10", "svhn"} or AutoAugmentPolicy
        The data set.
    interpolation : {"nearest", "bilinear", "bicubic"} or InterpolationMode
        How pixels are sampled. Masks always take the nearest.
    fill : number, sequence or dict, optional
        What a warp leaves empty, as in `RandomRotation`. By default, 0.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 8, 8, 3), np.uint8))
    >>> loader = fl.Loader(data, 1, transform=T.AutoAugment("cifar10"))
    >>> next(iter(loader)).image.shape
    (1, 3, 8, 8)
    """

    policy: Literal["imagenet", "cifar10", "svhn"] | AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET
    interpolation: Interpolation = "nearest"
    fill: FillLike = None

    def __post_init__(self) -> None:
        super().__post_init__()
        names = [policy.value for policy in AutoAugmentPolicy]
        self._settle(policy=one_of("policy", getattr(self.policy, "value", self.policy), names))

    def plan(self, planner: Planner) -> None:
        table, draws = sub_policies(self.policy), planner.draw(5)
        pairs = table[offset(draws[0], len(table) - 1)]
        for turn, (chances, signs) in enumerate(draws[1:].reshape(2, 2, -1)):
            operations, tenths, bins = pairs[:, turn].T
            self._operate(planner, np.where(chances * 10 < tenths, operations, _IDENTITY), bins, 10, signs)


def _evenly(ends: Array, bins: Array, count: int) -> Array:
    """Entry `bins` of `count` from 0 to `ends`, rounded as by torch.linspace, which decides whole pixels."""
    ends = ends.astype(np.float32)
    step = (ends / np.float32(count - 1)).astype(np.float64)
    exact = np.where(bins < count // 2, step * bins, ends - step * (count - 1 - bins))
    return exact.astype(np.float32).astype(np.float64)
