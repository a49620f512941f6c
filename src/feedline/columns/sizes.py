"""Reading the sizes of many encoded images, on any executor."""

import collections
import contextlib
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import numpy as np

from feedline.aliases import Array
from feedline.codecs.decoding import Decoder
from feedline.codecs.modes import Decoding
from feedline.io.blobs import Blobs
from feedline.native.machine import usable_cpus

UNREADABLE = 0
"""The height and width of a file that cannot be read."""
_MOST_ROWS_A_TASK = 2048
_FEWEST_TASKS = 16
_TASKS_IN_FLIGHT = 128
_BYTES_A_READ = 8 << 20


def sizes_in_parallel(
    blobs: Blobs, decoding: Decoding, rows: Array, executor: Executor | None
) -> Iterator[tuple[Array, Array]]:
    """Yield parts of `rows` with their `read_sizes`. Without an executor, the work runs on threads."""
    step = min(_MOST_ROWS_A_TASK, len(rows) // _FEWEST_TASKS + 1)
    with contextlib.ExitStack() as stack:
        pool = executor or stack.enter_context(ThreadPoolExecutor(usable_cpus(), "feedline-prepare"))
        pending: collections.deque[tuple[Array, Future[Array]]] = collections.deque()
        stack.callback(lambda: [future.cancel() for _, future in pending])
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            excerpt = blobs.excerpt(part) if executor else None
            source, places = (blobs, part) if excerpt is None else (excerpt, np.arange(len(part)))
            pending.append((part, pool.submit(read_sizes, source, decoding, places)))
            while pending and (len(pending) >= _TASKS_IN_FLIGHT or start + step >= len(rows)):
                part, future = pending.popleft()
                yield part, future.result()


def read_sizes(blobs: Blobs, decoding: Decoding, rows: Array) -> Array:
    """(rows, 2) heights and widths as shown. Only a few megabytes of files are held at a time."""
    sizes, start, count = np.empty((len(rows), 2), np.int32), 0, 1
    while start < len(rows):
        part = rows[start : start + count]
        blobs.prefetch(rows[start + count : start + 2 * count])
        files = blobs.read(part)
        decoder = Decoder(files, str, decoding)
        decoder.sizes[list(decoder.errors)] = UNREADABLE
        sizes[start : start + count] = decoder.sizes
        read = int((files.stops - files.starts).sum())
        start, count = start + count, min(max(count * _BYTES_A_READ // (read + 1), 1), 4 * count, 256)
    return sizes
