"""JPEG decoding in three kernels, with the integer arithmetic of libjpeg-turbo, and so with Pillow's pixels.

Coefficients and samples lie in blocks of 64, in the order in which the kept MCUs of each file hold them.
"""

from typing import Any

import numpy as np
import triton
import triton.language as tl

from feedline.codecs.jpeg import header as h
from feedline.render.cuda import lanes as f

# One pass of the accurate integer inverse DCT is exactly a product with this matrix: [sample, frequency],
# scaled by 2**13 * sqrt(2). The second half mirrors the first, with the odd frequencies negated.
_HALF = np.array(
    [
        [8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260],
        [8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436],
        [8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633],
        [8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363],
    ]
)
COSINES = np.vstack([_HALF, _HALF[::-1] * (-1) ** np.arange(8)]).astype(np.int32)


@triton.jit(do_not_specialize=["lane_count", "word_count"])
def read_coefficients(
    lanes: tl.tensor,
    images: tl.tensor,
    words: tl.tensor,
    tables: tl.tensor,
    quantisers: tl.tensor,
    coefficients: tl.tensor,
    lane_count: tl.int32,
    word_count: tl.int32,
    BLOCK: tl.constexpr,
    STAMP: tl.constexpr,
) -> None:
    """Each lane takes one code a step, without branching, and scatters into `coefficients`, which are zero.

    Whatever the bits say, each step moves on by a coefficient and stays inside the arrays.
    """
    number = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    lane = lanes + tl.minimum(number, lane_count - 1) * f.LANE_FIELDS
    left = tl.where(number < lane_count, tl.load(lane + f.COUNT), 0)
    word, position, mcu = tl.load(lane + f.WORD), tl.load(lane + f.BIT), tl.load(lane + f.MCU)
    luma_dc, blue_dc = tl.load(lane + f.PREDICTORS), tl.load(lane + f.PREDICTORS + 1)
    red_dc = tl.load(lane + f.PREDICTORS + 2)

    image = images + tl.load(lane + f.IMAGE) * f.IMAGE_FIELDS
    quantisers += tl.load(lane + f.IMAGE) * (3 * 64)
    tables += tl.load(image + f.TABLES)
    coefficients += tl.load(image + f.FIRST_BLOCK) * 64
    last_pair, columns, interval = _get(image, f.PAIRS) - 1, _get(image, h.COLUMNS), _get(image, h.INTERVAL)
    luma = _get(image, h.ACROSS) * _get(image, h.DOWN)
    blocks = luma + _get(image, h.COMPONENTS) - 1
    first_column, kept_columns = _get(image, f.FIRST_COLUMN), _get(image, f.KEPT_COLUMNS)
    row, column = mcu // columns - _get(image, f.FIRST_ROW), mcu % columns
    until_restart = interval - mcu % tl.maximum(interval, 1)
    block, k = tl.full((BLOCK,), 0, tl.int32), tl.full((BLOCK,), 0, tl.int32)

    while tl.max(left) > 0:
        for _ in range(16):  # Asking the other lanes whether they have finished costs as much as a step.
            live, is_dc = left > 0, k == 0
            at, spent = word + (position >> 5), (position & 31).to(tl.uint32)
            high = tl.load(words + at, live & (at < word_count), 0).to(tl.uint32)
            low = tl.load(words + at + 1, live & (at + 1 < word_count), 0).to(tl.uint32)
            bits = (high << spent) | ((low >> 1) >> (31 - spent))

            component = tl.maximum(block - luma + 1, 0)
            table = 2 * tl.minimum(component, last_pair) + tl.where(is_dc, 0, 1)
            code = (bits >> 16).to(tl.int32)
            entry = tl.load(tables + ((table << f.SHORT) + (code >> f.LONG)), live, 0).to(tl.int32)
            longer = tl.load(tables + ((-entry << f.LONG) + (code & ((1 << f.LONG) - 1))), entry < 0, 0)
            entry = tl.where(entry < 0, longer.to(tl.int32), entry)
            length, zeros, size = entry >> 8, (entry >> 4) & 15, entry & 15
            value = (((bits << length.to(tl.uint32)) >> 1) >> (31 - size).to(tl.uint32)).to(tl.int32)
            value = tl.where(value < ((1 << size) >> 1), value + 1 - (1 << size), value)
            position += length + size

            luma_dc += tl.where(is_dc & (component == 0), value, 0)
            blue_dc += tl.where(is_dc & (component == 1), value, 0)
            red_dc += tl.where(is_dc & (component == 2), value, 0)
            dc = tl.where(component == 0, luma_dc, tl.where(component == 1, blue_dc, red_dc))
            k += zeros
            across = column - first_column
            kept = live & (is_dc | (size > 0)) & (row >= 0) & (across >= 0) & (across < kept_columns)
            quantiser = tl.load(quantisers + (64 * component + tl.minimum(k, 63)), kept, 0)
            start = ((row * kept_columns + across) * blocks + block) * 64
            tl.store(
                coefficients + (start + (quantiser & 63)), tl.where(is_dc, dc, value) * (quantiser >> 6), kept
            )

            block_ends = (k >= 63) | ((k > 0) & (size == 0) & (zeros != 15))
            k, block = tl.where(block_ends, 0, k + 1), block + block_ends.to(tl.int32)
            mcu_ends = block == blocks
            passed = mcu_ends.to(tl.int32)
            block, left, column = tl.where(mcu_ends, 0, block), left - passed, column + passed
            row, column = row + (column == columns).to(tl.int32), tl.where(column == columns, 0, column)
            until_restart -= passed
            restarts = mcu_ends & (until_restart == 0)
            until_restart = tl.where(restarts, interval, until_restart)
            position = tl.where(restarts, (position + 7) & -8, position)
            luma_dc, blue_dc = tl.where(restarts, 0, luma_dc), tl.where(restarts, 0, blue_dc)
            red_dc = tl.where(restarts, 0, red_dc)


@triton.jit(do_not_specialize=["count"])
def inverse_dct(
    coefficients: tl.tensor,
    cosines: tl.tensor,
    samples: tl.tensor,
    count: tl.int32,
    BLOCK: tl.constexpr,
    STAMP: tl.constexpr,
) -> None:
    """Each thread makes one row of a block, so neither pass needs anything from another thread."""
    block = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None, None]
    y, x = tl.arange(0, 8)[None, :, None], tl.arange(0, 8)[None, None, :]
    source = coefficients + tl.minimum(block, count - 1) * 64 + x + 0 * y
    between = tl.full((BLOCK, 8, 8), 1 << 10, tl.int32)
    for frequency in tl.static_range(8):
        between += tl.load(cosines + 8 * y + frequency) * tl.load(source + 8 * frequency).to(tl.int32)
    between >>= 11
    total = tl.full((BLOCK, 8, 8), (1 << 17) + (128 << 18), tl.int32)
    for frequency in tl.static_range(8):
        column = tl.sum(tl.where(x == frequency, between, 0), 2, keep_dims=True)
        total += tl.load(cosines + 8 * x + frequency) * column
    tl.store(samples + block * 64 + 8 * y + x, _level(total >> 18), block < count)


@triton.jit
def write_pixels(
    images: tl.tensor, samples: tl.tensor, out: tl.tensor, BLOCK: tl.constexpr, STAMP: tl.constexpr
) -> None:
    """The window of each image as planes: one of grey, or red, green and blue. The grid is (images, tiles)."""
    image = images + tl.program_id(0) * f.IMAGE_FIELDS
    samples += tl.load(image + f.FIRST_BLOCK) * 64
    out += tl.load(image + f.OFFSET)
    width, tall, wide = _get(image, f.WIDTH), _get(image, h.DOWN) - 1, _get(image, h.ACROSS) - 1
    size = _get(image, f.HEIGHT) * width
    for first in range(tl.program_id(1) * BLOCK, size, tl.num_programs(1) * BLOCK):
        place = first + tl.arange(0, BLOCK)
        live, place = place < size, tl.minimum(place, size - 1)
        y, x = _get(image, f.TOP) + place // width, _get(image, f.LEFT) + place % width
        block = (((y >> 3) & tall) << wide) + ((x >> 3) & wide)
        at = _mcu(image, y >> (3 + tall), x >> (3 + wide)) + 64 * block + 8 * (y & 7) + (x & 7)
        luma = tl.load(samples + at).to(tl.int32)
        if _get(image, h.COMPONENTS) == 1:
            tl.store(out + place, luma, live)
        else:
            blue, red = _chroma(image, samples + (64 << (tall + wide)), y, x, tall, wide)
            tl.store(out + place, _level(luma + ((91881 * red + 32768) >> 16)), live)
            tl.store(out + size + place, _level(luma + ((32768 - 22554 * blue - 46802 * red) >> 16)), live)
            tl.store(out + 2 * size + place, _level(luma + ((116130 * blue + 32768) >> 16)), live)


@triton.jit
def _chroma(
    image: tl.tensor, samples: tl.tensor, y: tl.tensor, x: tl.tensor, tall: tl.tensor, wide: tl.tensor
) -> Any:
    """Cb and Cr less 128. Along a halved axis, a sample is blended 3:1 with its nearer neighbour."""
    last_row, last_column = (_get(image, h.HEIGHT) - 1) >> tall, (_get(image, h.WIDTH) - 1) >> wide
    row, column = y >> tall, x >> wide
    blue, red = _pair(image, samples, row, column)
    if (tall + wide > 0) & ((wide == 0) | (last_column > 1)):
        near_row = tl.minimum(tl.maximum(row + tall * (2 * (y & 1) - 1), 0), last_row)
        near_column = tl.minimum(tl.maximum(column + wide * (2 * (x & 1) - 1), 0), last_column)
        blue_1, red_1 = _pair(image, samples, near_row, column)
        blue_2, red_2 = _pair(image, samples, row, near_column)
        blue_3, red_3 = _pair(image, samples, near_row, near_column)
        # Neighbours round opposite ways, so that there is no drift.
        bias = tl.where(tall + wide == 2, 8 - (x & 1), 4 + 4 * ((y & tall) | (x & wide)))
        blue = (9 * blue + 3 * (blue_1 + blue_2) + blue_3 + bias) >> 4
        red = (9 * red + 3 * (red_1 + red_2) + red_3 + bias) >> 4
    return blue - 128, red - 128


@triton.jit
def _pair(image: tl.tensor, samples: tl.tensor, row: tl.tensor, column: tl.tensor) -> Any:
    at = samples + (_mcu(image, row >> 3, column >> 3) + 8 * (row & 7) + (column & 7))
    return tl.load(at).to(tl.int32), tl.load(at + 64).to(tl.int32)


@triton.jit
def _mcu(image: tl.tensor, row: tl.tensor, column: tl.tensor) -> Any:
    """Where the samples of an MCU begin."""
    number = (
        (row - _get(image, f.FIRST_ROW)) * _get(image, f.KEPT_COLUMNS) + column - _get(image, f.FIRST_COLUMN)
    )
    return number * (64 * (_get(image, h.ACROSS) * _get(image, h.DOWN) + _get(image, h.COMPONENTS) - 1))


@triton.jit
def _get(image: tl.tensor, field: tl.constexpr) -> Any:
    return tl.load(image + field).to(tl.int32)


@triton.jit
def _level(value: tl.tensor) -> Any:
    return tl.minimum(tl.maximum(value, 0), 255).to(tl.uint8)
