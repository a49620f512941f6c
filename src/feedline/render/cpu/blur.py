"""Gaussian blur, in place on planar images: along the rows and then down the columns, in single floats."""

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import ADDRESS, WIDTH
from feedline.native.jit import helper, kernel, routine
from feedline.native.spans import Span, address_of, holds_bytes, span_at
from feedline.native.vectors import LANES, load, store
from feedline.order.variates import exp
from feedline.render.cpu.arithmetic import TAP_LANES, weigh_taps
from feedline.render.cpu.working import carve, image_at, plane_of, read, working_memory, write

# This many deviations out, a weight is below 2**-24 of the middle one: less than a single float can add.
_REACH = 5.77


def blur(table: Array, channels: int, active: Array, parameters: Array, like: Array) -> None:
    """`parameters` holds the deviation, and the radii down and across, which are less than the image's sides."""
    taps = 2 * int(parameters[:, 1:].max()) + 1
    line = int(table[:, WIDTH].max()) + taps + 2 * TAP_LANES
    memory = working_memory(table, active, 1, taps + TAP_LANES, 2 * taps + line + LANES)
    _blur(table, channels, active, parameters, like, memory[-memory.ctypes.data // 4 % LANES :], taps, line)


@kernel
def _blur(
    table: Array,
    channels: int,
    active: Array,
    parameters: Array,
    like: Array,
    memory: Array,
    taps: int,
    line: int,
) -> None:
    room = len(memory) - 2 * taps - line
    rows, padded = carve(memory, 0, room, np.float32), carve(memory, room, line, np.float32)
    weights = carve(memory, room + line, 2 * taps, np.int32)
    # The last vector of a row runs over its end. Left-over bits there could be denormals, which are slow.
    for x in range(line):
        padded[x] = 0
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
            data = plane_of(image, channel)
            # Each row is finished as soon as those below it are ready, while they are in the nearest cache.
            for y in range(-down, height + down):
                place = (y + down) * pitch
                if y < height:
                    _pad_row(data, abs(y) * width, width, across, padded)
                    _weigh(padded, 0, 1, weights, taps, across, pitch, rows, place)
                else:
                    for x in range(0, pitch, LANES):
                        store(rows, place + x, load(rows, (2 * height - 2 - y + down) * pitch + x))
                if y >= down:
                    # The result takes the place of its highest row, which no later one needs.
                    top = (y - down) * pitch
                    _weigh(rows, top, pitch, weights, 0, down, pitch, rows, top)
                    for x in range(0, width, LANES):
                        rounding = 0.5 if holds_bytes(data) else 0.0
                        write(data, (y - down) * width, x, width, load(rows, top + x) + rounding)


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


@helper
def _pad_row(data: Span, start: int, width: int, radius: int, padded: Span) -> None:
    for x in range(0, width, LANES):
        store(padded, radius + x, read(data, start, x, width))
    for x in range(1, radius + 1):
        padded[radius - x], padded[radius + width - 1 + x] = data[start + x], data[start + width - 1 - x]


@helper
def _weigh(
    source: Span,
    start: int,
    step: int,
    weights: Span,
    first: int,
    radius: int,
    length: int,
    target: Span,
    place: int,
) -> None:
    for x in range(0, length, TAP_LANES):
        # With the least count as a constant, LLVM unrolls its taps.
        if radius == 1:
            store(target, place + x, weigh_taps(source, start + x, step, weights, first, 3))
        else:
            store(target, place + x, weigh_taps(source, start + x, step, weights, first, 2 * radius + 1))
