"""What samplers and batch sizes may ask of a data set. Each answer is worked out once."""

import contextlib

import numpy as np

from feedline.aliases import Array
from feedline.columns.category import CategoryColumn
from feedline.columns.column import Calls, Column, Source
from feedline.columns.rows import lengths_of
from feedline.data.dataset import Dataset
from feedline.errors import RowErrors
from feedline.order import samplers, streams
from feedline.order.samplers import Order, Rows
from feedline.order.steps import offsets_of

_ROWS_IN_A_BLOCK = 1024
_ROWS_AT_ONCE = 1024


class DatasetRows(Rows):
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._groups: dict[str, dict[object, Array | range]] = {}
        self._lengths: dict[str, Array] = {}
        self._image_sizes: Array | None = None
        self._blocks: tuple[Order, Array] | None = None

    def __reduce__(self) -> tuple[type, tuple[Dataset]]:
        return DatasetRows, (self.dataset,)

    def __len__(self) -> int:
        return len(self.dataset)

    def groups(self, column: str) -> dict[object, Array | range]:
        if column not in self._groups:
            if column not in self.dataset.columns:
                raise ValueError(
                    f"the sampler needs a column {column!r}, as fl.concat adds, but there are {self.dataset.columns}"
                )
            stored, rows = self.dataset.source(column)
            if isinstance(stored, CategoryColumn):
                names, codes = stored.names, stored.codes if rows is None else stored.codes[rows]
            else:
                names, codes = np.unique(self.dataset.column(column), return_inverse=True)
            self._groups[column] = dict(zip(names.tolist(), _rows_of_each(codes, len(names)), strict=True))
        return self._groups[column]

    def lengths(self, column: str | None) -> Array:
        dataset = self.dataset
        ragged = (name for name in dataset.columns if dataset.source(name).column.ragged)
        name = column or ("input_ids" if "input_ids" in dataset.columns else next(ragged, None))
        if name is None:
            raise ValueError(
                f"ByLength needs a column whose rows differ in length, but has {dataset.columns}"
            )
        if name not in self._lengths:
            source = dataset.source(name)
            if source.column.calls_python:
                _check_lengths_are_fixed(name, source.column, source.locate(np.arange(min(len(self), 16))))
            # A row that fails counts as empty here, and fails again when its batch is made.
            parts = [lengths_of(source.column, rows).clip(0) for rows in self._in_pieces(source)]
            self._lengths[name] = np.concatenate([np.zeros(0, np.int64), *parts])
        return self._lengths[name]

    def image_sizes(self) -> Array:
        if self._image_sizes is None:
            source = self._leading_source()
            if source.column.kind != "image":
                raise ValueError(f"Buckets needs images, but the data set has {self.dataset.columns}")
            parts = list(map(source.column.stored_sizes, self._in_pieces(source)))
            self._image_sizes = np.concatenate([np.ones((0, 2), np.int64), *parts])
        return self._image_sizes

    def blocks(self) -> tuple[Order, Array]:
        """The rows grouped by the block of storage that they lie in, and where each group begins."""
        if self._blocks is None:
            column, rows = self._leading_source()
            offsets = column.blocks
            if offsets is None:
                offsets = np.append(np.arange(0, len(column), _ROWS_IN_A_BLOCK), len(column))
            if rows is None:
                self._blocks = samplers.in_order(len(column)), np.unique(offsets)
            else:
                block_of = offsets.searchsorted(rows, "right")
                bounds = np.unique(offsets_of(np.bincount(block_of)))
                self._blocks = samplers.listed(block_of.argsort(kind="stable")), bounds
        return self._blocks

    def _leading_source(self) -> Source:
        names = sorted(self.dataset.columns, key=lambda name: name != "image")
        return min(map(self.dataset.source, names), key=lambda source: source.column.kind != "image")

    def _in_pieces(self, source: Source) -> list[Array]:
        size = _ROWS_AT_ONCE
        return [
            source.locate(np.arange(low, min(low + size, len(self)))) for low in range(0, len(self), size)
        ]


def _check_lengths_are_fixed(name: str, column: Column, rows: Array) -> None:
    with contextlib.suppress(RowErrors):
        computed, places = column.compute(rows, Calls(streams.keys_at(streams.stream("lengths"), rows)))
        if (
            computed.lengths(np.arange(len(rows)) if places is None else places) != lengths_of(column, rows)
        ).any():
            raise ValueError(
                f"ByLength measures each row once, but the lengths of {name!r} are drawn at random: "
                "give it a column= whose lengths are fixed and no shorter"
            )


def _rows_of_each(codes: Array, count: int) -> list[Array | range]:
    """Ranges where the codes rise, as a concatenation's do, so that they take no memory."""
    if (codes[1:] >= codes[:-1]).all():
        bounds = codes.searchsorted(
            np.arange(count + 1, dtype=np.promote_types(codes.dtype, np.int16))
        ).tolist()
        return list(map(range, bounds[:-1], bounds[1:]))
    return [*np.split(codes.argsort(kind="stable"), np.bincount(codes, minlength=count).cumsum()[:-1])]
