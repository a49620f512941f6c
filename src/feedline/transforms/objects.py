"""Boxes and keypoints on their way through a planner's moves."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.columns import frames, keypoints
from feedline.transforms import moves
from feedline.transforms.plans import PADDING_MODES, REFLECT, SYMMETRIC

# Thinner than this, a box is a rounding error at an edge.
_THINNEST = 1e-3


class Objects(NamedTuple):
    """The boxes of some samples, end to end."""

    boxes: Array
    """(objects, 4): left, top, right and bottom, in pixels."""
    owners: Array
    """The sample that each belongs to, rising."""
    kept: Array
    """False for those that have been emptied or discarded."""


def move_boxes(boxes: Array, lengths: Array, sizes: Array, steps: Iterable[moves.Move]) -> Objects:
    """`boxes` on images of `sizes` after `steps`, cut off at each edge that they meet on the way."""
    owners = np.arange(len(lengths)).repeat(lengths)
    boxes = _within(boxes.astype(np.float64), sizes[owners, ::-1])
    kept = _have_area(boxes)
    for move in steps:
        operation = move.operation
        if isinstance(operation, moves.KeepBoxes):
            kept &= operation.test(boxes, owners) | ~operation.active[owners]
            continue
        corners = _moved(boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]], owners, move, flip_margin=0)
        boxes = np.hstack([corners.min(axis=1), corners.max(axis=1)])
        if (limits := _limits(move, owners)) is not None:
            boxes = _within(boxes, limits)
            kept &= _have_area(boxes)
    boxes = boxes.astype(np.float32)
    return Objects(boxes, owners, kept & (boxes[:, 2:] > boxes[:, :2]).all(axis=1))


def move_keypoints(values: Array, lengths: Array, flip: Array | None, steps: Iterable[moves.Move]) -> Array:
    """`values`, as a Keypoints column gives them, after `steps`."""
    points, counts = keypoints.by_object(values, lengths, flip)
    owners = np.arange(len(counts)).repeat(counts)
    places, mirrored = points[..., :2].astype(np.float64), np.zeros(len(owners), bool)
    in_view = np.ones(points.shape[:2], bool)
    for move in steps:
        # As in torchvision, a flip takes the pixel numbered x to the one numbered width - 1 - x.
        places = _moved(places, owners, move, flip_margin=1)
        mirrored ^= _mirrors(move.operation, owners)
        if (limits := _limits(move, owners)) is not None:
            inside = ((places >= 0) & (places < limits[:, None])).all(axis=2)
            in_view &= inside | ~_changes_view(move)[owners, None]
    result = keypoints.moved(points, places, mirrored, flip)
    if flip is not None:
        in_view[mirrored] = in_view[mirrored][:, flip]
    result[..., 2:] *= in_view[..., None]
    return result.reshape(values.shape)


def _moved(points: Array, owners: Array, move: moves.Move, flip_margin: int) -> Array:
    """The forward map of a move, on (objects, any, 2) points."""
    match move.operation:
        case moves.Crop(top, left):
            return points - _pairs(left, top, owners)[:, None]
        case moves.Pad(left, top, _, _, mode):
            if mode in (REFLECT, SYMMETRIC):
                raise ValueError(
                    f"{move.name}: padding_mode={PADDING_MODES[mode]!r} shows objects again in the padding, where "
                    'they have no boxes or keypoints: use "constant"'
                )
            return points + _pairs(left, top, owners)[:, None]
        case moves.Resize(height, width):
            return points * _pairs(width / move.widths, height / move.heights, owners)[:, None]
        case moves.Orient(orientation):
            ends = _pairs(move.widths, move.heights, owners) - flip_margin
            return frames.turned_points(points, orientation[owners], ends)
        case moves.Warp(matrix, active=active):
            forward = np.linalg.inv(np.where(active[:, None, None], _square(matrix, len(active)), np.eye(3)))[
                owners
            ]
            lifted = points @ forward[:, :, :2].swapaxes(1, 2) + forward[:, None, :, 2]
            return lifted[..., :2] / lifted[..., 2:]
    return points


def _square(matrix: tuple[Array, ...], count: int) -> Array:
    """A warp's six or eight entries as (samples, 3, 3)."""
    entries = np.zeros((9, count))
    entries[: len(matrix)], entries[8] = matrix, 1
    return entries.T.reshape(-1, 3, 3)


def _mirrors(operation: moves.Operation, owners: Array) -> Array | bool:
    match operation:
        case moves.Orient(orientation):
            return frames.mirrors(orientation)[owners]
        case moves.Warp((a, b, _, d, e, *_), active=active):
            return (active & (a * e < b * d))[owners]
    return False


def _limits(move: moves.Move, owners: Array) -> Array | None:
    """Each object's (width, height) after a move that may push it out of view; None after any other."""
    match move.operation:
        case moves.Crop(_, _, height, width):
            return _pairs(width, height, owners)
        case moves.Warp():
            return _pairs(move.widths, move.heights, owners)
    return None


def _changes_view(move: moves.Move) -> Array:
    """Which samples a crop or warp applies to. The others must not depend on what shares their batch."""
    if isinstance(move.operation, moves.Warp):
        return move.operation.active
    assert isinstance(move.operation, moves.Crop)
    return (move.heights != move.operation.height) | (move.widths != move.operation.width)


def _pairs(x: moves.PerSample, y: moves.PerSample, owners: Array) -> Array:
    """(objects, 2), from values for each sample."""
    pairs = np.empty((len(owners), 2))
    for axis, values in enumerate((x, y)):
        pairs[:, axis] = values[owners] if isinstance(values, np.ndarray) else values
    return pairs


def _within(boxes: Array, limits: Array) -> Array:
    return np.minimum(np.maximum(boxes, 0), np.hstack([limits, limits]))


def _have_area(boxes: Array) -> Array:
    return np.minimum(*(boxes[:, 2:] - boxes[:, :2]).T) >= _THINNEST
