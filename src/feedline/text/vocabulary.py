"""Vocabulary: the tokens of a language, numbered."""

import collections
import functools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.errors import DataError, one_of, whole_number
from feedline.io.storage import atomic_write
from feedline.text.files import opened

SPECIALS = {"pad": "<pad>", "unknown": "<unk>", "bos": "<bos>", "eos": "<eos>", "mask": "<mask>"}
UNITS = ("words", "characters")

_VERSION = 1
_MOST_DIGITS = 20
# In the order that TensorFlow Federated numbers them.
_SHAKESPEARE = "dhlptx@DHLPTX $(,048cgkoswCGKOSW[_#'/37;?bfjnrvzBFJNRVZ\"&*.26:\naeimquyAEIMQUY]!%)-159\r"


class Counts(dict[str, int]):
    """Counts that remember their tokenizer, so that a vocabulary of characters is not applied to words."""

    unit: str | None = "words"


class Vocabulary:
    """Immutable. A token's id is its place in `tokens`.

    `<pad>`, `<unk>`, `<bos>`, `<eos>` and `<mask>` have their usual roles wherever they are present.
    `specials` gives a role to another token, as in `{"unknown": "[UNK]"}`. `unit` is the tokenizer that the
    tokens came from: `"words"`, `"characters"`, or None for one of the user's.
    """

    def __init__(
        self, tokens: Iterable[str], *, unit: str | None = "words", specials: Mapping[str, str] | None = None
    ) -> None:
        self.tokens = tuple(tokens)
        self.unit = one_of("unit", unit, (*UNITS, None))
        if not set(map(type, self.tokens)) <= {str, np.str_}:
            raise TypeError("a vocabulary's tokens must all be strings")
        "".join(self.tokens).encode()  # JSON can spell half a character, which no text or file could hold.
        self._ids = dict(zip(self.tokens, range(len(self.tokens)), strict=True))
        if len(self._ids) < len(self.tokens):
            repeated = collections.Counter(self.tokens).most_common(1)[0][0]
            raise ValueError(f"a vocabulary's tokens must be distinct, but {repeated!r} is repeated")
        for role, token in (specials or {}).items():
            if one_of("role", role, SPECIALS) and token not in self:
                raise ValueError(f"the {role} token {token!r} is not in the vocabulary")
        self.specials = {role: token for role, token in SPECIALS.items() if token in self} | {
            **(specials or {})
        }
        self.pad, self.unknown, self.bos, self.eos, self.mask = (
            self._ids[self.specials[role]] if role in self.specials else None for role in SPECIALS
        )

    @classmethod
    def from_counts(
        cls,
        counts: Mapping[str, int] | PathLike,
        size: int | None = None,
        *,
        min_count: int = 1,
        unit: str | None = None,
    ) -> Self:
        """`<pad>`, the `size` most frequent tokens, `<unk>`, `<bos>`, `<eos>`, as TensorFlow Federated does.

        `counts` is a mapping, a JSON file of one, or a file with a word and a count on each line. Tokens
        of equal count keep their order. `unit` is by default that of `text.count`'s result, or else words.
        """
        counted = counts if isinstance(counts, Mapping) else _read_counts(counts)
        floor, specials = whole_number("min_count", min_count), set(SPECIALS.values())
        ranked = [token for token, count in counted.items() if count >= floor and token not in specials]
        ranked.sort(key=counted.__getitem__, reverse=True)
        unit = unit or (counted.unit if isinstance(counted, Counts) else "words")
        return cls._framed(ranked[: None if size is None else whole_number("size", size, 1)], unit)

    @classmethod
    def shakespeare(cls) -> Self:
        """The 86 characters and 4 special tokens of TensorFlow Federated's Shakespeare task."""
        return cls._framed(_SHAKESPEARE, "characters")

    @classmethod
    def _framed(cls, tokens: Iterable[str], unit: str | None) -> Self:
        return cls(["<pad>", *tokens, "<unk>", "<bos>", "<eos>"], unit=unit)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """What `save` wrote."""
        with opened(path) as file:
            text = file.read()
        try:
            stored = json.loads(text)
            if stored["version"] != _VERSION:
                raise ValueError(f"its version is {stored['version']!r}, and this Feedline reads {_VERSION}")
            if not isinstance(stored["tokens"], list):
                raise TypeError("its tokens are not a list")
            return cls(stored["tokens"], unit=stored["unit"], specials=stored["specials"])
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise DataError(f"{path} is not a vocabulary that Vocabulary.save wrote: {error}") from error

    def save(self, path: PathLike) -> None:
        """Write the vocabulary as JSON."""
        with atomic_write(path) as partial:
            partial.write_text(self.as_json(), "utf-8")

    def as_json(self) -> str:
        stored = {"version": _VERSION, "unit": self.unit, "specials": self.specials, "tokens": self.tokens}
        return json.dumps(stored, ensure_ascii=False)

    def extended(self, *tokens: str) -> Self:
        """With those of `tokens` that are new added at the end, so that no id changes."""
        return type(self)(dict.fromkeys([*self.tokens, *tokens]), unit=self.unit, specials=self.specials)

    def encode(self, tokens: Iterable[str]) -> Array:
        """The int64 ids of `tokens`. A single string is first split into the vocabulary's unit."""
        if isinstance(tokens, str) and self.unit != "characters":
            if self.unit is None:
                raise TypeError("this vocabulary came from your own tokenizer: pass a list of its tokens")
            tokens = tokens.split()
        return np.array([self[token] for token in tokens], np.int64)

    def decode(self, ids: Any) -> list[str]:
        """The tokens of a flat list, array or tensor of ids. Negative ids are padding, and are left out."""
        numbers = [number for number in map(int, ids) if number >= 0]
        if numbers and max(numbers) >= len(self):
            raise IndexError(f"id {max(numbers)} is beyond this vocabulary of {len(self):,} tokens")
        return [self.tokens[number] for number in numbers]

    def __getitem__(self, token: str) -> int:
        """The token's id; the unknown token's, where it has none."""
        if not isinstance(token, str):
            raise TypeError(f"a vocabulary looks up strings, not {token!r}: for an id, use vocab.tokens[id]")
        number = self._ids.get(token, self.unknown)
        if number is None:
            raise KeyError(f"{token!r} is not in the vocabulary, which has no unknown token")
        return number

    def __contains__(self, token: object) -> bool:
        return token in self._ids

    def __iter__(self) -> Iterator[str]:
        return iter(self.tokens)

    def __len__(self) -> int:
        return len(self.tokens)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __reduce__(self) -> Any:
        return functools.partial(type(self), unit=self.unit, specials=self.specials), (self.tokens,)

    def __repr__(self) -> str:
        return f"Vocabulary({len(self):,} {self.unit or 'tokens'})"

    @property
    def _identity(self) -> tuple[Any, ...]:
        return self.tokens, self.unit, frozenset(self.specials.items())


def _read_counts(path: PathLike) -> dict[str, int]:
    with opened(path) as file:
        text = file.read()
    try:
        counts = json.loads(text)
        json.dumps(counts, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        if re.match(r'\s*\{\s*".*":', text):
            raise DataError(f"{path} is not a sound JSON object of counts: {error}") from None
        counts = _counts_by_line(path, text)
    if not isinstance(counts, dict) or not counts:
        raise DataError(f"{path} must hold a word and a count on each line, or a JSON object of counts")
    for token, count in counts.items():
        if type(count) not in (int, float):
            raise DataError(f"{path}: the count of {token[:80]!r} must be a number, not {count!r:.80}")
    return counts


def _counts_by_line(path: PathLike, text: str) -> dict[str, int]:
    counts: dict[str, int] = {}
    for number, line in enumerate(text.split("\n"), 1):
        # Between tabs, a token may hold spaces, as tags do.
        cells = line.split("\t" if "\t" in line.strip() else None)
        if fields := list(filter(None, map(str.strip, cells))):
            if len(fields) != 2 or not fields[1].isdecimal() or len(fields[1]) > _MOST_DIGITS:
                raise DataError(
                    f"{path}, line {number}: expected a word, spaces or a tab, and a whole number, "
                    f"but found {line[:80]!r}"
                )
            counts[fields[0]] = counts.get(fields[0], 0) + int(fields[1])
    return counts
