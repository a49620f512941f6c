"""Columns that no transform touches: labels, tokens, text and other arrays."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import IGNORE, Source
from feedline.columns.dense import DenseColumn
from feedline.columns.ragged import padded
from feedline.errors import DataError, RowErrors
from feedline.fields.field import Field, Samples, Settings, Views, check_fill, is_target
from feedline.fields.layout import Layout
from feedline.native.buffers import BufferPool
from feedline.order.steps import offsets_of

_NO_ROWS = np.zeros(0, np.int64)


class ValuesField(Field):
    """Rows of one shape."""

    def __init__(self, name: str, source: Source, settings: Settings) -> None:
        super().__init__(name, source, settings)
        self.is_quick = isinstance(source.column, DenseColumn)
        self.dtype = source.column.dtype
        if self.fill is None:
            self.fill = "" if self.dtype.kind in "OSU" else 0
        else:
            check_fill(name, self.fill, self.dtype)

    def run(self, samples: Samples, reserved: Any) -> Any:
        column, rows = samples.locate(self.source)
        with self.reading(samples):
            values = column.take(rows)
        samples.spend(values.nbytes)
        return values

    def collate(self, parts: list[Any], layout: Layout, reserved: Any) -> Views:
        return [layout.split(joined(parts, self.source.column.shape, self.dtype), self.fill)]

    @contextlib.contextmanager
    def reading(self, samples: Samples) -> Iterator[None]:
        """Within the block, a library's complaint about stored values becomes a DataError with the row's name."""
        try:
            yield
        except (DataError, RowErrors, MemoryError, ConnectionError, TimeoutError):
            raise
        except Exception as error:
            where = self.source.column.describe(int(self.source.locate(samples.rows[:1])[0]))
            raise DataError(f"column {self.name!r} cannot be read at {where}: {error}") from error
        samples.clock.lap("read")


class InPlaceField(ValuesField):
    """Rows that their column writes straight into the batches. Fresh pages would cost more than the writing."""

    def reserve(self, layout: Layout, buffers: BufferPool) -> Array:
        count = int(layout.counts.sum())
        return (
            buffers.lease(count * self.sample_bytes)
            .view(self.dtype)
            .reshape(count, *self.source.column.shape)
        )

    def run(self, samples: Samples, reserved: Array) -> None:
        column, rows = samples.locate(self.source)
        samples.spend(len(rows) * self.sample_bytes)
        with self.reading(samples):
            column.take_into(rows, reserved, np.arange(len(reserved))[samples.numbers])

    def collate(self, parts: list[None], layout: Layout, reserved: Array) -> Views:
        return [layout.split(layout.of_kept(reserved), self.fill)]


class RaggedField(ValuesField):
    """Rows of any length, padded to the longest of their batch."""

    def __init__(self, name: str, source: Source, settings: Settings) -> None:
        super().__init__(name, source, settings)
        is_unset = name not in settings.pad and source.column.padding is None
        if is_unset and is_target(name, source) and self.dtype.kind in "iuf":
            self.fill, self.dtype = IGNORE, np.dtype(np.int64) if self.dtype.kind == "u" else self.dtype

    def run(self, samples: Samples, reserved: Any) -> tuple[Array, Array]:
        column, rows = samples.locate(self.source)
        with self.reading(samples):
            values, lengths = column.unpadded(rows)
        samples.spend(values.nbytes)
        return values, lengths

    def collate(self, parts: list[tuple[Array, Array]], layout: Layout, reserved: Any) -> Views:
        values = joined([values for values, _ in parts], self.source.column.shape[1:], self.dtype)
        values = values.astype(np.int64) if self.dtype.kind != values.dtype.kind == "u" else values
        lengths = np.concatenate([_NO_ROWS, *(lengths for _, lengths in parts)])
        return [padded_batches(values, lengths, layout, self.fill)]


def values_field(name: str, source: Source, settings: Settings) -> Field:
    if source.column.ragged:
        return RaggedField(name, source, settings)
    return (InPlaceField if source.column.writes_in_place else ValuesField)(name, source, settings)


def padded_batches(values: Array, lengths: Array, layout: Layout, fill: Any) -> list[Array]:
    """The batches of the layout's kept samples, whose rows of `lengths` lie end to end in `values`."""
    starts = offsets_of(lengths)
    batches = [
        padded(values[starts[part.start] : starts[part.stop]], lengths[part], fill) for part in layout.parts
    ]
    return layout.padded(batches, fill)


def joined(parts: list[Array], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """`shape` and `dtype` are those of a row, for when there is no part."""
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts) if parts else np.empty((0, *shape), dtype)
