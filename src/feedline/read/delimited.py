"""CSV and its relatives, as people and spreadsheets save them: blocks of rows whose cells are still text."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

from feedline.errors import DataError
from feedline.read.headings import USUAL, plain_heading
from feedline.read.numbers import MISSING, decimal_mark, is_number

_DELIMITERS = "\t;,|"
_MOST_TITLE_LINES = 50
_ROWS_SAMPLED = 200
_SAMPLE_CHARACTERS, _BLOCK_CHARACTERS = 1 << 20, 1 << 23
_LONGEST_CELL = 1 << 28

Row = tuple[int, list[str]]
"""The line on which a row ends, and its cells."""


@dataclass(frozen=True)
class Layout:
    """How one file is written."""

    name: str
    delimiter: str
    headings: list[str]
    lines_above: int
    """Before the first row: any titles, and the header."""
    width: int
    """The cells in most rows. Those beyond the headings must be empty."""
    is_padded: bool
    """Whether spaces stand beside the delimiters."""
    decimal: str | None


def find_layout(
    name: str,
    text: TextIO,
    expected: Sequence[str] = (),
    delimiter: str | None = None,
    header: Sequence[str] | bool | None = None,
) -> Layout:
    """Find the delimiter and the header from the first rows. `expected` are headings that mark the header."""
    sample = text.read(_SAMPLE_CHARACTERS) + text.readline(_LONGEST_CELL)
    if "\0" in sample[:1024]:
        raise UnicodeError("it holds NUL characters")
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    if declared := re.match(r'"?sep=(.)"?\s*[\r\n]', sample):  # Excel's own convention.
        delimiter = delimiter or declared[1]
    parsed = {each: _first_rows(sample, each) for each in ([delimiter] if delimiter else _DELIMITERS)}
    delimiter = max(parsed, key=lambda each: _regularity(parsed[each]))
    if len(parsed) > 1 and not _regularity(parsed[delimiter]):
        delimiter = "," if all(len(cells) == 1 for _, cells in parsed[","]) else "\t"
    rows = parsed[delimiter][bool(declared) :]
    if not rows:
        raise DataError(f"{name} has no header line: it is empty")
    if isinstance(header, Sequence):
        place, above, headings = -1, int(bool(declared)), list(header)
    else:
        place = _header_place(rows, {plain_heading(heading) for heading in expected})
        above, headings = rows[place][0], _headings(name, *rows[place], is_sure=bool(header))
    body = [cells for _, cells in rows[place + 1 :]]
    first_line = next(itertools.islice(io.StringIO(sample, newline=""), max(above - 1, 0), None))
    is_padded = delimiter != " " and (f"{delimiter} " in first_line or f" {delimiter}" in first_line)
    # Elsewhere than between semicolons, a label such as "8,20" may be two.
    columns = [
        column
        for heading, column in zip(headings, zip(*body, strict=False), strict=False)
        if delimiter == ";" or plain_heading(heading) not in map(plain_heading, [*expected, *USUAL["label"]])
    ]
    width = max(_usual_width(body), len(headings))
    return Layout(
        name, delimiter, headings, above, width, is_padded or delimiter == " ", decimal_mark(columns)
    )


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


def _first_rows(sample: str, delimiter: str) -> list[Row]:
    def read(quoting: Any) -> list[Row]:
        lines = io.StringIO(sample, newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quoting=quoting)
        filled = ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
        return list(itertools.islice(filled, _ROWS_SAMPLED))

    return max(read(csv.QUOTE_MINIMAL), read(csv.QUOTE_NONE) if delimiter == "\t" else [], key=_regularity)


def _usual_width(rows: Iterable[list[str]]) -> int:
    counts = collections.Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _regularity(rows: list[Row]) -> float:
    """The share of rows that have the usual number of cells, if that is more than one."""
    width = _usual_width(cells for _, cells in rows)
    return sum(len(cells) == width for _, cells in rows) / len(rows) if width > 1 else 0


def _extent(cells: list[str]) -> int:
    return next((place for place in range(len(cells), 0, -1) if cells[place - 1].strip()), 0)


def _header_place(rows: list[Row], expected: set[str]) -> int:
    """The first row that is no title: it spans the table, and names two things or more."""
    extent = max(_usual_width(cells[: _extent(cells)] for _, cells in rows[1:] or rows), 1)
    candidates = [
        place
        for place, (_, cells) in enumerate(rows[:_MOST_TITLE_LINES])
        if _extent(cells) >= min(extent, 2) and not (cells[0].startswith("# ") and place + 1 < len(rows))
    ]
    for place in candidates:
        if expected.intersection(map(plain_heading, rows[place][1])):
            return place
    widest = max(len(cells) for _, cells in rows[len(rows) // 2 :])
    spanning = [place for place in candidates if extent <= _extent(rows[place][1]) <= widest]
    for place in spanning:
        if not _is_title(rows[place:]):
            return place
    return (candidates or [0])[0]


def _is_title(rows: list[Row]) -> bool:
    """Whether a row as wide as the table stands apart from one that names a column of numbers."""
    (line, _), *below = rows
    if len(below) < 2 or below[0][0] == line + 1 or any(map(is_number, below[0][1])):
        return False
    columns = zip(*(cells for _, cells in below), strict=False)
    return any(top.strip() not in MISSING and all(map(is_number, rest)) for top, *rest in columns)


def _headings(name: str, line: int, cells: list[str], is_sure: bool) -> list[str]:
    headings = [cell.strip() or f"column_{place + 1}" for place, cell in enumerate(cells[: _extent(cells)])]
    numbers = [heading for heading in headings if is_number(heading)]
    # Pixels, classes and years are headed by counting.
    whole = [int(number) for number in numbers if number.isdecimal()]
    is_counting = len(whole) == len(numbers) > 1 and len({b - a for a, b in itertools.pairwise(whole)}) == 1
    if numbers and not is_sure and not (is_counting and whole[0] < whole[1]) and whole != [0] * len(headings):
        raise DataError(
            f"{name} seems to have no header, since line {line} holds the number {numbers[0]}. Name the "
            "columns with header=[...], or say header=True if that line does."
        )
    for heading, count in collections.Counter(headings).items():
        if count > 1:
            raise DataError(f"{name}, line {line}: the heading {heading!r} appears twice")
    return headings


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
        if _extent(cells) > count:
            raise DataError(
                f"{layout.name}, line {above + reader.line_num}: {_extent(cells)} cells under {count} headings. "
                f"A cell that holds {layout.delimiter!r} must be in quotes."
            )
        if _extent(cells):
            cells = [cell.strip() for cell in cells] if layout.is_padded else cells
            yield above + reader.line_num, cells[:count] + [""] * (count - len(cells))
