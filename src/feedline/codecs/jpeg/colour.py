"""Rows of Y, Cb and Cr to planes of red, green and blue, rounded exactly as libjpeg-turbo rounds them."""

import numpy as np

from feedline.codecs.jpeg.header import NARROWEST
from feedline.native.jit import helper, routine
from feedline.native.spans import Span, address_of, span_at
from feedline.native.vector_bits import high_product, levels, load_lanes, shift_down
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
        y, cb, cr = _widened(luma, x), _widened(blue, x) - 128, _widened(red, x) - 128
        # These are (91881 cr), (-22554 cb - 46802 cr) and (116130 cb), rounded off by 16 bits, within 16 bits.
        carry = (shift_down(shift_down(cb * -22554, 1) + shift_down(cr * 18734, 1), 14) + 1) >> 1
        store(out, at + x, levels(y + cr + ((high_product(cr + cr, 26345) + 1) >> 1)))
        store(
            out, at + plane + x, levels(y - cr + high_product(cb, -22554) + high_product(cr, 18734) + carry)
        )
        store(out, at + 2 * plane + x, levels(y + cb + cb + ((high_product(cb + cb, -14942) + 1) >> 1)))


@helper
def _widened(row: Span, x: int) -> Vector:
    return cast(load_lanes(row, x, NARROWEST), np.int16)


@helper
def _blend(near: Span, far: Span, x: int) -> Vector:
    return cast(load_lanes(near, x, 16), np.int16) * 3 + cast(load_lanes(far, x, 16), np.int16)
