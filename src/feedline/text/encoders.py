"""Text to ids, for each kind of tokenizer."""

import copy
import functools
import hashlib
import itertools
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from feedline.aliases import Array
from feedline.columns.ragged import RaggedColumn, StringColumn
from feedline.errors import DataError, one_of
from feedline.order.steps import offsets_of
from feedline.text import spans
from feedline.text.table import ABSENT, TokenTable, spans_of
from feedline.text.vocabulary import SPECIALS, UNITS, Vocabulary

Tokenizer: TypeAlias = Any
"""`"words"`, `"characters"`, a Hugging Face tokenizer, or a function from a string to tokens or ids."""

_HUGGING_FACE_SPECIALS = {
    "[PAD]": "pad",
    "[UNK]": "unknown",
    "[CLS]": "bos",
    "<s>": "bos",
    "[SEP]": "eos",
    "</s>": "eos",
    "[MASK]": "mask",
}


class Encoder(ABC):
    """Without a vocabulary it makes one, numbering tokens as they first appear after `specials`."""

    unit: str | None = None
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
    def identity(self) -> tuple[Any, ...] | None:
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
    def running_text(self, text: str) -> Array:
        """The ids of a piece of a file."""

    def _number(self, tokens: spans.Spans) -> Array:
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

    def _by_row(self, tokens: spans.Spans, strings: StringColumn) -> RaggedColumn:
        return RaggedColumn(self._number(tokens), np.searchsorted(tokens.starts, strings.offsets))


class Words(Encoder):
    """Splits on white space, or else on `separator`. The end of a line is `<eos>`."""

    unit = "words"
    breaks = "\n \t"
    separator: str | None = None

    def rows(self, strings: StringColumn) -> RaggedColumn:
        return self._by_row(spans.words(strings.data, strings.offsets, self.separator), strings)

    def running_text(self, text: str) -> Array:
        data = np.frombuffer(text.encode().replace(b"\n", f" {self._eos or ''} ".encode()), np.uint8)
        return self._number(spans.words(data, np.array([0, len(data)])))


class Characters(Encoder):
    """Every code point is a token, the newline among them."""

    unit = "characters"
    breaks = None

    def rows(self, strings: StringColumn) -> RaggedColumn:
        return self._by_row(spans.characters(strings.data), strings)

    def running_text(self, text: str) -> Array:
        return self._number(spans.characters(np.frombuffer(text.encode(), np.uint8)))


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

    def running_text(self, text: str) -> Array:
        lines = _lines(text)
        if self._gives_ids is None:
            first = next(itertools.chain.from_iterable(map(self._tokens, lines)), None)
            self._gives_ids = None if first is None else not isinstance(first, str)
        # A tokenizer with ids of its own has one for the newline too.
        if self._gives_ids:
            return self._ids([self._tokens(line) for line in lines])
        end = [] if self._eos is None else [self._eos]
        return self._ids([self._tokens(line[:-1]) + end for line in lines])

    def _tokens(self, string: str) -> list[Any]:
        tokens = self._split(string)
        if isinstance(tokens, str | Mapping):
            raise TypeError(
                f"a tokenizer must return a list of strings or ids, not a {type(tokens).__name__}"
            )
        return list(getattr(tokens, "ids", tokens))

    def _ids(self, rows: list[Any]) -> Array:
        tokens = list(itertools.chain.from_iterable(rows))
        if not tokens or isinstance(tokens[0], str):
            return self._number(spans_of(tokens))
        return checked_ids("the tokenizer's ids", np.array(tokens), self.given).astype(np.int64)


class HuggingFace(Encoder):
    """From the `tokenizers` package. It sees each line with its newline, and adds no special tokens."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else copy.deepcopy(tokenizer)
        # Left on, stored settings would silently cut and pad every line. Version 1 turns them off by call.
        self._options: dict[str, Any] = {"add_special_tokens": False}
        if hasattr(self._tokenizer, "no_padding"):
            self._tokenizer.no_truncation()
            self._tokenizer.no_padding()
        else:
            self._options.update(truncation=None, padding=None)
        names = {number: token for token, number in self._tokenizer.get_vocab().items()}
        tokens = [names.get(number, f"<unused id {number}>") for number in range(max(names, default=-1) + 1)]
        specials = {
            _HUGGING_FACE_SPECIALS[token]: token for token in tokens if token in _HUGGING_FACE_SPECIALS
        }
        super().__init__(Vocabulary(tokens, unit=None, specials=specials))

    @property
    def identity(self) -> tuple[Any, ...]:
        return (hashlib.sha256(pickle.dumps(self._tokenizer)).digest(),)

    def rows(self, strings: StringColumn) -> RaggedColumn:
        return self._encode(strings.whole().tolist())

    def running_text(self, text: str) -> Array:
        return self._encode(_lines(text)).values

    def _encode(self, strings: list[str]) -> RaggedColumn:
        rows = [row.ids for row in self._tokenizer.encode_batch(strings, **self._options)]
        ids = np.fromiter(itertools.chain.from_iterable(rows), np.int64)
        return RaggedColumn(ids, offsets_of([len(row) for row in rows]))


def encoder_for(tokenizer: Tokenizer, vocab: Vocabulary | None, specials: Sequence[str] = ()) -> Encoder:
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
    tokenizer = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if type(tokenizer).__module__.startswith("tokenizers"):
        encoder = HuggingFace(tokenizer)
        if specials or vocab not in (None, encoder.vocab):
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


def _lines(text: str) -> list[str]:
    return [line + "\n" for line in text.split("\n")[:-1]]
