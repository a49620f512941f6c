"""Posts as bags of words and of tags."""

from collections.abc import Sequence

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Source
from feedline.data.dataset import Dataset
from feedline.text.encoders import Words
from feedline.text.strings import beside_client, gather_strings, strings_of
from feedline.text.vocabulary import Vocabulary
from feedline.text.windows import ComputedColumn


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
    words = _Bags([strings_of(dataset, name) for name in names], len(dataset), vocab, None)
    labels = _Bags([strings_of(dataset, tag_column)], len(dataset), tag_vocab, separator)
    return beside_client(dataset, {"input": Source(words, None), "target": Source(labels, None)})


class _Bags(ComputedColumn):
    """Shares of words; with a separator, the presence of tags."""

    def __init__(self, strings: list[Source], count: int, vocab: Vocabulary, separator: str | None) -> None:
        specials = set(vocab.specials.values())
        self.classes = [token for token in vocab if token not in specials]
        super().__init__(count, (len(self.classes),), np.float32)
        self._strings, self.editable = strings, any(source.column.editable for source in strings)
        # No UTF-8 word is a space, so this name for the unknown token hides none.
        self._encoder = Words(Vocabulary([*self.classes, " "], specials={"unknown": " "}))
        self._encoder.separator = separator

    def take(self, rows: Array) -> Array:
        bags = np.zeros((len(rows), *self.shape), np.float32)
        totals = np.zeros(len(rows), np.float32)
        places = []
        for strings in self._strings:
            ids = self._encoder.rows(gather_strings(strings.column, strings.locate(rows)))
            known = ids.values < bags.shape[1]
            owners = np.repeat(np.arange(len(rows)), np.diff(ids.offsets))[known]
            totals += np.bincount(owners, minlength=len(rows))
            places.append(owners * bags.shape[1] + ids.values[known])
        filled, times = np.unique(np.concatenate(places), return_counts=True)
        is_tags = self._encoder.separator is not None
        bags.flat[filled] = 1 if is_tags else times.astype(np.float32) / totals[filled // bags.shape[1]]
        return bags
