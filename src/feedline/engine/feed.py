"""One column of images or masks on its way from rows to rendered output: open, plan, decode, render."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import ADDRESS, Pixels
from feedline.columns.coerce import check_image_shape
from feedline.columns.column import Column, DecodedImages, OpenImages, Source
from feedline.columns.dense import DenseColumn
from feedline.engine.caching import PixelCache, Transforms
from feedline.engine.calls import call_on_images
from feedline.engine.clock import Clock
from feedline.engine.outputs import ImageOutput, Shape, UnequalSizes
from feedline.errors import DataError
from feedline.render.cpu.renderer import render, render_arrays
from feedline.transforms.chain import Chain
from feedline.transforms.following import plan_for
from feedline.transforms.planner import BYTES, FLOATS, Call, PendingCall, Planner, Shapes, SizeError
from feedline.transforms.plans import Plan


@dataclass
class Samples:
    """A run of a job's samples that share a chain."""

    rows: Array
    keys: Array
    batch_of: Array
    places: Array
    chain: Chain
    clock: Clock
    check: Callable[[], None]
    """Raises once the job is no longer wanted."""
    errors: dict[int, DataError] = field(default_factory=dict)
    sizes: Array | None = None
    """Of the source images, which their masks must match."""


class Feed:
    def __init__(
        self, name: str, source: Source, chain: Chain, dtype: str, is_mask: bool, leader: "Feed | None" = None
    ) -> None:
        self.leader, self.followed = leader or self, False
        self.leader.followed = is_mask
        column = source.column
        check_image_shape(name, column)
        if not is_mask and column.dtype != BYTES and column.dtype.kind != "f":
            raise TypeError(
                f"images must be uint8 or floats, but these are {column.dtype}: convert them with "
                ".astype(np.uint8) if they hold levels 0..255, and otherwise with .astype(np.float32)"
            )
        self.name, self.source, self.is_mask = name, source, is_mask
        self._source_dtype = BYTES if column.dtype == BYTES else FLOATS
        self.dtype = self._source_dtype.name if is_mask else dtype
        self._planned_dtype = BYTES if self.dtype == "uint8" else FLOATS
        self.views = range(chain.views or 1)
        self.rehearsals = [self._rehearse(chain, view) for view in self.views]
        """For each view, the plans of a typical image, with the calls of users' code between them."""
        self.usual_shapes = [self._shape_after(rehearsal) for rehearsal in self.rehearsals]
        self.column = column
        """Where the pixels are read from: the source's column, or a cache in front of it."""
        self.settled = 0
        """How many of the chain's first transforms `column` has applied already."""

    def use(self, cache: PixelCache, fixed_start: Transforms) -> None:
        """Read through `cache`. Every sample's chain must begin with `fixed_start`."""
        if self.is_mask:
            self.column = cache.whole(self.source.column)
            return
        self.column, rest = cache.settled(self.source.column, fixed_start)
        self.settled = len(fixed_start) - len(rest)

    def render(self, samples: Samples, outputs: Sequence[Any], rendering: "Callable[..., Rendering]") -> None:
        rows = self.source.locate(samples.rows)
        try:
            # Users' code uses up the decoded images as it is planned, so each view then opens its own.
            for views in [[view] for view in self.views] if samples.chain.calls_python else [self.views]:
                rendering(self, samples, rows).run({view: outputs[view] for view in views})
        except (SizeError, UnequalSizes) as error:
            raise DataError(f"{self.source.column.describe(int(rows[error.sample]))}: {error}") from None

    def plan(
        self, transforms: Transforms, view: int, keys: Array, shapes: Shapes, run: Callable[[Call], Shapes]
    ) -> tuple[Plan, Planner]:
        if self.is_mask:
            planner = self.leader.planned(transforms, view, keys, self.leader.like(shapes), _unchanged)
            return plan_for(planner, shapes, "mask", self._planned_dtype), planner
        planner = self.planned(transforms, view, keys, shapes, run)
        return planner.finish(self._planned_dtype), planner

    def like(self, shapes: Shapes) -> Shapes:
        return Shapes(shapes.sizes, (*self.source.column.shape, 1)[2], self._source_dtype)

    def planned(
        self, transforms: Transforms, view: int, keys: Array, shapes: Shapes, run: Callable[[Call], Shapes]
    ) -> Planner:
        returned: list[Shapes] = []
        while True:
            planner = Planner(keys, shapes, returned, view)
            try:
                planner.apply(transforms)
            except PendingCall as pending:
                call = pending.call
            else:
                return planner
            returned.append(run(call))

    def _rehearse(self, chain: Chain, view: int) -> list[Plan | Call]:
        """Plan a typical image, so that a mistake in the chain is raised at once and sizes are known."""
        column, steps = self.source.column, list[Plan | Call]()
        shapes = Shapes(np.array([column.shape[:2]]), (*column.shape, 1)[2], self._source_dtype)

        def assume_unchanged(call: Call) -> Shapes:
            steps.append(call)
            return Shapes(call.plan.last.sizes, call.plan.last.channels, call.plan.last.dtype)

        try:
            plan, planner = self.plan(chain.per_image, view, np.zeros(1, np.uint64), shapes, assume_unchanged)
        except ValueError as error:
            # What a Lambda returns, and the sizes of the other files, are not known yet.
            if steps or (isinstance(error, SizeError) and not isinstance(column, DenseColumn)):
                return steps
            raise ValueError(str(error)) from None
        if planner.needs_unit_range and not steps:
            _check_unit_range(column, planner.needs_unit_range)
        return [*steps, plan]

    def _shape_after(self, rehearsal: list[Plan | Call]) -> Shape:
        if rehearsal and isinstance(rehearsal[-1], Plan):
            return (rehearsal[-1].last.channels, *rehearsal[-1].last.sizes[0].tolist())
        height, width, channels = (*self.source.column.shape, 1)[:3]
        return channels, height, width


def _unchanged(call: Call) -> Shapes:
    return Shapes(call.plan.last.sizes, call.plan.last.channels, call.plan.last.dtype)


class _NothingReadableError(Exception):
    pass


class Rendering:
    """One run of samples through a Feed."""

    def __init__(self, feed: Feed, samples: Samples, rows: Array) -> None:
        self._feed, self._samples, self._rows = feed, samples, rows
        self._images, self._settled = self._open()
        samples.clock.lap("read")
        self._match_sizes()

    def run(self, outputs: dict[int, Any]) -> None:
        samples = self._samples
        try:
            shapes, transforms = self._shapes(), samples.chain.per_image[self._settled :]
            plans = [
                self._feed.plan(transforms, view, samples.keys, shapes, self._call)[0] for view in outputs
            ]
        except _NothingReadableError:
            return
        self._deliver(plans, list(outputs.values()))

    def _open(self) -> tuple[OpenImages, int]:
        """The images, and how many of the chain's first transforms they have been through."""
        return self._feed.column.open_images(self._rows), self._feed.settled

    def _deliver(self, plans: list[Plan], outputs: list[ImageOutput]) -> None:
        samples = self._samples
        targets = [
            output.claim(
                samples.batch_of, samples.places, plan.last.sizes, plan.last.channels, self._readable()
            )
            for output, plan in zip(outputs, plans, strict=True)
        ]
        for part, pixels in self._decoded(plans):
            for plan, target in zip(plans, targets, strict=True):
                render(plan[part], pixels, target[part])

    def _decoded(self, plans: list[Plan]) -> Iterator[tuple[slice, Pixels]]:
        images, samples, start = self._images, self._samples, 0
        chunks = (
            [images.decoded] if isinstance(images, DecodedImages) else images.pixels(needed_windows(plans))
        )
        samples.clock.lap("plan")
        for pixels in chunks:
            samples.clock.lap("decode")
            samples.check()
            part = slice(start, start := start + len(pixels))
            if samples.errors:
                # A row may have failed in another column, and then has no place in the output.
                pixels.table[
                    [i - part.start for i in samples.errors if part.start <= i < part.stop], ADDRESS
                ] = 0
            yield part, pixels
            samples.clock.lap("render")
        samples.errors |= images.errors

    def _call(self, call: Call) -> Shapes:
        samples, column = self._samples, self._feed.source.column
        rendered = [
            image
            for part, pixels in self._decoded([call.plan])
            for image in render_arrays(call.plan[part], pixels)
        ]
        self._readable()
        images = [None if sample in samples.errors else image for sample, image in enumerate(rendered)]
        results = call_on_images(
            call, images, lambda i: column.describe(int(self._rows[i])), samples.check, self._feed.followed
        )
        self._images = DecodedImages.of(results)
        samples.clock.lap("python")
        return self._shapes()

    def _readable(self) -> Array | None:
        """Which samples are still to be rendered; None if all."""
        errors = self._samples.errors
        errors |= self._images.errors
        if not errors:
            return None
        readable = np.ones(len(self._rows), bool)
        readable[list(errors)] = False
        if not readable.any():
            raise _NothingReadableError
        return readable

    def _shapes(self) -> Shapes:
        images, readable = self._images, self._readable()
        sizes = images.sizes
        if readable is not None:
            # An unreadable image borrows a size, so that no transform objects to it.
            sizes = np.where(readable[:, None], sizes, sizes[readable.argmax()])
        return Shapes(sizes, images.channels, images.dtype)

    def _match_sizes(self) -> None:
        samples, sizes = self._samples, self._images.sizes
        if not self._feed.is_mask:
            samples.sizes = sizes
        elif samples.sizes is not None:
            for i in np.flatnonzero((sizes != samples.sizes).any(axis=1)).tolist():
                if i not in samples.errors and i not in self._images.errors:
                    raise SizeError(
                        i,
                        f"{self._feed.name} is {sizes[i].tolist()}, but its image is {samples.sizes[i].tolist()}",
                    )


def needed_windows(plans: list[Plan]) -> Array:
    """The smallest windows that cover what every plan reads."""
    windows = [plan.first.needed() for plan in plans]
    if len(windows) == 1:
        return windows[0]
    corners = np.min([window[:, :2] for window in windows], axis=0)
    return np.hstack(
        [corners, np.max([window[:, :2] + window[:, 2:] for window in windows], axis=0) - corners]
    )


def _check_unit_range(column: Column, transform: Any) -> None:
    sample = np.unique(np.linspace(0, len(column) - 1, min(len(column), 8)).astype(np.int64))
    for image in map(column.item, sample.tolist()):
        if image.min() < -0.5 or image.max() > 1.5:
            raise ValueError(
                f"{transform} clamps float images to 0..1, but these range over {image.min():g}..{image.max():g}. "
                "Scale them to 0..1 first, or convert them to uint8"
            )
