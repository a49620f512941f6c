"""What the readers of sharded formats share: rows that are byte ranges of a few large files."""

import functools
import os
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column
from feedline.columns.parsed import Parsed, Writer, already_parsed, parsed
from feedline.errors import DataError
from feedline.io.blobs import Blobs
from feedline.io.find import Paths, find_files
from feedline.io.packed import Packed
from feedline.io.ranges import LocalFile, RandomFile, RemoteFile
from feedline.read.folders import Place
from feedline.read.siblings import numbered, splits_beside
from feedline.read.split_names import by_split, is_split_name, matching_split, split_of


class ShardBlobs(Blobs):
    """One field of every sample. File i holds the rows from `first_rows[i]` up to `first_rows[i + 1]`."""

    def __init__(self, files: Sequence[RandomFile], first_rows: Array, field: str) -> None:
        self.files, self.first_rows, self.field = files, first_rows, field

    def __len__(self) -> int:
        return int(self.first_rows[-1])

    def excerpt(self, rows: Array) -> Blobs:
        return _Excerpt(*self.opener(rows))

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

    def __init__(self, opener: Callable[[], Blobs], rows: Array) -> None:
        self._opener, self._rows = opener, rows

    @functools.cached_property
    def _blobs(self) -> Blobs:
        return self._opener()

    def __len__(self) -> int:
        return len(self._rows)

    def read(self, rows: Array) -> Packed:
        return self._blobs.read(self._rows[rows])

    def describe(self, row: int) -> str:
        return self._blobs.describe(int(self._rows[row]))


class CellColumn(Column):
    """Python objects, each made from its row's bytes when it is asked for. Absent ones are None."""

    shape, dtype = (), np.dtype(object)

    def __init__(self, blobs: ShardBlobs, convert: Callable[[bytes], Any]) -> None:
        self.blobs, self._convert = blobs, convert

    def __len__(self) -> int:
        return len(self.blobs)

    @property
    def blocks(self) -> Array | None:  # type: ignore[override]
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
        if not is_folder:
            return _finished(names, _below_common_folder(names))
        names = _finished(names, names)
        if not names:
            raise DataError(f"{place} holds only the files of a job that has not finished")
        splits = by_split(names, split_of(PurePosixPath(place).name) or "train")
        if split is None and len(splits) > 1:
            raise DataError(
                f"{place} holds the splits {list(splits)}: choose one with split=, or give a wildcard"
            )
        return names if split is None else _of_split(place, splits, split)

    files = find_files(paths, suffixes, choose)
    if split is None or any(file.name.startswith(f"{paths}/") for file in files):
        return files
    named = dict(zip(relative_names(files), files, strict=True))
    splits = by_split(named, split_of(PurePosixPath(files[0].name).parent.name) or "train")
    return [named[name] for name in _of_split(source_name(files), splits, split)]


def place_of(file: RandomFile) -> Place:
    return file.address if isinstance(file, RemoteFile) else Path(file.name)


def shard_classes(
    files: Sequence[RandomFile], own_names: list[str], names_in: Callable[[list[RandomFile]], list[str]]
) -> list[str]:
    """The class names of `files` and of the splits beside them, in the order of their ids."""

    def names_at(places: list[Any]) -> list[str]:
        if {str(place) for place in places} == {file.name for file in files}:
            return own_names
        return names_in(find_files(places, (), lambda place, names, is_folder: names))

    splits = splits_beside(place_of(files[0]))
    return numbered(
        own_names, {split: functools.partial(names_at, places) for split, places in splits.items()}
    )


def relative_names(files: Sequence[RandomFile]) -> list[str]:
    """The files' paths from the folder that holds them all, since the folders above say nothing of them."""
    return _below_common_folder([file.name for file in files])


def is_unfinished(path: str) -> bool:
    """Whether a file lies where Spark, Hive or Delta Lake keep work in progress or their own records."""
    *folders, file = path.split("/")
    # Excel keeps `~$a.csv` while `a.csv` is open.
    return file.startswith("~$") or any(folder.startswith("_") and "=" not in folder for folder in folders)


def _finished(names: list[str], relative: list[str]) -> list[str]:
    return [name for name, path in zip(names, relative, strict=True) if not is_unfinished(path)]


def _below_common_folder(names: list[str]) -> list[str]:
    paths = [name.replace(os.sep, "/") for name in names]
    start = os.path.commonprefix(paths).rfind("/") + 1  # noqa: RUF071
    return [path[start:] for path in paths]


def _of_split(place: str, splits: dict[str, list[str]], split: str) -> list[str]:
    if chosen := matching_split(split, splits):
        return splits[chosen]
    # Any other word of the names will do, such as a language.
    word = re.compile(rf"(?<![^\W_]){re.escape(split)}(?![^\W_])")
    if not is_split_name(split) or len(split.split("_")) > 1:
        found = [matches for names in splits.values() if (matches := list(filter(word.search, names)))]
        if len(found) == 1:
            return found[0]
    raise DataError(f"{place} has no one split {split!r}: the names in it give {list(splits)}")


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
