"""The table of contents that tar shards lack: each sample's key and label, and where its members lie."""

import functools
import random
from collections.abc import Iterable, Mapping
from typing import IO, Any, NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.columns.parsed import Parsed, Writer
from feedline.columns.ragged import StringColumn
from feedline.errors import DataError
from feedline.io.find import in_order, is_hidden
from feedline.io.ranges import RandomFile, RemoteFile
from feedline.read import tar
from feedline.read.shards import already_parsed_shards, parsed_shards

_VERSION = 2
_MOST_FIELDS = 100
_LONGEST_LABEL = 64
_CHUNKS_AT_ONCE = 16
_BYTES_WORTH_SHARING = 1 << 31


class _Shard(NamedTuple):
    codec: str | None
    keys: StringColumn
    ranges: dict[str, Array]
    """By extension: (samples, 2) starts and stops, -1 where a sample has no such member."""
    labels: Array
    """NaN where a sample has none."""


def index_of_shards(files: list[RandomFile], label_field: str) -> Parsed:
    """From the cache, or by reading every header.

    A large set keeps each shard's part as it is made. So processes with one cache folder share the work, a scan
    that was killed goes on where it stopped, and a new shard costs only its own.
    """
    options = _VERSION, label_field
    # Parsing holds the GIL, so threads help only while they wait for a server or inflate.
    threads = min(len(files), 8 if isinstance(files[0], RemoteFile) else 2)
    scan = functools.partial(_scan, label_field=label_field, ahead=_CHUNKS_AT_ONCE // threads)

    def kept(file: RandomFile) -> _Shard:
        part = parsed_shards("tar", [file], lambda writer: _write([file], [scan(file)], writer), *options)
        ranges = {field: part.arrays[f".{field}"] for field in part.facts["fields"]}
        return _Shard(part.facts["codecs"][0], part.strings("keys"), ranges, part.arrays["labels"])

    def store(file: RandomFile) -> bool:
        kept(file)
        return already_parsed_shards("tar", [file], *options) is not None

    in_parts = len(files) > 1 and sum(file.size for file in files) > _BYTES_WORTH_SHARING
    if in_parts:
        if whole := already_parsed_shards("tar", files, *options):
            return whole
        # Each process takes an order of its own, and so seldom waits for another.
        for is_stored in in_order(store, random.Random().sample(files, len(files)), threads):
            if not is_stored:
                break  # The cache cannot be written, so this pass is in vain.

    def write(writer: Writer) -> None:
        _write(files, in_order(kept if in_parts else scan, files, threads), writer)

    return parsed_shards("tar", files, write, *options)


def _write(files: list[RandomFile], shards: Iterable[_Shard], writer: Writer) -> None:
    fields: list[str] = []
    codecs, first_rows, whole = [], [0], True
    for file, shard in zip(files, shards, strict=True):
        for field in shard.ranges:
            if field not in fields:
                _check_room(fields, field, file.name)
                fields.append(field)
                writer.append(f".{field}", np.full((first_rows[-1], 2), -1, np.int64))
        for field in fields:
            writer.append(f".{field}", shard.ranges.get(field, np.full((len(shard.keys), 2), -1, np.int64)))
        # In both forms, so that no reader needs a converted copy of its own.
        finite = np.isfinite(shard.labels)
        classes = np.where(finite, shard.labels, 0).astype(np.int64)
        writer.append("labels", shard.labels)
        writer.append("classes", classes)
        whole &= bool((classes == shard.labels).all())
        if not finite.all():
            writer.facts.setdefault("first unlabelled", first_rows[-1] + int(finite.argmin()))
        writer.append_ragged("keys", shard.keys.data, np.diff(shard.keys.offsets))
        codecs.append(shard.codec)
        first_rows.append(first_rows[-1] + len(shard.keys))
    writer.append("first rows", np.array(first_rows, np.int64))
    writer.facts.update(fields=fields, codecs=codecs, whole=whole)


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
    keys: list[str] = []
    by_field: dict[str, dict[int, tuple[int, int]]] = {}
    labels, row_of, previous = dict[int, float](), dict[str, int](), None
    for name, start, stop in tar.members(stream, file.size, file.name):
        folder, slash, base = name.rpartition("/")
        stem, _, field = base.partition(".")
        key, field, top = folder + slash + stem, field.lower(), name.partition("/")[0]
        if not stem or not field or (slash and is_hidden(folder)) or top[:2] == top[-2:] == "__":
            continue
        if start < 0:
            raise DataError(f"{name} in {file.name} is a link: make the shard with tar's --dereference")
        if field not in by_field:
            _check_room(list(by_field), field, file.name)
        ranges = by_field.setdefault(field, {})
        if key not in row_of or row_of[key] in ranges:
            if key == previous:
                raise DataError(f"{file.name} holds {name} twice in one sample")
            row_of[key] = len(keys)
            keys.append(key)
        ranges[row_of[key]], previous = (start, stop), key
        if field == label_field:
            stream.seek(start)
            text = stream.read(min(stop - start, _LONGEST_LABEL))
            try:
                labels[row_of[key]] = float(text.decode("utf-8-sig") if len(text) == stop - start else "")
            except ValueError:
                raise DataError(f"{name} in {file.name} should hold a number, not {text!r}") from None
    arrays = {field: _by_row(ranges, (len(keys), 2), -1) for field, ranges in by_field.items()}
    return _Shard(codec, StringColumn.of(keys), arrays, _by_row(labels, (len(keys),), np.nan))


def _check_room(fields: list[str], field: str, source: str) -> None:
    if len(fields) >= _MOST_FIELDS:
        raise DataError(
            f"{source} has over {_MOST_FIELDS} kinds of member, such as .{fields[-1]} and .{field}. A "
            "sample's key ends at the first dot of a file's name, so keys must not hold dots."
        )


def _by_row(values: Mapping[int, Any], shape: tuple[int, ...], absent: float) -> Array:
    array = np.full(shape, absent)
    if values:
        array[list(values)] = list(values.values())
    return array
