"""Opening a field's images for the GPU, which may hold some of them already."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from feedline.aliases import Array
from feedline.codecs.geometry import whole_windows
from feedline.codecs.pixels import HEIGHT, Pixels
from feedline.columns.cached import CachedImages
from feedline.columns.column import Column, OpenImages
from feedline.columns.encoded import EncodedImages, OpenFiles
from feedline.fields.pictures import DryRun, PictureField
from feedline.frameworks.devices import Device
from feedline.render.cpu.renderer import render
from feedline.render.cuda.launch import Launch
from feedline.render.cuda.passes import divided
from feedline.render.cuda.store import DeviceCache, DeviceStore
from feedline.transforms.folding import OpenStage
from feedline.transforms.planner import Call
from feedline.transforms.plans import Plan, Stage


class ResidentImages:
    """What the GPU keeps of one field."""

    def __init__(self, field: PictureField, device: Device, cache: DeviceCache, decodes: bool) -> None:
        self.name, self.device, self._stored = field.name, device, field.stored
        column = field.stored.column
        self.on_cpu = next(filter(None, map(_last_on_cpu, field.dry_runs)), None)
        """The last transform that needs its pixels on the host."""
        self.decodes = decodes and not self.on_cpu and isinstance(column, EncodedImages)
        keeps = not (self.on_cpu or column.editable or column.calls_python)
        self.store = (cache if keeps else DeviceCache(0)).store(_uncached(column), device)

    def missing(self, rows: Array) -> Array:
        """Those of a data set's rows that the host has yet to provide."""
        return rows[~self.store.holds(self._stored.locate(rows))] if self.store.nbytes else rows

    def open_images(self, column: Column, rows: Array) -> "PartlyResident":
        # What `compute` has made is another column each time, of which nothing is kept.
        store = self.store if column is self._stored.column else DeviceCache(0).store(column, self.device)
        missing = np.flatnonzero(~store.holds(rows))
        fresh, origins, keeps = rows[missing], np.arange(len(missing)), store.has_room
        if keeps and len(missing):
            fresh, origins = np.unique(fresh, return_inverse=True)
        rest = (_uncached(column) if keeps else column).open_images(fresh) if len(fresh) else None
        table = store.table(rows)
        sizes, kind = table[:, HEIGHT:].copy(), store.kind if rest is None else (rest.dtype, rest.channels)
        store.kind = kind
        held = Pixels(table, *kind, store)
        opened = PartlyResident(
            sizes, *kind, self, store, column, rows, held, missing, origins, fresh, keeps, rest
        )
        if rest is not None:
            sizes[missing] = rest.sizes[origins]
            opened.gather_errors(rest, np.arange(len(fresh)))
            if rest.orientations is not None:
                store.orientations[fresh] = rest.orientations
        opened.orientations = store.orientations[rows]
        return opened

    def explain(self) -> str:
        if self.on_cpu:
            return f"{self.name}: on the CPU up to and including {self.on_cpu}, and then on the GPU"
        kept = f"{self.store.nbytes / 1e6:,.1f} MB kept there"
        if not self.store.has_room:
            kept = f"{kept}, the rest streamed" if self.store.nbytes else "streamed"
        decoded = "JPEGs decoded and " if self.decodes else ""
        return f"{self.name}: {decoded}rendered on the GPU ({kept})"


@dataclass
class PartlyResident(OpenImages):
    resident: ResidentImages
    store: DeviceStore
    column: Column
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
    """None once it has been used."""

    def pixels(self, windows: Array) -> Iterator[Pixels]:
        """On the host, for transforms that only the CPU has."""
        is_all = self.rest is not None and np.array_equal(self.fresh, self.rows)
        opened, self.rest = self.rest if is_all else self.column.open_images(self.rows), None
        assert opened is not None
        yield from opened.pixels(windows)
        self.errors.update(opened.errors)

    def gather_errors(self, opened: OpenImages, among_fresh: Array) -> None:
        for place, error in opened.errors.items():
            self.errors.update(
                dict.fromkeys(self.missing[self.origins == among_fresh[place]].tolist(), error)
            )

    def launch(self, windows: Callable[[], Array], check: Callable[[], None]) -> Launch:
        """With the fresh images: in pinned memory, or as JPEG data."""
        launch = Launch(self.resident.device, self.held, self.missing, self.origins)
        rest, self.rest = self.rest, None
        if rest is None:
            launch.use(self.store, None)
            return launch
        parts = whole_windows(rest.sizes) if self.keeps else clipped(windows()[self.missing], rest.sizes)
        places = np.arange(len(parts))
        if self.resident.decodes and isinstance(rest, OpenFiles):
            places = launch.decode(rest, parts)
            if 0 < len(places) < len(parts):
                rest = self.column.open_images(self.fresh[places])
        if len(places):
            crop, start = crop_of(rest, parts[places]), 0
            target = launch.stage(crop, places, parts[places, :2])
            for chunk in rest.pixels(parts[places]):
                check()
                part = slice(start, start := start + len(chunk))
                render(Plan((crop[part],)), chunk, target[part])
            self.gather_errors(rest, places)
        launch.use(self.store, self.fresh if self.keeps else None)
        return launch


def clipped(windows: Array, sizes: Array) -> Array:
    """A window may be empty, where a crop shows only padding."""
    corners = np.clip(windows[:, :2], 0, sizes - 1)
    return np.hstack([corners, np.clip(windows[:, 2:], 1, sizes - corners)])


def crop_of(images: OpenImages, windows: Array) -> Stage:
    stage = OpenStage(*images.sizes.T)
    stage.crop(*windows.T)
    return stage.close(windows[:, 2:], images.channels, images.dtype)


def _uncached(column: Column) -> Column:
    return column.column if isinstance(column, CachedImages) else column


def _last_on_cpu(dry_run: DryRun) -> str | None:
    if dry_run and isinstance(dry_run[-1], Plan) and (head := divided(dry_run[-1])[0]):
        return " + ".join(head.passes[-1].names)
    return "Lambda" if any(isinstance(piece, Call) for piece in dry_run) else None
