"""Sampling a warp's source at given places. `result` is one row, with the channels that a word holds."""

from typing import Any, NamedTuple

import numpy as np

from feedline.native.jit import helper, routine
from feedline.native.spans import Span, address_of, holds_bytes, span_at
from feedline.native.vector_bits import viewed
from feedline.native.vector_math import cast, load_before
from feedline.native.vectors import LANES, Vector, copy_lanes, load_every
from feedline.render.cpu.canvas import Image, cropped
from feedline.render.cpu.working import write


class Places(NamedTuple):
    """Where the pixels of a block look: a word of the copy, and how far beyond it across and down."""

    words: Span
    across: Span
    down: Span


@routine
def fill_ends(words: Span, fill: int, places: Places, result: Image) -> tuple[Places, Image]:
    """Write the pixels at either end that look at the word `fill`, and return the rest."""
    first, stop = 0, result.width
    while first < stop and places.words[first] == fill:
        first += 1
    while first < stop and places.words[stop - 1] == fill:
        stop -= 1
    for channel in range(result.channels):
        start, level = result.origin + channel * result.plane, _level(words[fill], channel, result.data)
        for i in range(first):
            _store(result.data, start + i, level)
        for i in range(stop, result.width):
            _store(result.data, start + i, level)
    inner = Places(
        _part(places.words, first, stop), _part(places.across, first, stop), _part(places.down, first, stop)
    )
    return inner, cropped(result, 0, first, 1, stop - first)


@routine
def sample_nearest(words: Span, places: Places, taps: Span, result: Image) -> None:
    for i in range(result.width):
        taps[i] = words[places.words[i]]
    for channel in range(result.channels):
        start = result.origin + channel * result.plane
        for i in range(result.width):
            _store(result.data, start + i, _level(taps[i], channel, result.data))


@routine
def sample_bilinear(words: Span, pitch: int, places: Places, taps: Span, result: Image) -> None:
    count, data, across, down = result.width, result.data, places.across, places.down
    for i in range(count):
        place = places.words[i]
        copy_lanes(words, place, taps, 2 * i, 2)
        copy_lanes(words, place + pitch, taps, 2 * (count + i), 2)
    pairs = span_at(address_of(taps, 0), 4 * count + 2 * LANES, np.int32)
    for i in range(0, count, LANES):
        x, y = load_before(across, i, count), load_before(down, i, count)
        above, below = _neighbours(pairs, i), _neighbours(pairs, count + i)
        for channel in range(result.channels):
            upper, lower = _linear(above, channel, x, data), _linear(below, channel, x, data)
            write(data, result.origin + channel * result.plane, i, count, upper + (lower - upper) * y)


@routine
def sample_bicubic(words: Span, pitch: int, places: Places, taps: Span, result: Image) -> None:
    count, data, across, down = result.width, result.data, places.across, places.down
    for i in range(count):
        corner = places.words[i] - pitch - 1
        for row in range(4):
            copy_lanes(words, corner + row * pitch, taps, 4 * (row * count + i), 4)
    for channel in range(result.channels):
        start = result.origin + channel * result.plane
        for i in range(count):
            value = _cubic(
                _cubic_row(taps, 4 * i, channel, across[i], data),
                _cubic_row(taps, 4 * (count + i), channel, across[i], data),
                _cubic_row(taps, 4 * (2 * count + i), channel, across[i], data),
                _cubic_row(taps, 4 * (3 * count + i), channel, across[i], data),
                down[i],
            )
            _store(data, start + i, value)


@routine
def sample_cubic(words: Span, step: int, places: Span, fractions: Span, taps: Span, result: Image) -> None:
    """`sample_bicubic` for places that lie between pixels along one axis, whose pixels are `step` apart."""
    count, data = result.width, result.data
    for i in range(count):
        place = places[i]
        if step == 1:
            copy_lanes(words, place - 1, taps, 4 * i, 4)
        else:
            for tap in range(4):
                taps[4 * i + tap] = words[place + (tap - 1) * step]
    for channel in range(result.channels):
        start = result.origin + channel * result.plane
        for i in range(count):
            _store(data, start + i, _cubic_row(taps, 4 * i, channel, fractions[i], data))


@helper
def _part(span: Span, first: int, stop: int) -> Span:
    return span_at(address_of(span, first), stop - first, span)


@helper
def _level(word: np.uint32, channel: int, like: Span) -> Any:
    if holds_bytes(like):
        return np.float32(np.int32(word >> np.uint32(8 * channel & 24) & np.uint32(255)))
    return np.uint32(word).view(np.float32)


@helper
def _store(data: Span, i: int, value: float) -> None:
    if holds_bytes(data):
        data[i] = min(max(np.int32(value), np.int32(0)), np.int32(255))
    else:
        data[i] = value


@helper
def _neighbours(pairs: Span, first: int) -> tuple[Vector, Vector]:
    return load_every(pairs, 2 * first, 2, 0), load_every(pairs, 2 * first, 2, 1)


@helper
def _linear(words: tuple[Vector, Vector], channel: int, fractions: Vector, like: Span) -> Vector:
    if holds_bytes(like):
        left, right = words[0] >> 8 * channel & 255, words[1] >> 8 * channel & 255
        return cast(left, np.float64) + cast(right - left, np.float64) * fractions
    first, second = viewed(words[0], np.float32), viewed(words[1], np.float32)
    return cast(first, np.float64) + cast(second - first, np.float64) * fractions


@helper
def _cubic_row(taps: Span, first: int, channel: int, fraction: float, like: Span) -> float:
    before, left = _level(taps[first], channel, like), _level(taps[first + 1], channel, like)
    right, after = _level(taps[first + 2], channel, like), _level(taps[first + 3], channel, like)
    return _cubic(before, left, right, after, fraction)


@helper
def _cubic(before: float, left: float, right: float, after: float, fraction: float) -> float:
    """Keys's cubic with a = -1, which Pillow warps with. Its resizing has a = -0.5."""
    rise = left - before
    cube, square = rise - right + after, right - (rise + rise) - after
    return left + fraction * (right - before + fraction * (square + fraction * cube))
