"""libjpeg-turbo's accurate integer inverse DCT, on eight blocks at a time: one in each lane."""

import numpy as np

from feedline.native.jit import helper, routine
from feedline.native.spans import Span, address_of, span_at
from feedline.native.vector_bits import (
    flag_bits,
    load_lanes,
    shift_down,
    transposed,
    viewed,
    weighed_pairs,
    woven_levels,
)
from feedline.native.vector_math import cast
from feedline.native.vectors import Vector, load, store

BLOCKS = 8
SPARE_BYTES = 64 * BLOCKS * (2 + 2)
NATURAL_ORDER = np.array(
    sorted(range(64), key=lambda i: (i // 8 + i % 8, i // 8 if (i // 8 + i % 8) % 2 else i % 8))
)
"""For each coefficient in coded order, its place in the rows of its block."""
# Where a coefficient lies once it has been transposed, by column and then row.
_CODED = np.argsort(NATURAL_ORDER).reshape(8, 8).T.reshape(-1)
_TRANSPOSED = _CODED // 16 * 128 + _CODED % 8 * 16 + (_CODED & 8)
# Real pictures stay near half of this between the two passes. Beyond it, libjpeg-turbo's 16-bit sums may wrap.
_LIMIT = 8192


@routine
def inverse_dct(
    blocks: Span, first: int, steps: tuple[int, int], quantiser: Span, spare: Span, out: Span, pitch: int
) -> bool:
    """Eight blocks, side by side, to 8 rows of 64 samples. False if their coefficients are too large.

    The blocks are left as zeros. They lie from `first` on, in pairs: `steps` leads to the second of a pair
    and to the next pair.
    """
    sideways = span_at(address_of(spare, 0), 64 * BLOCKS, np.int16)
    between = span_at(address_of(sideways, 64 * BLOCKS), 64 * BLOCKS, np.int16)
    for part in range(0, 64, 16):
        rows = transposed(_take_eight(blocks, first + part, steps, load_lanes(quantiser, part, 16)))
        for row in range(8):
            store(sideways, BLOCKS * part + 16 * row, rows[row])

    # Column x + 4 pushes column x into the low halves. With _LIMIT added, one bit shows an overflow.
    seen = load_lanes(span_at(address_of(between, 0), BLOCKS, np.int32), 0, BLOCKS) & 0
    for x in range(8):
        column = _column(sideways, x)
        for y in range(8):
            at = (4 * y + (x & 3)) * 2 * BLOCKS
            earlier = shift_down(viewed(load(between, at), np.int32), 16)
            store(between, at, viewed(earlier | (column[y] << 5) & -0x10000, np.int16))
            seen = seen | column[y]

    for y in range(8):
        at = 8 * y * BLOCKS
        pairs = load(between, at), load(between, at + 16), load(between, at + 32), load(between, at + 48)
        pairs = pairs[0] - _LIMIT, pairs[1] - _LIMIT, pairs[2] - _LIMIT, pairs[3] - _LIMIT
        a, b, c, d, e, f, g, h = _transform(pairs, (1 << 17) + (128 << 18))
        samples = a >> 18, b >> 18, c >> 18, d >> 18, e >> 18, f >> 18, g >> 18, h >> 18
        store(out, y * pitch, woven_levels(samples))
    return flag_bits((seen & (-2 * _LIMIT << 11)) == 0) == (1 << BLOCKS) - 1


@helper
def _column(sideways: Span, x: int) -> tuple[Vector, ...]:
    def pair(y: int) -> Vector:
        low = cast(load_lanes(sideways, _TRANSPOSED[np.uint64(8 * x + y)], BLOCKS), np.int32)
        high = cast(load_lanes(sideways, _TRANSPOSED[np.uint64(8 * x + y + 4)], BLOCKS), np.int32)
        return viewed(low & 0xFFFF | high << 16, np.int16)

    return _transform((pair(0), pair(1), pair(2), pair(3)), (1 << 10) + (_LIMIT << 11))


@helper
def _take_eight(blocks: Span, first: int, steps: tuple[int, int], scale: Vector) -> tuple[Vector, ...]:
    """Sixteen dequantised coefficients of each block. Zeros are left in their place."""

    def take(block: int) -> Vector:
        at = first + (block & 1) * steps[0] + (block >> 1) * steps[1]
        coefficients = load(blocks, at)
        store(blocks, at, coefficients & 0)
        return coefficients * scale

    return take(0), take(1), take(2), take(3), take(4), take(5), take(6), take(7)


@helper
def _transform(pairs: tuple[Vector, ...], bias: int) -> tuple[Vector, ...]:
    """Eight samples from the frequencies (0, 4), (1, 5), (2, 6) and (3, 7), with 13 more binary places."""
    f04, f15, f26, f37 = pairs
    # With both weights positive, LLVM would turn the first product into slower shifts.
    summed, differing = bias - weighed_pairs(f04, -8192, -8192), weighed_pairs(f04, 8192, -8192) + bias
    outer, inner = weighed_pairs(f26, 10703, 4433), weighed_pairs(f26, 4433, -10704)
    e0, e1, e2, e3 = summed + outer, differing + inner, differing - inner, summed - outer
    o0 = weighed_pairs(f15, 11363, 6437) + weighed_pairs(f37, 9633, 2260)
    o1 = weighed_pairs(f15, 9633, -11362) + weighed_pairs(f37, -2259, -6436)
    o2 = weighed_pairs(f15, 6437, 2261) + weighed_pairs(f37, -11362, 9633)
    o3 = weighed_pairs(f15, 2260, 9633) + weighed_pairs(f37, -6436, -11363)
    return e0 + o0, e1 + o1, e2 + o2, e3 + o3, e3 - o3, e2 - o2, e1 - o1, e0 - o0
