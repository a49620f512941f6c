"""WebDataset: tar files in which `key.jpg`, `key.cls` and so on make one sample."""

import functools
import gzip
import io
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from feedline.columns.column import Column
from feedline.columns.dense import DenseColumn
from feedline.columns.encoded import EncodedImages
from feedline.columns.parsed import Parsed
from feedline.data.dataset import Dataset
from feedline.errors import DataError, one_of, suggestion
from feedline.io.find import Paths
from feedline.io.ranges import RandomFile
from feedline.read import tar
from feedline.read.common import dataset_of, without_unlabelled
from feedline.read.labels import Classes, client_column, label_column, label_names
from feedline.read.origin import by_reference
from feedline.read.second_pictures import is_mask
from feedline.read.shards import CellColumn, shard_classes, shard_files, source_name
from feedline.read.tar_index import Wanted, index_of_shards
from feedline.read.tar_members import Members

SUFFIXES = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_IMAGES = ("jpg", "jpeg", "png", "webp", "avif", "gif", "bmp", "tif", "tiff", "ppm", "pgm", "pbm", "jp2")
_LARGEST_INFLATED_MEMBER = 1 << 30


@by_reference("path", in_place=["path"])
def webdataset(
    path: Paths,
    *,
    image: str | None = None,
    label: str | None = None,
    classes: Sequence[str] | Mapping[str, int] | None = None,
    separator: str | None = None,
    missing: Literal["raise", "drop"] = "raise",
    split: str | None = None,
    truncated: bool = False,
    as_stored: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read tar shards in place, in which `key.jpg`, `key.cls` and so on make one sample.

    Parameters
    ----------
    path : path, address or list
        A file, a folder, a pattern such as `train-{000..146}.tar`, or a list of those.
    image, label : str, optional
        The extensions of the members that become `image` and `label`: by default, the pictures' and `cls`.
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
        `image`, `label`, `key`, and a column for each other extension.

    Examples
    --------
    >>> import pathlib, tarfile
    >>> with tarfile.open("shard-0.tar", "w") as shard:
    ...     for name, text in {"a.txt": "a tabby", "a.cls": "3"}.items():
    ...         _ = pathlib.Path(name).write_text(text)
    ...         shard.add(name)
    >>> row = fl.read.webdataset("shard-0.tar")[0]
    >>> row.txt, int(row.label)
    ('a tabby', 3)
    """
    drops = one_of("missing", missing, ("raise", "drop")) == "drop"
    image, label = (name and name.lower().lstrip(".") for name in (image, label))
    files, label_field = shard_files(path, SUFFIXES, split), label or "cls"
    wanted = Wanted(image, None if _is_picture(label_field) or label_field == "npy" else label_field)
    index, source = index_of_shards(files, wanted), source_name(files)
    fields = index.facts["fields"]
    if not fields:
        raise DataError(f"{source} holds no samples: members are named like 0001.jpg and 0001.cls")
    for name in (image, label):
        if name is not None and name not in fields:
            raise DataError(f"{source} has no .{name} members, only {fields}.{suggestion(name, fields)}")
    plain_files = [
        tar.InflatedFile(file, codec) if codec else file
        for file, codec in zip(files, index.facts["codecs"], strict=True)
    ]

    def members(*fields: str) -> Members:
        ranges = {field: np.asarray(index.arrays[f".{field}"]) for field in fields}
        return Members(plain_files, np.asarray(index.arrays["first rows"]), index.strings("keys"), ranges)

    def column_of(field: str) -> Column:
        if _is_picture(field):
            return EncodedImages(members(field), truncated, as_stored)
        if field == wanted.label:
            return _labels(files, wanted, index, members(field), classes, separator, drops)
        cells = CellColumn(members(field), functools.partial(_value, field))
        return client_column(cells, cells.describe) if field == "client" else cells

    others = [field for field in fields if field != label_field]
    pictures = [image] if image else _main_pictures(index, source, others, column_of)
    columns: dict[str, Column] = {"key": index.strings("keys")}
    for field in others:
        if field not in pictures:
            name = field.removesuffix(".gz")
            is_taken = name in ("image", "label", "index", *columns)
            columns[f"{field}_member" if is_taken else name] = column_of(field)
    if pictures:
        columns["image"] = EncodedImages(members(*pictures), truncated, as_stored)
    if label_field in fields:
        columns["label"] = column_of(label_field)
    dataset = dataset_of(source, columns)
    return without_unlabelled(dataset) if drops else dataset


def _is_picture(field: str) -> bool:
    return field.rpartition(".")[2] in _IMAGES


def _main_pictures(
    index: Parsed, source: str, fields: list[str], column_of: Callable[[str], Column]
) -> list[str]:
    """The extensions that make up `image`: those of pictures other than masks, if no sample has two."""

    def overlap(fields: list[str]) -> bool:
        present = ((index.arrays[f".{field}"][:, 0] >= 0).view(np.uint8) for field in fields)
        return len(fields) > 1 and bool(np.max(sum(present)) > 1)

    pictures = list(filter(_is_picture, fields))
    pictures = [field for field in pictures if field in _IMAGES] or pictures
    if overlap(pictures):
        pictures = [field for field in pictures if not is_mask(field, column_of(field))] or pictures
    if overlap(pictures):
        raise DataError(
            f"samples of {source} have several pictures, {pictures}: name the main one with image="
        )
    return pictures


def _labels(
    files: list[RandomFile],
    wanted: Wanted,
    index: Parsed,
    members: Members,
    classes: Classes | None,
    separator: str | None,
    keep_missing: bool,
) -> Column:
    if index.facts["are_ids"] and classes is None and not separator:
        return DenseColumn(index.arrays["classes"])
    if not keep_missing and (absent := members.absent(np.arange(len(members)))).any():
        raise DataError(
            f"{members.describe(int(absent.argmax()))} is missing, though other samples have labels"
        )

    def names_in(others: list[RandomFile]) -> list[str]:
        return label_names(index_of_shards(others, wanted).strings("labels"))

    column = label_column(
        index.strings("labels"),
        classes=classes,
        separator=separator,
        keep_missing=keep_missing,
        describe=members.describe,
        shared=lambda own: shard_classes(files, own, names_in),
    )
    is_real = isinstance(column, DenseColumn) and column.dtype == np.float64
    return DenseColumn(column.whole().astype(np.float32)) if is_real else column


def _value(field: str, data: bytes) -> Any:
    """By extension. Anything unknown stays bytes: pickles above all, which would run code."""
    rest, _, extension = field.rpartition(".")
    if extension == "gz":
        return _value(rest, _inflated(data))
    if extension in ("txt", "text", "transcript"):
        return data.decode("utf-8-sig")
    if extension in ("cls", "cls2", "index", "inx", "id"):
        return int(data)
    if extension in ("json", "jsn"):
        return json.loads(data)
    return np.load(io.BytesIO(data), allow_pickle=False) if extension == "npy" else data


def _inflated(data: bytes) -> bytes:
    # In steps, because a read sets aside all that it is asked for.
    stream, inflated = gzip.GzipFile(fileobj=io.BytesIO(data)), io.BytesIO()
    while inflated.write(stream.read(1 << 16)):
        if inflated.tell() > _LARGEST_INFLATED_MEMBER:
            raise ValueError("it inflates to over 1 GiB")
    return inflated.getvalue()
