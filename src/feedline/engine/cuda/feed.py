"""One column of images on its way from rows to orders for the GPU."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.codecs.geometry import whole_windows
from feedline.codecs.pixels import FIELDS, HEIGHT, Pixels
from feedline.columns.cached import CachedImages
from feedline.columns.column import OpenImages
from feedline.columns.encoded import EncodedImages, OpenFiles
from feedline.engine.feed import Feed, Rendering, Samples, needed_windows
from feedline.frameworks.devices import Device
from feedline.render.cpu.renderer import render
from feedline.render.cuda.launch import Launch
from feedline.render.cuda.passes import divided
from feedline.render.cuda.store import DeviceCache
from feedline.transforms.folding import OpenStage
from feedline.transforms.planner import BYTES, FLOATS, Call
from feedline.transforms.plans import Plan, Stage


class GpuFeed:
    """What the GPU path adds to a Feed: it opens images as a column does, knowing which the GPU holds."""

    def __init__(self, feed: Feed, device: Device, cache: DeviceCache, decodes: bool) -> None:
        self.feed, self.device = feed, device
        self.on_cpu = next(filter(None, map(_last_on_cpu, feed.rehearsals)), None)
        """The last transform that needs its pixels on the host."""
        self.decodes = decodes and not self.on_cpu and isinstance(feed.source.column, EncodedImages)
        # The host's cache would take the decoding away from the GPU.
        self.column, self.settled = (feed.source.column, 0) if self.decodes else (feed.column, feed.settled)
        self._uncached = self.column.column if isinstance(self.column, CachedImages) else self.column
        self._kind = BYTES if self.column.dtype == BYTES else FLOATS, (*self.column.shape, 1)[2]
        self.store = (DeviceCache(0) if self.on_cpu else cache).store(self._uncached, device)

    def missing(self, rows: Array) -> Array:
        """Those of a data set's rows that the host has yet to provide."""
        return rows[~self.store.holds(self.feed.source.locate(rows))]

    def open_images(self, rows: Array) -> OpenImages:
        if self.on_cpu:
            return self.column.open_images(rows)
        missing = np.flatnonzero(~self.store.holds(rows))
        held = Pixels(self.store.table(rows), *self._kind, self.store)
        fresh, origins, keeps = rows[missing], np.arange(len(missing)), self.store.has_room
        if keeps and len(missing):
            fresh, origins = np.unique(fresh, return_inverse=True)
        column = self._uncached if keeps else self.column
        rest = column.open_images(fresh) if len(fresh) else None
        sizes = held.table[:, HEIGHT:].copy()
        opened = _PartlyResident(sizes, *self._kind, self, rows, held, missing, origins, fresh, keeps, rest)
        if rest is not None:
            sizes[missing] = rest.sizes[origins]
            opened.gather_errors(rest, np.arange(len(fresh)))
        return opened

    def explain(self) -> str:
        if self.on_cpu:
            return f"{self.feed.name}: on the CPU up to and including {self.on_cpu}, and then on the GPU"
        kept = f"{self.store.nbytes / 1e6:,.1f} MB kept there"
        if not self.store.has_room:
            kept = f"{kept}, the rest streamed" if self.store.nbytes else "streamed"
        decoded = "JPEGs decoded and " if self.decodes else ""
        return f"{self.feed.name}: {decoded}rendered on the GPU ({kept})"


@dataclass
class _PartlyResident(OpenImages):
    feed: GpuFeed
    rows: Array
    held: Pixels
    missing: Array
    """The places of the images that the GPU lacks."""
    origins: Array
    """The place of each of those among `fresh`."""
    fresh: Array
    """The rows of `rest`."""
    keeps: bool
    """Whether the fresh images are to be sent whole, and kept."""
    rest: OpenImages | None

    def pixels(self, windows: Array) -> Iterator[Pixels]:
        """On the host after all, for a client whose own transforms need them there."""
        opened = self.feed.column.open_images(self.rows)
        for chunk in opened.pixels(windows):
            self.errors.update(opened.errors)
            yield chunk

    def gather_errors(self, opened: OpenImages, among_fresh: Array) -> None:
        for place, error in opened.errors.items():
            self.errors.update(
                dict.fromkeys(self.missing[self.origins == among_fresh[place]].tolist(), error)
            )

    def order(self, windows: Callable[[], Array], check: Callable[[], None]) -> Launch:
        """With the fresh images: in pinned memory, or as JPEG data."""
        order, rest = Launch(self.feed.device, self.held, self.missing, self.origins), self.rest
        if rest is None:
            order.use(self.feed.store, None)
            return order
        parts = whole_windows(rest.sizes) if self.keeps else _clipped(windows()[self.missing], rest.sizes)
        places = np.arange(len(parts))
        if self.feed.decodes and isinstance(rest, OpenFiles):
            places = order.decode(rest, parts)
            if 0 < len(places) < len(parts):
                rest = self.feed.column.open_images(self.fresh[places])
        if len(places):
            crop, start = _crop(rest, parts[places]), 0
            target = order.stage(crop, places, parts[places, :2])
            for chunk in rest.pixels(parts[places]):
                check()
                part = slice(start, start := start + len(chunk))
                render(Plan((crop[part],)), chunk, target[part])
            self.gather_errors(rest, places)
        sound = np.delete(np.arange(len(parts)), places[list(rest.errors)] if len(places) else [])
        order.use(self.feed.store, (sound, self.fresh[sound]) if self.keeps else None)
        return order


class GpuRendering(Rendering):
    """Ends with orders, where a Rendering ends with pixels."""

    def __init__(self, gpu: GpuFeed, feed: Feed, samples: Samples, rows: Array) -> None:
        self._gpu = gpu
        super().__init__(feed, samples, rows)

    def _open(self) -> tuple[OpenImages, int]:
        return self._gpu.open_images(self._rows), self._gpu.settled

    def _deliver(self, plans: list[Plan], outputs: list[Any]) -> None:
        samples, images = self._samples, self._images
        for output, plan in zip(outputs, plans, strict=True):
            output.claim(samples.batch_of, plan.last.sizes, plan.last.channels, self._readable())
        heads, tails = zip(*map(divided, plans), strict=True)
        samples.clock.lap("plan")
        if isinstance(images, _PartlyResident) and not any(heads):
            orders = [(images.order(lambda: needed_windows(plans), samples.check), tails, outputs)]
            samples.errors |= images.errors
            samples.clock.lap("decode")
        else:
            each = zip(self._begun_on_cpu(heads, tails), tails, outputs, strict=True)
            orders = [(order, (tail,), [output]) for order, tail, output in each]
        for order, own_plans, own_outputs in orders:
            order.seal(own_plans, self._feed.dtype, outputs[0].interleaved)
            for output, places in zip(own_outputs, order.places, strict=True):
                output.expect(order, samples.batch_of, samples.places, places)
        samples.clock.lap("render")

    def _begun_on_cpu(self, heads: tuple[Plan | None, ...], tails: tuple[Plan, ...]) -> list[Launch]:
        """An order for each view, of what the CPU makes of its head; or, without one, of its crop."""
        everyone, orders, work = np.arange(len(self._rows)), [], []
        for head, tail in zip(heads, tails, strict=True):
            corners: Any = 0
            if head is None:
                windows = _clipped(tail.first.needed(), self._images.sizes)
                head, corners = Plan((_crop(self._images, windows),)), windows[:, :2]
            nothing = Pixels(
                np.zeros((len(everyone), FIELDS), np.int64), head.last.dtype, head.last.channels, None
            )
            orders.append(Launch(self._gpu.device, nothing, everyone, everyone))
            work.append((head, orders[-1].stage(head.last, everyone, corners)))
        for part, pixels in self._decoded([head for head, _ in work]):
            for head, target in work:
                render(head[part], pixels, target[part])
        return orders


def _last_on_cpu(rehearsal: list[Plan | Call]) -> str | None:
    if rehearsal and isinstance(rehearsal[-1], Plan) and (head := divided(rehearsal[-1])[0]):
        return " + ".join(head.passes[-1].names)
    return "Lambda" if any(isinstance(piece, Call) for piece in rehearsal) else None


def _clipped(windows: Array, sizes: Array) -> Array:
    """A window may be empty, where a crop shows only padding, or have been planned for an unreadable image."""
    corners = np.clip(windows[:, :2], 0, sizes - 1)
    return np.hstack([corners, np.clip(windows[:, 2:], 1, sizes - corners)])


def _crop(images: OpenImages, windows: Array) -> Stage:
    stage = OpenStage(*images.sizes.T)
    stage.crop(*windows.T)
    return stage.close(windows[:, 2:], images.channels, images.dtype)
