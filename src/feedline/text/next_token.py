"""Strings as rows for next-token prediction."""

from typing import Literal

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import IGNORE, Column, Source
from feedline.columns.dense import DenseColumn
from feedline.columns.ragged import RaggedColumn, StringColumn
from feedline.data.dataset import Dataset
from feedline.errors import one_of, whole_number
from feedline.order.steps import offsets_of
from feedline.text.arrays import TokenArrays
from feedline.text.encoders import Encoder, Tokenizer, encoder_for, narrowest
from feedline.text.strings import beside_client, gather_strings, string_batches, strings_of
from feedline.text.vocabulary import Vocabulary
from feedline.text.windows import TokenRows


def sentences(
    dataset: Dataset,
    vocab: Vocabulary | None,
    length: int,
    *,
    column: str | None = None,
    tokenizer: Tokenizer | None = None,
    long: Literal["cut", "wrap"] | None = None,
    ignore: int | None = None,
) -> Dataset:
    """Turn each string into a row for next-token prediction: `<bos>`, its tokens and `<eos>`.

    Parameters
    ----------
    dataset : Dataset
        With a column of strings.
    vocab : Vocabulary or None
        None for a Hugging Face tokenizer, which has its own.
    length : int
        The ids in a row.
    column : str, optional
        By default `tokens`, `snippets`, `text`, or the only column of strings.
    tokenizer : "words", "characters", a Hugging Face tokenizer or a function, optional
        By default the one that made `vocab`.
    long : "cut" or "wrap", optional
        Whether a long string loses its end, or goes on in further rows. Characters wrap by default.
    ignore : int, optional
        What pads the targets: by default `vocab.pad`, which is no word, or -100 if there is none.

    Returns
    -------
    Dataset
        int64 rows `input`, and `target` one token later; and `client`, where there is one.

    Examples
    --------
    >>> vocab = fl.text.Vocabulary(["<pad>", "<bos>", "<eos>", "hello"])
    >>> row = fl.text.sentences(fl.from_arrays(text=["hello"]), vocab, 4, ignore=-100)[0]
    >>> row.input.tolist(), row.target.tolist()
    ([1, 3, 2, 0], [3, 2, -100, -100])
    """
    length = whole_number("length", length, 1)
    encoder = encoder_for(tokenizer, vocab)
    if encoder.given is None:
        raise ValueError("sentences needs a vocabulary, such as Vocabulary.from_counts(text.count(dataset))")
    long = one_of("long", long or ("wrap" if encoder.unit == "characters" else "cut"), ("cut", "wrap"))
    strings, pad = strings_of(dataset, column), encoder.given.pad
    ignore = whole_number("ignore", (IGNORE if pad is None else pad) if ignore is None else ignore, -(2**63))
    rows: _Cut | _Wrapped
    if long == "cut":
        rows = _Cut(strings.column, encoder)
        places = strings.rows
    else:
        rows = _Wrapped(strings, len(dataset), encoder, length)
        dataset, places = dataset.subset(rows.owners), None
    inputs, targets = _Sentences(rows, length, False, pad or 0), _Sentences(rows, length, True, ignore)
    inputs.editable = targets.editable = strings.column.editable
    return beside_client(dataset, {"input": Source(inputs, places), "target": Source(targets, places)})


class _Cut:
    """One run a string, tokenised when it is asked for: opening 100 million posts costs nothing."""

    def __init__(self, strings: Column, encoder: Encoder) -> None:
        self._strings, self._encoder = strings, encoder

    def __len__(self) -> int:
        return len(self._strings)

    def __call__(self, rows: Array) -> tuple[TokenArrays, Array, Array]:
        framed = _framed(self._encoder, gather_strings(self._strings, rows))
        return TokenArrays([DenseColumn(framed.values)]), framed.offsets[:-1], framed.offsets[1:]


class _Wrapped:
    """As many runs a string as it takes. `owners` holds the string of each."""

    def __init__(self, strings: Source, count: int, encoder: Encoder, length: int) -> None:
        dtype = narrowest(len(encoder.given or ()) - 1)
        tokens, lengths = [np.empty(0, dtype)], [np.empty(0, np.int64)]
        for batch in string_batches(strings, count):
            framed = _framed(encoder, batch)
            tokens.append(framed.values.astype(dtype))
            lengths.append(np.diff(framed.offsets))
        self._tokens, sizes = TokenArrays([DenseColumn(np.concatenate(tokens))]), np.concatenate(lengths)
        offsets, runs = offsets_of(sizes), -(-sizes // (length + 1))
        self.owners = np.repeat(np.arange(count), runs)
        earlier = np.arange(len(self.owners)) - offsets_of(runs)[self.owners]
        self._starts, self._stops = offsets[self.owners] + earlier * (length + 1), offsets[self.owners + 1]

    def __len__(self) -> int:
        return len(self.owners)

    def __call__(self, rows: Array) -> tuple[TokenArrays, Array, Array]:
        return self._tokens, self._starts[rows], self._stops[rows]


class _Sentences(TokenRows):
    """Inputs, or the targets one token later."""

    def __init__(self, source: _Cut | _Wrapped, length: int, is_target: bool, padding: int) -> None:
        super().__init__(len(source), length, padding)
        self._source, self._is_target = source, is_target

    def take_into(self, rows: Array, values: Array, places: Array) -> None:
        tokens, starts, stops = self._source(rows)
        starts = starts + self._is_target
        self._write(tokens, starts, stops - starts, values, places)


def _framed(encoder: Encoder, strings: StringColumn) -> RaggedColumn:
    """Each string's ids between `<bos>` and `<eos>`. Without `<bos>`, it follows `<eos>` as a line does."""
    ids, vocab = encoder.rows(strings), encoder.given
    assert vocab is not None
    first = vocab.eos if vocab.bos is None else vocab.bos
    added = (first is not None) + (vocab.eos is not None)
    offsets = ids.offsets + added * np.arange(len(ids.offsets))
    values, inner = np.empty(offsets[-1], np.int64), np.ones(offsets[-1], bool)
    for token, places in ((first, offsets[:-1]), (vocab.eos, offsets[1:] - 1)):
        if token is not None:
            values[places], inner[places] = token, False
    values[inner] = ids.values
    return RaggedColumn(values, offsets)
