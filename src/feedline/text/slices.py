"""Finding the words or characters of UTF-8 text, as byte ranges."""

from typing import NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.native.jit import helper, kernel

SLACK = 16
"""Bytes that follow the text of every `Slices`, so that kernels may read past a token's end."""

_ASCII_SPACES = np.array([code < 128 and chr(code).isspace() for code in range(256)], np.uint8)


class Slices(NamedTuple):
    """Token i is `data[starts[i]:stops[i]]`."""

    data: Array
    starts: Array
    stops: Array

    def text(self, token: int) -> str:
        return self.data[self.starts[token] : self.stops[token]].tobytes().decode()


def whole(data: Array, offsets: Array) -> Slices:
    """Each string as one token."""
    return Slices(_with_slack(data), offsets[:-1], offsets[1:])


def characters(data: Array) -> Slices:
    """Each code point as one token."""
    return whole(data, np.append(np.flatnonzero((data & 0xC0) != 0x80), len(data)))


def words(data: Array, offsets: Array, separator: str | None = None) -> Slices:
    """What lies between separators within each string; by default, exactly what `str.split()` finds."""
    copy = _with_slack(data)
    if separator is None:
        gaps = _ASCII_SPACES
        _blank_wide_spaces(copy, len(data))
    else:
        gaps = (np.arange(256) == ord(separator)).astype(np.uint8)
    edges = np.empty(len(data) + len(offsets), np.int64)
    edges = edges[: _find_edges(copy, offsets, gaps, edges)]
    return Slices(copy, edges[0::2], edges[1::2])


def _with_slack(data: Array) -> Array:
    return np.concatenate([data, np.zeros(SLACK, np.uint8)])


@kernel
def _find_edges(data: Array, offsets: Array, gaps: Array, edges: Array) -> int:
    """Note where words start and stop, in turn. No branch depends on the text, so none is mispredicted."""
    count = np.uint64(0)
    for row in range(len(offsets) - 1):
        before = np.uint8(1)
        for position in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            gap = gaps[data[position]]
            edges[count] = position
            count += np.uint64(gap ^ before)
            before = gap
        if not before:
            edges[count] = offsets[row + 1]
            count += np.uint64(1)
    return int(np.int64(count))


@kernel
def _blank_wide_spaces(data: Array, length: int) -> None:
    """Overwrite Unicode's spaces of two and three bytes with plain ones."""
    for position in range(np.uint64(length)):
        if data[position] >= 0xC2:
            start = np.int64(position)
            data[start : start + _width_of_space(data[start], data[start + 1], data[start + 2])] = 32


@helper
def _width_of_space(first: int, second: int, third: int) -> int:
    if first == 0xC2:
        return 2 if second == 0x85 or second == 0xA0 else 0
    if not 0xE1 <= first <= 0xE3:
        return 0
    code = (first & 0x0F) << 12 | (second & 0x3F) << 6 | (third & 0x3F)
    return 3 if 0x2000 <= code <= 0x200A or code in (0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000) else 0
