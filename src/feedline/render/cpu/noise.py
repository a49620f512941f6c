"""Noise and erased rectangles, in place on planar images. A plan gives each image the seed of its noise."""

import math

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import ADDRESS
from feedline.native.jit import helper, kernel, routine
from feedline.native.spans import Span, holds_bytes
from feedline.order.streams import bits
from feedline.render.cpu.canvas import Image
from feedline.render.cpu.working import carve, image_at

_PAIRS = 256
_ZERO, _ONE = np.float32(0), np.float32(1)
_ROOT_HALF_BITS = 0x3F3504F3
_LOG_SERIES = tuple(np.float32(2 / odd) for odd in (7, 5, 3, 1))
_SINE_SERIES = tuple(np.float32((-1) ** k / math.factorial(2 * k + 1)) for k in range(4, -1, -1))
_COSINE_SERIES = tuple(np.float32((-1) ** k / math.factorial(2 * k)) for k in range(5, -1, -1))


def add_noise(table: Array, channels: int, active: Array, parameters: Array, like: Array) -> None:
    """`parameters` holds a seed in 0..1, the mean, the deviation, and whether to clamp floats."""
    _add_noise(table, channels, active, parameters, like, np.empty(2 * _PAIRS, np.float32))


def erase_with_noise(table: Array, channels: int, active: Array, parameters: Array, like: Array) -> None:
    """`parameters` holds a rectangle and a seed."""
    _erase_with_noise(table, channels, active, parameters, like, np.empty(2 * _PAIRS, np.float32))


@kernel
def erase(table: Array, channels: int, active: Array, parameters: Array, like: Array) -> None:
    """`parameters` holds a rectangle, which may overhang, and the fill of each channel."""
    for sample in range(len(table)):
        if active[sample] and table[sample, ADDRESS] != 0:
            image = image_at(table, sample, channels, like)
            corner, height, width = _rectangle(image, parameters, sample)
            for channel in range(channels):
                fill = np.float32(parameters[sample, 4 + channel])
                for y in range(height):
                    start = corner + channel * image.plane + y * image.pitch
                    for x in range(width):
                        image.data[start + x] = fill


@kernel
def _add_noise(
    table: Array, channels: int, active: Array, parameters: Array, like: Array, memory: Array
) -> None:
    normals, scale = carve(memory, 0, len(memory), memory), 255 if holds_bytes(like) else 1
    for sample in range(len(table)):
        if not active[sample] or table[sample, ADDRESS] == 0:
            continue
        image = image_at(table, sample, channels, like)
        data, length = image.data, channels * image.plane
        mean, sigma = np.float32(parameters[sample, 1] * scale), np.float32(parameters[sample, 2] * scale)
        low, high = (
            (_ZERO, np.float32(scale)) if parameters[sample, 3] else (np.float32(-np.inf), np.float32(np.inf))
        )
        for start in range(0, length, 2 * _PAIRS):
            _draw_normals(parameters[sample, 0], start, normals)
            for i in range(min(2 * _PAIRS, length - start)):
                noise = mean + sigma * normals[i]
                # On bytes, torchvision drops the fraction of the noise.
                value = np.float32(data[start + i]) + (np.trunc(noise) if holds_bytes(like) else noise)
                value = low if value < low else value
                data[start + i] = high if value > high else value


@kernel
def _erase_with_noise(
    table: Array, channels: int, active: Array, parameters: Array, like: Array, memory: Array
) -> None:
    normals = carve(memory, 0, len(memory), memory)
    for sample in range(len(table)):
        if not active[sample] or table[sample, ADDRESS] == 0:
            continue
        image = image_at(table, sample, channels, like)
        corner, height, width = _rectangle(image, parameters, sample)
        used = 0
        for row in range(channels * height):
            place, left = corner + row // height * image.plane + row % height * image.pitch, width
            while left:
                start = used % (2 * _PAIRS)
                if start == 0:
                    _draw_normals(parameters[sample, 4], used, normals)
                count = min(left, 2 * _PAIRS - start)
                for i in range(count):
                    image.data[place + i] = normals[start + i]
                place, left, used = place + count, left - count, used + count


@helper
def _rectangle(image: Image, parameters: Array, sample: int) -> tuple[int, int, int]:
    """The first element, height and width of the part that lies inside the image."""
    top, left = int(parameters[sample, 0]), int(parameters[sample, 1])
    bottom = min(top + int(parameters[sample, 2]), image.height)
    right = min(left + int(parameters[sample, 3]), image.width)
    top, left = max(top, 0), max(left, 0)
    return top * image.pitch + left, max(bottom - top, 0), max(right - left, 0)


@routine
def _draw_normals(seed: float, counter: int, normals: Span) -> None:
    """Box and Muller's method. Series stand in for the C library: they vectorise, and are the same everywhere."""
    key = bits(np.uint64(seed * 2.0**53), 0)
    for i in range(_PAIRS):
        word = bits(key, counter + i)
        first, second = np.int32(word >> np.uint64(33)), np.int32(word)
        radius = np.sqrt(np.float32(-2) * _log((np.float32(first) + _ONE) * np.float32(2.0**-31)))
        # Half a turn, and the lowest bit for the side.
        angle = np.float32(second) * np.float32(math.pi * 2.0**-32)
        square = angle * angle
        normals[i] = radius * angle * _series(_SINE_SERIES, square)
        normals[_PAIRS + i] = (radius if second & 1 else -radius) * _series(_COSINE_SERIES, square)


@helper
def _log(value: np.float32) -> np.float32:
    word = np.float32(value).view(np.int32)
    exponent = np.int32(np.int32(word - _ROOT_HALF_BITS) >> 23)
    mantissa = np.int32(word - (exponent << 23)).view(np.float32)
    ratio = (mantissa - _ONE) / (mantissa + _ONE)
    return ratio * _series(_LOG_SERIES, ratio * ratio) + np.float32(exponent) * np.float32(math.log(2))


@helper
def _series(coefficients: tuple[np.float32, ...], value: np.float32) -> np.float32:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * value + coefficient
    return total
