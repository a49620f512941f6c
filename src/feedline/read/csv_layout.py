"""How a CSV file is written: its delimiter, its header below any titles, and its decimal mark."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

from feedline.errors import DataError
from feedline.read.first_row import first_row_is
from feedline.read.headings import USUAL, plain_heading
from feedline.read.numbers import MISSING, decimal_mark, is_number

_DELIMITERS = "\t;,|"
_MOST_TITLE_LINES = 50
_YEARS = range(1800, 2200)
_ROWS_SAMPLED = 200
_SAMPLE_CHARACTERS = 1 << 20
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
    marks = set(map(plain_heading, expected))
    place = _header_place(rows, marks)
    if isinstance(header, Sequence) or not (header or _has_header(name, rows, place, marks)):
        count = min(_usual_width(cells for _, cells in rows), max(extent_of(cells) for _, cells in rows))
        numbered = _headings(name, 1, [""] * count)
        headings = list(header) if isinstance(header, Sequence) else numbered
        place, above = -1, int(bool(declared))
    else:
        above, headings = rows[place][0], _headings(name, rows[place][0], _filled(rows[place][1]))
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


def _first_rows(sample: str, delimiter: str) -> list[Row]:
    def read(quoting: Any, skips_spaces: bool = False) -> list[Row]:
        lines = io.StringIO(sample, newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=skips_spaces, quoting=quoting)
        filled = ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
        return list(itertools.islice(filled, _ROWS_SAMPLED))

    rows = read(csv.QUOTE_MINIMAL, skips_spaces=delimiter == " " or f'{delimiter} "' in sample)
    return max(rows, read(csv.QUOTE_NONE), key=_regularity) if delimiter == "\t" else rows


def _usual_width(rows: Iterable[list[str]]) -> int:
    counts = collections.Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _regularity(rows: list[Row]) -> float:
    """The share of rows that have the usual number of cells, if that is more than one."""
    width = _usual_width(cells for _, cells in rows)
    return sum(len(cells) == width for _, cells in rows) / len(rows) if width > 1 else 0


def extent_of(cells: list[str]) -> int:
    return next((place for place in range(len(cells), 0, -1) if cells[place - 1].strip()), 0)


def _header_place(rows: list[Row], expected: set[str]) -> int:
    """The first row that is no title: it spans the table, and names two things or more."""
    extent = max(_usual_width(cells[: extent_of(cells)] for _, cells in rows[1:] or rows), 1)
    candidates = [
        place
        for place, (_, cells) in enumerate(rows[:_MOST_TITLE_LINES])
        if extent_of(cells) >= min(extent, 2)
    ]
    for place in candidates:
        if expected.intersection(map(plain_heading, rows[place][1])):
            return place
    widest = max(len(cells) for _, cells in rows[len(rows) // 2 :])
    spanning = (place for place in candidates if extent <= extent_of(rows[place][1]) <= widest)
    place = next((place for place in spanning if not _is_title(rows[place:])), (candidates or [0])[0])
    if place and rows[place - 1][0] + 1 == rows[place][0] and not _heads_numbers(rows[place:]):
        # Headings that are fewer than the cells below them are an error, and must not pass for a title.
        return place - all(re.fullmatch(r"[a-z_][a-z_0-9]*", cell) for cell in rows[place - 1][1])
    return place


def _is_title(rows: list[Row]) -> bool:
    """Whether a row as wide as the table is a comment or a sentence, or stands apart, above the header."""
    (line, cells), *below = rows
    if not below or any(map(is_number, below[0][1])):
        return False
    is_prose = any(cell.startswith(" ") for cell in cells) and not any(
        cell.startswith(" ") for cell in below[0][1]
    )
    return cells[0].startswith("# ") or ((is_prose or below[0][0] > line + 1) and _heads_numbers(below))


def _heads_numbers(rows: list[Row]) -> bool:
    """Whether the first row has a word above a column of numbers."""
    columns = zip(*(cells for _, cells in rows), strict=False)
    return any(
        rest and top.strip() not in MISSING and not is_number(top) and all(map(is_number, rest))
        for top, *rest in columns
    )


def _has_header(name: str, rows: list[Row], place: int, expected: set[str]) -> bool:
    """Whether the row at `place` is one. Raises where that cannot be told."""
    line, cells = rows[place][0], _filled(rows[place][1])
    is_marked = not expected.isdisjoint(map(plain_heading, cells))
    verdict = "header" if is_marked else first_row_is([cells, *(row for _, row in rows[place + 1 :])])
    # Without a header, the rows above may be samples as well as titles.
    if verdict == "sample" and not place:
        return False
    numbers = [cell.strip() for cell in cells if is_number(cell)]
    if numbers and not _count_columns(numbers, len(cells)):
        cause = f"holds the number {numbers[0]}"
    elif verdict != "header":
        cause = "looks like the rows below it"
    else:
        return True
    raise DataError(
        f"{name} seems to have no header, since line {line} {cause}. Name the columns with "
        "fl.read.table(header=[...]), or say header=True if that line does."
    )


def _filled(cells: list[str]) -> list[str]:
    """A header's cells, without empty ones at the end or the mark that `np.savetxt` puts first."""
    return [cells[0].removeprefix("# "), *cells[1 : extent_of(cells)]]


def _headings(name: str, line: int, cells: list[str]) -> list[str]:
    headings = [cell.strip() or f"column_{place + 1}" for place, cell in enumerate(cells)]
    for heading, count in collections.Counter(headings).items():
        if count > 1:
            raise DataError(f"{name}, line {line}: the heading {heading!r} appears twice")
    return headings


def _count_columns(numbers: list[str], headings: int) -> bool:
    """Whether numbers in a header count its columns, as those of pixels, classes and years do."""
    if len(numbers) < 2 or not all(number.isdecimal() for number in numbers):
        return False
    first = int(numbers[0])
    is_usual_start = first == 0 or first in _YEARS or (first == 1 and 2 < len(numbers) < headings)
    return is_usual_start and list(map(int, numbers)) == list(range(first, first + len(numbers)))
