"""Plans: what the planner hands to a renderer. Plain arrays with one row a sample, for any device."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from feedline.aliases import Array
from feedline.native.jit import brief_kernel

# The fields of `Stage.geometry`, in the order in which they apply.
# The part of the input that is read.
SOURCE_TOP, SOURCE_LEFT, SOURCE_HEIGHT, SOURCE_WIDTH = range(4)
# A window, relative to that part. Where it overhangs, it is padding. Filter taps stop at its edges.
WINDOW_TOP, WINDOW_LEFT, WINDOW_HEIGHT, WINDOW_WIDTH = range(4, 8)
# The size that the window is resized to, and the part of the result that is kept.
RESIZED_HEIGHT, RESIZED_WIDTH, OUTPUT_TOP, OUTPUT_LEFT, OUTPUT_HEIGHT, OUTPUT_WIDTH = range(8, 14)
ORIENTATION = 14
GEOMETRY_FIELDS = 15

# The bits of ORIENTATION. The flips come before the transposition.
FLIP_COLUMNS, FLIP_ROWS, TRANSPOSE = 1, 2, 4

PADDING_MODES = ("constant", "edge", "reflect", "symmetric")
CONSTANT, EDGE, REFLECT, SYMMETRIC = range(4)
FILTERS = ("nearest", "bilinear", "bicubic", "lanczos", "box", "hamming", "bilinear without antialiasing")
NEAREST, BILINEAR, BICUBIC, LANCZOS, BOX, HAMMING, ALIASED_BILINEAR = range(len(FILTERS))
FILTER_RADII = (0.0, 1.0, 2.0, 3.0, 0.5, 1.0, 1.0)
WARP_FILTERS = FILTERS[: BICUBIC + 1]

# The rows of `Stage.levels`.
FILL, MEAN, STD = range(3)
FEWEST_LEVELS = 4
"""Values by channel are padded to at least this many, which kernels read at once."""

# The operations of a "jitter" step.
SKIP, BRIGHTNESS, CONTRAST, SATURATION, HUE = range(5)

# The parameters of a warp: eight coefficients (see `matrices`), the height and width of the top left part of
# the image that is the source, and the fill of each channel.
SOURCE_SIZE, WARP_FILL = 8, 10


@dataclass(frozen=True, slots=True)
class Stage:
    """One pass from images to new images: window and padding, resize, window, orientation, scale and shift."""

    geometry: Array
    """(samples, GEOMETRY_FIELDS) int32. Where all samples have the same row, it lies in memory once."""
    sizes: Array
    """(samples, 2): the height and width of each result."""
    padding_mode: int
    filter: int | None
    """None where nothing is resized."""
    levels: Array
    """(3, max(channels, 4)) float32: FILL, MEAN and STD by channel. The last two apply to float results."""
    channels: int
    """Of the result. Fewer than the input has keeps the first; more repeats its only one."""
    dtype: np.dtype[Any]
    """Of the result. Bytes that become floats are divided by 255."""
    names: tuple[str, ...]
    """The transforms that were folded into it."""

    def __getitem__(self, samples: slice) -> Self:
        shared = self.padding_mode, self.filter, self.levels, self.channels, self.dtype, self.names
        return type(self)(self.geometry[samples], self.sizes[samples], *shared)

    @property
    def values(self) -> int:
        """How many all the results have together."""
        return int(self.sizes[:, 0].dot(self.sizes[:, 1])) * self.channels

    def needed(self) -> Array:
        """(samples, 4): the top, left, height and width of the part of the input that the result depends on."""
        needed = self.geometry[:, :WINDOW_TOP].astype(np.int64)
        if self.filter is not None:
            _narrow_to_taps(np.ascontiguousarray(self.geometry), FILTER_RADII[self.filter], needed)
        return needed


@dataclass(frozen=True, slots=True)
class Step:
    """One operation in place, on the result of a stage. It changes neither size, channels nor dtype."""

    kind: str
    """The key of its kernel in each renderer."""
    active: Array
    """(samples,) bool."""
    parameters: Array
    """(samples, any) float64."""
    names: tuple[str, ...]

    def __getitem__(self, samples: slice) -> Self:
        return type(self)(self.kind, self.active[samples], self.parameters[samples], self.names)


@dataclass(frozen=True, slots=True)
class Plan:
    """Passes to run in order. The first is a Stage."""

    passes: tuple[Stage | Step, ...]

    def __getitem__(self, samples: slice) -> Self:
        return type(self)(tuple(item[samples] for item in self.passes))

    @property
    def first(self) -> Stage:
        return next(item for item in self.passes if isinstance(item, Stage))

    @property
    def last(self) -> Stage:
        """The stage that sets the size, channels and dtype of the result."""
        return next(item for item in reversed(self.passes) if isinstance(item, Stage))


@brief_kernel
def _narrow_to_taps(geometry: Array, radius: float, needed: Array) -> None:
    """Where a stage resizes its whole source, keep of `needed` what the filter reaches from the output."""
    for sample in range(len(geometry)):
        row = geometry[sample]
        is_whole = row[WINDOW_HEIGHT] == row[SOURCE_HEIGHT] and row[WINDOW_WIDTH] == row[SOURCE_WIDTH]
        for axis in range(2 if is_whole and row[WINDOW_TOP] == row[WINDOW_LEFT] == 0 else 0):
            size, start = row[SOURCE_HEIGHT + axis], row[OUTPUT_TOP + axis]
            scale = size / row[RESIZED_HEIGHT + axis]
            reach = max(scale, 1.0) * radius + 1
            low = max(int(start * scale - reach), 0)
            high = min(math.ceil((start + row[OUTPUT_HEIGHT + axis]) * scale + reach), size)
            needed[sample, axis] += low
            needed[sample, axis + 2] = high - low
