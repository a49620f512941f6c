"""Corpus: running text as one long sequence of ids."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feedline.aliases import Array
from feedline.columns.coerce import as_column
from feedline.columns.column import IGNORE
from feedline.columns.dense import DenseColumn
from feedline.data.dataset import Dataset
from feedline.errors import DataError, one_of, whole_number
from feedline.text.arrays import TokenArrays
from feedline.text.encoders import checked_ids
from feedline.text.vocabulary import Vocabulary
from feedline.text.windows import Cuts, LaneNumbers, Windows


class Corpus:
    """Running text as one long sequence of token ids.

    Parameters
    ----------
    tokens : array-like
        A flat array of ids, such as a memory map. It is never written to, and copied only if it is strided or
        of another byte order.
    vocab : Vocabulary, optional
        What the ids stand for. They are checked against its size.

    Examples
    --------
    >>> corpus = fl.text.Corpus([5, 6, 7, 8, 9])
    >>> len(corpus), len(corpus.windows(2))
    (5, 2)
    """

    def __init__(self, tokens: ArrayLike, vocab: Vocabulary | None = None) -> None:
        ids = tokens if isinstance(tokens, np.ndarray) else np.asarray(tokens)
        column = as_column("tokens", checked_ids("tokens", ids, vocab))
        assert isinstance(column, DenseColumn)
        self._arrays = TokenArrays([column])
        self.vocab = vocab
        self._reopen: Callable[[], Corpus] | None = None

    @property
    def tokens(self) -> Array:
        """The ids, read-only. Those of several token files are first copied into one array."""
        return self._arrays.whole()

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return f"Corpus({len(self):,} tokens{'' if self.vocab is None else f', {self.vocab}'})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self._reopen is None:
            return super().__reduce_ex__(protocol)
        return _unpickle, (self._reopen, len(self))

    def windows(
        self, length: int, lanes: int | None = None, *, stride: int | None = None, jitter: bool = False
    ) -> Dataset:
        """Cut the text into rows for next-token prediction.

        Parameters
        ----------
        length : int
            The tokens in a row.
        lanes : int, optional
            First divide the text into this many equal stretches, leaving out the few tokens over. Rows are
            then ordered by time, so each unshuffled batch of `lanes` rows continues the one before.
        stride : int, optional
            The tokens from the start of one window to the start of the next. By default, `length`.
        jitter : bool
            Move the cuts in each epoch. The first window is then short, there is one more, and no token
            is left out.

        Returns
        -------
        Dataset
            int64 rows `input`, and `target` one token later; with `lanes`, also `lane`. A short row's targets
            are padded with -100.

        Examples
        --------
        >>> windows = fl.text.Corpus([5, 6, 7, 8, 9]).windows(3)
        >>> windows.column("target").tolist()
        [[6, 7, 8], [9, -100, -100]]
        """
        length = whole_number("length", length, 1)
        count = 1 if lanes is None else whole_number("lanes", lanes, 1)
        stride = length if stride is None else whole_number("stride", stride, 1)
        one_of("jitter", jitter, (True, False))
        if lanes is not None and (jitter or stride != length):
            raise ValueError("in lanes, each window continues the one before: leave out stride and jitter")
        if len(self) // count < max(length, 2):
            short = "the corpus has" if lanes is None else f"each of {lanes:,} lanes has"
            raise ValueError(
                f"{short} {len(self) // count:,} tokens, too few for a window of {length:,} and its targets: "
                f"use a smaller length{'' if lanes is None else ', fewer lanes'} or more text"
            )
        cuts = Cuts(len(self) // count, count, length, stride, second=stride)
        if jitter and stride > 1 and len(self) > 2:
            cuts = cuts.moved(0, 0)
        pad = 0 if self.vocab is None else self.vocab.pad or 0
        inputs = Windows(self, cuts, False, pad)
        columns = {"input": inputs, "target": Windows(self, cuts, True, IGNORE)}
        return Dataset(columns if lanes is None else {**columns, "lane": LaneNumbers(len(inputs), count)})


def corpus_of(arrays: TokenArrays, vocab: Vocabulary | None, reopen: Callable[[], Corpus] | None) -> Corpus:
    """A corpus whose ids need not all be read. It pickles as the call `reopen`, where there is one."""
    corpus = Corpus(np.empty(0, np.uint8), vocab)
    corpus._arrays, corpus._reopen = arrays, reopen
    return corpus


def _unpickle(reopen: Callable[[], Corpus], length: int) -> Corpus:
    corpus = reopen()
    if len(corpus) != length:
        raise DataError(f"the text now has {len(corpus):,} tokens, but had {length:,} when it was pickled")
    return corpus
