"""Pillow's functions and methods that are recorded. Each takes Pillow's arguments, and may decline."""

import functools
import math
import operator
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from feedline.torch.recording.files import decoded_png, jpeg_can_wait
from feedline.torch.recording.images import (
    MODES,
    defer_file,
    deferred,
    is_fair_size,
    pending_record,
    record_of,
)
from feedline.torch.recording.patches import Patch
from feedline.torch.recording.records import Record, Step
from feedline.torch.recording.steps import FILTERS, ORIENTATIONS
from feedline.transforms import plans as p

BLACK = (0, 0, 0)
_WARP_FILTERS = (Image.Resampling.NEAREST, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC)
_COEFFICIENTS = {Image.Transform.AFFINE: 6, Image.Transform.PERSPECTIVE: 8}
_FEWEST_PNG_PIXELS = 4096  # Pillow decodes a smaller file sooner than a kernel is set up.
_LARGEST_COEFFICIENT, _LARGEST_RADIUS = 1 << 14, 256


def _load_jpeg(image: Any) -> Any:
    is_untouched = type(image) is JpegImageFile and len(image.tile) == 1 and not image.decoderconfig
    if not is_untouched or image.mode not in MODES or not is_fair_size(*image.size):
        return NotImplemented
    image.fp.seek(0)
    if not jpeg_can_wait(file := image.fp.read()):
        return NotImplemented
    defer_file(image, Record.of_file(file, image.size, image.mode))
    return image.load()


def _load_png(image: Any) -> Any:
    is_untouched = type(image) is PngImageFile and len(image.tile) == 1 and not image.is_animated
    if not is_untouched or image.mode != "RGB" or not is_fair_size(*image.size):
        return NotImplemented
    if image.width * image.height < _FEWEST_PNG_PIXELS or "transparency" in image.info:
        return NotImplemented
    image.fp.seek(0)
    if (pixels := decoded_png(image.fp.read())) is None:
        return NotImplemented
    image._text, image.png = image.png.im_text, None
    defer_file(image, Record.of_array(pixels))
    return image.load()


def _fromarray(obj: Any, mode: str | None = None) -> Any:
    # A grey image shares the array's memory, and would have to follow later edits.
    if mode not in (None, "RGB") or not is_colour_array(obj):
        return NotImplemented
    return deferred(Record.of_array(obj.copy("K")), {})


def is_colour_array(array: Any) -> bool:
    if type(array) is not np.ndarray or array.dtype != np.uint8 or array.shape[2:] != (3,):
        return False
    return is_fair_size(array.shape[1], array.shape[0])


def _copy(image: Any) -> Any:
    record = pending_record(image)
    return NotImplemented if record is None else deferred(record, image.info)


def _convert(image: Any, mode: str) -> Any:
    if mode not in MODES or (record := pending_record(image)) is None:
        return NotImplemented
    return deferred(record.in_mode(mode), image.info)


class _Box:
    """Takes the place of pixels in Pillow's own code, to learn how this version rounds a box."""

    crop = staticmethod(lambda box: box)


def _crop(image: Any, box: Any) -> Any:
    if (record := pending_record(image)) is None:
        return NotImplemented
    try:
        left, top, right, bottom = map(operator.index, box)
    except TypeError:
        left, top, right, bottom = image._crop(_Box, box)
    record = cropped(record, top, left, bottom - top, right - left)
    return NotImplemented if record is None else deferred(record, image.info)


def cropped(record: Record, top: int, left: int, height: int, width: int) -> Record | None:
    """Where the rectangle overhangs, it is black."""
    across, down = record.size
    if height <= 0 or width <= 0:
        return None
    if top < 0 or left < 0 or top + height > down or left + width > across:
        sides = max(-left, 0), max(-top, 0), max(left + width - across, 0), max(top + height - down, 0)
        larger = padded(record, sides, "constant", BLACK)
        return larger and cropped(larger, top + sides[1], left + sides[0], height, width)
    return record.then(("crop", None, (top, left, height, width)), (width, height))


def padded(record: Record, sides: tuple[int, ...], mode: str, fill: tuple[int, ...]) -> Record | None:
    left, top, right, bottom = sides
    size = record.size[0] + left + right, record.size[1] + top + bottom
    if min(sides) < 0 or not is_fair_size(*size):
        return None
    return record.then(("pad", (mode, fill), sides), size)


def four_sides(border: Any) -> tuple[int, ...]:
    """Left, top, right and bottom, from one number, two or four."""
    if type(border) is int:
        return (border,) * 4
    left, top, right, bottom = map(operator.index, border * 2 if len(border) == 2 else border)
    return left, top, right, bottom


def _expand(image: Any, border: Any = 0, fill: Any = 0) -> Any:
    if fill is None or not isinstance(border, int | tuple) or (record := record_of(image)) is None:
        return NotImplemented
    record = padded(record, four_sides(border), "constant", _colour(record.mode, fill))
    return NotImplemented if record is None else deferred(record, image.info)


@functools.lru_cache(256)
def _colour(mode: str, fill: Any) -> Any:
    """Three levels, from any of the ways in which Pillow takes a colour."""
    level = Image.new(mode, (1, 1), fill).getpixel((0, 0))
    return (level,) * 3 if mode == "L" else level


def _transpose(image: Any, method: Any) -> Any:
    orientation = ORIENTATIONS[method]
    if (record := pending_record(image)) is None:
        return NotImplemented
    size = record.size[::-1] if orientation & p.TRANSPOSE else record.size
    return deferred(record.then(("flip", None, (orientation,)), size), image.info)


def _resize(image: Any, size: Any, resample: Any = None, box: Any = None, reducing_gap: Any = None) -> Any:
    width, height = map(operator.index, size)
    resample = Image.Resampling.BICUBIC if resample is None else resample
    if box is not None or reducing_gap is not None or resample not in FILTERS:
        return NotImplemented
    is_quick = resample == Image.Resampling.NEAREST or (width, height) == image.size
    if (
        not is_fair_size(width, height)
        or (record := (pending_record if is_quick else record_of)(image)) is None
    ):
        return NotImplemented
    return deferred(record.then(("resize", resample, (height, width)), (width, height)), image.info)


def _transform(
    image: Any, size: Any, method: Any, data: Any, resample: Any = 0, fill: int = 1, fillcolor: Any = None
) -> Any:
    width, height = map(operator.index, size)
    matrix = tuple(map(float, data[: _COEFFICIENTS[method]]))
    is_tame = len(matrix) == _COEFFICIENTS[method] and all(
        abs(entry) < _LARGEST_COEFFICIENT for entry in matrix
    )
    if not is_tame or resample not in _WARP_FILTERS or not is_fair_size(width, height):
        return NotImplemented
    if (record := (record_of if resample else pending_record)(image)) is None:
        return NotImplemented
    colour = BLACK if fillcolor is None else _colour(record.mode, fillcolor)
    across, down = record.size
    step = ("warp", (method, resample, colour), (down, across, *matrix))
    if (width, height) == record.size:
        return deferred(record.then(step), image.info)
    # A warp keeps the size, so it gets a canvas that holds both its source and its result.
    canvas = padded(record, (0, 0, max(width - across, 0), max(height - down, 0)), "constant", BLACK)
    record = canvas and cropped(canvas.then(step), 0, 0, height, width)
    return NotImplemented if record is None else deferred(record, image.info)


def _filter(image: Any, filter: Any) -> Any:
    if type(filter) is not ImageFilter.GaussianBlur or not isinstance(filter.radius, int | float):
        return NotImplemented
    if not 0 < filter.radius < _LARGEST_RADIUS:
        return NotImplemented
    return _with_step(image, ("blur", None, (filter.radius,)))


def _point(image: Any, lut: Any) -> Any:
    if isinstance(lut, Image.ImagePointHandler) or (record := pending_record(image)) is None:
        return NotImplemented
    levels = [lut(level) for level in range(256)] * len(record.mode) if callable(lut) else list(lut)
    try:
        table = np.frombuffer(bytes(levels), np.uint8)
    except (TypeError, ValueError):
        table = np.clip([round(level) for level in levels], 0, 255)
    if len(table) != 256 * len(record.mode):
        return NotImplemented
    return deferred(record.then(("lookup", None, np.resize(table, 768))), image.info)


def _autocontrast(image: Any, cutoff: float = 0) -> Any:
    return NotImplemented if cutoff else _with_step(image, ("autocontrast", None, (0,)))


def _equalize(image: Any) -> Any:
    return _with_step(image, ("equalize", None, (0,)))


def _with_step(image: Any, step: Step) -> Any:
    record = record_of(image)
    return NotImplemented if record is None else deferred(record.then(step), image.info)


def _enhancer(step: Step, keeps_info: bool) -> Any:
    """An enhancer blends its image with a degenerate one, which is that same step with a factor of 0."""

    def initialise(enhancer: Any, image: Any) -> Any:
        if (record := record_of(image)) is None:
            return NotImplemented
        enhancer.image = image
        enhancer.degenerate = deferred(record.then(step), image.info if keeps_info else {})
        return None

    return initialise


_DEGENERATE: dict[Any, Step] = {
    ImageEnhance.Brightness: ("jitter", None, (p.BRIGHTNESS, 0.0)),
    ImageEnhance.Contrast: ("jitter", None, (p.CONTRAST, 0.0)),
    ImageEnhance.Color: ("jitter", None, (p.SATURATION, 0.0)),
    ImageEnhance.Sharpness: ("sharpen", None, (0.0,)),
}


def _blend(im1: Any, im2: Any, alpha: float) -> Any:
    degenerate = pending_record(im1)
    if degenerate is None or not 0 <= alpha < math.inf:
        return NotImplemented
    *before, last = degenerate.steps
    if not any(last is step for step in _DEGENERATE.values()) or (record := record_of(im2)) is None:
        return NotImplemented
    is_same = len(before) == len(record.steps) and all(map(operator.is_, before, record.steps))
    if not is_same or record.mode != degenerate.mode or not _same_pixels(record, degenerate):
        return NotImplemented
    factor = float(np.float32(alpha))  # Pillow blends in single precision.
    return deferred(record.then((last[0], None, (*last[2][:-1], factor))), im1.info)


def _same_pixels(one: Record, other: Record) -> bool:
    """A real image is copied for each record, and may have been edited between the two."""
    arrays = one.original.array, other.original.array
    return one.original is other.original or (arrays[0] is not None and np.array_equal(*arrays))  # type: ignore[arg-type]


PATCHES = [
    Patch(JpegImageFile, "load", _load_jpeg),
    Patch(PngImageFile, "load", _load_png),
    Patch(Image, "fromarray", _fromarray),
    Patch(Image, "blend", _blend),
    Patch(Image.Image, "copy", _copy),
    Patch(Image.Image, "convert", _convert),
    Patch(Image.Image, "crop", _crop),
    Patch(Image.Image, "transpose", _transpose),
    Patch(Image.Image, "resize", _resize),
    Patch(Image.Image, "transform", _transform),
    Patch(Image.Image, "filter", _filter),
    Patch(Image.Image, "point", _point),
    Patch(ImageOps, "expand", _expand),
    Patch(ImageOps, "autocontrast", _autocontrast),
    Patch(ImageOps, "equalize", _equalize),
    *(
        Patch(kind, "__init__", _enhancer(step, kind in (ImageEnhance.Color, ImageEnhance.Sharpness)))
        for kind, step in _DEGENERATE.items()
    ),
]
