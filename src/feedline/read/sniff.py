"""Which format a file is."""

import bz2
import gzip
import lzma
import re
import tarfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from feedline.errors import DataError
from feedline.read.cifar import holds_records, is_batch_name
from feedline.read.common import first_bytes
from feedline.read.folders import plain_suffix
from feedline.read.idx import GZIP_MAGIC, is_idx_header
from feedline.read.tff_sqlite import LZMA_MAGICS, SQLITE_MAGIC

_MAGICS = {b"\x89HDF\r\n\x1a\n": "hdf5", SQLITE_MAGIC: "tff_sqlite", b"PAR1": "parquet"}
_PEEKED_BYTES = 4096
_PEEKED_MEMBERS = 12
_OPENERS: dict[tuple[bytes, ...], Callable[[Path], Any]] = {
    (GZIP_MAGIC,): gzip.open,
    (b"BZh",): bz2.open,
    LZMA_MAGICS: lzma.open,
}
# For what has no magic number, or has lost it: the format's reader then says what is wrong.
_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".jsonl", ".ndjson"), "table"),
    **dict.fromkeys((".h5", ".hdf5"), "hdf5"),
    **dict.fromkeys((".pt", ".pth"), "pt"),
    ".npz": "npz",
    ".parquet": "parquet",
    ".sqlite": "tff_sqlite",
    ".bin": "tokens",
}


def format_of(file: Path) -> str | None:
    """The name of the reader for `file`, by its content where that tells."""
    start = first_bytes(file, _PEEKED_BYTES)
    try:
        for magics, opener in _OPENERS.items():
            if start.startswith(magics) and file.suffix != ".bin":
                with opener(file) as inflated:
                    start = inflated.read(_PEEKED_BYTES)
                break
        if start[257:262] == b"ustar":
            return _format_of_tar(file)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError) as error:
        raise DataError(f"{file} is a truncated or damaged archive ({error}). Download it again.") from None
    suffix = plain_suffix(file.name)
    # Language models' tokens go by the same names as CIFAR-100's batches.
    if is_batch_name(file.name) and (suffix != ".bin" or "_batch" in file.name or holds_records(file)):
        return "cifar"
    if (is_idx_header(start) and suffix != ".bin") or re.search(r"idx\d-ubyte", file.name):
        return "idx"
    if name := next((name for magic, name in _MAGICS.items() if start.startswith(magic)), None):
        return name
    return _format_of_json(start) if suffix == ".json" else _BY_SUFFIX.get(suffix)


def _format_of_json(start: bytes) -> str | None:
    """Rows are a list of objects, or one object a line. A lone object is most likely notes on the data."""
    if re.match(rb"(\xef\xbb\xbf)?\s*(\[\s*\{|\{[^\n]*\}\s*\n\{)", start):
        return "table"
    return "leaf" if re.search(rb'"(users|user_data|num_samples)"', start) else "json"


def _format_of_tar(file: Path) -> str:
    with tarfile.open(file) as archive:
        for member, _ in zip(archive, range(_PEEKED_MEMBERS), strict=False):
            path = PurePosixPath(member.name)
            if member.isfile() and not path.name.startswith("."):
                if is_batch_name(path.name):
                    return "cifar"
                if path.suffix in (".h5", ".hdf5"):
                    raise DataError(f"{file} is an archive of HDF5 files: unpack it, and give one of them")
    return "webdataset"
