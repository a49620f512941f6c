"""Transforms that draw or judge by the boxes, and the other augmentations of the SSD detector."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from feedline.aliases import Array
from feedline.errors import whole_number
from feedline.native.jit import helper, kernel
from feedline.order.streams import uniform
from feedline.transforms import arguments
from feedline.transforms.base import Transform
from feedline.transforms.forms import FillLike
from feedline.transforms.geometry import between
from feedline.transforms.planner import Planner
from feedline.transforms.plans import BRIGHTNESS, CONSTANT, CONTRAST, HUE, SATURATION, SKIP

# torchvision goes on for ever where no option can be met.
_MOST_OPTIONS_TRIED = 100
_IOU_OPTIONS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
_CONTRAST_FIRST = np.array([BRIGHTNESS, CONTRAST, SATURATION, HUE])
_CONTRAST_LAST = [0, 2, 3, 1]


@dataclass(frozen=True)
class RandomIoUCrop(Transform):
    """Crop so that some box keeps a drawn overlap with the crop, as SSD does (Liu et al., 2016).

    Boxes whose centres fall outside the crop are dropped. An image with no boxes is left whole.

    Parameters
    ----------
    min_scale, max_scale : float
        The range of the crop's sides, as shares of the image's.
    min_aspect_ratio, max_aspect_ratio : float
        The range of the crop's width over its height.
    sampler_options : sequence of float, optional
        The least intersections over union to draw from; 1 or more leaves the image whole. By default 0, 0.1,
        0.3, 0.5, 0.7, 0.9 and 1.
    trials : int
        How many crops are tried before another option is drawn.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 32, 32, 3), np.uint8), boxes=fl.Boxes([[[8, 8, 24, 24]]]))
    >>> next(iter(fl.Loader(data, 1, transform=[T.RandomIoUCrop(), T.Resize((16, 16))]))).boxes.shape
    (1, 1, 4)
    """

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Sequence[float] | None = None
    trials: int = 40
    random = reads_boxes = True

    def __post_init__(self) -> None:
        arguments.interval("min_scale and max_scale", (self.min_scale, self.max_scale), 0, 1)
        arguments.interval(
            "min_aspect_ratio and max_aspect_ratio", (self.min_aspect_ratio, self.max_aspect_ratio), 0
        )
        options = _IOU_OPTIONS if self.sampler_options is None else self.sampler_options
        self._settle(sampler_options=arguments.finite("sampler_options", options))
        whole_number("trials", self.trials, 1)

    def plan(self, planner: Planner) -> None:
        boxes, owners, kept = planner.objects()
        starts = owners[kept].searchsorted(np.arange(len(planner) + 1))
        crops = np.zeros((len(planner), 4), np.int64)
        crops[:, 2], crops[:, 3] = planner.widths, planner.heights
        cropped = np.zeros(len(planner), bool)
        ranges = np.array(
            [self.min_scale, self.max_scale, self.min_aspect_ratio, self.max_aspect_ratio], float
        )
        options = np.array(self.sampler_options)
        _find_crops(planner.seeds(), boxes[kept], starts, options, self.trials, ranges, crops, cropped)

        def centre_is_inside(boxes: Array, owners: Array) -> Array:
            centres = (boxes[:, :2] + boxes[:, 2:]) / 2
            return ((crops[owners, :2] < centres) & (centres < crops[owners, 2:])).all(axis=1)

        left, top, right, bottom = crops.T
        with planner.only(cropped):
            planner.keep_boxes(centre_is_inside)
            planner.crop(top, left, bottom - top, right - left)


@dataclass(frozen=True)
class RandomZoomOut(Transform):
    """Put the image at a random place on a larger canvas, as SSD does to learn small objects.

    Parameters
    ----------
    fill : number, sequence or dict
        The canvas's colour, as for `Pad`.
    side_range : (float, float)
        The range of the canvas's sides, in multiples of the image's.
    p : float
        The probability of doing so.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 8, 8, 3), np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=T.RandomZoomOut(side_range=(2, 2), p=1)))).image.shape
    (1, 3, 16, 16)
    """

    fill: FillLike = 0
    side_range: tuple[float, float] = (1.0, 4.0)
    p: float = 0.5
    random = True

    def __post_init__(self) -> None:
        self._settle(fill=arguments.fill_of(self.fill), p=arguments.probability(self.p))
        self._settle(side_range=arguments.interval("side_range", self.side_range, 1))

    def plan(self, planner: Planner) -> None:
        chance, side, across, down = planner.draw(4)
        factor = between(side, *self.side_range)
        wider, taller = (
            (size * factor).astype(np.int64) - size for size in (planner.widths, planner.heights)
        )
        left, top = (wider * across).astype(np.int64), (taller * down).astype(np.int64)
        with planner.only(chance < self.p):
            planner.pad(left, top, wider - left, taller - top, CONSTANT, arguments.fill_of(self.fill))


@dataclass(frozen=True)
class RandomPhotometricDistort(Transform):
    """Change brightness, contrast, saturation, hue and the order of the channels, each by chance, as SSD does.

    Parameters
    ----------
    brightness, contrast, saturation : (float, float)
        The ranges of their factors. Contrast comes second or last, each as likely.
    hue : (float, float)
        The range of the shift, within -0.5..0.5.
    p : float
        The probability of each of the five changes.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.zeros((1, 8, 8, 3), np.uint8))
    >>> next(iter(fl.Loader(data, 1, transform=T.RandomPhotometricDistort()))).image.shape
    (1, 3, 8, 8)
    """

    brightness: tuple[float, float] = (0.875, 1.125)
    contrast: tuple[float, float] = (0.5, 1.5)
    saturation: tuple[float, float] = (0.5, 1.5)
    hue: tuple[float, float] = (-0.05, 0.05)
    p: float = 0.5
    random = True

    def __post_init__(self) -> None:
        for name in ("brightness", "contrast", "saturation"):
            self._settle(**{name: arguments.interval(name, getattr(self, name), 0, math.inf)})
        self._settle(hue=arguments.interval("hue", self.hue, -0.5, 0.5), p=arguments.probability(self.p))

    def plan(self, planner: Planner) -> None:
        draws = planner.draw(13).T
        low, high = np.array([self.brightness, self.contrast, self.saturation, self.hue]).T
        operations = np.where(draws[:, :4] < self.p, _CONTRAST_FIRST, SKIP)
        factors = between(draws[:, 4:8], low, high).astype(np.float32)
        order = np.where(draws[:, 8:9] < 0.5, np.arange(4), _CONTRAST_LAST)
        planner.expect_unit_range()
        planner.step(
            "jitter", np.hstack([np.take_along_axis(each, order, 1) for each in (operations, factors)])
        )
        if planner.channels >= 3:
            with planner.only(draws[:, 9] < self.p):
                planner.step("permute", draws[:, 10:].argsort(axis=1, kind="stable"))


@dataclass(frozen=True)
class SanitizeBoundingBoxes(Transform):
    """Drop the boxes that are small at this point of the chain, with all that belongs to them.

    Empty boxes are dropped without it.

    Parameters
    ----------
    min_size : float
        The least width and height, in pixels.
    min_area : float
        The least area.

    Examples
    --------
    >>> boxes = fl.Boxes([[[0, 0, 8, 8], [0, 0, 1, 8]]])
    >>> data = fl.from_arrays(image=np.zeros((1, 8, 8, 3), np.uint8), boxes=boxes)
    >>> next(iter(fl.Loader(data, 1, transform=T.SanitizeBoundingBoxes(2)))).boxes.shape
    (1, 1, 4)
    """

    min_size: float = 1.0
    min_area: float = 1.0

    def __post_init__(self) -> None:
        arguments.number("min_size", self.min_size, 0)
        arguments.number("min_area", self.min_area, 0)

    def plan(self, planner: Planner) -> None:
        def is_large(boxes: Array, owners: Array) -> Array:
            sides = boxes[:, 2:] - boxes[:, :2]
            return (sides >= self.min_size).all(axis=1) & (sides.prod(axis=1) >= self.min_area)

        planner.keep_boxes(is_large)


@kernel
def _find_crops(
    seeds: Array,
    boxes: Array,
    starts: Array,
    options: Array,
    trials: int,
    ranges: Array,
    crops: Array,
    found: Array,
) -> None:
    """`crops` holds each whole image as (left, top, right, bottom), and gets the crop where one is `found`."""
    for sample in range(len(seeds)):
        own, seed = boxes[starts[sample] : starts[sample + 1]], seeds[sample]
        width, height = crops[sample, 2], crops[sample, 3]
        for attempt in range(_MOST_OPTIONS_TRIED * trials if len(own) else 0):
            least = options[int(uniform(seed, 5 * (attempt - attempt % trials)) * len(options))]
            if least >= 1:
                break
            across = int(width * (ranges[0] + (ranges[1] - ranges[0]) * uniform(seed, 5 * attempt + 1)))
            down = int(height * (ranges[0] + (ranges[1] - ranges[0]) * uniform(seed, 5 * attempt + 2)))
            if across == 0 or down == 0 or not ranges[2] <= across / down <= ranges[3]:
                continue
            left = int((width - across) * uniform(seed, 5 * attempt + 3))
            top = int((height - down) * uniform(seed, 5 * attempt + 4))
            if _best_overlap(own, left, top, left + across, top + down) >= least:
                crops[sample, 0], crops[sample, 1] = left, top
                crops[sample, 2], crops[sample, 3] = left + across, top + down
                found[sample] = True
                break


@helper
def _best_overlap(boxes: Array, left: int, top: int, right: int, bottom: int) -> float:
    """The largest intersection over union among the boxes whose centres lie inside; -inf if none does."""
    best = -np.inf
    for box in range(len(boxes)):
        x0, y0, x1, y1 = boxes[box, 0], boxes[box, 1], boxes[box, 2], boxes[box, 3]
        if left < (x0 + x1) / 2 < right and top < (y0 + y1) / 2 < bottom:
            shared = (min(x1, right) - max(x0, left)) * (min(y1, bottom) - max(y0, top))
            best = max(best, shared / ((x1 - x0) * (y1 - y0) + (right - left) * (bottom - top) - shared))
    return best
