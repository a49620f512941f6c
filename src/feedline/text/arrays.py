"""Many arrays of token ids as one long one, from which a single call copies any runs."""

import contextlib
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from feedline.aliases import Array
from feedline.columns.dense import DenseColumn
from feedline.errors import DataError
from feedline.native.buffers import LARGEST_CACHED
from feedline.native.jit import helper, kernel, routine
from feedline.native.spans import Span, address_of, span_at
from feedline.native.vector_math import cast
from feedline.native.vectors import LANES, finish_stores, load, store_pixels
from feedline.order.steps import offsets_of

# How `_copy_any` numbers the types.
_KINDS = {"u1": 0, "i1": 1, "u2": 2, "i2": 3, "i4": 4, "u4": 5, "i8": 6, "u8": 6}
# Checking a file takes about a hundredth of this.
_SECONDS_A_FILE = 2e-4


class Slots(NamedTuple):
    """Stretches of a flattened array."""

    starts: Array
    stops: Array


class MappedFile(DenseColumn):
    """Part of a file as a flat array. It holds no file descriptor, so thousands can be open."""

    def __init__(self, path: Path, dtype: np.dtype[Any], offset: int, count: int) -> None:
        import pyarrow

        self.path, self._layout = path, (dtype, offset, count)
        self._inode, self._end = path.stat().st_ino, offset + count * dtype.itemsize
        self.check()
        with pyarrow.memory_map(os.fspath(path)) as file:
            super().__init__(np.frombuffer(file.read_buffer(), dtype, count, offset))

    def check(self) -> None:
        # Reading a mapped page past the end of a file kills the process. A deleted file keeps its pages.
        with contextlib.suppress(FileNotFoundError):
            status = self.path.stat()
            if status.st_ino == self._inode and status.st_size < self._end:
                raise DataError(f"{self.path} has been shortened since it was opened")

    def describe(self, row: int) -> str:
        dtype, offset, _ = self._layout
        return f"{self.path}, token {row:,} (byte {offset + row * dtype.itemsize:,})"

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return _mapped_again, (self.path, *self._layout)


def _mapped_again(path: Path, *layout: Any) -> MappedFile:
    if not path.exists():
        raise DataError(f"the pickled tokens lay in {path}, which is not there: read or tokenise them again")
    return MappedFile(path, *layout)


class TokenArrays:
    """Flat arrays of whole numbers, end to end. With `limit`, reading an id that is not below it is an error."""

    def __init__(self, parts: Sequence[DenseColumn], limit: int | None = None) -> None:
        self.parts, self.limit = list(parts), limit
        self.offsets = offsets_of([len(part) for part in parts])
        self._arrays = [np.ascontiguousarray(part.array, part.dtype) for part in parts]
        table = [(array.ctypes.data, _KINDS[array.dtype.str[1:]]) for array in self._arrays]
        self._table = np.array(table, np.int64).reshape(-1, 2)
        self._next_check = 0.0

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def __reduce__(self) -> Any:
        return TokenArrays, (self.parts, self.limit)

    def whole(self) -> Array:
        """Every id: the array itself where there is one, and otherwise a copy."""
        arrays = [part.whole() for part in self.parts]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    def check(self) -> None:
        """Raise DataError if a file has been shortened. The more files, the less often they are looked at."""
        if (now := time.monotonic()) >= self._next_check:
            for part in self.parts:
                part.check()
            self._next_check = now + _SECONDS_A_FILE * (len(self.parts) - 1)

    def read(self, starts: Array, sizes: Array) -> Array:
        """`sizes` ids from each of `starts`, end to end, as int64."""
        places = offsets_of(sizes)
        values = np.empty(places[-1], np.int64)
        self.gather(starts, sizes, Slots(places[:-1], places[1:]), values, 0)
        return values

    def gather(self, starts: Array, sizes: Array, slots: Slots, values: Array, padding: int) -> None:
        """Fill each of the `slots` of the int64 `values` with `sizes` ids from `starts` on, and then `padding`."""
        self.check()
        limit, values = np.uint64(self.limit or 2**64 - 1), values.reshape(-1)
        run = _gather(
            self._table,
            self.offsets,
            starts,
            sizes,
            *slots,
            padding,
            limit,
            values,
            values.nbytes > LARGEST_CACHED,
        )
        if run >= 0 and self.limit is not None:
            ids = values[slots.starts[run] :][: sizes[run]]
            stray = int(np.flatnonzero((ids < 0) | (ids >= self.limit))[0])
            part = int(self.offsets.searchsorted(starts[run] + stray, "right")) - 1
            raise DataError(
                f"{self.parts[part].describe(int(starts[run] + stray - self.offsets[part]))}: the id "
                f"{ids[stray]:,} is not in 0..{self.limit - 1:,}. Is {self.parts[part].dtype} the file's type?"
            )


@kernel
def _gather(
    table: Array,
    offsets: Array,
    starts: Array,
    sizes: Array,
    places: Array,
    ends: Array,
    padding: int,
    limit: np.uint64,
    values: Array,
    past_cache: bool,
) -> int:
    """Return a run with an id above or at `limit`, or -1. A row of `table` is an array's address and kind."""
    stray, flat = -1, span_at(values.ctypes.data, len(values), values)
    for run in range(len(starts)):
        start, filled, stop = starts[run], places[run], starts[run] + sizes[run]
        part = np.searchsorted(offsets, start, "right") - 1
        while start < stop:
            size = min(stop, offsets[part + 1]) - start
            address, kind, first = table[part, 0], table[part, 1], start - offsets[part]
            if _copy_any(address, kind, first, size, flat, filled, past_cache) >= limit:
                stray = run
            start, filled, part = start + size, filled + size, part + 1
        for place in range(filled, ends[run]):
            flat[place] = padding
    finish_stores()
    return stray


@helper
def _copy_any(
    address: int, kind: int, start: int, size: int, values: Span, place: int, past_cache: bool
) -> np.uint64:
    target = span_at(address_of(values, place), size, values), size, past_cache
    if kind == 0:
        return _copy(span_at(address + start, size, np.uint8), *target)
    if kind == 1:
        return _copy(span_at(address + start, size, np.int8), *target)
    if kind == 2:
        return _copy(span_at(address + 2 * start, size, np.uint16), *target)
    if kind == 3:
        return _copy(span_at(address + 2 * start, size, np.int16), *target)
    if kind == 4:
        return _copy(span_at(address + 4 * start, size, np.int32), *target)
    if kind == 5:
        return _copy(span_at(address + 4 * start, size, np.uint32), *target)
    return _copy(span_at(address + 8 * start, size, np.int64), *target)


@routine
def _copy(source: Span, target: Span, size: int, past_cache: bool) -> np.uint64:
    """Return the largest id, counting negative ones as huge."""
    lowest = highest = source[0]
    for place in range(size):
        lowest, highest = min(lowest, source[place]), max(highest, source[place])
    first = min(-address_of(target, 0) // 8 % LANES, size)  # Vectors must be aligned to pass the cache.
    last = size - (size - first) % LANES
    for place in range(first):
        target[place] = source[place]
    for place in range(first, last, LANES):
        store_pixels(target, place, (cast(load(source, place), target),), past_cache)
    for place in range(last, size):
        target[place] = source[place]
    return max(np.uint64(np.int64(lowest)), np.uint64(np.int64(highest)))
