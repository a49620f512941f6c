"""Images inside a kernel, and the exact ways of moving them: cropping, padding, flipping, transposing."""

from typing import NamedTuple

from feedline.jit import helper, routine
from feedline.render.cpu.spans import Span
from feedline.render.cpu.vectors import LANES, load, load_every, mirrored, store, transpose_block
from feedline.transforms.plans import CONSTANT, EDGE, REFLECT


class Image(NamedTuple):
    """Pixel (y, x, c) is `data[origin + y * pitch + x * step + c * plane]`."""

    data: Span
    origin: int
    pitch: int
    step: int
    plane: int
    height: int
    width: int
    channels: int


@helper
def planar(data: Span, height: int, width: int, channels: int) -> Image:
    return Image(data, 0, width, 1, height * width, height, width, channels)


@helper
def cropped(image: Image, top: int, left: int, height: int, width: int) -> Image:
    origin = image.origin + top * image.pitch + left * image.step
    return Image(image.data, origin, image.pitch, image.step, image.plane, height, width, image.channels)


@helper
def last_fit(position: int, length: int, lanes: int) -> int:
    """Move a vector back so that it ends inside `length`. Doing some elements twice spares a scalar tail."""
    return max(min(position, length - lanes), 0)


@routine
def gather(
    image: Image,
    window: tuple[int, int, int, int],
    flips: tuple[bool, bool],
    mode: int,
    fill: Span,
    into: Span,
) -> Image:
    """A planar copy of `window` (top, left, height, width), padded where it overhangs, and then flipped."""
    top, left, height, width = window
    flip_rows, flip_columns = flips
    result = planar(into, height, width, image.channels)
    first, stop = min(max(-left, 0), width), max(min(image.width - left, width), 0)
    overhangs = top < 0 or top + height > image.height or stop - first < width
    if overhangs and mode == CONSTANT:
        for channel in range(image.channels):
            value, start = fill[channel], channel * result.plane
            for i in range(result.plane):
                into[start + i] = value
    for y in range(height):
        row = top + y
        if row < 0 or row >= image.height:
            if mode == CONSTANT:
                continue
            row = _folded(row, image.height, mode)
        start = image.origin + row * image.pitch
        place = (height - 1 - y if flip_rows else y) * width
        run_place = place + (width - stop if flip_columns else first)
        _copy_run(image, start + (left + first) * image.step, stop - first, flip_columns, result, run_place)
        if mode != CONSTANT:
            for outside in range(width - max(stop - first, 0)):
                x = outside if outside < first else outside + stop - first
                pixel = start + _folded(left + x, image.width, mode) * image.step
                _copy_pixel(image, pixel, result, place + (width - 1 - x if flip_columns else x))
    return result


@routine
def transpose(
    source: Span, start: int, pitch: int, rows: int, columns: int, target: Span, place: int, target_pitch: int
) -> None:
    if rows < LANES or columns < LANES:
        for y in range(rows):
            for x in range(columns):
                target[place + x * target_pitch + y] = source[start + y * pitch + x]
        return
    for block_y in range(0, rows, LANES):
        y = last_fit(block_y, rows, LANES)
        for block_x in range(0, columns, LANES):
            x = last_fit(block_x, columns, LANES)
            transpose_block(
                source, start + y * pitch + x, pitch, target, place + x * target_pitch + y, target_pitch
            )


@helper
def _folded(position: int, length: int, mode: int) -> int:
    """The position inside 0..length-1 that padding repeats."""
    if mode == EDGE or length == 1:
        return min(max(position, 0), length - 1)
    edge = 0 if mode == REFLECT else 1
    period = 2 * (length - 1 + edge)
    if position < 0:
        position = -position - edge
    if position >= period:
        position %= period
    return position if position < length else period - edge - position


@helper
def _copy_pixel(image: Image, start: int, result: Image, place: int) -> None:
    for channel in range(image.channels):
        result.data[place + channel * result.plane] = image.data[start + channel * image.plane]


@helper
def _copy_run(image: Image, start: int, count: int, mirror: bool, result: Image, place: int) -> None:
    """`count` neighbouring pixels, into the planes of `result`."""
    source, target, plane = image.data, result.data, result.plane
    woven = image.plane == 1 and image.step == image.channels
    if count < LANES or not (woven or image.step == 1):
        for x in range(count):
            _copy_pixel(image, start + x * image.step, result, place + (count - 1 - x if mirror else x))
        return
    for block in range(0, count, LANES):
        x = min(block, count - LANES)
        at = start + x * image.step
        to = place + (count - LANES - x if mirror else x)
        if image.step == 3:
            _put(target, to, load_every(source, at, 3, 0), mirror)
            _put(target, to + plane, load_every(source, at, 3, 1), mirror)
            _put(target, to + 2 * plane, load_every(source, at, 3, 2), mirror)
        elif image.step == 1:
            for channel in range(image.channels):
                _put(target, to + channel * plane, load(source, at + channel * image.plane), mirror)
        elif image.step == 2:
            _put(target, to, load_every(source, at, 2, 0), mirror)
            _put(target, to + plane, load_every(source, at, 2, 1), mirror)
        else:
            _put(target, to, load_every(source, at, 4, 0), mirror)
            _put(target, to + plane, load_every(source, at, 4, 1), mirror)
            _put(target, to + 2 * plane, load_every(source, at, 4, 2), mirror)
            _put(target, to + 3 * plane, load_every(source, at, 4, 3), mirror)


@helper
def _put(target: Span, place: int, vector: object, mirror: bool) -> None:
    store(target, place, mirrored(vector) if mirror else vector)
