"""Affine and perspective warps, in place on planar images, with Pillow's arithmetic.

The source is first copied aside as one 32-bit word a pixel: four channels of bytes, or one channel of floats.
Its edges are repeated and a patch of the fill lies below it, so sampling needs no tests. Then, a few rows at
a time, one loop finds the places, one fetches their neighbours and one weighs them. All but the second vectorise.
"""

from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import ADDRESS, WIDTH
from feedline.native.jit import helper, kernel, routine
from feedline.native.spans import Span, address_of, holds_bytes, span_at
from feedline.render.cpu.canvas import Image
from feedline.render.cpu.interpolation import (
    Places,
    fill_ends,
    sample_bicubic,
    sample_bilinear,
    sample_cubic,
    sample_nearest,
)
from feedline.render.cpu.working import carve, image_at, working_memory
from feedline.transforms.plans import SOURCE_SIZE, WARP_FILL

_BORDER, _FILL_ROWS = 2, 4
_BLOCK = 256
# For each pixel of a block: its place, two fractions and 16 neighbours. For each column: two doubles.
_WORDS_A_PIXEL = 1 + 4 + 16 + 4


def warp(
    filter: str, divides: bool, table: Array, channels: int, active: Array, parameters: Array, like: Array
) -> None:
    block = max(int(table[:, WIDTH].max()), _BLOCK)
    memory = working_memory(table, active, 1, 2 * _BORDER + _FILL_ROWS, _WORDS_A_PIXEL * block)
    # Numba drops the branches that test an argument of None, so only this filter is compiled.
    filters = filter == "bilinear" or None, filter == "bicubic" or None
    _warp(table, channels, active, parameters, like, memory, block, divides, *filters)


@kernel
def _warp(
    table: Array,
    channels: int,
    active: Array,
    parameters: Array,
    like: Array,
    memory: Array,
    block: int,
    divides: bool,
    bilinear: bool | None,
    bicubic: bool | None,
) -> None:
    columns = carve(memory, 0, 2 * block, np.float64)
    across, down = carve(memory, 4 * block, block, np.float64), carve(memory, 6 * block, block, np.float64)
    places = Places(carve(memory, 8 * block, block, np.int32), across, down)
    taps = carve(memory, 9 * block, 16 * block, np.uint32)
    words = carve(memory, _WORDS_A_PIXEL * block, len(memory) - _WORDS_A_PIXEL * block, np.uint32)
    smooth = bilinear is not None or bicubic is not None
    for sample in range(len(table)):
        if not active[sample] or table[sample, ADDRESS] == 0:
            continue
        image = image_at(table, sample, channels, like)
        numbers = span_at(parameters[sample].ctypes.data, parameters.shape[1], parameters)
        size = int(numbers[SOURCE_SIZE]), int(numbers[SOURCE_SIZE + 1])
        pitch, rows = size[1] + 2 * _BORDER, max(_BLOCK // image.width, 1)
        together = 4 if holds_bytes(like) else 1
        adds_up = not (smooth or divides) and numbers[1] == 0 and numbers[3] == 0
        matrix = _matrix(numbers, image, not (smooth or divides or adds_up))
        _column_terms(matrix, image.width, adds_up, columns)
        # A shear falls between pixels along one axis alone, and a move by whole pixels along neither.
        on_columns = not divides and matrix[0] == 1 and matrix[1] == 0 and matrix[2] % 1 == 0
        on_rows = not divides and matrix[3] == 0 and matrix[4] == 1 and matrix[5] % 1 == 0
        for channel in range(0, channels, together):
            _copy_aside(image, channel, size, numbers, words)
            running = matrix[5] + matrix[4] * 0.5
            for top in range(0, image.height, rows):
                count = 0
                for y in range(top, min(top + rows, image.height)):
                    terms = matrix[1] * (y + 0.5), matrix[2], matrix[4] * (y + 0.5), matrix[5]
                    if adds_up:
                        terms, running = (0.0, 0.0, running, 0.0), running + matrix[4]
                    slant = matrix[6], matrix[7] * (y + 0.5)
                    _locate(columns, image.width, terms, slant, divides, smooth, size, places, count)
                    count += image.width
                start = channel * image.plane + top * image.width
                result = Image(
                    image.data, start, count, 1, image.plane, 1, count, min(together, channels - channel)
                )
                if not smooth or (on_columns and on_rows):
                    sample_nearest(words, places, taps, result)
                    continue
                inner, result = fill_ends(words, _fill_place(size[0], pitch), places, result)
                if bilinear is not None:
                    sample_bilinear(words, pitch, inner, taps, result)
                if bicubic is not None:
                    if on_columns or on_rows:
                        step, fractions = (pitch, inner.down) if on_columns else (1, inner.across)
                        sample_cubic(words, step, inner.words, fractions, taps, result)
                    else:
                        sample_bicubic(words, pitch, inner, taps, result)


@helper
def _fill_place(height: Any, pitch: Any) -> Any:
    """A word whose neighbours are all of the fill."""
    return (height + 2 * _BORDER + 1) * pitch + 1


@helper
def _matrix(numbers: Span, image: Image, fixed_point: bool) -> tuple[float, ...]:
    """For nearest sampling Pillow rounds to 16.16 bits, where they suffice. Doubles then add without error."""
    a, b, c, d, e, f = numbers[0], numbers[1], numbers[2], numbers[3], numbers[4], numbers[5]
    farthest = 0.0
    for x in (0, image.width):
        for y in (0, image.height):
            farthest = max(farthest, abs(a * x + b * y + c), abs(d * x + e * y + f))
    if fixed_point and farthest < 32768:
        c, f = _fixed(c + a * 0.5 + b * 0.5), _fixed(f + d * 0.5 + e * 0.5)
        a, b, d, e = _fixed(a), _fixed(b), _fixed(d), _fixed(e)
        c, f = c - (a + b) * 0.5, f - (d + e) * 0.5
    return a, b, c, d, e, f, numbers[6], numbers[7]


@helper
def _fixed(value: float) -> float:
    return np.floor(value * 65536 + 0.5) / 65536


@routine
def _column_terms(matrix: tuple[float, ...], width: int, adds_up: bool, columns: Span) -> None:
    """Where it only scales, Pillow adds the step up instead of multiplying, which decides exact ties."""
    running = matrix[2] + matrix[0] * 0.5
    for x in range(width):
        columns[x], columns[width + x] = running if adds_up else matrix[0] * (x + 0.5), matrix[3] * (x + 0.5)
        running += matrix[0]


@routine
def _locate(
    columns: Span,
    length: int,
    terms: tuple[float, float, float, float],
    slant: tuple[float, float],
    divides: bool,
    smooth: bool,
    size: tuple[int, int],
    places: Places,
    start: int,
) -> None:
    """The places of one row. Each case is a loop of its own, since LLVM vectorises none with a test inside."""
    across, down = places.across, places.down
    height, width = float(size[0]), float(size[1])
    if divides:
        for i in range(length):
            depth = slant[0] * (np.int32(i) + 0.5) + slant[1] + 1
            across[start + i] = (columns[i] + terms[0] + terms[1]) / depth
            down[start + i] = (columns[length + i] + terms[2] + terms[3]) / depth
        for i in range(start, start + length):
            _place(places, i, across[i], down[i], height, width, 0.5 if smooth else 0.0, True)
    elif smooth:
        for i in range(length):
            x, y = columns[i] + terms[0] + terms[1], columns[length + i] + terms[2] + terms[3]
            _place(places, start + i, x, y, height, width, 0.5, True)
    else:
        for i in range(length):
            x, y = columns[i] + terms[0] + terms[1], columns[length + i] + terms[2] + terms[3]
            _place(places, start + i, x, y, height, width, 0.0, False)


@helper
def _place(
    places: Places, i: int, x: float, y: float, height: float, width: float, back: float, fractions: bool
) -> None:
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    column, row, pitch = np.floor(x - back), np.floor(y - back), width + 2 * _BORDER
    word, fill = row * pitch + column + _BORDER * (pitch + 1), _fill_place(height, pitch)
    places.words[i] = np.int32(word if inside else fill)
    if fractions:
        places.across[i] = x - back - column if inside else 0.0
        places.down[i] = y - back - row if inside else 0.0


@routine
def _copy_aside(image: Image, channel: int, size: tuple[int, int], numbers: Span, words: Span) -> None:
    height, width = size
    pitch, plane = width + 2 * _BORDER, image.plane
    levels = span_at(address_of(image.data, channel * plane), (image.channels - channel) * plane, np.uint8)
    floats = span_at(address_of(image.data, channel * plane), plane, np.uint32)
    # A channel that the image lacks repeats the last, so that one loop serves them all.
    count = min(image.channels - channel, 4)
    last = (count - 1) * plane
    second, third = min(plane, last), min(2 * plane, last)
    for row in range(height + 2 * _BORDER):
        start, place = min(max(row - _BORDER, 0), height - 1) * image.pitch, row * pitch + _BORDER
        if holds_bytes(image.data):
            for x in range(width):
                i = start + x
                words[place + x] = (
                    levels[i] | levels[second + i] << 8 | levels[third + i] << 16 | levels[last + i] << 24
                )
        else:
            for x in range(width):
                words[place + x] = floats[start + x]
        first, final = words[place], words[place + width - 1]
        words[place - 2], words[place - 1], words[place + width], words[place + width + 1] = (
            first,
            first,
            final,
            final,
        )

    fill = int(np.float32(numbers[WARP_FILL + channel]).view(np.int32))
    if holds_bytes(image.data):
        fill = 0
        for byte in range(count):
            fill |= int(numbers[WARP_FILL + channel + byte]) << 8 * byte
    for i in range(4 * _FILL_ROWS):
        words[(height + 2 * _BORDER + i // 4) * pitch + i % 4] = fill
