"""Which of the pictures that come with an image are masks, whose values are class ids and not colours."""

import re

from feedline.columns.column import Column
from feedline.columns.dense import DenseColumn
from feedline.columns.encoded import EncodedImages
from feedline.columns.masks import holds_ids
from feedline.errors import DataError
from feedline.read.part_names import names_masks

# In restoration and translation, these are photographs.
_PERHAPS_PHOTOGRAPHS = re.compile(r"target|truth|gts?\b", re.IGNORECASE)


def with_masks(columns: dict[str, Column]) -> dict[str, Column]:
    """The columns, with those that hold masks marked so that they keep their ids and move with the image."""
    image = columns.get("image")
    marked = dict(columns)
    for name, column in columns.items():
        if name != "image" and is_mask(name, plane := _without_channel(column), image):
            marked[name] = plane.as_masks()
    return marked


def is_mask(name: str, column: Column, image: Column | None = None) -> bool:
    if column.kind == "image" and isinstance(column, EncodedImages):
        is_named = names_masks(name) and not _PERHAPS_PHOTOGRAPHS.search(name)
        return holds_ids(column) or (is_named and _is_grey(column))
    if image is None or column.kind != "values" or column.is_unread or not names_masks(name):
        return False
    is_plane = len(column.shape) == 2 or column.shape[2:] == (1,)
    return is_plane and column.dtype.kind in "biuf" and column.shape[:2] == image.shape[:2]


def _without_channel(column: Column) -> Column:
    """PyTorch's masks are often (1, H, W)."""
    has_channel = isinstance(column, DenseColumn) and len(column.shape) == 3 and column.shape[0] == 1
    return DenseColumn(column.whole()[:, 0]) if has_channel else column


def _is_grey(column: Column) -> bool:
    try:
        column.as_masks().item(0)
    except DataError:
        return False
    return True
