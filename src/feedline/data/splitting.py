"""Choosing the rows that are held out. A seed gives the same rows on any machine."""

import numbers
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.category import CategoryColumn, MultiHotColumn
from feedline.columns.column import Source
from feedline.order import streams

_QUANTILES = 10


def held_out(length: int, share: float, strata: Source | None, groups: Source | None, seed: int) -> Array:
    """Whether each row is in the share. Groups stay whole, and each stratum gives its part of the share."""
    wanted = _count(share, length)
    classes = np.zeros(length, np.int64) if strata is None else _strata(strata, length)
    owners = np.arange(length) if groups is None else _codes(groups, length)
    sizes = np.bincount(owners)
    if len(sizes) < 2:
        raise ValueError("all rows are in one group, so they cannot be split")
    if groups is not None:
        classes = _commonest(owners, classes)
    order = streams.shuffled(streams.stream(seed, "split"), len(sizes))
    if strata is not None:
        # By how many rows each would put its stratum over its share, counting to its middle. Taking the
        # least first is the method of largest remainders.
        by_class = classes[order].argsort(kind="stable")
        members, totals = order[by_class], np.bincount(classes, sizes)
        ahead = sizes[members].cumsum() - (totals.cumsum() - totals)[classes[members]]
        excess = np.empty(len(sizes))
        excess[by_class] = ahead - sizes[members] / 2 - totals[classes[members]] * (wanted / length)
        order = order[excess.argsort(kind="stable")]
    count = int(np.abs(sizes[order[:-1]].cumsum() - wanted).argmin()) + 1
    chosen = np.zeros(len(sizes), bool)
    chosen[order[:count]] = True
    return chosen[owners]


def _count(share: Any, length: int) -> int:
    if isinstance(share, bool) or not isinstance(share, numbers.Real):
        raise TypeError(f"share must be a fraction such as 0.1, or a number of rows, not {share!r}")
    is_count = isinstance(share, numbers.Integral)
    if not 0 < float(share) < (length if is_count else 1) or length < 2:
        raise ValueError(f"share={share} leaves no rows on one side of a data set of {length:,}")
    return int(float(share)) if is_count else min(max(round(float(share) * length), 1), length - 1)


def _codes(source: Source, length: int) -> Array:
    """Each row's place among the sorted distinct values."""
    column, rows = source.column, source.locate(np.arange(length))
    if column.shape:
        raise ValueError(f"a group is one value a row, but these rows have shape {column.shape}")
    if isinstance(column, CategoryColumn):
        values = column.names.argsort().argsort()[column.codes[rows]]
    elif (values := column.take(rows)).dtype == object:
        texts = list(map(str, values))
        places = {text: place for place, text in enumerate(sorted(set(texts)))}
        values = np.fromiter(map(places.__getitem__, texts), np.int64, length)
    return np.unique(values, return_inverse=True)[1]


def _strata(source: Source, length: int) -> Array:
    """Classes; for real numbers their deciles; for several labels a row, the rarest."""
    column, rows = source.column, source.locate(np.arange(length))
    if not column.shape:
        codes = _codes(source, length)
        is_real = column.dtype.kind == "f" and codes.max() > max(_QUANTILES, length // _QUANTILES)
        return codes * _QUANTILES // (codes.max() + 1) if is_real else codes
    if column.kind != "values" or len(column.shape) > 1:
        raise ValueError(f"stratify takes a column of labels, not rows of shape {column.shape}")
    if column.ragged or isinstance(column, MultiHotColumn):
        ids, lengths = (column.ids if isinstance(column, MultiHotColumn) else column).unpadded(rows)
        holders = np.repeat(np.arange(length), lengths)
    else:
        holders, ids = np.nonzero(column.take(rows))
    _, ids, counts = np.unique(ids, return_inverse=True, return_counts=True)
    rarest = np.full(length, len(counts))
    np.minimum.at(rarest, holders, counts.argsort(kind="stable").argsort()[ids])
    return rarest


def _commonest(owners: Array, classes: Array) -> Array:
    """The class that most of each group's rows have."""
    width = int(classes.max()) + 1
    pairs, counts = np.unique(owners * width + classes, return_counts=True)
    pairs = pairs[np.lexsort((-counts, pairs // width))]
    return pairs[np.unique(pairs // width, return_index=True)[1]] % width
