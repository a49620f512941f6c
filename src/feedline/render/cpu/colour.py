"""Colour steps, in place on planar images. Bytes follow Pillow exactly; floats follow torchvision's tensors."""

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import ADDRESS
from feedline.native.jit import helper, kernel, routine
from feedline.native.spans import Span, holds_bytes
from feedline.native.vector_math import cast, floor, lane, where
from feedline.native.vectors import LANES, Vector
from feedline.render.cpu import byte_colour
from feedline.render.cpu.byte_colour import whole_runs
from feedline.render.cpu.canvas import Image
from feedline.render.cpu.lookup import look_up, looks_up_blocks
from feedline.render.cpu.working import blend, carve, clamped, colour_channels, image_at, read, write
from feedline.transforms.plans import BRIGHTNESS, CONTRAST, HUE, SATURATION

Colour = tuple[Vector, Vector, Vector]


@kernel
def jitter(table: Array, channels: int, active: Array, parameters: Array, like: Array) -> None:
    """`parameters` holds the operations in their order, and then their factors."""
    slots, memory = parameters.shape[1] // 2, np.empty(256, np.uint32)
    for sample in range(len(table)):
        if not active[sample] or table[sample, ADDRESS] == 0:
            continue
        image = image_at(table, sample, channels, like)
        for slot in range(slots):
            operation, factor = parameters[sample, slot], parameters[sample, slots + slot]
            if operation in (BRIGHTNESS, CONTRAST):
                base = _mean_grey(image) if operation == CONTRAST else 0.0
                _blend_with_level(image, base, factor, carve(memory, 0, 256, like))
            elif operation == SATURATION and channels >= 3:
                _blend_with_grey(image, factor)
            elif operation == HUE and channels >= 3:
                if holds_bytes(like):
                    _turn_hue_of_bytes(image, int(factor * 255))
                else:
                    _turn_hue_of_floats(image, factor)


@kernel
def grey(table: Array, channels: int, active: Array, parameters: Array, like: Array) -> None:
    for sample in range(len(table)):
        if active[sample] and table[sample, ADDRESS] != 0:
            image = image_at(table, sample, channels, like)
            levels, whole = whole_runs(image.data, image.plane, 3)
            for i in range(byte_colour.turn_grey(levels, image.plane, whole), image.plane, LANES):
                level = _luma(_colour_at(image, i), image.data)
                _set_colour(image, i, (level, level, level))


@kernel
def permute(table: Array, channels: int, active: Array, parameters: Array, like: Array) -> None:
    """`parameters` holds, for each of the three colours, the channel that it is taken from."""
    for sample in range(len(table)):
        if active[sample] and table[sample, ADDRESS] != 0:
            image = image_at(table, sample, channels, like)
            data, plane = image.data, image.plane
            red, green, blue = (
                int(parameters[sample, 0]) * plane,
                int(parameters[sample, 1]) * plane,
                int(parameters[sample, 2]) * plane,
            )
            for i in range(0, plane, LANES):
                colour = read(data, red, i, plane), read(data, green, i, plane), read(data, blue, i, plane)
                _set_colour(image, i, colour)


@helper
def _colour_at(image: Image, i: int) -> Colour:
    """LANES pixels from `i` on, black beyond the last."""
    data, plane = image.data, image.plane
    return read(data, 0, i, plane), read(data, plane, i, plane), read(data, 2 * plane, i, plane)


@helper
def _set_colour(image: Image, i: int, colour: Colour) -> None:
    for channel in range(3):
        write(image.data, channel * image.plane, i, image.plane, colour[channel])


@helper
def _luma(colour: Colour, like: Span) -> Vector:
    red, green, blue = colour
    if holds_bytes(like):
        level = byte_colour.luma(cast(red, np.int32), cast(green, np.int32), cast(blue, np.int32))
        return cast(level, np.float32)
    return red * 0.2989 + green * 0.587 + blue * 0.114


@routine
def _mean_grey(image: Image) -> float:
    data, plane, sums = image.data, image.plane, cast(0, np.float64)
    levels, whole = whole_runs(data, plane, image.channels)
    done = whole if image.channels >= 3 else 0
    total = byte_colour.sum_greys(levels, plane, done)
    for i in range(done, plane, LANES):
        level = _luma(_colour_at(image, i), data) if image.channels >= 3 else read(data, 0, i, plane)
        sums = sums + cast(level, np.float64)
    for place in range(LANES):
        total += lane(sums, place)
    return np.floor(total / plane + 0.5) if holds_bytes(data) else total / plane


@routine
def _blend_with_level(image: Image, base: float, factor: float, table: Span) -> None:
    length = colour_channels(image) * image.plane
    if holds_bytes(table) and looks_up_blocks():
        for level in range(256):
            table[level] = level
        _blend_run(table, 0, 256, base, factor)
        look_up(image.data, length, table)
    else:
        levels, whole = whole_runs(image.data, length, 1)
        done = byte_colour.blend_with_level(levels, whole, int(base) if whole else 0, factor)
        _blend_run(image.data, done, length, base, factor)


@helper
def _blend_run(data: Span, start: int, length: int, base: float, factor: float) -> None:
    for i in range(start, length, LANES):
        write(data, 0, i, length, blend(read(data, 0, i, length), cast(base, np.float32), factor, data))


@routine
def _blend_with_grey(image: Image, factor: float) -> None:
    data = image.data
    levels, whole = whole_runs(data, image.plane, 3)
    for i in range(byte_colour.blend_with_grey(levels, image.plane, whole, factor), image.plane, LANES):
        red, green, blue = colour = _colour_at(image, i)
        base = _luma(colour, data)
        colour = (
            blend(red, base, factor, data),
            blend(green, base, factor, data),
            blend(blue, base, factor, data),
        )
        _set_colour(image, i, colour)


@helper
def _hue_parts(colour: Colour) -> tuple[Vector, Vector, Vector]:
    """The hue in sixths of a turn from -1 to 5, the highest channel, and how far below it the lowest is."""
    red, green, blue = colour
    high, low = where(red > green, red, green), where(red < green, red, green)
    value = where(high > blue, high, blue)
    spread = value - where(low < blue, low, blue)
    is_red, is_green, divisor = red == value, green == value, where(spread > 0, spread, 1)
    ahead = cast((value - where(is_red, blue, where(is_green, red, green))) / divisor, np.float64)
    behind = cast((value - where(is_red, green, where(is_green, blue, red))) / divisor, np.float64)
    sector = cast(where(is_red, 0, where(is_green, 2, 4)), np.float64)
    return cast(sector + ahead - behind, np.float32), value, spread


@helper
def _of_sector(sector: Vector, value: Vector, low: Vector, middle: Vector) -> Colour:
    """`sector` is the sixth of the colour wheel, 0 to 6. The channels are `value`, `low` and `middle`."""
    first, second, third, fourth, fifth = sector == 1, sector == 2, sector == 3, sector == 4, sector == 5
    return (
        where(first | fourth, middle, where(second | third, low, value)),
        where(first | second, value, where(fourth | fifth, low, middle)),
        where(third | fourth, value, where(second | fifth, middle, low)),
    )


@helper
def _is_odd(sector: Vector) -> Vector:
    return (sector == 1) | (sector == 3) | (sector == 5)


@routine
def _turn_hue_of_bytes(image: Image, shift: int) -> None:
    """Through 8-bit HSV. Doubles appear only where their rounding decides one of Pillow's levels."""
    # In one loop the chain of results is too long for the processor to overlap with the next.
    for i in range(0, image.plane, LANES):
        sixths, value, spread = _hue_parts(_colour_at(image, i))
        turn = cast(sixths, np.float64) * (1 / 6)
        turn = cast(cast(turn - floor(turn), np.float32), np.float64)
        hue = cast((cast(turn * 255, np.int32) + shift) & 255, np.float32)
        _set_colour(image, i, (hue, spread * 255 / where(value > 0, value, 1), value))
    for i in range(0, image.plane, LANES):
        hue, saturation, value = _colour_at(image, i)
        sixths, saturation = hue * 6, saturation / 255
        sector = floor((sixths + 0.5) * (1 / 255))
        rest = (sixths - sector * 255) / 255
        falling = cast(saturation * rest, np.float64)
        rising = cast(saturation, np.float64) * (1 - cast(rest, np.float64))
        middle = cast(value, np.float64) * (1 - where(_is_odd(sector), falling, rising)) + 0.5
        low = value * (1 - saturation) + 0.5
        _set_colour(image, i, _of_sector(sector, value, low, cast(floor(middle), np.float32)))


@routine
def _turn_hue_of_floats(image: Image, shift: float) -> None:
    for i in range(0, image.plane, LANES):
        sixths, value, spread = _hue_parts(_colour_at(image, i))
        turn = sixths / 6 + shift
        sixths = (turn - floor(turn)) * 6
        sector, saturation = floor(sixths), spread / where(spread > 0, value, 1)
        drop = saturation * where(_is_odd(sector), sixths - sector, 1 - (sixths - sector))
        low, middle = clamped(value * (1 - saturation), 1), clamped(value * (1 - drop), 1)
        _set_colour(image, i, _of_sector(sector, value, low, middle))
