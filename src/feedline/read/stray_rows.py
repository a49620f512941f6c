"""Rows of a CSV file that are no samples: a closing row of totals, and the header once more."""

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

_TOTAL = re.compile(r"((grand ?)?totals?|sum)\s*:?", re.IGNORECASE)


def sample_blocks(open_text: Opener, layout: Layout) -> Iterator[list[Any]]:
    """The blocks of `delimited.blocks`, without a row of totals."""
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
    if held is not None and count > 1 and _is_total([cells[-1].as_py() for cells in held], open_text, layout):
        held = [cells[:-1] for cells in held]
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


def _is_total(last: list[str], open_text: Opener, layout: Layout) -> bool:
    """A firm may be called Total, so its other cells must be empty, or hold a column's sum or the count."""
    title, *others = [(place, cell.strip()) for place, cell in enumerate(last) if cell.strip()]
    others = [(place, cell) for place, cell in others if cell not in MISSING and cell != "-"]
    if len(last) < 2 or not _TOTAL.fullmatch(title[1]) or not all(is_number(cell) for _, cell in others):
        return False
    if not others:
        return True
    sums, count, words = np.zeros(len(others)), 0, 0
    with open_text() as text:
        for block in delimited.blocks(text, layout):
            sums += [np.nansum(_numbers(block[place], layout)) for place, _ in others]
            count += len(block[0])
            words += _numbers(block[title[0]][:-1], layout).size < len(block[0]) - 1
    written = np.array([_numbers([cell], layout).sum() for _, cell in others])
    is_sum = np.isclose(sums - written, written, rtol=1e-3)
    return bool(not words or is_sum.any() or (written == count - 1).any())


def _numbers(cells: Any, layout: Layout) -> Any:
    """Empty, if they are not all numbers."""
    import pyarrow as pa

    cells = pa.array(cells, pa.large_string()) if isinstance(cells, list) else cells
    found = numbers_in(cells, layout.decimal or ".", lenient=True)
    return (
        np.empty(0) if found is None else found.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    )
