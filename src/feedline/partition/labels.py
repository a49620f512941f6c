"""The labels that clients hold: classes, bins of a real number, or tokens."""

from typing import NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Source
from feedline.columns.ragged import RaggedColumn
from feedline.data.dataset import Dataset
from feedline.partition.categories import categories, has_one_value, is_real
from feedline.partition.dealing import Groups, repeated

USUAL_COLUMNS = ("label", "target", "tokens")
_BINS = 10
# Whole labels below this number the columns of a table of counts. Larger ones are taken for arbitrary codes.
_HIGHEST_CLASS = 1 << 20
_HIGHEST_TOKEN = 1 << 24
_MOST_CELLS = 1 << 29
_ROWS_AT_ONCE = 1 << 12


class Labelling(NamedTuple):
    codes: Array
    """int32, one a row: its column in a table of counts."""
    names: list[str]


def labelling(dataset: Dataset, name: str) -> Labelling:
    """A class id is its own code, a real number has its decile, and any other label its sorted place."""
    codes, values, sizes = categories(dataset, name)
    if is_real(values):
        deciles = (np.cumsum(sizes) - sizes) * _BINS // len(codes)
        _, firsts, bins = np.unique(deciles, return_index=True, return_inverse=True)
        ranges = zip(values[firsts], values[[*(firsts[1:] - 1), -1]], strict=True)
        return Labelling(bins.astype(np.int32)[codes], [f"{low:.4g} to {high:.4g}" for low, high in ranges])
    if len(values) and values.dtype.kind in "iufb" and values[0] >= 0 and float(values[-1]) < _HIGHEST_CLASS:
        return Labelling(
            values.astype(np.int32)[codes], _class_names(dataset.source(name), int(values[-1]) + 1)
        )
    return Labelling(codes, [str(value) for value in values.tolist()])


def distinct(source: Source, rows: Array) -> Array:
    """The sorted labels of some rows."""
    if has_one_value(source.column):
        return np.unique(source.take(rows))
    return np.unique(np.concatenate([np.unique(_tokens(source, part)) for part in _parts(rows)]))


def names_of(dataset: Dataset, name: str) -> list[str]:
    """What the columns of a table of counts stand for."""
    source = dataset.source(name)
    if has_one_value(source.column):
        return labelling(dataset, name).names
    width = 1 + max(int(_tokens(source, part).max(initial=0)) for part in _parts(np.arange(len(dataset))))
    if width > _HIGHEST_TOKEN:
        raise ValueError(f"column {name!r} has the id {width - 1:,}, too high to be a column of a table")
    return _class_names(source, width)


def count_table(dataset: Dataset, name: str, split: Groups) -> Array:
    """How often each client has each label."""
    source, sizes = dataset.source(name), np.diff(split.offsets)
    if has_one_value(source.column):
        codes, names = labelling(dataset, name)
        _check_fits(len(sizes), len(names))
        return cross_count(repeated(sizes), codes[split.rows], len(sizes), len(names))
    width = len(names_of(dataset, name))
    _check_fits(len(sizes), width)
    table = np.zeros((len(sizes), width), np.int64)
    for position, own in enumerate(np.split(split.rows, split.offsets[1:-1])):
        for part in _parts(own):
            table[position] += np.bincount(_tokens(source, part), minlength=width)
    return table


def cross_count(first: Array, second: Array, height: int, width: int) -> Array:
    return np.bincount(first.astype(np.int64) * width + second, minlength=height * width).reshape(
        height, width
    )


def _check_fits(clients: int, labels: int) -> None:
    if clients * labels > _MOST_CELLS:
        raise ValueError(
            f"counts of {labels:,} labels for {clients:,} clients would take "
            f"{clients * labels * 8e-9:,.0f} GB: take a subset of the clients, or use labels(client)"
        )


def _class_names(source: Source, count: int) -> list[str]:
    known = source.column.classes or []
    return [*map(str, known), *map(str, range(len(known), count))]


def _parts(rows: Array) -> list[Array]:
    return np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))


def _tokens(source: Source, rows: Array) -> Array:
    """The token ids in some rows, less padding: what a ragged row is filled with, and negative targets."""
    column, located = source.column, source.locate(rows)
    if column.dtype.kind not in "iu":
        raise ValueError(f"labels must be one value a row or rows of token ids, not rows of {column.dtype}")
    tokens = column.take(located)
    if isinstance(column, RaggedColumn):
        lengths = column.offsets[located + 1] - column.offsets[located]
        tokens = tokens[np.arange(tokens.shape[1]) < lengths[:, None]]
    return tokens[tokens >= 0].astype(np.int64)
