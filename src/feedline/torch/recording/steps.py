"""The kinds of recorded step: how each is planned for many images, and how Pillow does it for one."""

import enum
import functools
import io
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps, JpegImagePlugin

from feedline.aliases import Array
from feedline.torch.recording.records import Record
from feedline.transforms import plans as p
from feedline.transforms.arguments import fill_of
from feedline.transforms.planner import Planner

ORIENTATIONS = {
    Image.Transpose.FLIP_LEFT_RIGHT: p.FLIP_COLUMNS,
    Image.Transpose.FLIP_TOP_BOTTOM: p.FLIP_ROWS,
    Image.Transpose.ROTATE_90: p.FLIP_COLUMNS | p.TRANSPOSE,
    Image.Transpose.ROTATE_180: p.FLIP_COLUMNS | p.FLIP_ROWS,
    Image.Transpose.ROTATE_270: p.FLIP_ROWS | p.TRANSPOSE,
    Image.Transpose.TRANSPOSE: p.TRANSPOSE,
    Image.Transpose.TRANSVERSE: p.FLIP_COLUMNS | p.FLIP_ROWS | p.TRANSPOSE,
}
FILTERS = {member: member.name.lower() for member in Image.Resampling if member.name.lower() in p.FILTERS}
"""Those of Pillow's filters that have a kernel, with their names in plans."""

_fill = functools.lru_cache(64)(fill_of)
_TRANSPOSITIONS = {bits: method for method, bits in ORIENTATIONS.items()}
_ENHANCERS: dict[int, Any] = {
    p.BRIGHTNESS: ImageEnhance.Brightness,
    p.CONTRAST: ImageEnhance.Contrast,
    p.SATURATION: ImageEnhance.Color,
}


class Role(enum.Enum):
    """What a step does to a plan's passes, which decides what can be planned together."""

    FOLDS = enum.auto()
    """It joins any stage, and costs nothing for the images that skip it."""
    SHAPES = enum.auto()
    """It may need a stage of its own, which copies every image of the plan."""
    IN_PLACE = enum.auto()


class StepKind(NamedTuple):
    role: Role
    plan: Callable[[Planner, Any, Array], None]
    """Takes the step's setting, and its numbers as (images, any)."""
    replay: Callable[..., Image.Image]
    """Takes an image, the step's setting, and each of its numbers."""


def replayed(record: Record) -> Image.Image:
    """The record's image, made by Pillow alone. For one small image, that is quicker than planning."""
    original = record.original
    image: Image.Image
    if original.array is not None:
        image = image_of(original.array)
    else:
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(original.file or b""))
        image.load()
    if record.channels > len(image.mode):
        image = image.convert("RGB")
    for name, setting, numbers in record.steps:
        image = STEP_KINDS[name].replay(image, setting, *numbers)
    return image if image.mode == record.mode else image.convert(record.mode)


def image_of(array: Array) -> Image.Image:
    """A copy of (H, W, 1 or 3) bytes."""
    return Image.fromarray(array) if array.shape[2] == 3 else Image.fromarray(array[..., 0]).copy()


def _whole(numbers: Array) -> Array:
    """One row for each of a step's numbers."""
    return numbers.T.astype(np.int64)


def _plan_crop(planner: Planner, _: None, numbers: Array) -> None:
    planner.crop(*_whole(numbers))


def _crop(image: Image.Image, _: None, top: int, left: int, height: int, width: int) -> Image.Image:
    return image.crop((left, top, left + width, top + height))


def _plan_orient(planner: Planner, _: None, numbers: Array) -> None:
    planner.orient(_whole(numbers)[0])


def _orient(image: Image.Image, _: None, orientation: int) -> Image.Image:
    return image.transpose(_TRANSPOSITIONS[orientation])


def _plan_resize(planner: Planner, resample: Image.Resampling, numbers: Array) -> None:
    heights, widths = _whole(numbers)
    planner.resize(heights, widths, p.FILTERS.index(FILTERS[resample]))


def _resize(image: Image.Image, resample: Image.Resampling, height: int, width: int) -> Image.Image:
    return image.resize((width, height), resample)


def _plan_pad(planner: Planner, setting: tuple[str, tuple[int, ...]], numbers: Array) -> None:
    mode, fill = setting
    left, top, right, bottom = _whole(numbers)
    planner.pad(left, top, right, bottom, p.PADDING_MODES.index(mode), _fill(fill[: planner.channels]))


def _pad(image: Image.Image, setting: tuple[Any, tuple[int, ...]], *sides: int) -> Image.Image:
    mode, fill = setting
    left, top, right, bottom = sides
    if mode == "constant":
        return ImageOps.expand(image, (left, top, right, bottom), fill[: len(image.mode)])
    return image_of(np.pad(np.atleast_3d(np.asarray(image)), ((top, bottom), (left, right), (0, 0)), mode))


WarpSetting = tuple[Image.Transform, Image.Resampling, tuple[int, ...]]


def _plan_warp(planner: Planner, setting: WarpSetting, numbers: Array) -> None:
    """The numbers are the size of the top left part that is the source, and then Pillow's coefficients."""
    _, resample, fill = setting
    heights, widths, *matrix = numbers.T
    planner.warp(tuple(matrix), FILTERS[resample], _fill(fill[: planner.channels]), (heights, widths))


def _warp(image: Image.Image, setting: WarpSetting, height: int, width: int, *matrix: float) -> Image.Image:
    method, resample, fill = setting
    source = image.crop((0, 0, width, height))
    return source.transform(image.size, method, matrix, resample, fillcolor=fill[: len(image.mode)])


def _jitter(image: Image.Image, _: None, operation: int, factor: float) -> Image.Image:
    if operation != p.HUE:
        return _ENHANCERS[operation](image).enhance(factor)
    hue, saturation, value = image.convert("HSV").split()
    turned = hue.point(np.roll(np.arange(256), -int(factor * 255)).tolist())
    return Image.merge("HSV", (turned, saturation, value)).convert(image.mode)


def _blur(image: Image.Image, _: None, radius: float) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(radius))


def _in_place(kernel: str, replay: Callable[..., Image.Image]) -> StepKind:
    return StepKind(Role.IN_PLACE, lambda planner, _, numbers: planner.step(kernel, numbers), replay)


STEP_KINDS = {
    "crop": StepKind(Role.FOLDS, _plan_crop, _crop),
    "flip": StepKind(Role.FOLDS, _plan_orient, _orient),
    "resize": StepKind(Role.SHAPES, _plan_resize, _resize),
    "pad": StepKind(Role.SHAPES, _plan_pad, _pad),
    "warp": StepKind(Role.IN_PLACE, _plan_warp, _warp),
    "jitter": _in_place("jitter", _jitter),
    "grey": _in_place("grey", lambda image, _: image.convert("L").convert("RGB")),
    "sharpen": _in_place("sharpness", lambda image, _, by: ImageEnhance.Sharpness(image).enhance(by)),
    "autocontrast": _in_place("autocontrast", lambda image, _, __: ImageOps.autocontrast(image)),
    "equalize": _in_place("equalize", lambda image, _, __: ImageOps.equalize(image)),
    "lookup": _in_place("lookup", lambda image, _, *table: image.point(table[: 256 * len(image.mode)])),
    "blur": _in_place("pillow blur", _blur),
}
