"""Gaussian blur, in place on planar images: along the rows and then down the columns, in single floats."""

import numpy as np

from feedline.aliases import Array
from feedline.images.pixels import ADDRESS
from feedline.jit import helper, kernel, routine
from feedline.order.variates import exp
from feedline.render.cpu.arithmetic import TAP_LANES, weigh_taps
from feedline.render.cpu.colour import image_at
from feedline.render.cpu.spans import Span, address_of, holds_bytes, span_at
from feedline.render.cpu.vectors import store
from feedline.render.cpu.working import carve, working_memory

# This many deviations out, a weight is below 2**-24 of the middle one: less than a single float can add.
_REACH = 5.77


def blur(table: Array, channels: int, active: Array, parameters: Array, like: Array) -> None:
    """`parameters` holds the deviation, and the radii down and across, which are less than the image's sides."""
    taps = 2 * int(parameters[:, 1:].max()) + 1
    _blur(
        table,
        channels,
        active,
        parameters,
        like,
        working_memory(table, active, 2, taps + TAP_LANES, 2 * taps),
        taps,
    )


@kernel
def _blur(
    table: Array, channels: int, active: Array, parameters: Array, like: Array, memory: Array, taps: int
) -> None:
    weights = carve(memory, 0, 2 * taps, np.int32)
    half = len(memory) // 2 - taps
    padded, between = (
        carve(memory, 2 * taps, half, np.float32),
        carve(memory, 2 * taps + half, half, np.float32),
    )
    for sample in range(len(table)):
        if not active[sample] or table[sample, ADDRESS] == 0:
            continue
        image = image_at(table, sample, channels, like)
        sigma = parameters[sample, 0]
        down = _set_weights(weights, 0, sigma, int(parameters[sample, 1]))
        across = _set_weights(weights, taps, sigma, int(parameters[sample, 2]))
        height, width = image.height, image.width
        pitch = (width + TAP_LANES - 1) & -TAP_LANES
        for channel in range(channels if down or across else 0):
            data = span_at(address_of(image.data, channel * image.plane), image.plane, like)
            _pad_rows(data, height, width, across, padded)
            source_pitch = width + 2 * across
            _weigh(padded, source_pitch, 1, weights, taps, across, height, pitch, between, down * pitch)
            for y in range(1, down + 1):
                _copy_row(between, down + y, down - y, pitch)
                _copy_row(between, down + height - 1 - y, down + height - 1 + y, pitch)
            _weigh(between, pitch, pitch, weights, 0, down, height, pitch, padded, 0)
            _store_rows(padded, pitch, height, width, data)


@routine
def _set_weights(weights: Span, first: int, sigma: float, radius: int) -> int:
    """Returns the radius that is needed."""
    radius, total = int(min(sigma * _REACH, radius)), 0.0
    floats = span_at(address_of(weights, first), 2 * radius + 1, np.float32)
    for distance in range(radius + 1):
        floats[radius + distance] = exp(-0.5 * (distance / sigma) ** 2)
        total += floats[radius + distance] * (2 if distance else 1)
    for distance in range(radius + 1):
        floats[radius - distance] = floats[radius + distance] = floats[radius + distance] / total
    return radius


@routine
def _pad_rows(data: Span, height: int, width: int, radius: int, padded: Span) -> None:
    for y in range(height):
        start, place = y * width, y * (width + 2 * radius) + radius
        for x in range(width):
            padded[place + x] = data[start + x]
        for x in range(1, radius + 1):
            padded[place - x], padded[place + width - 1 + x] = data[start + x], data[start + width - 1 - x]
    # The last vector of a row runs over its end. Left-over bits there could be denormals, which are slow.
    for x in range(TAP_LANES):
        padded[height * (width + 2 * radius) + x] = 0


@routine
def _weigh(
    source: Span,
    source_pitch: int,
    step: int,
    weights: Span,
    first: int,
    radius: int,
    height: int,
    pitch: int,
    target: Span,
    place: int,
) -> None:
    for y in range(height):
        for x in range(0, pitch, TAP_LANES):
            sums = weigh_taps(source, y * source_pitch + x, step, weights, first, 2 * radius + 1)
            store(target, place + y * pitch + x, sums)


@helper
def _copy_row(rows: Span, source: int, target: int, pitch: int) -> None:
    for x in range(pitch):
        rows[target * pitch + x] = rows[source * pitch + x]


@routine
def _store_rows(rows: Span, pitch: int, height: int, width: int, data: Span) -> None:
    for y in range(height):
        for x in range(width):
            if holds_bytes(data):
                data[y * width + x] = np.int32(np.rint(rows[y * pitch + x]))
            else:
                data[y * width + x] = rows[y * pitch + x]
