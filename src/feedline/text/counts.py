"""Files of word counts, as programs and spreadsheets write them."""

import csv
import json
import re
from typing import NamedTuple

from feedline.aliases import PathLike
from feedline.errors import DataError
from feedline.read.stray_rows import TOTAL
from feedline.text.files import opened

_COUNT = re.compile(r"(\d{1,20}|\d{1,3}([,' \xa0\u202f]\d{3}){1,6})(\.00?)?")
_COUNT_NAME = re.compile(r"(\w+[ _])?(counts?|cnt|freq|frequency|occurr?ences|total)|n|num|number|tf", re.I)
_WORD_NAME = re.compile(r"words?|tokens?|terms?|tags?", re.I)
_NO_NUMBER = ("na", "nan", "null", "none", "inf", "infinity")
_LINES_SAMPLED = 50


class _Layout(NamedTuple):
    """How a line is divided, None meaning by white space, and which of its cells hold what."""

    separator: str | None
    word_at: int = 0
    count_at: int = 1
    width: int = 2

    def cells(self, line: str) -> list[str]:
        if self.separator is None:
            cells = line.split()
            # `uniq -c` counts empty lines too.
            return [*cells, ""] if len(cells) == 1 and self.count_at == 0 else cells
        cells = line.split(self.separator)
        if '"' in line and (self.separator != "\t" or line.rstrip().endswith('"')):
            quoted = next(csv.reader([line[: csv.field_size_limit()]], delimiter=self.separator))
            cells = quoted if len(quoted) >= self.width else cells
        cells = [cell.strip() for cell in cells]
        if cells[:2] == ["", ""] and len(cells) == 3 and self.separator != "\t":
            return [self.separator, cells[2]]
        return [cell for cell in cells if cell] if len(cells) > self.width else cells

    def entry(self, line: str) -> tuple[str, int] | None:
        cells = self.cells(line)
        if len(cells) != self.width or not (match := _COUNT.fullmatch(cells[self.count_at])):
            return None
        return cells[self.word_at], int(re.sub(r"\D", "", match[1]))


def read_counts(path: PathLike) -> dict[str, int]:
    """The count of each word, in the file's order."""
    with opened(path) as file:
        text = file.read()
    try:
        counts = json.loads(text)
        json.dumps(counts, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        if re.match(r'\s*\{\s*".*":', text):
            raise DataError(f"{path} is not a sound JSON object of counts: {error}") from None
        counts = {}
        for word, count in _without_total(_entries(path, text)):
            counts[word] = counts.get(word, 0) + count
    if not isinstance(counts, dict) or not counts:
        raise DataError(f"{path} must hold a word and a count on each line, or a JSON object of counts")
    for token, count in counts.items():
        if type(count) not in (int, float):
            raise DataError(f"{path}: the count of {token[:80]!r} must be a number, not {count!r:.80}")
    return dict(_without_total(list(counts.items())))


def _entries(path: PathLike, text: str) -> list[tuple[str, int]]:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip(' \t,;"')]
    layout, skipped = _layout_of([line for _, line in lines[:_LINES_SAMPLED]])
    entries = []
    for number, line in lines[skipped:]:
        if (entry := layout.entry(line)) is None:
            raise DataError(
                f"{path}, line {number}: expected a word and a whole number, laid out as on the other "
                f"lines, but found {line[:80]!r}"
            )
        if entry[0]:
            entries.append(entry)
    if len(entries) > 1 and all(len(word) > 2 and word[0] == word[-1] == '"' for word, _ in entries):
        return [(word[1:-1], count) for word, count in entries]
    if len(entries) > 1 and all(len(word) > 1 and word[-1] == ":" for word, _ in entries):
        return [(word[:-1], count) for word, count in entries]
    return entries


def _layout_of(lines: list[str]) -> tuple[_Layout, int]:
    """The layout that most of `lines` fit, and how many of them are titles or a header."""
    separators = ("\t", ",", ";", None, "|")
    layouts = [_Layout(separator, *places) for places in ((0, 1), (1, 0)) for separator in separators]
    if all(line.startswith(" ") or line[:7].isdigit() for line in lines):
        # As `uniq -c` writes. Where the words are numbers too, nothing else tells which comes first.
        layouts.insert(0, _Layout(None, 1, 0))
    choices = [(layout, int(len(lines) > 1 and _is_header(layout.cells(lines[0])))) for layout in layouts]
    for place, line in enumerate(lines[:-1]):
        headed = [_headed(separator, line) for separator in separators]
        choices[:0] = [(layout, place + 1) for layout in headed if layout]
    fits = [[bool(layout.entry(line)) for line in lines[skipped:]] for layout, skipped in choices]
    return choices[max(range(len(choices)), key=lambda choice: (sum(fits[choice]), fits[choice][:1]))]


def _headed(separator: str | None, line: str) -> _Layout | None:
    """The layout that `line` announces, if it is a header."""
    names = [name.strip().strip('"') for name in line.rstrip(f" {separator or ''}").split(separator)]
    counts = [place for place, name in enumerate(names) if _COUNT_NAME.fullmatch(name)]
    words = [place for place, name in enumerate(names) if _WORD_NAME.fullmatch(name)]
    if len(names) == 2 and counts and not any(map(_COUNT.fullmatch, names)):
        return _Layout(separator, 1 - counts[-1], counts[-1])
    return _Layout(separator, words[0], counts[0], len(names)) if words and counts else None


def _is_header(cells: list[str]) -> bool:
    """Whether these could be two headings of any language, and not a word whose count is damaged."""
    return len(cells) == 2 and all(cell.isalpha() and cell.lower() not in _NO_NUMBER for cell in cells)


def _without_total(entries: list[tuple[str, int]]) -> list[tuple[str, int]]:
    """The word "total" has a count of its own. A row of totals is at an end, and covers all the others."""
    if len(entries) > 2:
        (first, at_start), (last, at_end) = entries[0], entries[-1]
        total = sum(count for _, count in entries)
        if TOTAL.fullmatch(last) and 2 * at_end >= total:
            return entries[:-1]
        if TOTAL.fullmatch(first) and not first.islower() and 2 * at_start == total:
            return entries[1:]
    return entries
