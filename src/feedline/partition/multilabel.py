"""Columns with several labels a row: multi-hot rows, rows of class or token ids, and masks."""

from collections.abc import Iterator

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Source
from feedline.data.dataset import Dataset
from feedline.order.steps import offsets_of
from feedline.partition.dealing import Groups

NO_CLASS = -1
_HIGHEST_ID = 1 << 24
_ROWS_AT_ONCE = 1 << 12
_CALLS_SAMPLED = 256
_IGNORED_PIXEL = 255


class LabelRows:
    """Reads such a column as the ids that each row holds."""

    def __init__(self, dataset: Dataset, name: str) -> None:
        self._name, self._source, self._length = name, dataset.source(name), len(dataset)
        column = self._source.column
        self._is_multi_hot = _is_multi_hot(self._source, len(dataset))
        if not self._is_multi_hot and column.kind != "mask" and column.dtype.kind not in "iu":
            raise ValueError(
                f"column {name!r} has rows of {column.dtype} with shape {column.shape}, but labels must be one "
                "value a row, rows of zeros and ones, or rows of class or token ids"
            )

    @staticmethod
    def can_read(dataset: Dataset, name: str) -> bool:
        """Whether the column has flat rows of ids, or multi-hot ones."""
        source = dataset.source(name)
        is_of_ids = len(source.column.shape) == 1 and source.column.dtype.kind in "iu"
        return is_of_ids or _is_multi_hot(source, len(dataset))

    def parts(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        """For a few of `rows` at a time: their ids end to end, and how many each row has."""
        for part in _parts(rows):
            ids, lengths = self._read(self._source.locate(part))
            # Negative ids are padding, or targets to ignore.
            is_label = ids >= 0
            if ids.max(initial=0) >= _HIGHEST_ID:
                raise ValueError(
                    f"column {self._name!r} has the id {ids.max():,}, too high to be a column of a table"
                )
            yield ids[is_label].astype(np.int32), np.diff(offsets_of(is_label)[offsets_of(lengths)])

    def whole(self) -> Groups:
        """Group i is the ids of row i."""
        ids, lengths = zip(*self.parts(np.arange(self._length)), strict=True)
        return Groups(np.concatenate(ids), offsets_of(np.concatenate(lengths)))

    def width(self, ids: Array | None = None) -> int:
        """How many columns a table of counts needs. `ids` are those of every row, if they have been read."""
        if self._is_multi_hot:
            return self._source.column.shape[0]
        parts = (ids for ids, _ in self.parts(np.arange(self._length))) if ids is None else [ids]
        return max(
            1 + max(int(part.max(initial=0)) for part in parts), len(self._source.column.classes or ())
        )

    def _read(self, rows: Array) -> tuple[Array, Array]:
        column = self._source.column
        if not len(rows):
            return rows, rows
        if column.kind == "mask":
            held = [np.unique(column.item(row)).astype(np.int64) for row in rows.tolist()]
            if len(column.classes or ()) <= _IGNORED_PIXEL:
                held = [ids[ids != _IGNORED_PIXEL] for ids in held]
            return np.concatenate(held), np.array([len(ids) for ids in held])
        if self._is_multi_hot:
            if not _are_flags(flags := column.take(rows)):
                raise ValueError(
                    f"column {self._name!r} looks multi-hot, but has numbers other than 0, 1 and -1"
                )
            hot = flags > 0
            return np.nonzero(hot)[1], hot.sum(axis=1)
        values, lengths = column.unpadded(rows)
        return values.reshape(-1), lengths * int(np.prod(values.shape[1:]))


def rarest(held: Groups, frequencies: Array | None = None) -> Array:
    """The class that stands for each row: the rarest that it holds, or NO_CLASS.

    A common class occurs beside most others, so dividing by it would leave all clients alike.
    """
    lengths = np.diff(held.offsets)
    frequencies = np.bincount(held.rows) if frequencies is None else frequencies
    by_rarity = np.argsort(frequencies, kind="stable")
    ranks, classes = np.argsort(by_rarity)[held.rows], np.full(len(lengths), NO_CLASS, np.int64)
    if len(ranks):
        classes[lengths > 0] = by_rarity[np.minimum.reduceat(ranks, held.offsets[:-1][lengths > 0])]
    return classes


def _is_multi_hot(source: Source, length: int) -> bool:
    """Whether entry j of a row says if it has class j. -1 and NaN, for unknown or absent, count as no."""
    column = source.column
    if (
        (column.ragged and not column.calls_python)
        or len(column.shape) != 1
        or column.dtype.kind not in "biuf"
    ):
        return False
    if column.shape[0] < 2 or (column.classes is not None and len(column.classes) != column.shape[0]):
        return False
    # A sample, since each client's labels may be asked for in turn. Reading checks the rest.
    sample = np.arange(0, length, length // (_CALLS_SAMPLED if column.calls_python else _ROWS_AT_ONCE) + 1)
    # Any vector that users' code returns passes for ragged.
    values, lengths = column.unpadded(source.locate(sample))
    return bool((lengths == column.shape[0]).all()) and _are_flags(values)


def _are_flags(values: Array) -> bool:
    return bool(((values == 0) | (np.abs(values) == 1) | np.isnan(values)).all())


def _parts(rows: Array) -> list[Array]:
    return np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
