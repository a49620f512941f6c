"""Images: the field that draws the chain's parameters and plans it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.coerce import check_image_shape
from feedline.columns.column import Column, OpenImages, Source
from feedline.columns.dense import DenseColumn
from feedline.fields.caching import Transforms
from feedline.fields.calls import call_on_images
from feedline.fields.field import Samples, Settings
from feedline.fields.pictures import DryRun, PictureField, image_form, shapes_of, typical_shapes
from feedline.order import streams
from feedline.transforms.planner import BYTES, FLOATS, Call, PendingCall, Planner, Shapes, SizeError
from feedline.transforms.plans import Plan


class ImageField(PictureField):
    """The leading image leaves its planners for the fields that follow it. Any other has draws of its own."""

    def __init__(self, name: str, source: Source, settings: Settings) -> None:
        super().__init__(name, source, settings)
        column, chain = source.column, settings.chain
        check_image_shape(name, column)
        if column.dtype != BYTES and column.dtype.kind != "f":
            raise TypeError(
                f"images must be uint8 or floats, but these are {column.dtype}: convert them with "
                ".astype(np.uint8) if they hold levels 0..255, and otherwise with .astype(np.float32)"
            )
        self._leads = name == settings.leader
        self._is_followed = self._leads and settings.has_followers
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
            samples.orientations = images.orientations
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

        def call(pending: Call) -> Shapes:
            nonlocal images
            images = call_on_images(
                pending, images, samples, lambda i: self.describe(samples, i), self._is_followed
            )
            return shapes_of(images)

        keys = samples.keys if self._leads else samples.keys ^ streams.stream("image", self.name)
        transforms = samples.chain.per_image[len(self._cached_start) :]
        planner = _planned(transforms, keys, shapes_of(images), view, call)
        if self._leads:
            samples.planners.append(planner)
        return images, planner.finish(self._planned_dtype)

    def _dry_run(self, transforms: Transforms, view: int) -> DryRun:
        """Plan a typical image, so that a mistake in the chain is raised at once and sizes are known."""
        column, calls = self.source.column, list[Plan | Call]()

        def assume_unchanged(call: Call) -> Shapes:
            calls.append(call)
            return Shapes(call.plan.last.sizes, call.plan.last.channels, call.plan.last.dtype)

        try:
            planner = _planned(
                transforms, np.zeros(1, np.uint64), typical_shapes(column), view, assume_unchanged
            )
            plan = planner.finish(self._planned_dtype)
        except ValueError as error:
            # What a Lambda returns, and the sizes of the other files, are not known yet.
            if calls or (isinstance(error, SizeError) and not isinstance(column, DenseColumn)):
                return calls
            raise ValueError(str(error)) from None
        if planner.needs_unit_range and not calls:
            _check_unit_range(column, planner.needs_unit_range)
        if self._leads:
            self.settings.dry_planners.append(planner)
        return [*calls, plan]


def _planned(
    transforms: Transforms, keys: Array, shapes: Shapes, view: int, call: Callable[[Call], Shapes]
) -> Planner:
    """Planning stops at each Lambda, and begins again with what `call` says of its result."""
    returned: list[Shapes] = []
    while True:
        planner = Planner(keys, shapes, returned, view)
        try:
            planner.apply(transforms)
            return planner
        except PendingCall as stop:
            pending = stop.call
        returned.append(call(pending))


def _check_unit_range(column: Column, transform: Any) -> None:
    sample = np.unique(np.linspace(0, len(column) - 1, min(len(column), 8)).astype(np.int64))
    for image in map(column.item, sample.tolist()):
        if image.min() < -0.5 or image.max() > 1.5:
            raise ValueError(
                f"{transform} clamps float images to 0..1, but these range over {image.min():g}..{image.max():g}. "
                "Scale them to 0..1 first, or convert them to uint8"
            )
