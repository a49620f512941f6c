"""Which picture an annotation was drawn on: the pixels as stored, or as EXIF turns them upright."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import OpenImages, Source
from feedline.errors import DataError

# The bits of a turn, as in a plan's orientation. The flips come before the transposition.
FLIP_COLUMNS, FLIP_ROWS, TRANSPOSE = 1, 2, 4
EXIF_TURNS = np.array([0, 0, 1, 3, 2, 4, 6, 7, 5])
"""By EXIF orientation, the turn that makes a stored picture upright."""

_FILES_AT_ONCE = 64


class Shown(NamedTuple):
    """Images as they are read."""

    sizes: Array
    """(images, 2): upright heights and widths."""
    orientations: Array | None
    errors: dict[int, DataError]
    """By place, for the images that could not be read."""


class Drawn(NamedTuple):
    """The pictures that annotations were drawn on."""

    sizes: Array
    turns: Array
    """What turns each into its image."""
    misfits: dict[int, str]
    """By place, what is wrong where an annotation was made for a picture of another size."""


@dataclass(frozen=True)
class Frame:
    """What is known of the pictures that a column's annotations were drawn on."""

    upright: bool | None = True
    """None where only `sizes` can tell. If they cannot, it is the stored pixels, as Pillow opens them."""
    sizes: Array | None = None
    """(rows, 2): the heights and widths that the annotations state; zeros where they state none."""
    checks_sizes: bool = True

    def drawn(self, rows: Array, shown: Shown) -> Drawn:
        turns = (
            np.zeros(len(rows), np.int64) if shown.orientations is None else EXIF_TURNS[shown.orientations]
        )
        stored = turned_sizes(shown.sizes, turns)
        stated = np.zeros_like(stored) if self.sizes is None else self.sizes[rows]
        fits_shown, fits_stored = (stated == shown.sizes).all(axis=1), (stated == stored).all(axis=1)
        upright = fits_shown & ~fits_stored if self.upright is None else np.full(len(rows), self.upright)
        misfits = {
            place: f"its annotations are for a picture of {stated[place, 1]} x {stated[place, 0]} pixels, but "
            f"it is {shown.sizes[place, 1]} x {shown.sizes[place, 0]}. If only the stated sizes are wrong, read "
            "with check_sizes=False"
            for place in np.flatnonzero(stated.all(axis=1) & ~fits_shown & ~fits_stored).tolist()
            if self.checks_sizes and place not in shown.errors
        }
        return Drawn(np.where(upright[:, None], shown.sizes, stored), np.where(upright, 0, turns), misfits)


def look_at(image: Source, rows: Array) -> Shown:
    """The sizes and orientations of some rows' images. Nothing is decoded."""
    shown = Shown(np.ones((len(rows), 2), np.int64), orientations := np.ones(len(rows), np.int64), {})
    for start in range(0, len(rows), _FILES_AT_ONCE):
        part = slice(start, start + _FILES_AT_ONCE)
        try:
            opened = image.column.open_images(image.locate(rows[part]))
        except DataError as error:
            shown.errors.update(dict.fromkeys(range(len(rows))[part], error))
            continue
        shown.sizes[part] = opened.sizes
        if opened.orientations is not None:
            orientations[part] = opened.orientations
        shown.errors.update({start + place: error for place, error in opened.errors.items()})
    return shown


def turns_to_match(pictures: OpenImages, shown: Shown) -> Array | None:
    """The turn that lays each mask or paired picture on its image; None if no image was turned.

    One that has an orientation of its own, or the proportions of only the upright image, needs none.
    """
    if shown.orientations is None or (shown.orientations == 1).all():
        return None
    turns, own = EXIF_TURNS[shown.orientations], pictures.sizes
    is_upright = (turns & TRANSPOSE != 0) & (np.diff(own)[:, 0] * np.diff(shown.sizes)[:, 0] > 0)
    if pictures.orientations is not None:
        is_upright |= pictures.orientations != 1
    return np.where(is_upright, 0, turns)


def turned_array(picture: Array, turn: int) -> Array:
    """A view of an (H, W, ...) array."""
    picture = picture[:: -1 if turn & FLIP_ROWS else 1, :: -1 if turn & FLIP_COLUMNS else 1]
    return picture.swapaxes(0, 1) if turn & TRANSPOSE else picture


def turned_sizes(sizes: Array, turns: Array) -> Array:
    return np.where((turns & TRANSPOSE != 0)[:, None], sizes[:, ::-1], sizes)


def mirrors(turns: Array) -> Array:
    """Whether each turn makes a left hand into a right one."""
    return (turns ^ turns >> 1 ^ turns >> 2) & 1 == 1


def turned_points(points: Array, turns: Array, ends: Array) -> Array:
    """(n, k, 2) points as (x, y), each row after its own turn. A flip takes x to `ends[row, 0] - x`."""
    flips = np.stack([turns & FLIP_COLUMNS, turns & FLIP_ROWS], axis=1)[:, None] != 0
    points = np.where(flips, ends[:, None] - points, points)
    return np.where((turns & TRANSPOSE != 0)[:, None, None], points[..., ::-1], points)


def turned_boxes(boxes: Array, turns: Array, sizes: Array) -> Array:
    """(n, 4) boxes as xyxy, each after the turn of its own picture of (height, width) `sizes`."""
    corners = turned_points(boxes.reshape(-1, 2, 2), turns, sizes[:, ::-1])
    return np.where((turns != 0)[:, None], np.sort(corners, axis=1).reshape(-1, 4), boxes)
