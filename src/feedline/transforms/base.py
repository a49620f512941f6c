"""The two kinds of transform. Both are small frozen descriptions that hold no state."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

from feedline.aliases import Array
from feedline.transforms.planner import Planner


class Role(NamedTuple):
    """What a column is to a batch transform."""

    kind: str
    """That of the column; or "count", for how many boxes each sample has."""
    fill: Any
    boxes: str | None
    """The column of boxes that it has a value for each of."""
    has_views: bool


_ONLY_AN_IMAGE = {"image": Role("image", 0, None, False)}


class _Description:
    def _settle(self, **values: Any) -> None:
        """Replace fields of a frozen dataclass with their checked forms."""
        for name, value in values.items():
            object.__setattr__(self, name, value)


class Transform(_Description, ABC):
    """Something done to each image."""

    random: ClassVar[bool] = False
    """Whether two samples with the same pixels may get different results."""
    reads_boxes: ClassVar[bool] = False
    """Whether what it does to an image depends on the image's boxes."""

    @abstractmethod
    def plan(self, planner: Planner) -> None:
        """Draw the parameters of all the planner's samples at once, and tell it what to do with them."""

    def parts(self) -> "tuple[Transform, ...]":
        """The transforms that this one is made of."""
        return ()


class BatchTransform(_Description, ABC):
    """Something done to a finished batch. These come last in a chain."""

    mixes_samples: ClassVar[bool] = False
    """Whether a row of the result depends on other rows. Such a transform changes images in place."""

    @property
    def roles(self) -> Mapping[str, Role]:
        """The columns of the batches that it will get."""
        return vars(self).get("_roles", _ONLY_AN_IMAGE)

    def for_batches_of(self, roles: Mapping[str, Role]) -> Self:
        """A twin that knows the columns. Raises ValueError if it would make one of them untrue."""
        twin = copy.copy(self)
        twin._settle(_roles=roles)
        twin._check_roles()
        return twin

    def _check_roles(self) -> None:
        pass

    @abstractmethod
    def apply(self, batch: dict[str, Array], keys: Array) -> dict[str, Array]:
        """Return the columns, changed in place or replaced.

        `batch` has no padding rows, and its images are (B, C, H, W) whatever the layout. `keys` holds a
        uint64 for each row, to draw from with `feedline.order.streams`.
        """

    def passed_over(self, batch: dict[str, Array]) -> dict[str, Array]:
        """The batch in the form that `apply` gives it, for when chance leaves this transform out."""
        return batch
