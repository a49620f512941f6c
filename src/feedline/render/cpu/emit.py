"""The last part of a stage: compact planes into the output's dtype and layout."""

import numpy as np

from feedline.native.jit import helper, routine
from feedline.native.spans import Span, address_of, item_size
from feedline.native.vector_math import lane
from feedline.native.vectors import LANES, Vector, load, prefetch, store_pixels
from feedline.render.cpu.arithmetic import converted
from feedline.render.cpu.canvas import Image, last_fit
from feedline.transforms.plans import FEWEST_LEVELS, MEAN, STD

Scaling = tuple[np.float32, np.float32, np.float32]


@routine
def emit(
    image: Image, levels: Span, target: Span, interleaved: bool, past_cache: bool, upcoming: int
) -> None:
    """`image` has at least LANES pixels. The memory at `upcoming`, the next source, is fetched meanwhile."""
    size, channels = image.height * image.width, image.channels
    # The first and last vectors may overlap their neighbours, so that all between them are aligned.
    if not interleaved or channels == 1:
        for channel in range(channels):
            scaling, place = _scaling(levels, channels, channel), channel * size
            head = _to_alignment(target, place, 1)
            if head:
                store_pixels(target, place, (_vector(image, channel, 0, scaling, target),), False)
            i, streaming = head, past_cache and head < LANES
            while i + LANES <= size:
                prefetch(upcoming + (place + i) * item_size(image.data))
                store_pixels(target, place + i, (_vector(image, channel, i, scaling, target),), streaming)
                i += LANES
            if i < size:
                i = size - LANES
                store_pixels(target, place + i, (_vector(image, channel, i, scaling, target),), False)
        return

    # With the count as a constant, LLVM finds the few shuffles that interleaving needs.
    if channels == 3:
        _interleave(image, 3, levels, target, past_cache, upcoming)
    elif channels <= 4:
        _interleave(image, channels, levels, target, past_cache, upcoming)
    else:
        _interleave_bands(image, levels, target)


@helper
def _interleave(
    image: Image, channels: int, levels: Span, target: Span, past_cache: bool, upcoming: int
) -> None:
    size, head = image.height * image.width, _to_alignment(target, 0, channels)
    scalings = _scaling(levels, 4, 0), _scaling(levels, 4, 1), _scaling(levels, 4, 2), _scaling(levels, 4, 3)
    for block in range(head - LANES if head else 0, size, LANES):
        i = last_fit(block, size, LANES)
        streaming = past_cache and i == block and head < LANES
        prefetch(upcoming + i * channels * item_size(image.data))
        first, second = _vector(image, 0, i, scalings[0], target), _vector(image, 1, i, scalings[1], target)
        if channels == 2:
            store_pixels(target, 2 * i, (first, second), streaming)
            continue
        third = _vector(image, 2, i, scalings[2], target)
        if channels == 3:
            store_pixels(target, 3 * i, (first, second, third), streaming)
        else:
            fourth = _vector(image, 3, i, scalings[3], target)
            store_pixels(target, 4 * i, (first, second, third, fourth), streaming)


@helper
def _interleave_bands(image: Image, levels: Span, target: Span) -> None:
    size, channels = image.height * image.width, image.channels
    for block in range(0, size, LANES):
        i = last_fit(block, size, LANES)
        for channel in range(channels):
            values = _vector(image, channel, i, _scaling(levels, channels, channel), target)
            for pixel in range(LANES):
                target[(i + pixel) * channels + channel] = lane(values, pixel)


@helper
def _scaling(levels: Span, channels: int, channel: int) -> Scaling:
    pitch = max(channels, FEWEST_LEVELS)
    std = levels[pitch * STD + channel]
    return levels[pitch * MEAN + channel], std, np.float32(1) / std


@helper
def _vector(image: Image, channel: int, i: int, scaling: Scaling, target: Span) -> Vector:
    return converted(load(image.data, image.origin + channel * image.plane + i), scaling, target)


@helper
def _to_alignment(target: Span, place: int, channels: int) -> int:
    """How many pixels from `place` the first aligned one lies; LANES if none is."""
    pixels = 0
    while pixels < LANES and address_of(target, place + pixels * channels) & (LANES * item_size(target) - 1):
        pixels += 1
    return pixels
