"""Plans for the pictures that follow an image: its masks, and paired images at any scale."""

from typing import Any, Literal

import numpy as np

from feedline.aliases import Array
from feedline.transforms import moves
from feedline.transforms import plans as p
from feedline.transforms.arguments import Fill
from feedline.transforms.moves import NO_FILL
from feedline.transforms.planner import BYTES, Planner, Shapes


def plan_for(
    planner: Planner,
    shapes: Shapes,
    kind: Literal["mask", "instances", "paired"],
    dtype: np.dtype[Any],
    turns: Array | None = None,
) -> p.Plan:
    """The plan that moves masks or paired images of these `shapes` as `planner` moves its images.

    `dtype` is that of the result; a mask keeps its own. `turns` are bits of `plans.ORIENTATION` to apply first.
    Raises SizeError for a mask that is not of its image's size, or a paired image of other proportions.
    """
    follower = Planner(np.zeros(len(planner), np.uint64), shapes)
    if turns is not None:
        follower.orient(turns)
    _check_sizes(follower, planner.source_sizes, kind)
    replay = _Replay(follower, planner.source_sizes, kind)
    for move in planner.moves:
        with follower.named(move.name):
            replay.follow(move)
    return follower.finish(dtype if kind == "paired" else shapes.dtype)


def _check_sizes(follower: Planner, image_sizes: Array, kind: str) -> None:
    (heights, widths), own_heights, own_widths = image_sizes.T, follower.heights, follower.widths
    if kind != "paired":
        fits = (own_heights == heights) & (own_widths == widths)
    else:
        # Scaling a picture may round each of its sides by a pixel.
        slack = np.maximum(heights + widths, own_heights + own_widths)
        fits = np.abs(own_heights * widths - own_widths * heights) < slack
    what, rule = (
        ("the mask", "") if kind != "paired" else ("the paired image", ", which has other proportions")
    )
    follower.require(
        fits,
        lambda i: (
            f"{what} is [{own_heights[i]}, {own_widths[i]}], but its image is {image_sizes[i].tolist()}{rule}"
        ),
    )


class _Replay:
    """Repeats moves on a follower, which covers the same scene as its image, edge to edge, after each."""

    def __init__(self, follower: Planner, image_sizes: Array, kind: str) -> None:
        self._follower, self._kind, self._is_mask = follower, kind, kind != "paired"
        # The scale at the start sets every later size, so that rounding never builds up.
        self._down, self._across = follower.heights / image_sizes[:, 0], follower.widths / image_sizes[:, 1]
        self._same_scale = bool((self._down == 1).all() and (self._across == 1).all())

    def follow(self, move: moves.Move) -> None:
        follower = self._follower
        match move.operation:
            case moves.Crop(top, left, height, width) if self._same_scale:
                follower.crop(top, left, height, width)
            case moves.Crop(top, left, height, width):
                down, across = self._present_scale(move)
                self._show(top * down, left * across, height * down, width * across, height, width)
            case moves.Pad(left, top, right, bottom, mode, fill) if self._same_scale:
                follower.pad(left, top, right, bottom, mode, self._fill(move, fill))
            case moves.Pad() as pad:
                self._pad_at_scale(move, pad)
            case moves.Resize(height, width, filter):
                follower.resize(*self._scaled(height, width), p.NEAREST if self._is_mask else filter)
            case moves.Orient(orientation):
                follower.orient(orientation)
                transposed = orientation & p.TRANSPOSE != 0
                scales = self._down, self._across
                self._down, self._across = np.where(transposed, scales[::-1], scales)
            case moves.Warp() as warp:
                self._warp(move, warp)

    def _pad_at_scale(self, move: moves.Move, pad: moves.Pad) -> None:
        down, across = self._present_scale(move)
        exact = np.array([pad.left * across, pad.top * down, pad.right * across, pad.bottom * down])
        whole = np.ceil(exact - 1e-9).astype(np.int64)
        left, top, right, bottom = whole
        self._follower.pad(left, top, right, bottom, pad.mode, self._fill(move, pad.fill))
        height, width = move.heights + pad.top + pad.bottom, move.widths + pad.left + pad.right
        self._show(top - exact[1], left - exact[0], height * down, width * across, height, width)

    def _show(self, top: Array, left: Array, height: Array, width: Array, *image_size: Any) -> None:
        """Crop to a rectangle that may cut through pixels, for an image that now has `image_size`."""
        follower, (new_height, new_width) = self._follower, self._scaled(*image_size)
        row, column = np.rint(top).astype(np.int64), np.rint(left).astype(np.int64)
        errors = np.abs([top - row, left - column, height - new_height, width - new_width])
        between = errors.max(axis=0) > 1e-6
        if between.any():
            source = heights, widths = follower.heights, follower.widths
            more = np.maximum(new_width - widths, 0), np.maximum(new_height - heights, 0)
            follower.pad(0, 0, *more, p.CONSTANT, NO_FILL)
            zeros = np.zeros(len(follower))
            with follower.only(between):
                matrix = width / new_width, zeros, left, zeros, height / new_height, top
                follower.warp(matrix, "bicubic", NO_FILL, source)
        follower.crop(np.where(between, 0, row), np.where(between, 0, column), new_height, new_width)

    def _warp(self, move: moves.Move, warp: moves.Warp) -> None:
        matrix, source_size = warp.matrix, warp.source_size
        if not self._same_scale:
            down, across = self._present_scale(move)
            factors = 1, across / down, across, down / across, 1, down, 1 / across, 1 / down
            matrix = tuple(entry * factor for entry, factor in zip(matrix, factors, strict=False))
            source_size = _whole(source_size[0] * down), _whole(source_size[1] * across)
        interpolation = "nearest" if self._is_mask else warp.interpolation
        with self._follower.only(warp.active):
            self._follower.warp(matrix, interpolation, self._fill(move, warp.fill), source_size)

    def _present_scale(self, move: moves.Move) -> tuple[Array, Array]:
        return self._follower.heights / move.heights, self._follower.widths / move.widths

    def _scaled(self, height: Any, width: Any) -> tuple[Array, Array]:
        return _whole(height * self._down), _whole(width * self._across)

    def _fill(self, move: moves.Move, fill: Fill) -> Fill:
        """A mask has a fill of its own. A paired image takes the image's colour, if it has the channels."""
        in_bytes = self._follower.dtype == BYTES
        if self._kind == "instances":
            return NO_FILL
        if self._is_mask:
            if in_bytes and not all(0 <= level <= 255 and level == int(level) for level in fill.mask):
                raise ValueError(
                    f"{move.name}: the fill of 8-bit masks is in whole levels 0..255, not {fill.mask}"
                )
            return fill._replace(image=fill.mask)
        if len(fill.image) not in (1, self._follower.channels):
            return NO_FILL
        shares = np.array(fill.image) / move.white
        levels = np.rint(shares.clip(0, 1) * 255) if in_bytes else shares
        return fill._replace(image=tuple(levels.tolist()))


def _whole(lengths: Array) -> Array:
    return np.maximum(np.rint(lengths), 1).astype(np.int64)
