"""Documents and chats as a ragged column of token ids."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import IGNORE, Column, Source
from feedline.columns.ragged import padded
from feedline.data.dataset import Dataset
from feedline.errors import one_of
from feedline.read.origin import Origin
from feedline.text.arrays import TokenArrays
from feedline.text.encoders import Tokenizer
from feedline.text.samples import SampleEncoder, Samples
from feedline.text.shards import Tokenising


def tokenize(
    dataset: Dataset,
    tokenizer: Tokenizer,
    column: str = "text",
    *,
    chat: str | None = None,
    prompt: str | Sequence[str] | None = None,
    completion: str | None = None,
    template: bool = True,
    end: int | str | bool = True,
    executor: Executor | None = None,
) -> Dataset:
    """Tokenise each row's document or chat whole, on all cores, into the cache.

    Parameters
    ----------
    dataset : Dataset
        Such as one from `fl.read.table`.
    tokenizer : Hugging Face tokenizer or function
        A function takes a string and returns its ids. It is called from several threads.
    column : str
        The column of documents.
    chat : str, optional
        In place of `column`: one with lists of messages, in OpenAI's shape or ShareGPT's. They go through
        the tokenizer's chat template, together with the columns `system` and `tools` if there are any.
    prompt : str or list of str, optional
        In place of `column`: the prompts. Several columns are joined by a blank line. "instruction" brings
        Alpaca's `input` with it.
    completion : str, optional
        The answers to `prompt`.
    template : bool
        Whether a prompt and its completion go through the chat template, as a user's turn and an assistant's.
        Otherwise, or if there is none, they are joined as they are.
    end : int, str or bool
        The token that ends each document: by default the tokenizer's own, and none for a function. A chat
        ends as its template says.
    executor : concurrent.futures.Executor, optional
        Does the encoding in place of this process's threads. It needs no access to the files or the cache.
        Up to 64 batches are in flight. Use processes for a function in pure Python.

    Returns
    -------
    Dataset
        With a ragged column `input_ids`. Chats and completions also get `labels`: the ids of the answers,
        and -100 elsewhere.

    Examples
    --------
    >>> documents = fl.from_arrays(text=["ab", "c"])
    >>> fl.text.tokenize(documents, lambda text: list(text.encode()), end=0)[0].input_ids.tolist()
    [97, 98, 0]
    """
    if not isinstance(dataset, Dataset):
        raise TypeError(f"tokenize takes a Dataset, not a {type(dataset).__name__}: see fl.from_table")
    if (prompt is None) != (completion is None) or (chat is not None and prompt is not None):
        raise ValueError("pass either chat=, or prompt= together with completion=")
    if chat is None and prompt is None and column not in dataset.columns:
        raise KeyError(
            f"no column {column!r}: the data set has {list(dataset.columns)}. Name the documents with column=, "
            "conversations with chat=, or instructions with prompt= and completion="
        )
    prompts = [prompt] if isinstance(prompt, str) else list(prompt or ())
    if prompt == "instruction" and "input" in dataset.columns and completion != "input":
        prompts.append("input")
    one_of("template", template, (True, False))
    encoder = SampleEncoder(tokenizer, end, use_template=chat is not None or (template and bool(prompts)))
    if chat is not None and encoder.template is None:
        raise ValueError(
            "chat= needs a `transformers` tokenizer with a chat template: use that of an instruction-tuned "
            "model, or set tokenizer.chat_template"
        )
    samples = Samples(dataset, completion or column, chat, prompts, as_chats=encoder.template is not None)
    ids, labels, offsets = Tokenising(samples, encoder, executor).run()

    columns = {"input_ids": TokenColumn(ids, offsets, encoder.padding)}
    if labels is not None:
        columns["labels"] = TokenColumn(labels, offsets, IGNORE)
    call: dict[str, Any] = {
        "dataset": samples.dataset,
        "tokenizer": tokenizer,
        "column": column,
        "chat": chat,
    }
    call |= {"prompt": prompts or None, "completion": completion, "template": template, "end": end}
    origin = Origin(tokenize, call)
    for name, values in columns.items():
        # A function may not survive pickling, so its ids pickle as the paths of their files.
        values.origin = None if encoder.pretrained is None else (origin, name)
        dataset = dataset.with_source(name, Source(values, None))
    return dataset


class TokenColumn(Column):
    """Row i is the ids from `offsets[i]` to `offsets[i + 1]` of `arrays`, as int64."""

    ragged = True
    dtype = np.dtype(np.int64)

    def __init__(self, arrays: TokenArrays, offsets: Array, padding: int) -> None:
        self.arrays, self.offsets, self.padding = arrays, offsets, padding

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def shape(self) -> tuple[int, ...]:
        return (-(-len(self.arrays) // max(len(self), 1)),)

    def take(self, rows: Array) -> Array:
        return padded(*self.unpadded(rows), self.padding)

    def unpadded(self, rows: Array) -> tuple[Array, Array]:
        lengths = self.lengths(rows)
        return self.arrays.read(self.offsets[rows], lengths), lengths

    def lengths(self, rows: Array) -> Array:
        return self.offsets[rows + 1] - self.offsets[rows]
