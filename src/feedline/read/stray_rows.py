"""Rows of a CSV file that are no samples: closing rows of totals and means, and the header once more."""

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, TextIO

import numpy as np

from feedline.errors import DataError
from feedline.read import delimited
from feedline.read.csv_layout import Layout
from feedline.read.numbers import MISSING, is_number, numbers_in

Opener = Callable[[], AbstractContextManager[TextIO]]

TOTAL = re.compile(
    r"((grand ?|sub ?)?total(s|e| g.n.ral| general)?|sum(me|a)?|gesamt\w*|totaal|итого|合計|合计|总计)"
    r"\s*(\(.*\))?:?",
    re.IGNORECASE,
)
# These may as well name a class, or be a gap in a sample.
_PERHAPS_SUMMARY = re.compile(r"(all|overall|average|avg|mean|)\s*:?", re.IGNORECASE)
_MOST_SUMMARIES = 3


def sample_blocks(open_text: Opener, layout: Layout) -> Iterator[list[Any]]:
    """The blocks of `delimited.blocks`, without the rows that sum them up."""
    held, count = None, 0
    with open_text() as text:
        for block in delimited.blocks(text, layout):
            if (row := _repeated_header(block, layout)) is not None:
                with open_text() as again:
                    line = delimited.line_of(again, layout, count + row)
                raise DataError(f"{layout.name}, line {line}: the header appears again. Remove it.")
            if held is not None:
                yield held
            held, count = block, count + len(block[0])
    if held is not None:
        last = zip(*(cells[-min(_MOST_SUMMARIES, count - 1) :].to_pylist() for cells in held), strict=True)
        if count > 1 and (summaries := _summaries(list(last), count, open_text, layout)):
            held = [cells[:-summaries] for cells in held]
    if held is not None and len(held[0]):
        yield held


def _repeated_header(block: list[Any], layout: Layout) -> int | None:
    import pyarrow.compute as pc

    # A single word, or numbers, may well be a row too.
    if len(block) < 2 or all(map(is_number, layout.headings)):
        return None
    same = pc.equal(block[0], layout.headings[0])
    for cells, heading in zip(block[1:], layout.headings[1:], strict=True):
        same = pc.and_(same, pc.equal(cells, heading)) if same.true_count else same
    return int(pc.index(same, True).as_py()) if same.true_count else None


def _summaries(last: list[tuple[str, ...]], count: int, open_text: Opener, layout: Layout) -> int:
    """How many of the `last` of `count` rows sum up the others."""
    titled = list(itertools.takewhile(_has_title, reversed(last)))
    for after, row in reversed(list(enumerate(titled))):
        if _sums_up(row, count - after - 1, open_text, layout):
            return after + 1
    return 0


def _parts(row: tuple[str, ...]) -> tuple[int, str, dict[int, str]]:
    """The place and the text of the title, which is empty if there is none, and the other filled cells."""
    filled = {place: cell.strip() for place, cell in enumerate(row) if cell.strip() not in {*MISSING, "-"}}
    place = next(iter(filled), 0)
    return (0, "", filled) if is_number(filled.get(place, "0")) else (place, filled.pop(place), filled)


def _has_title(row: tuple[str, ...]) -> bool:
    _, title, others = _parts(row)
    is_titled = TOTAL.fullmatch(title) or _PERHAPS_SUMMARY.fullmatch(title)
    is_untitled_sample = not title and bool(row[0].strip() or not others)
    return (
        len(row) > 1 and bool(is_titled) and not is_untitled_sample and all(map(is_number, others.values()))
    )


def _sums_up(row: tuple[str, ...], count: int, open_text: Opener, layout: Layout) -> bool:
    """A firm may be called Total, so its other cells must be empty, or hold a sum or the `count` of rows above."""
    place, title, others = _parts(row)
    is_total = bool(TOTAL.fullmatch(title))
    if not others:
        return is_total
    sums, left, has_words, is_class = np.zeros(len(others)), count, False, False
    with open_text() as text:
        for whole in delimited.blocks(text, layout):
            block = [cells[:left] for cells in whole]
            sums += [np.nansum(_numbers(block[column], layout)) for column in others]
            has_words |= _numbers(block[place], layout).size < len(block[0])
            is_class |= block[place].index(row[place]).as_py() >= 0
            left -= len(block[0])
    written = np.array([_numbers([cell], layout).sum() for cell in others.values()])
    is_sum, is_mean = (np.isclose(found, written, rtol=1e-3) for found in (sums, sums / count))
    if is_total:
        return bool(not has_words or is_sum.any() or (written == count).any())
    # One number, or a sum of ones and zeros, may match by chance.
    is_telling = count > 1 and len(others) > 1 and written.max() > 1
    return bool(is_telling and not is_class and (is_sum.all() or (title and is_mean.all())))


def _numbers(cells: Any, layout: Layout) -> Any:
    """Empty, if they are not all numbers."""
    import pyarrow as pa

    cells = pa.array(cells, pa.large_string()) if isinstance(cells, list) else cells
    found = numbers_in(cells, layout.decimal or ".", lenient=True)
    return (
        np.empty(0) if found is None else found.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    )
