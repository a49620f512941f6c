"""The members of tar shards, by random access."""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from feedline.aliases import Array
from feedline.columns.ragged import StringColumn
from feedline.errors import DataError
from feedline.io.packed import Packed
from feedline.io.ranges import CHUNK_BYTES, RandomFile, RemoteFile
from feedline.order.steps import offsets_of
from feedline.read.shards import ShardBlobs

_BLOCK_BYTES = 2 * CHUNK_BYTES


class Members(ShardBlobs):
    """The members with one extension; or with any of several, of which each sample has one."""

    def __init__(
        self, files: Sequence[RandomFile], first_rows: Array, keys: StringColumn, ranges: dict[str, Array]
    ) -> None:
        """The arrays are memory maps that a machine's processes share, so none is ever copied whole."""
        super().__init__(files, first_rows, "/".join(ranges))
        self._keys, self._ranges = keys, ranges
        self._is_remote = any(isinstance(file, RemoteFile) for file in files)

    @functools.cached_property
    def blocks(self) -> Array:  # type: ignore[override]
        cuts = [self.first_rows]
        for first, stop in itertools.pairwise(self.first_rows.tolist()):
            starts = self._ranges_of(slice(first, stop))[:, 0]
            present = np.flatnonzero(starts >= 0)
            cuts.append(first + present[1:][np.diff(starts[present] // _BLOCK_BYTES) != 0])
        return np.unique(np.concatenate(cuts))

    def absent(self, rows: Array) -> Array:
        return self._ranges_of(rows)[:, 0] < 0

    def prefetch(self, rows: Array) -> None:
        if self._is_remote:
            self.expect_ranges(rows, self._ranges_of(rows))

    def read(self, rows: Array) -> Packed:
        self.prefetch(rows)
        packed = self.read_ranges(rows, self._ranges_of(rows))
        for place in np.flatnonzero(self.absent(rows)).tolist():
            packed.errors[place] = DataError(f"{self.describe(rows[place])} is missing")
        return packed

    def describe(self, row: int) -> str:
        return f"{self._keys.item(row)}.{self.field} in {self.files[self.file_numbers(row)].name}"

    def opener(self, rows: Array) -> tuple[Callable[[], "Members"], Array]:
        rows, places = np.unique(rows, return_inverse=True)
        numbers, counts = np.unique(self.file_numbers(rows), return_counts=True)
        files, keys = (
            [self.files[number] for number in numbers],
            StringColumn.of(self._keys.take(rows).tolist()),
        )
        ranges = {self.field: self._ranges_of(rows)}
        return functools.partial(Members, files, offsets_of(counts), keys, ranges), places

    def _ranges_of(self, rows: Array | slice) -> Array:
        return functools.reduce(np.maximum, (ranges[rows] for ranges in self._ranges.values()))
