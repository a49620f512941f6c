"""A user's `transform=` argument, checked and ready to plan."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from feedline.transforms.base import BatchTransform, Role, Transform
from feedline.transforms.compose import Lambda, Views, flattened
from feedline.transforms.translation import translated


class Chain:
    def __init__(self, transform: Any) -> None:
        items = translated(flattened(transform))
        self.per_image = tuple(item for item in items if isinstance(item, Transform))
        self.per_batch = tuple(item for item in items if isinstance(item, BatchTransform))
        if items != [*self.per_image, *self.per_batch]:
            raise ValueError(
                f"{type(self.per_batch[0]).__name__} works on whole batches, so it must come last"
            )
        views = [item for item in self.per_image if isinstance(item, Views)]
        if len(views) > 1:
            raise ValueError("a chain takes one Views: give it a chain for each view")
        self.views = len(views[0].chains) if views else None
        """How many images each sample gives, where `image` is a tuple."""
        self.calls_python = any(isinstance(item, Lambda) for item in with_parts(self.per_image))
        self.reads_boxes = any(item.reads_boxes for item in with_parts(self.per_image))

    def prepare_for(self, roles: Mapping[str, Role]) -> None:
        """Tell the batch transforms which columns they will get."""
        self.per_batch = tuple(transform.for_batches_of(roles) for transform in self.per_batch)


def with_parts(transforms: Iterable[Transform]) -> Iterator[Transform]:
    for transform in transforms:
        yield transform
        yield from with_parts(transform.parts())
