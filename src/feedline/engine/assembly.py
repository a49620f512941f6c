"""Rendered images and gathered columns into the arrays of each batch."""

import itertools
import math
import operator
from collections.abc import Collection
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Source
from feedline.engine.feed import Feed
from feedline.engine.pipeline import Pipeline
from feedline.order import streams
from feedline.order.schedule import Schedule, Span
from feedline.order.steps import offsets_of
from feedline.render.targets import STORAGE
from feedline.transforms.base import BatchTransform

Batches = dict[str, list[Any]]
"""For each field, its value in each batch: an array, or a tuple of them where there are views."""


def assemble(
    pipeline: Pipeline,
    schedule: Schedule,
    span: Span,
    places: Array,
    rendered: dict[Feed, list[list[Array]]],
    bad: Collection[int],
) -> Batches:
    """`rendered` has the batch buffers of each view that the CPU made; `bad` the samples to leave out."""
    rows, keys, counts = span.rows, span.keys, span.counts
    if bad:
        kept = np.delete(np.arange(len(rows)), list(bad))
        rows, keys, places = rows[kept], keys[kept], places[kept]
        counts = np.diff(kept.searchsorted(offsets_of(counts)))
    parts = list(itertools.starmap(slice, itertools.pairwise(offsets_of(counts).tolist())))
    # Which places of its buffer each batch fills. A slice makes a view, where an array would copy.
    filled: list[Any] = [slice(count) for count in counts.tolist()]
    if bad or span.places is not None:
        filled = [
            whole if _from_front(places[part]) else places[part]
            for whole, part in zip(filled, parts, strict=True)
        ]

    per_batch, has_views = pipeline.chain.per_batch, pipeline.chain.views is not None
    in_place = schedule.padded and not per_batch
    batches: Batches = {name: _gathered(source, rows, parts) for name, source in pipeline.plain.items()}
    for feed, views in rendered.items():
        cut: Any = _blanked if in_place else operator.getitem
        arrays = [list(map(cut, buffers, filled)) for buffers in views]
        batches[feed.name] = list(zip(*arrays, strict=True)) if has_views else arrays[0]
    if per_batch:
        batches = _transformed(pipeline, batches, keys, places // schedule.batch_shape[-1], parts)
    if schedule.padded:
        batches = _padded(pipeline, batches, filled, schedule.batch_shape, in_place)
    for feed in rendered:
        batches[feed.name] = _presented(feed, batches[feed.name], pipeline.options.layout, has_views)
    return batches


def _from_front(places: Array) -> bool:
    return not len(places) or places[-1] == len(places) - 1


def _gathered(source: Source, rows: Array, parts: list[slice]) -> list[Array]:
    if source.column.ragged:
        return [source.take(rows[part]) for part in parts]
    return list(map(source.take(rows).__getitem__, parts))


def _blanked(buffer: Array, filled: Any) -> Array:
    if isinstance(filled, slice):
        buffer[filled.stop :] = 0
    else:
        buffer[np.delete(np.arange(len(buffer)), filled)] = 0
    return buffer


def _transformed(
    pipeline: Pipeline, batches: Batches, keys: Array, members: Array, parts: list[slice]
) -> Batches:
    """`members` tells apart the clients whose batches are stacked, since they must not mix."""
    transforms = pipeline.chain.per_batch
    own_keys = [keys ^ streams.stream("batch transform", place) for place in range(len(transforms))]
    for i, part in enumerate(parts):
        batch = {name: values[i] for name, values in batches.items()}
        owners = members[part]
        for transform, transform_keys in zip(transforms, own_keys, strict=True):
            if transform.mixes_samples and len(owners) and owners[0] != owners[-1]:
                batch = _applied_to_each(transform, batch, transform_keys[part], owners)
            else:
                batch = transform.apply(batch, transform_keys[part])
        for name, values in batches.items():
            values[i] = batch[name]
    return batches


def _applied_to_each(
    transform: BatchTransform, batch: dict[str, Any], keys: Array, owners: Array
) -> dict[str, Any]:
    def cut(values: Any, part: slice) -> Any:
        return tuple(view[part] for view in values) if isinstance(values, tuple) else values[part]

    bounds = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(owners)]
    replaced: Batches = {}
    for part in itertools.starmap(slice, itertools.pairwise(bounds)):
        given = {name: cut(values, part) for name, values in batch.items()}
        for name, values in transform.apply(given, keys[part]).items():
            if name != "image":  # Images are mixed in place.
                replaced.setdefault(name, []).append(values)
    return {**batch, **{name: np.concatenate(pieces) for name, pieces in replaced.items()}}


def _padded(
    pipeline: Pipeline, batches: Batches, filled: list[Any], shape: tuple[int, ...], images_done: bool
) -> Batches:
    capacity = math.prod(shape)

    def pad(values: Any, where: Any, name: str) -> Any:
        if isinstance(values, tuple):
            return tuple(pad(view, where, name) for view in values)
        if len(values) < capacity and (name in pipeline.plain or not images_done):
            padding = (pipeline.plain[name].column.padding or 0) if name in pipeline.plain else 0
            whole = np.full_like(
                values, "" if values.dtype.kind in "OSU" else padding, shape=(capacity, *values.shape[1:])
            )
            whole[where] = values
            values = whole
        return values.reshape(*shape, *values.shape[1:]) if len(shape) > 1 else values

    padded = {
        name: [pad(*pair, name) for pair in zip(values, filled, strict=True)]
        for name, values in batches.items()
    }
    valid = np.zeros((len(filled), capacity), bool)
    for flags, where in zip(valid, filled, strict=True):
        flags[where] = True
    return {**padded, "valid": list(valid.reshape(-1, *shape))}


def _presented(feed: Feed, batches: list[Any], layout: str, has_views: bool) -> list[Any]:
    """From (..., C, H, W) views to the layout, and for masks the dtype and rank, that the user expects."""
    column = feed.source.column
    if layout != "hwc" and not feed.is_mask:
        return batches

    def present(images: Array) -> Array:
        if feed.is_mask and len(column.shape) == 2:
            images = images[..., 0, :, :]
        elif layout == "hwc":
            images = images.swapaxes(-3, -2).swapaxes(-2, -1)
        return images.astype(column.dtype if feed.is_mask else STORAGE[feed.dtype], copy=False)

    return [tuple(map(present, views)) for views in batches] if has_views else list(map(present, batches))
