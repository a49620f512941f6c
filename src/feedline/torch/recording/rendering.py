"""Records into pixels: by the engine or, for so few that planning would take longer, by Pillow."""

import ctypes
import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Source
from feedline.engine.engine import Engine
from feedline.engine.options import Options
from feedline.order.launchers import default_threads
from feedline.order.schedule import Listed
from feedline.torch.recording.field import Request, Requested, render_rows
from feedline.torch.recording.records import Original
from feedline.torch.recording.steps import replayed
from feedline.torch.settings import settings

# Read and written.
_MOST_PIXELS_FOR_PILLOW, _FEWEST_PIXELS_FOR_A_JOB = 8_000, 200_000

Pending = tuple[Request, Callable[[], None]]
"""A request, and what to call once it is fulfilled."""

_requested = Requested()


def fulfil(requests: Sequence[Request]) -> int:
    """Render every request. Returns what recording has gained, in pixels: a loss where Pillow did the work."""
    views: dict[Original, list[Request]] = {}
    pixels = 0
    for request in requests:
        record = request.record
        views.setdefault(record.original, []).append(request)
        pixels += record.size[0] * record.size[1]
    files, arrays = list[list[Request]](), list[list[Request]]()
    for original, own in views.items():
        original.is_used = True
        pixels += original.size[0] * original.size[1]
        (files if original.array is None else arrays).append(own)
    if pixels <= _MOST_PIXELS_FOR_PILLOW:
        _fulfil_with_pillow(requests)
        return -2 * pixels
    # A job would add a tenth to the time of one photograph, or of small images that are too few to share out.
    is_small = len(views) == 1 or pixels < _FEWEST_PIXELS_FOR_A_JOB
    for rows in filter(None, (files, arrays)):
        for place in sorted(render_rows(rows) if is_small else _run_job(rows)):
            _fulfil_with_pillow(rows[place])  # It could not be decoded, and the error is to be Pillow's own.
    return pixels


def _run_job(rows: list[list[Request]]) -> dict[int, Exception]:
    """As `render_rows`, but as one batch of the engine."""
    engine, numbers = (
        _engine(settings.threads, rows[0][0].record.original.array is None),
        _requested.add(rows),
    )
    try:
        errors = engine.run_now(Listed.of_batch(np.array(numbers))).errors
    finally:
        _requested.remove(numbers)
    for error in itertools.filterfalse(engine.pipeline.skips, errors.values()):
        raise error
    return errors


@functools.lru_cache(4)
def _engine(threads: int | None, for_files: bool) -> Engine:
    """Shared by all loaders, which scripts make by the hundred. Files and arrays are measured apart."""
    count = threads or default_threads()
    options = Options(threads=count if count > 1 else 0, cache=False, on_error="skip")
    return Engine({"requests": Source(_requested, None)}, options)


def _fulfil_with_pillow(requests: Sequence[Request]) -> None:
    for request in requests:
        values: Array = np.atleast_3d(np.asarray(replayed(request.record))).transpose(2, 0, 1)
        if request.levels is not None and not request.levels.is_unchanged:
            values = np.stack(
                [table.take(plane) for table, plane in zip(request.levels.bits, values, strict=True)]
            )
        values = np.ascontiguousarray(values.transpose(1, 2, 0) if request.interleaved else values)
        ctypes.memmove(request.address, values.ctypes.data, values.nbytes)
