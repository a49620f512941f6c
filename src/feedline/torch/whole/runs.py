"""A run of batches whose rows are known: from the holders' tensors and labels to PyTorch's lists."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch.utils.data import default_collate

from feedline.aliases import Array
from feedline.errors import DataError
from feedline.native.buffers import BufferPool
from feedline.order.schedule import Listed
from feedline.order.steps import offsets_of
from feedline.torch.stock import wrapped
from feedline.torch.whole.holders import ImageHolder, parts_of, tensors_of
from feedline.torch.whole.row_map import RowMap, grouped
from feedline.torch.whole.sampling import Batches


class Run:
    def __init__(self, row_map: RowMap, drawn: Batches) -> None:
        self._row_map, self._drawn = row_map, drawn
        self._bounds = offsets_of(drawn.counts)
        self._schedules: dict[int, Listed] = {}
        self._places: dict[int, Array] = {}
        rows = None if drawn.rows.dtype == object else wrapped(drawn.rows, len(row_map.rows))
        if rows is None:
            return
        self._rows = row_map.rows[rows]
        self._owners = None if row_map.owners is None else row_map.owners[rows]
        if self._owners is None:
            self._schedules[0] = Listed(self._rows, drawn.counts, drawn.keys)
            return
        for owner, at in grouped(self._owners):
            counts = np.diff(at.searchsorted(self._bounds))
            self._schedules[owner], self._places[owner] = (
                Listed(self._rows[at], counts[counts > 0], drawn.keys[at]),
                at,
            )

    def __len__(self) -> int:
        return len(self._drawn.counts)

    def indices(self, batch: int) -> list[Any]:
        return self._drawn.rows[self._bounds[batch] : self._bounds[batch + 1]].tolist()

    def starting_at(self, batch: int) -> "Run":
        return Run(self._row_map, self._drawn.split(batch)[1])

    def precede(self, later: "Run") -> None:
        """Let the threads go on into `later`."""
        for owner, schedule in self._schedules.items():
            schedule.next = later._schedules.get(owner)

    def batches(self) -> Iterator[list[Any]]:
        if not self._schedules:
            raise DataError("the sampler gave something other than rows of the data set")
        holders = self._row_map.holders
        tensors = {owner: holders[owner].batches(schedule) for owner, schedule in self._schedules.items()}
        are_images = isinstance(holders[0], ImageHolder)
        fields = self._merged(tensors, are_images) if len(tensors) > 1 else next(iter(tensors.values()))
        return map(list, zip(fields, self._labels(), strict=True) if are_images else fields)

    def _merged(self, tensors: dict[int, Iterator[Any]], are_images: bool) -> Iterator[Any]:
        """Each holder has loaded its share of each batch."""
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
        for holder, rows, at in self._by_source(slice(None)):
            if (labels := holder.label_array(rows)) is None:
                yield from map(self._collated, parts)
                return
            whole[at] = labels
        yield from tensors_of(whole, parts)

    def _collated(self, part: slice) -> Any:
        if self._owners is None:
            return default_collate(cast(ImageHolder, self._row_map.holders[0]).labels(self._rows[part]))
        labels = np.empty(part.stop - part.start, object)
        for holder, rows, at in self._by_source(part):
            labels[at] = np.fromiter(holder.labels(rows), object)
        return default_collate(tuple(labels))

    def _by_source(self, part: slice) -> Iterator[tuple[ImageHolder, Array, Any]]:
        groups: Any = [(0, slice(None))] if self._owners is None else grouped(self._owners[part])
        for owner, at in groups:
            yield cast(ImageHolder, self._row_map.holders[owner]), self._rows[part][at], at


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
