"""Records as a kind of field. A row is an original, which is decoded once and only as far as its views need."""

import bisect
import itertools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import Pixels
from feedline.columns.column import Column, DecodedImages, OpenImages
from feedline.columns.encoded import EncodedImages
from feedline.errors import DataError, RowErrors
from feedline.fields.field import Field, Samples, Views
from feedline.fields.kinds import FIELDS
from feedline.fields.layout import Layout
from feedline.io.blobs import InMemory
from feedline.native.scratch import scratch
from feedline.render.cpu.renderer import render
from feedline.render.targets import Target
from feedline.torch.recording.levels import Levels
from feedline.torch.recording.planning import outline, planner_for
from feedline.torch.recording.records import Record
from feedline.torch.recording.widening import widen
from feedline.transforms.planner import BYTES, FLOATS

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

    @property
    def nbytes(self) -> int:
        width, height = self.record.size
        return width * height * len(self.record.mode) * (self.levels.dtype.itemsize if self.levels else 1)


class Requested(Column):
    """Each row is the requests for one original. Rows come and go, and no number is used twice."""

    kind, shape, dtype = "recorded", (), np.dtype(object)

    def __init__(self) -> None:
        self._waiting: dict[int, list[Request]] = {}
        self._numbers = itertools.count()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, rows: list[list[Request]]) -> list[int]:
        """Returns their numbers."""
        numbers = list(itertools.islice(self._numbers, len(rows)))
        self._waiting.update(zip(numbers, rows, strict=True))
        return numbers

    def remove(self, numbers: list[int]) -> None:
        for number in numbers:
            del self._waiting[number]

    def take(self, rows: Array) -> Array:
        return np.fromiter(map(self._waiting.__getitem__, rows.tolist()), object)


class RecordedField(Field):
    """It renders into the memory that the requests name. The rows of a batch are all files, or all arrays."""

    def run(self, samples: Samples, reserved: None) -> None:
        rows = self.source.take(samples.rows).tolist()
        samples.spend(sum(request.nbytes for requests in rows for request in requests))
        if errors := render_rows(rows):
            raise RowErrors(errors)

    def collate(self, parts: list[Any], layout: Layout, reserved: None) -> Views:
        return [[np.empty(0)] * len(layout)]


FIELDS[Requested.kind] = RecordedField


def render_rows(rows: list[list[Request]]) -> dict[int, DataError]:
    """Returns the errors of the files that cannot be decoded, by place."""
    groups, images, start = _grouped(rows), _opened(rows), 0
    for pixels in images.pixels(_windows(groups, len(rows))):
        for group in groups:
            group.render(pixels, start)
        start += len(pixels)
    return images.errors


def _opened(rows: list[list[Request]]) -> OpenImages:
    """With three channels."""
    originals = [requests[0].record.original for requests in rows]
    if originals[0].array is not None:
        return DecodedImages.of(Pixels.of_images([original.array for original in originals], BYTES, 3))
    files = EncodedImages(InMemory([original.file for original in originals]), mode="pillow")
    return files.open_images(np.arange(len(rows)))


def _grouped(rows: list[list[Request]]) -> "list[_Group]":
    members: dict[Hashable, list[tuple[int, Request]]] = {}
    for place, requests in enumerate(rows):
        for request in requests:
            key = outline(request.record), _output_kind(request.levels), request.interleaved
            members.setdefault(key, []).append((place, request))
    return [_Group(*zip(*each, strict=True)) for each in members.values()]


def _output_kind(levels: Levels | None) -> Hashable:
    if levels is None or levels.is_unchanged:
        return None
    return levels.scaling or levels.bits.dtype


def _windows(groups: "list[_Group]", count: int) -> Array:
    """For each original, the smallest that covers what its views read."""
    if len(groups) == 1 and len(groups[0].places) == count:
        return groups[0].plan.first.needed()
    corners = np.full((count, 2), np.iinfo(np.int64).max)
    ends = np.zeros_like(corners)
    for group in groups:
        needed = group.plan.first.needed()
        np.minimum.at(corners, group.places, needed[:, :2])
        np.maximum.at(ends, group.places, needed[:, :2] + needed[:, 2:])
    return np.hstack([corners, ends - corners])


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
