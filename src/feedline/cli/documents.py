"""The documents of a data set: their tokens, their lengths, and how well they pack into rows."""

from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl
from feedline.cli import output
from feedline.cli.scanning import some_rows
from feedline.data.dataset import Dataset
from feedline.partition.summary import spread_of, spread_text
from feedline.printing import counted

_SAMPLE = 20_000
_TEXT_NAMES = ("text", "content", "document", "txt")
_CHAT_NAMES = ("messages", "conversations")
# Only the number of tokens matters here, and not their ids.
_UNITS = {"words": lambda text: [0] * len(text.split()), "characters": lambda text: [0] * len(text)}


def document_facts(
    dataset: Dataset, tokenizer: str, length: int, sample: int | None
) -> dict[str, Any] | None:
    """None if the rows are not documents. `sample` rows are measured, or all if it is 0."""
    if "image" in dataset.columns or not len(dataset):
        return None
    some = dataset.subset(some_rows(len(dataset), _SAMPLE if sample is None else sample or len(dataset)))
    if "input_ids" not in some.columns:
        if (columns := _text_columns(some, tokenizer)) is None:
            return None
        with output.waiting("Tokenising"):
            end = 0 if tokenizer in _UNITS else True
            some = fl.text.tokenize(some, _UNITS.get(tokenizer) or _loaded(tokenizer), end=end, **columns)
    some = some.select("input_ids")
    ids = some.source("input_ids")
    lengths = ids.column.lengths(ids.locate(np.arange(len(some))))
    rows = len(fl.text.pack(some, length))
    return {
        "count": len(dataset),
        "measured": len(some),
        "tokenizer": None if "input_ids" in dataset.columns else tokenizer,
        "tokens": round(int(lengths.sum()) * len(dataset) / len(some)),
        "lengths": spread_of(lengths),
        "row_length": length,
        "longer_than_a_row": float((lengths > length).mean()),
        "packed_fill": int(lengths.sum()) / max(rows * length, 1),
    }


def document_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    is_estimate = facts["measured"] < facts["count"]
    unit = f" (--tokenizer {facts['tokenizer']})" if facts["tokenizer"] else ""
    lines = [
        ("Documents", f"{facts['count']:,}"),
        ("Tokens", f"{'about ' if is_estimate else ''}{facts['tokens']:,}{unit}"),
        ("Length", spread_text(facts["lengths"])),
        (
            "Packed rows",
            f"{facts['packed_fill']:.1%} full at --length {facts['row_length']}; "
            f"{facts['longer_than_a_row']:.1%} of documents are longer",
        ),
    ]
    if is_estimate:
        lines.append(
            ("Measured on", f"{counted(facts['measured'], 'document')} at random; --sample 0 takes all")
        )
    return lines


def _text_columns(dataset: Dataset, tokenizer: str) -> dict[str, Any] | None:
    """The arguments that tell `tokenize` where the text is. Chats need a real tokenizer's template."""
    names = dataset.columns
    if column := next(filter(names.__contains__, _TEXT_NAMES), None):
        are_texts = all(isinstance(text, str) for text in dataset.column(column))
        return {"column": column} if are_texts else None
    for prompt, completion in (("instruction", "output"), ("prompt", "completion")):
        if prompt in names and completion in names:
            return {"prompt": prompt, "completion": completion}
    chat = next(filter(names.__contains__, _CHAT_NAMES), None)
    return {"chat": chat} if chat and tokenizer not in _UNITS else None


def _loaded(tokenizer: str) -> Any:
    try:
        from transformers import AutoTokenizer
    except ImportError:
        raise ImportError(
            f"--tokenizer is one of {list(_UNITS)}, or else needs: pip install transformers"
        ) from None
    place = Path(tokenizer).parent if Path(tokenizer).is_file() else tokenizer
    return AutoTokenizer.from_pretrained(place, trust_remote_code=False)
