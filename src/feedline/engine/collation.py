"""From the fields' parts to a job's batches, through the transforms that work on whole batches."""

import itertools
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.ragged import padded
from feedline.engine.pipeline import Pipeline
from feedline.fields.field import Views
from feedline.fields.layout import Layout
from feedline.order import streams
from feedline.transforms.base import BatchTransform

VALID = "valid"


class BatchError(Exception):
    """A batch transform has failed. The cause is raised in place of that batch."""


def collate(
    pipeline: Pipeline,
    layout: Layout,
    keys: Array,
    parts: list[list[Any]],
    reserved: list[Any],
    errors: dict[int, Exception],
) -> dict[str, Any]:
    """Each field's Views, or what a device has in their place. `errors` gains those of batch transforms."""
    # Batch transforms see no padding.
    plain = layout.unpadded() if pipeline.chain.per_batch else layout
    each = zip(pipeline.fields, parts, reserved, strict=True)
    batches = {field.name: field.collate(own_parts, plain, own) for field, own_parts, own in each}
    if pipeline.chain.per_batch:
        _transform(pipeline, batches, layout, keys, errors)
    for field in pipeline.fields:
        views = batches[field.name]
        if isinstance(views, list):
            views = views if plain is layout else [layout.padded(view, field.fill) for view in views]
            batches[field.name] = list(map(field.present, views))
    if layout.shape is not None:
        batches[VALID] = [layout.split(np.ones(layout.kept_counts().sum(), bool), False)]
    return batches


def _transform(
    pipeline: Pipeline, batches: dict[str, Views], layout: Layout, keys: Array, errors: dict[int, Exception]
) -> None:
    transforms = pipeline.chain.per_batch
    own_keys = [layout.of_kept(keys) ^ streams.stream("batch transform", i) for i in range(len(transforms))]
    # Clients whose batches are stacked must not mix.
    clients = layout.of_kept(layout.slots) // (layout.shape or [len(keys) + 1])[-1]
    for i, part in enumerate(layout.parts):
        batch: dict[str, Any] = {}
        for field in pipeline.fields:
            views = tuple(view[i] for view in batches[field.name])
            batch[field.name] = views if field.has_views else views[0]
        try:
            for transform, its_keys in zip(transforms, own_keys, strict=True):
                if transform.mixes_samples and np.diff(clients[part]).any():
                    batch = _applied_to_each(transform, batch, its_keys[part], clients[part])
                else:
                    batch = transform.apply(batch, its_keys[part])
        except Exception as error:
            # An empty batch has no sample of its own to carry the error.
            failure = errors[min(int(layout.bounds[i]), len(keys) - 1)] = BatchError()
            failure.__cause__ = error
            return
        for field in pipeline.fields:
            results = batch[field.name] if field.has_views else [batch[field.name]]
            for view, result in zip(batches[field.name], results, strict=True):
                view[i] = result


def _applied_to_each(
    transform: BatchTransform, batch: dict[str, Any], keys: Array, clients: Array
) -> dict[str, Any]:
    def cut(values: Any, part: slice) -> Any:
        return tuple(view[part] for view in values) if isinstance(values, tuple) else values[part]

    bounds = [0, *(np.flatnonzero(np.diff(clients)) + 1).tolist(), len(clients)]
    results, replaced = [], set()
    for part in itertools.starmap(slice, itertools.pairwise(bounds)):
        given = {name: cut(values, part) for name, values in batch.items()}
        results.append(transform.apply(dict(given), keys[part]))
        # The others were changed in place, or not at all.
        replaced |= {name for name in batch if results[-1][name] is not given[name]}
    joined = {
        name: _joined([result[name] for result in results], transform.roles[name].fill) for name in replaced
    }
    return batch | joined


def _joined(pieces: list[Array], fill: Any) -> Array:
    """Clients' batches as one. They may hold different numbers of objects."""
    if len({piece.shape[1:] for piece in pieces}) == 1:
        return np.concatenate(pieces)
    lengths = np.repeat([piece.shape[1] for piece in pieces], list(map(len, pieces)))
    return padded(np.concatenate([np.concatenate(piece) for piece in pieces]), lengths, fill)
