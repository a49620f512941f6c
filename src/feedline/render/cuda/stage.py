"""The fused kernel: each thread follows one output pixel back through orientation, resize and padding."""

from typing import Any

import triton
import triton.language as tl

from feedline.codecs import pixels
from feedline.render.cpu import arithmetic
from feedline.render.cuda import taps as t
from feedline.transforms import plans as p


@triton.jit(do_not_specialize=["source_base", "target_base", "channel_step"])
def render_stage(
    table: tl.tensor,
    geometry: tl.tensor,
    levels: tl.tensor,
    axes: tl.tensor,
    taps: tl.tensor,
    offsets: tl.tensor,
    places: tl.tensor,
    source_base: tl.int64,
    target_base: tl.int64,
    channel_step: tl.int32,
    SOURCE: tl.constexpr,
    TARGET: tl.constexpr,
    CHANNELS: tl.constexpr,
    PADDED_CHANNELS: tl.constexpr,
    MODE: tl.constexpr,
    INTERLEAVED: tl.constexpr,
    BLOCK: tl.constexpr,
    STAMP: tl.constexpr,
) -> None:
    """The grid is (samples, tiles). A sample whose place is negative is passed over.

    `table` is a Pixels table, with addresses from `source_base`; results go `offsets` bytes from
    `target_base`. `axes` and `taps` are None where nothing is resized. A `channel_step` of 0 repeats grey.
    """
    sample = tl.program_id(0).to(tl.int64)
    plan, entry = geometry + sample * p.GEOMETRY_FIELDS, table + sample * pixels.FIELDS
    height, width = tl.load(plan + p.OUTPUT_HEIGHT), tl.load(plan + p.OUTPUT_WIDTH)
    turn = tl.load(plan + p.ORIENTATION)
    size = tl.where(tl.load(places + sample) < 0, 0, height * width)

    # Blocks are (channels, pixels), which gives each thread all the channels of its pixels.
    channel = tl.arange(0, PADDED_CHANNELS)[:, None]
    exists = channel < CHANNELS
    plane = tl.load(entry + pixels.CHANNEL_STRIDE).to(tl.int32) * channel_step
    source = tl.load(entry + pixels.ADDRESS) + source_base + channel * plane
    target = (tl.load(offsets + sample) + target_base).to(tl.pointer_type(TARGET))
    pitch: tl.constexpr = CHANNELS if CHANNELS > p.FEWEST_LEVELS else p.FEWEST_LEVELS
    fill = tl.load(levels + pitch * p.FILL + channel, exists, 0).to(SOURCE)
    mean = tl.load(levels + pitch * p.MEAN + channel, exists, 0)
    std = tl.load(levels + pitch * p.STD + channel, exists, 1)

    for first in range(tl.program_id(1) * BLOCK, size, tl.num_programs(1) * BLOCK):
        place = first + tl.arange(0, BLOCK)[None, :]
        y, x = _unoriented(tl.minimum(place, size - 1), height, width, turn)
        if taps is None:
            down, in_rows = _locate(y, plan, entry, 0, MODE)
            across, in_columns = _locate(x, plan, entry, 1, MODE)
            value = _read(source + (down + across), exists & in_rows & in_columns, fill)
        else:
            own_axes = axes + sample * (2 * t.FIELDS)
            value = _resized(y, x, source, exists, fill, plan, entry, own_axes, taps, MODE)
        index = place * CHANNELS + channel if INTERLEAVED else channel * size + place
        tl.store(target + index, _converted(value, mean, std, TARGET), exists & (place < size))


@triton.jit
def _unoriented(place: tl.tensor, height: tl.tensor, width: tl.tensor, turn: tl.tensor) -> Any:
    """The row and column of the kept window that the result shows at `place`."""
    transposed = (turn & p.TRANSPOSE) != 0
    length = tl.where(transposed, height, width)
    line = place // length
    along = place - line * length
    y, x = tl.where(transposed, along, line), tl.where(transposed, line, along)
    return (
        tl.where((turn & p.FLIP_ROWS) != 0, height - 1 - y, y),
        tl.where((turn & p.FLIP_COLUMNS) != 0, width - 1 - x, x),
    )


@triton.jit
def _locate(
    position: tl.tensor, plan: tl.tensor, entry: tl.tensor, side: tl.tensor, MODE: tl.constexpr
) -> Any:
    """The byte offset of a row (side 0) or column of the window, and whether it is to be read or filled."""
    length = tl.load(plan + p.SOURCE_HEIGHT + side)
    position += tl.load(plan + p.WINDOW_TOP + side)
    if MODE == p.EDGE:
        position = tl.minimum(tl.maximum(position, 0), length - 1)
    elif MODE != p.CONSTANT:
        edge = 1 if MODE == p.SYMMETRIC else 0
        period = tl.maximum(2 * (length - 1 + edge), 1)
        position = tl.where(position < 0, -position - edge, position) % period
        position = tl.where(position < length, position, period - edge - position)
    inside = (position >= 0) & (position < length)
    position += tl.load(plan + p.SOURCE_TOP + side) - tl.load(entry + pixels.TOP + side).to(tl.int32)
    # Whatever the plan says, nothing is read outside the pixels that are present.
    present = position.to(tl.uint32) < tl.load(entry + pixels.HEIGHT + side).to(tl.uint32)
    return position * tl.load(entry + pixels.ROW_STRIDE + side).to(tl.int32), inside & present


@triton.jit
def _read(addresses: tl.tensor, wanted: tl.tensor, fill: tl.tensor) -> Any:
    return tl.load(addresses.to(tl.pointer_type(fill.dtype)), wanted, fill)


@triton.jit
def _resized(
    y: tl.tensor,
    x: tl.tensor,
    source: tl.tensor,
    exists: tl.tensor,
    fill: tl.tensor,
    plan: tl.tensor,
    entry: tl.tensor,
    axes: tl.tensor,
    taps: tl.tensor,
    MODE: tl.constexpr,
) -> Any:
    """Pillow's two passes, with its rounding between them. The first is redone for each tap of the second.

    That reads each source pixel a few times over, from cache, and needs no image between the passes.
    """
    lost_rows = tl.load(plan + p.WINDOW_HEIGHT) - tl.load(plan + p.RESIZED_HEIGHT)
    lost_columns = tl.load(plan + p.WINDOW_WIDTH) - tl.load(plan + p.RESIZED_WIDTH)
    rows_first = lost_rows > tl.maximum(2 * lost_columns, 0)
    outer = rows_first.to(tl.int32)
    inner = 1 - outer
    inner_first, inner_weights, inner_count = _taps(tl.where(rows_first, y, x), axes + inner * t.FIELDS, taps)
    outer_first, outer_weights, outer_count = _taps(tl.where(rows_first, x, y), axes + outer * t.FIELDS, taps)

    sums: tl.constexpr = tl.int32 if fill.dtype == tl.uint8 else tl.float32
    total = tl.full((fill.shape[0], y.shape[1]), 0, sums)
    for outer_tap in range(outer_count):
        line, in_line = _locate(outer_first + outer_tap, plan, entry, outer, MODE)
        partial = tl.full(total.shape, 0, sums)
        for inner_tap in range(inner_count):
            along, inside = _locate(inner_first + inner_tap, plan, entry, inner, MODE)
            value = _read(source + (line + along), exists & in_line & inside, fill)
            partial = _add_weighed(partial, value.to(sums), tl.load(inner_weights + inner_tap))
        total = _add_weighed(total, _rounded(partial), tl.load(outer_weights + outer_tap))
    return _rounded(total).to(fill.dtype)


@triton.jit
def _taps(output: tl.tensor, axis: tl.tensor, taps: tl.tensor) -> Any:
    first = tl.load(axis + t.LOW) + tl.load(taps + tl.load(axis + t.FIRSTS) + output)
    weights = taps + tl.load(axis + t.WEIGHTS) + output * tl.load(axis + t.STRIDE)
    return first, weights, tl.load(axis + t.COUNT)


@triton.jit
def _add_weighed(total: tl.tensor, value: tl.tensor, weight: tl.tensor) -> Any:
    if total.dtype == tl.int32:
        total += value * weight
    else:
        total = tl.fma(value, tl.broadcast_to(weight.to(tl.float32, bitcast=True), value.shape), total)
    return total


@triton.jit
def _rounded(total: tl.tensor) -> Any:
    if total.dtype == tl.int32:
        total = (total + (1 << (arithmetic.WEIGHT_BITS - 1))) >> arithmetic.WEIGHT_BITS
        total = tl.minimum(tl.maximum(total, 0), 255)
    return total


@triton.jit
def _converted(value: tl.tensor, mean: tl.tensor, std: tl.tensor, TARGET: tl.constexpr) -> Any:
    if tl.uint8 != TARGET:
        # The operator / is only approximate on a GPU.
        if value.dtype == tl.uint8:
            value = tl.div_rn(value.to(tl.float32), 255.0)
        value = tl.div_rn(value - mean, std)
    if tl.int16 == TARGET:
        bits = value.to(tl.uint32, bitcast=True)
        value = tl.where(value == value, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16, 0x7FC0)
    return value.to(TARGET)
