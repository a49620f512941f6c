"""The binary columns of a Parquet table, by random access."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.errors import DataError
from feedline.io import pieces
from feedline.io.cache import paged
from feedline.io.packed import Packed
from feedline.io.pieces import Piece
from feedline.io.ranges import RandomFile, RemoteFile
from feedline.io.storage import digest
from feedline.order.steps import offsets_of
from feedline.read.arrow import plain
from feedline.read.parquet_pages import INFLATED, LENGTH, SKIP, START, STOP, inflate, locate_values
from feedline.read.parquet_table import Table
from feedline.read.shards import ShardBlobs, grouped

_VERSION = 2
_SLAB_BYTES = 1 << 23
# In an entry's INFLATED: the value is not in the file as such, but at SKIP in the decoded row group.
_DECODED = -1


def cells_of(table: Table, name: str) -> "Cells | None":
    """None unless the column holds bytes, bare or as Hugging Face's `{bytes, path}`."""
    import pyarrow as pa

    kind, part = table.types[name], None
    if pa.types.is_struct(kind) and {field.name for field in kind} in ({"bytes"}, {"bytes", "path"}):
        kind, part = kind.field("bytes").type, "bytes"
    if isinstance(kind, pa.BaseExtensionType):
        kind = kind.storage_type
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    is_binary = str(kind) in ("binary", "large_binary", "binary_view") or pa.types.is_fixed_size_binary(kind)
    return Cells(table, name, part) if is_binary else None


class Cells(ShardBlobs):
    """A binary column, or the `bytes` of a struct. A row group's values are located when it is first read.

    Those that cannot be read singly are decoded in one pass over it, and kept in the size-capped cache.
    """

    def __init__(self, table: Table, name: str, part: str | None) -> None:
        super().__init__(table.files, table.file_rows, name)
        self._table, self._part = table, part
        self._entries: dict[int, Array] = {}
        self._is_remote = any(isinstance(file, RemoteFile) for file in table.files)

    @property
    def blocks(self) -> Array:
        return self._table.group_rows

    def describe(self, row: int) -> str:
        return self._table.describe(row, self.field)

    def opener(self, rows: Array) -> tuple[Callable[[], "Cells"], Array]:
        numbers, places = np.unique(self.file_numbers(rows), return_inverse=True)
        shifts = offsets_of(np.diff(self.first_rows)[numbers])[:-1] - self.first_rows[numbers]
        files = [self.files[number] for number in numbers]
        return functools.partial(_open_cells, files, self.field, self._part), rows + shifts[places]

    def absent(self, rows: Array) -> Array:
        return self._locate(rows)[0][:, LENGTH] < 0

    def prefetch(self, rows: Array) -> None:
        if not self._is_remote:
            return
        for group, places in grouped(self._groups(rows)):
            if group in self._entries or paged.has(self._key(group, "entries")):
                self.expect_ranges(rows[places], self._locate(rows[places])[0][:, START : STOP + 1])
            elif self._table.has(group, self.field):
                file, start, stop, _, _ = self._chunk(group)
                file.prefetch([(start, stop)])

    def read(self, rows: Array) -> Packed:
        self.prefetch(rows)
        entries, failures = self._locate(rows)
        packed = self.read_ranges(rows, entries[:, START : STOP + 1])
        if not entries[:, INFLATED].any() and (entries[:, LENGTH] >= 0).all():
            return packed
        values: list[Any] = []
        for place, (row, entry) in enumerate(zip(rows.tolist(), entries.tolist(), strict=True)):
            try:
                values.append(failures.get(place) or self._value(row, packed[place].data, *entry[INFLATED:]))
            except DataError as error:
                values.append(error)
        return Packed.of(values)

    def _value(self, row: int, stored: memoryview, inflated: int, skip: int, length: int) -> Any:
        if length < 0:
            raise DataError(
                f"{self.describe(row)} is null. If the table holds paths and not images, embed the images "
                "or use fl.from_table with root=."
            )
        if inflated == _DECODED:
            return self._decoded(int(self._groups(row)), skip, skip + length)
        try:
            return memoryview(inflate(stored, inflated))[skip : skip + length] if inflated else stored
        except ValueError as error:
            raise DataError(f"{self.describe(row)} is damaged: {error}") from None

    def _groups(self, rows: Any) -> Any:
        return np.searchsorted(self.blocks, rows, "right") - 1

    def _locate(self, rows: Array) -> tuple[Array, dict[int, DataError]]:
        """The entry of each row; and by place, the errors of those whose row group is damaged."""
        entries, failures = np.zeros((len(rows), 5), np.int64), {}
        for group, places in grouped(self._groups(rows)):
            try:
                entries[places] = self._group_entries(group)[rows[places] - self.blocks[group]]
            except DataError as error:
                entries[places, INFLATED] = _DECODED
                failures.update(dict.fromkeys(places, error))
        return entries, failures

    def _group_entries(self, group: int) -> Array:
        if group not in self._entries:
            size = 40 * int(self.blocks[group + 1] - self.blocks[group])
            index = Piece(self._key(group, "entries"), size, functools.partial(self._find_entries, group))
            self._entries[group] = np.frombuffer(pieces.read(index), np.int64).reshape(-1, 5)
        return self._entries[group]

    def _find_entries(self, group: int) -> Array:
        rows, entries = int(self.blocks[group + 1] - self.blocks[group]), None
        if is_stored := self._table.has(group, self.field):
            file, start, stop, depth, codec = self._chunk(group)
            file.prefetch([(start, stop)])
            with file.open(ahead=0) as stream:
                entries = locate_values(stream, start, stop, rows, depth, codec)
        if entries is None:
            lengths = self._store_decoded(group) if is_stored else np.full(rows, -1)
            entries = np.zeros((rows, 5), np.int64)
            entries[:, INFLATED], entries[:, LENGTH] = _DECODED, lengths
            entries[:, SKIP] = offsets_of(lengths.clip(0))[:-1]
        return entries

    def _decoded(self, group: int, start: int, stop: int) -> Any:
        """Part of a row group's values, which lie end to end in slabs."""
        _, _, _, skip, length = self._entries[group][-1].tolist()
        parts = []
        for first in range(start - start % _SLAB_BYTES, stop if start < stop else 0, _SLAB_BYTES):
            number, size = first // _SLAB_BYTES, min(skip + max(length, 0) - first, _SLAB_BYTES)
            slab = Piece(self._key(group, number), size, functools.partial(self._slab, group, number))
            if not pieces.is_near(slab.key):
                # Its neighbours have most likely left the cache too. Threads that meet here share one pass.
                again = functools.partial(self._store_decoded, group)
                pieces.read(Piece(self._key(group, "pass"), 8 * len(self._entries[group]), again, False))
            parts.append(pieces.read(slab, max(start - first, 0), min(stop - first, size)))
        return parts[0] if len(parts) == 1 else b"".join(parts)

    def _store_decoded(self, group: int) -> Array:
        """Returns the values' lengths."""
        lengths: list[int] = []
        for number, slab in enumerate(self._slabs(group, lengths)):
            pieces.read(Piece(self._key(group, number), len(slab), slab.copy), 0, 0)
        return np.array(lengths, np.int64)

    def _slab(self, group: int, number: int) -> bytearray:
        return next(itertools.islice(self._slabs(group, []), number, None))

    def _slabs(self, group: int, lengths: list[int]) -> Iterator[bytearray]:
        """The values end to end. Their lengths are added to `lengths`, with -1 for a null."""
        import pyarrow.compute as pc

        pending = bytearray()
        for values in self._table.read(group, self.field):
            for value in plain(pc.struct_field(values, self._part) if self._part else values).to_pylist():
                lengths.append(-1 if value is None else len(value))
                pending += value or b""
                while len(pending) >= _SLAB_BYTES:
                    yield pending[:_SLAB_BYTES]
                    del pending[:_SLAB_BYTES]
        if pending:
            yield pending

    def _key(self, group: int, kind: str | int) -> str:
        number, within = self._table.groups[group]
        return digest(_VERSION, self.files[number].key, self.field, within, kind)

    def _chunk(self, group: int) -> tuple[RandomFile, int, int, int, str]:
        """The file; the column's start and stop in it; the level of its non-null values; and its codec."""
        number, within = self._table.groups[group]
        file, footer = self.files[number], self._table.footers[number]
        path = f"{self.field}.{self._part}" if self._part else self.field
        leaf = next(leaf for leaf in range(footer.num_columns) if footer.schema.column(leaf).path == path)
        chunk = footer.row_group(within).column(leaf)
        start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
        start = min(max(start, 0), file.size)
        stop = min(start + chunk.total_compressed_size, file.size)
        # Values of fixed width have no lengths before them, and are left to PyArrow like an unknown codec.
        codec = chunk.compression if chunk.physical_type == "BYTE_ARRAY" else ""
        return file, start, stop, footer.schema.column(leaf).max_definition_level, codec


def _open_cells(files: list[RandomFile], name: str, part: str | None) -> Cells:
    return Cells(Table(files), name, part)
