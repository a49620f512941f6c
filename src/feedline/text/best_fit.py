"""Best-fit decreasing bin packing (Johnson, 1973), in time that grows linearly with the number of pieces."""

import numpy as np

from feedline.aliases import Array
from feedline.native.jit import helper, kernel

_NONE = -1
_BLOCK = 64


def best_fit(sizes: Array, length: int, groups: Array | None = None) -> tuple[Array, Array]:
    """Put pieces of `sizes`, each in 1..length, into rows of `length` that never mix `groups`.

    Returns the pieces row by row, longest first, and the offsets at which the rows start among them.
    """
    order = _sorted_by(length - sizes, length)[0]
    if groups is None:
        ends = np.array([0, len(order)])
    else:
        by_group, ends = _sorted_by(groups[order], int(groups.max(initial=0)) + 1)
        order = order[by_group]
    rows = np.empty(len(order), np.int64)
    by_row, offsets = _sorted_by(rows, _assign(sizes[order], ends, length, rows))
    return order[by_row], offsets


def _sorted_by(keys: Array, count: int) -> tuple[Array, Array]:
    """A stable order by `keys` below `count`, and the offsets at which each key starts in it."""
    order, offsets = np.empty(len(keys), np.int64), np.zeros(count + 2, np.int64)
    _counting_sort(keys.astype(np.int64, copy=False), offsets, order)
    return order, offsets[:-1]


@kernel
def _counting_sort(keys: Array, offsets: Array, order: Array) -> None:
    for key in keys:
        offsets[key + 2] += 1
    for key in range(2, len(offsets)):
        offsets[key] += offsets[key - 1]
    for place, key in enumerate(keys):
        order[offsets[key + 1]] = place
        offsets[key + 1] += 1


@kernel
def _assign(sizes: Array, groups: Array, length: int, rows: Array) -> int:
    """Give each of the falling `sizes` the fullest row that has room for it, and return how many rows there are.

    `groups` are offsets into `sizes`. The rows with the same room form a stack, which `below` links.
    """
    top = np.full(length + 1, _NONE, np.int64)
    in_block = np.zeros(length // _BLOCK + 1, np.int64)
    below, rooms = np.empty(len(sizes), np.int64), np.empty(len(sizes), np.int64)
    count = 0
    for group in range(len(groups) - 1):
        first_row, piece, stop = count, groups[group], groups[group + 1]
        while piece < stop:
            size = sizes[piece]
            room = _least_room(top, in_block, size)
            if room == _NONE:
                row, room, count = count, length, count + 1
            else:
                row = top[room]
                top[room] = below[row]
                in_block[room // _BLOCK] -= 1
            # The row stays the best for as long as pieces of this size fit in it.
            while piece < stop and sizes[piece] == size and size <= room:
                rows[piece] = row
                piece, room = piece + 1, room - size
            rooms[row], below[row] = room, top[room]
            top[room] = row
            in_block[room // _BLOCK] += 1
        for row in range(first_row, count):
            top[rooms[row]], in_block[rooms[row] // _BLOCK] = _NONE, 0
    return count


@helper
def _least_room(top: Array, in_block: Array, size: int) -> int:
    """The least room of at least `size` that some row has. Blocks without a row are skipped whole."""
    for block in range(size // _BLOCK, len(in_block)):
        if in_block[block]:
            for room in range(max(size, block * _BLOCK), min((block + 1) * _BLOCK, len(top))):
                if top[room] != _NONE:
                    return room
    return _NONE
