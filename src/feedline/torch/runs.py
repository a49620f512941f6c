"""A run of batches whose rows are known: from the sources' tensors and labels to PyTorch's lists."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch.utils.data import default_collate

from feedline.aliases import Array
from feedline.errors import DataError
from feedline.native.buffers import BufferPool
from feedline.order import streams
from feedline.order.steps import offsets_of
from feedline.torch.layout import Layout, grouped
from feedline.torch.sampling import Block
from feedline.torch.sources import Images, Listed, parts_of, tensors_of
from feedline.torch.stock import wrapped


class Run:
    def __init__(self, layout: Layout, block: Block, key: np.uint64, position: int) -> None:
        """`position` is that of the block's first sample in the pass, which its random draws depend on."""
        self._layout, self.block, self._key, self._position = layout, block, key, position
        self._bounds = offsets_of(block.counts)
        self._schedules: dict[int, Listed] = {}
        self._places: dict[int, Array] = {}
        rows = None if block.rows.dtype == object else wrapped(block.rows, len(layout.rows))
        if rows is None:
            return
        self._rows = layout.rows[rows]
        self._owners = None if layout.owners is None else layout.owners[rows]
        if self._owners is None:
            keys = functools.partial(_keys, key, np.arange(position, position + len(rows)))
            self._schedules[0] = Listed(self._rows, block.counts, keys)
            return
        for owner, at in grouped(self._owners):
            counts = np.diff(at.searchsorted(self._bounds))
            keys = functools.partial(_keys, key, position + at)
            self._schedules[owner], self._places[owner] = Listed(self._rows[at], counts[counts > 0], keys), at

    def __len__(self) -> int:
        return len(self.block.counts)

    def indices(self, batch: int) -> list[Any]:
        return self.block.rows[self._bounds[batch] : self._bounds[batch + 1]].tolist()

    def starting_at(self, batch: int) -> "Run":
        done, rest = self.block.split(batch)
        return Run(self._layout, rest, self._key, self._position + len(done.rows))

    def precede(self, later: "Run") -> None:
        """Let the threads go on into `later`."""
        for owner, schedule in self._schedules.items():
            schedule.next = later._schedules.get(owner)

    def batches(self) -> Iterator[list[Any]]:
        if not self._schedules:
            raise DataError("the sampler gave something other than rows of the data set")
        sources = self._layout.sources
        tensors = {owner: sources[owner].batches(schedule) for owner, schedule in self._schedules.items()}
        are_images = isinstance(sources[0], Images)
        fields = self._merged(tensors, are_images) if len(tensors) > 1 else next(iter(tensors.values()))
        return map(list, zip(fields, self._labels(), strict=True) if are_images else fields)

    def _merged(self, tensors: dict[int, Iterator[Any]], are_images: bool) -> Iterator[Any]:
        """Each source has loaded its share of each batch."""
        shares: list[list[tuple[Iterator[Any], Array]]] = [[] for _ in range(len(self))]
        for owner, at in self._places.items():
            batch_of = self._bounds.searchsorted(at, "right") - 1
            within, bounds = at - self._bounds[batch_of], self._schedules[owner].bounds
            for batch, part in zip(batch_of[bounds[:-1]].tolist(), parts_of(bounds), strict=True):
                shares[batch].append((tensors[owner], within[part]))
        pool = BufferPool()
        for share in shares:
            pieces, places = [next(batches) for batches, _ in share], [within for _, within in share]
            if are_images:
                yield _interleaved(pieces, places, pool)
            else:
                yield [_interleaved(field, places, pool) for field in zip(*pieces, strict=True)]

    def _labels(self) -> Iterator[Any]:
        """A generator, so that the threads have started on the pixels before any label is read."""
        whole, parts = np.empty(len(self._rows), np.int64), parts_of(self._bounds)
        for source, rows, at in self._by_source(slice(None)):
            if (labels := source.label_array(rows)) is None:
                yield from map(self._collated, parts)
                return
            whole[at] = labels
        yield from tensors_of(whole, parts)

    def _collated(self, part: slice) -> Any:
        if self._owners is None:
            return default_collate(cast(Images, self._layout.sources[0]).labels(self._rows[part]))
        labels = np.empty(part.stop - part.start, object)
        for source, rows, at in self._by_source(part):
            labels[at] = np.fromiter(source.labels(rows), object)
        return default_collate(tuple(labels))

    def _by_source(self, part: slice) -> Iterator[tuple[Images, Array, Any]]:
        groups: Any = [(0, slice(None))] if self._owners is None else grouped(self._owners[part])
        for owner, at in groups:
            yield cast(Images, self._layout.sources[owner]), self._rows[part][at], at


def _keys(key: np.uint64, positions: Array, part: slice) -> Array:
    return streams.keys_at(key, positions[part])


def _interleaved(pieces: Sequence[Any], places: list[Array], pool: BufferPool) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    arrays = [piece.numpy() for piece in pieces]
    if len(shapes := {array.shape[1:] for array in arrays}) > 1:
        raise DataError(f"the parts of the ConcatDataset give samples of unequal shape: {sorted(shapes)}")
    memory = pool.lease(sum(array.nbytes for array in arrays))
    whole = np.ndarray((sum(map(len, arrays)), *shapes.pop()), arrays[0].dtype, memory)
    for array, at in zip(arrays, places, strict=True):
        whole[at] = array
    return torch.from_numpy(whole)
