"""Tokenising text files into a Corpus."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.dense import DenseColumn
from feedline.columns.parsed import Writer, parsed
from feedline.errors import DataError
from feedline.io.address import Address
from feedline.io.copies import local_copy
from feedline.read.origin import absolute
from feedline.text import files
from feedline.text.arrays import TokenArrays
from feedline.text.corpus import Corpus, corpus_of
from feedline.text.encoders import Encoder, Tokenizer, encoder_for, narrowest
from feedline.text.vocabulary import Vocabulary

_VERSION = 2


def read(
    path: PathLike | Sequence[PathLike],
    vocab: Vocabulary | None = None,
    *,
    tokenizer: Tokenizer | None = None,
    specials: Sequence[str] = (),
    encoding: str = "utf-8-sig",
    storage_options: Mapping[str, Any] | None = None,
) -> Corpus:
    """Tokenise a file, or several end to end, into a memory map in the cache.

    Parameters
    ----------
    path : path or address, or a list of them
        Text, plain or compressed. Of a Parquet, JSON, JSON Lines or CSV file, the documents under `text`.
    vocab : Vocabulary, optional
        Without it, tokens are numbered as they first appear.
    tokenizer : "words", "characters", a Hugging Face tokenizer or a function, optional
        By default the one that made `vocab`, or else "words", which ends each line with `<eos>`. A function
        takes a line, and returns its tokens or its ids.
    specials : list of str
        The first tokens of a new vocabulary.
    encoding : str
        That of the files.
    storage_options : dict, optional
        For fsspec, where `path` is an address.

    Returns
    -------
    Corpus
        Its ids are of the smallest integer type that fits.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("train.txt").write_text("to be or not to be")
    >>> fl.text.read("train.txt").tokens.tolist()
    [0, 1, 2, 3, 0, 1, 4]
    """
    places = absolute(path, storage_options)
    paths = _paths(places)
    encoder = encoder_for(tokenizer, vocab, specials)
    dtype = narrowest(len(encoder.vocab or ()) - 1)
    while True:
        try:
            tokens, found = _tokenise(paths, encoder, encoding, dtype)
            break
        except _TooNarrowError as error:
            # A vocabulary outgrows a type early in its text, so starting again is cheaper than converting.
            dtype = error.needed
    again = functools.partial(read, places, vocab, tokenizer=tokenizer, specials=specials, encoding=encoding)
    return corpus_of(TokenArrays([DenseColumn(tokens)]), found, None if encoder.identity is None else again)


def encoded(path: PathLike | Sequence[PathLike], encoder: Encoder, encoding: str) -> Iterator[Array]:
    """The ids of the files, a piece at a time."""
    paths, has_text = _paths(absolute(path, None)), False

    def noted(text: str) -> str:
        nonlocal has_text
        has_text = has_text or bool(text.strip())
        return text

    for file in paths:
        try:
            if files.holds_documents(file):
                yield from (
                    encoder.documents([*map(noted, texts)]) for texts in files.documents(file, encoding)
                )
            else:
                yield from encoder.running_text(map(noted, files.pieces(file, encoding, encoder.breaks)))
        except DataError as error:
            if str(file) in str(error):
                raise
            raise DataError(f"{file}: {error}") from error
    if not has_text:
        others = f", like the other {len(paths) - 1:,} files" if len(paths) > 1 else ""
        raise DataError(f"{paths[0]} is empty{others}: there is no text to read")


class _TooNarrowError(Exception):
    def __init__(self, needed: np.dtype[Any]) -> None:
        self.needed = needed


def _tokenise(
    paths: list[Path], encoder: Encoder, encoding: str, dtype: np.dtype[Any]
) -> tuple[Array, Vocabulary | None]:
    def narrowed() -> Iterator[Array]:
        for ids in encoded(paths, encoder, encoding):
            if (largest := ids.max(initial=0)) > np.iinfo(dtype).max:
                raise _TooNarrowError(narrowest(largest))
            yield ids.astype(dtype)

    def parse(writer: Writer) -> None:
        for ids in narrowed():
            writer.append("tokens", ids)
        if encoder.given is None:
            writer.facts["tokens"] = list(encoder.vocab or ())

    if encoder.identity is None:
        held = bytearray()
        for ids in narrowed():
            held += ids.data
        return np.frombuffer(held, dtype), encoder.vocab
    stored = parsed("text", paths, parse, _VERSION, encoder.identity, encoding)
    if encoder.given is not None:
        return stored.arrays["tokens"], encoder.given
    return stored.arrays["tokens"], Vocabulary(stored.facts["tokens"], unit=encoder.unit)


def _paths(path: Path | Address | Sequence[Path | Address]) -> list[Path]:
    listed = [path] if isinstance(path, Path | Address) else path
    paths = [local_copy(item) if isinstance(item, Address) else Path(item) for item in listed]
    if not paths:
        raise ValueError("the list of text files is empty")
    for file in paths:
        if not file.exists():
            raise FileNotFoundError(f"there is no text file {file}")
        if not file.is_file():
            raise DataError(f"{file} is not a regular file: pass a text file, or a list of them")
    return paths
