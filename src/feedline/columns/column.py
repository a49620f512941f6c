"""What every kind of column provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self, SupportsIndex

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import Pixels
from feedline.errors import DataError, RowErrors

IGNORE = -100
"""The target that PyTorch's, Paddle's and MindSpore's cross entropy skip by default."""
PICTURES = ("image", "paired", "mask")
"""The kinds of column whose rows are pictures."""


class Reopens(Protocol):
    """Something small that can open a column again in another process."""

    def column(self, name: str, length: int) -> "Column": ...


@dataclass
class Calls:
    """What a column needs to run users' Python for some samples."""

    keys: Array
    """The uint64 that each sample's random draws come from."""
    workers: int = 0
    """Processes to run it in; with none, it runs on the calling thread."""
    check: Callable[[], None] = lambda: None
    """Raises once the work is no longer wanted."""
    results: dict[Hashable, Any] = field(default_factory=dict)
    """Shared by a batch's columns, so that a function which gives several is called once a sample."""
    epoch: int = 0
    """The loader's epoch, or the round."""
    seed: int = 0
    version: object = None
    """An object that stands for this pass. Workers are sent a function anew for each, in case it was edited."""
    is_lookup: bool = False
    """Whether the rows are read outside a loader, where draws depend on the row alone and not on `keys`."""

    def of(self, places: Array) -> "Calls":
        """The same, for some of the samples."""
        return replace(self, keys=self.keys[places])


class Column(ABC):
    """One value a row, by random access, from any thread. Rows arrive as int64 and in range."""

    kind = "values"
    """What transforms do to it: a key of `fields.kinds.FIELDS`, such as "image", "mask" or "boxes"."""
    classes: list[str] | None = None
    """The names of the values, where those are class ids."""
    origin: tuple[Reopens, str] | None = None
    """The reader's call and this column's name in its result, where it pickles by reference."""
    padding: float | None = None
    """What fills the places that hold no data. None leaves it to the loader, which goes by the name."""
    ragged = False
    """Whether rows differ in length. Such a column has `unpadded`, and its `take` pads to the longest."""
    writes_in_place = False
    """Whether `take_into` spares it a copy, so that batches are best made in memory that is reused."""
    resident = False
    """Whether `open_images` only computes addresses: no reading, no copying."""
    decoded = False
    """Whether its values are pictures by construction, and `shape` has to read one."""
    editable = False
    """Whether the user can change its values, so that none may be kept from one epoch to the next."""
    calls_python = False
    """Whether its values come from users' Python, through `compute`."""
    depth = 0
    """How many of users' functions its values pass through in turn."""
    is_always_loaded = False
    """Whether the user made it as a target, so that it joins even a batch of `image` and `label`."""
    is_unread = False
    """Whether even its shape and dtype would take long to find."""
    blocks: Array | None = None
    """Rising row offsets, from 0 to the length, of the runs of rows that are stored together."""
    flip: Array | None = None
    """Of keypoints: the order that they take when left and right change places."""
    name_row: Callable[[int], str] | None = None
    """What `describe` calls, where a reader knows each row's file and line."""
    _changed_from: "tuple[Column, dict[str, Any]] | None" = None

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

    def take_into(self, rows: Array, values: Array, places: Array) -> None:
        """Write `rows` to those `places` of the contiguous `values`, and leave its other rows alone."""
        values[places] = self.take(rows)

    def unpadded(self, rows: Array) -> tuple[Array, Array]:
        """The values of `rows` end to end along their first axis, in a new array, and each row's length."""
        values = self.take(rows)
        return values.reshape(-1, *values.shape[2:]), np.full(len(rows), values.shape[1])

    def lengths(self, rows: Array) -> Array:
        """The length of each of `rows` along its first axis."""
        return self.unpadded(rows)[1]

    def item(self, row: int) -> Any:
        """One value, unpadded, and safe to edit."""
        return self.take(np.array([row]))[0]

    def whole(self) -> Array:
        """Every value. It may be a read-only view."""
        return self.take(np.arange(len(self)))

    def open_images(self, rows: Array) -> "OpenImages":
        """Find the sizes of `rows`, so that they can be planned before they are decoded."""
        return DecodedImages.of(Pixels.of_stack(renderable(self.take(rows))))

    def stored_sizes(self, rows: Array) -> Array:
        """(rows, 2) int64: each picture's height and width, upright, before anything has resized it.

        Raises RowErrors for the pictures that cannot be read.
        """
        opened = self.open_images(rows)
        if opened.errors:
            raise RowErrors(opened.errors)
        return opened.sizes.astype(np.int64)

    @property
    def computes(self) -> bool:
        """Whether `compute` does anything, so that columns over this one must pass the call on."""
        return type(self).compute is not Column.compute

    def compute(self, rows: Array, calls: Calls) -> "Source":
        """Run any users' Python behind `rows`, and say where their values now lie.

        Raises RowErrors, by place among `rows`, for the calls that fail.
        """
        return Source(self, rows)

    def prefetch(self, rows: Array) -> None:  # noqa: B027
        """Start fetching `rows`, which will soon be read. It does not wait."""

    def prepare(self, rows: Array, executor: Executor | None) -> None:  # noqa: B027
        """Do now the work for `rows` that is done only once, such as fetching and converting."""

    def describe(self, row: int) -> str:
        """How an error names the row: by its file, where it has one."""
        return f"row {row}" if self.name_row is None else self.name_row(row)

    def check(self) -> None:  # noqa: B027
        """Raise DataError if the file behind the column can no longer be read. Called often."""

    def on_image(self, image: "Source") -> "Column":
        """The column as it is beside a data set's image. Coordinates need that to become upright pixels."""
        return self

    def as_masks(self) -> "Column":
        """The same pictures as class ids, which follow an image's geometry and nothing else."""
        return self.changed(kind="mask")

    def changed(self, **attributes: Any) -> Self:
        """The same values with another `kind`, `classes` or the like. Data sets may share a column."""
        if all(getattr(self, name) == value for name, value in attributes.items()):
            return self
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), origin=None, _changed_from=(self, attributes), **attributes)
        return twin

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if self.origin is not None:
            origin, name = self.origin
            return origin.column, (name, len(self))
        if self._changed_from is not None:
            return _changed, self._changed_from
        return super().__reduce_ex__(protocol)


def _changed(column: Column, attributes: dict[str, Any]) -> Column:
    return column.changed(**attributes)


class Source(NamedTuple):
    """A column, and the rows of it that a data set shows: all of them where `rows` is None."""

    column: Column
    rows: Array | None

    def locate(self, rows: Array) -> Array:
        """A data set's row numbers as the column's."""
        return rows if self.rows is None else self.rows[rows]

    def take(self, rows: Array) -> Array:
        return self.column.take(self.locate(rows))


class ColumnOver(Column):
    """A column that changes or keeps the values of another, row for row, and is stored as that one is."""

    def __init__(self, column: Column) -> None:
        self.column = column
        self.kind, self.editable, self.blocks = column.kind, column.editable, column.blocks
        self.flip, self.calls_python, self.depth = column.flip, column.calls_python, column.depth

    def __len__(self) -> int:
        return len(self.column)

    def prefetch(self, rows: Array) -> None:
        self.column.prefetch(rows)

    def prepare(self, rows: Array, executor: Executor | None) -> None:
        self.column.prepare(rows, executor)

    def stored_sizes(self, rows: Array) -> Array:
        return self.column.stored_sizes(rows)

    @property
    def computes(self) -> bool:
        return self.column.computes

    def compute(self, rows: Array, calls: Calls) -> Source:
        computed = self.column.compute(rows, calls)
        if computed.column is self.column:
            return Source(self, computed.rows)
        return Source(self.changed(column=computed.column, calls_python=False), computed.rows)

    def describe(self, row: int) -> str:
        return self.column.describe(row)

    def check(self) -> None:
        self.column.check()


@dataclass
class OpenImages(ABC):
    """Images whose sizes are known, and whose pixels may still be to come."""

    sizes: Array
    """(images, 2) int64: heights and widths. Any positive size will do for an image in `errors`."""
    dtype: np.dtype[Any]
    channels: int
    errors: dict[int, DataError] = field(default_factory=dict, kw_only=True)
    """By place among the images. `pixels` adds to it."""
    orientations: Array | None = field(default=None, kw_only=True)
    """The EXIF orientation, 1 to 8, by which each image has been turned. None if none was."""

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
