"""Which inputs each output of a resize reads, and with what weights. The arithmetic is Pillow's."""

import math
from typing import NamedTuple

import numpy as np

from feedline.native.jit import helper, routine
from feedline.native.spans import Span, address_of, span_at
from feedline.render.cpu.arithmetic import WEIGHT_BITS
from feedline.transforms.plans import ALIASED_BILINEAR, BICUBIC, BOX, FILTER_RADII, HAMMING, LANCZOS, NEAREST

_HAMMING_BASE, _HAMMING_SWING = float(np.float32(0.54)), float(np.float32(0.46))
_NUMBERS = 3  # The tables begin with `count`, `low` and `high`.


class Axis(NamedTuple):
    """`length` inputs are resized to `resized`, of which `kept` from `start` on are wanted."""

    length: int
    resized: int
    start: int
    kept: int


class Taps(NamedTuple):
    """Output i reads `count` inputs from `low + firsts[i]` on, with `weights[i * stride:]`.

    All outputs read the same number, padded with zero weights, so that the loop over them is predictable.
    """

    outputs: int
    count: int  # type: ignore[assignment]
    stride: int
    low: int
    high: int
    firsts: Span
    weights: Span


@helper
def taps_bytes(axis: Axis, filter: int) -> int:
    stride = _most_taps(axis, filter)
    return 8 * (_NUMBERS + stride + 1 + axis.kept * (stride + 1))


@helper
def taps_at(axis: Axis, filter: int, address: int) -> Taps:
    """What `compute_taps` has left at `address`."""
    stride, numbers = _most_taps(axis, filter), span_at(address, _NUMBERS, np.int64)
    firsts = span_at(address + 8 * (_NUMBERS + stride), axis.kept, np.int32)
    weights = span_at(address_of(firsts, axis.kept), axis.kept * stride, np.int32)
    return Taps(axis.kept, numbers[0], stride, numbers[1], numbers[2], firsts, weights)


@routine
def compute_taps(axis: Axis, filter: int, fixed_point: bool, address: int) -> Taps:
    """The tables go in the `taps_bytes` at `address`."""
    kept, _, stride, _, _, firsts, weights = taps_at(axis, filter, address)
    numbers, exact = span_at(address, _NUMBERS, np.int64), span_at(address + 8 * _NUMBERS, stride, np.float64)
    floats = span_at(address_of(weights, 0), kept * stride, np.float32)
    scale = axis.length / axis.resized
    stretch = 1.0 if filter == ALIASED_BILINEAR else max(scale, 1.0)
    radius, inverse_stretch = FILTER_RADII[filter] * stretch, 1.0 / stretch

    count, high = 1, 0
    if filter == NEAREST:
        # Pillow adds the step up instead of multiplying, which decides exact ties.
        position = scale * 0.5
        for output in range(-axis.start, kept):
            if output >= 0:
                firsts[output] = min(int(position), axis.length - 1)
            position += scale
        high = firsts[kept - 1] + 1
    else:
        for output in range(kept):
            first, high = _reach(axis, output, scale, radius)
            firsts[output] = first
            count = max(count, high - first)

    low = int(firsts[0])
    for output in range(kept):
        first = min(firsts[output], high - count)
        firsts[output] = first - low
        total = exact[0] = 1.0
        if filter != NEAREST:
            begin, end = _reach(axis, output, scale, radius)
            centre, total = (axis.start + output + 0.5) * scale, 0.0
            for tap in range(count):
                offset = (first + tap - centre + 0.5) * inverse_stretch
                exact[tap] = _response(filter, offset) if begin <= first + tap < end else 0.0
                total += exact[tap]
        for tap in range(count):
            weight = exact[tap] / total if total else 0.0
            if fixed_point:
                weights[output * stride + tap] = int(
                    weight * (1 << WEIGHT_BITS) + (0.5 if weight >= 0 else -0.5)
                )
            else:
                floats[output * stride + tap] = weight
    numbers[0], numbers[1], numbers[2] = count, low, high
    return taps_at(axis, filter, address)


@helper
def _most_taps(axis: Axis, filter: int) -> int:
    return 2 * math.ceil(FILTER_RADII[filter]) * (axis.length // axis.resized + 1) + 1


@helper
def _reach(axis: Axis, output: int, scale: float, radius: float) -> tuple[int, int]:
    centre = (axis.start + output + 0.5) * scale
    return max(int(centre - radius + 0.5), 0), min(int(centre + radius + 0.5), axis.length)


@helper
def _response(filter: int, offset: float) -> float:
    distance = abs(offset)
    if filter == BICUBIC:  # Keys' cubic with a = -0.5.
        if distance < 1.0:
            return (1.5 * distance - 2.5) * distance * distance + 1.0
        return (((distance - 5.0) * distance + 8.0) * distance - 4.0) * -0.5 if distance < 2.0 else 0.0
    if filter == LANCZOS:
        return _sinc(offset) * _sinc(offset / 3) if -3.0 <= offset < 3.0 else 0.0
    if filter == BOX:
        return 1.0 if -0.5 < offset <= 0.5 else 0.0
    if filter == HAMMING and 0.0 < distance < 1.0:
        return _sinc(distance) * (_HAMMING_BASE + _HAMMING_SWING * math.cos(distance * math.pi))
    return max(1.0 - distance, 0.0)


@helper
def _sinc(value: float) -> float:
    return math.sin(value * math.pi) / (value * math.pi) if value else 1.0
