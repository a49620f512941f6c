"""Resizing, bit for bit as Pillow does it.

Weighing whole rows vectorises perfectly; weighing neighbours in a row does not. So the horizontal pass
transposes a strip of rows, weighs its columns as if they were rows, and transposes back. That also parts
interleaved channels into planes for nothing.
"""

from feedline.native.jit import helper, routine
from feedline.native.spans import Span, address_of, span_at
from feedline.native.vectors import store
from feedline.render.cpu.arithmetic import TAP_LANES, weigh_taps
from feedline.render.cpu.canvas import Image, last_fit, planar, transpose
from feedline.render.cpu.taps import Taps


@helper
def can_resize_in_place(image: Image) -> bool:
    """Whether `resize` may read `image` where it lies. It reads past the end of a narrow row."""
    woven = image.plane == 1 and image.step == image.channels
    return (woven or image.step == 1) and image.width >= TAP_LANES


@helper
def strip_length(width: int, channels: int, new_width: int) -> int:
    return (width * channels + new_width) * TAP_LANES


@routine
def resize(
    image: Image, down: Taps, across: Taps, rows_first: bool, strip: Span, between: Span, into: Span
) -> Image:
    """`image` is the part that the taps read. The result is planar."""
    if rows_first:
        return _resize_columns(_resize_rows(image, down, between), across, strip, into)
    return _resize_rows(_resize_columns(image, across, strip, between), down, into)


@routine
def _resize_rows(image: Image, taps: Taps, into: Span) -> Image:
    """Planes stay planes, and interleaved channels stay interleaved."""
    length = image.width * image.step
    plane = taps.outputs * length if image.step == 1 else 1
    for group in range(image.channels // image.step):
        _weigh(image.data, image.origin + group * image.plane, image.pitch, length, taps, into, group * plane)
    return Image(into, 0, length, image.step, plane, taps.outputs, image.width, image.channels)


@routine
def _resize_columns(image: Image, taps: Taps, strip: Span, into: Span) -> Image:
    result = planar(into, image.height, taps.outputs, image.channels)
    length, rows = image.width * image.step, min(image.height, TAP_LANES)
    resized = span_at(address_of(strip, length * TAP_LANES), taps.outputs * TAP_LANES, strip)
    for block in range(0, image.height, TAP_LANES):
        top = last_fit(block, image.height, TAP_LANES)
        for channel in range(image.channels):
            phase = 0 if image.step == 1 else channel
            if phase == 0:
                start = image.origin + top * image.pitch + channel * image.plane
                transpose(image.data, start, image.pitch, rows, length, strip, 0, TAP_LANES)
            _weigh(strip, phase * TAP_LANES, image.step * TAP_LANES, TAP_LANES, taps, resized, 0)
            place = channel * result.plane + top * result.pitch
            transpose(resized, 0, TAP_LANES, taps.outputs, rows, into, place, result.pitch)
    return result


@routine
def _weigh(source: Span, origin: int, pitch: int, length: int, taps: Taps, target: Span, place: int) -> None:
    # With the usual counts as constants, LLVM unrolls the taps and keeps their weights in registers.
    if taps.count == 2:
        _weigh_rows(source, origin, pitch, length, taps, 2, target, place)
    elif taps.count == 3:
        _weigh_rows(source, origin, pitch, length, taps, 3, target, place)
    elif taps.count == 4:
        _weigh_rows(source, origin, pitch, length, taps, 4, target, place)
    else:
        _weigh_rows(source, origin, pitch, length, taps, taps.count, target, place)


@helper
def _weigh_rows(
    source: Span, origin: int, pitch: int, length: int, taps: Taps, count: int, target: Span, place: int
) -> None:
    last = max(length - TAP_LANES, 0)
    for output in range(taps.outputs):
        start, first, row = (
            origin + taps.firsts[output] * pitch,
            output * taps.stride,
            place + output * length,
        )
        x = 0
        while x < last:
            store(target, row + x, weigh_taps(source, start + x, pitch, taps.weights, first, count))
            x += TAP_LANES
        store(target, row + last, weigh_taps(source, start + last, pitch, taps.weights, first, count))
