"""Files of ready token ids: raw, with llm.c's header, NumPy's, and Megatron's with their index."""

import functools
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from feedline.aliases import Array, PathLike
from feedline.errors import DataError, whole_number
from feedline.io.address import Address
from feedline.io.copies import local_copy
from feedline.read.origin import absolute
from feedline.read.shards import place_of, shard_files
from feedline.text.arrays import MappedFile, TokenArrays
from feedline.text.corpus import Corpus, corpus_of

SUFFIXES = (".bin", ".npy")

_NUMPY_MAGIC = b"\x93NUMPY"
# llm.c: 256 int32s, of which the first three are a magic number, a version and the number of tokens.
_LLMC_HEADER = 1024
_LLMC_TYPES = {struct.pack("<i", 20240520): "<u2", struct.pack("<i", 20240801): "<u4"}
# Megatron: a magic string, a version, a type, and counts of sequences and documents. Then each sequence's
# length as int32, and then each one's first byte as int64.
_MEGATRON_HEADER = struct.Struct("<9sQBQQ")
_MEGATRON_TYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}
_NOT_IDS = {".txt", ".json", ".jsonl", ".csv", ".tsv", ".parquet", ".arrow", ".npz", ".pt", ".gz", ".zst"}
_SAMPLED = 1 << 16
_ID_LIMIT = 1 << 31


class _Layout(NamedTuple):
    dtype: np.dtype[Any]
    offset: int
    length: int


def tokens(
    paths: PathLike | Sequence[PathLike],
    dtype: DTypeLike | None = None,
    *,
    split: str | None = None,
    vocab_size: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Corpus:
    """Map files of token ids, end to end, as one corpus.

    Parameters
    ----------
    paths : path, pattern or address, or a list of them
        Raw `.bin` files, llm.c's, `.npy` files, or Megatron's `.bin` with its `.idx` beside it. A folder stands
        for its `.bin` and `.npy` files, sorted by name.
    dtype : dtype, optional
        That of raw files. By default uint16, or the wider type that the ids plainly have.
    split : str, optional
        Take only the files that are named after this split. A folder with several splits needs it.
    vocab_size : int, optional
        Loading an id that is not below it is an error, which names the file and the place.
    storage_options : dict, optional
        For fsspec, where `paths` are addresses. Such files are first copied to the cache.

    Returns
    -------
    Corpus

    Examples
    --------
    >>> np.arange(100, dtype=np.uint16).tofile("train_0.bin")
    >>> np.arange(50, dtype=np.uint16).tofile("train_1.bin")
    >>> fl.text.tokens("train_*.bin")
    Corpus(150 tokens)
    """
    asked = None if dtype is None else np.dtype(dtype)
    if asked is not None and asked.kind not in "iu":
        raise TypeError(f"dtype must be a type of whole numbers, such as 'uint16', not {asked}")
    limit = _ID_LIMIT if vocab_size is None else whole_number("vocab_size", vocab_size, 1)
    places = absolute(paths, storage_options)
    files = _files(places, split)
    layouts = [_declared(path, index, asked) for path, index in files]
    if raw := [path for (path, _), layout in zip(files, layouts, strict=True) if layout is None]:
        raw_type = _likely_type(max(raw, key=lambda path: path.stat().st_size)) if asked is None else asked
    parts = [
        MappedFile(path, *(layout or _raw(path, raw_type)))
        for (path, _), layout in zip(files, layouts, strict=True)
    ]
    arrays = TokenArrays(parts, limit)
    for start, part in zip(arrays.offsets, parts, strict=False):
        size = min(len(part), _SAMPLED)
        arrays.read(start + np.array([0, len(part) - size]), np.full(2, size))
    return corpus_of(
        arrays, None, functools.partial(tokens, places, asked, split=split, vocab_size=vocab_size)
    )


def _files(places: Any, split: str | None) -> list[tuple[Path, Path | None]]:
    """Each file of ids, with its index where it has one."""
    named: Any = [_without_index(place) for place in (places if isinstance(places, list) else [places])]
    files: list[tuple[Path, Path | None]] = []
    for file in shard_files(named, SUFFIXES, split):
        place = place_of(file)
        if str(place).endswith(".idx"):
            continue
        if isinstance(place, Path):
            index = place.with_suffix(".idx")
            files.append((place.absolute(), index if index.is_file() else None))
        else:
            remote = place.sibling(place.url.removesuffix(".bin") + ".idx")
            files.append((local_copy(place), local_copy(remote) if _exists(remote) else None))
    if not files:
        raise DataError(f"{places} names only indexes: name the .bin files too")
    return files


def _without_index(place: Path | Address) -> Path | Address:
    """Megatron's users name a data set by its index, or by the start that its two files share."""
    if isinstance(place, Path) and not place.is_dir():
        data = Path(str(place).removesuffix(".idx") + ".bin")
        if data.is_file() and (place.suffix == ".idx" or not place.exists()):
            return data
    return place


def _exists(address: Address) -> bool:
    try:
        return address.stat() is not None
    except FileNotFoundError:
        return False


def _declared(path: Path, index: Path | None, asked: np.dtype[Any] | None) -> _Layout | None:
    """What a header or an index says of the file, checked against its size. None for a raw file."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(12)
    if start.startswith(_NUMPY_MAGIC):
        layout = _numpy(path)
    elif start[:4] in _LLMC_TYPES:
        layout = _Layout(np.dtype(_LLMC_TYPES[start[:4]]), _LLMC_HEADER, int.from_bytes(start[8:], "little"))
    elif index is not None:
        layout = _megatron(index)
    else:
        return None
    if asked is not None and asked.itemsize != layout.dtype.itemsize:
        raise DataError(f"{index or path} says that its ids are {layout.dtype}, not {asked}: leave out dtype")
    if (expected := layout.offset + layout.length * layout.dtype.itemsize) != size:
        raise DataError(
            f"{path} ends at byte {size:,}, but the {layout.length:,} {layout.dtype} ids that "
            f"{index or 'its header'} announces end at byte {expected:,}: it is cut short or damaged"
        )
    return layout


def _numpy(path: Path) -> _Layout:
    header = np.lib.format
    try:
        with path.open("rb") as file:
            read = (
                header.read_array_header_1_0
                if header.read_magic(file)[0] == 1
                else header.read_array_header_2_0
            )
            (shape, by_column, dtype), offset = read(file), file.tell()
    except Exception as error:  # NumPy passes on whatever Python's tokenizer and parser raise.
        raise DataError(f"{path} has a damaged header: {error}") from error
    if dtype.kind not in "iu" or by_column:
        order = " in Fortran order" if by_column else ""
        raise DataError(f"{path} holds {dtype}{order}, but token ids are whole numbers in C order")
    return _Layout(dtype, offset, int(np.prod(shape)))


def _megatron(index: Path) -> _Layout:
    with index.open("rb") as file:
        header = file.read(_MEGATRON_HEADER.size).ljust(_MEGATRON_HEADER.size)
    magic, version, code, sequences, documents = _MEGATRON_HEADER.unpack(header)
    if (magic, version) != (b"MMIDIDX\0\0", 1) or code not in _MEGATRON_TYPES:
        raise DataError(f"{index} does not start as Megatron's index of token ids does")
    if (size := index.stat().st_size) < _MEGATRON_HEADER.size + 12 * sequences + 8 * documents:
        raise DataError(f"{index} is cut short at byte {size:,}: it announces {sequences:,} sequences")
    lengths = MappedFile(index, np.dtype("<i4"), _MEGATRON_HEADER.size, sequences).array
    return _Layout(np.dtype(_MEGATRON_TYPES[code]), 0, int(lengths.sum(dtype=np.int64)))


def _raw(path: Path, dtype: np.dtype[Any]) -> _Layout:
    size = path.stat().st_size
    count, over = divmod(size, dtype.itemsize)
    if not size:
        raise DataError(f"{path} is empty")
    if path.suffix.lower() in _NOT_IDS:
        raise DataError(f"{path} is not named as raw token ids are: for text, see fl.text.tokenize")
    if over:
        raise DataError(
            f"{path} has {size:,} bytes, so its last {dtype} id, at byte {size - over:,}, is incomplete: "
            "it is cut short, or needs another dtype"
        )
    sample = np.fromfile(path, dtype, min(count, _SAMPLED))
    if dtype.itemsize > 2 and _looks_narrower(sample):
        place = int(np.argmax(sample.view(f"u{dtype.itemsize}") >> (4 * dtype.itemsize) > 0))
        raise DataError(
            f"{path}, token {place:,}: {sample[place]:,} looks like two ids side by side, so the file is not "
            f"{dtype}. Try dtype='uint{4 * dtype.itemsize}'"
        )
    if dtype.itemsize in (2, 4) and _looks_wider(sample):
        raise DataError(
            f"{path}: from token 1 on, every second {dtype} id is 0 or nearly so, as in a file of a wider "
            f"type. Try dtype='uint{16 * dtype.itemsize}'"
        )
    return _Layout(dtype, 0, count)


def _likely_type(path: Path) -> np.dtype[Any]:
    narrower = (kind for kind in ("<u2", "<u4") if not _looks_wider(np.fromfile(path, kind, _SAMPLED)))
    return np.dtype(next(narrower, "<i8"))


def _looks_wider(ids: Array) -> bool:
    """Whether these are the halves of ids below a million, of which every second is then tiny."""
    if len(ids) < 8:
        return False
    low, high = ids[0::2].astype(np.int64), ids[1::2].astype(np.int64)
    largest = int(np.abs(low).max())
    return bool(not high.any() and largest) or (ids.itemsize == 2 and np.abs(high).max() < 16 <= largest >> 4)


def _looks_narrower(ids: Array) -> bool:
    """Whether each is a pair of ids, whose halves then have much the same range."""
    halves = ids.astype(ids.dtype.newbyteorder("<")).view(f"<u{ids.itemsize // 2}")
    low, high = int(halves[0::2].max()), int(halves[1::2].max())
    return high >= 16 and 4 * high >= low
