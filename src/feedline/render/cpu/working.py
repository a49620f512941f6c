"""What the in-place steps share: finding images, working memory, and moving levels to and from vectors."""

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import ADDRESS, HEIGHT, WIDTH
from feedline.native.jit import helper
from feedline.native.scratch import scratch
from feedline.native.spans import Span, address_of, holds_bytes, span_at
from feedline.native.vector_math import cast, load_before, store_before, where
from feedline.native.vectors import Vector
from feedline.render.cpu.canvas import Image, planar


def working_memory(table: Array, active: Array, planes: int, margin: int = 0, extra: int = 0) -> Array:
    """Words for `planes` copies of one channel of any active image, with `margin` more rows and columns."""
    largest = int(((table[:, HEIGHT] + margin) * (table[:, WIDTH] + margin))[active].max())
    return scratch("steps", 4 * (planes * largest + extra)).view(np.uint32)


@helper
def carve(memory: Array, start: int, length: int, like: object) -> Span:
    """`length` elements of the type of `like`, from word `start` of `memory` on."""
    return span_at(memory.ctypes.data + 4 * start, length, like)


@helper
def image_at(table: Array, sample: int, channels: int, like: Array) -> Image:
    height, width = table[sample, HEIGHT], table[sample, WIDTH]
    return planar(span_at(table[sample, ADDRESS], height * width * channels, like), height, width, channels)


@helper
def plane_of(image: Image, channel: int) -> Span:
    return span_at(address_of(image.data, channel * image.plane), image.plane, image.data)


@helper
def colour_channels(image: Image) -> int:
    """A second or fourth channel is alpha, which colour steps leave alone."""
    return 3 if image.channels >= 3 else 1


@helper
def read(data: Span, start: int, i: int, length: int) -> Vector:
    """As floats, the elements from `i` on of the run of `length` at `start`, and zeros beyond it."""
    return cast(load_before(data, start + i, start + length), np.float32)


@helper
def write(data: Span, start: int, i: int, length: int, values: Vector) -> None:
    """The inverse of `read`. Bytes are clamped and lose their fractions."""
    if holds_bytes(data):
        store_before(data, start + i, start + length, cast(clamped(cast(values, np.int32), 255), data))
    else:
        store_before(data, start + i, start + length, cast(values, data))


@helper
def clamped(values: Vector, top: float) -> Vector:
    values = where(values < 0, 0, values)
    return where(values > top, top, values)


@helper
def blend(values: Vector, base: Vector, factor: float, like: Span) -> Vector:
    """Move towards or away from `base`, ready to `write`. Halves of a level round up, as in Pillow."""
    if holds_bytes(like):
        # A larger factor changes nothing more, and would overflow.
        return base + (values - base) * min(factor, 256.0) + 0.5
    return clamped(base + (values - base) * factor, 1)
