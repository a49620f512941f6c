"""Stepping over the coded blocks of a JPEG without decoding them.

A step is a uint16: its low six bits count the stream's bits to pass, value bits included. Above them an AC
step counts coefficients, and a DC step holds the size of the difference.
"""

from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.codecs.jpeg_header import AC, COMPONENTS, DC
from feedline.native.jit import helper
from feedline.native.words import bits_at, leading

BROKEN = 1 << 40
"""A position past every stream, where a code that its table lacks leads."""
WIDEST = 13
"""The most bits that one look-up of several codes may take."""

_END_OF_BLOCK, _TOO_LONG = 256, 512  # As counts of coefficients, which no real run reaches.
_SHORT = 10
# One table's parts: where its long codes begin and how far they reach, as 16-bit values; a step for each
# short code; one for each long code; and, at 2**width, steps over all the codes that begin in `width` bits.
_FIRST_LONG, _LONG_REACH, _SHORT_STEPS = 0, 1, 32
_LONG_STEPS = _SHORT_STEPS + 2**_SHORT
_STRIDES = _LONG_STEPS + 256 * 2 ** (15 - _SHORT)
_TABLE = _STRIDES + 2 ** (WIDEST + 1)
TABLES = 7 * _TABLE
"""The uint16s that `build_tables` needs. The first three say which pair of tables each component uses."""


@helper
def build_tables(data: Array, header: Array, tables: Array, width: int) -> None:
    """A wider table takes longer to build, and passes more codes a step."""
    for component in range(header[COMPONENTS]):
        dc, ac = header[DC + component], header[AC + component]
        if component and dc == header[DC + component - 1] and ac == header[AC + component - 1]:
            tables[component] = tables[component - 1]
            continue
        tables[component] = component
        for is_ac in range(2):
            _build_steps(
                data, ac if is_ac else dc, tables, _table_of(tables, component) + is_ac * _TABLE, is_ac
            )
        _build_strides(data, ac, tables, _table_of(tables, component) + _TABLE + _STRIDES, width)


@helper
def read_dc(stream: Array, position: int, tables: Array, component: int) -> tuple[int, int]:
    """The position after the DC difference that lies at `position`, and its value."""
    word = bits_at(stream, position)
    step = _step(word, tables, _table_of(tables, component))
    passed, size = step & 63, step >> 6
    mask = (1 << size) - 1
    value = leading(word, passed) & mask
    return position + passed if step else BROKEN, value - (mask if value <= mask >> 1 else 0)


@helper
def skip_ac(stream: Array, position: int, tables: Array, component: int, width: int) -> int:
    """The position after the AC coefficients that lie at `position`: at most 250 bytes further on."""
    table = _table_of(tables, component) + _TABLE
    strides, drop = np.uint64(table + _STRIDES + (1 << width)), np.uint64(64 - width)
    word, done = bits_at(stream, position), 1
    while True:
        # The refill does not wait for the look-up, nor the look-up for the refill.
        refilled = bits_at(stream, position)
        step: Any = np.int64(tables[strides + (word >> drop)])
        reached = done + (step >> 6)
        if reached >= 64:
            if (reached == 64) | (np.uint64(reached - _END_OF_BLOCK) < np.uint64(64)):
                return position + (step & 63)
            # The codes run past the block's last coefficient, or the first is a long one: take it alone.
            step = _step(refilled, tables, table)
            reached = done + (step >> 6)
            if reached >= 64 or not step:
                return position + (step & 63) if step else BROKEN
        word, position, done = refilled << np.uint64(step & 63), position + (step & 63), reached


@helper
def _table_of(tables: Array, component: int) -> int:
    return (1 + 2 * np.int64(tables[np.uint64(component)])) * _TABLE


@helper
def _step(word: np.uint64, tables: Array, table: int) -> int:
    """The step over the one code that `word` begins with, or 0 if there is none."""
    step: Any = np.int64(tables[np.uint64(table + _SHORT_STEPS + leading(word, _SHORT))])
    if not step:
        offset = leading(word, 16) - np.int64(tables[table + _FIRST_LONG])
        if offset < tables[table + _LONG_REACH]:
            step = np.int64(tables[table + _LONG_STEPS + offset])
    return step


@helper
def _ac_step(symbol: Any, length: int) -> int:
    zeros, size = symbol >> 4, symbol & 15
    return length + size + ((zeros + 1 if size or zeros == 15 else _END_OF_BLOCK) << 6)


@helper
def _fill(tables: Array, start: int, count: int, step: int) -> None:
    for index in range(count):
        tables[np.uint64(start + index)] = step


@helper
def _build_steps(data: Array, counts: int, tables: Array, table: int, is_ac: int) -> None:
    symbols, at = counts + 16, table + _SHORT_STEPS
    for length in range(1, 17):
        if length == _SHORT + 1:
            tables[table + _FIRST_LONG] = (at - table - _SHORT_STEPS) << (16 - _SHORT)
            _fill(tables, at, table + _LONG_STEPS - at, 0)
            at = table + _LONG_STEPS
        copies = 1 << ((_SHORT if length <= _SHORT else 16) - length)
        for _ in range(data[counts + length - 1]):
            symbol: Any = np.int64(data[symbols])
            _fill(tables, at, copies, _ac_step(symbol, length) if is_ac else length + symbol + (symbol << 6))
            symbols, at = symbols + 1, at + copies
    tables[table + _LONG_REACH] = at - table - _LONG_STEPS


@helper
def _build_strides(data: Array, counts: int, tables: Array, strides: int, widest: int) -> None:
    """Steps add up, so each width's is its first code's plus a narrower table's for the bits left over."""
    for width in range(1, widest + 1):
        symbols, at = counts + 16, strides + (1 << width)
        for length in range(1, width + 1):
            copies = 1 << (width - length)
            for _ in range(data[counts + length - 1]):
                step = _ac_step(np.int64(data[symbols]), length)
                left = width - (step & 63)
                if left <= 0 or step >> 6 == _END_OF_BLOCK:
                    _fill(tables, at, copies, step)
                else:
                    narrower = strides + (1 << left)
                    for first in range(at, at + copies, 1 << left):
                        for rest in range(1 << left):
                            tables[np.uint64(first + rest)] = step + tables[np.uint64(narrower + rest)]
                symbols, at = symbols + 1, at + copies
        _fill(tables, at, strides + (2 << width) - at, _TOO_LONG << 6 if width == widest else 0)
