"""The fused kernel: one stage for a run of samples, each from its source to its output while in cache."""

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import (
    ADDRESS,
    CHANNEL_STRIDE,
    COLUMN_STRIDE,
    FIELDS,
    HEIGHT,
    LEFT,
    ROW_STRIDE,
    TOP,
    WIDTH,
)
from feedline.native.jit import helper, kernel, routine
from feedline.native.spans import Span, address_of, holds_bytes, item_size, span_at
from feedline.native.vectors import LANES, finish_stores
from feedline.render.cpu.arithmetic import TAP_LANES
from feedline.render.cpu.canvas import Image, cropped, gather, planar, transpose
from feedline.render.cpu.emit import emit
from feedline.render.cpu.resize import can_resize_in_place, resize, strip_length
from feedline.render.cpu.taps import Axis, compute_taps, taps_at, taps_bytes
from feedline.transforms import plans as p

DONE, PIXELS_MISSING = 0, -1

# Larger sources would be pushed out of the cache again before their turn.
_LARGEST_PREFETCH = 256 * 1024
# A small sample is rendered in less time than memory takes to answer.
_SMALL_SAMPLE, _SMALL_SAMPLES_AHEAD = 4096, 4


@kernel
def render_stage(
    table: Array,
    geometry: Array,
    levels: Array,
    padding_mode: int,
    filter: int | None,
    channels: int,
    addresses: Array,
    interleaved: bool,
    past_cache: bool,
    scratch: Array,
    source_like: Array,
    target_like: Array,
) -> int:
    """Returns DONE, PIXELS_MISSING, or how many bytes `scratch` should have had.

    `table` is a Pixels table and `addresses` the place of each result. `geometry` has a row for each sample,
    or one for all. The two `like` arrays give dtypes. Passing None as `filter` compiles a kernel without resizing,
    which is ready much sooner.
    """
    numbers = span_at(levels.ctypes.data, levels.size, levels)
    plan = span_at(scratch.ctypes.data, p.GEOMETRY_FIELDS, np.int64)
    workspace = (scratch.ctypes.data + 192) & -64
    # The loop hands on spans alone. An array's count of references is atomic, and so waits for every store.
    sources = span_at(table.ctypes.data, table.size, table)
    source_type, target_type = span_at(0, 0, source_like), span_at(0, 0, target_like)
    start, room, count = scratch.ctypes.data, len(scratch), len(table)
    plan[p.WINDOW_HEIGHT] = -1  # No sample has left its taps yet.
    for sample in range(count):
        source = _row(sources, sample)
        if source[ADDRESS] == 0:
            continue
        has_taps = True
        for field in range(p.GEOMETRY_FIELDS):
            value = geometry[min(sample, len(geometry) - 1), field]
            has_taps &= value == plan[field] or not p.WINDOW_HEIGHT <= field <= p.OUTPUT_WIDTH
            plan[field] = value
        # Scratch holds the plan, two canvases that take turns, and what a resize needs.
        height, width = plan[p.OUTPUT_HEIGHT], plan[p.OUTPUT_WIDTH]
        length = _padded(max(height * width, 4 * LANES) * channels)  # `_emit_tiny` puts floats among bytes.
        free = workspace + 2 * length * item_size(source_type)
        needed = free - start
        if filter is not None:
            needed += _resize_bytes(plan, channels, filter, item_size(source_type))
        if needed > room:
            return needed
        canvas = span_at(workspace, length, source_type)
        spare = span_at(address_of(canvas, length), length, source_type)

        image = _source_image(source, plan, channels, source_type)
        window = plan[p.WINDOW_TOP], plan[p.WINDOW_LEFT], height, width
        if filter is None:
            complete = _is_present(source, plan, 0, 0, image.height, image.width)
        else:
            image, complete = _resized(
                image, source, plan, padding_mode, numbers, filter, has_taps, free, spare
            )
            window = 0, 0, height, width
        if not complete:
            return PIXELS_MISSING

        turn = plan[p.ORIENTATION]
        is_compact = image.step == 1 and image.pitch == width and height * width >= LANES
        if turn & (p.FLIP_ROWS | p.FLIP_COLUMNS) or not is_compact or not _is_whole(image, window):
            flips = turn & p.FLIP_ROWS != 0, turn & p.FLIP_COLUMNS != 0
            if holds_bytes(target_type) and not (interleaved or past_cache or turn & p.TRANSPOSE):
                # Planes of bytes need no converting, so they skip the canvas.
                planes = span_at(addresses[sample], height * width * channels, source_type)
                gather(image, window, flips, padding_mode, numbers, planes)
                continue
            image = gather(image, window, flips, padding_mode, numbers, canvas)
        if turn & p.TRANSPOSE:
            image = _transposed(
                image, spare if address_of(image.data, 0) == address_of(canvas, 0) else canvas
            )

        target = span_at(addresses[sample], height * width * channels, target_type)
        if height * width < LANES:
            _emit_tiny(image, numbers, target, interleaved, canvas, spare)
            continue
        upcoming = address_of(canvas, 0)
        later = sample + (_SMALL_SAMPLES_AHEAD if height * width * channels < _SMALL_SAMPLE else 1)
        if filter is None and later < count:
            upcoming = _worth_prefetching(_row(sources, later), channels, item_size(source_type), upcoming)
        emit(image, numbers, target, interleaved, past_cache, upcoming)
    finish_stores()
    return DONE


@helper
def _row(table: Span, sample: int) -> Span:
    return span_at(address_of(table, FIELDS * sample), FIELDS, table)


@helper
def _padded(length: int) -> int:
    """Room for vectors that run over the end, and a length that keeps what follows aligned."""
    return (length + 16 * TAP_LANES + 63) & -64


@helper
def _source_image(source: Span, plan: Span, channels: int, like: Span) -> Image:
    """The stage's source rectangle, in a span that covers just the pixels that are present."""
    size = item_size(like)
    pitch, step, plane = (
        source[ROW_STRIDE] // size,
        source[COLUMN_STRIDE] // size,
        source[CHANNEL_STRIDE] // size,
    )
    down, across, deep = (source[HEIGHT] - 1) * pitch, (source[WIDTH] - 1) * step, (channels - 1) * plane
    lowest = min(down, 0) + min(across, 0) + min(deep, 0)
    data = span_at(source[ADDRESS] + lowest * size, abs(down) + abs(across) + abs(deep) + 1, like)
    present = Image(data, -lowest, pitch, step, plane, source[HEIGHT], source[WIDTH], channels)
    top, left = plan[p.SOURCE_TOP] - source[TOP], plan[p.SOURCE_LEFT] - source[LEFT]
    return cropped(present, top, left, plan[p.SOURCE_HEIGHT], plan[p.SOURCE_WIDTH])


@helper
def _is_present(source: Span, plan: Span, top: int, left: int, bottom: int, right: int) -> bool:
    """Whether this part of the source rectangle was decoded. It is what keeps reads in bounds."""
    y, x = plan[p.SOURCE_TOP] - source[TOP], plan[p.SOURCE_LEFT] - source[LEFT]
    return y + top >= 0 and x + left >= 0 and y + bottom <= source[HEIGHT] and x + right <= source[WIDTH]


@helper
def _is_whole(image: Image, window: tuple[int, int, int, int]) -> bool:
    return window[0] == 0 and window[1] == 0 and window[2] == image.height and window[3] == image.width


@helper
def _worth_prefetching(source: Span, channels: int, size: int, otherwise: int) -> int:
    extent = source[HEIGHT] * source[WIDTH] * channels * size
    return source[ADDRESS] if 0 < extent <= _LARGEST_PREFETCH else otherwise


@helper
def _transposed(image: Image, into: Span) -> Image:
    result = planar(into, image.width, image.height, image.channels)
    for channel in range(image.channels):
        start, place = image.origin + channel * image.plane, channel * result.plane
        transpose(image.data, start, image.pitch, image.height, image.width, into, place, result.pitch)
    return result


@helper
def _emit_tiny(
    image: Image, levels: Span, target: Span, interleaved: bool, canvas: Span, spare: Span
) -> None:
    """An image smaller than one vector is emitted as if it filled one, and its own pixels are copied out."""
    size, channels = image.height * image.width, image.channels
    unused = spare if address_of(image.data, 0) == address_of(canvas, 0) else canvas
    planes = span_at(address_of(unused, 0), LANES * channels, target)
    stretched = Image(image.data, image.origin, LANES, 1, image.plane, 1, LANES, channels)
    emit(stretched, levels, planes, False, False, address_of(canvas, 0))
    for i in range(size):
        for channel in range(channels):
            target[i * channels + channel if interleaved else channel * size + i] = planes[
                channel * LANES + i
            ]


@helper
def _axes(plan: Span) -> tuple[Axis, Axis]:
    return (
        Axis(plan[p.WINDOW_HEIGHT], plan[p.RESIZED_HEIGHT], plan[p.OUTPUT_TOP], plan[p.OUTPUT_HEIGHT]),
        Axis(plan[p.WINDOW_WIDTH], plan[p.RESIZED_WIDTH], plan[p.OUTPUT_LEFT], plan[p.OUTPUT_WIDTH]),
    )


@helper
def _resize_lengths(plan: Span, channels: int) -> tuple[int, int, int]:
    """The elements of the strip, of the image between the two passes, and of a copy of the window."""
    down, across = _axes(plan)
    between = max(down.kept * across.length, down.length * across.kept) * channels
    strip = strip_length(across.length, channels, across.kept)
    return _padded(strip), _padded(between), _padded(down.length * across.length * channels)


@helper
def _resize_bytes(plan: Span, channels: int, filter: int, size: int) -> int:
    down, across = _axes(plan)
    strip, between, copy = _resize_lengths(plan, channels)
    return (strip + between + copy) * size + taps_bytes(down, filter) + taps_bytes(across, filter)


@routine
def _resized(
    image: Image,
    source: Span,
    plan: Span,
    padding_mode: int,
    fill: Span,
    filter: int,
    has_taps: bool,
    free: int,
    into: Span,
) -> tuple[Image, bool]:
    """The resized window and True; or False if the pixels that it needs are not all present.

    With `has_taps`, the sample before had the same axes, and its taps are still in place.
    """
    down, across = _axes(plan)
    lengths = _resize_lengths(plan, image.channels)
    strip = span_at(free, lengths[0], into)
    between = span_at(address_of(strip, lengths[0]), lengths[1], into)
    copy = span_at(address_of(between, lengths[1]), lengths[2], into)
    tables = address_of(copy, lengths[2])
    column_tables = tables + taps_bytes(down, filter)
    if not has_taps:
        compute_taps(down, filter, holds_bytes(into) != 0, tables)
        compute_taps(across, filter, holds_bytes(into) != 0, column_tables)
    rows, columns = taps_at(down, filter, tables), taps_at(across, filter, column_tables)

    top, left = plan[p.WINDOW_TOP], plan[p.WINDOW_LEFT]
    part = cropped(image, rows.low, columns.low, rows.high - rows.low, columns.high - columns.low)
    if _is_whole(image, (top, left, down.length, across.length)):
        if not _is_present(source, plan, rows.low, columns.low, rows.high, columns.high):
            return image, False
        if not can_resize_in_place(part):
            part = gather(part, (0, 0, part.height, part.width), (False, False), padding_mode, fill, copy)
    elif _is_present(source, plan, 0, 0, image.height, image.width):
        window = top + rows.low, left + columns.low, part.height, part.width
        part = gather(image, window, (False, False), padding_mode, fill, copy)
    else:
        return image, False
    # The image between the passes is rounded and clamped, so their order shows. This is Pillow 13's rule.
    lost_rows, lost_columns = down.length - down.resized, across.length - across.resized
    return resize(part, rows, columns, lost_rows > max(0, 2 * lost_columns), strip, between, into), True
