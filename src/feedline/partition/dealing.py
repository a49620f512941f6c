"""The index arithmetic that every scheme shares.

A scheme decides how many rows of each class go to each client, and writes that as *seats*: one int32 client
number a row, class after class. `deal` then gives each class's seats to its rows at random.
"""

from typing import NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.native.jit import kernel
from feedline.order.steps import offsets_of
from feedline.order.streams import bits, uniform
from feedline.order.variates import below, permutation, shuffle, total


class Groups(NamedTuple):
    """Group i is `rows[offsets[i]:offsets[i + 1]]`."""

    rows: Array
    offsets: Array


def grouped(owners: Array, count: int) -> Groups:
    """The positions that hold each of the numbers 0..count-1, rising."""
    groups = Groups(np.empty(len(owners), np.int64), np.zeros(count + 1, np.int64))
    _counting_sort(owners.astype(np.int32, copy=False), *groups)
    return groups


def selected(groups: Groups, positions: Array) -> Groups:
    """Only the groups at `positions`, in that order."""
    starts = groups.offsets[positions]
    sizes = groups.offsets[positions + 1] - starts
    offsets = offsets_of(sizes)
    return Groups(groups.rows[np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], sizes)], offsets)


def repeated(sizes: Array) -> Array:
    """Each number i, `sizes[i]` times."""
    return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)


def apportion(key: np.uint64, weights: Array, count: int) -> Array:
    """Whole numbers that sum to `count`, in proportion to `weights`: by largest remainder, ties at random."""
    exact = weights / total(weights) * count
    sizes = exact.astype(np.int64)
    order = permutation(key, len(sizes))
    sizes[order[np.argsort((sizes - exact)[order], kind="stable")[: count - sizes.sum()]]] += 1
    return sizes


def even(count: int, parts: int) -> Array:
    """The sizes of `parts` parts of `count` that differ by at most 1, the larger first."""
    return count // parts + (np.arange(parts) < count % parts)


def repair(key: np.uint64, sizes: Array, min_size: int) -> tuple[Array, dict[str, int]]:
    """Sizes with none under `min_size`, and a report. Clients give in proportion to what they can spare."""
    short = np.maximum(min_size - sizes, 0)
    moved = int(short.sum())
    report = {"min_size": min_size, "clients_topped_up": int(np.count_nonzero(short)), "rows_moved": moved}
    if not moved:
        return sizes, report
    return sizes + short - apportion(key, np.maximum(sizes - min_size, 0), moved), report


def repair_seats(key: np.uint64, seats: Array, num_clients: int, min_size: int) -> dict[str, int]:
    """`repair`, in place. A short client takes a run of the seats given up, so that it gains few classes."""
    sizes = tally(seats, num_clients)
    wanted, report = repair(key, sizes, min_size)
    if report["rows_moved"]:
        order = permutation(~key, num_clients)
        takers = np.repeat(order, np.maximum(wanted - sizes, 0)[order])
        _move_seats(key, seats, sizes, np.maximum(sizes - wanted, 0), takers)
    return report


@kernel
def tally(codes: Array, count: int) -> Array:
    """`np.bincount` for codes known to be in 0..count-1, without its copy to int64."""
    counts = np.zeros(count, np.int64)
    for code in codes:
        counts[code] += 1
    return counts


@kernel
def deal(key: np.uint64, codes: Array, class_sizes: Array, seats: Array) -> Array:
    """Each row's client. `seats` is shuffled in place."""
    cursors = np.empty(len(class_sizes), np.int64)
    start = 0
    for code in range(len(class_sizes)):
        cursors[code] = start
        shuffle(bits(key, code), seats[start : start + class_sizes[code]])
        start += class_sizes[code]
    owners = np.empty(len(codes), np.int32)
    for row in range(len(codes)):
        owners[row] = seats[cursors[codes[row]]]
        cursors[codes[row]] += 1
    return owners


@kernel
def spread(key: np.uint64, weights: Array, offsets: Array, totals: Array) -> Array:
    """Divide `totals[i]` in proportion to `weights[offsets[i]:offsets[i + 1]]`.

    Each share is rounded up or down at random, so that over many classes no client gains by rounding.
    """
    counts = np.zeros(len(weights), np.int64)
    for run in range(len(totals)):
        running = np.cumsum(weights[offsets[run] : offsets[run + 1]])
        start, given = (below(key, run, 1 << 16) + 0.5) / (1 << 16), 0
        for place in range(len(running) if totals[run] else 0):
            cut = int(running[place] / running[-1] * totals[run] + start)
            counts[offsets[run] + place], given = cut - given, cut
    return counts


@kernel
def pick(key: np.uint64, sizes: Array, counts: Array) -> Array:
    """A mask over consecutive runs of `sizes` places, with `counts[i]` of run i set at random."""
    mask = np.zeros(sizes.sum(), np.bool_)
    place = 0
    for run in range(len(sizes)):
        wanted = counts[run]
        for left in range(sizes[run], 0, -1):
            mask[place] = uniform(key, place) * left < wanted
            wanted -= mask[place]
            place += 1
    return mask


@kernel
def _counting_sort(owners: Array, rows: Array, offsets: Array) -> None:
    for owner in owners:
        offsets[owner + 1] += 1
    start = 0
    for group in range(1, len(offsets)):
        offsets[group], start = start, start + offsets[group]
    for row in range(len(owners)):
        rows[offsets[owners[row] + 1]] = row
        offsets[owners[row] + 1] += 1


@kernel
def _move_seats(key: np.uint64, seats: Array, unseen: Array, owed: Array, takers: Array) -> None:
    moved = 0
    for place in range(len(seats)):
        giver = seats[place]
        if uniform(key, place) * unseen[giver] < owed[giver]:
            owed[giver] -= 1
            seats[place] = takers[moved]
            moved += 1
        unseen[giver] -= 1
