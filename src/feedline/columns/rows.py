"""Rows of several columns as Python values, as `dataset[i]` and users' functions get them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.codecs.pixels import Pixels
from feedline.columns.column import PICTURES, Calls, Column, Source
from feedline.errors import DataError, RowErrors

LISTS = (list, tuple, np.ndarray)
_ROWS_SAMPLED, _COMPUTED_ROWS_SAMPLED = 256, 8
_FIRST_QUARTER_TURN = 5  # Of EXIF's orientations, from here on they swap height and width.


def lookup(count: int) -> Calls:
    """For reading so many rows outside a loader."""
    return Calls(np.zeros(count, np.uint64), is_lookup=True)


def image_of(sources: Mapping[str, Source]) -> Source | None:
    """The picture whose geometry the others follow."""
    images = {name: source for name, source in sources.items() if source.column.kind == "image"}
    return images.get("image") or next(iter(images.values()), None)


def values_of(
    sources: Mapping[str, Source], names: Iterable[str], rows: Array, calls: Calls
) -> dict[str, Any]:
    """For each name an array or a list, with an unpadded value for each row. Raises RowErrors."""
    values = {}
    for name in names:
        column, located = sources[name].column.compute(sources[name].locate(rows), calls)
        located = np.arange(len(rows)) if located is None else located
        try:
            values[name] = _values(column, located)
        except DataError as error:
            raise RowErrors(_errors(column, located) or {0: error}) from None
        if column.kind == "mask" and not sources[name].column.calls_python:
            values[name] = [
                _upright(sources, row, mask) for row, mask in zip(rows, values[name], strict=True)
            ]
    return values


def row_of(sources: Mapping[str, Source], names: Iterable[str], row: int) -> dict[str, Any]:
    """One row, outside a loader."""
    try:
        return {
            name: values[0] for name, values in values_of(sources, names, np.array([row]), lookup(1)).items()
        }
    except RowErrors as failed:
        [error] = failed.errors.values()
        raise error from error.__cause__


def picture_of(sources: Mapping[str, Source], name: str, row: int) -> Any:
    return row_of(sources, [name], row)[name]


def lengths_of(column: Column, rows: Array) -> Array:
    """The number of values in each row; -1 for one that fails, or that is not a list."""
    try:
        if column.ragged:
            return column.lengths(rows)
        if column.shape or column.dtype != object:
            return np.full(len(rows), (*column.shape, -1)[0])
        lists = column.take(rows)
        return np.array([len(each) if isinstance(each, LISTS) else -1 for each in lists], np.int64)
    except (DataError, RowErrors):
        if len(rows) == 1:
            return np.full(1, -1)
    return np.concatenate([lengths_of(column, half) for half in np.array_split(rows, 2)])


def sampled_lengths(*sources: Source) -> Array:
    """For each source, the lengths of the same few rows: those that have a length in all."""
    column, rows = sources[0]
    count = len(column if rows is None else rows)
    most = _COMPUTED_ROWS_SAMPLED if any(each.column.calls_python for each in sources) else _ROWS_SAMPLED
    chosen = np.unique(np.linspace(0, count - 1, min(count, most)).astype(np.int64))
    lengths = np.array([lengths_of(each.column, each.locate(chosen)) for each in sources])
    return lengths[:, (lengths >= 0).all(axis=0)]


def _values(column: Column, rows: Array) -> Any:
    if column.kind in (*PICTURES, "instances"):
        items = [column.item(row) for row in rows.tolist()]
        return [np.atleast_3d(item) for item in items] if column.kind in ("image", "paired") else items
    if column.ragged:
        values, lengths = column.unpadded(rows)
        ends = lengths.cumsum().tolist()
        return [values[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    values = column.take(rows)
    return values.tolist() if values.dtype.kind in "OU" and values.ndim == 1 else values


def _errors(column: Column, rows: Array) -> dict[int, Exception]:
    errors: dict[int, Exception] = {}
    for place in range(len(rows)):
        try:
            _values(column, rows[place : place + 1])
        except DataError as error:
            errors[place] = error
    return errors


def _upright(sources: Mapping[str, Source], row: int, mask: Array) -> Array:
    """A mask that is stored as its image is, turned as the image's EXIF says."""
    image = image_of(sources)
    if image is None or not image.column.decoded or image.column.computes:
        return mask
    from feedline.codecs.geometry import shown_table, view_of

    opened = image.column.open_images(image.locate(np.array([row])))
    turns = opened.orientations
    if turns is None or turns[0] == 1:
        return mask
    if (
        turns[0] >= _FIRST_QUARTER_TURN
        and mask.shape[0] != mask.shape[1]
        and mask.shape[:2] == tuple(opened.sizes[0])
    ):
        return mask  # It was drawn on the upright picture.
    planes = np.atleast_3d(mask)
    stored = Pixels.of_images([planes], mask.dtype, planes.shape[2])
    table = shown_table(stored.table, np.array([mask.shape[:2]]), turns)
    turned = view_of(replace(stored, table=table), 0).copy()
    return turned if mask.ndim == 3 else turned[..., 0]
