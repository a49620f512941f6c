"""Whether the first row of a CSV file heads its columns, or is a row like those below it."""

import collections
import itertools
import re
import statistics
from collections.abc import Sequence
from typing import Literal

from feedline.io.listing import is_image_name
from feedline.read.numbers import MISSING, is_number

_HEADING_WORD = re.compile(
    r"\b(address|answer|caption|category|class|client|comment|description|file|id|image|input|label|message|"
    r"name|output|path|prompt|question|response|review|sentence|sentiment|source|summary|tag|target|text|title|"
    r"token|type|user|value|word)s?\b"
)
_FEW_KINDS = 10
# Each takes a millisecond, and a table may have tens of thousands of columns.
_MOST_SAYS = 64
# What one column says. Above zero, it speaks for a sample, and below for a header.
_PLAIN, _LIKELY, _POSSIBLE = 3, 2, 1


def first_row_is(rows: Sequence[list[str]]) -> Literal["header", "sample", "either"]:
    """Each column has a say. Words above words that tell nothing either way are a header, as most are."""
    first, *below = ([cell.strip() for cell in row] for row in rows)
    # Files that were joined end to end repeat their header.
    below = [row for row in below if row != first or len(first) == 1]
    columns = (
        (top, cells)
        for place, top in enumerate(first)
        if top not in MISSING and not is_number(top)
        if (cells := [row[place] for row in below if place < len(row) and row[place] not in MISSING])
    )
    says = [_say(top, cells) for top, cells in itertools.islice(columns, _MOST_SAYS)]
    if sum(says) < 0 or max(says, default=0) <= 0:
        return "header"
    return "sample" if sum(says) and max(says) > _POSSIBLE else "either"


def _say(top: str, cells: list[str]) -> int:
    counts, forms = collections.Counter(cells), set(map(_form, cells))
    if _form(top) is not None and _form(top) in forms:
        return _PLAIN
    if all(map(is_number, cells)) or (_form(top) is None and None not in forms and not _is_prose(cells)):
        return -_PLAIN
    words = re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", top).lower()
    is_usual_heading = len(words.split()) <= 3 and _HEADING_WORD.search(words)
    if top in counts and len(counts) <= max(_FEW_KINDS, len(cells) // 2):
        return 0 if is_usual_heading else _LIKELY
    if is_usual_heading:
        return -_PLAIN
    # Where hardly any cell is the only one of its kind, a sample's would not be either.
    if top not in counts and _FEW_KINDS * (1 + list(counts.values()).count(1)) <= len(cells):
        return -_LIKELY
    if _is_prose(cells):
        is_long_enough = len(top.split()) >= min(4, statistics.median(len(cell.split()) for cell in cells))
        is_question = top.endswith("?") and not any(cell.endswith("?") for cell in cells)
        return _POSSIBLE if _is_prose([top]) and is_long_enough and not is_question else 0
    return 0


def _form(cell: str) -> str | None:
    """What the paths, addresses, dates or ids of one column have in common. Mere words have no form."""
    if is_image_name(cell):
        return "image"
    if found := re.fullmatch(r"\w+(://)\S+|\S+(@)\S+\.\w+|\S+(\.[a-z][a-z0-9]{1,3})", cell):
        return "".join(filter(None, found.groups()))
    if not re.search(r"\d", cell):
        return None
    return f"{len(cell)} hex" if re.fullmatch(r"[0-9a-f-]{8,}", cell) else re.sub(r"\d+", "0", cell)


def _is_prose(cells: list[str]) -> bool:
    """Whether most are phrases, and not names such as "Home Team"."""
    return 2 * sum(bool(re.search(r" [a-z]|[.!?\u3002]$", cell)) for cell in cells) > len(cells)
