"""An image column with the lossless pixel cache in front of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, SupportsIndex

import numpy as np

from feedline.aliases import Array
from feedline.codecs.geometry import whole_windows
from feedline.codecs.pixels import ADDRESS, HEIGHT, Pixels
from feedline.columns.budget import Budget
from feedline.columns.column import Column, ColumnOver, DecodedImages, OpenImages
from feedline.columns.encoded import OpenFiles
from feedline.columns.pixel_store import ROW_BYTES, PixelStore


class CachedImages(ColumnOver):
    """Images are decoded whole and kept while the budget lasts. Of the rest, only the windows are decoded."""

    def __init__(self, column: Column, budget: Budget | int) -> None:
        super().__init__(column)
        budget = budget if isinstance(budget, Budget) else Budget(budget)
        dtype = np.uint8 if column.dtype == np.uint8 else np.float32
        self.store = PixelStore(len(column), dtype, (*column.shape, 1)[2], budget)
        self.tried = np.zeros(len(column), bool)
        """Rows that have had memory set aside for decoding. One that fails gets it only once."""
        self._orientations = np.zeros(len(column), np.uint8)  # 0 for the rows that were never turned.

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return CachedImages, (self.column, self.store.budget.total)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.column.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.column.dtype

    def take(self, rows: Array) -> Array:
        return self.column.take(rows)

    def as_masks(self) -> Column:
        return self if self.kind == "mask" else CachedImages(self.column.as_masks(), self.store.budget)

    def prefetch(self, rows: Array) -> None:
        self.column.prefetch(rows[~self.store.holds(rows)])

    def open_images(self, rows: Array) -> OpenImages:
        opened = self._open(rows)
        orientations = self._orientations[rows]
        if orientations.any():
            opened.orientations = np.maximum(orientations, 1).astype(np.int64)
        return opened

    def _open(self, rows: Array) -> OpenImages:
        held = self.store.get(rows)
        missing = np.flatnonzero(held.table[:, ADDRESS] == 0)
        if not len(missing):
            return DecodedImages.of(held)
        rest = self.column.open_images(rows[missing])
        if rest.orientations is not None:
            turned = rest.orientations > 1
            self._orientations[rows[missing[turned]]] = rest.orientations[turned]
        sizes = held.table[:, HEIGHT:].copy()
        sizes[missing] = rest.sizes
        opened = _PartlyHeld(sizes, held.dtype, held.channels, self, rows, held.table, missing, rest)
        opened.gather_errors()
        return opened


@dataclass
class _PartlyHeld(OpenImages):
    cache: CachedImages
    rows: Array
    table: Array
    missing: Array
    """The places of the images that the store lacks, which are those of `rest`."""
    rest: OpenImages

    def gather_errors(self) -> None:
        self.errors.update({int(self.missing[place]): error for place, error in self.rest.errors.items()})

    def pixels(self, windows: Array) -> Iterator[Pixels]:
        store, tried, rest, rows = self.cache.store, self.cache.tried, self.rest, self.rows[self.missing]
        costs = rest.sizes.prod(axis=1) * self.channels * self.dtype.itemsize + ROW_BYTES
        # An image that alone is too large must not keep out those after it.
        fits = store.wants(rows) & (costs <= store.budget.left)
        keep = fits & ((costs * fits).cumsum() <= store.budget.left)
        if isinstance(rest, OpenFiles) and keep.all() and len(np.unique(rows[~tried[rows]])) == len(rows):
            rest.reserve, tried[rows] = store.reserve, True
        decoded = delivered = 0
        for chunk in rest.pixels(np.where(keep[:, None], whole_windows(rest.sizes), windows[self.missing])):
            places = slice(decoded, decoded + len(chunk))
            decoded, kept = places.stop, keep[places]
            if kept.any():
                store.put(rows[places][kept], Pixels(chunk.table[kept], self.dtype, self.channels, chunk))
            self.table[self.missing[places]] = chunk.table
            self.gather_errors()
            stop = self.missing[decoded] if decoded < len(self.missing) else len(self.table)
            yield Pixels(self.table[delivered:stop], self.dtype, self.channels, (store, chunk))
            delivered = stop
