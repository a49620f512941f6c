"""Contact sheets."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from feedline.aliases import Array
from feedline.cli.output import writing
from feedline.data.display import thumbnail
from feedline.printing import printable

TILE, LARGE_TILE = 112, 224
_GAP, _GROUP_GAP, _CAPTION, _TITLE = 3, 14, 24, 40
_TILES_ACROSS = {TILE: 12, LARGE_TILE: 8}


class Tile(NamedTuple):
    picture: Image.Image
    caption: str = ""
    """It runs on under the following tiles of its group, as far as the next caption."""


def tile(image: Array, caption: str = "", scale: tuple[float, float] = (0, 1), side: int = TILE) -> Tile:
    return Tile(thumbnail(image, side, scale), caption)


def denormalised(images: Array, normalize: Any) -> Array:
    """(..., C) images as they were before `normalize`, if any."""
    return images if normalize is None else images * np.float32(normalize.std) + np.float32(normalize.mean)


def picture_format(path: Path) -> str:
    name = Image.registered_extensions().get(path.suffix.lower())
    if name not in ("PNG", "JPEG", "WEBP", "PDF", "TIFF", "BMP", "GIF"):
        raise ValueError(f"{path} must end in the name of a picture format, such as .png or .jpg")
    return name


def save_sheet(groups: Sequence[Sequence[Tile]], title: str, path: Path) -> None:
    length = max(map(len, groups))
    side = max(max(picture.size) for group in groups for picture, _ in group)
    across = min(max(_TILES_ACROSS[side] // length, 1), len(groups))
    margin = _GROUP_GAP if length > 1 else _GAP
    pitch = length * (side + _GAP) - _GAP + margin
    font, heading = font_of(13), font_of(16)
    width = max(2 * _GROUP_GAP + across * pitch - margin, 480)
    sheet = Image.new("RGB", (width, _TITLE + -(-len(groups) // across) * (side + _CAPTION) + _GAP), "white")
    draw = ImageDraw.Draw(sheet)
    draw.text((_GROUP_GAP, 11), _fitted(title, heading, width - 2 * _GROUP_GAP), "black", heading)
    for number, group in enumerate(groups):
        top = _TITLE + number // across * (side + _CAPTION)
        for place, (picture, caption) in enumerate(group):
            left = _GROUP_GAP + number % across * pitch + place * (side + _GAP)
            draw.rectangle((left, top, left + side - 1, top + side - 1), "#eeeeee")
            sheet.paste(picture, (left + (side - picture.width) // 2, top + (side - picture.height) // 2))
            end = next((later for later in range(place + 1, len(group)) if group[later].caption), len(group))
            draw.text((left, top + side + 2), _fitted(caption, font, (end - place) * side), "black", font)
    with writing(path):
        sheet.save(path, picture_format(path))


@functools.cache
def font_of(size: int) -> Any:
    """Pillow's own has few letters beyond English."""
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)
    except OSError:
        return ImageFont.load_default(size)


def _fitted(text: str, font: Any, width: int) -> str:
    text = whole = printable(text, 300)
    while text and font.getlength(text if text == whole else f"{text}...") > width:
        text = text[:-1]
    return text if text == whole else f"{text}..."
