"""libjpeg-turbo's accurate integer inverse DCT, on eight blocks at a time: one in each lane."""

import numpy as np

from feedline.native.jit import helper, routine
from feedline.native.spans import Span, address_of, span_at
from feedline.native.vector_bits import (
    flag_bits,
    high_halves,
    joined,
    load_lanes,
    packed,
    viewed,
    weighed_pairs,
    zipped,
)
from feedline.native.vector_math import cast
from feedline.native.vectors import Vector, load, store

BLOCKS = 8
SPARE_BYTES = 64 * BLOCKS * (2 + 2)
NATURAL_ORDER = np.array(
    sorted(range(64), key=lambda i: (i // 8 + i % 8, i // 8 if (i // 8 + i % 8) % 2 else i % 8))
)
"""For each coefficient in coded order, its place in the rows of its block."""
# Where a coefficient lies once it has been transposed, by column and then row. Two share a vector: of each
# 16 bytes, the first 8 hold one for four blocks, and the rest the other.
_CODED = np.argsort(NATURAL_ORDER).reshape(8, 8).T.reshape(-1)
_TRANSPOSED = _CODED // 2 * 16 + _CODED % 2 * 4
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
    sideways = span_at(address_of(spare, 0), 64 * BLOCKS + 4, np.int16)  # The last load runs over.
    between = span_at(address_of(sideways, 64 * BLOCKS), 64 * BLOCKS, np.int16)
    for part in range(0, 64, 8):
        scale = load_lanes(quantiser, part, 8)
        _transpose(blocks, first + part, steps, joined(scale, scale), sideways, BLOCKS * part)
    for block in range(BLOCKS):
        for part in range(0, 64, 16):
            store(blocks, first + (block & 1) * steps[0] + (block >> 1) * steps[1] + part, cast(0, blocks))

    # Written out, so that every coefficient's place is a constant.
    seen = _two_columns(sideways, 0, between) | _two_columns(sideways, 1, between)
    seen = seen | _two_columns(sideways, 2, between) | _two_columns(sideways, 3, between)

    for y in range(8):
        at = 8 * y * BLOCKS
        pairs = load(between, at), load(between, at + 16), load(between, at + 32), load(between, at + 48)
        pairs = pairs[0] - _LIMIT, pairs[1] - _LIMIT, pairs[2] - _LIMIT, pairs[3] - _LIMIT
        a, b, c, d, e, f, g, h = _transform(pairs, (1 << 17) + (128 << 18))
        left, right = zipped(_levels(a, b, e, f), _levels(c, d, g, h))
        front, back = zipped(viewed(left, np.int32), viewed(right, np.int32))
        store(out, y * pitch, viewed(front, out))
        store(out, y * pitch + 32, viewed(back, out))
    return flag_bits((seen & (-2 * _LIMIT << 11)) == 0) == (1 << BLOCKS) - 1


@helper
def _transpose(blocks: Span, first: int, steps: tuple[int, int], scale: Vector, into: Span, at: int) -> None:
    """Dequantise eight coefficients of each block. The blocks take lanes in the order 0, 1, 4, 5, 2, 3, 6, 7,
    which the zips at the end undo."""

    def two_blocks(start: int) -> Vector:
        return joined(load_lanes(blocks, start, 8), load_lanes(blocks, start + steps[1], 8)) * scale

    fifth = first + 2 * steps[1]
    early = zipped(two_blocks(first), two_blocks(first + steps[0]))
    late = zipped(two_blocks(fifth), two_blocks(fifth + steps[0]))
    for half in range(2):
        front, back = zipped(viewed(early[half], np.int32), viewed(late[half], np.int32))
        store(into, at + 32 * half, viewed(front, into))
        store(into, at + 32 * half + 16, viewed(back, into))


@helper
def _two_columns(sideways: Span, x: int, between: Span) -> Vector:
    """The first pass for columns x and x + 4. Returns the bits of all results, which have _LIMIT added."""
    column, partner = _column(sideways, x), _column(sideways, x + 4)
    seen = column[0]
    for y in range(8):
        store(between, (4 * y + x) * 2 * BLOCKS, high_halves(column[y] << 5, partner[y] << 5))
        seen = seen | column[y] | partner[y]
    return seen


@helper
def _column(sideways: Span, x: int) -> tuple[Vector, ...]:
    pairs = _pair(sideways, x, 0), _pair(sideways, x, 1), _pair(sideways, x, 2), _pair(sideways, x, 3)
    return _transform(pairs, (1 << 10) + (_LIMIT << 11))


@helper
def _pair(sideways: Span, x: int, y: int) -> Vector:
    low, high = _TRANSPOSED[np.uint64(8 * x + y)], _TRANSPOSED[np.uint64(8 * x + y + 4)]
    return zipped(load(sideways, low), load(sideways, high))[0]


@helper
def _levels(a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
    """Samples with 18 binary places as pairs of bytes: (a, b) for four blocks, and then (c, d)."""
    return viewed(packed(high_halves(a, b) >> 2, high_halves(c, d) >> 2), np.int16)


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
