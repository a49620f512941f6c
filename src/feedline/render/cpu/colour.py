"""Colour steps, in place on planar images. Bytes follow Pillow exactly; floats follow torchvision's tensors."""

import numpy as np

from feedline.aliases import Array
from feedline.images.pixels import ADDRESS, HEIGHT, WIDTH
from feedline.jit import helper, kernel, routine
from feedline.render.cpu.canvas import Image, planar
from feedline.render.cpu.spans import Span, holds_bytes, span_at
from feedline.transforms.plans import BRIGHTNESS, CONTRAST, HUE, SATURATION

_ZERO, _ONE = np.float32(0), np.float32(1)


@kernel
def jitter(table: Array, channels: int, active: Array, parameters: Array, like: Array) -> None:
    """`parameters` holds the operations in their order, and then their factors."""
    slots = parameters.shape[1] // 2
    for sample in range(len(table)):
        if not active[sample] or table[sample, ADDRESS] == 0:
            continue
        image = image_at(table, sample, channels, like)
        for slot in range(slots):
            operation, factor = parameters[sample, slot], parameters[sample, slots + slot]
            if operation == BRIGHTNESS:
                _blend_with_level(image, _ZERO, np.float32(factor))
            elif operation == CONTRAST:
                _blend_with_level(image, _mean_grey(image), np.float32(factor))
            elif operation == SATURATION and channels >= 3:
                _blend_with_grey(image, np.float32(factor))
            elif operation == HUE and channels >= 3:
                if holds_bytes(like):
                    _turn_hue_of_bytes(image, int(factor * 255))
                else:
                    _turn_hue_of_floats(image, np.float32(factor))


@kernel
def grey(table: Array, channels: int, active: Array, parameters: Array, like: Array) -> None:
    for sample in range(len(table)):
        if active[sample] and table[sample, ADDRESS] != 0:
            image = image_at(table, sample, channels, like)
            data, plane = image.data, image.plane
            for i in range(plane):
                level = _grey(data, i, plane)
                data[i], data[i + plane], data[i + 2 * plane] = level, level, level


@helper
def image_at(table: Array, sample: int, channels: int, like: Array) -> Image:
    height, width = table[sample, HEIGHT], table[sample, WIDTH]
    return planar(span_at(table[sample, ADDRESS], height * width * channels, like), height, width, channels)


@helper
def colour_channels(image: Image) -> int:
    """A second or fourth channel is alpha, which colour steps leave alone."""
    return 3 if image.channels >= 3 else 1


@helper
def blend(data: Span, i: int, base: np.float32, factor: np.float32) -> None:
    """Move an element towards or away from `base`, and clamp it. Halves of a level round up, as in Pillow."""
    value = base + factor * (np.float32(data[i]) - base)
    value += np.float32(0.5) if holds_bytes(data) else _ZERO
    top = np.float32(255) if holds_bytes(data) else _ONE
    value = _ZERO if value < _ZERO else value
    data[i] = top if value > top else value


@helper
def _grey(data: Span, i: int, plane: int) -> np.float32:
    red, green, blue = np.float32(data[i]), np.float32(data[i + plane]), np.float32(data[i + 2 * plane])
    if holds_bytes(data):
        # Pillow's fixed-point sum stays below 2**24, so floats hold it exactly.
        total = red * np.float32(19595) + green * np.float32(38470) + blue * np.float32(7471)
        return np.floor((total + np.float32(32768)) * np.float32(2.0**-16))
    return red * np.float32(0.2989) + green * np.float32(0.587) + blue * np.float32(0.114)


@routine
def _mean_grey(image: Image) -> np.float32:
    data, plane, is_colour = image.data, image.plane, image.channels >= 3
    # Sums of whole numbers vectorise; sums of floats do not.
    whole, total = 0, 0.0
    for i in range(plane):
        level = _grey(data, i, plane) if is_colour else np.float32(data[i])
        if holds_bytes(data):
            whole += int(np.int32(level))
        else:
            total += float(level)
    return np.float32(int(whole / plane + 0.5) if holds_bytes(data) else total / plane)


@routine
def _blend_with_level(image: Image, level: np.float32, factor: np.float32) -> None:
    for i in range(colour_channels(image) * image.plane):
        blend(image.data, i, level, factor)


@routine
def _blend_with_grey(image: Image, factor: np.float32) -> None:
    data, plane = image.data, image.plane
    for i in range(plane):
        level = _grey(data, i, plane)
        blend(data, i, level, factor)
        blend(data, i + plane, level, factor)
        blend(data, i + 2 * plane, level, factor)


@helper
def _hue_parts(data: Span, i: int, plane: int) -> tuple[np.float32, np.float32, np.float32]:
    """The hue in sixths of a turn from -1 to 5, the saturation, and the value."""
    red, green, blue = np.float32(data[i]), np.float32(data[i + plane]), np.float32(data[i + 2 * plane])
    value = max(red, green, blue)
    spread = value - min(red, green, blue)
    ahead = blue if red == value else (red if green == value else green)
    behind = green if red == value else (blue if green == value else red)
    sector = 0.0 if red == value else (2.0 if green == value else 4.0)
    divisor = spread if spread > _ZERO else _ONE
    sixths = np.float32(
        sector + np.float64((value - ahead) / divisor) - np.float64((value - behind) / divisor)
    )
    return sixths, spread / (value if spread > _ZERO else _ONE), value


@helper
def _store_sector(
    data: Span, i: int, plane: int, sector: np.float32, value: np.float32, low: np.float32, middle: np.float32
) -> None:
    """`sector` is the sixth of the colour wheel, 0 to 6. The channels are the value, `low` and `middle`."""
    data[i] = value if (sector < 1) | (sector > 4) else (middle if (sector == 1) | (sector == 4) else low)
    data[i + plane] = (
        value if (sector == 1) | (sector == 2) else (low if (sector == 4) | (sector == 5) else middle)
    )
    data[i + 2 * plane] = (
        value if (sector == 3) | (sector == 4) else (middle if (sector == 2) | (sector == 5) else low)
    )


@routine
def _turn_hue_of_bytes(image: Image, shift: int) -> None:
    """Through 8-bit HSV, with Pillow's mix of single and double precision."""
    data, plane = image.data, image.plane
    for i in range(plane):
        sixths, saturation, value = _hue_parts(data, i, plane)
        turn = np.float64(sixths) / 6.0 + 1.0
        level = np.float32(np.floor(np.float64(np.float32(turn - np.floor(turn))) * 255.0)) + np.float32(
            shift
        )
        level -= np.float32(256) * np.floor(level * np.float32(1 / 256))
        sector = np.floor(level * np.float32(6) / np.float32(255))
        rest = (level * np.float32(6) - sector * np.float32(255)) / np.float32(255)
        saturation = np.float32(np.floor(np.float64(saturation) * 255.0)) / np.float32(255)
        is_odd = (sector == 1) | (sector == 3) | (sector == 5)
        drop = np.float64(saturation * rest) if is_odd else np.float64(saturation) * (1.0 - np.float64(rest))
        low = np.float32(np.floor(np.float64(value) * (1.0 - np.float64(saturation)) + 0.5))
        _store_sector(
            data, i, plane, sector, value, low, np.float32(np.floor(np.float64(value) * (1.0 - drop) + 0.5))
        )


@routine
def _turn_hue_of_floats(image: Image, shift: np.float32) -> None:
    data, plane = image.data, image.plane
    for i in range(plane):
        sixths, saturation, value = _hue_parts(data, i, plane)
        turn = sixths / np.float32(6) + shift
        sixths = (turn - np.floor(turn)) * np.float32(6)
        sector = np.floor(sixths)
        is_odd = (sector == 1) | (sector == 3) | (sector == 5)
        drop = saturation * (sixths - sector if is_odd else _ONE - (sixths - sector))
        low = min(max(value * (_ONE - saturation), _ZERO), _ONE)
        _store_sector(data, i, plane, sector, value, low, min(max(value * (_ONE - drop), _ZERO), _ONE))
