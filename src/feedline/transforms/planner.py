"""The planner: draws the random numbers of many samples at once, and folds a chain into a Plan."""

import contextlib
import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from feedline.aliases import Array
from feedline.order import streams
from feedline.transforms import moves
from feedline.transforms import plans as p
from feedline.transforms.arguments import Fill
from feedline.transforms.folding import OpenStage
from feedline.transforms.matrices import Matrix
from feedline.transforms.moves import NO_FILL
from feedline.transforms.objects import Objects, move_boxes

BYTES, FLOATS = np.dtype(np.uint8), np.dtype(np.float32)
LONGEST_SIDE = 1 << 20
_MOST_WARPED_PIXELS = 1 << 28  # The kernels index with 32 bits.

_purpose = functools.cache(streams.stream)


class Shapes(NamedTuple):
    """What the planner knows of its images."""

    sizes: Array
    """(samples, 2) heights and widths."""
    channels: int
    dtype: np.dtype[Any]


class Call(NamedTuple):
    """Users' code to run on the result of `plan`."""

    plan: p.Plan
    function: Callable[..., Any]
    active: Array
    seeds: Array
    aligned: bool = False
    """Whether the user vouches that each result shows the same scene as its image, edge to edge."""


class PendingCall(Exception):
    """Planning has reached users' code. Run `call`, and plan again with its result added to `returned`."""

    def __init__(self, call: Call) -> None:
        super().__init__("a Lambda has yet to be called")
        self.call = call


class Plannable(Protocol):
    def plan(self, planner: "Planner") -> None: ...


class SizeError(ValueError):
    """One sample's size does not suit a transform."""

    def __init__(self, sample: int, message: str) -> None:
        super().__init__(message)
        self.sample = sample


class Planner:
    """Transforms read `heights`, `widths`, `channels` and `dtype`, and call the methods to change them.

    Geometric arguments are arrays with a value for each sample, or one number for all.
    """

    channels: int
    dtype: np.dtype[Any]
    eight_bit: bool
    """Whether the pixels are bytes, or bytes divided by 255."""
    needs_unit_range: str | None
    """A transform that is only right if the floats of the source, or of the last Lambda, lie in 0..1."""
    normalizes_unit_range: bool
    """Whether a Normalize takes those floats to be on that scale."""

    def __init__(
        self,
        keys: Array,
        shapes: Shapes,
        returned: Sequence[Shapes] = (),
        view: int = 0,
        boxes: tuple[Array, Array] | None = None,
    ) -> None:
        """`returned` has what the chain's first Lambdas gave. The next one raises PendingCall.

        `boxes` are those of the images, end to end, and how many each has.
        """
        self._boxes = boxes
        self.view, self.source_sizes = view, shapes.sizes
        self.moves: list[moves.Move] = []
        """Every geometric operation so far, for whatever follows the images."""
        self.scope = 0
        """Set apart the draws of each view."""
        self.active: Array | None = None
        """The samples that transforms now apply to; None for all."""
        self.unit_scale = False
        """Whether the user, having passed ToTensor or Normalize, thinks of the pixels as floats."""
        self.normalized = False
        self.keys, self._returned = keys, iter(returned)
        self._uses: Counter[tuple[int, str]] = Counter()
        self._name = ""
        self._begin(shapes)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def in_levels(self) -> bool:
        """Whether users give fills and thresholds in levels 0..255 at this point of the chain."""
        return self.eight_bit and not self.unit_scale

    def apply(self, transforms: Sequence[Plannable]) -> None:
        outer = self._name
        for transform in transforms:
            self._name = type(transform).__name__
            transform.plan(self)
        self._name = outer

    def finish(self, dtype: np.dtype[Any]) -> p.Plan:
        """The plan, with a result in bytes or floats."""
        self._name = ""
        if dtype == FLOATS:
            self.to_floats()
        elif self.dtype != BYTES:
            raise ValueError(
                'dtype="uint8" needs 8-bit images, and a chain without Normalize or other floats'
            )
        return self._take_plan()

    def draw(self, count: int) -> Array:
        """(count, samples) numbers in [0, 1), for the transform being planned."""
        return streams.draws(self.keys, self._next_purpose(), count)

    def seeds(self) -> Array:
        """A uint64 for each sample, for a transform that cannot say how many numbers it will draw."""
        return self.keys ^ self._next_purpose()

    def objects(self) -> Objects:
        """The boxes as they lie at this point of the chain."""
        if self._boxes is None:
            raise ValueError(f"{self._name} needs a column of boxes, such as fl.Boxes makes")
        return move_boxes(*self._boxes, self.source_sizes, self.moves)

    def keep_boxes(self, test: Callable[[Array, Array], Array]) -> None:
        """Drop the boxes for which `test(boxes, owners)` is false."""
        self._record(moves.KeepBoxes(test, self._active_flags()))

    def require(self, holds: Array, problem: Callable[[int], str]) -> None:
        """Raise for the first active sample for which a condition on sizes fails."""
        fails = ~holds if self.active is None else self.active & ~holds
        if fails.any():
            sample = int(fails.argmax())
            raise SizeError(sample, f"{self._name}: {problem(sample)}" if self._name else problem(sample))

    @contextlib.contextmanager
    def only(self, chosen: Array) -> Iterator[None]:
        """Within the block, transforms leave the other samples as they are."""
        outer = self.active
        self.active = chosen if outer is None else chosen & outer
        try:
            yield
        finally:
            self.active = outer

    @contextlib.contextmanager
    def named(self, name: str) -> Iterator[None]:
        """Within the block, draws and errors are those of the transform `name`."""
        outer, self._name = self._name, name
        try:
            yield
        finally:
            self._name = outer

    def crop(self, top: Any, left: Any, height: Any, width: Any) -> None:
        """The rectangle must lie inside the image."""
        height, width = self._where(height, self.heights), self._where(width, self.widths)
        crop = moves.Crop(self._where(top, 0), self._where(left, 0), height, width)
        self._record(crop)
        self._stage().crop(*crop)
        self._set_size(height, width)

    def pad(self, left: Any, top: Any, right: Any, bottom: Any, mode: int, fill: Fill) -> None:
        left, top, right, bottom = (self._where(side, 0) for side in (left, top, right, bottom))
        self._record(moves.Pad(left, top, right, bottom, mode, fill if mode == p.CONSTANT else NO_FILL))
        # A fill may turn bytes into floats, which must not depend on whether any of these samples is padded.
        levels = self.fill_levels(fill.image) if mode == p.CONSTANT else np.zeros(4, np.float32)
        if not np.any(left + top + right + bottom):
            return
        height, width = self.heights + (top + bottom), self.widths + (left + right)
        self._check_size(height, width)
        self._stage(lambda stage: stage.can_pad(mode, levels)).pad(mode, levels, -top, -left, height, width)
        self._set_size(height, width)

    def resize(self, height: Any, width: Any, filter: int) -> None:
        height, width = self._where(height, self.heights), self._where(width, self.widths)
        if (self.heights == height).all() and (self.widths == width).all():
            return
        self._check_size(height, width)
        self._record(moves.Resize(height, width, filter))
        self._stage(OpenStage.can_resize).resize(height, width, filter)
        self._set_size(height, width)

    def orient(self, orientation: Array) -> None:
        orientation = self._where(orientation, 0)
        self._record(moves.Orient(orientation))
        self._stage().orient(orientation)
        transposed = orientation & p.TRANSPOSE != 0
        if transposed.any():
            heights, widths = self.heights, self.widths
            self._set_size(np.where(transposed, widths, heights), np.where(transposed, heights, widths))

    def warp(
        self, matrix: Matrix, interpolation: str, fill: Fill, source_size: tuple[Array, Array] | None = None
    ) -> None:
        """Give each pixel the colour at the place that `matrix` sends it to."""
        heights, widths = self.heights, self.widths
        self.require(
            heights * widths <= _MOST_WARPED_PIXELS,
            lambda i: f"an image of {heights[i]}x{widths[i]} is too large to warp: Resize first",
        )
        source_size = source_size or (heights, widths)
        self._record(moves.Warp(matrix, interpolation, fill, source_size, self._active_flags()))
        levels = self.fill_levels(fill.image)
        parameters = np.zeros((p.WARP_FILL + len(levels), len(self)))
        parameters[: len(matrix)] = matrix
        parameters[p.SOURCE_SIZE : p.WARP_FILL] = source_size
        parameters[p.WARP_FILL :] = levels[:, None]
        self.step(f"{interpolation} {'affine' if len(matrix) == 6 else 'perspective'}", parameters.T)

    def step(self, kind: str, parameters: Array) -> None:
        """An operation in place that moves nothing, with (samples, any) parameters."""
        self._close()
        parameters = np.ascontiguousarray(parameters, np.float64)
        self._passes.append(p.Step(kind, self._active_flags(), parameters, (self._name,)))

    def expect_unit_range(self) -> None:
        """For steps that clamp floats to 0..1."""
        if not (self.eight_bit or self.normalized):
            self.needs_unit_range = self._name

    def set_channels(self, channels: int) -> None:
        """Keep the first channel alone, or repeat the only one."""
        if channels != self.channels:
            self._require_all("change the number of channels")
            self._close()
            self.channels = channels
            self._stage()

    def to_floats(self) -> None:
        """Bytes become floats in 0..1."""
        if self.dtype == BYTES:
            self._stage().converts = True
            self.dtype = FLOATS

    def normalize(self, mean: Sequence[float], std: Sequence[float]) -> None:
        self._require_all("normalise")
        stage = self._stage(lambda stage: not stage.converts)
        stage.normalize(self.per_channel("mean", mean, 0), self.per_channel("std", std, 1))
        self.unit_scale = self.normalized = True
        self.dtype, self.eight_bit = FLOATS, False

    def call(self, function: Callable[..., Any], aligned: bool = False) -> None:
        """Go on from what users' code returned for each image, or raise PendingCall if it has yet to run."""
        seeds, shapes = self.seeds(), next(self._returned, None)
        if shapes is None:
            raise PendingCall(Call(self._take_plan(), function, self._active_flags(), seeds, aligned))
        self._record(moves.Resize(shapes.sizes[:, 0], shapes.sizes[:, 1], p.BILINEAR))
        self._begin(shapes)

    def per_channel(self, name: str, values: Sequence[float], unused: float) -> Array:
        """One value for all channels or one for each, as floats padded with `unused`."""
        if len(values) not in (1, self.channels):
            raise ValueError(
                f"{self._name} has {len(values)} values of {name}, but the images have {self.channels} channel(s)"
            )
        levels = np.full(max(self.channels, p.FEWEST_LEVELS), unused, np.float32)
        levels[: self.channels] = values
        return levels

    def fill_levels(self, fill: Sequence[float]) -> Array:
        """A fill colour on the scale of the pixels as they now are."""
        if any(fill) and self.unit_scale:
            self.to_floats()
        if self.in_levels and not all(0 <= level <= 255 and level == int(level) for level in fill):
            raise ValueError(f"{self._name}: the fill of 8-bit images is in whole levels 0..255, not {fill}")
        levels = self.per_channel("fill", fill, 0)
        return levels / np.float32(255) if self.in_levels and self.dtype == FLOATS else levels

    def _begin(self, shapes: Shapes) -> None:
        self.heights, self.widths = shapes.sizes[:, 0].copy(), shapes.sizes[:, 1].copy()
        self.channels, self.dtype = shapes.channels, shapes.dtype
        self.eight_bit = self.dtype == BYTES
        self.needs_unit_range, self.normalizes_unit_range = None, False
        self._passes: list[p.Stage | p.Step] = []
        self._open: OpenStage | None = OpenStage(self.heights, self.widths)

    def _stage(self, fits: Callable[[OpenStage], bool] | None = None) -> OpenStage:
        """The open stage if the operation fits in it, and otherwise a new one."""
        if self._open is None or (fits is not None and not fits(self._open)):
            self._close()
            self._open = OpenStage(self.heights, self.widths)
        if self._name:
            self._open.names.append(self._name)
        return self._open

    def _close(self) -> None:
        if self._open is not None:
            sizes = np.empty((len(self), 2), np.int64)
            sizes[:, 0], sizes[:, 1] = self.heights, self.widths
            self._passes.append(self._open.close(sizes, self.channels, self.dtype))
            self._open = None

    def _take_plan(self) -> p.Plan:
        self._close()
        return p.Plan(tuple(self._passes))

    def _next_purpose(self) -> np.uint64:
        # Keyed by name, so that adding or removing another transform leaves these draws as they were.
        use = (self.scope, self._name)
        self._uses[use] += 1
        return _purpose(*use, self._uses[use])

    def _record(self, operation: moves.Operation) -> None:
        white = math.inf if self.normalized else 255.0 if self.in_levels else 1.0
        self.moves.append(moves.Move(operation, self._name, self.heights, self.widths, white))

    def _active_flags(self) -> Array:
        return np.ones(len(self), bool) if self.active is None else self.active

    def _where(self, value: Any, otherwise: Any) -> Any:
        return value if self.active is None else np.where(self.active, value, otherwise)

    def _set_size(self, heights: Any, widths: Any) -> None:
        self.heights, self.widths = (
            size if isinstance(size, np.ndarray) else np.full(len(self), size) for size in (heights, widths)
        )

    def _check_size(self, heights: Any, widths: Any) -> None:
        fits = np.broadcast_to(np.maximum(heights, widths) <= LONGEST_SIDE, len(self))
        self.require(fits, lambda _: f"the result would have a side of over {LONGEST_SIDE:,} pixels")

    def _require_all(self, action: str) -> None:
        if self.active is not None:
            raise ValueError(f"{self._name} cannot {action} for only some samples: apply it to all")
