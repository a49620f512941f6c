"""What the readers of sharded formats share: rows that are byte ranges of a few large files."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.data.blobs import Blobs
from feedline.data.column import Column
from feedline.data.parsed import Parsed, Writer, parsed
from feedline.errors import DataError
from feedline.images.packed import Packed
from feedline.read.sniff import split_of
from feedline.remote.files import LocalFile, RandomFile
from feedline.remote.find import Paths, find_files


class ShardBlobs(Blobs):
    """One field of every sample. File i holds the rows from `first_rows[i]` up to `first_rows[i + 1]`."""

    def __init__(self, files: Sequence[RandomFile], first_rows: Array, field: str) -> None:
        self.files, self.first_rows, self.field = files, first_rows, field

    def __len__(self) -> int:
        return int(self.first_rows[-1])

    def identity(self) -> object:
        return [file.place for file in self.files], self.field

    @abstractmethod
    def absent(self, rows: Array) -> Array:
        """Which of `rows` have no value."""

    def file_numbers(self, rows: Any) -> Any:
        return np.searchsorted(self.first_rows, rows, "right") - 1

    def read_ranges(self, rows: Array, ranges: Array) -> Packed:
        """The (start, stop) of each row, from the row's file."""
        lengths = ranges[:, 1] - ranges[:, 0]
        stops = lengths.cumsum()
        packed = Packed(np.empty(lengths.sum(), np.uint8), stops - lengths, stops)
        data, bounds = packed.data.data, list(zip(packed.starts.tolist(), stops.tolist(), strict=True))
        for number, places in grouped(self.file_numbers(rows)):
            buffers = [data[slice(*bounds[place])] for place in places]
            self.files[number].read_into(buffers, ranges[places].tolist())
        return packed

    def expect_ranges(self, rows: Array, ranges: Array) -> None:
        for number, places in grouped(self.file_numbers(rows)):
            self.files[number].expect(ranges[places].tolist())


class CellColumn(Column):
    """Python objects, each made from its row's bytes when it is asked for. Absent ones are None."""

    def __init__(self, blobs: ShardBlobs, convert: Callable[[bytes], Any]) -> None:
        self.blobs, self._convert = blobs, convert

    def __len__(self) -> int:
        return len(self.blobs)

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(object)

    @property
    def blocks(self) -> Array | None:
        return self.blobs.blocks

    def expect(self, rows: Array) -> None:
        self.blobs.expect(rows)

    def describe(self, row: int) -> str:
        return self.blobs.describe(row)

    def take(self, rows: Array) -> Array:
        packed, values = self.blobs.read(rows), np.empty(len(rows), object)
        for place in np.flatnonzero(~self.blobs.absent(rows)).tolist():
            if place in packed.errors:
                raise packed.errors[place]
            try:
                values[place] = self._convert(packed[place].tobytes())
            except Exception as error:
                raise DataError(f"{self.describe(rows[place])} cannot be decoded: {error}") from None
        return values


def shard_files(paths: Paths, suffixes: tuple[str, ...], split: str | None) -> list[RandomFile]:
    """The files that `paths` names, or those of `split`. A folder must not mix splits unasked."""

    def choose(place: str, names: list[str], is_folder: bool) -> list[str]:
        present = sorted({word for name in names if (word := split_of(name))})
        if split is None:
            if is_folder and len(present) > 1:
                raise DataError(
                    f"{place} holds the splits {present}: choose one with split=, or give a wildcard"
                )
            return names
        if split.isalpha() and split_of(split):
            chosen = [name for name in names if split_of(name) == split_of(split)]
        else:
            chosen = [name for name in names if re.search(rf"(?<![^\W_]){re.escape(split)}(?![^\W_])", name)]
        if not chosen:
            raise DataError(f"{place} has no split {split!r}: the names in it give {present or 'none'}")
        return chosen

    return find_files(paths, suffixes, choose)


def parsed_shards(
    kind: str, files: Sequence[RandomFile], parse: Callable[[Writer], None], *options: object
) -> Parsed:
    """`parsed`, for files that may be remote."""
    paths = [file.path for file in files if isinstance(file, LocalFile)]
    return parsed(
        kind,
        paths,
        parse,
        [file.place if isinstance(file, LocalFile) else file.key for file in files],
        *options,
    )


def grouped(numbers: Array) -> Iterator[tuple[int, list[int]]]:
    """Each distinct number, in order of first appearance, with the places that hold it."""
    places: dict[int, list[int]] = {}
    for place, number in enumerate(numbers.tolist()):
        places.setdefault(number, []).append(place)
    return iter(places.items())


def source_name(files: Sequence[RandomFile]) -> str:
    return files[0].name + (f" and {len(files) - 1:,} more" if len(files) > 1 else "")
