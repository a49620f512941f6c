"""Parquet, as Hugging Face and others write it."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline.columns.column import Column
from feedline.columns.dense import DenseColumn
from feedline.columns.encoded import EncodedImages
from feedline.data.dataset import Dataset
from feedline.errors import DataError, suggestion
from feedline.io.find import Paths
from feedline.read.common import as_labels, dataset_of
from feedline.read.origin import by_reference
from feedline.read.parquet_columns import JsonColumn, LazyColumn, unpack
from feedline.read.parquet_table import Cells, Table
from feedline.read.shards import CellColumn, shard_files, source_name

_IMAGE_NAMES = ("image", "img", "jpg", "jpeg", "png", "webp", "image_bytes")
_LABEL_NAMES = ("label", "labels", "fine_label", "cls")


@by_reference("path", in_place=["path"])
def parquet(
    path: Paths,
    *,
    image: str | None = None,
    label: str | None = None,
    classes: Sequence[str] | None = None,
    split: str | None = None,
    truncated: bool = False,
    as_stored: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Parquet files, read in place: a file, a folder, a pattern such as `train-*.parquet`, or a list.

    `image=` and `label=` name the columns that become `image` and `label`, where that is not plain. Labels
    that are strings are numbered in sorted order, or by `classes`. `split=` chooses among a folder's files.
    """
    table = Table(shard_files(path, (".parquet", ".parq", ".pq"), split))
    source, features = source_name(table.files), _features(table.schemas[0])
    if not len(table):
        raise DataError(f"{source} holds no rows")
    kinds = {name: features.get(name, {}).get("_type") for name in table.types}
    blobs = {name: cells for name in table.types if (cells := _cells(table, name)) is not None}
    pictures = [
        name for name in blobs if name == image or kinds[name] == "Image" or name.lower() in _IMAGE_NAMES
    ]
    image = _chosen(table, "image", image, ("image",), pictures)
    label = _chosen(table, "label", label, _LABEL_NAMES, [n for n in kinds if kinds[n] == "ClassLabel"])
    if image is None and len(pictures) > 1:
        raise DataError(f"{source} has several pictures a row, {pictures}: name the main one with image=")

    columns: dict[str, Column] = {}
    for name in table.types:
        column: Column
        if name == label:
            column = _labels(table, name, classes)
        elif name in pictures:
            column = EncodedImages(blobs[name], truncated, as_stored)
        elif name in blobs:
            column = CellColumn(blobs[name], bytes)
        elif "binary" in str(table.types[name]):
            continue  # Bytes within lists and structs have no column kind.
        else:
            column = LazyColumn(table, name)
            column.classes = _class_names(table, name)
        displaced = f"{name}_column" if name in ("image", "label", "index") else name
        columns["image" if name == image else "label" if name == label else displaced] = column
    return dataset_of(source, columns)


def _features(schema: Any) -> dict[str, dict[str, Any]]:
    """What Hugging Face's `datasets` noted about each column."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {name: feature for name, feature in features.items() if isinstance(feature, dict)}
    except (TypeError, KeyError, ValueError, AttributeError):
        return {}


def _cells(table: Table, name: str) -> Cells | None:
    import pyarrow as pa

    kind, part = table.types[name], None
    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind, part = kind.field("bytes").type, "bytes"
    return Cells(table, name, part) if str(kind) in ("binary", "large_binary", "binary_view") else None


def _chosen(
    table: Table, role: str, given: str | None, usual: Sequence[str], marked: list[str]
) -> str | None:
    """The column that plays `role`: the one given, one with a usual name, or the only one of its kind."""
    if given is None:
        named = [name for wanted in usual for name in table.types if name.lower() == wanted]
        return named[0] if named else marked[0] if len(marked) == 1 else None
    if given not in table.types:
        raise DataError(
            f"{role}={given!r} is not a column of {source_name(table.files)}, which has "
            f"{list(table.types)}.{suggestion(given, table.types)}"
        )
    return given


def _class_names(table: Table, name: str) -> list[str] | None:
    first, *others = (_features(schema).get(name, {}).get("names") for schema in table.schemas)
    for file, names in zip(table.files[1:], others, strict=True):
        if names != first:
            raise DataError(f"{file.name} and {table.files[0].name} name the classes of {name!r} differently")
    return [str(item) for item in first] if isinstance(first, list) else None


def _labels(table: Table, name: str, classes: Sequence[str] | None) -> Column:
    if isinstance(classes, str | Mapping | set | frozenset):
        raise TypeError(f"classes must be a list of names, in the order of their ids, not {classes!r}")
    column = unpack(table, name)
    if isinstance(column, JsonColumn):
        row = next((row for row, value in enumerate(column.whole()) if value is None), None)
        if row is not None:
            raise DataError(f"{table.describe(row, name)} is null: every row needs a label")
        return column
    names = _class_names(table, name)
    if column.dtype != object:
        if classes is not None and names not in (None, list(classes)):
            raise DataError(f"{table.files[0].name} names its own classes, and they differ from classes=")
        if isinstance(column, DenseColumn):
            column = DenseColumn(as_labels(column.array))
        column.classes = names if classes is None else list(classes)
        return column
    values = column.whole().tolist()
    names = sorted(set(values)) if classes is None else list(classes)
    ids = {text: number for number, text in enumerate(names)}
    labels = np.array([ids.get(value, -1) for value in values], np.int64)
    if labels[row := int(labels.argmin())] < 0:
        raise DataError(
            f"{table.describe(row, name)} is {values[row]!r}, which is not in classes=."
            f"{suggestion(values[row], names)}"
        )
    return DenseColumn(labels, names)
