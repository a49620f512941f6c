"""The two kinds of transform. Both are small frozen descriptions that hold no state."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from feedline.aliases import Array
from feedline.transforms.planner import Planner


class _Description:
    def _settle(self, **values: Any) -> None:
        """Replace fields of a frozen dataclass with their checked forms."""
        for name, value in values.items():
            object.__setattr__(self, name, value)


class Transform(_Description, ABC):
    """Something done to each image."""

    random: ClassVar[bool] = False
    """Whether two samples with the same pixels may get different results."""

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

    @abstractmethod
    def apply(self, batch: dict[str, Array], keys: Array) -> dict[str, Array]:
        """Return the columns, changed in place or replaced.

        `batch` has no padding rows, and its images are (B, C, H, W) whatever the layout. `keys` holds a
        uint64 for each row, to draw from with `feedline.order.streams`.
        """

    def passed_over(self, batch: dict[str, Array]) -> dict[str, Array]:
        """The batch in the form that `apply` gives it, for when chance leaves this transform out."""
        return batch
