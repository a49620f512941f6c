"""What is tokenised in each row of a data set: a text, a prompt with its completion, or a chat."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import IGNORE
from feedline.data.dataset import Dataset
from feedline.errors import DataError, whole_number
from feedline.text.chats import Chat, Message, Template, chat_of, messages_in
from feedline.text.encoders import narrowest, ragged, tokens_from
from feedline.text.files import texts_at
from feedline.text.fingerprint import fingerprint
from feedline.text.huggingface import Pretrained, is_hugging_face
from feedline.text.seams import common_length


class Completion(NamedTuple):
    prompt: str
    completion: str


Sample: TypeAlias = str | Completion | Chat


class Encoded(NamedTuple):
    """Some samples' ids end to end, their lengths, and the labels of all but plain texts."""

    ids: Array
    lengths: Array
    labels: Array | None


class Failed(NamedTuple):
    """The first sample that could not be encoded. Executors wrap what is raised, so this is returned."""

    place: int
    error: Exception


class Samples:
    """Reads the samples in a data set's rows. `prompt` names the columns that are joined into one."""

    def __init__(
        self, dataset: Dataset, column: str, chat: str | None, prompt: Sequence[str], as_chats: bool
    ) -> None:
        """`column` has the texts, or the completions of `prompt`."""
        self._column, self._chat, self._prompt, self._as_chats = column, chat, prompt, as_chats
        extras = [name for name in ("system", "tools") if as_chats and name in dataset.columns]
        self.dataset = dataset.select(*dict.fromkeys([chat or column, *prompt, *extras]))
        self._extras = [name for name in extras if name not in prompt]
        self.has_labels = bool(chat or prompt)

    def describe(self, row: int) -> str:
        source = self.dataset.source(self._chat or self._column)
        return source.column.describe(int(source.locate(np.array([row]))[0]))

    def at(self, rows: Array) -> list[Any]:
        if not self.has_labels:
            return texts_at(self.dataset.source(self._column), rows, repr(self._column))
        names = self.dataset.columns
        cells = zip(*(self.dataset.source(name).take(rows).tolist() for name in names), strict=True)
        samples = []
        for row, values in zip(rows.tolist(), cells, strict=True):
            try:
                samples.append(self._sample(dict(zip(names, values, strict=True))))
            except DataError as error:
                raise DataError(f"{self.describe(row)}: {error}") from None
        return samples

    def _sample(self, row: dict[str, Any]) -> Sample:
        if self._chat is not None:
            messages, first_learnt = _messages(row, self._chat, None), 0
        else:
            if len(self._prompt) > 1 or not self._as_chats:
                # Only the first part is needed: most of Alpaca's instructions have no input.
                given = [name for name in self._prompt if name == self._prompt[0] or row[name] is not None]
                row[self._prompt[0]] = "\n\n".join(filter(None, (_text(row, name) for name in given)))
            if not self._as_chats:
                return Completion(row[self._prompt[0]], _text(row, self._column))
            asked = _messages(row, self._prompt[0], "user")
            messages, first_learnt = asked + _messages(row, self._column, "assistant"), len(asked)
        system, tools = (row[name] if name in self._extras else None for name in ("system", "tools"))
        return chat_of(messages, first_learnt, system, tools)


class SampleEncoder:
    """Turns samples into ids. It can be sent to other processes, and used from many threads."""

    def __init__(self, tokenizer: Any, end: int | str | bool, use_template: bool) -> None:
        self.pretrained = Pretrained(tokenizer) if is_hugging_face(tokenizer) else None
        if self.pretrained is None and not callable(tokenizer):
            raise TypeError(
                "tokenizer must be a Hugging Face tokenizer or a function from a string to ids, not "
                f"{tokenizer!r:.60}: load one with transformers.AutoTokenizer.from_pretrained(name)"
            )
        self._function: Callable[[str], Any] = tokenizer
        self.template: Template | None = None
        if self.pretrained is not None and use_template and getattr(tokenizer, "chat_template", None):
            self.template = Template(self.pretrained)
        self.end = None if self.template else self._end_token(end)
        vocab = None if self.pretrained is None else self.pretrained.vocab
        self.dtype = np.dtype(np.int32) if vocab is None else narrowest(max(len(vocab) - 1, self.end or 0))
        candidates = [self.end, 0] if vocab is None else [vocab.pad, vocab.eos, 0]
        self.padding = next(token for token in candidates if token is not None)

    def identity(self) -> tuple[object, ...] | None:
        """All that the ids depend on besides the samples. None where that is unknown."""
        own = fingerprint(self._function) if self.pretrained is None else self.pretrained.identity
        return None if own is None else (own, self.end, self.template and self.template.source)

    def __call__(self, samples: list[Any]) -> Encoded | Failed:
        try:
            return self._encode(samples)
        except Exception as error:
            for place, sample in enumerate(samples):
                try:
                    self._encode([sample])
                except Exception as own:
                    return Failed(place, own)
            raise error

    def _encode(self, samples: list[Any]) -> Encoded:
        learnt = None
        if self.template is not None:
            rows, learnt = zip(*self.template.encode(samples), strict=True)
        elif isinstance(samples[0], Completion):
            # Tokenised apart, the two could differ at their joint from what the model is later given.
            rows = tuple(self._ended([prompt + completion for prompt, completion in samples]))
            prompts = self._ids([sample.prompt for sample in samples])
            learnt = tuple(
                np.arange(len(row)) >= common_length(np.array(row), np.array(prompt))
                for row, prompt in zip(rows, prompts, strict=True)
            )
        else:
            rows = tuple(self._ended(samples))
        column = ragged(rows)
        ids = column.values
        if len(ids) and not 0 <= ids.min() <= ids.max() <= np.iinfo(self.dtype).max:
            raise DataError(f"the tokenizer gave ids of {ids.min()}..{ids.max()}, outside 0..2**31 - 1")
        labels = None if learnt is None else np.where(np.concatenate(learnt), ids, IGNORE).astype(np.int32)
        return Encoded(ids.astype(self.dtype), np.diff(column.offsets), labels)

    def _ids(self, texts: list[str]) -> list[list[int]]:
        if self.pretrained is not None:
            return self.pretrained.encode(texts, framed=True)
        rows = [tokens_from(self._function, text) for text in texts]
        if any(row and isinstance(row[0], str | bytes | float) for row in rows):
            raise TypeError("tokenize needs a function that returns ids: for words, pass vocab.encode")
        return rows

    def _ended(self, texts: list[str]) -> list[list[int]]:
        rows = self._ids(texts)
        if self.end is not None and not (self.pretrained and self.end in self.pretrained.frame[1]):
            return [[*row, self.end] for row in rows]
        return rows

    def _end_token(self, end: int | str | bool) -> int | None:
        vocab = None if self.pretrained is None else self.pretrained.vocab
        if end is False or (end is True and vocab is None):
            return None
        if vocab is not None and end is True:
            if vocab.eos is None:
                raise ValueError("this tokenizer names no end token: pass one as end=, or end=False for none")
            return vocab.eos
        if vocab is not None and isinstance(end, str):
            if end not in vocab:
                raise ValueError(f"end={end!r} is not one of the tokenizer's tokens")
            return vocab[end]
        return whole_number("end", end)


def _text(row: dict[str, Any], name: str) -> str:
    if not isinstance(row[name], str):
        found = "is missing" if row[name] is None else f"must be a string, not {row[name]!r:.60}"
        raise DataError(f"{name!r} {found}")
    return row[name]


def _messages(row: dict[str, Any], name: str, role: str | None) -> list[Message]:
    """A string is one message, where there is a `role` to say it."""
    if role is not None and isinstance(row[name], str):
        return [{"role": role, "content": row[name]}]
    try:
        return messages_in(row[name])
    except DataError as error:
        raise DataError(f"{name!r} {error}") from None
