"""Reading text files, a piece at a time."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TextIO

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.column import Source
from feedline.errors import DataError
from feedline.io.ranges import LocalFile
from feedline.io.storage import local_path
from feedline.io.text_files import opened_text
from feedline.read.table import table
from feedline.read.table_files import SUFFIXES

# Small enough that a piece, its tokens and their numbers stay in the processor's cache.
PIECE_LENGTH = 1 << 18
LONGEST_UNBROKEN = 1 << 26
"""The most characters that one word, or one line for a user's function, may have."""

_JSON_OBJECTS = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_DOCUMENTS_AT_ONCE = 1024


def opened(path: PathLike, encoding: str = "utf-8-sig") -> AbstractContextManager[TextIO]:
    """The file, unpacked if it is compressed, with every kind of line end read as a newline."""
    return opened_text(LocalFile(local_path(path)), encoding, newline=None)


def pieces(path: PathLike, encoding: str, breaks: str | None) -> Iterator[str]:
    """The file's text, in pieces that end on one of the characters `breaks`, the last on a newline.

    With None, pieces end anywhere and nothing is added.
    """
    rest, last, is_first = "", "\n", True
    with opened(path, encoding) as file:
        while text := file.read(max(PIECE_LENGTH, len(rest))):
            if "\0" in text:
                raise DataError(f"{path} holds NUL characters: it is binary, or text that is not {encoding}")
            if is_first and _JSON_OBJECTS.match(text):
                raise DataError(
                    f"{path} holds JSON, not prose: name it .jsonl or .json to read its field 'text'"
                )
            is_first = False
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


def holds_documents(path: Path) -> bool:
    """Whether the file is a table, with a document in each row."""
    return path.name.lower().endswith((".parquet", *SUFFIXES))


def documents(path: Path, encoding: str) -> Iterator[list[str]]:
    """The `text` column of a table, some rows at a time."""
    return _parquet_documents(path) if path.suffix.lower() == ".parquet" else _table_documents(path, encoding)


def _table_documents(path: Path, encoding: str) -> Iterator[list[str]]:
    rows = table(path, text=["text"], missing="keep", encoding=encoding)
    if "text" not in rows.columns or rows.source("text").column.dtype.kind not in "OU":
        raise DataError(
            f"{path} is a table with the columns {list(rows.columns)}, but has no strings under 'text': "
            "open it with fl.read.table, and name the column to fl.text.tokenize"
        )
    for start in range(0, len(rows), _DOCUMENTS_AT_ONCE):
        yield texts_at(
            rows.source("text"), np.arange(start, min(start + _DOCUMENTS_AT_ONCE, len(rows))), "'text'"
        )


def texts_at(source: Source, rows: Array, name: str) -> list[str]:
    """The strings in `rows` of a column, or an error that calls it `name` and names a row without one."""
    texts = source.take(rows).tolist()
    for place, text in enumerate(texts):
        if isinstance(text, bytes):
            texts[place] = text.decode()
        elif not isinstance(text, str):
            found = "is missing" if text is None else f"must be a string, not {text!r:.60}"
            raise DataError(f"{source.column.describe(int(source.locate(rows)[place]))}: {name} {found}")
    return texts


def _parquet_documents(path: Path) -> Iterator[list[str]]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            # PyArrow would abort the process.
            if any(file.metadata.row_group(group).num_rows < 0 for group in range(file.num_row_groups)):
                raise ValueError("its footer is damaged")
            for batch in file.iter_batches(batch_size=_DOCUMENTS_AT_ONCE, columns=["text"]):
                texts = ["" if text is None else text for text in batch["text"].to_pylist()]
                if not all(isinstance(text, str) for text in texts):
                    raise TypeError(f"it holds {batch['text'].type}")
                yield texts
    except (pyarrow.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
        raise DataError(f"{path} is not a Parquet file with a string column 'text': {error}") from error
