"""Which field each kind of column gets."""

from collections.abc import Callable

from feedline.columns.column import Source
from feedline.fields.field import Field, Settings
from feedline.fields.images import ImageField
from feedline.fields.masks import MaskField, PairedField
from feedline.fields.values import values_field

FIELDS: dict[str, Callable[[str, Source, Settings], Field]] = {
    "image": ImageField,
    "paired": PairedField,
    "mask": MaskField,
    "values": values_field,
}
"""By `Column.kind`, in the order in which they run: a field may use what those before it left."""


def fields_for(settings: Settings) -> list[Field]:
    """A field for each of the batch's columns, in the order in which they run."""
    kinds = list(FIELDS)

    def turn(name: str) -> tuple[int, bool]:
        return kinds.index(settings.sources[name].column.kind), name != settings.leader

    sources = {name: settings.sources[name] for name in sorted(settings.sources, key=turn)}
    return [FIELDS[source.column.kind](name, source, settings) for name, source in sources.items()]
