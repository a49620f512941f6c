"""WebDataset: tar files in which `key.jpg`, `key.cls` and so on make one sample."""

import functools
import gzip
import io
import json
from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.data.column import Column
from feedline.data.dataset import Dataset
from feedline.data.dense import DenseColumn
from feedline.data.encoded import EncodedImages
from feedline.data.origin import by_reference
from feedline.data.parsed import Parsed, Writer
from feedline.errors import DataError, suggestion
from feedline.images.packed import Packed
from feedline.read import tar
from feedline.read.common import dataset_of
from feedline.read.shards import CellColumn, ShardBlobs, parsed_shards, shard_files, source_name
from feedline.remote.files import CHUNK_BYTES, RandomFile, RemoteFile
from feedline.remote.find import Paths, in_order, is_hidden

_VERSION = 1
_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_IMAGES = ("jpg", "jpeg", "png", "webp", "avif", "gif", "bmp", "tif", "tiff", "ppm", "pgm", "pbm", "jp2")
_BLOCK_BYTES = 2 * CHUNK_BYTES
_MOST_FIELDS = 100
_LONGEST_LABEL = 64
_LARGEST_INFLATED_MEMBER = 1 << 30
_CHUNKS_AT_ONCE = 16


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
    scan = functools.partial(_write_index, files, label_field)
    index = parsed_shards("tar", files, scan, _VERSION, label_field)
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

    columns: dict[str, Column] = {"key": index.strings("keys")}
    for field in fields:
        if field not in (*pictures, label_field):
            blobs = _Members(files, index, [field])
            is_picture = field.rpartition(".")[2] in _IMAGES
            converter = functools.partial(_value, field)
            column = (
                EncodedImages(blobs, truncated, as_stored) if is_picture else CellColumn(blobs, converter)
            )
            name = field.removesuffix(".gz")
            columns[name if name not in ("image", "label", "index", *columns) else f"{field}_member"] = column
    if pictures:
        columns["image"] = EncodedImages(_Members(files, index, pictures), truncated, as_stored)
    if label_field in fields:
        columns["label"] = _labels(index, _Members(files, index, [label_field]))
    return dataset_of(source, columns)


class _Members(ShardBlobs):
    """The members with one extension; or with any of several, of which each sample has one."""

    def __init__(self, files: Sequence[RandomFile], index: Parsed, fields: list[str]) -> None:
        super().__init__(files, index.arrays["first rows"], "/".join(fields))
        self._keys = index.strings("keys")
        self._ranges = functools.reduce(np.maximum, (np.asarray(index.arrays[f".{name}"]) for name in fields))
        self._is_remote = any(isinstance(file, RemoteFile) for file in files)

    @functools.cached_property
    def blocks(self) -> Array:  # type: ignore[override]
        starts = self._ranges[:, 0]
        present = np.flatnonzero(starts >= 0)
        return np.union1d(self.first_rows, present[1:][np.diff(starts[present] // _BLOCK_BYTES) != 0])

    def absent(self, rows: Array) -> Array:
        return self._ranges[rows, 0] < 0

    def expect(self, rows: Array) -> None:
        if self._is_remote:
            self.expect_ranges(rows, self._ranges[rows])

    def read(self, rows: Array) -> Packed:
        self.expect(rows)
        packed = self.read_ranges(rows, self._ranges[rows])
        for place in np.flatnonzero(self.absent(rows)).tolist():
            packed.errors[place] = DataError(f"{self.describe(rows[place])} is missing")
        return packed

    def describe(self, row: int) -> str:
        return f"{self._keys.item(row)}.{self.field} in {self.files[self.file_numbers(row)].name}"


class _Shard(NamedTuple):
    codec: str | None
    keys: list[str]
    ranges: dict[str, dict[int, tuple[int, int]]]
    """By extension, then by row."""
    labels: dict[int, float]


def _write_index(files: list[RandomFile], label_field: str, writer: Writer) -> None:
    # Parsing holds the GIL, so threads help only while they wait for a server or inflate.
    threads = min(len(files), 8 if isinstance(files[0], RemoteFile) else 2)
    scan = functools.partial(_scan, label_field=label_field, ahead=_CHUNKS_AT_ONCE // threads)
    fields: list[str] = []
    codecs, first_rows = [], [0]
    for file, shard in zip(files, in_order(scan, files, threads), strict=True):
        for field in shard.ranges:
            if field not in fields:
                _check_room(fields, field, file.name)
                fields.append(field)
                writer.append(f".{field}", np.full((first_rows[-1], 2), -1, np.int64))
        for field in fields:
            writer.append(f".{field}", _by_row(shard.ranges.get(field, {}), (len(shard.keys), 2), -1))
        writer.append("labels", _by_row(shard.labels, (len(shard.keys),), np.nan))
        writer.append_strings("keys", shard.keys)
        codecs.append(shard.codec)
        first_rows.append(first_rows[-1] + len(shard.keys))
    writer.append("first rows", np.array(first_rows, np.int64))
    writer.facts.update(fields=fields, codecs=codecs)


def _by_row(values: Mapping[int, Any], shape: tuple[int, ...], absent: float) -> Array:
    array = np.full(shape, absent)
    if values:
        array[list(values)] = list(values.values())
    return array


def _scan(file: RandomFile, label_field: str, ahead: int) -> _Shard:
    with file.open(ahead) as stream:
        codec = tar.codec_of(stream.read(512))
        if codec is None:
            return _samples(stream, file, label_field, None)
    inflated = tar.InflatedFile(file, codec)
    with inflated.open() as stream:
        return _samples(stream, inflated, label_field, codec)


def _samples(stream: IO[bytes], file: RandomFile, label_field: str, codec: str | None) -> _Shard:
    """Members join their key's sample even if they lie apart, as in a tar made without sorting."""
    shard, row_of, previous = _Shard(codec, [], {}, {}), dict[str, int](), None
    for name, start, stop in tar.members(stream, file.size, file.name):
        folder, slash, base = name.rpartition("/")
        stem, _, field = base.partition(".")
        key, field, top = folder + slash + stem, field.lower(), name.partition("/")[0]
        if not stem or not field or (slash and is_hidden(folder)) or top[:2] == top[-2:] == "__":
            continue
        if start < 0:
            raise DataError(f"{name} in {file.name} is a link: make the shard with tar's --dereference")
        if field not in shard.ranges:
            _check_room(list(shard.ranges), field, file.name)
        ranges = shard.ranges.setdefault(field, {})
        if key not in row_of or row_of[key] in ranges:
            if key == previous:
                raise DataError(f"{file.name} holds {name} twice in one sample")
            row_of[key] = len(shard.keys)
            shard.keys.append(key)
        ranges[row_of[key]], previous = (start, stop), key
        if field == label_field:
            stream.seek(start)
            text = stream.read(min(stop - start, _LONGEST_LABEL))
            try:
                shard.labels[row_of[key]] = float(
                    text.decode("utf-8-sig") if len(text) == stop - start else ""
                )
            except ValueError:
                raise DataError(f"{name} in {file.name} should hold a number, not {text!r}") from None
    return shard


def _check_room(fields: list[str], field: str, source: str) -> None:
    if len(fields) >= _MOST_FIELDS:
        raise DataError(
            f"{source} has over {_MOST_FIELDS} kinds of member, such as .{fields[-1]} and .{field}. A "
            "sample's key ends at the first dot of a file's name, so keys must not hold dots."
        )


def _picture_fields(index: Parsed, source: str) -> list[str]:
    """The extensions that make up `image`: those of pictures, provided that no sample has two."""
    fields = [field for field in index.facts["fields"] if field.rpartition(".")[2] in _IMAGES]
    fields = [field for field in fields if field in _IMAGES] or fields
    if len(fields) > 1 and np.max(sum(index.arrays[f".{field}"][:, 0] >= 0 for field in fields)) > 1:
        raise DataError(f"samples of {source} have several pictures, {fields}: name the main one with image=")
    return fields


def _labels(index: Parsed, members: _Members) -> Column:
    labels = index.arrays["labels"]
    if not (finite := np.isfinite(labels)).all():
        raise DataError(
            f"{members.describe(int(finite.argmin()))} is missing, though other samples have labels"
        )
    return DenseColumn(labels.astype(np.int64) if (labels % 1 == 0).all() else labels.astype(np.float32))


def _value(field: str, data: bytes) -> Any:
    """By extension. Anything unknown stays bytes: pickles above all, which would run code."""
    rest, _, extension = field.rpartition(".")
    if extension == "gz":
        inflated = gzip.GzipFile(fileobj=io.BytesIO(data)).read(_LARGEST_INFLATED_MEMBER + 1)
        if len(inflated) > _LARGEST_INFLATED_MEMBER:
            raise ValueError("it inflates to over 1 GiB")
        return _value(rest, inflated)
    if extension in ("txt", "text", "transcript"):
        return data.decode("utf-8-sig")
    if extension in ("cls", "cls2", "index", "inx", "id"):
        return int(data)
    if extension in ("json", "jsn"):
        return json.loads(data)
    return np.load(io.BytesIO(data), allow_pickle=False) if extension == "npy" else data
