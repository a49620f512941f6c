"""Unpacking the arrays of `.npz` archives, a block at a time and without ever unpickling."""

import contextlib
import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from feedline.columns.parsed import Writer
from feedline.errors import DataError
from feedline.io.ranges import RandomFile
from feedline.read.headings import named_heading
from feedline.read.shards import source_name
from feedline.read.split_names import matching_split, parse_split, split_of

_BYTES_AT_ONCE = 1 << 24
_CLASS_NAMES = ("classes", "class_names", "label_names", "target_names")


class _Header(NamedTuple):
    member: str
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]


def write_arrays(
    files: Sequence[RandomFile],
    split: str | None,
    needs_split: bool,
    wanted: Sequence[str] | None,
    writer: Writer,
) -> None:
    """Store the files' arrays end to end. With `needs_split`, their names must say which are of `split`."""
    headers = [_row_arrays(file, split, needs_split, wanted, writer.facts) for file in files]
    dtypes = {
        name: _common_dtype(name, files, headers) for name in {name: 0 for each in headers for name in each}
    }
    writer.facts["counts"] = [next(iter(each.values())).shape[0] for each in headers]
    writer.facts["is text"] = {name: dtype.kind in "SU" for name, dtype in dtypes.items()}
    if not sum(writer.facts["counts"]):
        raise DataError(f"{source_name(files)} has no rows")
    for file, arrays in zip(files, headers, strict=True):
        with _archive(file) as archive:
            for name, header in arrays.items():  # An empty array has no blocks.
                for rows in _blocks(archive, header):
                    if dtypes[name].kind in "SU":
                        writer.append_strings(name, rows.astype(str).reshape(len(rows)).tolist())
                    else:
                        writer.append(name, rows.astype(dtypes[name], copy=False))


@contextlib.contextmanager
def _archive(file: RandomFile) -> Iterator[zipfile.ZipFile]:
    try:
        with file.open(ahead=2) as stored, zipfile.ZipFile(stored) as archive:
            yield archive
    except DataError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise DataError(f"{file.name} is damaged, or is not an .npz archive: {error}") from None


def _header(member: str, stream: IO[bytes]) -> _Header:
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    return _Header(member, *read(stream))


def _blocks(archive: zipfile.ZipFile, header: _Header) -> Iterator[Any]:
    count, row_shape = header.shape[0], header.shape[1:]
    row_bytes = math.prod(row_shape) * header.dtype.itemsize
    step = max(count if header.is_fortran else _BYTES_AT_ONCE // max(row_bytes, 1), 1)
    with archive.open(header.member) as stream:
        _header(header.member, stream)
        for start in range(0, count, step):
            rows = min(step, count - start)
            values = np.frombuffer(stream.read(rows * row_bytes), header.dtype)
            yield values.reshape((rows, *row_shape), order="F" if header.is_fortran else "C")


def _row_arrays(
    file: RandomFile,
    split: str | None,
    needs_split: bool,
    wanted: Sequence[str] | None,
    facts: dict[str, Any],
) -> dict[str, _Header]:
    """The headers of the arrays that have a value for each row of the split, under their columns' names."""
    headers = {}
    with _archive(file) as archive:
        for member in archive.namelist():
            with archive.open(member) as stream:
                headers[member.removesuffix(".npy")] = _header(member, stream)
        listing = first_of(_CLASS_NAMES, headers)
        if listing and headers[listing].dtype.kind in "SU" and len(headers[listing].shape) == 1:
            names = [
                name for rows in _blocks(archive, headers.pop(listing)) for name in rows.astype(str).tolist()
            ]
            if facts.setdefault("classes", names) != names:
                raise DataError(f"{file.name} names its classes differently from the files before it")
    if wanted is not None:
        headers = {name: headers[named_heading(file.name, headers, name)] for name in wanted}
    headers = _of_split(file.name, headers, split, needs_split)
    for name, header in headers.items():
        if header.dtype.hasobject:
            raise DataError(
                f"{file.name}: {name!r} holds pickled Python objects, which could run code. Save plain arrays, as "
                "np.savez(path, x=x, y=y) does, or leave it out with arrays="
            )
    headers = {name: header for name, header in headers.items() if header.shape}
    if len({header.shape[0] for header in headers.values()}) != 1:
        shapes = {name: header.shape for name, header in headers.items()}
        raise DataError(f"{file.name} has arrays of shapes {shapes}: choose those of one length with arrays=")
    return headers


def _of_split(
    file: str, headers: dict[str, _Header], split: str | None, needs_split: bool
) -> dict[str, _Header]:
    splits = {name: split_of(name) for name in headers}
    present = sorted(set(filter(None, splits.values())))
    if split is None and len(present) > 1:
        raise DataError(f"{file} holds the splits {present}: choose one with split=")
    chosen = next(iter(present), None) if split is None else matching_split(split, present)
    if chosen is None and (present or needs_split):
        raise DataError(f"{file} has no split {split!r}: the names in it give {present or 'none'}")
    return {
        without_split(name, ()): header for name, header in headers.items() if splits[name] in (None, chosen)
    }


def without_split(name: str, known: Any) -> str:
    """`x` for `x_train`."""
    if name in known or (parsed := parse_split(name)) is None:
        return name
    return f"{parsed.before}{parsed.after}".replace("__", "_").strip("_-") or "x"


def _common_dtype(name: str, files: Sequence[RandomFile], headers: list[dict[str, _Header]]) -> np.dtype[Any]:
    for file, arrays in zip(files, headers, strict=True):
        if name not in arrays:
            raise DataError(f"{file.name} has no array {name!r}, which other files have")
    # An empty client may have been saved from empty lists, whose dtype and shape say nothing.
    filled = {file.name: each[name] for file, each in zip(files, headers, strict=True) if each[name].shape[0]}
    (first_file, first), *others = filled.items() or [(files[0].name, headers[0][name])]
    for other_file, other in others:
        kinds = {first.dtype.kind, other.dtype.kind}
        # Pictures of another dtype have another scale too.
        is_alike = kinds <= set("SU") or kinds == {"f"} or (kinds <= set("biuf") and len(first.shape) < 3)
        if other.shape[1:] != first.shape[1:] or not (is_alike or other.dtype == first.dtype):
            raise DataError(
                f"{name!r} is {first.dtype} {first.shape} in {first_file}, but {other.dtype} {other.shape} in "
                f"{other_file}: store their rows alike"
            )
    return np.result_type(first.dtype, *{other.dtype for _, other in others}).newbyteorder("=")


def first_of(usual: Sequence[str], names: Any) -> str | None:
    return next((name for wanted in usual for name in names if name.lower() == wanted), None)
