"""Images: the field that draws the chain's parameters and plans it."""

import contextlib
from collections.abc import Iterator

import numpy as np

from feedline.aliases import Array
from feedline.codecs.geometry import view_of
from feedline.columns.coerce import check_image_shape
from feedline.columns.column import Column, DecodedImages, OpenImages, Source
from feedline.columns.dense import DenseColumn
from feedline.columns.frames import Shown
from feedline.errors import DataError
from feedline.fields.caching import Transforms
from feedline.fields.calls import call_on_images
from feedline.fields.field import Samples, Settings
from feedline.fields.objects import boxes_among, placed
from feedline.fields.pictures import DryRun, PictureField, image_form, shapes_of, typical_shapes
from feedline.order import streams
from feedline.transforms.planner import BYTES, FLOATS, Call, PendingCall, Planner, Shapes, SizeError
from feedline.transforms.plans import Plan
from feedline.transforms.ranges import check_ranges


class ImageField(PictureField):
    """The leading image leaves its planners for the fields that follow it. Any other has draws of its own."""

    def __init__(self, name: str, source: Source, settings: Settings) -> None:
        super().__init__(name, source, settings)
        column, chain = source.column, settings.chain
        check_image_shape(name, column)
        if column.dtype.kind not in "iuf" or (column.dtype.kind != "f" and column.dtype.itemsize == 8):
            # No camera makes these. They are levels 0..255 from a list or a table, and would go unscaled.
            raise TypeError(
                f"images must be uint8, floats or integers of up to 32 bits, but these are {column.dtype}: convert "
                "them with .astype(np.uint8) if they hold levels 0..255, and otherwise with .astype(np.float32)"
            )
        self._leads = name == settings.leader
        self._is_followed = self._leads and settings.has_followers
        self._boxes = next(iter(boxes_among(settings.sources)), None) if self._leads else None
        self._planned_dtype = BYTES if settings.dtype == "uint8" else FLOATS
        self._views = range(chain.views or 1)
        self.dry_runs = [self._dry_run(chain.per_image, view) for view in self._views]
        self.form = image_form(self, settings)
        self.is_quick = column.resident

        # Followers need every move from the source on, and clients' own transforms come first.
        shared_start = () if self._is_followed or settings.chains_differ else chain.per_image
        stored, self._cached_start = settings.cache.with_prefix(column, shared_start)
        self.stored = Source(stored, source.rows)

    @property
    def cached(self) -> str:
        names = ", ".join(type(transform).__name__ for transform in self._cached_start)
        return f"the result of {names}" if names else super().cached

    def plans(self, samples: Samples, images: OpenImages) -> Iterator[tuple[OpenImages, dict[int, Plan]]]:
        if self._leads:
            samples.shown = Shown(images.sizes, images.orientations, {})
        if not samples.chain.calls_python:
            yield images, {view: self._plan(samples, images, view)[1] for view in self._views}
            return
        for view in self._views:
            # Users' code uses up the decoded images, so each later view opens its own.
            if view:
                column, rows = samples.locate(self.stored)
                images = column.open_images(rows)
            result, plan = self._plan(samples, images, view)
            yield result, {view: plan}

    def _plan(self, samples: Samples, images: OpenImages, view: int) -> tuple[OpenImages, Plan]:
        """The chain up to its last Lambda is carried out. Returns the images then, and the plan of the rest."""
        keys = samples.keys if self._leads else samples.keys ^ streams.stream("image", self.name)
        transforms, shapes = samples.chain.per_image[len(self._cached_start) :], shapes_of(images)
        boxes = placed(samples, self._boxes, self.settings.sources[self._boxes]) if self._boxes else None
        returned: list[Shapes] = []
        while True:
            planner = Planner(keys, shapes, returned, view, boxes)
            call = _next_call(planner, transforms)
            if returned and isinstance(images, DecodedImages):
                check_ranges(planner, [view_of(images.decoded, 0)])
            if call is None:
                break
            images = call_on_images(
                call, images, samples, lambda i: self.describe(samples, i), self._is_followed
            )
            returned.append(shapes_of(images))
        if self._leads:
            samples.planners.append(planner)
        return images, planner.finish(self._planned_dtype)

    def _dry_run(self, transforms: Transforms, view: int) -> DryRun:
        """Plan a typical image, so that a mistake in the chain is raised at once and sizes are known."""
        column, calls = self.source.column, list[Call]()
        boxes = (np.empty((0, 4)), np.zeros(1, np.int64)) if self._boxes else None
        try:
            while True:
                # A Lambda is assumed to change nothing.
                returned = [
                    Shapes(each.plan.last.sizes, each.plan.last.channels, each.plan.last.dtype)
                    for each in calls
                ]
                planner = Planner(np.zeros(1, np.uint64), typical_shapes(column), returned, view, boxes)
                call = _next_call(planner, transforms)
                if not calls:
                    check_ranges(planner, _some_images(column))
                if call is None:
                    break
                calls.append(call)
            plan = planner.finish(self._planned_dtype)
        except ValueError as error:
            # What a Lambda returns, and the sizes of the other files, are not known yet.
            if calls or (isinstance(error, SizeError) and not isinstance(column, DenseColumn)):
                return [*calls]
            raise ValueError(str(error)) from None
        if self._leads:
            self.settings.dry_planners.append(planner)
        return [*calls, plan]


def _next_call(planner: Planner, transforms: Transforms) -> Call | None:
    """Plan as far as the first Lambda that has yet to be called, if there is one."""
    try:
        planner.apply(transforms)
    except PendingCall as stop:
        return stop.call
    return None


def _some_images(column: Column) -> Iterator[Array]:
    for row in np.unique(np.linspace(0, len(column) - 1, min(len(column), 8)).astype(np.int64)).tolist():
        with contextlib.suppress(DataError):  # The row fails when it is loaded.
            yield column.item(row)
