"""The labels that clients hold: classes, bins of a real number, several classes a row, or tokens."""

from typing import NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Source
from feedline.data.dataset import Dataset
from feedline.partition.categories import categories, has_one_value, is_real
from feedline.partition.dealing import Groups, repeated, selected
from feedline.partition.multilabel import LabelRows, rarest

USUAL_COLUMNS = ("label", "labels", "target", "tokens", "input_ids")
_BINS = 10
# Whole labels below this number the columns of a table of counts. Larger ones are taken for arbitrary codes.
_HIGHEST_CLASS = 1 << 20
_MOST_CELLS = 1 << 29


class Labelling(NamedTuple):
    codes: Array
    """int32: each label's column in a table of counts."""
    names: list[str]
    offsets: Array | None = None
    """Where each row's codes begin, unless there is one a row."""

    def held_by(self, split: Groups) -> Groups:
        """Each client's codes."""
        if self.offsets is None:
            return Groups(self.codes[split.rows], split.offsets)
        codes, offsets = selected(Groups(self.codes, self.offsets), split.rows)
        return Groups(codes, offsets[split.offsets])

    def one_a_row(self) -> Array:
        """A code that stands for each row. Rows with no label share the one past the last."""
        if self.offsets is None:
            return self.codes
        return rarest(Groups(self.codes, self.offsets)) % (len(self.names) + 1)


def has_classes(dataset: Dataset, name: str) -> bool:
    """Whether a column that nobody named should be taken for classes, and not for a language model's targets."""
    if name not in dataset.columns:
        return False
    is_for_tokens = name not in ("label", "labels") or (name == "labels" and "input_ids" in dataset.columns)
    column = dataset.source(name).column
    return has_one_value(column) or (not is_for_tokens and LabelRows.can_read(dataset, name))


def class_column(dataset: Dataset, by: str | None) -> str:
    """The column that a scheme divides by."""
    if by is not None or "label" in dataset.columns:
        return by or "label"
    return "labels" if has_classes(dataset, "labels") else "mask" if "mask" in dataset.columns else "label"


def labelling(dataset: Dataset, name: str) -> Labelling:
    """A class id is its own code, a real number has its decile, and any other label its sorted place."""
    source = dataset.source(name)
    if not has_one_value(source.column):
        rows = LabelRows(dataset, name)
        ids, offsets = rows.whole()
        return Labelling(ids, _class_names(source, rows.width(ids)), offsets)
    codes, values, sizes = categories(dataset, name)
    if is_real(values):
        deciles = (np.cumsum(sizes) - sizes) * _BINS // len(codes)
        _, firsts, bins = np.unique(deciles, return_index=True, return_inverse=True)
        ranges = zip(values[firsts], values[[*(firsts[1:] - 1), -1]], strict=True)
        return Labelling(bins.astype(np.int32)[codes], [f"{low:.4g} to {high:.4g}" for low, high in ranges])
    if len(values) and values.dtype.kind in "iufb" and values[0] >= 0 and float(values[-1]) < _HIGHEST_CLASS:
        return Labelling(values.astype(np.int32)[codes], _class_names(source, int(values[-1]) + 1))
    return Labelling(codes, [str(value) for value in values.tolist()])


def distinct(dataset: Dataset, name: str, rows: Array) -> Array:
    """The sorted labels of some rows."""
    source = dataset.source(name)
    if has_one_value(source.column):
        return np.unique(source.take(rows))
    own = LabelRows(dataset, name).parts(rows)
    return np.unique(np.concatenate([np.unique(ids) for ids, _ in own])).astype(np.int64)


def names_of(dataset: Dataset, name: str) -> list[str]:
    """What the columns of a table of counts stand for."""
    source = dataset.source(name)
    if has_one_value(source.column):
        return labelling(dataset, name).names
    return _class_names(source, LabelRows(dataset, name).width())


def count_table(dataset: Dataset, name: str, split: Groups) -> Array:
    """How often each client has each label."""
    column, count = dataset.source(name).column, len(split.offsets) - 1
    if has_one_value(column) or column.kind == "mask":
        found = labelling(dataset, name)
        _check_fits(count, len(found.names))
        codes, offsets = found.held_by(split)
        return cross_count(repeated(np.diff(offsets)), codes, count, len(found.names))
    # A corpus may have more tokens than fit in memory.
    rows = LabelRows(dataset, name)
    _check_fits(count, width := rows.width())
    table = np.zeros((count, width), np.int64)
    for position, own in enumerate(np.split(split.rows, split.offsets[1:-1])):
        for ids, _ in rows.parts(own):
            table[position] += np.bincount(ids, minlength=width)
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
