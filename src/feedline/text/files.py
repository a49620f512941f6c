"""Reading text files, a piece at a time."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from feedline.aliases import PathLike
from feedline.errors import DataError

# Small enough that a piece, its spans and its numbers stay in the processor's cache.
PIECE_LENGTH = 1 << 18
LONGEST_UNBROKEN = 1 << 26
"""The most characters that one word, or one line for a user's tokenizer, may have."""


@contextlib.contextmanager
def opened(path: PathLike, encoding: str = "utf-8-sig") -> Iterator[TextIO]:
    """The file, with every kind of line end read as a newline."""
    try:
        with Path(path).expanduser().open(encoding=encoding) as file:
            yield file
    except UnicodeDecodeError as error:
        raise DataError(
            f"{path} is not {error.encoding} text ({error.reason}): unpack it if it is compressed, "
            "save it as UTF-8, or name its encoding"
        ) from error


def pieces(path: PathLike, encoding: str, breaks: str | None) -> Iterator[str]:
    """The file's text, in pieces that end on one of the characters `breaks`, the last on a newline.

    With None, pieces end anywhere and nothing is added. A Parquet file is the lines in its `text` column.
    """
    if Path(path).suffix.lower() == ".parquet":
        yield from _parquet_pieces(path)
        return
    rest, last = "", "\n"
    with opened(path, encoding) as file:
        while text := file.read(max(PIECE_LENGTH, len(rest))):
            if "\0" in text:
                raise DataError(f"{path} holds NUL characters: it is binary, or text that is not {encoding}")
            if breaks is None:
                yield text
                continue
            text, last = rest + text, text[-1]
            cut = max(map(text.rfind, breaks)) + 1
            rest = text[cut:]
            if len(rest) > LONGEST_UNBROKEN:
                raise DataError(
                    f"{path} runs for over {LONGEST_UNBROKEN:,} characters without any of {list(breaks)}: "
                    "break it into lines, or use tokenizer='characters'"
                )
            yield text[:cut]
    if last != "\n":
        yield rest + "\n"


def _parquet_pieces(path: PathLike) -> Iterator[str]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            # PyArrow would abort the process.
            if any(file.metadata.row_group(group).num_rows < 0 for group in range(file.num_row_groups)):
                raise ValueError("its footer is damaged")
            for batch in file.iter_batches(batch_size=1024, columns=["text"]):
                lines = batch["text"].to_pylist()
                yield "".join(("" if line is None else line).removesuffix("\n") + "\n" for line in lines)
    except (pyarrow.ArrowException, OSError, KeyError, AttributeError, TypeError, ValueError) as error:
        raise DataError(f"{path} is not a Parquet file with a string column 'text': {error}") from error
