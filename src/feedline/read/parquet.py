"""Parquet, as Hugging Face, Spark and others write it."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from feedline.columns.column import Column
from feedline.columns.dense import DenseColumn
from feedline.columns.encoded import EncodedImages
from feedline.data.dataset import Dataset
from feedline.errors import DataError, one_of, suggestion
from feedline.io.find import Paths
from feedline.io.ranges import RandomFile
from feedline.read.common import as_labels, dataset_of, without_unlabelled
from feedline.read.embedded import starts_image
from feedline.read.labels import Classes, class_ids, client_column, label_column, label_names, names_by_id
from feedline.read.origin import by_reference
from feedline.read.parquet_cells import Cells, cells_of
from feedline.read.parquet_columns import ImageListsColumn, LazyColumn, unpack
from feedline.read.parquet_objects import ObjectColumn
from feedline.read.parquet_partitions import partitions_of
from feedline.read.parquet_table import Table
from feedline.read.part_names import names_masks
from feedline.read.second_pictures import is_mask
from feedline.read.shards import CellColumn, relative_names, shard_classes, shard_files, source_name

SUFFIXES = (".parquet", ".parq", ".pq")
_IMAGE_NAMES = ("image", "img", "jpg", "jpeg", "png", "webp", "image_bytes")
_LABEL_NAMES = ("label", "labels", "fine_label", "cls")


@by_reference("path", in_place=["path"])
def parquet(
    path: Paths,
    *,
    image: str | None = None,
    label: str | None = None,
    client: str | None = None,
    classes: Sequence[str] | Mapping[str, int] | None = None,
    separator: str | None = None,
    missing: Literal["raise", "drop"] = "raise",
    split: str | None = None,
    truncated: bool = False,
    as_stored: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read Parquet files in place, one image at a time.

    Parameters
    ----------
    path : path, address or list
        A file, a folder, a pattern such as `train-*.parquet`, or a list of those.
    image, label, client : str, optional
        The columns that become `image`, `label` and `client`, where their names do not say.
    classes : list of str or dict, optional
        The names of the classes in the order of their ids, or a dict from name to id. By default, labels
        that are names are numbered in sorted order, alike in all the splits that lie together.
    separator : str, optional
        What parts several labels in one cell, which makes `label` multi-hot. By default it is found from
        the cells; "" parts nothing.
    missing : {"raise", "drop"}, default "raise"
        What to do with rows whose label is absent, or marked so as with `NA`.
    split : str, optional
        Which split to read, going by the names of the files and their folders.
    truncated : bool, default False
        Accept image files that end early.
    as_stored : bool, default False
        Ignore EXIF orientation and drop alpha, as torchvision does.
    storage_options : dict, optional
        For fsspec, if `path` is an address.

    Returns
    -------
    Dataset
        Every column of the files, and those in the names of folders such as `label=3`.

    Examples
    --------
    >>> import pyarrow as pa, pyarrow.parquet as pq
    >>> pq.write_table(pa.table({"label": ["dog", "cat"], "x": [0.5, 1.5]}), "train.parquet")
    >>> pq.write_table(pa.table({"label": ["dog"], "x": [2.5]}), "test.parquet")
    >>> test = fl.read.parquet("test.parquet")
    >>> test.columns, test.column("label").tolist()
    (('x', 'label'), [1])
    """
    drops = one_of("missing", missing, ("raise", "drop")) == "drop"
    table = _table(path, split)
    source, features = source_name(table.files), _features(table.schemas[0])
    if not len(table):
        raise DataError(f"{source} holds no rows")
    kinds = {name: features.get(name, {}).get("_type") for name in table.types}
    label = _chosen(table, "label", label, _LABEL_NAMES, [n for n in kinds if kinds[n] == "ClassLabel"])
    client = _chosen(table, "client", client, ("client",), [])
    blobs = {name: cells for name in table.types if (cells := cells_of(table, name)) is not None}
    pictures = {
        name: EncodedImages(blobs[name], truncated, as_stored)
        for name in blobs
        if name == image or kinds[name] == "Image" or name.lower() in _IMAGE_NAMES
    }
    image = _main_picture(table, image, pictures)

    def column_of(name: str) -> Column:
        if name in pictures:
            return pictures[name]
        if name in blobs and (image or name == label) and _holds_images(blobs[name]):
            picture = EncodedImages(blobs[name], truncated, as_stored)
            if name == label or is_mask(name, picture):
                return picture
        if name == label:
            return _labels(table, name, classes, separator, drops)
        if name == client:
            return client_column(unpack(table, name), partial(table.describe, name=name))
        if name in blobs:
            return CellColumn(blobs[name], bytes)
        if _item_feature(features.get(name, {})).get("_type") == "Image":
            return ImageListsColumn(table, name, truncated, as_stored)
        column = LazyColumn(table, name)
        column.classes = _class_names(table, name)
        return column

    names = {name: f"{name}_column" for name in ("image", "label", "client", "index")}
    names |= {name: role for role, name in {"image": image, "label": label, "client": client}.items() if name}
    dataset = dataset_of(source, {names.get(name, name): column_of(name) for name in table.types})
    return without_unlabelled(dataset) if drops else dataset


def _table(path: Paths, split: str | None) -> Table:
    files = shard_files(path, SUFFIXES, split)
    is_folder = all(file.name.startswith(str(path)) for file in files)
    paths = [file.name.removeprefix(str(path)) for file in files] if is_folder else relative_names(files)
    partitions = partitions_of(paths)
    if split is not None:
        partitions.pop("split", None)
    return Table(files, partitions)


def _features(schema: Any) -> dict[str, dict[str, Any]]:
    """What Hugging Face's `datasets` noted about each column."""
    try:
        noted = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        # Older releases write a list's feature as a list of one.
        noted = {
            name: {"feature": item[0]} if isinstance(item, list) else item for name, item in noted.items()
        }
    except (TypeError, LookupError, ValueError, AttributeError):
        return {}
    return {name: feature for name, feature in noted.items() if isinstance(feature, dict)}


def _item_feature(feature: dict[str, Any]) -> dict[str, Any]:
    """That of a list's items; for any other column, its own."""
    return feature["feature"] if isinstance(feature.get("feature"), dict) else feature


def _holds_images(cells: Cells) -> bool:
    return starts_image(cells.read(np.zeros(1, np.int64))[0][:16].tobytes())


def _main_picture(table: Table, given: str | None, pictures: dict[str, EncodedImages]) -> str | None:
    candidates = [name for name in pictures if not names_masks(name)] or list(pictures)
    if len(candidates) > 1:
        candidates = [name for name in candidates if not is_mask(name, pictures[name])] or candidates
    image = _chosen(table, "image", given, ("image",), candidates)
    if image is None and candidates:
        source = source_name(table.files)
        raise DataError(f"{source} has several pictures a row, {candidates}: name the main one with image=")
    return image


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
    noted = [
        (file.name, _item_feature(_features(schema).get(name, {})).get("names"))
        for file, schema in zip(table.files, table.schemas, strict=True)
        if name in schema.names or name in table.partitions
    ]
    first_file, first = noted[0]
    for file, names in noted:
        if names != first:
            raise DataError(f"{file} and {first_file} name the classes of {name!r} differently")
    return [str(item) for item in first] if isinstance(first, list) else None


def _labels(
    table: Table, name: str, classes: Classes | None, separator: str | None, keep_missing: bool
) -> Column:
    column, names = unpack(table, name), _class_names(table, name)
    given = None if classes is None else names_by_id(class_ids(classes))
    if names and given and names != given:
        raise DataError(f"{table.files[0].name} names its own classes, and they differ from classes=")
    if isinstance(column, ObjectColumn):
        values = column.whole().tolist()
        if None in values and not keep_missing:
            raise DataError(f"{table.describe(values.index(None), name)} is null: every row needs a label")
        if "struct" in str(table.types[name]):
            return column
    elif isinstance(column, DenseColumn) and (column.shape or (column.dtype.kind in "biu" and not given)):
        return DenseColumn(as_labels(column.array), given or names)
    elif column.ragged:
        return column.changed(classes=given or names)

    def names_in(files: list[RandomFile]) -> list[str]:
        other = Table(files, partitions_of([file.name for file in files]))
        return label_names(unpack(other, name)) if name in other.types and len(other) else []

    return label_column(
        column,
        classes=classes,
        separator=separator,
        keep_missing=keep_missing,
        describe=partial(table.describe, name=name),
        shared=lambda own: shard_classes(table.files, own, names_in),
    )
