"""The table of contents that tar shards lack: each sample's key and label, and where its members lie."""

import contextlib
import functools
import random
from collections.abc import Iterable, Mapping
from typing import IO, NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.columns.parsed import Parsed, Writer
from feedline.columns.ragged import StringColumn
from feedline.errors import DataError
from feedline.io.parallel import in_order
from feedline.io.ranges import RandomFile, RemoteFile
from feedline.read import tar
from feedline.read.shards import already_parsed_shards, parsed_shards
from feedline.read.tar_keys import is_sample_member, keys_and_fields

_VERSION = 3
_MOST_FIELDS = 100
_LONGEST_LABEL = 4096
_CHUNKS_AT_ONCE = 16
_BYTES_WORTH_SHARING = 1 << 31


class Wanted(NamedTuple):
    """The fields that the caller has named."""

    image: str | None
    label: str | None
    """Its members' text goes into the index."""


class _Shard(NamedTuple):
    codec: str | None
    keys: StringColumn
    ranges: dict[str, Array]
    """By extension: (samples, 2) starts and stops, -1 where a sample has no such member."""
    labels: StringColumn
    """As written, and empty where a sample has none."""


def index_of_shards(files: list[RandomFile], wanted: Wanted) -> Parsed:
    """From the cache, or by reading every header.

    A large set keeps each shard's part as it is made. So processes with one cache folder share the work, a scan
    that was killed goes on where it stopped, and a new shard costs only its own.
    """
    options = _VERSION, *wanted
    # Parsing holds the GIL, so threads help only while they wait for a server or inflate.
    threads = min(len(files), 8 if isinstance(files[0], RemoteFile) else 2)
    scan = functools.partial(_scan, wanted=wanted, ahead=_CHUNKS_AT_ONCE // threads)

    def kept(file: RandomFile) -> _Shard:
        part = parsed_shards("tar", [file], lambda writer: _write([file], [scan(file)], writer), *options)
        ranges = {field: part.arrays[f".{field}"] for field in part.facts["fields"]}
        return _Shard(part.facts["codecs"][0], part.strings("keys"), ranges, part.strings("labels"))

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
    codecs, first_rows, are_ids = [], [0], True
    for file, shard in zip(files, shards, strict=True):
        for field in shard.ranges:
            if field not in fields:
                _check_room(fields, field, file.name)
                fields.append(field)
                writer.append(f".{field}", np.full((first_rows[-1], 2), -1, np.int64))
        for field in fields:
            writer.append(f".{field}", shard.ranges.get(field, np.full((len(shard.keys), 2), -1, np.int64)))
        # Plain class ids are kept as numbers too, so that no process needs a converted copy of its own.
        texts = shard.labels.whole().tolist() if are_ids else []
        are_ids &= all(text.isdecimal() and len(text) < 19 for text in texts)
        writer.append("classes", np.array(list(map(int, texts)) if are_ids else [], np.int64))
        writer.append_ragged("labels", shard.labels.data, np.diff(shard.labels.offsets))
        writer.append_ragged("keys", shard.keys.data, np.diff(shard.keys.offsets))
        codecs.append(shard.codec)
        first_rows.append(first_rows[-1] + len(shard.keys))
    writer.append("first rows", np.array(first_rows, np.int64))
    writer.facts.update(fields=fields, codecs=codecs, are_ids=are_ids)


def _scan(file: RandomFile, wanted: Wanted, ahead: int) -> _Shard:
    with file.open(ahead) as stream:
        codec = tar.codec_of(stream.read(512))
        if codec is None:
            return _samples(stream, file, wanted, None)
    inflated = tar.InflatedFile(file, codec)
    with inflated.open() as stream:
        return _samples(stream, inflated, wanted, codec)


def _samples(stream: IO[bytes], file: RandomFile, wanted: Wanted, codec: str | None) -> _Shard:
    """Members join their key's sample even if they lie apart, as in a tar made without sorting."""
    names, bounds, texts = list[str](), list[tuple[int, int]](), dict[int, bytes]()
    for name, start, stop in tar.members(stream, file.size, file.name):
        if not is_sample_member(name):
            continue
        if start < 0:
            raise DataError(f"{name} in {file.name} is a link: make the shard with tar's --dereference")
        if wanted.label and name.lower().endswith(f".{wanted.label}"):
            stream.seek(start)
            texts[len(names)] = stream.read(min(stop - start, _LONGEST_LABEL + 1))
        names.append(name)
        bounds.append((start, stop))
    keys: list[str] = []
    by_field: dict[str, dict[int, tuple[int, int]]] = {}
    labels, row_of, previous = dict[int, str](), dict[str, int](), None
    for place, (key, field) in enumerate(keys_and_fields(names, list(filter(None, wanted)))):
        if field not in by_field:
            _check_room(list(by_field), field, file.name)
        ranges = by_field.setdefault(field, {})
        if key not in row_of or row_of[key] in ranges:
            if key == previous:
                raise DataError(f"{file.name} holds {names[place]} twice in one sample")
            row_of[key] = len(keys)
            keys.append(key)
        ranges[row_of[key]], previous = bounds[place], key
        if field == wanted.label:
            labels[row_of[key]] = _label_text(texts[place], f"{names[place]} in {file.name}")
    arrays = {field: _by_row(ranges, len(keys)) for field, ranges in by_field.items()}
    label_texts = [labels.get(row, "") for row in range(len(keys))]
    return _Shard(codec, StringColumn.of(keys), arrays, StringColumn.of(label_texts))


def _label_text(content: bytes, member: str) -> str:
    with contextlib.suppress(UnicodeError):
        if len(content) <= _LONGEST_LABEL:
            return content.decode("utf-8-sig").strip()
    raise DataError(f"{member} should hold a number or a class's name, not {content[:40]!r}")


def _check_room(fields: list[str], field: str, source: str) -> None:
    if len(fields) >= _MOST_FIELDS:
        raise DataError(
            f"{source} has over {_MOST_FIELDS} kinds of member, such as .{fields[-1]} and .{field}. The "
            "members of one sample are named alike up to the first dot, so keys must not hold dots."
        )


def _by_row(ranges: Mapping[int, tuple[int, int]], rows: int) -> Array:
    array = np.full((rows, 2), -1, np.int64)
    array[list(ranges)] = list(ranges.values())
    return array
