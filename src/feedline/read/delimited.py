"""CSV and its relatives, as people and spreadsheets save them: blocks of rows whose cells are still text."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from feedline.errors import DataError
from feedline.read.csv_layout import Layout, Row, extent_of

_BLOCK_CHARACTERS = 1 << 23


def blocks(text: TextIO, layout: Layout) -> Iterator[list[Any]]:
    """An Arrow array of text for each heading, some megabytes at a time. Empty rows are left out."""
    import pyarrow as pa

    line = layout.lines_above
    collections.deque(itertools.islice(text, line), 0)
    while block := _whole_rows(text):
        cells = None if layout.is_padded else _parsed_by_arrow(block, layout)
        lines = block.count("\n") or block.count("\r")
        if cells is None:
            found = list(_rows_of_block(block, text, layout, line))
            columns = zip(*(row for _, row in found), strict=True) if found else [[]] * len(layout.headings)
            cells = [pa.array(column, pa.large_string()) for column in columns]
            lines = max(lines, found[-1][0] - line) if found else lines
        line += lines
        if len(cells[0]):
            yield cells


def line_of(text: TextIO, layout: Layout, row: int) -> int:
    """The line on which a row ends. It reads the file up to there, so it is for errors."""
    line = layout.lines_above
    collections.deque(itertools.islice(text, line), 0)
    while block := _whole_rows(text):
        found = [number for number, _ in _rows_of_block(block, text, layout, line)]
        if row < len(found):
            return found[row]
        row, line = row - len(found), max([line + (block.count("\n") or block.count("\r")), *found[-1:]])
    return line


def _whole_rows(text: TextIO) -> str:
    """The next lines, ending outside any quotes where a few more lines make that so."""
    parts = [text.read(_BLOCK_CHARACTERS), text.readline()]
    quotes, added = parts[0].count('"') + parts[1].count('"'), 0
    while quotes % 2 and added < _BLOCK_CHARACTERS and (line := text.readline()):
        parts.append(line)
        quotes, added = quotes + line.count('"'), added + len(line)
    return "".join(parts)


def _is_well_quoted(block: str, delimiter: str) -> bool:
    """Arrow lets a quote that is left open swallow the rows after it."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if '"' not in block:
        return True
    ends = rf"\x{{{ord(delimiter):x}}}\r\n"
    cell = rf'("([^"]|"")*"|[^"{ends}][^{ends}]*|)'
    pattern = rf"\A({cell}[{ends}])*{cell}\z"
    return bool(pc.match_substring_regex(pa.scalar(block, pa.large_string()), pattern).as_py())


def _parsed_by_arrow(block: str, layout: Layout) -> list[Any] | None:
    """None if the block is irregular. Python's parser then fills up short rows, or names the bad line."""
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv as arrow_csv

    is_quoted = _is_well_quoted(block, layout.delimiter)
    if not is_quoted and layout.delimiter != "\t":
        return None
    names, data = [str(place) for place in range(layout.width)], block.encode()
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=layout.delimiter, quote_char='"' if is_quoted else False, newlines_in_values=True
            ),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    cells, count = [column.combine_chunks() for column in table.columns], len(layout.headings)
    if not all(pc.all(_is_blank(column), min_count=0).as_py() for column in cells[count:]):
        return None
    empty = _is_blank(cells[0])
    for column in cells[1:count]:
        if empty.true_count:
            empty = pc.and_(empty, _is_blank(column))
    return (
        [column.filter(pc.invert(empty)) for column in cells[:count]] if empty.true_count else cells[:count]
    )


def _is_blank(cells: Any) -> Any:
    import pyarrow.compute as pc

    return pc.or_(pc.equal(pc.binary_length(cells), 0), pc.utf8_is_space(cells))


def _rows_of_block(block: str, rest: TextIO, layout: Layout, above: int) -> Iterator[Row]:
    """The rows that begin in `block`, each with a cell for every heading. The last may go on in `rest`."""
    lines, count = io.StringIO(block, newline="").readlines(), len(layout.headings)
    # Tab-separated text is often written with no quoting at all, and quotes are then part of it.
    is_quoted = layout.delimiter != "\t" or _is_well_quoted(block, "\t")
    source: Iterable[str] = itertools.chain(lines, rest)
    if layout.is_padded:
        source = (re.sub(rf'" +(?={re.escape(layout.delimiter)}|\r?$)', '"', line) for line in source)
    reader = csv.reader(
        source,
        delimiter=layout.delimiter,
        skipinitialspace=layout.is_padded,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        strict=True,
    )
    while (begins := reader.line_num) < len(lines):
        try:
            cells = next(reader)
        except csv.Error as error:
            raise DataError(
                f"{layout.name}, line {above + begins + 1}: {error}. Is a quote left open?"
            ) from None
        if extent_of(cells) > count:
            raise DataError(
                f"{layout.name}, line {above + reader.line_num}: {extent_of(cells)} cells under {count} headings. "
                f"A cell that holds {layout.delimiter!r} must be in quotes."
            )
        if extent_of(cells) and len(cells) == 1 < count - 1:
            raise DataError(
                f"{layout.name}, line {above + reader.line_num}: one cell under {count} headings, "
                f"{cells[0][:60]!r}. If it is a note, remove it."
            )
        if extent_of(cells):
            cells = [cell.strip() for cell in cells] if layout.is_padded else cells
            yield above + reader.line_num, cells[:count] + [""] * (count - len(cells))
