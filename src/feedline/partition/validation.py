"""Which of each client's rows are held back for validation."""

import numpy as np

from feedline.aliases import Array
from feedline.order.steps import offsets_of
from feedline.partition.dealing import grouped, pick, repeated, spread


def held_back(key: np.uint64, sizes: Array, counts: Array, shuffle: bool) -> Array:
    """A mask over consecutive runs of `sizes` places, with `counts[i]` of run i set: at random, or its last."""
    if shuffle:
        return pick(key, sizes, counts)
    return np.arange(sizes.sum()) >= np.repeat(np.cumsum(sizes) - counts, sizes)


def held_back_by_class(key: np.uint64, sizes: Array, counts: Array, shuffle: bool, codes: Array) -> Array:
    """`held_back`, where each class of a run gives its share of the count, rounded up or down."""
    owners = repeated(sizes)
    by_class = grouped(codes, int(codes.max(initial=0)) + 1).rows
    order = by_class[grouped(owners[by_class], len(sizes)).rows]
    starts = np.flatnonzero(np.diff(codes[order], prepend=-1) | np.diff(owners, prepend=-1))
    class_sizes = np.diff(starts, append=len(order))
    shares = spread(~key, class_sizes.astype(np.float64), np.searchsorted(starts, offsets_of(sizes)), counts)
    mask = np.empty(len(order), bool)
    mask[order] = held_back(key, class_sizes, shares, shuffle)
    return mask
