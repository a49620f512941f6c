"""From a PNG's stream to its pixels: inflate, undo each row's filter, and convert the samples."""

import numpy as np

from feedline.aliases import Array
from feedline.codecs import pixels
from feedline.codecs import png_header as fields
from feedline.codecs.png_header import BITS, CONVERSION, DEPTH, SAMPLES, number_at, row_bytes
from feedline.codecs.png_inflate import free_inflater, inflate, new_inflater
from feedline.native.jit import helper, kernel, routine
from feedline.native.spans import Span, address_of, span_at
from feedline.native.vector_math import cast, where
from feedline.native.vectors import LANES, Vector, load, store

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)
_TABLE_BYTES = 3 * 256


def working_bytes(headers: Array) -> int:
    """What `decode_windows` needs for the largest file: its table, stream, filtered rows and two plain ones."""
    pitches = (headers[:, fields.WIDTH] * headers[:, SAMPLES] * headers[:, BITS] + 7) // 8 + 1
    needed = headers[:, fields.STREAM_BYTES] + (headers[:, fields.HEIGHT] + 2) * pitches
    return int(needed.max()) + _TABLE_BYTES + 3 * LANES


@kernel
def decode_windows(data: int, headers: Array, table: Array, work: Array, like: Array) -> None:
    """Fill the packed images of a Pixels table, of the dtype of `like`. The row of a damaged file becomes zeros."""
    inflater = new_inflater()
    for place in range(len(headers)):
        header, image = headers[place], table[place]
        file = span_at(data + header[fields.START], header[fields.LENGTH], np.uint8)
        pitch = row_bytes(header, header[fields.WIDTH]) + 1
        length = header[fields.HEIGHT] * pitch
        lookup = _carve(work, 0, _TABLE_BYTES)
        stream = _carve(work, _TABLE_BYTES, header[fields.STREAM_BYTES])
        filtered = _carve(work, _TABLE_BYTES + header[fields.STREAM_BYTES], length + LANES)
        rows = _carve(work, _TABLE_BYTES + header[fields.STREAM_BYTES] + length + LANES, 2 * (pitch + LANES))
        _join_chunks(file, header, stream)
        source, target = address_of(stream, 0), address_of(filtered, 0)
        sound = (
            inflater != 0 and inflate(inflater, source, header[fields.STREAM_BYTES], target, length, 0) == 0
        )
        if sound and _filters_are_known(filtered, header[fields.HEIGHT], pitch):
            _fill_lookup(file, header, lookup)
            _decode_window(filtered, pitch, header, rows, lookup, image, like)
        else:
            image[:] = 0
    free_inflater(inflater)


def unfilter_all(filtered: bytes, height: int, step: int) -> Array:
    """(height, bytes) plain rows from filtered ones, whose pixels have `step` bytes."""
    source, pitch = np.frombuffer(bytearray(filtered + bytes(LANES)), np.uint8), len(filtered) // height
    if source[: len(filtered) : pitch].max() > _PAETH:
        raise ValueError("its pixel data is damaged")
    rows = np.zeros((height + 1, pitch + LANES), np.uint8)
    _unfilter_all(source, pitch, step, rows)
    return np.ascontiguousarray(rows[1:, : pitch - 1])


@kernel
def _unfilter_all(source: Array, pitch: int, step: int, rows: Array) -> None:
    for row in range(len(rows) - 1):
        above, plain = _carve(rows[row], 0, rows.shape[1]), _carve(rows[row + 1], 0, rows.shape[1])
        _unfilter(_carve(source, 0, len(source)), row * pitch, pitch - 1, step, above, plain)


@helper
def _carve(memory: Array, start: int, length: int) -> Span:
    part = memory[start : start + length]
    return span_at(np.int64(part.ctypes.data), len(part), np.uint8)


@helper
def _join_chunks(file: Span, header: Array, stream: Span) -> None:
    at, filled = header[fields.STREAM], 0
    while filled < header[fields.STREAM_BYTES]:
        length = number_at(file, at)
        for i in range(length):
            stream[filled + i] = file[at + 8 + i]
        at, filled = at + length + 12, filled + length


@helper
def _filters_are_known(filtered: Span, height: int, pitch: int) -> bool:
    highest = 0
    for row in range(height):
        highest = max(highest, filtered[row * pitch])
    return highest <= _PAETH


@helper
def _fill_lookup(file: Span, header: Array, lookup: Span) -> None:
    if header[CONVERSION] == fields.COLOURS:
        for index in range(256):
            alpha = file[header[fields.ALPHAS] + index] if index < header[fields.ALPHAS_BYTES] else 255
            for at in range(3 * index, 3 * index + 3):
                is_given = 3 * index + 3 <= header[fields.PALETTE_BYTES]
                lookup[at] = _over_white(file[header[fields.PALETTE] + at] if is_given else 0, alpha)
    elif header[BITS] < 8:
        scale = 1 if header[CONVERSION] == fields.INDICES else 255 // ((1 << header[BITS]) - 1)
        for index in range(1 << header[BITS]):
            lookup[index] = index * scale


@helper
def _decode_window(
    filtered: Span, pitch: int, header: Array, rows: Span, lookup: Span, image: Array, like: Array
) -> None:
    """A pixel depends on those above it and to its left, so nothing below or right of the window is needed."""
    top, left, width = image[pixels.TOP], image[pixels.LEFT], image[pixels.WIDTH]
    length, step = row_bytes(header, left + width), row_bytes(header, 1)
    above = span_at(address_of(rows, 0), pitch + LANES, rows)
    plain = span_at(address_of(rows, pitch + LANES), pitch + LANES, rows)
    for i in range(length):
        above[i] = 0
    for row in range(top + image[pixels.HEIGHT]):
        _unfilter(filtered, row * pitch, length, step, above, plain)
        if row >= top:
            address = image[pixels.ADDRESS] + (row - top) * image[pixels.ROW_STRIDE]
            out = span_at(address, width * header[DEPTH], like)
            _convert(plain, header[CONVERSION], header[BITS], header[DEPTH], left, width, lookup, out)
        above, plain = plain, above


@routine
def _unfilter(filtered: Span, start: int, length: int, step: int, above: Span, plain: Span) -> None:
    """The first `length` bytes of the row at `start`. Every span needs LANES bytes to spare.

    A vector holds one pixel of `step` bytes. The rest of it is rubbish, which the next pixel overwrites.
    """
    kind, start = filtered[start], start + 1
    left = corner = cast(0, np.int16)
    if kind == _NONE:
        for i in range(length):
            plain[i] = filtered[start + i]
    elif kind == _UP:
        for i in range(length):
            plain[i] = filtered[start + i] + above[i]
    elif kind == _SUB:
        total = cast(0, np.uint8)
        for i in range(0, length, step):
            total = total + load(filtered, start + i)
            store(plain, i, total)
    elif kind == _AVERAGE:
        for i in range(0, length, step):
            left = (_widened(filtered, start + i) + ((left + _widened(above, i)) >> 1)) & 255
            store(plain, i, cast(left, np.uint8))
    else:
        for i in range(0, length, step):
            up = _widened(above, i)
            left, corner = (_widened(filtered, start + i) + _paeth(left, up, corner)) & 255, up
            store(plain, i, cast(left, np.uint8))


@helper
def _widened(data: Span, at: int) -> Vector:
    return cast(load(data, at), np.int16)


@helper
def _paeth(left: Vector, up: Vector, corner: Vector) -> Vector:
    """The one nearest to left + up - corner, rearranged so that few steps wait for the pixel to the left."""
    low, high = where(left < up, left, up), where(left > up, left, up)
    balance = (3 * corner - up) - left
    return where(balance > low, where(high > balance, corner, low), high)


@routine
def _convert(
    plain: Span, conversion: int, bits: int, depth: int, left: int, width: int, lookup: Span, out: Span
) -> None:
    """`width` pixels of a plain row from `left` on, as `depth` samples each."""
    if conversion == fields.COPY and bits == 8:
        for i in range(width * depth):
            out[i] = plain[left * depth + i]
    elif conversion == fields.COPY:
        for i in range(width * depth):
            out[i] = np.int32(plain[2 * (left * depth + i)]) << 8 | plain[2 * (left * depth + i) + 1]
    elif conversion >= fields.INDICES:
        for column in range(width):
            bit = (left + column) * bits
            index = (plain[bit >> 3] >> (8 - bits - (bit & 7))) & ((1 << bits) - 1)
            if depth == 1:
                out[column] = lookup[index]
            else:
                for channel in range(3):
                    out[3 * column + channel] = lookup[3 * index + channel]
    elif depth == 1:
        _without_alpha(plain, 1, left, width, conversion == fields.OVER_WHITE, out)
    else:
        _without_alpha(plain, 3, left, width, conversion == fields.OVER_WHITE, out)


@helper
def _without_alpha(plain: Span, depth: int, left: int, width: int, over_white: bool, out: Span) -> None:
    for column in range(width):
        at = (left + column) * (depth + 1)
        alpha = plain[at + depth] if over_white else 255
        for channel in range(depth):
            out[column * depth + channel] = _over_white(plain[at + channel], alpha)


@helper
def _over_white(level: int, alpha: int) -> int:
    """As Pillow's `alpha_composite` rounds it."""
    scaled = (np.int32(level) * alpha + 255 * (255 - np.int32(alpha)) + 128) << 7
    return ((scaled >> 8) + scaled) >> 15  # type: ignore[return-value]
