"""Which of the pictures that come with an image are masks, whose values are class ids and not colours."""

import re

from feedline.columns.coerce import with_kind_of_size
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
    marked = dict(columns)
    for name, column in columns.items():
        if name != "image" and is_mask(name, column):
            marked[name] = column.as_masks()
        elif "image" in columns and isinstance(column, DenseColumn) and column.shape[:-2] == (1,):
            # PyTorch's masks are often (1, H, W).
            plane = with_kind_of_size(name, DenseColumn(column.whole()[:, 0]), columns["image"])
            marked[name] = plane if plane.kind == "mask" else column
    return marked


def is_mask(name: str, column: Column) -> bool:
    if column.kind != "image" or not isinstance(column, EncodedImages):
        return False
    is_named = names_masks(name) and not _PERHAPS_PHOTOGRAPHS.search(name)
    return holds_ids(column) or (is_named and _is_grey(column))


def _is_grey(column: Column) -> bool:
    try:
        column.as_masks().item(0)
    except DataError:
        return False
    return True
