"""Parquet files as one table of row groups, and its binary columns by random access."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.errors import DataError
from feedline.io import disk, pieces
from feedline.io.find import in_order
from feedline.io.packed import Packed
from feedline.io.pieces import Piece
from feedline.io.ranges import RandomFile, RemoteFile
from feedline.io.storage import cache_path
from feedline.order.steps import offsets_of
from feedline.read.parquet_pages import INFLATED, LENGTH, SKIP, START, STOP, inflate, locate_values
from feedline.read.shards import ShardBlobs, grouped

_VERSION = 1
_MOST_ROWS_A_GROUP = 1 << 28
# In an entry's INFLATED: the value is not in the file as such, but at SKIP in the decoded row group.
_DECODED = -1


class Table:
    """The footers of files that share a schema. Row groups are numbered through all of them."""

    def __init__(self, files: list[RandomFile]) -> None:
        self.files, self.footers = files, list(in_order(_footer, files))
        self.schemas = [footer.schema.to_arrow_schema() for footer in self.footers]
        self.types = _types(self.schemas[0])
        for file, schema in zip(files, self.schemas, strict=True):
            if (types := _types(schema)) != self.types:
                name = min(n for n in {*types, *self.types} if types.get(n) != self.types.get(n))
                raise DataError(
                    f"{file.name} and {files[0].name} are not shards of one table: column {name!r} is "
                    f"{types.get(name, 'absent')} in one and {self.types.get(name, 'absent')} in the other"
                )
        self.groups: list[tuple[int, int]] = []
        """The file's number, and the row group's number in it."""
        counts: list[int] = []
        file_counts = []
        for number, footer in enumerate(self.footers):
            rows = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
            if sum(rows) != footer.num_rows or not all(0 <= count <= _MOST_ROWS_A_GROUP for count in rows):
                raise DataError(
                    f"{files[number].name} has a damaged footer, or a row group of over 2**28 rows"
                )
            self.groups += [(number, group) for group, count in enumerate(rows) if count]
            counts += filter(None, rows)
            file_counts.append(footer.num_rows)
        self.group_rows, self.file_rows = offsets_of(counts), offsets_of(file_counts)

    def __len__(self) -> int:
        return int(self.file_rows[-1])

    def describe(self, row: int, name: str) -> str:
        number = np.searchsorted(self.file_rows, row, "right") - 1
        return f"{name!r} in row {row - self.file_rows[number]} of {self.files[number].name}"

    def read(self, group: int, name: str, part: str | None = None) -> Any:
        """One column of a row group as a chunked Arrow array; or one `part` of it, if it is a struct."""
        import pyarrow.compute as pc
        import pyarrow.parquet as pq

        number, within = self.groups[group]
        file, footer = self.files[number], self.footers[number]
        with _judged(file, f"is damaged in row group {within}"), file.open() as stream:
            reader = pq.ParquetFile(
                stream, metadata=footer, pre_buffer=False, page_checksum_verification=True
            )
            values = reader.read_row_group(within, [f"{name}.{part}" if part else name], use_threads=False)[
                name
            ]
        if len(values) != footer.row_group(within).num_rows:
            raise DataError(f"{file.name} is damaged: row group {within} has lost rows. Download it again.")
        return pc.struct_field(values, part) if part else values


class Cells(ShardBlobs):
    """A binary column, or the `bytes` of a struct. A row group's values are located when it is first read.

    Those that cannot be read singly are decoded a row group at a time, and kept in the size-capped cache.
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
            if group in self._entries or disk.has(self._key(group, "entries")):
                self.expect_ranges(rows[places], self._locate(rows[places])[0][:, START : STOP + 1])
            else:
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
                "or use read.image_table."
            )
        if inflated == _DECODED:
            return pieces.read(self._decoded(int(self._groups(row))), skip, skip + length)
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
        file, start, stop, depth, codec = self._chunk(group)
        rows = int(self.blocks[group + 1] - self.blocks[group])
        file.prefetch([(start, stop)])
        with file.open(ahead=0) as stream:
            entries = locate_values(stream, start, stop, rows, depth, codec)
        if entries is None:
            data, lengths = self._decode(group)
            pieces.read(Piece(self._key(group, "values"), len(data), lambda: data), 0, 0)
            entries = np.zeros((rows, 5), np.int64)
            entries[:, INFLATED], entries[:, LENGTH] = _DECODED, lengths
            entries[:, SKIP] = offsets_of(lengths.clip(0))[:-1]
        return entries

    def _decoded(self, group: int) -> Piece:
        _, _, _, skip, length = self._entries[group][-1].tolist()
        return Piece(self._key(group, "values"), skip + max(length, 0), lambda: self._decode(group)[0])

    def _decode(self, group: int) -> tuple[bytes, Array]:
        """The values end to end, and their lengths."""
        values = self._table.read(group, self.field, self._part).to_pylist()
        lengths = np.array([-1 if value is None else len(value) for value in values], np.int64)
        return b"".join(filter(None, values)), lengths

    def _key(self, group: int, kind: str) -> str:
        number, within = self._table.groups[group]
        return cache_path("", _VERSION, self.files[number].key, self.field, within, kind).name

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
        return file, start, stop, footer.schema.column(leaf).max_definition_level, chunk.compression


def _open_cells(files: list[RandomFile], name: str, part: str | None) -> Cells:
    return Cells(Table(files), name, part)


def _types(schema: Any) -> dict[str, Any]:
    return dict(zip(schema.names, schema.types, strict=True))


def _footer(file: RandomFile) -> Any:
    import pyarrow.parquet as pq

    with _judged(file, "is not a Parquet file, or is truncated"), file.open() as stream:
        footer = pq.read_metadata(stream)
        footer.schema.to_arrow_schema()
        return footer


@contextlib.contextmanager
def _judged(file: RandomFile, verdict: str) -> Iterator[None]:
    """PyArrow's complaints as a DataError. It reports bad data as a bare OSError, among others."""
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, OSError) and (type(error) is not OSError or error.errno):
            raise
        raise DataError(f"{file.name} {verdict} ({str(error).strip()}). Download it again.") from None
