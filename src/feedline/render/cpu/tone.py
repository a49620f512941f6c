"""Steps of tone, in place on planar images. Bytes follow Pillow exactly; floats follow torchvision's tensors."""

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import ADDRESS
from feedline.native.jit import helper, kernel, routine
from feedline.native.spans import Span, address_of, holds_bytes, span_at
from feedline.native.vector_math import cast, floor
from feedline.native.vectors import LANES, Vector, load
from feedline.render.cpu.lookup import look_up
from feedline.render.cpu.working import (
    blend,
    carve,
    colour_channels,
    image_at,
    plane_of,
    read,
    working_memory,
    write,
)

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
# Neighbouring pixels are often equal, and would wait for each other to raise the same count.
_HISTOGRAMS = 4


@kernel
def solarize(table: Array, channels: int, active: Array, parameters: Array, like: Array) -> None:
    for sample in range(len(table)):
        if not active[sample] or table[sample, ADDRESS] == 0:
            continue
        data, length = _colours(table, sample, channels, like)
        threshold = np.float32(parameters[sample, 0])
        if not holds_bytes(like):
            for i in range(length):
                data[i] = _ONE - data[i] if data[i] >= threshold else data[i]
        elif threshold <= 255:
            lowest = np.uint8(np.ceil(max(threshold, _ZERO)))
            for i in range(length):
                level = np.uint8(data[i])
                data[i] = level ^ (255 if level >= lowest else 0)


@kernel
def posterize(table: Array, channels: int, active: Array, parameters: Array, like: Array) -> None:
    for sample in range(len(table)):
        if not active[sample] or table[sample, ADDRESS] == 0:
            continue
        data, length = _colours(table, sample, channels, like)
        bits = int(parameters[sample, 0])
        kept, steps = np.uint8(0xFF00 >> bits), np.float32(1 << bits)
        for i in range(length):
            if holds_bytes(like):
                data[i] = np.uint8(data[i]) & kept
            else:
                data[i] = _clamped(np.floor(np.float32(data[i]) * steps), steps - _ONE) * (_ONE / steps)


@kernel
def autocontrast(table: Array, channels: int, active: Array, parameters: Array, like: Array) -> None:
    for sample in range(len(table)):
        if active[sample] and table[sample, ADDRESS] != 0:
            image = image_at(table, sample, channels, like)
            for channel in range(colour_channels(image)):
                _stretch(plane_of(image, channel), image.plane)


def equalize(table: Array, channels: int, active: Array, parameters: Array, like: Array) -> None:
    _equalize(table, channels, active, like, np.empty(256 * _HISTOGRAMS, np.uint32))


def map_levels(table: Array, channels: int, active: Array, parameters: Array, like: Array) -> None:
    """`parameters` holds what each of the 256 levels becomes, for all colours or for one after another."""
    levels = parameters.clip(0, 255).astype(like.dtype)
    _map_all(table, channels, active, levels if like.dtype == np.uint8 else levels / np.float32(255))


def sharpness(table: Array, channels: int, active: Array, parameters: Array, like: Array) -> None:
    _sharpen(table, channels, active, parameters, like, working_memory(table, active, 1, extra=LANES))


@kernel
def _equalize(table: Array, channels: int, active: Array, like: Array, memory: Array) -> None:
    counts = carve(memory, 0, len(memory), memory)
    for sample in range(len(table)):
        if active[sample] and table[sample, ADDRESS] != 0:
            image = image_at(table, sample, channels, like)
            for channel in range(colour_channels(image)):
                _flatten_histogram(plane_of(image, channel), image.plane, counts)


@kernel
def _map_all(table: Array, channels: int, active: Array, levels: Array) -> None:
    for sample in range(len(table)):
        if active[sample] and table[sample, ADDRESS] != 0:
            image = image_at(table, sample, channels, levels)
            for channel in range(colour_channels(image)):
                entries = levels[sample, 256 * channel % levels.shape[1] :]
                _map_levels(plane_of(image, channel), image.plane, span_at(entries.ctypes.data, 256, levels))


@kernel
def _sharpen(
    table: Array, channels: int, active: Array, parameters: Array, like: Array, memory: Array
) -> None:
    """Blend with a 3x3 smoothing. The outermost pixels stay as they are."""
    copy = carve(memory, 0, len(memory), like)
    for sample in range(len(table)):
        image = image_at(table, sample, channels, like)
        if not active[sample] or table[sample, ADDRESS] == 0 or min(image.height, image.width) < 3:
            continue
        width, factor = image.width, parameters[sample, 0]
        for channel in range(colour_channels(image)):
            data = plane_of(image, channel)
            for i in range(image.plane):
                copy[i] = data[i]
            # One run over all inner rows vectorises best. It spoils their ends, which are then put back.
            stop = image.plane - width - 1
            for i in range(width + 1, stop, LANES):
                own = read(copy, 0, i, stop)
                write(data, 0, i, stop, blend(own, _smoothed(copy, i, width, own), factor, data))
            for i in range(width, image.plane, width):
                data[i - 1], data[i] = copy[i - 1], copy[i]


@helper
def _colours(table: Array, sample: int, channels: int, like: Array) -> tuple[Span, int]:
    image = image_at(table, sample, channels, like)
    return image.data, colour_channels(image) * image.plane


@helper
def _clamped(value: np.float32, top: np.float32) -> np.float32:
    """Not a number becomes 0."""
    value = value if value > _ZERO else _ZERO
    return value if value < top else top


@helper
def _smoothed(data: Span, i: int, width: int, own: Vector) -> Vector:
    if holds_bytes(data):
        return floor((cast(_around(data, i, width, np.int16), np.float32) + own * 5) * (1 / 13) + 0.5)
    return (_around(data, i, width, np.float32) + own * 5) * (1 / 13)


@helper
def _around(data: Span, i: int, width: int, like: object) -> Vector:
    total = cast(load(data, i - 1), like) + cast(load(data, i + 1), like)
    for across in range(i - 1, i + 2):
        total = total + cast(load(data, across - width), like) + cast(load(data, across + width), like)
    return total


@routine
def _stretch(data: Span, length: int) -> None:
    low = high = data[0]
    for i in range(length):
        low, high = min(low, data[i]), max(high, data[i])
    darkest, spread = np.float32(low), np.float32(high) - np.float32(low)
    if not holds_bytes(data):
        darkest, spread = (darkest, spread) if spread > 0 else (_ZERO, _ONE)
        for i in range(length):
            data[i] = _clamped((np.float32(data[i]) - darkest) / spread, _ONE)
    elif 0 < spread < 255:
        # The half makes truncating the product equal to dividing whole numbers.
        gain, half = np.float32(255) / spread, _HALF / spread
        for i in range(length):
            data[i] = np.int32((np.float32(data[i]) - darkest) * gain + half)


@helper
def _level(data: Span, i: int) -> int:
    if holds_bytes(data):
        return int(np.int64(data[i]))
    return int(_clamped(np.float32(data[i]), _ONE) * np.float32(255.999))


@routine
def _flatten_histogram(data: Span, length: int, counts: Span) -> None:
    for level in range(256 * _HISTOGRAMS):
        counts[level] = 0
    whole = length - length % _HISTOGRAMS
    for i in range(0, whole, _HISTOGRAMS):
        for turn in range(_HISTOGRAMS):
            counts[256 * turn + _level(data, i + turn)] += 1
    for i in range(whole, length):
        counts[_level(data, i)] += 1
    for turn in range(1, _HISTOGRAMS):
        for level in range(256):
            counts[level] += counts[256 * turn + level]

    lightest = 255
    while counts[lightest] == 0:
        lightest -= 1
    step = (length - int(np.int64(counts[lightest]))) // 255
    lookup = span_at(address_of(counts, 256), 256, data)
    below, inverse = step // 2, 1 / max(step, 1)
    for level in range(256):
        mapped = min(int((below + 0.5) * inverse), 255) if step else level
        if holds_bytes(data):
            lookup[level] = mapped
        else:
            lookup[level] = np.float32(mapped) / np.float32(255)
        below += int(np.int64(counts[level]))
    _map_levels(data, length, lookup)


@helper
def _map_levels(data: Span, length: int, lookup: Span) -> None:
    if holds_bytes(data):
        look_up(data, length, lookup)
    else:
        for i in range(length):
            data[i] = lookup[_level(data, i)]
