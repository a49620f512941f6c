"""Where a job's samples go in its batches, on any device."""

import functools
import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.order.steps import offsets_of, runs


@dataclass(frozen=True)
class Layout:
    """A job's samples are numbered from 0, batch after batch. Each has a slot in its batch before it is read.

    A sample that fails leaves a gap, which a padded batch keeps and any other batch closes.
    """

    counts: Array
    """The slots that are taken in each batch."""
    shape: tuple[int, ...] | None = None
    """The leading axes of every batch, where batches are padded."""
    places: Array | None = None
    """Each sample's slot. By default they fill their batch from the front."""
    kept: Array | None = None
    """The numbers of the samples that have not failed; None for all."""

    def __len__(self) -> int:
        return len(self.counts)

    def keeping(self, kept: Array) -> "Layout":
        return replace(self, kept=kept)

    def unpadded(self) -> "Layout":
        return self if self.shape is None else replace(self, shape=None, places=self.slots)

    @functools.cached_property
    def bounds(self) -> Array:
        """Batch i has the samples bounds[i]..bounds[i + 1]-1."""
        return offsets_of(self.counts)

    @functools.cached_property
    def batch_of(self) -> Array:
        """Of each sample."""
        return runs(np.arange(len(self)), self.counts, step=0)

    @functools.cached_property
    def slots(self) -> Array:
        """Of each sample."""
        return runs(np.zeros(len(self), np.int64), self.counts) if self.places is None else self.places

    @property
    def capacities(self) -> Array:
        """The slots of each batch."""
        return self.counts if self.shape is None else np.full(len(self), math.prod(self.shape))

    @functools.cached_property
    def parts(self) -> list[slice]:
        """Each batch's part of an array that has a value for each kept sample."""
        bounds = self.bounds if self.kept is None else self.kept.searchsorted(self.bounds)
        return list(itertools.starmap(slice, itertools.pairwise(bounds.tolist())))

    @functools.cached_property
    def filled(self) -> list[slice | Array]:
        """The slots of each batch's kept samples. A slice makes a view, where an array would copy."""
        if self.kept is None and self.places is None:
            return list(map(slice, self.counts.tolist()))
        slots = self.of_kept(self.slots)
        return [_as_slice(slots[part]) for part in self.parts]

    def of_kept(self, values: Array) -> Array:
        """From a value for each sample to one for each kept sample."""
        return values if self.kept is None else values[self.kept]

    def split(self, values: Array, fill: Any) -> list[Array]:
        """The batches of `values`, which has a row for each kept sample."""
        return self.padded(list(map(values.__getitem__, self.parts)), fill)

    def padded(self, batches: list[Array], fill: Any) -> list[Array]:
        """From batches of the kept samples to batches of `shape`, if there is one."""
        if self.shape is None:
            return batches
        capacity, wholes = math.prod(self.shape), []
        for values, filled in zip(batches, self.filled, strict=True):
            if len(values) < capacity:
                whole = np.full_like(values, fill, shape=(capacity, *values.shape[1:]))
                whole[filled] = values
                values = whole
            wholes.append(values.reshape(*self.shape, *values.shape[1:]))
        return wholes

    def trimmed(self, buffers: list[Array], fill: Any) -> list[Array]:
        """The batches of `buffers`, in which each sample was written to its slot."""
        if self.shape is None:
            is_exact = self.kept is None and self.places is None
            return buffers if is_exact else list(map(np.ndarray.__getitem__, buffers, self.filled))
        for buffer, filled in zip(buffers, self.filled, strict=True):
            if isinstance(filled, slice):
                buffer[filled.stop :] = fill
            else:
                buffer[np.delete(np.arange(len(buffer)), filled)] = fill
        return [buffer.reshape(*self.shape, *buffer.shape[1:]) for buffer in buffers]

    def final_slots(self) -> Array:
        """Where each kept sample ends up in its batch, for a device that writes them only then."""
        if self.shape is not None:
            return self.of_kept(self.slots)
        return runs(np.zeros(len(self), np.int64), self.kept_counts())

    def kept_counts(self) -> Array:
        return self.counts if self.kept is None else np.diff(self.kept.searchsorted(self.bounds))


def _as_slice(slots: Array) -> slice | Array:
    return slice(len(slots)) if not len(slots) or slots[-1] == len(slots) - 1 else slots
