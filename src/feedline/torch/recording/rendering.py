"""Records into pixels: each file is decoded once, and only as far as its views need."""

import bisect
import ctypes
import functools
import itertools
import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import ADDRESS, Pixels
from feedline.columns.encoded import EncodedImages
from feedline.engine import threads
from feedline.io.blobs import InMemory
from feedline.native.scratch import scratch
from feedline.render.cpu.renderer import render
from feedline.render.targets import Target
from feedline.torch.recording.levels import Levels
from feedline.torch.recording.planning import outline, planner_for
from feedline.torch.recording.records import Original, Record
from feedline.torch.recording.steps import replayed
from feedline.torch.recording.widening import widen
from feedline.transforms.planner import BYTES, FLOATS

# Work is counted in the pixels read and written.
_MOST_WORK_FOR_PILLOW = 8_000
LEAST_WORK_FOR_A_THREAD = 600_000
_BYTES_BEFORE_WIDENING = 1 << 20


class Request(NamedTuple):
    """A record, and the compact memory that its pixels go to."""

    record: Record
    levels: Levels | None
    """What each 8-bit level is written as. None writes the bytes."""
    address: int
    interleaved: bool
    """(H, W, C) rather than (C, H, W)."""
    owner: object
    """Whatever keeps that memory alive."""


Pending = tuple[Request, Callable[[], None]]
"""A request, and what to call once it is fulfilled."""


def fulfil(requests: Sequence[Request], thread_count: int) -> None:
    """Render every request. The calling thread is one of the threads."""
    views: dict[Original, list[Request]] = {}
    work = 0
    for request in requests:
        record = request.record
        views.setdefault(record.original, []).append(request)
        work += record.size[0] * record.size[1]
    for original in views:
        original.is_used = True
        work += original.size[0] * original.size[1]
    if work <= _MOST_WORK_FOR_PILLOW:
        for request in requests:
            _fulfil_with_pillow(request)
        return
    count = max(min(thread_count, work // LEAST_WORK_FOR_A_THREAD, len(views)), 1)
    shares = [dict(itertools.islice(views.items(), first, None, count)) for first in range(count)]
    in_shares(_render_share, shares, thread_count)


def in_shares(work: Callable[[Any], None], shares: Sequence[Any], thread_count: int) -> None:
    """Do the first share on the calling thread, and the others on the engine's."""
    if len(shares) == 1:
        work(shares[0])
        return
    crew = _crew(thread_count - 1, os.getpid())
    futures: list[Future[None]] = [Future() for _ in shares[1:]]
    for future, share in zip(futures, shares[1:], strict=True):
        crew.submit(functools.partial(_run, [work, share], future))
    work(shares[0])
    for future in futures:
        future.result()


@functools.lru_cache(1)
def _crew(count: int, process: int) -> threads.Workers:
    """Kept, since the threads end with the last reference to them."""
    return threads.workers(count)


def _run(call: list[Any], future: Future[None]) -> None:
    """`call` is emptied first: PyTorch may abort at exit if a daemon thread is the last to hold a tensor."""
    try:
        call.pop(0)(call.pop())
    except BaseException as error:
        future.set_exception(error)
    else:
        future.set_result(None)


def _render_share(views: dict[Original, list[Request]]) -> None:
    for are_files in (True, False):
        if originals := [original for original in views if (original.array is None) == are_files]:
            _render_originals(originals, views)


def _render_originals(originals: list[Original], views: dict[Original, list[Request]]) -> None:
    members: dict[Hashable, list[tuple[int, Request]]] = {}
    for place, original in enumerate(originals):
        for request in views[original]:
            key = outline(request.record), _output_kind(request.levels), request.interleaved
            members.setdefault(key, []).append((place, request))
    groups = [_Group(*zip(*each, strict=True)) for each in members.values()]
    start = 0
    for pixels in _pixels_of(originals, groups):
        for group in groups:
            group.render(pixels, start)
        for place in np.flatnonzero(pixels.table[:, ADDRESS] == 0).tolist():
            for request in views[originals[start + place]]:
                _fulfil_with_pillow(request)  # So that the error is Pillow's own.
        start += len(pixels)


def _output_kind(levels: Levels | None) -> Hashable:
    if levels is None or levels.is_unchanged:
        return None
    return levels.scaling or levels.bits.dtype


def _pixels_of(originals: list[Original], groups: "list[_Group]") -> Iterator[Pixels]:
    """The originals in order, a few at a time, with three channels."""
    if originals[0].array is not None:
        return iter([Pixels.of_images([original.array for original in originals], BYTES, 3)])
    corners = np.full((len(originals), 2), np.iinfo(np.int64).max)
    ends = np.zeros_like(corners)
    for group in groups:
        needed = group.plan.first.needed()
        np.minimum.at(corners, group.places, needed[:, :2])
        np.maximum.at(ends, group.places, needed[:, :2] + needed[:, 2:])
    files = EncodedImages(InMemory([original.file for original in originals]), mode="pillow")
    return files.open_images(np.arange(len(originals))).pixels(np.hstack([corners, ends - corners]))


class _Group:
    """Requests that share a plan, in the order of their originals."""

    def __init__(self, places: Sequence[int], requests: Sequence[Request]) -> None:
        self.places, self._requests = list(places), requests
        levels, interleaved = requests[0].levels, requests[0].interleaved
        planner = planner_for([request.record for request in requests])
        scaling = levels.scaling if levels else None
        if scaling:
            planner.normalize(*scaling)
        self.plan = planner.finish(FLOATS if scaling else BYTES)
        addresses = np.array([request.address for request in requests], np.int64)
        self._target = Target(addresses, "float32" if scaling else "uint8", interleaved)
        self._widens = not scaling and _output_kind(levels) is not None

    def render(self, pixels: Pixels, start: int) -> None:
        """Render those requests whose originals are among `pixels`, which begin at the place `start`."""
        first, stop = (bisect.bisect_left(self.places, place) for place in (start, start + len(pixels)))
        last = self.plan.last
        count = len(self.places)
        if self._widens:
            count = max(_BYTES_BEFORE_WIDENING // int(last.sizes.prod(axis=1).max() * last.channels), 1)
        for low in range(first, stop, count):
            part = slice(low, min(low + count, stop))
            own = Pixels(pixels.table[np.subtract(self.places[part], start)], BYTES, 3, pixels)
            if self._widens:
                self._render_and_widen(part, own)
            elif len(own) == len(self.places):
                render(self.plan, own, self._target)
            else:
                render(self.plan[part], own, self._target[part])

    def _render_and_widen(self, part: slice, pixels: Pixels) -> None:
        plan, target = self.plan[part], self._target[part]
        areas = plan.last.sizes.prod(axis=1)
        lengths = (areas * plan.last.channels + 63) & -64
        memory = scratch("levels", int(lengths.sum()))
        starts = lengths.cumsum() - lengths + memory.ctypes.data
        render(plan, pixels, Target(starts, "uint8", target.interleaved))
        tables = np.stack([request.levels.bits for request in self._requests[part] if request.levels])
        widen(starts, target.addresses, areas, tables, target.interleaved)


def _fulfil_with_pillow(request: Request) -> None:
    values: Array = np.atleast_3d(np.asarray(replayed(request.record))).transpose(2, 0, 1)
    if request.levels is not None and not request.levels.is_unchanged:
        values = np.stack(
            [table.take(plane) for table, plane in zip(request.levels.bits, values, strict=True)]
        )
    values = np.ascontiguousarray(values.transpose(1, 2, 0) if request.interleaved else values)
    ctypes.memmove(request.address, values.ctypes.data, values.nbytes)
