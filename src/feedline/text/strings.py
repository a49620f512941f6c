"""String columns as model inputs: next-token rows, bags of words, tags, and counts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.column import IGNORE, Column, Source
from feedline.columns.dense import DenseColumn
from feedline.columns.ragged import RaggedColumn, StringColumn
from feedline.data.dataset import Dataset
from feedline.errors import one_of, whole_number
from feedline.native.jit import kernel
from feedline.order.steps import offsets_of
from feedline.text.arrays import TokenArrays
from feedline.text.encoders import Encoder, Tokenizer, Words, encoder_for, narrowest
from feedline.text.files import texts_at
from feedline.text.reading import encoded
from feedline.text.vocabulary import Counts, Vocabulary
from feedline.text.windows import ComputedColumn, TokenRows

_USUAL_COLUMNS = ("tokens", "snippets", "text")
_ROWS_AT_ONCE = 4096


def sentences(
    dataset: Dataset,
    vocab: Vocabulary | None,
    length: int,
    *,
    column: str | None = None,
    tokenizer: Tokenizer | None = None,
    long: Literal["cut", "wrap"] | None = None,
    ignore: int | None = IGNORE,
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
    ignore : int
        What pads the targets. Cross entropy skips the default; TensorFlow Federated uses `vocab.pad`.

    Returns
    -------
    Dataset
        int64 rows `input`, and `target` one token later; and `client`, where there is one.

    Examples
    --------
    >>> vocab = fl.text.Vocabulary(["<pad>", "<bos>", "<eos>", "hello"])
    >>> row = fl.text.sentences(fl.from_arrays(text=["hello"]), vocab, 4)[0]
    >>> row.input.tolist(), row.target.tolist()
    ([1, 3, 2, 0], [3, 2, -100, -100])
    """
    length = whole_number("length", length, 1)
    encoder = encoder_for(tokenizer, vocab)
    if encoder.given is None:
        raise ValueError("sentences needs a vocabulary, such as Vocabulary.from_counts(text.count(dataset))")
    long = one_of("long", long or ("wrap" if encoder.unit == "characters" else "cut"), ("cut", "wrap"))
    strings, pad = _strings_of(dataset, column), encoder.given.pad
    ignore = whole_number("ignore", IGNORE if ignore is None else ignore, -(2**63))
    rows: _Cut | _Wrapped
    if long == "cut":
        rows = _Cut(strings.column, encoder)
        places = strings.rows
    else:
        rows = _Wrapped(strings, len(dataset), encoder, length)
        dataset, places = dataset.subset(rows.owners), None
    inputs, targets = _Sentences(rows, length, False, pad or 0), _Sentences(rows, length, True, ignore)
    return _beside_client(dataset, {"input": Source(inputs, places), "target": Source(targets, places)})


def tags(
    dataset: Dataset,
    vocab: Vocabulary,
    tag_vocab: Vocabulary,
    *,
    columns: Sequence[str] = ("tokens", "title"),
    tag_column: str = "tags",
    separator: str = "|",
) -> Dataset:
    """Turn posts into bags of words and of tags, as in TensorFlow Federated's tag task.

    Parameters
    ----------
    dataset : Dataset
        With columns of strings.
    vocab : Vocabulary
        The words.
    tag_vocab : Vocabulary
        The tags.
    columns : list of str
        The columns whose words are counted.
    tag_column : str
        The column of tags.
    separator : str
        The character between tags.

    Returns
    -------
    Dataset
        float32 rows with a place for each token but the special ones. `input` is the share that each word has
        of the post's known words, and `target` is 1 at each known tag. `client` is kept.

    Examples
    --------
    >>> posts = fl.from_arrays(tokens=["how to"], title=["how how"], tags=["java|sql"])
    >>> words, tags = fl.text.Vocabulary(["how", "to"]), fl.text.Vocabulary(["c", "sql"])
    >>> row = fl.text.tags(posts, words, tags)[0]
    >>> row.input.tolist(), row.target.tolist()
    ([0.75, 0.25], [0.0, 1.0])
    """
    if len(separator.encode()) != 1:
        raise ValueError(f"separator must be one ASCII character, not {separator!r}")
    names = [columns] if isinstance(columns, str) else columns
    words = _Bags([_strings_of(dataset, name) for name in names], len(dataset), vocab, None)
    labels = _Bags([_strings_of(dataset, tag_column)], len(dataset), tag_vocab, separator)
    return _beside_client(dataset, {"input": Source(words, None), "target": Source(labels, None)})


def count(
    source: Dataset | PathLike | Sequence[PathLike],
    *,
    column: str | None = None,
    tokenizer: Tokenizer = "words",
    encoding: str = "utf-8-sig",
) -> Counts:
    """Count how often each token occurs.

    Parameters
    ----------
    source : Dataset, path, or a list of paths
        A data set with a column of strings, or files as `read` takes them.
    column : str, optional
        By default `tokens`, `snippets`, `text`, or the only column of strings.
    tokenizer : "words", "characters", a Hugging Face tokenizer or a function
        A function must return tokens, not ids.
    encoding : str
        That of the files.

    Returns
    -------
    dict
        Counts by token, for `Vocabulary.from_counts`. Words come in order of first appearance.

    Examples
    --------
    >>> fl.text.count(fl.from_arrays(text=["to be or", "not to be"]))
    {'to': 2, 'be': 2, 'or': 1, 'not': 1}
    """
    encoder = encoder_for(tokenizer, None)
    batches: Iterable[Array]
    if isinstance(source, Dataset):
        batches = (encoder.rows(batch).values for batch in _batches(_strings_of(source, column), len(source)))
    else:
        batches = encoded(source, encoder, encoding)
    totals = np.zeros(0, np.int64)
    for ids in batches:
        if (needed := ids.max(initial=-1) + 1) > len(totals):
            totals = np.pad(totals, (0, needed))
        np.add.at(totals, ids, 1)
    if (vocab := encoder.vocab) is None:
        raise ValueError("count needs a tokenizer that returns tokens, not ids")
    counts = Counts({token: total for token, total in zip(vocab, totals.tolist(), strict=False) if total})
    counts.unit = encoder.unit
    return counts


class _Cut:
    """One run a string, tokenised when it is asked for: opening 100 million posts costs nothing."""

    def __init__(self, strings: Column, encoder: Encoder) -> None:
        self._strings, self._encoder = strings, encoder

    def __len__(self) -> int:
        return len(self._strings)

    def __call__(self, rows: Array) -> tuple[TokenArrays, Array, Array]:
        framed = _framed(self._encoder, _gather(self._strings, rows))
        return TokenArrays([DenseColumn(framed.values)]), framed.offsets[:-1], framed.offsets[1:]


class _Wrapped:
    """As many runs a string as it takes. `owners` holds the string of each."""

    def __init__(self, strings: Source, count: int, encoder: Encoder, length: int) -> None:
        dtype = narrowest(len(encoder.given or ()) - 1)
        tokens, lengths = [np.empty(0, dtype)], [np.empty(0, np.int64)]
        for batch in _batches(strings, count):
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


class _Bags(ComputedColumn):
    """Shares of words; with a separator, the presence of tags."""

    def __init__(self, strings: list[Source], count: int, vocab: Vocabulary, separator: str | None) -> None:
        specials = set(vocab.specials.values())
        self.classes = [token for token in vocab if token not in specials]
        super().__init__(count, (len(self.classes),), np.float32)
        self._strings = strings
        # No UTF-8 word is a space, so this name for the unknown token hides none.
        self._encoder = Words(Vocabulary([*self.classes, " "], specials={"unknown": " "}))
        self._encoder.separator = separator

    def take(self, rows: Array) -> Array:
        bags = np.zeros((len(rows), *self.shape), np.float32)
        totals = np.zeros(len(rows), np.float32)
        places = []
        for strings in self._strings:
            ids = self._encoder.rows(_gather(strings.column, strings.locate(rows)))
            known = ids.values < bags.shape[1]
            owners = np.repeat(np.arange(len(rows)), np.diff(ids.offsets))[known]
            totals += np.bincount(owners, minlength=len(rows))
            places.append(owners * bags.shape[1] + ids.values[known])
        filled, times = np.unique(np.concatenate(places), return_counts=True)
        is_tags = self._encoder.separator is not None
        bags.flat[filled] = 1 if is_tags else times.astype(np.float32) / totals[filled // bags.shape[1]]
        return bags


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


def _strings_of(dataset: Dataset, name: str | None) -> Source:
    def is_text(name: str) -> bool:
        column = dataset.source(name).column
        return column.dtype.kind in "OSU" and not column.shape

    if name is None:
        texts = [name for name in dataset.columns if name != "client" and is_text(name)]
        usual = [name for name in _USUAL_COLUMNS if name in texts] or texts
        if len(usual) != 1:
            raise ValueError(f"name the column of text with column=: {dataset} has strings in {texts}")
        name = usual[0]
    if not is_text(name):
        raise TypeError(f"column {name!r} must hold strings, not {dataset.source(name).column.dtype}")
    return dataset.source(name)


def _beside_client(dataset: Dataset, sources: Mapping[str, Source]) -> Dataset:
    for name, source in sources.items():
        dataset = dataset.with_source(name, source)
    return dataset.select(*sources, *{"client"}.intersection(dataset.columns))


def _batches(strings: Source, count: int) -> Iterator[StringColumn]:
    for start in range(0, count, _ROWS_AT_ONCE):
        yield _gather(strings.column, strings.locate(np.arange(start, min(start + _ROWS_AT_ONCE, count))))


def _gather(column: Column, rows: Array) -> StringColumn:
    """The strings of `rows`, end to end."""
    if not isinstance(column, StringColumn):
        return StringColumn.of(texts_at(Source(column, None), rows, "the text"))
    starts = np.asarray(column.offsets[rows])
    offsets = offsets_of(column.offsets[rows + 1] - starts)
    data = np.empty(offsets[-1], np.uint8)
    _copy_strings(np.asarray(column.data), starts, offsets, data)
    return StringColumn(data, offsets)


@kernel
def _copy_strings(source: Array, starts: Array, offsets: Array, data: Array) -> None:
    for row in range(len(starts)):
        copy = data[offsets[row] : offsets[row + 1]]
        original = source[starts[row] : starts[row] + len(copy)]
        for place in range(len(original)):
            copy[place] = original[place]
