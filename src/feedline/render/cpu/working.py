"""Working memory for the steps that need some."""

import numpy as np

from feedline.aliases import Array
from feedline.images.pixels import HEIGHT, WIDTH
from feedline.images.scratch import scratch
from feedline.jit import helper
from feedline.render.cpu.spans import Span, span_at


def working_memory(table: Array, active: Array, planes: int, margin: int = 0, extra: int = 0) -> Array:
    """Words for `planes` copies of one channel of any active image, with `margin` more rows and columns."""
    largest = int(((table[:, HEIGHT] + margin) * (table[:, WIDTH] + margin))[active].max())
    return scratch("steps", 4 * (planes * largest + extra)).view(np.uint32)


@helper
def carve(memory: Array, start: int, length: int, like: object) -> Span:
    """`length` elements of the type of `like`, from word `start` of `memory` on."""
    return span_at(memory.ctypes.data + 4 * start, length, like)
