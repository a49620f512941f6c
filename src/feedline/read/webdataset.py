"""WebDataset: tar files in which `key.jpg`, `key.cls` and so on make one sample."""

import functools
import gzip
import io
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column
from feedline.columns.dense import DenseColumn
from feedline.columns.encoded import EncodedImages
from feedline.columns.parsed import Parsed
from feedline.columns.ragged import StringColumn
from feedline.data.dataset import Dataset
from feedline.errors import DataError, suggestion
from feedline.io.find import Paths
from feedline.io.packed import Packed
from feedline.io.ranges import CHUNK_BYTES, RandomFile, RemoteFile
from feedline.order.steps import offsets_of
from feedline.read import tar
from feedline.read.common import dataset_of
from feedline.read.origin import by_reference
from feedline.read.shards import CellColumn, ShardBlobs, shard_files, source_name
from feedline.read.tar_index import index_of_shards

_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_IMAGES = ("jpg", "jpeg", "png", "webp", "avif", "gif", "bmp", "tif", "tiff", "ppm", "pgm", "pbm", "jp2")
_BLOCK_BYTES = 2 * CHUNK_BYTES
_LARGEST_INFLATED_MEMBER = 1 << 30


@by_reference("path", in_place=["path"])
def webdataset(
    path: Paths,
    *,
    image: str | None = None,
    label: str | None = None,
    split: str | None = None,
    truncated: bool = False,
    as_stored: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Tar shards, read in place: a file, a folder, a pattern such as `train-{000..146}.tar`, or a list.

    Columns are `image`, `label` (from `.cls`), `key`, and one for each other extension. `image=` and `label=`
    name other extensions for those two. `split=` chooses among the files of a folder.
    """
    files = shard_files(path, _SUFFIXES, split)
    label_field = (label or "cls").lower().lstrip(".")
    index = index_of_shards(files, label_field)
    codecs, fields, source = index.facts["codecs"], index.facts["fields"], source_name(files)
    files = [
        tar.InflatedFile(file, codec) if codec else file for file, codec in zip(files, codecs, strict=True)
    ]
    if not fields:
        raise DataError(f"{source} holds no samples: members are named like 0001.jpg and 0001.cls")
    for name in (image, label):
        if name is not None and name.lower().lstrip(".") not in fields:
            raise DataError(f"{source} has no .{name} members, only {fields}.{suggestion(name, fields)}")
    pictures = [image.lower().lstrip(".")] if image else _picture_fields(index, source)

    def members(*fields: str) -> _Members:
        ranges = {field: np.asarray(index.arrays[f".{field}"]) for field in fields}
        return _Members(files, np.asarray(index.arrays["first rows"]), index.strings("keys"), ranges)

    columns: dict[str, Column] = {"key": index.strings("keys")}
    for field in fields:
        if field not in (*pictures, label_field):
            blobs = members(field)
            is_picture = field.rpartition(".")[2] in _IMAGES
            converter = functools.partial(_value, field)
            column = (
                EncodedImages(blobs, truncated, as_stored) if is_picture else CellColumn(blobs, converter)
            )
            name = field.removesuffix(".gz")
            columns[name if name not in ("image", "label", "index", *columns) else f"{field}_member"] = column
    if pictures:
        columns["image"] = EncodedImages(members(*pictures), truncated, as_stored)
    if label_field in fields:
        columns["label"] = _labels(index, members(label_field))
    return dataset_of(source, columns)


class _Members(ShardBlobs):
    """The members with one extension; or with any of several, of which each sample has one."""

    def __init__(
        self, files: Sequence[RandomFile], first_rows: Array, keys: StringColumn, ranges: dict[str, Array]
    ) -> None:
        """The arrays are memory maps that a machine's processes share, so none is ever copied whole."""
        super().__init__(files, first_rows, "/".join(ranges))
        self._keys, self._ranges = keys, ranges
        self._is_remote = any(isinstance(file, RemoteFile) for file in files)

    @functools.cached_property
    def blocks(self) -> Array:  # type: ignore[override]
        cuts = [self.first_rows]
        for first, stop in itertools.pairwise(self.first_rows.tolist()):
            starts = self._ranges_of(slice(first, stop))[:, 0]
            present = np.flatnonzero(starts >= 0)
            cuts.append(first + present[1:][np.diff(starts[present] // _BLOCK_BYTES) != 0])
        return np.unique(np.concatenate(cuts))

    def absent(self, rows: Array) -> Array:
        return self._ranges_of(rows)[:, 0] < 0

    def prefetch(self, rows: Array) -> None:
        if self._is_remote:
            self.expect_ranges(rows, self._ranges_of(rows))

    def read(self, rows: Array) -> Packed:
        self.prefetch(rows)
        packed = self.read_ranges(rows, self._ranges_of(rows))
        for place in np.flatnonzero(self.absent(rows)).tolist():
            packed.errors[place] = DataError(f"{self.describe(rows[place])} is missing")
        return packed

    def describe(self, row: int) -> str:
        return f"{self._keys.item(row)}.{self.field} in {self.files[self.file_numbers(row)].name}"

    def opener(self, rows: Array) -> tuple[Callable[[], "_Members"], Array]:
        rows, places = np.unique(rows, return_inverse=True)
        numbers, counts = np.unique(self.file_numbers(rows), return_counts=True)
        files, keys = (
            [self.files[number] for number in numbers],
            StringColumn.of(self._keys.take(rows).tolist()),
        )
        ranges = {self.field: self._ranges_of(rows)}
        return functools.partial(_Members, files, offsets_of(counts), keys, ranges), places

    def _ranges_of(self, rows: Array | slice) -> Array:
        return functools.reduce(np.maximum, (ranges[rows] for ranges in self._ranges.values()))


def _picture_fields(index: Parsed, source: str) -> list[str]:
    """The extensions that make up `image`: those of pictures, provided that no sample has two."""
    fields = [field for field in index.facts["fields"] if field.rpartition(".")[2] in _IMAGES]
    fields = [field for field in fields if field in _IMAGES] or fields
    if len(fields) > 1 and np.max(sum((index.arrays[f".{f}"][:, 0] >= 0).view(np.uint8) for f in fields)) > 1:
        raise DataError(f"samples of {source} have several pictures, {fields}: name the main one with image=")
    return fields


def _labels(index: Parsed, members: _Members) -> Column:
    if (row := index.facts.get("first unlabelled")) is not None:
        raise DataError(f"{members.describe(row)} is missing, though other samples have labels")
    labels = index.arrays["labels"]
    return DenseColumn(index.arrays["classes"] if index.facts["whole"] else labels.astype(np.float32))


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
