"""Building the seek index ahead of training, on any executor."""

import collections
import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from feedline.aliases import Array
from feedline.codecs.seek_index import SeekIndex
from feedline.columns.encoded import EncodedImages
from feedline.native.machine import usable_cpus

_MOST_ROWS_A_TASK = 2048
_FEWEST_TASKS = 16
_TASKS_IN_FLIGHT = 128
_BYTES_A_READ = 8 << 20


def build_index(column: EncodedImages, rows: Array, executor: Executor | None) -> None:
    """Workers return their records, so they need not share the caller's cache folder.

    The caller's executor gets only rows without a record: to check the others, each of its workers would have
    to load the index. A wrong record is mended when it is used.
    """
    only_new = executor is not None
    with contextlib.ExitStack() as stack:
        if executor is None:
            executor = stack.enter_context(ThreadPoolExecutor(usable_cpus(), "feedline-prepare"))
        pending: collections.deque[Future[dict[int, bytes]]] = collections.deque()
        stack.callback(lambda: [future.cancel() for future in pending])
        for task in _tasks(column, rows, only_new):
            pending.append(executor.submit(_scan, *task, only_new))
            if len(pending) >= _TASKS_IN_FLIGHT:
                _keep(column, pending.popleft().result())
        while pending:
            _keep(column, pending.popleft().result())
    column.index.save()


def _keep(column: EncodedImages, records: dict[int, bytes]) -> None:
    column.index.add(records)
    if not column.index.has_room:
        column.index.save()


def _tasks(column: EncodedImages, rows: Array, only_new: bool) -> Iterator[tuple[EncodedImages, Array]]:
    size = min(_MOST_ROWS_A_TASK, len(rows) // _FEWEST_TASKS + 1)
    for start in range(0, len(rows), size):
        part = rows[start : start + size]
        if only_new and not len(part := part[~column.index.has(column.blobs.keys(part))]):
            continue
        excerpt = column.blobs.excerpt(part)
        yield (column, part) if excerpt is None else (EncodedImages(excerpt), np.arange(len(part)))


def _scan(column: EncodedImages, rows: Array, only_new: bool) -> dict[int, bytes]:
    index = SeekIndex(Path(os.devnull)) if only_new else column.index
    records: dict[int, bytes] = {}
    start, count = 0, 1
    while start < len(rows):
        part = rows[start : start + count]
        decoder = column.decoder(part)
        records |= decoder.new_records(index, column.blobs.keys(part))
        read = int((decoder.files.stops - decoder.files.starts).sum())
        start, count = start + count, min(max(count * _BYTES_A_READ // (read + 1), 1), 4 * count, 256)
    return records
