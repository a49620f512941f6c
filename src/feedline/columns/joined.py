"""Several columns end to end, each stored in its own way."""

import functools
import heapq
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from feedline.aliases import Array
from feedline.codecs.geometry import view_of
from feedline.codecs.pixels import ADDRESS, CHANNEL_STRIDE, FIELDS, TOP, Pixels
from feedline.columns.column import Calls, Column, OpenImages, Source
from feedline.columns.ragged import padded
from feedline.errors import DataError, RowErrors
from feedline.order.steps import offsets_of, runs

Result = TypeVar("Result")


class JoinedColumn(Column):
    """The rows of the first part, then those of the second, and so on. Nothing is copied."""

    def __init__(self, parts: Sequence[Source]) -> None:
        self.parts = list(parts)
        self._starts = offsets_of([len(column if rows is None else rows) for column, rows in parts])
        columns = self._columns = [part.column for part in parts]
        self.kind, self.classes = columns[0].kind, columns[0].classes
        self.flip = next((column.flip for column in columns if column.flip is not None), None)
        self.padding = next((column.padding for column in columns if column.padding is not None), None)
        self.resident = all(column.resident for column in columns)
        self.writes_in_place = all(column.writes_in_place for column in columns)
        self.decoded = any(column.decoded for column in columns)
        self.is_always_loaded = columns[0].is_always_loaded
        self.editable = any(column.editable for column in columns)
        self.depth = max(column.depth for column in columns)
        self.calls_python = any(column.calls_python for column in columns)

    @property
    def computes(self) -> bool:
        return any(column.computes for column in self._columns)

    def __len__(self) -> int:
        return int(self._starts[-1])

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        shapes = [column.shape for column in self._columns]
        if self.kind == "values":
            return max(shapes, key=len)
        return max(shapes, key=lambda shape: shape[2:])  # Grey pictures are shown in the others' channels.

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:  # type: ignore[override]
        return np.result_type(*{column.dtype for column in self._columns})

    @functools.cached_property
    def ragged(self) -> bool:  # type: ignore[override]
        if any(column.ragged for column in self._columns):
            return True
        return self.kind == "values" and len({column.shape[:1] for column in self._columns}) > 1

    @property
    def is_unread(self) -> bool:  # type: ignore[override]
        return any(column.is_unread for column in self._columns)

    @functools.cached_property
    def blocks(self) -> Array | None:  # type: ignore[override]
        """A part that is stored in no runs counts as one."""
        if all(column.blocks is None for column in self._columns):
            return None
        bounds = [self._starts]
        for start, (column, rows) in zip(self._starts, self.parts, strict=False):
            if column.blocks is not None and rows is None:
                bounds.append(start + column.blocks)
            elif column.blocks is not None and rows is not None:
                changes = np.diff(np.searchsorted(column.blocks, rows, "right"))
                bounds.append(start + 1 + np.flatnonzero(changes))
        return np.unique(np.concatenate(bounds))

    def take(self, rows: Array) -> Array:
        if self.ragged:
            return padded(*self.unpadded(rows), self.padding or 0)
        taken = self._each(rows, lambda column, own, _: column.take(own))
        if self.kind != "values" and len({values.ndim for _, values in taken}) > 1:
            taken = [(places, values.reshape(*values.shape[:3], -1)) for places, values in taken]
        shapes = {values.shape[1:] for _, values in taken} or {self.shape}
        if len({shape[:2] if self.kind != "values" else shape for shape in shapes}) > 1:
            raise DataError(
                f"rows of shapes {sorted(shapes)} do not make one array: for images, use a Loader with "
                "T.Resize((h, w))"
            )
        joined = np.empty((len(rows), *max(shapes)), self.dtype)
        for places, values in taken:
            joined[places] = values
        return joined

    def take_into(self, rows: Array, values: Array, places: Array) -> None:
        self._each(rows, lambda column, own, among: column.take_into(own, values, places[among]))

    def unpadded(self, rows: Array) -> tuple[Array, Array]:
        taken = self._each(rows, lambda column, own, _: column.unpadded(own))
        lengths = np.zeros(len(rows), np.int64)
        for places, (_, counts) in taken:
            lengths[places] = counts
        offsets = offsets_of(lengths)
        joined = np.empty((offsets[-1], *self.shape[1:]), self.dtype)
        for places, (values, counts) in taken:
            if len(values):
                joined[runs(offsets[places], counts)] = values
        return joined, lengths

    def lengths(self, rows: Array) -> Array:
        lengths = np.empty(len(rows), np.int64)
        for places, counts in self._each(rows, lambda column, own, _: column.lengths(own)):
            lengths[places] = counts
        return lengths

    def stored_sizes(self, rows: Array) -> Array:
        sizes = np.empty((len(rows), 2), np.int64)
        for places, found in self._each(rows, lambda column, own, _: column.stored_sizes(own)):
            sizes[places] = found
        return sizes

    def item(self, row: int) -> Any:
        column, own = self.part_of(row)
        return column.item(own)

    def open_images(self, rows: Array) -> OpenImages:
        parts = self._each(rows, lambda column, own, _: column.open_images(own))
        dtype, channels = np.dtype(np.uint8 if self.dtype == np.uint8 else np.float32), (*self.shape, 1)[2]
        if len(parts) == 1 and (parts[0][1].dtype, parts[0][1].channels) == (dtype, channels):
            return parts[0][1]
        sizes, orientations = np.empty((len(rows), 2), np.int64), np.ones(len(rows), np.int64)
        for places, part in parts:
            sizes[places] = part.sizes
            if part.orientations is not None:
                orientations[places] = part.orientations
        turned = orientations if (orientations != 1).any() else None
        opened = _Interleaved(sizes, dtype, channels, parts, orientations=turned)
        for places, part in parts:
            opened.note_errors(places, part)
        return opened

    def compute(self, rows: Array, calls: Calls) -> Source:
        if not self.computes or not len(rows):
            return Source(self, rows)
        computed = self._each(rows, lambda column, own, places: column.compute(own, calls.of(places)))
        joined = JoinedColumn([source for _, source in computed])
        # These rows may all be of one part, yet must come out as those of any other batch do.
        for name in ("kind", "classes", "padding", "flip", "shape", "dtype", "ragged"):
            setattr(joined, name, getattr(self, name))
        return Source(joined, np.argsort(np.concatenate([places for places, _ in computed])))

    def as_masks(self) -> Column:
        return JoinedColumn([Source(column.as_masks(), rows) for column, rows in self.parts])

    def prefetch(self, rows: Array) -> None:
        for column, own, _ in self._by_part(rows):
            column.prefetch(own)

    def prepare(self, rows: Array, executor: Executor | None) -> None:
        for column, own, _ in self._by_part(rows):
            column.prepare(np.unique(own), executor)

    def describe(self, row: int) -> str:
        column, own = self.part_of(row)
        return column.describe(own)

    def check(self) -> None:
        for column in self._columns:
            column.check()

    def part_of(self, row: int) -> tuple[Column, int]:
        """The column that holds a row, and the row's number in it."""
        column, own, _ = next(self._by_part(np.array([row])))
        return column, int(own[0])

    def _by_part(self, rows: Array) -> Iterator[tuple[Column, Array, Array]]:
        """Each part that holds some of `rows`: its column, their numbers in it, and their places."""
        numbers = np.searchsorted(self._starts, rows, "right") - 1
        # NumPy sorts short integers in linear time.
        order = numbers.astype(np.min_scalar_type(len(self.parts))).argsort(kind="stable")
        counts = np.bincount(numbers)
        own, ends = (rows - self._starts[numbers])[order], counts.cumsum().tolist()
        for number in np.flatnonzero(counts).tolist():
            part, run = self.parts[number], slice(ends[number - 1] if number else 0, ends[number])
            yield part.column, part.locate(own[run]), order[run]

    def _each(
        self, rows: Array, read: Callable[[Column, Array, Array], Result]
    ) -> list[tuple[Array, Result]]:
        """Each part's places and what `read` gives for it. Failures are raised by place among `rows`."""
        results = []
        errors: dict[int, Exception] = {}
        for column, own, places in self._by_part(rows):
            try:
                results.append((places, read(column, own, places)))
            except RowErrors as failed:
                errors |= {int(places[place]): error for place, error in failed.errors.items()}
        if errors:
            raise RowErrors(errors)
        return results


@dataclass
class _Interleaved(OpenImages):
    parts: list[tuple[Array, OpenImages]]
    """The rising places of each part's images, and those images."""

    def note_errors(self, places: Array, part: OpenImages) -> None:
        self.errors.update({int(places[place]): error for place, error in part.errors.items()})

    def pixels(self, windows: Array) -> Iterator[Pixels]:
        table = np.zeros((len(self.sizes), FIELDS), np.int64)
        streams = [part.pixels(windows[places]) for places, part in self.parts]
        newest: dict[int, Pixels] = {}
        # A heap of the unfinished parts: the first place that each lacks, its number, and the places to come.
        waiting: list[tuple[int, int, Array]] = []

        def read_on(number: int, places: Array) -> None:
            chunk = newest[number] = self._converted(next(streams[number]))
            filled, rest = places[: len(chunk)], places[len(chunk) :]
            table[filled] = chunk.table
            if chunk.channels != self.channels:
                table[filled, CHANNEL_STRIDE] = 0
            self.note_errors(*self.parts[number])
            if len(rest):
                heapq.heappush(waiting, (int(rest[0]), number, rest))

        for number, (places, _) in enumerate(self.parts):
            read_on(number, places)
        delivered = 0
        while waiting:
            ready, number, places = heapq.heappop(waiting)
            yield Pixels(table[delivered:ready], self.dtype, self.channels, list(newest.values()))
            # All of this part's older chunk lay before `ready`, and so has been delivered.
            read_on(number, places)
            delivered = ready
        yield Pixels(table[delivered:], self.dtype, self.channels, list(newest.values()))

    def _converted(self, chunk: Pixels) -> Pixels:
        """Masks may be stored at several depths."""
        if chunk.dtype == self.dtype:
            return chunk
        images = [
            view_of(chunk, place).astype(self.dtype) if chunk.table[place, ADDRESS] else None
            for place in range(len(chunk))
        ]
        converted = Pixels.of_images(images, self.dtype, chunk.channels)
        converted.table[:, TOP:] = chunk.table[:, TOP:]
        return converted
