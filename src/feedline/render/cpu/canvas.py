"""Images inside a kernel, and the exact ways of moving them: cropping, padding, flipping, transposing."""

from typing import NamedTuple

from feedline.native.jit import helper, routine
from feedline.native.spans import Span, address_of, holds_bytes
from feedline.native.vectors import LANES, load, load_every, mirrored, prefetch, store, transpose_blocks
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
    above, below = min(max(-top, 0), height), max(min(image.height - top, height), 0)
    inside = cropped(image, top + above, left + first, below - above, stop - first)
    # The result as it is before the flips.
    down, across = -width if flip_rows else width, -1 if flip_columns else 1
    corner = (height - 1) * width * flip_rows + (width - 1) * flip_columns
    unflipped = Image(into, corner, down, across, result.plane, height, width, image.channels)
    _copy(inside, cropped(unflipped, above, first, inside.height, inside.width))
    if overhangs and mode != CONSTANT:
        for y in range(height):
            row = _folded(top + y, image.height, mode)
            if not above <= y < below:
                line = cropped(image, row, left + first, 1, inside.width)
                _copy(line, cropped(unflipped, y, first, 1, inside.width))
            for outside in range(width - max(stop - first, 0)):
                x = outside if outside < first else outside + stop - first
                _copy_pixel(image, row, _folded(left + x, image.width, mode), unflipped, y, x)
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
    height = 2 * LANES if rows >= 2 * LANES and holds_bytes(source) else LANES
    for block_y in range(0, rows, height):
        y = last_fit(block_y, rows, height)
        for block_x in range(0, columns, LANES):
            x = last_fit(block_x, columns, LANES)
            at, to = start + y * pitch + x, place + x * target_pitch + y
            # Rows come in side by side, which the processor does not foresee. Those below are fetched meanwhile.
            for row in range(height + (block_x & 48) // 2, height + (block_x & 48) // 2 + 8):
                prefetch(address_of(source, at + row * pitch))
            if height == LANES:
                transpose_blocks(source, at, pitch, target, to, target_pitch, 1)
            else:
                transpose_blocks(source, at, pitch, target, to, target_pitch, 2)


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
def _copy_pixel(image: Image, y: int, x: int, result: Image, to_y: int, to_x: int) -> None:
    start, place = cropped(image, y, x, 1, 1).origin, cropped(result, to_y, to_x, 1, 1).origin
    for channel in range(image.channels):
        result.data[place + channel * result.plane] = image.data[start + channel * image.plane]


@routine
def _copy(image: Image, result: Image) -> None:
    """Into planes of the same size, whose step may be -1."""
    woven = image.plane == 1 and image.step == image.channels and image.step <= 4
    if image.width < LANES or not (woven or image.step == 1):
        for y in range(image.height):
            for channel in range(image.channels):
                start = image.origin + y * image.pitch + channel * image.plane
                place = result.origin + y * result.pitch + channel * result.plane
                for x in range(image.width):
                    result.data[place + x * result.step] = image.data[start + x * image.step]
    # With constants, the commonest cases get loops that have no choices left in them.
    elif image.step == 3 and result.step < 0:
        _copy_vectors(image, 3, True, result)
    elif image.step == 3:
        _copy_vectors(image, 3, False, result)
    else:
        _copy_vectors(image, image.step, result.step < 0, result)


@helper
def _copy_vectors(image: Image, step: int, mirror: bool, result: Image) -> None:
    start, place, last = image.origin, result.origin - mirror * (LANES - 1), image.width - LANES
    for _ in range(image.height):
        x = 0
        while x < last:
            _copy_vector(image, start + x * step, step, mirror, result, place - x if mirror else place + x)
            x += LANES
        _copy_vector(
            image, start + last * step, step, mirror, result, place - last if mirror else place + last
        )
        start, place = start + image.pitch, place + result.pitch


@helper
def _copy_vector(image: Image, at: int, step: int, mirror: bool, result: Image, to: int) -> None:
    source, target, plane = image.data, result.data, result.plane
    if step == 3:
        # Loaded together, since a store between them might change the source for all that LLVM knows.
        red, green, blue = (
            load_every(source, at, 3, 0),
            load_every(source, at, 3, 1),
            load_every(source, at, 3, 2),
        )
        _put(target, to, red, mirror)
        _put(target, to + plane, green, mirror)
        _put(target, to + 2 * plane, blue, mirror)
    elif step == 1:
        for channel in range(image.channels):
            _put(target, to + channel * plane, load(source, at + channel * image.plane), mirror)
    elif step == 2:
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
