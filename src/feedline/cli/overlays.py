"""Drawing masks, boxes and keypoints over a thumbnail."""

import colorsys
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from feedline.aliases import Array
from feedline.cli.sheet import font_of
from feedline.printing import printable

DRAWN_KINDS = ("mask", "instances", "boxes", "keypoints")
"""In the order in which they are drawn."""

_OPACITY = 0.5
_IGNORED = 255
_GOLDEN_TURN = 0.381966


def overlaid(
    picture: Image.Image,
    size: tuple[int, ...],
    row: Mapping[str, Any],
    kinds: Mapping[str, str],
    classes: list[str] | None,
) -> Image.Image:
    """`picture`, a thumbnail of an image of (height, width) `size`, with the row's targets on it."""
    scale = np.array(picture.size) / size[1::-1]
    for name in sorted(kinds, key=lambda name: DRAWN_KINDS.index(kinds[name])):
        values = np.asarray(row[name])
        if kinds[name] == "mask":
            picture = _tinted(picture, values.reshape(*values.shape[:2], -1)[..., 0])
        elif kinds[name] == "instances" and values.size:
            picture = _tinted(picture, np.where(values.any(axis=0), values.argmax(axis=0) + 1, 0))
        elif kinds[name] == "boxes":
            labels = np.asarray(row.get("labels"))
            _draw_boxes(
                picture,
                values * np.tile(scale, 2),
                labels if np.shape(labels) == (len(values),) else None,
                classes,
            )
        elif kinds[name] == "keypoints" and values.size:
            _draw_points(picture, values.reshape(-1, *values.shape[-2:]), scale)
    return picture


def _colour(number: int) -> tuple[int, ...]:
    """Neighbouring numbers get hues that lie far apart."""
    return tuple(round(255 * level) for level in colorsys.hsv_to_rgb(number * _GOLDEN_TURN % 1, 0.85, 1))


def _tinted(picture: Image.Image, ids: Array) -> Image.Image:
    """Id 0 is left clear, and those that usually mean "ignore" are white."""
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for old, new in zip(ids.shape, picture.size[::-1], strict=True)
    )
    ids, pixels = ids[np.ix_(rows, columns)].astype(np.int64), np.array(picture)
    for number in np.unique(ids[ids != 0]).tolist():
        colour = np.array((255,) * 3 if number == _IGNORED or number < 0 else _colour(number))
        pixels[ids == number] = pixels[ids == number] * (1 - _OPACITY) + colour * _OPACITY
    return Image.fromarray(pixels)


def _draw_boxes(picture: Image.Image, boxes: Array, labels: Array | None, classes: list[str] | None) -> None:
    draw, font, names = ImageDraw.Draw(picture), font_of(10), dict(enumerate(classes or []))
    for place, (left, top, right, bottom) in enumerate(boxes.tolist()):
        if right <= left or bottom <= top:
            continue
        label = 0 if labels is None else int(labels[place])
        draw.rectangle((left, top, max(right - 1, left), max(bottom - 1, top)), outline=_colour(label))
        name = printable(names.get(label, str(label)), 20)
        # A name that is much wider than its box would only hide others.
        if labels is not None and font.getlength(name) <= 1.5 * (right - left):
            draw.rectangle((left, top, left + font.getlength(name) + 2, top + 11), _colour(label))
            draw.text((left + 1, top - 1), name, "black", font)


def _draw_points(picture: Image.Image, objects: Array, scale: Array) -> None:
    """Odd and even points differ in colour, which in COCO's order shows left and right."""
    draw = ImageDraw.Draw(picture)
    for points in objects:
        for number, point in enumerate(points):
            if len(point) == 2 or point[2]:
                x, y = point[:2] * scale
                draw.ellipse((x - 2, y - 2, x + 2, y + 2), "yellow" if number % 2 else "cyan", "black")
