"""What every kind of column provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from feedline.aliases import Array
from feedline.errors import DataError
from feedline.images.pixels import Pixels

if TYPE_CHECKING:
    from feedline.data.origin import Origin


class Column(ABC):
    """One value a row, by random access, from any thread. Rows arrive as int64 and in range."""

    classes: list[str] | None = None
    """The names of the values, where those are class ids."""
    origin: "tuple[Origin, str] | None" = None
    """The reader's call and this column's name in its result, where it pickles by reference."""
    ragged = False
    """Whether `take` pads to the longest of the rows asked for, and so must be called for each batch."""
    resident = False
    """Whether `open_images` only computes addresses: no reading, no copying."""
    decoded = False
    """Whether its values are pictures by construction, and `shape` has to read one."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of one row; of a typical row, where they differ."""

    @property
    @abstractmethod
    def dtype(self) -> np.dtype[Any]: ...

    @abstractmethod
    def take(self, rows: Array) -> Array:
        """The values of `rows` in a new, writable array."""

    def item(self, row: int) -> Any:
        """One value, unpadded, and safe to edit."""
        return self.take(np.array([row]))[0]

    def whole(self) -> Array:
        """Every value. It may be a read-only view."""
        return self.take(np.arange(len(self)))

    def describe(self, row: int) -> str:
        """How an error names the row: by its file, where it has one."""
        return f"row {row}"

    def check(self) -> None:  # noqa: B027
        """Raise DataError if the file behind the column can no longer be read. Called often."""

    def open_images(self, rows: Array) -> "OpenImages":
        """Find the sizes of `rows`, so that they can be planned before they are decoded."""
        return DecodedImages.of(Pixels.of_stack(renderable(self.take(rows))))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if self.origin is None:
            return super().__reduce_ex__(protocol)
        origin, name = self.origin
        return origin.column, (name, len(self))


@dataclass
class OpenImages(ABC):
    """Images whose sizes are known, and whose pixels may still be to come."""

    sizes: Array
    """(images, 2) int64: heights and widths. Any positive size will do for an image in `errors`."""
    dtype: np.dtype[Any]
    channels: int
    errors: dict[int, DataError] = field(default_factory=dict, kw_only=True)
    """By place among the images. `pixels` adds to it."""

    @abstractmethod
    def pixels(self, windows: Array) -> Iterator[Pixels]:
        """Yield the images in order, a few at a time, so that little is decoded at once.

        `windows` is (images, 4): the top, left, height and width of the part of each that is needed.
        """


@dataclass
class DecodedImages(OpenImages):
    """Images that already lie in memory."""

    decoded: Pixels

    @classmethod
    def of(cls, pixels: Pixels) -> "DecodedImages":
        return cls(pixels.table[:, -2:], pixels.dtype, pixels.channels, pixels)

    def pixels(self, windows: Array) -> Iterator[Pixels]:
        yield self.decoded


def renderable(stack: Array) -> Array:
    """(N, H, W) or (N, H, W, C) images as (N, H, W, C) uint8 or float32; a view where they already are."""
    stack = stack if stack.ndim == 4 else stack[..., None]
    if stack.dtype.kind in "iu" and stack.itemsize > 2 and stack.size:
        low, high = int(stack.min()), int(stack.max())
        if max(-low, high) > 1 << 24:
            raise ValueError(
                f"a mask ranges over {low}..{high}, but single floats hold whole numbers only up to 2**24: "
                "number its classes from 0"
            )
    return stack if stack.dtype == np.uint8 else stack.astype(np.float32, copy=False)
