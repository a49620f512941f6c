"""What the readers of sharded formats share: rows that are byte ranges of a few large files."""

import functools
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column
from feedline.columns.parsed import Parsed, Writer, already_parsed, parsed
from feedline.errors import DataError
from feedline.io.blobs import Blobs
from feedline.io.find import Paths, find_files
from feedline.io.packed import Packed
from feedline.io.ranges import LocalFile, RandomFile
from feedline.io.storage import cache_path
from feedline.read.sniff import split_of


class ShardBlobs(Blobs):
    """One field of every sample. File i holds the rows from `first_rows[i]` up to `first_rows[i + 1]`."""

    def __init__(self, files: Sequence[RandomFile], first_rows: Array, field: str) -> None:
        self.files, self.first_rows, self.field = files, first_rows, field

    def __len__(self) -> int:
        return int(self.first_rows[-1])

    def identity(self) -> object:
        return self._identity

    @functools.cached_property
    def _identity(self) -> str:
        return cache_path("", [file.place for file in self.files], self.field).name

    def excerpt(self, rows: Array) -> Blobs:
        return _Excerpt(*self.opener(rows), rows, self._identity)

    @abstractmethod
    def opener(self, rows: Array) -> tuple[Callable[[], Blobs], Array]:
        """A picklable call that opens just the files that hold `rows`, and the rows' numbers in its result."""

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
            self.files[number].prefetch(ranges[places].tolist())


class _Excerpt(Blobs):
    """Some rows, for a worker on another machine, which must not have to open every shard to read them."""

    def __init__(self, opener: Callable[[], Blobs], rows: Array, keys: Array, identity: str) -> None:
        self._opener, self._rows, self._keys, self._identity = opener, rows, keys, identity

    @functools.cached_property
    def _blobs(self) -> Blobs:
        return self._opener()

    def __len__(self) -> int:
        return len(self._rows)

    def read(self, rows: Array) -> Packed:
        return self._blobs.read(self._rows[rows])

    def describe(self, row: int) -> str:
        return self._blobs.describe(int(self._rows[row]))

    def identity(self) -> object:
        return self._identity

    def keys(self, rows: Array) -> Array:
        return self._keys[rows]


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

    def prefetch(self, rows: Array) -> None:
        self.blobs.prefetch(rows)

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
                raise DataError(f"{self.describe(rows[place])} cannot be decoded: {error!r}") from None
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
    paths, names = _sources(files)
    return parsed(kind, paths, parse, names, *options)


def already_parsed_shards(kind: str, files: Sequence[RandomFile], *options: object) -> Parsed | None:
    paths, names = _sources(files)
    return already_parsed(kind, paths, names, *options)


def _sources(files: Sequence[RandomFile]) -> tuple[list[Path], list[object]]:
    paths = [file.path for file in files if isinstance(file, LocalFile)]
    return paths, [file.place if isinstance(file, LocalFile) else file.key for file in files]


def grouped(numbers: Array) -> Iterator[tuple[int, list[int]]]:
    """Each distinct number, in order of first appearance, with the places that hold it."""
    places: dict[int, list[int]] = {}
    for place, number in enumerate(numbers.tolist()):
        places.setdefault(number, []).append(place)
    return iter(places.items())


def source_name(files: Sequence[RandomFile]) -> str:
    return files[0].name + (f" and {len(files) - 1:,} more" if len(files) > 1 else "")
