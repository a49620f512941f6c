"""The columns of a Parquet table that are not binary. Each is unpacked into the cache when first used."""

import functools
from collections.abc import Iterator
from concurrent.futures import Executor
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column, OpenImages
from feedline.columns.dense import DenseColumn
from feedline.columns.encoded import EncodedImages
from feedline.columns.parsed import Writer
from feedline.columns.ragged import RaggedColumn, StringColumn
from feedline.io.blobs import InMemory
from feedline.io.parallel import THREADS, in_order
from feedline.io.ranges import RemoteFile
from feedline.read.arrow import OBJECT, Form, column_in_form, dense_if_even, form_of, plain, widest
from feedline.read.parquet_objects import ObjectColumn, json_texts
from feedline.read.parquet_table import Table
from feedline.read.shards import parsed_shards

_VERSION = 2
_BYTES_IN_FLIGHT = 1 << 28


class LazyColumn(Column):
    """Stands for `unpack(table, name)`, so that columns which nobody reads cost nothing."""

    def __init__(self, table: Table, name: str) -> None:
        self.table, self._name = table, name

    @functools.cached_property
    def _column(self) -> Column:
        return unpack(self.table, self._name)

    @property
    def is_unread(self) -> bool:  # type: ignore[override]
        """Whether asking for the shape or dtype would unpack the column."""
        return "_column" not in vars(self)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._column.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._column.dtype

    @property
    def ragged(self) -> bool:  # type: ignore[override]
        return self._column.ragged

    def take(self, rows: Array) -> Array:
        return self._column.take(rows)

    def unpadded(self, rows: Array) -> tuple[Array, Array]:
        return self._column.unpadded(rows)

    def lengths(self, rows: Array) -> Array:
        return self._column.lengths(rows)

    def whole(self) -> Array:
        return self._column.whole()

    def open_images(self, rows: Array) -> OpenImages:
        return self._column.open_images(rows)

    def prepare(self, rows: Array, executor: Executor | None) -> None:
        self._column.prepare(rows, executor)

    def describe(self, row: int) -> str:
        return self.table.describe(row, self._name)


class ImageListsColumn(LazyColumn):
    """For each row a list of pictures, which are decoded when it is asked for."""

    def __init__(self, table: Table, name: str, truncated: bool, as_stored: bool) -> None:
        super().__init__(table, name)
        self._options = truncated, as_stored

    def take(self, rows: Array) -> Array:
        values = zip(rows.tolist(), super().take(rows), strict=True)
        return np.fromiter((self._decoded(row, files or []) for row, files in values), object, len(rows))

    def whole(self) -> Array:
        return self.take(np.arange(len(self)))

    def _decoded(self, row: int, files: list[Any]) -> list[Array]:
        contents = [(file.get("bytes") if isinstance(file, dict) else file) or b"" for file in files]
        images = EncodedImages(InMemory(contents, [self.describe(row)] * len(files)), *self._options)
        return [images.item(place) for place in range(len(files))]


def unpack(table: Table, name: str) -> Column:
    """Numbers, strings, or lists of numbers, nested or not; anything else as Python objects."""
    write = functools.partial(_write, table, name)
    found = parsed_shards("parquet", table.files, write, _VERSION, name, table.partitions.get(name))
    kind, array = found.facts["kind"], found.facts["array"]
    if kind == "number":
        return DenseColumn(found.arrays[array])
    if kind == "list":
        return dense_if_even(RaggedColumn(*found.ragged(array)))
    return (StringColumn if kind == "text" else ObjectColumn)(*found.ragged(array))


def _write(table: Table, name: str, writer: Writer) -> None:
    """In the form that the first values have. If later ones need a wider form, it starts again in that."""
    form = None
    while True:
        for values in map(plain, _chunks(table, name)):
            needed = widest(form or _form(values), _form(values))
            if form not in (None, needed):
                form = needed
                break
            form = needed
            _append(writer, values, form)
        else:
            return


def _chunks(table: Table, name: str) -> Iterator[Any]:
    size = 0
    for values in table.read(0, name):
        size += values.nbytes
        yield values
    groups = range(1, len(table.groups))
    # The first row group shows how many fit in memory while they wait for their turn.
    threads = min(THREADS, _BYTES_IN_FLIGHT // (2 * size + 1))
    if threads > 1 and isinstance(table.files[0], RemoteFile):
        for chunks in in_order(lambda group: list(table.read(group, name)), groups, threads):
            yield from chunks
    else:
        for group in groups:
            yield from table.read(group, name)


def _form(values: Any) -> Form:
    """Only floats have a value for a gap. Whole numbers with gaps stay whole, beside None."""
    from pyarrow import types

    return OBJECT if values.null_count and not types.is_floating(values.type) else form_of(values)


def _append(writer: Writer, values: Any, form: Form) -> None:
    array = repr(form)
    writer.facts.update(kind=form.kind, array=array)
    column = column_in_form(values, form)
    if isinstance(column, DenseColumn):
        writer.append(array, column.array)
    elif isinstance(column, RaggedColumn):
        writer.append_ragged(array, column.values, np.diff(column.offsets))
    elif isinstance(column, StringColumn):
        offsets = column.offsets
        writer.append_ragged(array, column.data[offsets[0] : offsets[-1]], np.diff(offsets))
    else:
        writer.append_strings(array, json_texts(values))
