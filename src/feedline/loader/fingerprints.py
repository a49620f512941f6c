"""Digests that tell data sets and kinds of order apart, wherever the files lie."""

import hashlib
import operator
from collections.abc import Collection

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Source
from feedline.columns.computed import ComputedColumn
from feedline.data.dataset import INDEX, Dataset
from feedline.errors import DataError
from feedline.loader.epochs import Epochs
from feedline.order.batching import Batching
from feedline.order.samplers import Sampler

_ROWS_OF_THE_ORDER, _ROWS_IN_MEMORY, _ROWS_IN_FILES = 256, 32, 4


def order_fingerprint(epochs: Epochs) -> str:
    """Of the rows, labels, shuffle and sampler. Stored states hold it, so it must never change."""
    dataset, sampler = epochs.rows.dataset, epochs.sampler
    rows = _spread(dataset, _ROWS_OF_THE_ORDER)
    arrays = [dataset.source(INDEX).take(rows)]
    label = dataset.source("label") if "label" in dataset.columns else None
    if label and not (label.column.calls_python or label.column.decoded) and label.column.dtype.kind in "iuf":
        arrays.append(label.take(rows))
    kind = "function" if epochs.users_sampler else "rows" if isinstance(sampler, np.ndarray) else None
    if isinstance(sampler, np.ndarray):
        arrays.append(sampler)
    elif isinstance(sampler, Sampler):
        arrays += sampler.identity()
    shuffle = epochs.shuffle if epochs.shuffle == "blocks" else bool(epochs.shuffle)
    digest = hashlib.sha256(repr((len(dataset), shuffle, kind)).encode())
    for array in arrays:
        digest.update(array.astype("<f8").tobytes())
    if isinstance(epochs.batch_size, Batching):
        digest.update(repr(epochs.batch_size).encode())
    return digest.hexdigest()[:32]


def contents_fingerprint(dataset: Dataset, loaded: Collection[str]) -> dict[str, str]:
    """Of a few rows of each loaded column that users' Python does not make."""
    digests: dict[str, str] = {}
    for name in filter(loaded.__contains__, dataset.columns):
        source = dataset.source(name)
        # Text beside other columns may be paths, which differ from machine to machine.
        if source.column.calls_python or (digests and source.column.dtype.kind in "OSU"):
            continue
        is_slow = source.column.kind != "values" or source.column.blocks is not None
        rows = source.locate(_spread(dataset, _ROWS_IN_FILES if is_slow else _ROWS_IN_MEMORY)).tolist()
        digests[name] = hashlib.sha256(b"".join(_bytes_of(source, row) for row in rows)).hexdigest()[:16]
    return digests


def results_fingerprint(dataset: Dataset, loaded: Collection[str]) -> dict[str, list[str]]:
    """Of a few rows, one by one, of each loaded column that users' Python makes alike each time."""
    columns = {name: dataset.source(name).column for name in dataset.columns if name in loaded}
    return {
        name: digests
        for name, column in columns.items()
        if isinstance(column, ComputedColumn) and (digests := column.steady_digests)
    }


def differ(then: str | list[str], now: str | list[str]) -> bool:
    """Whether two fingerprints of a column are of other data."""
    if isinstance(then, str) or isinstance(now, str):
        return type(then) is type(now) and then != now
    # A function that seldom draws at random passes for steady, so a few rows prove nothing.
    return 4 * sum(map(operator.ne, then, now)) >= 3 * len(now)


def _bytes_of(source: Source, row: int) -> bytes:
    try:
        value = np.asarray(source.column.item(row))
    except DataError:
        return b"unreadable"
    if value.dtype.kind in "biuf":
        return value.astype("<f4").tobytes()
    return repr(value.tolist()).encode() if value.dtype.kind in "SU" else b""


def _spread(dataset: Dataset, count: int) -> Array:
    return np.linspace(0, len(dataset) - 1, min(len(dataset), count)).astype(np.int64)
