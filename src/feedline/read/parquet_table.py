"""Parquet files as one table of row groups."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.errors import DataError
from feedline.io.parallel import in_order
from feedline.io.ranges import RandomFile
from feedline.order.steps import offsets_of
from feedline.read.parquet_partitions import Partitions

_MOST_ROWS_A_GROUP = 1 << 28
_BYTES_AT_ONCE = 1 << 23
_MOST_ROWS_AT_ONCE = 1 << 20


class Table:
    """The footers of the files of one table. Row groups are numbered through all of them."""

    def __init__(self, files: list[RandomFile], partitions: Partitions | None = None) -> None:
        import pyarrow as pa

        self.files, self.footers = files, list(in_order(_footer, files))
        self.schemas = [footer.schema.to_arrow_schema() for footer in self.footers]
        self.types = _shared_types(files, self.schemas)
        self.partitions = {
            name: values for name, values in (partitions or {}).items() if name not in self.types
        }
        for name, values in self.partitions.items():
            self.types[name] = pa.int64() if any(isinstance(value, int) for value in values) else pa.string()
        self.groups: list[tuple[int, int]] = []
        """The file's number, and the row group's number in it."""
        counts: list[int] = []
        file_counts = []
        for number, footer in enumerate(self.footers):
            # Some writers leave the file's own total at 0, so only the row groups count.
            rows = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
            if footer.num_rows > sum(rows) or not all(0 <= count <= _MOST_ROWS_A_GROUP for count in rows):
                raise DataError(
                    f"{files[number].name} has a damaged footer, or a row group of over 2**28 rows"
                )
            self.groups += [(number, group) for group, count in enumerate(rows) if count]
            counts += filter(None, rows)
            file_counts.append(sum(rows))
        self.group_rows, self.file_rows = offsets_of(counts), offsets_of(file_counts)

    def __len__(self) -> int:
        return int(self.file_rows[-1])

    def describe(self, row: int, name: str) -> str:
        number = np.searchsorted(self.file_rows, row, "right") - 1
        return f"{name!r} in row {row - self.file_rows[number]} of {self.files[number].name}"

    def has(self, group: int, name: str) -> bool:
        """Whether a row group's file stores the column. One that was added later is null in older files."""
        return name in self.schemas[self.groups[group][0]].names

    def read(self, group: int, name: str) -> Iterator[Any]:
        """One column of a row group, as Arrow arrays of a few megabytes: a row group may be of any size."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        number, within = self.groups[group]
        file, footer = self.files[number], self.footers[number]
        rows = footer.row_group(within).num_rows
        if name in self.partitions:
            yield pa.repeat(pa.scalar(self.partitions[name][number], self.types[name]), rows)
            return
        if not self.has(group, name):
            yield pa.nulls(rows, self.types[name])
            return
        step = _BYTES_AT_ONCE * rows // max(footer.row_group(within).total_byte_size, 1)
        with _judged(file, f"is damaged in row group {within}"), file.open() as stream:
            reader = pq.ParquetFile(
                stream,
                metadata=footer,
                pre_buffer=False,
                buffer_size=_BYTES_AT_ONCE,
                page_checksum_verification=True,
            )
            step = min(max(step, 1), _MOST_ROWS_AT_ONCE)
            for batch in reader.iter_batches(step, [within], [name], use_threads=False):
                values = batch.column(batch.schema.names.index(name))
                values.validate(full=True)  # Writers do not all check that strings are UTF-8.
                rows -= len(values)
                yield values if values.type == self.types[name] else values.cast(self.types[name])
        if rows:
            raise DataError(f"{file.name} is damaged: row group {within} has lost rows. Download it again.")


def _shared_types(files: list[RandomFile], schemas: list[Any]) -> dict[str, Any]:
    """For each column, a type that holds every file's values: one may have int32, and the next only nulls."""
    import pyarrow as pa

    shared = schemas[0]
    for file, schema in zip(files, schemas, strict=True):
        mismatch = f"{file.name} and {files[0].name} are not shards of one table"
        own, others = set(schema.names), set(shared.names)
        if len(own) < len(schema.names):
            raise DataError(
                f"{file.name} has two columns named {max(own, key=schema.names.count)!r}: rename one"
            )
        # Columns come and go over time, but where most of them differ, the files are other tables.
        if not (own <= others or others <= own or len(own & others) >= len(own ^ others)):
            raise DataError(f"{mismatch}: only one has each of {sorted(own ^ others)[:10]}. Read them apart.")
        try:
            shared = pa.unify_schemas([shared, schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise DataError(f"{mismatch}: {error}") from None
    return dict(zip(shared.names, shared.types, strict=True))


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
