"""Finding a data set's strings, gathering them, and counting their tokens."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.column import Column, Source
from feedline.columns.ragged import StringColumn
from feedline.data.dataset import Dataset
from feedline.native.jit import kernel
from feedline.order.steps import offsets_of
from feedline.text.encoders import Tokenizer, encoder_for
from feedline.text.files import texts_at
from feedline.text.reading import encoded
from feedline.text.vocabulary import Counts

_USUAL_COLUMNS = ("tokens", "snippets", "text")
_ROWS_AT_ONCE = 4096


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
        batches = (
            encoder.rows(batch).values for batch in string_batches(strings_of(source, column), len(source))
        )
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


def strings_of(dataset: Dataset, name: str | None) -> Source:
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


def beside_client(dataset: Dataset, sources: Mapping[str, Source]) -> Dataset:
    for name, source in sources.items():
        dataset = dataset.with_source(name, source)
    return dataset.select(*sources, *{"client"}.intersection(dataset.columns))


def string_batches(strings: Source, count: int) -> Iterator[StringColumn]:
    for start in range(0, count, _ROWS_AT_ONCE):
        yield gather_strings(
            strings.column, strings.locate(np.arange(start, min(start + _ROWS_AT_ONCE, count)))
        )


def gather_strings(column: Column, rows: Array) -> StringColumn:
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
