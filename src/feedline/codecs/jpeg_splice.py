"""A small valid JPEG from the MCUs under a window, which decodes to the same pixels as the whole file.

The coded bits are copied. Only the DC differences after each cut are coded afresh.
"""

from typing import NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.codecs.huffman import build_tables, read_dc, skip_ac
from feedline.codecs.jpeg_header import (
    AC,
    ACROSS,
    COLUMNS,
    COMPONENTS,
    DC,
    DC_SIZES,
    DOWN,
    ENTRIES,
    HEIGHT,
    INTERVAL,
    QUANTISATION,
    RUN,
    SCAN,
    STOP,
    WIDTH,
)
from feedline.codecs.jpeg_scan import SLACK, UNUSABLE, jump, new_tables, open_stream, restart, skip_mcus
from feedline.io.packed import Packed
from feedline.native.jit import helper, kernel
from feedline.native.scratch import scratch
from feedline.native.words import SPAN, bits_at, borrow, copy_span, leading, load_word, store_word

_LOOK_UP_WIDTH = 9  # Few MCUs are stepped over here, so small tables pay.
_HEADER_BYTES = 2048
# libjpeg-turbo takes its slow Huffman decoder once fewer than 512 bytes a block of the MCU remain.
_TAIL_BYTES = 6 * 512


class Spliced(NamedTuple):
    files: Packed
    """Empty where no file could be made."""
    found: Array
    """What `open_stream` found."""


def regions(headers: Array, windows: Array) -> Array:
    """For (top, left, height, width) windows on SEEKABLE files, the parts that must be decoded."""
    sizes, blocks = headers[:, [HEIGHT, WIDTH]], headers[:, [DOWN, ACROSS]]
    # Halved chroma is blended with its neighbour's, but only in pictures over four pixels wide.
    margins = blocks - 1
    first = np.maximum(np.minimum(windows[:, :2] - margins, sizes - 5), 0)
    first -= first % (8 * blocks)
    last = np.minimum(np.maximum(windows[:, :2] + windows[:, 2:] + margins, first + 5), sizes)
    return np.concatenate([first, last - first], axis=1)


def splice(data: Array, headers: Array, parts: Array, records: Packed) -> Spliced:
    """Cut `parts`, from `regions`, out of files. Records that are not those of their files are rebuilt."""
    lengths = headers[:, STOP] - headers[:, SCAN]
    longest = int(lengths.max()) + SLACK
    work = scratch("splicing", 3 * longest)
    out = scratch("spliced", int(3 * lengths.sum()) + len(headers) * (_HEADER_BYTES + _TAIL_BYTES))
    results = np.zeros((3, len(headers)), np.int64)
    _splice_all(
        *(data, headers, parts, records.data, records.starts, records.stops),
        *(work[:longest], work[longest:], new_tables(), np.empty((5, 16), np.int64), out, results),
    )
    return Spliced(Packed(out, results[0], results[1]), results[2])


@kernel
def _splice_all(
    data: Array,
    headers: Array,
    parts: Array,
    records: Array,
    record_starts: Array,
    record_stops: Array,
    stream: Array,
    coded: Array,
    tables: Array,
    state: Array,
    out: Array,
    results: Array,
) -> None:
    """`state` holds the cursor, the predictors as written, and the DC codes of each component."""
    data, headers, parts, records = borrow(data), borrow(headers), borrow(parts), borrow(records)
    stream, coded, tables, state, out = (
        borrow(stream),
        borrow(coded),
        borrow(tables),
        borrow(state),
        borrow(out),
    )
    at = 0
    for place in range(len(headers)):
        header, part = headers[place], parts[place]
        record = records[record_starts[place] : record_stops[place]]
        results[2, place], end = open_stream(data, header, record, stream, tables, state[0])
        if results[2, place] == UNUSABLE or not part[2] or at + _HEADER_BYTES > len(out):
            continue
        build_tables(data, header, tables, _LOOK_UP_WIDTH)
        scan = _write_header(data, header, part, state, out, at)
        length = _copy_mcus(stream, end, header, part, record, tables, state, coded)
        if length > 0 and scan + 2 * length + _TAIL_BYTES + 2 <= len(out):
            stop = _put_short(out, _stuff(coded, length, out, scan), 0xFFD9)
            results[0, place], results[1, place], at = at, stop + _TAIL_BYTES, stop


@helper
def _copy_mcus(
    stream: Array,
    end: int,
    header: Array,
    part: Array,
    record: Array,
    tables: Array,
    state: Array,
    coded: Array,
) -> int:
    """Write the part's coded data, unstuffed. Returns its bytes, or 0 if the record leads astray."""
    cursor, written = state[0], state[1]
    written[:] = 0
    tall, wide, run, interval = 8 * header[DOWN], 8 * header[ACROSS], header[RUN], header[INTERVAL]
    at, mcu = 0, -1
    for row in range(part[0] // tall, -(-(part[0] + part[2]) // tall)):
        first = row * header[COLUMNS] + part[1] // wide
        last = first - (-part[3] // wide)
        # Each turn moves on to the row's first MCU, a restart marker or the row's end.
        while mcu < last:
            if interval and mcu % interval == 0:
                restart(cursor)
            keeping, begin = mcu >= first, 0
            if keeping:
                if at + 16 * SLACK > 8 * len(coded):
                    return 0
                at = _recode_mcu(stream, end, header, tables, state, coded, at)
                begin = cursor[0]
            elif first // run * run > mcu:
                mcu = first // run * run
                jump(cursor, record, mcu // run)
            stop = last if keeping else first
            at_marker = interval > 0 and (mcu // interval + 1) * interval <= stop
            stop = (mcu // interval + 1) * interval if at_marker else stop
            mcu += keeping
            # An entry at a restart marker lies beyond it, and so does not say where the MCU before it ends.
            entry = min((stop - at_marker) // run, header[ENTRIES] - 1)
            if entry * run > mcu:
                mcu = entry * run
                jump(cursor, record, entry)
            skip_mcus(stream, end, header, tables, _LOOK_UP_WIDTH, cursor, stop - mcu)
            mcu = stop
            if not begin <= cursor[0] <= end:
                return 0
            if keeping:
                if at + cursor[0] - begin + 16 * SPAN > 8 * len(coded):
                    return 0
                at = _copy_bits(stream, begin, cursor[0], coded, at)
                written[1], written[2], written[3] = cursor[1], cursor[2], cursor[3]
    return _put_bits(coded, at, 0x7F, 7) >> 3


@helper
def _recode_mcu(
    stream: Array, end: int, header: Array, tables: Array, state: Array, coded: Array, at: int
) -> int:
    """Copy the MCU at the cursor, with DC differences from the blocks that now come before it."""
    cursor, written, luma = state[0], state[1], header[ACROSS] * header[DOWN]
    for block in range(luma + header[COMPONENTS] - 1):
        component = max(block - luma + 1, 0)
        if cursor[0] > end:
            break
        cursor[0], difference = read_dc(stream, cursor[0], tables, component)
        cursor[1 + component] += difference
        difference, written[1 + component] = (
            cursor[1 + component] - written[1 + component],
            cursor[1 + component],
        )
        size = 0
        while size < DC_SIZES - 1 and abs(difference) >> size:
            size += 1
        code, value = state[2 + component, size], (difference - (difference < 0)) & ((1 << size) - 1)
        at = _put_bits(coded, at, (code >> 8 << size) | value, (code & 255) + size)
        begin = cursor[0]
        if begin <= end:
            cursor[0] = skip_ac(stream, begin, tables, component, _LOOK_UP_WIDTH)
        if cursor[0] <= end:
            at = _copy_bits(stream, begin, cursor[0], coded, at)
    return at


@helper
def _put_bits(coded: Array, at: int, value: int, count: int) -> int:
    """Write 1 to 48 bits at the bit position `at`, over whatever follows it."""
    used = at & 7
    joined = (np.int64(coded[np.uint64(at >> 3)]) >> (8 - used) << count) | value
    store_word(coded, at >> 3, np.uint64(joined) << np.uint64(64 - used - count))
    return at + count


@helper
def _copy_bits(stream: Array, begin: int, stop: int, coded: Array, at: int) -> int:
    head = 8 - (at & 7)
    target = _put_bits(coded, at, leading(bits_at(stream, begin), head), head) >> 3
    source, shift = (begin + head) >> 3, np.uint64((begin + head) & 7)
    for word in range((stop - begin - head + 63) >> 6):
        high, low = load_word(stream, source + 8 * word), load_word(stream, source + 8 * word + 8)
        store_word(
            coded, target + 8 * word, (high << shift) | (low >> np.uint64(1) >> (np.uint64(63) - shift))
        )
    return at + stop - begin


@helper
def _stuff(coded: Array, length: int, out: Array, at: int) -> int:
    """Copy `length` bytes with a zero after each 0xFF."""
    done = 0
    while done < length:
        clean = copy_span(coded, done, out, at)
        if clean == SPAN:
            done, at = done + SPAN, at + SPAN
        elif done + clean < length:
            out[np.uint64(at + clean + 1)] = 0
            done, at = done + clean + 1, at + clean + 2
        else:
            break
    return at + length - done


@helper
def _write_header(data: Array, header: Array, part: Array, state: Array, out: Array, at: int) -> int:
    """Every component gets tables of its own, and the numbers 1 to 3, which imply YCbCr."""
    components = header[COMPONENTS]
    at = _put_short(out, at, 0xFFD8)
    for component in range(components):
        table = header[QUANTISATION + component]
        size = 64 + 64 * (data[table] >> 4)
        at = _put_segment(out, at, 0xFFDB, 1 + size, (data[table] & 16) + component)
        at = _put_bytes(data, table + 1, size, out, at)
        table, size = header[AC + component], 16
        for length in range(16):
            size += data[table + length]
        at = _put_bytes(data, table, size, out, _put_segment(out, at, 0xFFC4, 1 + size, 16 + component))
        stop = _write_dc_table(data, header[DC + component], state[2 + component], out, at + 5)
        _put_segment(out, at, 0xFFC4, stop - at - 4, component)
        at = stop
    at = _put_short(
        out, _put_short(out, _put_segment(out, at, 0xFFC1, 6 + 3 * components, 8), part[2]), part[3]
    )
    out[at] = components
    for component in range(components):
        sampling = 0x11 if component else 16 * header[ACROSS] + header[DOWN]
        at = _put_short(out, at + 1, 256 * (component + 1) + sampling)
        out[at] = component
    at = _put_segment(out, at + 1, 0xFFDA, 4 + 2 * components, components)
    for component in range(components):
        at = _put_short(out, at, 256 * (component + 1) + 0x11 * component)
    out[at] = 0
    return _put_short(out, at + 1, 63 << 8)


@helper
def _write_dc_table(data: Array, table: int, codes: Array, out: Array, counts: int) -> int:
    """Copy a DC table, adding the sizes that it lacks as 16-bit codes. `codes` gets code << 8 | length."""
    at, symbols, code = _put_bytes(data, table, 16, out, counts), table + 16, 0
    codes[:] = 0
    for length in range(1, 17):
        code *= 2
        for _ in range(data[table + length - 1]):
            out[at], codes[data[symbols]] = data[symbols], (code << 8) | length
            at, symbols, code = at + 1, symbols + 1, code + 1
    for size in range(DC_SIZES):
        if not codes[size]:
            out[at], codes[size] = size, (code << 8) | 16
            out[counts + 15] += 1
            at, code = at + 1, code + 1
    return at


@helper
def _put_segment(out: Array, at: int, marker: int, size: int, first_byte: int) -> int:
    out[at + 4] = first_byte
    return _put_short(out, _put_short(out, at, marker), size + 2) + 1


@helper
def _put_short(out: Array, at: int, value: int) -> int:
    out[at], out[at + 1] = value >> 8, value & 255
    return at + 2


@helper
def _put_bytes(data: Array, start: int, count: int, out: Array, at: int) -> int:
    for index in range(count):
        out[np.uint64(at + index)] = data[np.uint64(start + index)]
    return at + count
