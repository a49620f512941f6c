"""Text files, plain or compressed."""

import bz2
import contextlib
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, Any, TextIO

from feedline.errors import DataError
from feedline.io.find import is_hidden
from feedline.io.ranges import RandomFile

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".zstd", ".lz4", ".zip")


@contextlib.contextmanager
def opened_text(file: RandomFile, encoding: str, newline: str | None = "") -> Iterator[TextIO]:
    """A file's text, unpacked as its suffix says."""
    try:
        with file.open(ahead=2) as stored, _unpacked(file.name, stored) as plain:
            yield io.TextIOWrapper(plain, encoding, newline=newline)
    except UnicodeError as error:
        raise DataError(
            f"{file.name} is not {encoding.removesuffix('-sig')} text ({error}): save it in UTF-8, or name its "
            'encoding=, such as "cp1252" or "utf-16"'
        ) from None
    except (EOFError, OSError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        # gzip, bz2 and Arrow complain of their data with an OSError that has no number.
        is_of_system = isinstance(error, ConnectionError | TimeoutError) or getattr(error, "errno", None)
        if is_of_system or not file.name.lower().endswith(COMPRESSIONS):
            raise
        raise DataError(f"{file.name} is damaged or cut short: {error}") from None


def _unpacked(name: str, stored: IO[bytes]) -> Any:
    import pyarrow as pa

    suffix = PurePosixPath(name.lower()).suffix
    if suffix == ".zip":
        archive = zipfile.ZipFile(stored)
        members = [each for each in archive.namelist() if not is_hidden(each) and not each.endswith("/")]
        if len(members) != 1:
            raise DataError(f"{name} holds {len(members)} files, not one table: unpack it first")
        return archive.open(members[0])
    if suffix in (".zst", ".zstd", ".lz4"):
        return pa.CompressedInputStream(stored, "lz4" if suffix == ".lz4" else "zstd")
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
    return openers[suffix](stored) if suffix in openers else stored
