"""Pillow's Gaussian blur, bit for bit, in place on planar images: three box blurs along each axis.

A strip of LANES rows or columns goes through all its passes while it is in the nearest cache.
"""

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import ADDRESS, HEIGHT
from feedline.native.jit import helper, kernel, routine
from feedline.native.scratch import scratch
from feedline.native.spans import Span, address_of, holds_bytes, span_at
from feedline.native.vector_math import cast, load_before, store_before
from feedline.native.vectors import LANES, Vector, load, store
from feedline.render.cpu.canvas import transpose
from feedline.render.cpu.working import carve, image_at, plane_of

_PASSES, _WEIGHT_BITS = 3, 24


def pillow_blur(table: Array, channels: int, active: Array, parameters: Array, like: Array) -> None:
    """`parameters` holds the standard deviation, or one across and one down."""
    length = LANES * int(table[:, HEIGHT:].max())
    memory = scratch("steps", 12 * length).view(np.int32 if like.dtype == np.uint8 else np.float32)
    _box_blur(table, channels, active, _box_radii(parameters), like, memory, length)


def _box_radii(deviations: Array) -> Array:
    """Of the boxes whose passes add up to these deviations (Gwosdek et al., 2011), in Pillow's precision."""
    variances = np.square(np.asarray(deviations, np.float32)) / _PASSES
    lengths = np.sqrt(12 * variances.astype(np.float64) + 1).astype(np.float32)
    whole = np.floor((lengths.astype(np.float64) - 1) / 2).astype(np.float32)
    rest = (2 * whole + 1) * (whole * (whole + 1) - 3 * variances)
    return np.maximum(whole + rest / (6 * (variances - (whole + 1) * (whole + 1))), 0)


@kernel
def _box_blur(
    table: Array, channels: int, active: Array, radii: Array, like: Array, memory: Array, length: int
) -> None:
    """`memory` holds three strips of `length`, and its dtype is that of the sums."""
    strips = carve(memory, 0, length, memory), carve(memory, length, length, memory)
    turned = carve(memory, 2 * length, length, like)
    for i in range(length):
        turned[i] = 0  # Left-over bits could be denormals, which are slow.
    for sample in range(len(table)):
        if not active[sample] or table[sample, ADDRESS] == 0:
            continue
        image = image_at(table, sample, channels, like)
        height, width = image.height, image.width
        across, down = radii[sample, 0], radii[sample, -1]
        for channel in range(channels):
            data = plane_of(image, channel)
            for top in range(0, height if across else 0, LANES):
                rows = min(height - top, LANES)
                transpose(data, top * width, width, rows, width, turned, 0, LANES)
                _blur_columns(turned, LANES, width, LANES, across, strips)
                transpose(turned, 0, LANES, width, rows, data, top * width, width)
            for left in range(0, width if down else 0, LANES):
                part = span_at(address_of(data, left), image.plane - left, data)
                _blur_columns(part, width, height, min(width - left, LANES), down, strips)


@routine
def _blur_columns(
    data: Span, pitch: int, height: int, width: int, radius: float, strips: tuple[Span, Span]
) -> None:
    """Blur down the first `width` columns of `data`, which are at most LANES."""
    source, target = strips
    for y in range(height):
        store(source, y * LANES, cast(load_before(data, y * pitch, y * pitch + width), source))
    reach, last = int(radius), (height - 1) * LANES
    weights = _weights(radius, data)
    for _ in range(_PASSES):
        # The sum over the whole pixels of the box one row above the image, whose edges repeat.
        total = load(source, 0) * (reach + 1) + load(source, last) * max(reach - height, 0)
        for y in range(min(reach, height)):
            total = total + load(source, y * LANES)
        ahead = load(source, min(reach * LANES, last))
        for at in range(0, last + 1, LANES):
            behind = load(source, max(at - (reach + 1) * LANES, 0))
            total, ahead = total + (ahead - behind), load(source, min(at + (reach + 1) * LANES, last))
            store(target, at, _mean(total, ahead + behind, weights, data, target))
        source, target = target, source
    for y in range(height):
        store_before(data, y * pitch, y * pitch + width, cast(load(source, y * LANES), data))


@helper
def _weights(radius: float, data: Span) -> tuple[float, float]:
    """Of each whole pixel in the box, and of the two that its ends cut. Those of bytes are in fixed point."""
    whole = 2 * int(radius) + 1
    if holds_bytes(data):
        inner = int(np.float32(1 << _WEIGHT_BITS) / (np.float32(radius) * np.float32(2) + np.float32(1)))
        return float(inner), float(((1 << _WEIGHT_BITS) - whole * inner) // 2)
    return 1 / (2 * radius + 1), (1 - whole / (2 * radius + 1)) / 2


@helper
def _mean(total: Vector, ends: Vector, weights: tuple[float, float], data: Span, like: Span) -> Vector:
    weighed = total * weights[0] + ends * weights[1]
    if holds_bytes(data):
        # The sum fills all 32 bits, so the mask undoes the shift's sign.
        return cast(((cast(weighed, np.int32) + (1 << _WEIGHT_BITS - 1)) >> _WEIGHT_BITS) & 255, like)
    return weighed
