"""Tables in memory: pandas, Polars, Arrow, and Hugging Face's data sets."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import PathLike
from feedline.columns.coerce import column_of
from feedline.columns.column import Column, Source
from feedline.columns.dense import DenseColumn
from feedline.columns.derived import AsInt64
from feedline.columns.encoded import EncodedImages
from feedline.columns.joined import JoinedColumn
from feedline.columns.masks import holds_ids
from feedline.columns.results import is_pil
from feedline.data.dataset import Dataset
from feedline.errors import DataError
from feedline.read.arrow import arrow_column
from feedline.read.arrow_images import ArrowBlobs, holds_files
from feedline.read.labels import Classes, label_names
from feedline.read.origin import absolute
from feedline.read.roles import Missing, Roles, Table, dataset_from
from feedline.read.table_images import Pictures

# Hugging Face stores these in small integers unasked, and gives int64 back.
_NARROWED = ("input_ids", "attention_mask", "token_type_ids", "special_tokens_mask")
_IMAGE_NAMES = ("image", "img")


def from_table(
    table: object,
    image: str | None = None,
    root: PathLike | None = None,
    label: str | Sequence[str] | None = None,
    client: str | None = None,
    features: Sequence[str] | None = None,
    *,
    separator: str | None = None,
    classes: Classes | None = None,
    missing: Missing = "raise",
    truncated: bool = False,
    as_stored: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Make a data set of a pandas or Polars data frame, an Arrow table, or a Hugging Face Dataset.

    Hugging Face's Image and ClassLabel features are understood, and its pictures stay encoded where they lie.

    A further Image column that holds class ids is a mask. `select`, `shuffle` and `train_test_split` are
    followed. A transform set with `with_transform` is refused, since it would be passed by: give it to the
    loader, or use `from_source`.

    Parameters
    ----------
    table : DataFrame, Table, Dataset, dict of columns, or list of dicts
        Later edits to it do not show.
    image : str, optional
        The column of paths, ids, addresses or encoded bytes that becomes ``image``. By default, the one of that
        name, or the only Image feature.
    root : path or address, optional
        The folder of the files. By default, the working folder.
    label : str or list of str, optional
        The column that becomes ``label``; by default, the one of that name, or the only ClassLabel feature.
        Names are numbered in sorted order, or as a categorical column has them. A list of numeric columns gives
        a float32 vector a row.
    client : str, optional
        The column that becomes ``client``, each row's owner; by default, one of that name.
    features : list of str, optional
        Numeric columns to gather into the float32 matrix ``x``, with NaN where a value is missing.
    separator : str, optional
        What parts several labels in one cell, which makes ``label`` multi-hot. By default it is found from
        the cells; "" takes each cell for one name.
    classes : list of str or dict, optional
        The class names in the order of their ids, or each name's id. Pass ``train.classes`` for a frame that
        may lack some.
    missing : {"raise", "drop", "keep"}
        What to do with rows that lack their label or picture. "keep" gives the label -100, or NaN.
    truncated : bool
        Whether to accept picture files that end early.
    as_stored : bool
        Whether to ignore EXIF orientation and drop alpha.
    storage_options : dict, optional
        Credentials and other settings of the store behind addresses, as fsspec takes them.

    Returns
    -------
    Dataset
        The columns in their roles, and all the others under their own names.

    Examples
    --------
    >>> frame = {"age": [31, 58], "dose": [0.5, 1.5], "outcome": ["well", "ill"]}
    >>> data = fl.from_table(frame, features=["age", "dose"], label="outcome")
    >>> data[1].x.tolist(), data.classes
    ([58.0, 1.5], ['ill', 'well'])
    """
    cells, notes, rows = _cells_of(table)
    if not cells:
        raise ValueError("the table has no columns")
    columns = {
        name: _column(name, values, notes.get(name, {}), truncated, as_stored)
        for name, values in cells.items()
    }
    if len(lengths := set(map(len, columns.values()))) > 1:
        raise ValueError(f"columns must be of equal length, but have {sorted(lengths)} rows")
    image = image or _main_picture(columns, root)
    for name, column in columns.items():
        if name != image and isinstance(column, EncodedImages) and holds_ids(column):
            columns[name] = column.as_masks()
    label = _main_label(columns) if label is None else label
    shared: Callable[[list[str]], list[str]] = sorted
    if isinstance(label, str) and label in columns:
        classes = notes.get(label, {}).get("categories") if classes is None and not separator else classes
        if rows is not None:  # The splits of one Hugging Face data set get one numbering.
            shared = functools.partial(_all_names, columns[label])
    if rows is not None:
        columns = {name: JoinedColumn([Source(column, rows)]) for name, column in columns.items()}
    length = len(next(iter(columns.values())))
    roles = Roles(
        image, absolute(root, storage_options), label, client, features, separator, classes, missing
    )
    pictures = Pictures(Path.cwd(), truncated, as_stored, storage_options=storage_options)
    return dataset_from(Table("the table", length, columns, "row {}".format), roles, pictures, shared)


def _cells_of(table: Any) -> tuple[dict[str, Any], dict[str, dict[str, Any]], Any]:
    """Each column as an Arrow array or a list; what is known of its type; and the rows shown, if not all."""
    import pyarrow as pa

    libraries = {each.__module__.partition(".")[0] for each in type(table).__mro__}
    if isinstance(table, str | Path):
        raise TypeError(
            f"from_table takes a table in memory: read the file with fl.read.table({str(table)!r})"
        )
    if "datasets" in libraries:
        return _hugging_face(table)
    if "pandas" in libraries:
        return *_pandas(table), None
    if "polars" in libraries:
        return *_polars(table.lazy().collect()), None
    if isinstance(table, Mapping):
        return {str(name): values for name, values in table.items()}, {}, None
    if isinstance(table, list) and all(isinstance(row, Mapping) for row in table):
        names = dict.fromkeys(name for row in table for name in row)
        return {str(name): [row.get(name) for row in table] for name in names}, {}, None
    try:
        table = table if isinstance(table, pa.Table) else pa.table(table)
    except (TypeError, ValueError):
        raise TypeError(
            f"from_table takes a pandas or Polars DataFrame, an Arrow table or a Hugging Face Dataset, not a "
            f"{type(table).__name__}. For arrays, use fl.from_arrays"
        ) from None
    noted = (
        json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
        .get("info", {})
        .get("features", {})
    )
    return _by_name(table.column_names, table.columns), _as_notes(noted), None


def _hugging_face(dataset: Any) -> tuple[dict[str, Any], dict[str, dict[str, Any]], Any]:
    if isinstance(dataset, Mapping):
        raise TypeError(f"choose one of the splits {list(dataset)}, as in from_table(splits['train'])")
    if not hasattr(dataset, "data"):
        raise TypeError("a streaming data set has no rows to look up: load it without streaming=True")
    if dataset.format["type"] == "custom":
        raise ValueError(
            "the data set has a transform of its own, which from_table would pass by. Give the transform to the "
            "Loader and call dataset.reset_format(), or keep it with fl.from_source(dataset)"
        )
    # `select`, `shuffle` and `train_test_split` only map the rows. Copying them would copy every picture.
    rows = None if dataset._indices is None else dataset._indices.column(0).to_numpy().astype(np.int64)
    shown = dataset.column_names if dataset.format["output_all_columns"] else dataset.format["columns"]
    cells = {name: dataset.data.table.column(name) for name in dataset.column_names if name in shown}
    notes = _as_notes(dataset.features.to_dict())
    return cells, {name: {**notes.get(name, {}), "table": dataset.data} for name in cells}, rows


def _as_notes(features: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Of a list, what Hugging Face notes of its items."""
    return {name: note.get("feature", note) for name, note in features.items() if isinstance(note, dict)}


def _pandas(frame: Any) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    import pyarrow as pa

    frame = frame.to_frame() if frame.ndim == 1 else frame
    if all(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()  # A named index is data, such as each row's id.
    columns, notes = [], {}
    for name, series in frame.items():
        if series.dtype == "category" and all(isinstance(each, str) for each in series.cat.categories):
            notes[str(name)] = {"categories": list(series.cat.categories)}
        try:
            columns.append(pa.array(series))
        except (pa.ArrowException, OverflowError):  # Pictures, paths, matrices, or values of mixed types.
            columns.append(series.tolist())
    return _by_name(frame.columns, columns), notes


def _polars(frame: Any) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    enums = {name: dtype for name, dtype in frame.schema.items() if type(dtype).__name__ == "Enum"}
    notes = {name: {"categories": dtype.categories.to_list()} for name, dtype in enums.items()}
    return _by_name(frame.columns, frame.to_arrow().columns), notes


def _by_name(headings: Sequence[object], columns: Sequence[Any]) -> dict[str, Any]:
    names = list(map(str, headings))
    if len(set(names)) < len(names):
        raise DataError(f"the table has two columns named {max(names, key=names.count)!r}: rename one")
    return dict(zip(names, columns, strict=True))


def _column(name: str, values: Any, note: Mapping[str, Any], truncated: bool, as_stored: bool) -> Column:
    import pyarrow as pa

    if isinstance(values, Column):
        return values
    if isinstance(values, list) and any(isinstance(each, Path) or is_pil(each) for each in values[:1]):
        return DenseColumn(np.fromiter(values, object, len(values)))
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        return column_of(
            name, values.copy() if isinstance(values, np.ndarray) else values, name in _IMAGE_NAMES
        )
    if holds_files(values):
        files = ArrowBlobs(name, values, note.get("table"))
        if note.get("_type") == "Image" or (
            note.get("_type") in (None, "Value") and files.starts_with_a_picture()
        ):
            return EncodedImages(files, truncated, as_stored)
    column = arrow_column(values)
    if "table" in note and name in _NARROWED and column.dtype.kind == "i":
        return AsInt64(column)
    if note.get("_type") == "ClassLabel":
        column.classes = list(map(str, note["names"]))
    return column


def _main_picture(columns: Mapping[str, Column], root: object) -> str | None:
    pictures = [name for name, column in columns.items() if isinstance(column, EncodedImages)]
    if root is not None or not pictures:
        return None
    usual = [name for name in pictures if name.lower() in _IMAGE_NAMES]
    if len(pictures) > 1 and not usual:
        raise DataError(f"the table has several pictures a row, {pictures}: name the main one with image=")
    return (usual or pictures)[0]


def _main_label(columns: Mapping[str, Column]) -> str | None:
    """Beside `input_ids`, a column keeps the name under which its model takes it."""
    if "label" in columns:
        return "label"
    named = [name for name, column in columns.items() if column.classes is not None and not column.shape]
    return named[0] if len(named) == 1 and "input_ids" not in columns else None


def _all_names(labels: Column, own_names: list[str]) -> list[str]:
    return sorted({*own_names, *label_names(labels)})
