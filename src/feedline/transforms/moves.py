"""The geometric operations that a planner records, so that whatever lies on an image can follow it.

A number in a move is an array with a value for each sample, or one value for all. Samples that a move leaves
out have the values that change nothing.
"""

from collections.abc import Callable
from typing import NamedTuple

from feedline.aliases import Array
from feedline.transforms.arguments import Fill
from feedline.transforms.matrices import Matrix

PerSample = Array | int
NO_FILL = Fill((0.0,), (0.0,))


class Crop(NamedTuple):
    top: PerSample
    left: PerSample
    height: PerSample
    width: PerSample


class Pad(NamedTuple):
    left: PerSample
    top: PerSample
    right: PerSample
    bottom: PerSample
    mode: int
    fill: Fill


class Resize(NamedTuple):
    height: PerSample
    width: PerSample
    filter: int


class Orient(NamedTuple):
    orientation: Array
    """Bits of `plans.ORIENTATION`."""


class Warp(NamedTuple):
    matrix: Matrix
    interpolation: str
    fill: Fill
    source_size: tuple[Array, Array]
    """The top left part of the image that is sampled."""
    active: Array


class KeepBoxes(NamedTuple):
    test: Callable[[Array, Array], Array]
    """From (objects, 4) boxes and the sample of each, which ones stay."""
    active: Array


Operation = Crop | Pad | Resize | Orient | Warp | KeepBoxes


class Move(NamedTuple):
    """An operation, and the state of the images just before it."""

    operation: Operation
    name: str
    """The transform that asked for it."""
    heights: Array
    widths: Array
    white: float
    """The fill that means white at this point of the chain; infinite once the images are normalised."""
