"""Vocabulary: the tokens of a language, numbered."""

import collections
import functools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, Self, SupportsInt, TypeAlias

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.errors import DataError, one_of, whole_number
from feedline.io.storage import atomic_write
from feedline.text.counts import read_counts
from feedline.text.files import opened

SPECIALS = {"pad": "<pad>", "unknown": "<unk>", "bos": "<bos>", "eos": "<eos>", "mask": "<mask>"}
Unit: TypeAlias = Literal["words", "characters"]
UNITS = ("words", "characters")

_VERSION = 1
# In the order that TensorFlow Federated numbers them.
_SHAKESPEARE = "dhlptx@DHLPTX $(,048cgkoswCGKOSW[_#'/37;?bfjnrvzBFJNRVZ\"&*.26:\naeimquyAEIMQUY]!%)-159\r"


class Counts(dict[str, int]):
    """Counts that remember their tokenizer, so that a vocabulary of characters is not applied to words."""

    unit: Unit | None = "words"


class Vocabulary:
    """The tokens of a language, numbered by their place in a list.

    It cannot be changed. `vocab["cat"]` is a token's id, and `vocab.tokens[7]` an id's token. `vocab.pad`,
    `.unknown`, `.bos`, `.eos` and `.mask` are the ids of the tokens with those roles, or None.

    Parameters
    ----------
    tokens : iterable of str
        Distinct tokens. `<pad>`, `<unk>`, `<bos>`, `<eos>` and `<mask>` have their usual roles.
    unit : "words", "characters" or None
        The tokenizer that they came from; None for one of your own.
    specials : dict, optional
        Gives a role to another token, as in `{"unknown": "[UNK]"}`.

    Examples
    --------
    >>> vocab = fl.text.Vocabulary(["<unk>", "cat"])
    >>> vocab["cat"], vocab["zebra"]
    (1, 0)
    """

    def __init__(
        self, tokens: Iterable[str], *, unit: Unit | None = "words", specials: Mapping[str, str] | None = None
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
        unit: Unit | None = None,
    ) -> Self:
        """Keep the most frequent tokens, numbered as TensorFlow Federated does.

        Parameters
        ----------
        counts : mapping or path
            Counts by token, a JSON file of them, or a file with a word and a count on each line: divided by
            white space, a comma or a semicolon, in either order. A header and a row of totals are left out.
        size : int, optional
            How many to keep. Tokens of equal count keep their order.
        min_count : int
            Leave out rarer tokens.
        unit : "words" or "characters", optional
            By default that of `text.count`'s result, or else words.

        Returns
        -------
        Vocabulary
            `<pad>`, the tokens by falling count, `<unk>`, `<bos>` and `<eos>`.

        Examples
        --------
        >>> fl.text.Vocabulary.from_counts({"cat": 2, "the": 9, "rare": 1}, size=2).tokens
        ('<pad>', 'the', 'cat', '<unk>', '<bos>', '<eos>')
        """
        counted = counts if isinstance(counts, Mapping) else read_counts(counts)
        floor, specials = whole_number("min_count", min_count), set(SPECIALS.values())
        ranked = [token for token, count in counted.items() if count >= floor and token not in specials]
        ranked.sort(key=counted.__getitem__, reverse=True)
        unit = unit or (counted.unit if isinstance(counted, Counts) else "words")
        return cls._framed(ranked[: None if size is None else whole_number("size", size, 1)], unit)

    @classmethod
    def shakespeare(cls) -> Self:
        """Make the vocabulary of TensorFlow Federated's Shakespeare task.

        Returns
        -------
        Vocabulary
            86 characters and 4 special tokens.

        Examples
        --------
        >>> fl.text.Vocabulary.shakespeare()
        Vocabulary(90 characters)
        """
        return cls._framed(_SHAKESPEARE, "characters")

    @classmethod
    def _framed(cls, tokens: Iterable[str], unit: Unit | None) -> Self:
        return cls(["<pad>", *tokens, "<unk>", "<bos>", "<eos>"], unit=unit)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open a saved vocabulary.

        Parameters
        ----------
        path : path
            A file that `save` wrote.

        Returns
        -------
        Vocabulary

        Examples
        --------
        >>> fl.text.Vocabulary(["a", "b"]).save("vocab.json")
        >>> fl.text.Vocabulary.load("vocab.json").tokens
        ('a', 'b')
        """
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
        """Write the vocabulary as JSON.

        Parameters
        ----------
        path : path
            The file, which is replaced whole or not at all.

        Examples
        --------
        >>> fl.text.Vocabulary(["a", "b"]).save("vocab.json")
        >>> fl.text.Vocabulary.load("vocab.json").tokens
        ('a', 'b')
        """
        with atomic_write(path) as partial:
            partial.write_text(self.as_json(), "utf-8")

    def as_json(self) -> str:
        """Give the text that `save` writes.

        Returns
        -------
        str

        Examples
        --------
        >>> fl.text.Vocabulary(["a"]).as_json()
        '{"version": 1, "unit": "words", "specials": {}, "tokens": ["a"]}'
        """
        stored = {"version": _VERSION, "unit": self.unit, "specials": self.specials, "tokens": self.tokens}
        return json.dumps(stored, ensure_ascii=False)

    def extended(self, *tokens: str) -> Self:
        """Add tokens at the end, so that no id changes.

        Parameters
        ----------
        *tokens : str
            Those that are already present are left where they are.

        Returns
        -------
        Vocabulary
            A new one.

        Examples
        --------
        >>> fl.text.Vocabulary(["a", "b"]).extended("<mask>").mask
        2
        """
        return type(self)(dict.fromkeys([*self.tokens, *tokens]), unit=self.unit, specials=self.specials)

    def encode(self, tokens: Iterable[str]) -> Array:
        """Look up the ids of tokens.

        Parameters
        ----------
        tokens : str, or an iterable of them
            A single string is first split into the vocabulary's unit.

        Returns
        -------
        numpy.ndarray
            int64 ids. A token outside the vocabulary gets the unknown token's, or else raises KeyError.

        Examples
        --------
        >>> fl.text.Vocabulary(["a", "b"]).encode("b a b").tolist()
        [1, 0, 1]
        """
        if isinstance(tokens, str) and self.unit != "characters":
            if self.unit is None:
                raise TypeError("this vocabulary came from your own tokenizer: pass a list of its tokens")
            tokens = tokens.split()
        return np.array([self[token] for token in tokens], np.int64)

    def decode(self, ids: Iterable[SupportsInt]) -> list[str]:
        """Look up the tokens of ids.

        Parameters
        ----------
        ids : flat list, array or tensor
            Negative ids are padding, and are left out.

        Returns
        -------
        list of str

        Examples
        --------
        >>> fl.text.Vocabulary(["a", "b"]).decode([1, 0, -100])
        ['b', 'a']
        """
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
