"""The columns of a Parquet table that are not binary. Each is unpacked into the cache when first used."""

import functools
import json
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column, OpenImages
from feedline.columns.dense import DenseColumn
from feedline.columns.parsed import Writer
from feedline.columns.ragged import RaggedColumn, StringColumn
from feedline.io.find import THREADS, in_order
from feedline.io.ranges import RemoteFile
from feedline.read.parquet_table import Table
from feedline.read.shards import parsed_shards

_VERSION = 1
# Row groups that wait to be written stay in memory.
_BYTES_IN_FLIGHT = 1 << 28


class LazyColumn(Column):
    """Stands for `unpack(table, name)`, so that columns which nobody reads cost nothing."""

    def __init__(self, table: Table, name: str) -> None:
        self._table, self._name = table, name

    @functools.cached_property
    def _column(self) -> Column:
        return unpack(self._table, self._name)

    @property
    def is_unread(self) -> bool:  # type: ignore[override]
        """Whether asking for the shape or dtype would unpack the column."""
        return "_column" not in vars(self)

    def __len__(self) -> int:
        return len(self._table)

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

    def describe(self, row: int) -> str:
        return self._table.describe(row, self._name)


class JsonColumn(StringColumn):
    """Python objects, for what has nulls or a structure that no array can hold."""

    def take(self, rows: Array) -> Array:
        return np.fromiter(map(json.loads, super().take(rows)), object, len(rows))


def unpack(table: Table, name: str) -> Column:
    """Numbers, strings, or lists of numbers, nested or not; anything else as Python objects."""
    found = parsed_shards("parquet", table.files, functools.partial(_write, table, name), _VERSION, name)
    kind = found.facts["kind"]
    if kind == "number":
        return DenseColumn(found.arrays[kind])
    values, offsets = found.ragged(kind)
    if kind != "list":
        return (StringColumn if kind == "string" else JsonColumn)(values, offsets)
    if (np.diff(offsets) == offsets[1]).all():
        return DenseColumn(values.reshape(len(table), offsets[1], *values.shape[1:]))
    return RaggedColumn(values, offsets)


class _IrregularError(Exception):
    pass


def _write(table: Table, name: str, writer: Writer) -> None:
    def chunks() -> Any:
        threads = THREADS if isinstance(table.files[0], RemoteFile) else 1
        # The first row group shows how large they are.
        first = table.read(0, name)
        yield from first.chunks
        threads = max(1, min(threads, _BYTES_IN_FLIGHT // (2 * first.nbytes + 1)))
        for values in in_order(lambda group: table.read(group, name), range(1, len(table.groups)), threads):
            yield from values.chunks

    try:
        for chunk in chunks():
            writer.facts["kind"] = _append(writer, chunk)
    except _IrregularError:
        writer.facts["kind"] = "json"
        for chunk in chunks():
            writer.append_strings("json", [json.dumps(value, default=str) for value in chunk.to_pylist()])


def _append(writer: Writer, values: Any) -> str:
    import pyarrow as pa

    values = _plain(values)
    if values.type in (pa.string(), pa.large_string()) and not values.null_count:
        _, offsets, data = values.cast(pa.large_string()).buffers()
        bounds = np.frombuffer(offsets, np.int64)[values.offset :][: len(values) + 1]
        writer.append_ragged("string", np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]], np.diff(bounds))
        return "string"
    if not _is_list(values):
        writer.append("number", _numbers(values))
        return "number"
    lengths, items = _unnested(values)
    row_shape = []
    while _is_list(items):
        inner, items = _unnested(items)
        if len(np.unique(inner)) != 1 or not inner[0]:
            raise _IrregularError
        row_shape.append(int(inner[0]))
    if writer.facts.setdefault("row shape", row_shape) != row_shape:
        raise _IrregularError
    writer.append_ragged("list", _numbers(items).reshape(-1, *row_shape), lengths)
    return "list"


def _plain(values: Any) -> Any:
    values = getattr(values, "storage", values)
    return values.dictionary_decode() if hasattr(values, "dictionary_decode") else values


def _is_list(values: Any) -> bool:
    import pyarrow as pa

    return isinstance(
        values.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType
    ) and not pa.types.is_map(values.type)


def _unnested(lists: Any) -> tuple[Array, Any]:
    import pyarrow.compute as pc

    if lists.null_count:
        raise _IrregularError
    return pc.list_value_length(lists).to_numpy(), _plain(lists.flatten())


def _numbers(values: Any) -> Array:
    """Null floats become NaN."""
    from pyarrow import types

    is_whole = types.is_integer(values.type) or types.is_boolean(values.type)
    if types.is_floating(values.type) or (is_whole and not values.null_count):
        return values.to_numpy(zero_copy_only=False)
    raise _IrregularError
