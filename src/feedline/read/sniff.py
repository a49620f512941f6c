"""Which format a file is, and which split its name says it holds."""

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
from feedline.read.cifar import is_batch_name
from feedline.read.common import first_bytes
from feedline.read.idx import GZIP_MAGIC, is_idx_header
from feedline.read.tff_sqlite import LZMA_MAGICS, SQLITE_MAGIC

_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_PEEKED_BYTES = 4096
_PEEKED_MEMBERS = 12
_OPENERS: dict[tuple[bytes, ...], Callable[[Path], Any]] = {
    (GZIP_MAGIC,): gzip.open,
    (b"BZh",): bz2.open,
    LZMA_MAGICS: lzma.open,
}
# For what has no magic number, or has lost it: the format's reader then says what is wrong.
_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv"), "image_table"),
    **dict.fromkeys((".h5", ".hdf5"), "hdf5"),
    **dict.fromkeys((".pt", ".pth"), "pt"),
    ".parquet": "parquet",
    ".sqlite": "tff_sqlite",
}
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    "heldout": "heldout",
}


def format_of(file: Path) -> str | None:
    """The name of the reader for `file`, by its content where that tells."""
    start = first_bytes(file, _PEEKED_BYTES)
    try:
        for magics, opener in _OPENERS.items():
            if start.startswith(magics):
                with opener(file) as inflated:
                    start = inflated.read(_PEEKED_BYTES)
                break
        if start[257:262] == b"ustar":
            return _format_of_tar(file)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError) as error:
        raise DataError(f"{file} is a truncated or damaged archive ({error}). Download it again.") from None
    if is_batch_name(file.name):
        return "cifar"
    if is_idx_header(start) or re.search(r"idx\d-ubyte", file.name):
        return "idx"
    for magic, name in ((_HDF5_MAGIC, "hdf5"), (SQLITE_MAGIC, "tff_sqlite"), (b"PAR1", "parquet")):
        if start.startswith(magic):
            return name
    if file.suffix.lower() == ".json" and re.search(rb'"(users|user_data|num_samples)"', start):
        return "leaf"
    return _BY_SUFFIX.get(file.suffix.lower())


def split_of(name: str) -> str | None:
    """The usual name of the split that the last such word of `name` means: "test" for `t10k-images`."""
    words = re.findall(r"t10k|[a-z]+", name.lower().replace("held_out", "heldout"))
    return next((_SPLIT_WORDS[word] for word in reversed(words) if word in _SPLIT_WORDS), None)


def is_split_name(name: str) -> bool:
    """Whether a folder is named after a split and nothing else, as `val` and `test_images` are."""
    words = re.split(r"[-_ ]", name.lower().replace("held_out", "heldout"))
    return len(words) <= 2 and all(map(str.isalpha, words)) and split_of(name) is not None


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
