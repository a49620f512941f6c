"""Boxes and keypoints, and the columns that have a value for each box, and lose it when the box is dropped."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Source
from feedline.columns.derived import Lengths
from feedline.columns.points import Coordinates
from feedline.columns.rows import LISTS, sampled_lengths
from feedline.errors import DataError, RowErrors
from feedline.fields.field import Field, Samples, Settings, Views
from feedline.fields.layout import Layout
from feedline.fields.values import RaggedField
from feedline.transforms.base import Role
from feedline.transforms.objects import Objects, move_boxes, move_keypoints

Ragged = tuple[Array, Array]
"""Some samples' values end to end, and how many each sample has."""

# A row in which these do not match the boxes is a mistake, and no sign that they describe something else.
_ALWAYS_OF_BOXES = ("labels", "iscrowd", "area", "difficult", "masks")


class ObjectField(RaggedField):
    """A value for each box. Views drop different boxes, so it has a batch for each."""

    def __init__(self, name: str, source: Source, settings: Settings, boxes: str | None) -> None:
        """`boxes` names the column whose dropped boxes take their values with them."""
        super().__init__(name, source, settings)
        self.boxes, self.has_views, self.is_quick = boxes, settings.chain.views is not None, False
        self._holds_lists = not source.column.ragged and not source.column.shape
        """Whether a row is a list of names or other objects."""

    def run(self, samples: Samples, reserved: None) -> Any:
        values, lengths = self._lists(samples) if self._holds_lists else super().run(samples, reserved)
        return [self._kept(samples, view, values, lengths) for view in range(len(samples.planners))]

    def collate(self, parts: list[Any], layout: Layout, reserved: None) -> Views:
        views, collate = range(self.settings.chain.views or 1), super().collate
        return [collate([part[view] for part in parts], layout, reserved)[0] for view in views]

    def explain(self) -> list[str]:
        return [f"{self.name}: one for each of {self.boxes}, and dropped with it"]

    def _lists(self, samples: Samples) -> Ragged:
        column, rows = samples.locate(self.source)
        with self.reading(samples):
            lists = [each if isinstance(each, LISTS) else () for each in column.take(rows)]
        return np.fromiter(itertools.chain(*lists), object), np.array(list(map(len, lists)), np.int64)

    def _kept(self, samples: Samples, view: int, values: Array, lengths: Array) -> Ragged:
        if self.boxes is None:
            return values, lengths
        _, owners, kept = self._objects(samples, view, lengths)
        return values[kept], np.bincount(owners[kept], minlength=len(samples))

    def _objects(self, samples: Samples, view: int, lengths: Array) -> Objects:
        """The boxes of the view, which must be as many as `lengths` says."""
        objects: Objects = samples.shared[self.boxes, "objects"][view]
        counts = np.bincount(objects.owners, minlength=len(samples))
        if len(wrong := np.flatnonzero(counts != lengths)):
            image = self.settings.sources[str(self.settings.leader)]
            names = map(image.column.describe, image.locate(samples.rows[wrong]).tolist())
            raise RowErrors(
                {
                    i: DataError(f"{row} has {counts[i]} {self.boxes}, but {lengths[i]} {self.name}")
                    for i, row in zip(wrong.tolist(), names, strict=True)
                }
            )
        return objects


class BoxesField(ObjectField):
    def run(self, samples: Samples, reserved: None) -> Any:
        values, lengths = placed(samples, self.name, self.source)
        views = [
            move_boxes(values, lengths, planner.source_sizes, planner.moves) for planner in samples.planners
        ]
        samples.shared[self.name, "objects"] = views
        parts = [self._kept(samples, view, objects.boxes, lengths) for view, objects in enumerate(views)]
        samples.clock.lap("plan")
        return parts

    def explain(self) -> list[str]:
        return [f"{self.name}: moved with {self.settings.leader}, and dropped when empty"]


class KeypointsField(ObjectField):
    def run(self, samples: Samples, reserved: None) -> Any:
        (values, lengths), flip = placed(samples, self.name, self.source), self.source.column.flip
        views = [move_keypoints(values, lengths, flip, planner.moves) for planner in samples.planners]
        samples.clock.lap("plan")
        return [self._kept(samples, view, points, lengths) for view, points in enumerate(views)]

    def explain(self) -> list[str]:
        return [f"{self.name}: moved with {self.settings.leader}"]


class CountField(Field):
    """How many of a column's objects are left."""

    def __init__(self, name: str, source: Source, settings: Settings, boxes: str) -> None:
        super().__init__(name, source, settings)
        self.boxes, self.has_views = boxes, settings.chain.views is not None

    def run(self, samples: Samples, reserved: None) -> Array:
        views = samples.shared[self.boxes, "objects"]
        return np.array([np.bincount(owners[kept], minlength=len(samples)) for _, owners, kept in views])

    def collate(self, parts: list[Array], layout: Layout, reserved: None) -> Views:
        counts = np.hstack([np.empty((self.settings.chain.views or 1, 0), np.int64), *parts])
        return [layout.split(view, 0) for view in counts]


def placed(samples: Samples, name: str, source: Source) -> Ragged:
    """Boxes or keypoints in the pixels of the leading images, before any transform."""
    if (name, "placed") not in samples.shared:
        column, rows = samples.locate(source)
        # Left to itself, such a column would read its images' files a second time.
        found = column.on(rows, samples.shown) if isinstance(column, Coordinates) else column.unpadded(rows)
        samples.shared[name, "placed"] = found
    return samples.shared[name, "placed"]


def boxes_behind(name: str, source: Source, sources: Mapping[str, Source]) -> str | None:
    """The column of boxes among `sources` that `source` has a value for each of, or gives the number of.

    It goes by a sample of the rows. Any other row that does not match fails when it is loaded.
    """
    column, candidates = source.column, boxes_among(sources)
    if column.kind == "boxes":
        return name if name in candidates else None
    if not candidates or name == "size" or (not column.ragged and column.is_unread):
        return None
    if isinstance(column, Lengths):
        return boxes_behind(name.removesuffix("_length"), Source(column.column, source.rows), sources)
    is_one_object = column.kind == "keypoints" and column.flip is not None and len(column.shape) == 2
    if is_one_object or not (column.ragged or column.shape or column.dtype == object):
        return None
    if candidates[0] == "boxes" and name in _ALWAYS_OF_BOXES and column.ragged:
        return "boxes"
    for boxes in candidates:
        lengths, counts = sampled_lengths(source, sources[boxes])
        if len(lengths) and (lengths == counts).all():
            return boxes
    return None


def roles_of(fields: Iterable[Field]) -> dict[str, Role]:
    """What batch transforms need to know of each column."""
    return {
        field.name: Role(
            "count" if isinstance(field, CountField) else field.source.column.kind,
            field.fill,
            field.boxes if isinstance(field, ObjectField | CountField) else None,
            field.has_views,
        )
        for field in fields
    }


def boxes_among(sources: Mapping[str, Source]) -> list[str]:
    """The names of the columns of boxes. The first is the one that transforms look at."""
    names = [name for name, source in sources.items() if source.column.kind == "boxes"]
    return sorted(names, key=lambda name: name != "boxes")
