"""Digests that tell one data set from another, wherever its files lie and without reading them all."""

import hashlib
import json
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from feedline.columns.encoded import EncodedImages
from feedline.data.dataset import Dataset
from feedline.errors import DataError
from feedline.order.streams import shuffled, stream
from feedline.partition.categories import categories, has_one_value

SAMPLED_ROWS = 64
_VALUES_AT_ONCE = 1 << 20


def digest(dataset: Dataset, name: str, in_full: Collection[str | None]) -> str:
    """Covers every row of a column of numbers, or of strings if `in_full` names it; else a fixed sample."""
    state = hashlib.sha256()
    for piece in _pieces(dataset, name, name in in_full):
        state.update(piece)
    return state.hexdigest()[:32]


def _pieces(dataset: Dataset, name: str, in_full: bool) -> Iterator[bytes]:
    source = dataset.source(name)
    column = source.column
    sample = shuffled(stream("fingerprint"), len(dataset), np.arange(min(SAMPLED_ROWS, len(dataset))))
    if column.calls_python and not in_full:
        return  # Users' code may be slow, or draw at random.
    if isinstance(column, EncodedImages):
        # Files, since two JPEG decoders may disagree on the pixels.
        packed = column.blobs.read(source.locate(sample))
        for place in range(len(sample)):
            yield b"unreadable" if place in packed.errors else bytes(packed[place])
    elif has_one_value(column) and column.dtype.kind in "iufbmM":
        for start in range(0, len(dataset), _VALUES_AT_ONCE):
            yield _canonical(source.take(np.arange(start, min(start + _VALUES_AT_ONCE, len(dataset)))))
    elif has_one_value(column) and in_full:
        codes, values, _ = categories(dataset, name)
        yield from (_canonical(codes), _canonical(values))
    else:
        for row in source.locate(sample).tolist():
            try:
                yield _canonical(column.item(row))
            except DataError:
                yield b"unreadable"


def _canonical(values: Any) -> bytes:
    """The same bytes for the same values, whatever their width or byte order."""
    array = np.asarray(values)
    if array.dtype.kind in "iubmM":
        return array.astype("<i8").tobytes()
    if array.dtype.kind == "f":
        return array.astype("<f8").tobytes()
    return json.dumps(array.tolist(), default=repr).encode()
