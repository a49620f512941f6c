"""Pictures that follow the leading image's geometry: masks, and paired images."""

import contextlib
from collections.abc import Iterator
from typing import Literal

import numpy as np

from feedline.aliases import Array
from feedline.columns.coerce import check_image_shape
from feedline.columns.column import OpenImages, Source
from feedline.columns.frames import turns_to_match
from feedline.fields.field import Samples, Settings, ignored_in
from feedline.fields.outputs import ImageForm
from feedline.fields.pictures import DryRun, PictureField, image_form, shapes_of, typical_shapes
from feedline.transforms.following import plan_for
from feedline.transforms.planner import BYTES, FLOATS, Planner, Shapes, SizeError
from feedline.transforms.plans import Plan


class PairedField(PictureField):
    kind: Literal["mask", "paired"] = "paired"

    def __init__(self, name: str, source: Source, settings: Settings) -> None:
        super().__init__(name, source, settings)
        check_image_shape(name, source.column)
        self._planned_dtype = BYTES if settings.dtype == "uint8" else FLOATS
        self.dry_runs = [self._dry_run(view) for view in range(settings.chain.views or 1)]
        self.form = self._form()
        self.is_quick = source.column.resident
        self.stored = Source(settings.cache.whole(source.column), source.rows)

    def plans(self, samples: Samples, images: OpenImages) -> Iterator[tuple[OpenImages, dict[int, Plan]]]:
        shapes = shapes_of(images)
        planners = samples.planners or [Planner(samples.keys, shapes)]
        # Users' functions see upright rows, so what they return is upright already.
        may_be_turned = samples.planners and not self.source.column.calls_python
        turns = turns_to_match(images, samples.shown) if may_be_turned else None
        yield images, {view: self._following(planner, shapes, turns) for view, planner in enumerate(planners)}

    def _following(self, planner: Planner, shapes: Shapes, turns: Array | None = None) -> Plan:
        return plan_for(planner, shapes, self.kind, self._planned_dtype, turns)

    def _form(self) -> ImageForm:
        return image_form(self, self.settings)

    def _dry_run(self, view: int) -> DryRun:
        with contextlib.suppress(IndexError, SizeError):  # The typical image may not be this picture's.
            return [self._following(self.settings.dry_planners[view], typical_shapes(self.source.column))]
        return []


class MaskField(PairedField):
    """Class ids keep their dtype and rank, and are never interpolated."""

    kind = "mask"

    def _form(self) -> ImageForm:
        column = self.source.column
        if self.fill is None:
            self.fill = ignored_in(column.dtype) if self.pads_to_largest else 0
        rendered = np.dtype(typical_shapes(column).dtype).name
        is_flat = len(column.shape) == 2
        return ImageForm(
            rendered, self.settings.layout, self.usual_shapes(), self.fill, column.dtype, is_flat
        )
