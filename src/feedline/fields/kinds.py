"""Which field each kind of column gets."""

import warnings
from collections.abc import Callable

from feedline.columns.column import PICTURES, Source
from feedline.columns.derived import Lengths
from feedline.fields.field import Field, Settings
from feedline.fields.images import ImageField
from feedline.fields.instances import InstancesField
from feedline.fields.masks import MaskField, PairedField
from feedline.fields.objects import (
    BoxesField,
    CountField,
    KeypointsField,
    ObjectField,
    boxes_behind,
    roles_of,
)
from feedline.fields.values import values_field

_MAKERS = {
    **dict.fromkeys(("box", "boxes", "bbox", "bboxes"), "fl.Boxes"),
    **dict.fromkeys(("keypoints", "landmarks"), "fl.Keypoints"),
}


def _values(name: str, source: Source, settings: Settings) -> Field:
    """Values that describe boxes, and the lengths of those, change as boxes are dropped."""
    _warn_if_left_behind(name, settings)
    if not (boxes := settings.leader and boxes_behind(name, source, settings.sources)):
        return values_field(name, source, settings)
    return (CountField if isinstance(source.column, Lengths) else ObjectField)(name, source, settings, boxes)


def _warn_if_left_behind(name: str, settings: Settings) -> None:
    """Plain numbers do not say their format, so they cannot be moved, whatever their name suggests."""
    if name in _MAKERS and any(planner.moves for planner in settings.dry_planners):
        warnings.warn(
            f"the transforms move the image, but not the column {name!r}, which holds plain numbers: "
            f"make it with {_MAKERS[name]}, or have your function return 'boxes' or 'keypoints' in pixels",
            stacklevel=1,
        )


def _of_objects(kind: type[ObjectField]) -> Callable[[str, Source, Settings], Field]:
    def make(name: str, source: Source, settings: Settings) -> Field:
        if settings.leader is None:
            return values_field(name, source, settings)
        return kind(name, source, settings, boxes_behind(name, source, settings.sources))

    return make


FIELDS: dict[str, Callable[[str, Source, Settings], Field]] = {
    "image": ImageField,
    "paired": PairedField,
    "mask": MaskField,
    "boxes": _of_objects(BoxesField),
    "keypoints": _of_objects(KeypointsField),
    "instances": _of_objects(InstancesField),
    "values": _values,
}
"""By `Column.kind`, in the order in which they run: a field may use what those before it left."""


def fields_for(settings: Settings) -> list[Field]:
    """A field for each of the batch's columns, in the order in which they run. The chain is told of them."""
    kinds = list(FIELDS)

    def turn(name: str) -> tuple[int, bool]:
        return kinds.index(settings.sources[name].column.kind), name != settings.leader

    fields = [
        _field_for(name, settings.sources[name], settings) for name in sorted(settings.sources, key=turn)
    ]
    settings.chain.prepare_for(roles_of(fields))
    return fields


def _field_for(name: str, source: Source, settings: Settings) -> Field:
    column = source.column
    is_volume = column.kind in PICTURES and not settings.chain.per_image and len(column.shape) > 3
    return (values_field if is_volume else FIELDS[column.kind])(name, source, settings)
