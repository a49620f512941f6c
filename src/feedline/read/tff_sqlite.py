"""TensorFlow Federated's SQLite files, without TensorFlow."""

import contextlib
import lzma
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.parsed import Writer, parsed
from feedline.data.dataset import Dataset
from feedline.errors import DataError, suggestion
from feedline.read.common import dataset_of, existing_file, first_bytes
from feedline.read.fields import Fields, column_names, stored_columns
from feedline.read.origin import by_reference

if TYPE_CHECKING:
    from feedline.read.tf_example import Feature

SQLITE_MAGIC = b"SQLite format 3\0"
LZMA_MAGICS = (b"\xfd7zXZ\0", b"\x5d\0\0")
_BATCH_BYTES = 1 << 21


@by_reference("path")
def tff_sqlite(
    path: PathLike, split: str = "train", *, image_shape: tuple[int, ...] | None = None
) -> Dataset:
    """Read one split of a TensorFlow Federated database, without TensorFlow.

    The split is converted once, into the cache folder.

    A compressed file is unpacked meanwhile, which takes room for the whole database. A feature may hold
    numbers, or one UTF-8 string or image file. Values come as stored: in TFF's EMNIST, 1 is the background.

    Parameters
    ----------
    path : path or address
        A `.sqlite` or `.sqlite.lzma` file.
    split : str, default "train"
        The split's name in the file, such as "all_train".
    image_shape : tuple of int, optional
        The file stores no shapes, so by default images are taken to be square, and grey or RGB.
    storage_options : dict, optional
        For fsspec, if `path` is an address.

    Returns
    -------
    Dataset
        A column for each feature, with `pixels` as `image`, and `client`.

    Examples
    --------
    >>> import sqlite3
    >>> example = b"\\n\\x10\\n\\x0e\\n\\x05label\\x12\\x05\\x1a\\x03\\n\\x01\\x07"  # {"label": 7}
    >>> database = sqlite3.connect("tiny.sqlite")
    >>> _ = database.executescript(f'''
    ...     CREATE TABLE client_metadata AS SELECT 'ann' client_id, 'train' split_name, 1 num_examples;
    ...     CREATE TABLE examples AS
    ...     SELECT 'ann' client_id, 'train' split_name, x'{example.hex()}' serialized_example_proto''')
    >>> database.close()
    >>> fl.read.tff_sqlite("tiny.sqlite").column("label").tolist()
    [7]
    """
    source = existing_file(path, "a .sqlite or .sqlite.lzma file")
    shape = None if image_shape is None else tuple(image_shape)

    def parse(writer: Writer) -> None:
        with _opened(source, writer) as database:
            _convert(database, split, shape, Fields(source, writer))

    return dataset_of(path, stored_columns(parsed("tff", _with_log(source), parse, split, shape), source))


def split_names(source: Path) -> list[str]:
    def parse(writer: Writer) -> None:
        with _opened(source, writer) as database:
            writer.facts["splits"] = _splits(database)

    return parsed("tff", _with_log(source), parse).facts["splits"]


def _with_log(source: Path) -> list[Path]:
    """Rows that are not yet checkpointed lie in the log."""
    return [source, *(log for log in [Path(f"{source}-wal")] if log.exists() and log.stat().st_size)]


@contextlib.contextmanager
def _opened(source: Path, writer: Writer) -> Iterator[Any]:
    import sqlite3

    start = first_bytes(source, len(SQLITE_MAGIC))
    if not start.startswith((SQLITE_MAGIC, *LZMA_MAGICS)):
        raise DataError(f"{source} is neither an SQLite file nor an LZMA-compressed one")
    unpacked = (
        contextlib.nullcontext(source) if start == SQLITE_MAGIC else writer.scratch_file(_blocks(source))
    )
    try:
        with unpacked as file:
            mode = "mode=ro" if Path(f"{file}-wal").exists() else "immutable=1"
            with contextlib.closing(sqlite3.connect(f"{file.as_uri()}?{mode}", uri=True)) as database:
                _check_tables(database, source)
                yield database
    except (sqlite3.Error, lzma.LZMAError, EOFError) as error:
        raise DataError(f"{source} is truncated, damaged or not a TFF database: {error}") from None


def _blocks(source: Path) -> Iterator[bytes]:
    with lzma.open(source) as file:
        while block := file.read(1 << 24):
            yield block


def _convert(database: Any, split: str, image_shape: tuple[int, ...] | None, fields: Fields) -> None:
    from feedline.read.tf_example import BadExampleError, parse_examples

    source = fields.source
    expected = _client_sizes(database, source, split)
    ids = sorted(expected)
    places = {client: place for place, client in enumerate(ids)}
    counts = np.zeros(len(ids), np.int64)
    names: dict[str, str] = {}
    for clients, messages in _batches(database, split):
        if strays := set(clients) - places.keys():
            raise DataError(f"{source} has examples of client {min(strays)!r}, whom client_metadata lacks")
        owner = f"the rows from client {clients[0]!r} on"
        try:
            features = parse_examples(messages)
        except BadExampleError as error:
            raise DataError(f"{source}: a row of client {clients[error.example]!r} {error.fault}") from None
        names = names or column_names(source, features)
        if features.keys() != set(names.values()):
            raise DataError(f"{source}: {owner} have the features {[*features]}, not {[*names.values()]}")
        for name, field in names.items():
            _add(fields, name, features[field], image_shape, owner)
        codes = np.fromiter(map(places.__getitem__, clients), np.int32, len(clients))
        np.add.at(counts, codes, 1)
        fields.add_owners(codes)
    for client, count in zip(ids, counts.tolist(), strict=True):
        if count != expected[client]:
            raise DataError(
                f"{source} is incomplete: client {client!r} has {count:,} examples in {split!r}, "
                f"but client_metadata says {expected[client]}"
            )
    if not names:
        raise DataError(f"{source} holds no examples in {split!r}")
    fields.name_clients(ids)


def _check_tables(database: Any, source: Path) -> None:
    # Tables only: a view could compute for ever.
    tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    if not tables >= {"examples", "client_metadata"}:
        raise DataError(f"{source} has the tables {sorted(tables)}, not TFF's examples and client_metadata")


def _splits(database: Any) -> list[str]:
    query = "SELECT DISTINCT split_name FROM client_metadata"
    return sorted(str(name) for (name,) in database.execute(query))


def _client_sizes(database: Any, source: Path, split: str) -> dict[str, int]:
    query = "SELECT CAST(client_id AS TEXT), num_examples FROM client_metadata WHERE split_name = ?"
    if sizes := dict(database.execute(f"{query} AND client_id NOT NULL", (split,))):
        return sizes
    splits = _splits(database)
    raise DataError(f"{source} has no split {split!r}, but {splits}.{suggestion(split, splits)}")


def _batches(database: Any, split: str) -> Iterator[tuple[list[str], list[bytes]]]:
    """Clients and messages, in the order stored. Going through an index would jump about the file."""
    cursor = database.execute(
        "SELECT IFNULL(CAST(client_id AS TEXT), ''), IFNULL(CAST(serialized_example_proto AS BLOB), x'00') "
        "FROM examples NOT INDEXED WHERE split_name = ?",
        (split,),
    )
    count = 256
    while rows := cursor.fetchmany(count):
        messages = [row[1] for row in rows]
        yield [row[0] for row in rows], messages
        count = min(max(1, _BATCH_BYTES * len(rows) // (1 + sum(map(len, messages)))), 2 * count, 1 << 14)


def _add(fields: Fields, name: str, feature: "Feature", shape: tuple[int, ...] | None, owner: str) -> None:
    if feature.values.dtype == np.uint8:
        fields.add_text(name, feature.values, feature.lengths, owner)
    elif name == "image":
        fields.add(name, _images(fields.source, feature, shape, owner), owner)
    else:
        fields.add_ragged(name, feature.values, feature.lengths, owner)


def _images(source: Path, feature: "Feature", shape: tuple[int, ...] | None, owner: str) -> Array:
    values, size = feature.values, int(feature.lengths[0])
    if shape is None:
        # No number is both a square and three times one.
        shape = (math.isqrt(size),) * 2
        shape = shape if math.prod(shape) == size else (math.isqrt(size // 3), math.isqrt(size // 3), 3)
    if not size or (feature.lengths != math.prod(shape)).any():
        raise DataError(
            f"{source}: the images in {owner} have {np.unique(feature.lengths)[:5].tolist()} values, "
            f"which does not fit the shape {shape}. Give their one shape with image_shape=."
        )
    if values.dtype.kind == "i":
        if values.min() < 0 or values.max() > 255:
            raise DataError(f"{source}: the images in {owner} have whole values outside 0 to 255")
        values = values.astype(np.uint8)
    return values.reshape(-1, *shape)
