"""The seek record of one JPEG: where runs of MCUs begin. docs/images.md gives the layout.

A cursor is four int64s: a bit position in the unstuffed stream, and the three DC predictors there.
"""

import numpy as np

from feedline.aliases import Array
from feedline.codecs.huffman import BROKEN, TABLES, WIDEST, build_tables, read_dc, skip_ac
from feedline.codecs.jpeg_header import (
    ACROSS,
    COLUMNS,
    COMPONENTS,
    DOWN,
    ENTRIES,
    INTERVAL,
    ROWS,
    RUN,
    SCAN,
    START,
    STOP,
)
from feedline.io.packed import Packed
from feedline.native.jit import helper, kernel
from feedline.native.words import SPAN, borrow, copy_span, digest, load_word, store_word

SLACK = 1024
"""Bytes that a stream's array needs beyond the file's length, since positions are checked once a block."""
# What `open_stream` found: the file cannot be indexed, its record was right, or its record is new.
UNUSABLE, KNOWN, BUILT = range(3)


def record_sizes(headers: Array) -> Array:
    """The bytes in each file's record: a seal, then the entries."""
    return 8 + 8 * headers[:, ENTRIES]


def new_records(keys: Array, records: Packed, found: Array) -> dict[int, bytes]:
    """Those that `open_stream` has just built, by key."""
    triples = zip(keys.tolist(), records.views(), found.tolist(), strict=True)
    return {key: bytes(record) for key, record, outcome in triples if outcome == BUILT}


def new_tables() -> Array:
    return np.empty(TABLES, np.uint16)


@kernel
def open_stream(
    data: Array, header: Array, record: Array, stream: Array, tables: Array, cursor: Array
) -> tuple[int, int]:
    """Unstuff a SEEKABLE file into `stream`, and scan it into `record` unless that is already its record.

    Returns what was found, and the stream's length in bits.
    """
    data, header, record = borrow(data), borrow(header), borrow(record)
    stream, tables, cursor = borrow(stream), borrow(tables), borrow(cursor)
    length, markers = _unstuff(data, header[SCAN], header[STOP], stream)
    if length < 0:
        return UNUSABLE, 0
    contents = digest(data, header[START], header[STOP]) * np.uint64(3)
    if load_word(record, 0) == contents + digest(record, 8, len(record)):
        return KNOWN, 8 * length
    width = WIDEST if length > 60_000 else WIDEST - 2
    build_tables(data, header, tables, width)
    cursor[:] = 0
    if _scan(stream, 8 * length, header, tables, width, cursor, record) != markers or cursor[0] > 8 * length:
        return UNUSABLE, 0
    store_word(record, 0, contents + digest(record, 8, len(record)))
    return BUILT, 8 * length


@helper
def jump(cursor: Array, record: Array, entry: int) -> None:
    word = load_word(record, 8 + 8 * entry)
    cursor[0] = np.int64(word >> np.uint64(36))
    for component in range(3):
        cursor[1 + component] = (np.int64(word) << (28 + 12 * component)) >> 52


@helper
def restart(cursor: Array) -> None:
    """Pass a restart marker, if that has not been done already."""
    cursor[0], cursor[1], cursor[2], cursor[3] = (cursor[0] + 7) & -8, 0, 0, 0


@helper
def skip_mcus(
    stream: Array, end: int, header: Array, tables: Array, width: int, cursor: Array, count: int
) -> None:
    """Pass `count` MCUs of one restart interval. The position ends up beyond `end` if they are not sound."""
    luma, position = header[ACROSS] * header[DOWN], cursor[0]
    blocks, block = luma + header[COMPONENTS] - 1, 0
    for _ in range(count * blocks):
        if position > end:
            break
        component = max(block - luma + 1, 0)
        block = block + 1 if block + 1 < blocks else 0
        position, difference = read_dc(stream, position, tables, component)
        value = cursor[np.uint64(1 + component)] + difference
        if position > end or np.uint64(value + 2047) > np.uint64(4094):
            position = BROKEN
            break
        cursor[np.uint64(1 + component)] = value
        position = skip_ac(stream, position, tables, component, width)
    cursor[0] = position


@helper
def _scan(
    stream: Array, end: int, header: Array, tables: Array, width: int, cursor: Array, record: Array
) -> int:
    """Fill in the entries. Returns a digest of where restart markers must have been."""
    mcus = header[COLUMNS] * header[ROWS]
    mcu, entry, markers, next_restart = 0, 0, 0, header[INTERVAL] if header[INTERVAL] else mcus
    while mcu < mcus and cursor[0] <= end:
        if mcu == next_restart:
            restart(cursor)
            markers, next_restart = _with_marker(markers, cursor[0] >> 3), next_restart + header[INTERVAL]
        if mcu == entry * header[RUN]:
            word = cursor[0]
            for component in range(3):
                word = (word << 12) | (cursor[1 + component] & 0xFFF)
            entry += 1
            store_word(record, 8 * entry, np.uint64(word))
        stop = min(mcus, next_restart, entry * header[RUN])
        skip_mcus(stream, end, header, tables, width, cursor, stop - mcu)
        mcu = stop
    return markers


@helper
def _with_marker(markers: int, offset: int) -> int:
    return (markers + offset + 1) * 0x2545F4914F6CDD1D


@helper
def _unstuff(data: Array, at: int, stop: int, stream: Array) -> tuple[int, int]:
    """Copy the coded data without stuffed zeros and restart markers.

    Returns its length, or -1 unless the end of the image follows it, and a digest of where the markers were.
    """
    length, markers, restarts = 0, 0, 0
    while True:
        while at + SPAN <= stop:
            clean = copy_span(data, at, stream, length)
            if clean < SPAN:
                at, length = at + clean, length + clean
                break
            at, length = at + SPAN, length + SPAN
        if at + 2 > stop:
            return -1, 0
        byte, at = data[np.uint64(at)], at + 1
        if byte != 0xFF or data[np.uint64(at)] == 0:
            stream[np.uint64(length)] = byte
            at, length = at + (byte == 0xFF), length + 1
            continue
        while at + 1 < stop and data[at] == 0xFF:
            at += 1
        if data[at] != 0xD0 + (restarts & 7):
            return length if data[at] == 0xD9 else -1, markers
        at, markers, restarts = at + 1, _with_marker(markers, length), restarts + 1
