"""Huffman tables in which one look-up finds any code.

A table has an entry for each value of the next 10 bits. Where the long codes begin, it goes on with one for
each value of the next 16. An entry is an int32:

| Bits | Meaning |
|---|---|
| 0 to 7 | The bits of the code and of its value; more than a lane ever has, if there is no such code |
| 8 to 13 | The zeros before the coefficient; 63 for the end of a block |
| 16 to 30 | A mask for the value's bits |
"""

import numpy as np

from feedline.codecs.jpeg import header as h
from feedline.native.jit import helper, routine
from feedline.native.spans import Span
from feedline.native.vector_bits import excess, greatest_unsigned, least, shift_down
from feedline.native.vector_math import cast, where
from feedline.native.vectors import LANES, Vector, store

TABLE = 1 << 13
"""The entries of a table. Each component has a DC and then an AC table, though Cr mostly shares Cb's."""
_SHORT, _LONG = 10, 6
_NO_CODE = 65


@routine
def build_tables(data: Span, header: Span, tables: Span) -> tuple[int, int]:
    """Returns the two numbers that `entry_place` needs. The first is -1 if the long codes do not fit."""
    first_long = 1 << _SHORT
    for component in range(header[h.COMPONENTS]):
        for field in (h.DC, h.AC):
            counts, covered = header[field + component], 0
            for length in range(1, _SHORT + 1):
                covered += data[counts + length - 1] << (_SHORT - length)
            for length in range(_SHORT + 1, 17):
                if data[counts + length - 1]:
                    first_long = min(first_long, covered)
    offset = (first_long << _LONG) - first_long
    if (1 << 16) - offset + LANES > TABLE:
        return -1, 0

    last = header[h.COMPONENTS] - 1
    last -= last == 2 and header[h.DC + 1] == header[h.DC + 2] and header[h.AC + 1] == header[h.AC + 2]
    for table in range(2 * last + 2):
        counts = header[(h.AC if table & 1 else h.DC) + (table >> 1)]
        _build_table(data, counts, table & 1, offset, tables, table * TABLE)
    return offset, last


@helper
def entry_place(bits: Vector, place: Vector, offset: int, last_pair: int) -> Vector:
    """Where the entry lies for the code that 16 `bits` begin with, at a `place` within an MCU. All are int16."""
    within = greatest_unsigned(shift_down(bits, _LONG), excess(bits, offset))
    # Cb and Cr are always the last two of an MCU's eight blocks.
    pair = least(excess(place, 5 * 64) & 0xC0, 64 * last_pair) * (2 * TABLE // 64)
    return within + pair + where((place & 63) > 0, (place & 0) + TABLE, 0)


@helper
def table_for(place: int, last_pair: int) -> int:
    """For one lane, the DC table of the block that a place is in."""
    return min(max((place >> 6 & 7) - 5, 0), last_pair) * 2 * TABLE


@helper
def entry_in(bits: int, offset: int) -> int:
    """For one lane, where in its table the entry lies for the code that 16 `bits` begin with."""
    return max(bits >> _LONG, bits - offset)


@helper
def _build_table(data: Span, counts: int, is_ac: int, offset: int, tables: Span, table: int) -> None:
    symbols, code, start = counts + 16, 0, 0
    for length in range(1, 17):
        for _ in range(data[counts + length - 1]):
            zeros, size = divmod(int(np.int64(data[symbols])), 16)
            if is_ac and not size and zeros != 15:
                zeros = 63
            symbols, code = symbols + 1, code + (1 << (16 - length))
            stop = entry_in(code, offset)
            _fill(tables, table + start, table + stop, length + size | zeros << 8 | ((1 << size) - 1) << 16)
            start = stop
    _fill(tables, table + start, table + (1 << 16) - offset, _NO_CODE)


@helper
def _fill(tables: Span, start: int, stop: int, entry: int) -> None:
    """It may write a vector's length past `stop`."""
    while start < stop:
        store(tables, start, cast(entry, tables))
        start += LANES
