"""Rows of Y, Cb and Cr to planes of red, green and blue, rounded exactly as libjpeg-turbo rounds them."""

import numpy as np

from feedline.codecs.jpeg.header import NARROWEST
from feedline.native.jit import helper, routine
from feedline.native.spans import Span, address_of, span_at
from feedline.native.vector_bits import high_product, load_lanes, packed, viewed, weighed_pairs, zipped
from feedline.native.vector_math import cast
from feedline.native.vectors import Vector, store


@routine
def upsample(near: Span, far: Span, count: int, is_wide: bool, biases: tuple[int, int], out: Span) -> None:
    """libjpeg-turbo's fancy upsampling of `count` samples: 3 to 1 with the farther row, and with a neighbour.

    The rows start one sample early. The `biases`, in sixteenths, are for even and odd pixels.
    """
    pairs = span_at(address_of(out, 0), count + 16, np.int16)
    for x in range(0, count, 16):
        own = _blend(near, far, x + 1)
        if is_wide:
            own = own * 3
            even = (own + _blend(near, far, x) + biases[0]) >> 4
            odd = (own + _blend(near, far, x + 2) + biases[1]) >> 4
            store(pairs, x, even | (odd << 8))
        else:
            store(out, x, cast(((own << 2) + biases[0]) >> 4, np.uint8))


@routine
def convert(luma: Span, blue: Span, red: Span, width: int, out: Span, at: int, plane: int) -> None:
    """Write `width` pixels from `at` on, in three planes that are `plane` apart."""
    for start in range(0, width, NARROWEST):
        x = min(start, width - NARROWEST)
        y, cb, cr = load_lanes(luma, x, NARROWEST), _centred(blue, x), _centred(red, x)
        wide = zipped(y, y & 0)
        front, back = _colours(wide[0], cb[0], cr[0]), _colours(wide[1], cb[1], cr[1])
        for channel in range(3):
            store(out, at + channel * plane + x, packed(front[channel], back[channel]))


@helper
def _centred(row: Span, x: int) -> tuple[Vector, Vector]:
    """256 times the samples' distances from 128."""
    samples = load_lanes(row, x, NARROWEST)
    front, back = zipped(samples & 0, samples ^ 0x80)
    return viewed(front, np.int16), viewed(back, np.int16)


@helper
def _colours(luma: Vector, cb: Vector, cr: Vector) -> tuple[Vector, Vector, Vector]:
    """For every sample, these equal (91881 cr), (-22554 cb - 46802 cr) and (116130 cb), rounded off by 16 bits."""
    y, (front, back) = viewed(luma, np.int16), zipped(cb, cr)
    front, back = weighed_pairs(front, -11277, -23401), weighed_pairs(back, -11277, -23401)
    return (
        y + ((high_product(cr, 22971) + 32) >> 6),
        y + packed((front + (1 << 22)) >> 23, (back + (1 << 22)) >> 23),
        y + ((high_product(cb, 29033) + 32) >> 6),
    )


@helper
def _blend(near: Span, far: Span, x: int) -> Vector:
    return cast(load_lanes(near, x, 16), np.int16) * 3 + cast(load_lanes(far, x, 16), np.int16)
