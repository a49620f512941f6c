"""Text to ids, for each kind of tokenizer."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from feedline.aliases import Array
from feedline.columns.ragged import RaggedColumn, StringColumn
from feedline.errors import DataError, one_of
from feedline.order.steps import offsets_of
from feedline.text import slices
from feedline.text.huggingface import Pretrained, is_hugging_face
from feedline.text.seams import ids_of_whole
from feedline.text.table import ABSENT, TokenTable, slices_of
from feedline.text.vocabulary import SPECIALS, UNITS, Unit, Vocabulary


class HuggingFaceTokenizer(Protocol):
    """One of `transformers`, or a `tokenizers.Tokenizer`."""

    def get_vocab(self) -> dict[str, int]: ...


Tokenizer: TypeAlias = Unit | HuggingFaceTokenizer | Callable[[str], Sequence[str] | Sequence[int]]


class Encoder(ABC):
    """Without a vocabulary it makes one, numbering tokens as they first appear after `specials`."""

    unit: Unit | None = None
    breaks: str | None = "\n"
    """The characters after which text may be cut without changing its tokens. None: anywhere."""

    def __init__(self, vocab: Vocabulary | None, specials: Sequence[str] = ()) -> None:
        self.given, self._specials = vocab, tuple(specials)
        self._eos = (SPECIALS if vocab is None else vocab.specials).get("eos")

    @functools.cached_property
    def _table(self) -> TokenTable:
        return TokenTable(self._specials if self.given is None else self.given.tokens)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_table"}

    @property
    def identity(self) -> tuple[object, ...] | None:
        """All that the ids depend on besides the text, for keying a cache. None where that is unknown."""
        return self.unit, self._specials, None if self.given is None else self.given.as_json()

    @property
    def vocab(self) -> Vocabulary | None:
        """The vocabulary given, or the one made so far."""
        return self.given if self.given is not None else Vocabulary(self._table.tokens(), unit=self.unit)

    @abstractmethod
    def rows(self, strings: StringColumn) -> RaggedColumn:
        """The ids of each string, with nothing added."""

    @abstractmethod
    def running_text(self, pieces: Iterable[str]) -> Iterator[Array]:
        """The ids of a file, whose pieces end on `breaks`."""

    def documents(self, texts: list[str]) -> Array:
        """The ids of whole documents, end to end. Each ends as a line does."""
        return next(self.running_text(["".join(text.removesuffix("\n") + "\n" for text in texts)]))

    def _number(self, tokens: slices.Slices) -> Array:
        if self.given is None:
            return self._table.add(tokens)
        ids = self._table.find(tokens)
        absent = np.flatnonzero(ids == ABSENT)
        if len(absent):
            if self.given.unknown is None:
                raise DataError(
                    f"{tokens.text(absent[0])!r} is not in the vocabulary, which has no unknown token: "
                    "pass vocab.extended('<unk>')"
                )
            ids[absent] = self.given.unknown
        return ids

    def _by_row(self, tokens: slices.Slices, strings: StringColumn) -> RaggedColumn:
        return RaggedColumn(self._number(tokens), np.searchsorted(tokens.starts, strings.offsets))


class Words(Encoder):
    """Splits on white space, or else on `separator`. The end of a line is `<eos>`."""

    unit = "words"
    breaks = "\n \t"
    separator: str | None = None

    def rows(self, strings: StringColumn) -> RaggedColumn:
        return self._by_row(slices.words(strings.data, strings.offsets, self.separator), strings)

    def running_text(self, pieces: Iterable[str]) -> Iterator[Array]:
        for text in pieces:
            data = np.frombuffer(text.encode().replace(b"\n", f" {self._eos or ''} ".encode()), np.uint8)
            yield self._number(slices.words(data, np.array([0, len(data)])))


class Characters(Encoder):
    """Every code point is a token, the newline among them."""

    unit = "characters"
    breaks = None

    def rows(self, strings: StringColumn) -> RaggedColumn:
        return self._by_row(slices.characters(strings.data), strings)

    def running_text(self, pieces: Iterable[str]) -> Iterator[Array]:
        return (self._number(slices.characters(np.frombuffer(text.encode(), np.uint8))) for text in pieces)


class Function(Encoder):
    """The user's function. Tokens are numbered like words; ids are taken as they are."""

    def __init__(
        self, split: Callable[[str], Any], vocab: Vocabulary | None, specials: Sequence[str]
    ) -> None:
        super().__init__(vocab, specials)
        self._split = split
        self._gives_ids: bool | None = None

    @property
    def identity(self) -> None:
        return None

    @property
    def vocab(self) -> Vocabulary | None:
        return self.given if self._gives_ids else super().vocab

    def rows(self, strings: StringColumn) -> RaggedColumn:
        rows = [self._tokens(string) for string in strings.whole()]
        return RaggedColumn(self._ids(rows), offsets_of([len(row) for row in rows]))

    def running_text(self, pieces: Iterable[str]) -> Iterator[Array]:
        return map(self._by_line, pieces)

    def _by_line(self, text: str) -> Array:
        lines = [line + "\n" for line in text.split("\n")[:-1]]
        if self._gives_ids is None:
            first = next(itertools.chain.from_iterable(map(self._tokens, lines)), None)
            self._gives_ids = None if first is None else not isinstance(first, str)
        # A tokenizer with ids of its own has one for the newline too.
        if self._gives_ids:
            return self._ids([self._tokens(line) for line in lines])
        end = [] if self._eos is None else [self._eos]
        return self._ids([self._tokens(line[:-1]) + end for line in lines])

    def _tokens(self, string: str) -> list[Any]:
        return tokens_from(self._split, string)

    def _ids(self, rows: list[Any]) -> Array:
        tokens = list(itertools.chain.from_iterable(rows))
        if not tokens or isinstance(tokens[0], str):
            return self._number(slices_of(tokens))
        return checked_ids("the tokenizer's ids", np.array(tokens), self.given).astype(np.int64)


class HuggingFace(Encoder):
    """A file gets the ids of its whole text, with no special tokens. A document gets the end token too."""

    breaks = None

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = Pretrained(tokenizer)
        super().__init__(self._tokenizer.vocab)

    @property
    def identity(self) -> tuple[object, ...] | None:
        return self._tokenizer.identity

    def rows(self, strings: StringColumn) -> RaggedColumn:
        return ragged(self._tokenizer.encode(strings.whole().tolist()))

    def running_text(self, pieces: Iterable[str]) -> Iterator[Array]:
        return ids_of_whole(pieces, self._tokenizer.encode)

    def documents(self, texts: list[str]) -> Array:
        eos = self._tokenizer.vocab.eos
        if eos is None:
            # Something must keep one document from running into the next.
            return ragged(self._tokenizer.encode([text.removesuffix("\n") + "\n" for text in texts])).values
        return ragged([[*ids, eos] for ids in self._tokenizer.encode(texts)]).values


def encoder_for(
    tokenizer: Tokenizer | None, vocab: Vocabulary | None, specials: Sequence[str] = ()
) -> Encoder:
    """A `tokenizer` of None is the one that made `vocab`, or else `"words"`."""
    if vocab is not None and not isinstance(vocab, Vocabulary):
        raise TypeError(f"vocab must be a Vocabulary, not a {type(vocab).__name__}: use Vocabulary(tokens)")
    if isinstance(specials, str):
        raise TypeError(f"specials must be a list of tokens, as in [{specials!r}]")
    if specials and vocab is not None:
        raise ValueError("specials start a new vocabulary: to add to one, pass vocab.extended(*specials)")
    if tokenizer is None:
        tokenizer = "words" if vocab is None else vocab.unit
        if tokenizer is None:
            raise ValueError("this vocabulary came from your own tokenizer: pass that as tokenizer=")
    if isinstance(tokenizer, str):
        one_of("tokenizer", tokenizer, UNITS)
        if vocab is not None and vocab.unit not in (tokenizer, None):
            raise ValueError(
                f"tokenizer={tokenizer!r} does not fit a vocabulary made with unit={vocab.unit!r}"
            )
        return (Words if tokenizer == "words" else Characters)(vocab, specials)
    if is_hugging_face(tokenizer):
        encoder = HuggingFace(tokenizer)
        if specials or (vocab is not None and vocab.tokens != tuple(encoder.vocab or ())):
            raise ValueError(
                "a Hugging Face tokenizer has its own vocabulary: pass no other, and no specials"
            )
        return encoder
    if not callable(tokenizer):
        raise TypeError(f"tokenizer must be one of {UNITS}, a function or a Hugging Face tokenizer")
    return Function(tokenizer, vocab, specials)


def checked_ids(name: str, ids: Array, vocab: Vocabulary | None) -> Array:
    if ids.ndim != 1 or ids.dtype.kind not in "iu":
        raise TypeError(f"{name} must be a flat array of whole numbers, not {ids.dtype} of shape {ids.shape}")
    if len(ids) and ids.dtype.kind == "i" and ids.min() < 0:
        raise ValueError(f"{name} must not be negative, but include {ids.min()}")
    if len(ids) and vocab is not None and ids.max() >= len(vocab):
        raise ValueError(f"{name} reach {ids.max()}, but the vocabulary has only {len(vocab):,} tokens")
    return ids


def narrowest(largest: int) -> np.dtype[Any]:
    """The smallest type for ids up to `largest`. Past 16 bits it is signed, as the frameworks prefer."""
    return next(np.dtype(kind) for kind in ("u1", "u2", "i4", "i8") if largest <= np.iinfo(kind).max)


def tokens_from(split: Callable[[str], Any], text: str) -> list[Any]:
    """The tokens or ids that a user's function gives for `text`."""
    tokens = split(text)
    if isinstance(tokens, str | Mapping):
        raise TypeError(f"a tokenizer must return a list of strings or ids, not a {type(tokens).__name__}")
    return list(getattr(tokens, "ids", tokens))


def ragged(rows: Sequence[Sequence[int]]) -> RaggedColumn:
    """Lists of ids as an int64 column."""
    offsets = offsets_of([len(row) for row in rows])
    return RaggedColumn(np.fromiter(itertools.chain.from_iterable(rows), np.int64, offsets[-1]), offsets)
