"""Corpus: running text as one array of ids, and the readers that make it."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.column import IGNORE
from feedline.columns.dense import DenseColumn
from feedline.columns.parsed import Writer, parsed
from feedline.data.dataset import Dataset
from feedline.errors import DataError, whole_number
from feedline.io.address import Address
from feedline.io.copies import local_copy
from feedline.read.origin import absolute
from feedline.text.encoders import Encoder, Tokenizer, checked_ids, encoder_for, narrowest
from feedline.text.files import pieces
from feedline.text.vocabulary import Vocabulary
from feedline.text.windows import Lanes, Windows

_VERSION = 1


class Corpus:
    """`tokens` is any flat array of ids, such as a memory map. It is neither copied nor written to."""

    def __init__(self, tokens: Any, vocab: Vocabulary | None = None) -> None:
        ids = tokens if isinstance(tokens, np.ndarray) else np.asarray(tokens)
        self._tokens = DenseColumn(checked_ids("tokens", ids, vocab).astype(ids.dtype.name, copy=False))
        self.vocab = vocab
        self._reread: Callable[[], Corpus] | None = None

    @property
    def tokens(self) -> Array:
        return self._tokens.whole()

    def __len__(self) -> int:
        return len(self._tokens)

    def __repr__(self) -> str:
        return f"Corpus({len(self):,} tokens, {self.vocab})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (
            super().__reduce_ex__(protocol)
            if self._reread is None
            else (_unpickle, (self._reread, len(self)))
        )

    def windows(self, length: int, lanes: int | None = None) -> Dataset:
        """Consecutive int64 rows `input`, and `target` one token later. A short last one has targets of -100.

        With `lanes`, the text is first cut into that many equal stretches, and the few tokens over are left
        out. Rows are then ordered by time, so each unshuffled batch of `lanes` rows continues the one before.
        """
        length = whole_number("length", length, 1)
        count = 1 if lanes is None else whole_number("lanes", lanes, 1)
        if len(self) // count < max(length, 2):
            short = "the corpus has" if lanes is None else f"each of {lanes:,} lanes has"
            raise ValueError(
                f"{short} {len(self) // count:,} tokens, too few for a window of {length:,} and its targets: "
                f"use a smaller length{'' if lanes is None else ', fewer lanes'} or more text"
            )
        pad = 0 if self.vocab is None else self.vocab.pad or 0
        inputs = Windows(self, count, length, False, pad)
        columns = {"input": inputs, "target": Windows(self, count, length, True, IGNORE)}
        return Dataset(columns if lanes is None else {**columns, "lane": Lanes(len(inputs), count)})


def read(
    path: PathLike | Sequence[PathLike],
    vocab: Vocabulary | None = None,
    *,
    tokenizer: Tokenizer = None,
    specials: Sequence[str] = (),
    encoding: str = "utf-8-sig",
    storage_options: Mapping[str, Any] | None = None,
) -> Corpus:
    """Tokenise a file, or several end to end, a piece at a time, into the smallest integer type that fits.

    Without `vocab`, tokens are numbered as they first appear, after `specials`. `tokenizer` is `"words"`,
    which ends each line with `<eos>`, `"characters"`, a Hugging Face tokenizer, or a function from a line
    to its tokens or ids.
    """
    places = absolute(path, storage_options)
    paths = _paths(places)
    encoder = encoder_for(tokenizer, vocab, specials)
    dtype = narrowest(len(encoder.vocab or ()) - 1)
    while True:
        try:
            corpus = _tokenise(paths, encoder, encoding, dtype)
            break
        except _TooNarrowError as error:
            # A vocabulary outgrows a type early in its text, so starting again is cheaper than converting.
            dtype = error.needed
    if encoder.identity is not None:
        options = {"tokenizer": tokenizer, "specials": specials, "encoding": encoding}
        corpus._reread = functools.partial(read, places, vocab, **options)
    return corpus


class _TooNarrowError(Exception):
    def __init__(self, needed: np.dtype[Any]) -> None:
        self.needed = needed


def _tokenise(paths: list[Path], encoder: Encoder, encoding: str, dtype: np.dtype[Any]) -> Corpus:
    def narrowed() -> Iterator[Array]:
        for ids in encoded(paths, encoder, encoding):
            if (largest := ids.max(initial=0)) > np.iinfo(dtype).max:
                raise _TooNarrowError(narrowest(largest))
            yield ids.astype(dtype)

    def parse(writer: Writer) -> None:
        writer.append("tokens", np.empty(0, dtype))
        for ids in narrowed():
            writer.append("tokens", ids)
        if encoder.given is None:
            writer.facts["tokens"] = list(encoder.vocab or ())

    if encoder.identity is None:
        held = bytearray()
        for ids in narrowed():
            held += ids.data
        return _trusted(np.frombuffer(held, dtype), encoder.vocab)
    stored = parsed("text", paths, parse, _VERSION, encoder.identity, encoding)
    vocab = (
        encoder.given if encoder.given is not None else Vocabulary(stored.facts["tokens"], unit=encoder.unit)
    )
    return _trusted(stored.arrays["tokens"], vocab)


def encoded(path: PathLike | Sequence[PathLike], encoder: Encoder, encoding: str) -> Iterator[Array]:
    """The ids of the files, a piece at a time."""
    for file in _paths(absolute(path, None)):
        for text in pieces(file, encoding, encoder.breaks):
            try:
                yield encoder.running_text(text)
            except DataError as error:
                raise DataError(f"{file}: {error}") from error


def _trusted(tokens: Array, vocab: Vocabulary | None) -> Corpus:
    """A corpus whose ids are known to be in range, and so need not all be read."""
    corpus = Corpus(tokens[:0], vocab)
    corpus._tokens = DenseColumn(tokens)
    return corpus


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


def _unpickle(reread: Callable[[], Corpus], length: int) -> Corpus:
    corpus = reread()
    if len(corpus) != length:
        raise DataError(f"the text now has {len(corpus):,} tokens, but had {length:,} when it was pickled")
    return corpus
