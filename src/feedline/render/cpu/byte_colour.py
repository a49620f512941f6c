"""Blends and greys of 8-bit images in whole numbers, which is twice as quick as in Pillow's floats.

Each routine does the whole runs of a plane, or nothing where it might round otherwise than Pillow. A blend
returns how far it got, and leaves the rest to `colour`.
"""

import numpy as np

from feedline.native.jit import helper, routine
from feedline.native.spans import Span, address_of, holds_bytes, span_at
from feedline.native.vector_bits import total
from feedline.native.vectors import Vector
from feedline.render.cpu.fixed_point import FRACTION_BITS, RUN, load_levels, store_levels

_ONE, _HALF = 1 << FRACTION_BITS, 1 << FRACTION_BITS - 1
# In fixed point: above the errors of Pillow's three roundings (96) and of a rounded factor (128) together.
_MARGIN = 256


@helper
def whole_runs(data: Span, plane: int, channels: int) -> tuple[Span, int]:
    """`channels` planes as bytes, and how much of each is whole runs, which for floats is nothing."""
    return span_at(address_of(data, 0), channels * plane, np.uint8), plane & -RUN if holds_bytes(data) else 0


@helper
def luma(red: Vector, green: Vector, blue: Vector) -> Vector:
    """ITU-R 601, of int32 levels, as Pillow rounds it."""
    return (red * 19595 + green * 38470 + blue * 7471 + 32768) >> 16


@routine
def blend_with_level(data: Span, length: int, base: int, factor: float) -> int:
    gain = _exact_gain(factor)
    for i in range(0, length if gain >= 0 else 0, RUN):
        store_levels(data, i, load_levels(data, i) * gain + (base * (_ONE - gain) + _HALF))
    return length if gain >= 0 else 0


@routine
def blend_with_grey(data: Span, plane: int, length: int, factor: float) -> int:
    gain = _exact_gain(factor)
    for i in range(0, length if gain >= 0 else 0, RUN):
        red, green, blue = (
            load_levels(data, i),
            load_levels(data, plane + i),
            load_levels(data, 2 * plane + i),
        )
        rest = luma(red, green, blue) * (_ONE - gain) + _HALF
        store_levels(data, i, red * gain + rest)
        store_levels(data, plane + i, green * gain + rest)
        store_levels(data, 2 * plane + i, blue * gain + rest)
    return length if gain >= 0 else 0


@routine
def turn_grey(data: Span, plane: int, length: int) -> int:
    for i in range(0, length, RUN):
        level = _luma_at(data, plane, i) << FRACTION_BITS
        for channel in range(3):
            store_levels(data, channel * plane + i, level)
    return length


@routine
def sum_greys(data: Span, plane: int, length: int) -> int:
    # Summed across each run at once, since AVX2 has too few registers to keep a sum for each lane.
    greys = 0
    for i in range(0, length, RUN):
        greys += total(_luma_at(data, plane, i))
    return greys


@helper
def _luma_at(data: Span, plane: int, i: int) -> Vector:
    return luma(load_levels(data, i), load_levels(data, plane + i), load_levels(data, 2 * plane + i))


@helper
def _exact_gain(factor: float) -> int:
    """`factor` in fixed point; or -1 if it is too large, or takes a difference of levels too close to a half."""
    if not 0 <= factor <= 2:
        return -1
    gain, nearest = np.int32(np.float64(np.float32(factor)) * _ONE + 0.5), np.int32(_ONE)
    for difference in range(1, 256):
        nearest = min(nearest, np.int32((np.int32(difference) * gain + (_HALF + _MARGIN)) & (_ONE - 1)))
    return int(gain) if nearest >= 2 * _MARGIN else -1
