"""How a data set shows itself. Nothing here reads more than a few rows."""

import base64
import io
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.category import CategoryColumn, MultiHotColumn
from feedline.columns.column import PICTURES, Column, ColumnOver, Source
from feedline.columns.dense import DenseColumn
from feedline.columns.encoded import DecodingColumn, EncodedImages
from feedline.columns.joined import JoinedColumn
from feedline.columns.ragged import ImageListColumn, RaggedColumn, StringColumn
from feedline.errors import DataError
from feedline.io.blobs import InMemory
from feedline.io.files import Files
from feedline.printing import Html, counted, html_table, printable

if TYPE_CHECKING:
    from PIL import Image

_MOST_COLUMNS, _ROWS_SHOWN, _NAMES_SHOWN, _THUMBNAIL, _LONGEST_CELL = 12, 6, 3, 64, 60


def one_line(sources: Mapping[str, Source], length: int) -> str:
    shown = list(sources.items())[:_MOST_COLUMNS]
    parts = [f"{printable(name, 40)}: {_kind_if_known(source.column)}" for name, source in shown]
    parts += [f"and {len(sources) - len(shown):,} more columns"] if len(sources) > len(shown) else []
    return f"Dataset({counted(length, 'row')}; {'; '.join(parts)})"


def page(sources: Mapping[str, Source], length: int) -> str:
    """A table of a few evenly spaced rows, since the first ones are often of one class."""
    shown = dict(list(sources.items())[:_MOST_COLUMNS])
    rows = np.unique(np.linspace(0, length - 1, min(length, _ROWS_SHOWN)).astype(np.int64))
    cells = [_cells(source, rows) for source in shown.values()]
    kinds = ["", *(_kind_if_known(source.column) for source in shown.values())]
    lines = [kinds, *zip((f"{row:,}" for row in rows), *cells, strict=True)]
    title = f"<p><b>Dataset</b>: {counted(length, 'row')}, {counted(len(sources), 'column')}</p>"
    return title + html_table(lines, ["", *shown])


def kind_of(column: Column) -> str:
    """Such as `uint8 28x28`, or `int64, 10 classes (cat, dog, ...)`."""
    if isinstance(column, JoinedColumn) and column.kind in PICTURES:
        return " and ".join(dict.fromkeys(kind_of(part.column) for part in column.parts))
    if column.calls_python and column.kind in PICTURES:
        return f"{column.dtype} {'masks' if column.kind == 'mask' else 'images'}"
    if column.kind == "instances":
        return "instance masks"
    if isinstance(column, DecodingColumn) and column.kind == "mask":
        return "encoded masks"
    if isinstance(column, DecodingColumn):
        return "encoded images" if isinstance(column, EncodedImages) else "resized images"
    if isinstance(column, ImageListColumn):
        return f"{column.dtype} images"
    if isinstance(column, CategoryColumn):
        return counted(len(column.names), "id")
    stored = column.parts[0].column if isinstance(column, JoinedColumn) else column
    if type(stored) is StringColumn or column.dtype.kind in "US":
        return "text"
    shape = ("?", *column.shape[1:]) if column.ragged else column.shape
    kind = f"{column.dtype} {'x'.join(map(str, shape))}".rstrip()
    if not (names := column.classes):
        return kind
    listed = [printable(name, 24) for name in names[:_NAMES_SHOWN]] + ["..."] * (len(names) > _NAMES_SHOWN)
    return f"{kind}, {counted(len(names), 'class', 'classes')} ({', '.join(listed)})"


def shown_values(source: Source, rows: Array) -> list[str]:
    """Of a column with one value a row: class ids as their names."""
    names = source.column.classes or []
    return [
        str(names[value]) if isinstance(value, int) and 0 <= value < len(names) else _short(value)
        for value in source.take(rows).reshape(len(rows)).tolist()
    ]


def scale_of(images: Array) -> tuple[float, float]:
    """The values to draw as black and white: 0 and 1, unless floats go beyond."""
    finite = images[np.isfinite(images)]
    return float(finite.min(initial=0)), float(finite.max(initial=1))


def thumbnail(image: Array, side: int, scale: tuple[float, float] = (0, 1)) -> "Image.Image":
    """In RGB, with a longer side of `side`. Enlarged pixels stay sharp."""
    from PIL import Image

    image = np.atleast_3d(image)
    image = image[..., :3] if image.shape[2] > 2 else image[..., 0]
    if image.dtype != np.uint8:
        levels = np.nan_to_num((image.astype(np.float32) - scale[0]) / (scale[1] - scale[0]))
        image = (levels.clip(0, 1) * 255).round().astype(np.uint8)
    picture = Image.fromarray(image).convert("RGB")
    factor = side / max(picture.size)
    size = max(round(picture.width * factor), 1), max(round(picture.height * factor), 1)
    resample = Image.Resampling.NEAREST if factor > 1 else Image.Resampling.BICUBIC
    return picture.resize(size, resample, reducing_gap=3)


def _kind_if_known(column: Column) -> str:
    return "not read yet" if column.is_unread else kind_of(column)


def _cells(source: Source, rows: Array) -> list[Any]:
    return [_cell(source.column, row) for row in source.locate(rows).tolist()]


def _cell(column: Column, row: int) -> str:
    while isinstance(column, JoinedColumn):
        column, row = column.part_of(row)
    stored = column.column if isinstance(column, ColumnOver) else column
    if isinstance(stored, EncodedImages) and not isinstance(stored.blobs, Files | InMemory):
        # One row of a shard may cost a download, or inflating all of it.
        return printable(column.describe(row))
    if column.calls_python or column.is_unread:
        return "..."
    if column.kind in PICTURES:
        return _picture(column, row)
    if not isinstance(column, DenseColumn | StringColumn | CategoryColumn | RaggedColumn | MultiHotColumn):
        return "..."
    if isinstance(column, MultiHotColumn) and column.classes:
        return printable(", ".join(column.classes[label] for label in column.ids.item(row)), _LONGEST_CELL)
    if column.shape == ():
        return printable(shown_values(Source(column, None), np.array([row]))[0], _LONGEST_CELL)
    values = column.item(row).reshape(-1)[:_LONGEST_CELL].tolist()
    return printable(f"[{', '.join(map(_short, values))}]", _LONGEST_CELL)


def _picture(column: Column, row: int) -> str:
    try:
        image = column.item(row)
    except (DataError, OSError) as error:
        return str(error)
    image = image.astype(np.float32) if column.kind == "mask" else image  # Small ids would all look black.
    file = io.BytesIO()
    thumbnail(image, _THUMBNAIL, (0, 1) if image.dtype == np.uint8 else scale_of(image)).save(file, "PNG")
    return Html(f'<img src="data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}">')


def _short(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
