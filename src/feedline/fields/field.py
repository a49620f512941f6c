"""What every kind of field provides, and what it is given."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import IGNORE, Calls, Column, Source
from feedline.columns.frames import Shown
from feedline.fields.caching import PixelCache
from feedline.fields.clock import Clock
from feedline.fields.layout import Layout
from feedline.native.buffers import BufferPool
from feedline.transforms.chain import Chain
from feedline.transforms.planner import Planner

Views: TypeAlias = list[list[Array]]
"""A field's batches, for each of its views. Most fields have one."""

_TARGET_NAME = re.compile(r"y|(.*_)?(label|target|tag|class|classe|category|categorie)s?(_ids?)?", re.I)


@dataclass(frozen=True)
class Settings:
    """What the fields of a loader are made with."""

    sources: Mapping[str, Source]
    """All the columns of the batch."""
    leader: str | None
    """The name of the image that masks and other targets follow."""
    chain: Chain
    chains_differ: bool
    """Whether `chain` is only typical, and each run of samples brings its own."""
    dtype: str
    layout: str
    pad: Mapping[str, Any]
    cache: PixelCache
    dry_planners: list[Planner] = field(default_factory=list)
    """The leading image's, for a typical sample and each view, as far as they can be known."""

    @property
    def has_followers(self) -> bool:
        return any(source.column.kind not in ("image", "values") for source in self.sources.values())


@dataclass
class Samples:
    """A run of a job's samples that share a chain. Each field gets it in turn, on one thread."""

    rows: Array
    """Of the data set."""
    numbers: slice | Array
    """Among the job's samples."""
    chain: Chain
    calls: Calls
    clock: Clock
    spend: Callable[[int], None]
    """To be told the bytes of a field's result before they are taken. It raises if the job has too many."""
    planners: list[Planner] = field(default_factory=list)
    """The leading image's, finished, for each view."""
    shown: Shown = field(init=False)
    """The leading images' sizes and EXIF orientations."""
    shared: dict[Hashable, Any] = field(default_factory=dict)
    """Whatever else a field leaves for later ones."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def keys(self) -> Array:
        return self.calls.keys

    def locate(self, source: Source) -> tuple[Column, Array]:
        """The column and the rows of it that hold these samples' values, once any users' Python has run."""
        column, rows = source.column, source.locate(self.rows)
        computed = column.compute(rows, self.calls)
        if column.calls_python:
            self.clock.lap("python")
        return computed.column, np.arange(len(rows)) if computed.rows is None else computed.rows


class Field(ABC):
    """Produces one value of each batch from a column. It keeps nothing between jobs.

    A job calls `reserve`, then `run` on any threads for its samples, and at last `collate`. To fail rows,
    `run` raises: RowErrors if it knows which, and otherwise anything, whereupon the job finds them by halving.
    The others are then run again. `on_error="skip"` leaves out the rows whose error is a DataError.
    """

    has_views = False
    """Whether its value is a tuple, with an array for each view of the chain."""
    is_quick = False
    """Whether `run` takes no longer than copying `sample_bytes`, so that it needs no trial."""
    longest_run = 1 << 20
    """The most samples to give `run` at once."""

    def __init__(self, name: str, source: Source, settings: Settings) -> None:
        self.name, self.source, self.settings = name, source, settings
        self.fill: Any = settings.pad.get(name, source.column.padding)
        """What stands in the places that hold no data."""

    @property
    def sample_bytes(self) -> int:
        """A first guess at the memory that a sample takes."""
        column = self.source.column
        return int(np.prod(column.shape)) * column.dtype.itemsize

    def prefetch(self, rows: Array) -> None:
        """Start fetching these rows of the data set. It does not wait."""
        self.source.column.prefetch(self.source.locate(rows))

    def reserve(self, layout: Layout, buffers: BufferPool) -> Any:
        """Whatever a job's runs share, such as the memory that they write to."""
        return None

    @abstractmethod
    def run(self, samples: Samples, reserved: Any) -> Any:
        """Do the work of some samples, and return their part of the result."""

    @abstractmethod
    def collate(self, parts: list[Any], layout: Layout, reserved: Any) -> Views:
        """The batches, from the parts of the layout's kept samples, in order. There may be no part."""

    def present(self, batches: list[Array]) -> list[Array]:
        """From the form that batch transforms take to the one that the user asked for."""
        return batches

    def explain(self) -> list[str]:
        return [f"{self.name}: gathered"]


def is_target(name: str, source: Source) -> bool:
    """Whether a column holds what a model is to predict, so that 0 is a class and cannot be padding."""
    return source.column.classes is not None or bool(_TARGET_NAME.fullmatch(name))


def ignored_in(dtype: np.dtype[Any]) -> int:
    """What marks a target that is not to be learned: -100 or, where there is no sign, the largest number."""
    return IGNORE if dtype.kind in "if" else int(np.iinfo(dtype).max) if dtype.kind == "u" else 0


def check_fill(name: str, fill: Any, dtype: np.dtype[Any]) -> None:
    """Whole numbers would wrap around or be cut off without a word."""
    is_number = isinstance(fill, int | float | np.number)
    if dtype.kind in "biu" and not (is_number and np.array(fill).astype(dtype) == fill):
        raise ValueError(f"pad gives {name!r} the value {fill!r}, which its {dtype} cannot hold")
