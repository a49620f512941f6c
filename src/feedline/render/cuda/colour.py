"""Colour steps, in place on planar images, rounding as those of the CPU renderer do."""

from typing import Any

import triton
import triton.language as tl

from feedline.codecs import pixels
from feedline.transforms import plans as p


@triton.jit(do_not_specialize=["base", "slots"])
def jitter(
    table: tl.tensor,
    places: tl.tensor,
    active: tl.tensor,
    parameters: tl.tensor,
    greys: tl.tensor,
    base: tl.int64,
    slots: tl.int32,
    TYPE: tl.constexpr,
    COLOUR: tl.constexpr,
    MEASURE: tl.constexpr,
    BLOCK: tl.constexpr,
    STAMP: tl.constexpr,
) -> None:
    """A sample's parameters are `slots` operations and then their factors. At most one is CONTRAST.

    That one needs the mean grey of the image as it then is, which a launch with MEASURE adds up in `greys`.
    """
    BYTES: tl.constexpr = tl.uint8 == TYPE
    sample = tl.program_id(0).to(tl.int64)
    image, size = _image(table, places, active, base, TYPE)
    operations = parameters + sample * 2 * slots
    stop, level = slots, tl.full((), 0, tl.float32)
    if MEASURE:
        for slot in range(slots):
            stop = tl.where(tl.load(operations + slot) == p.CONTRAST, slot, stop)
        size = tl.where(stop < slots, size, 0)
    else:
        mean = tl.load(greys + sample) / tl.maximum(size, 1).to(tl.float64)
        level = (tl.floor(mean + 0.5) if BYTES else mean).to(tl.float32)

    for first in range(tl.program_id(1) * BLOCK, size, tl.num_programs(1) * BLOCK):
        place = first + tl.arange(0, BLOCK)
        red, green, blue = _load(image, place, size, COLOUR)
        for slot in range(stop):
            operation, factor = tl.load(operations + slot), tl.load(operations + slots + slot)
            if (operation == p.BRIGHTNESS) | (operation == p.CONTRAST):
                towards = tl.where(operation == p.CONTRAST, level, 0.0)
                red, green, blue = _blend(red, green, blue, towards, factor, BYTES)
            if COLOUR:
                if operation == p.SATURATION:
                    red, green, blue = _blend(red, green, blue, _grey(red, green, blue, BYTES), factor, BYTES)
                if operation == p.HUE:
                    red, green, blue = _turn_hue(red, green, blue, factor, BYTES)
        if MEASURE:
            grey = _grey(red, green, blue, BYTES) if COLOUR else red
            tl.atomic_add(
                greys + sample, tl.sum(tl.where(place < size, grey, 0.0).to(tl.float64)), sem="relaxed"
            )
        else:
            _store(image, place, size, red, green, blue, COLOUR)


@triton.jit(do_not_specialize=["base"])
def grey(
    table: tl.tensor,
    places: tl.tensor,
    active: tl.tensor,
    base: tl.int64,
    TYPE: tl.constexpr,
    BLOCK: tl.constexpr,
    STAMP: tl.constexpr,
) -> None:
    image, size = _image(table, places, active, base, TYPE)
    for first in range(tl.program_id(1) * BLOCK, size, tl.num_programs(1) * BLOCK):
        place = first + tl.arange(0, BLOCK)
        red, green, blue = _load(image, place, size, True)
        level = _grey(red, green, blue, tl.uint8 == TYPE)
        _store(image, place, size, level, level, level, True)


@triton.jit
def _image(
    table: tl.tensor, places: tl.tensor, active: tl.tensor, base: tl.tensor, TYPE: tl.constexpr
) -> Any:
    """This program's image, and the pixels of one plane: none if the step passes it over."""
    sample = tl.program_id(0).to(tl.int64)
    entry = table + sample * pixels.FIELDS
    size = (tl.load(entry + pixels.HEIGHT) * tl.load(entry + pixels.WIDTH)).to(tl.int32)
    wanted = (tl.load(places + sample) >= 0) & (tl.load(active + sample) != 0)
    return (tl.load(entry + pixels.ADDRESS) + base).to(tl.pointer_type(TYPE)), tl.where(wanted, size, 0)


@triton.jit
def _load(image: tl.tensor, place: tl.tensor, size: tl.tensor, COLOUR: tl.constexpr) -> Any:
    red = tl.load(image + place, place < size, 0).to(tl.float32)
    green, blue = red, red
    if COLOUR:
        green = tl.load(image + size + place, place < size, 0).to(tl.float32)
        blue = tl.load(image + 2 * size + place, place < size, 0).to(tl.float32)
    return red, green, blue


@triton.jit
def _store(
    image: tl.tensor,
    place: tl.tensor,
    size: tl.tensor,
    red: tl.tensor,
    green: tl.tensor,
    blue: tl.tensor,
    COLOUR: tl.constexpr,
) -> None:
    tl.store(image + place, red, place < size)
    if COLOUR:
        tl.store(image + size + place, green, place < size)
        tl.store(image + 2 * size + place, blue, place < size)


@triton.jit
def _blend(
    red: tl.tensor,
    green: tl.tensor,
    blue: tl.tensor,
    towards: tl.tensor,
    factor: tl.tensor,
    BYTES: tl.constexpr,
) -> Any:
    factor = factor.to(tl.float32)
    return (
        _clamped(towards + factor * (red - towards), BYTES),
        _clamped(towards + factor * (green - towards), BYTES),
        _clamped(towards + factor * (blue - towards), BYTES),
    )


@triton.jit
def _clamped(value: tl.tensor, BYTES: tl.constexpr) -> Any:
    top = 255.0 if BYTES else 1.0
    value = tl.floor(value + 0.5) if BYTES else value
    return tl.where(value < 0, 0.0, tl.where(value > top, top, value))


@triton.jit
def _grey(red: tl.tensor, green: tl.tensor, blue: tl.tensor, BYTES: tl.constexpr) -> Any:
    if BYTES:
        level = tl.floor((red * 19595 + green * 38470 + blue * 7471 + 32768) * (1 / 65536))
    else:
        level = red * 0.2989 + green * 0.587 + blue * 0.114
    return level


@triton.jit
def _turn_hue(
    red: tl.tensor, green: tl.tensor, blue: tl.tensor, shift: tl.tensor, BYTES: tl.constexpr
) -> Any:
    """Bytes go through 8-bit HSV, with Pillow's mix of single and double precision."""
    value = tl.maximum(tl.maximum(red, green), blue)
    spread = value - tl.minimum(tl.minimum(red, green), blue)
    divisor = tl.where(spread > 0, spread, 1.0)
    ahead = tl.div_rn(value - tl.where(red == value, blue, tl.where(green == value, red, green)), divisor)
    behind = tl.div_rn(value - tl.where(red == value, green, tl.where(green == value, blue, red)), divisor)
    start = tl.where(red == value, 0.0, tl.where(green == value, 2.0, 4.0))
    sixths = (start.to(tl.float64) + ahead - behind).to(tl.float32)
    saturation = tl.div_rn(spread, tl.where(spread > 0, value, 1.0))
    if BYTES:
        turn = sixths.to(tl.float64) / 6 + 1
        hue = ((turn - tl.floor(turn)).to(tl.float32).to(tl.float64) * 255).to(tl.int32)
        hue = 6 * ((hue + (shift * 255).to(tl.int32)) & 255)
        sector = hue // 255
        rest = tl.div_rn((hue - 255 * sector).to(tl.float32), 255.0)
        saturation = tl.div_rn(tl.floor(saturation.to(tl.float64) * 255).to(tl.float32), 255.0)
        drop = tl.where(
            sector % 2 == 1, (saturation * rest).to(tl.float64), saturation * (1 - rest.to(tl.float64))
        )
        low = tl.floor(value * (1 - saturation.to(tl.float64)) + 0.5).to(tl.float32)
        middle = tl.floor(value * (1 - drop) + 0.5).to(tl.float32)
    else:
        turn = tl.div_rn(sixths, 6.0) + shift.to(tl.float32)
        sixths = (turn - tl.floor(turn)) * 6
        sector, rest = sixths.to(tl.int32), sixths - tl.floor(sixths)
        low = _clamped(value * (1 - saturation), False)
        middle = _clamped(value * (1 - saturation * tl.where(sector % 2 == 1, rest, 1 - rest)), False)
    return (
        tl.where((sector < 1) | (sector > 4), value, tl.where((sector == 1) | (sector == 4), middle, low)),
        tl.where((sector == 1) | (sector == 2), value, tl.where((sector == 4) | (sector == 5), low, middle)),
        tl.where((sector == 3) | (sector == 4), value, tl.where((sector == 2) | (sector == 5), middle, low)),
    )
