"""The form in which the loop gets a batch: a named tuple, a dict, lists, or what its own function makes."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.engine.backend import Backend
from feedline.engine.collation import VALID
from feedline.engine.job import Done
from feedline.records import record_type


def hand_over(backend: Backend, done: Done, part: slice, padded: bool) -> Iterator[Any]:
    """The batches `part` of a job. Nothing is converted before the loop asks for it."""
    pipeline = backend.pipeline
    names = (*pipeline.names, VALID) if padded else pipeline.names
    if pipeline.by_row:
        # Under `map`, a StopIteration from the user's function would pass for the end of the batches.
        put_together = _put_together(backend)
        return (put_together(rows) for rows in _rows_of_each_batch(backend, done, part))
    values = backend.values(done.batches, names, part)
    if pipeline.options.collate == "dict":
        batches = map(dict, map(functools.partial(zip, names), values))
        is_packed = {"input_ids", "position_ids"} <= set(names) and "attention_mask" not in names
        return (
            map(_without_cache, batches) if is_packed and pipeline.options.framework == "torch" else batches
        )
    return map(functools.partial(tuple.__new__, record_type("Batch", names)), values)


def _without_cache(batch: dict[str, Any]) -> dict[str, Any]:
    """Hugging Face's models keep packed documents apart only without their cache, which is on by default."""
    import torch

    # A tensor, so that loops which move every value to a device take it along.
    return {**batch, "use_cache": torch.tensor(False, device="cpu")}


def _rows_of_each_batch(backend: Backend, done: Done, part: slice) -> Iterator[list[dict[str, Any]]]:
    names, bounds = backend.pipeline.names, done.bounds[part.start : part.stop + 1]
    is_kept = (
        np.ones(done.bounds[-1], bool) if done.kept is None else np.isin(range(done.bounds[-1]), done.kept)
    )
    for low, high in itertools.pairwise(bounds.tolist()):
        samples = itertools.compress(backend.values(done.batches, names, slice(low, high)), is_kept[low:high])
        yield [dict(zip(names, map(_only_row, sample), strict=True)) for sample in samples]


def _only_row(batch: Any) -> Any:
    return tuple(view[0] for view in batch) if isinstance(batch, tuple) else batch[0]


def _put_together(backend: Backend) -> Any:
    collate, pipeline = backend.pipeline.options.collate, backend.pipeline
    if callable(collate):
        return collate
    inputs = pipeline.leader if pipeline.leader in pipeline.names else pipeline.names[0]
    record = record_type("Batch", ("images" if inputs == pipeline.leader else "inputs", "targets"))
    return lambda rows: record([row.pop(inputs) for row in rows], rows)
