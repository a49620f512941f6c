"""What the distinct cells of a column of labels show: sets of names, slips of the hand, whole numbers."""

import ast
import collections
import re
import unicodedata
from collections.abc import Collection, Iterator
from decimal import Decimal

_MOST_NAMES_TYPED = 100
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,]+""")
_WHOLE_WITH_POINT = re.compile(r"[+-]?[0-9]+[.,]0{1,2}|[+-]?[0-9](\.[0-9]+)?E\+[0-9]{2}")


def without_point(text: str) -> str:
    """Spreadsheets and data frames write 5 as 5.0 or 5E+00."""
    if not _WHOLE_WITH_POINT.fullmatch(text):
        return text
    number = Decimal(text.replace(",", "."))
    return str(int(number)) if number == int(number) else text


def stray_among_numbers(names: list[str]) -> str | None:
    """A value that spoils a column of numbers. Names may well include a few numbers, as digits and letters do."""
    words = [name for name in names if not _NUMBER.fullmatch(name)]
    if names and not words:
        return max(names, key=len)
    unlettered = [word for word in words if re.fullmatch(r"[+-]?[0-9][0-9., ]*", word)]
    if words and (len(unlettered) == len(words) or len(words) == 1 < len(names) - 1):
        return words[0]
    return None


def respelt(names: list[str]) -> Iterator[tuple[str, str]]:
    """Pairs that differ only in case, spacing or a full stop. Letters do so on purpose, as do transcripts."""
    firsts: dict[str, str] = {}
    for name in names if len(names) <= _MOST_NAMES_TYPED else ():
        spelling = " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())
        if len(spelling) > 2 and firsts.setdefault(spelling, name) != name:
            yield firsts[spelling], name


def written_list(text: str) -> list[object] | None:
    """The list that a cell spells, as data frames write `['a', 'b']` and NumPy `[0 2]`. None if it is none."""
    if not text.startswith("[") or not text.endswith("]"):
        return None
    try:
        return [ast.literal_eval(item) for item in _ITEM.findall(text[1:-1])]
    except (ValueError, SyntaxError):
        return None


def parts_of(text: str, separator: str) -> list[str]:
    return [part.strip() for part in text.split(separator) if part.strip()]


def separator_of(cells: list[str], known: Collection[str]) -> str | None:
    """What parts several labels in a cell, where the cells show that they are sets and not longer names."""
    if all(cell in known for cell in cells):
        return None
    alone = {*cells, *known}
    for separator in "|;, /+":
        several = [parts for cell in cells if len(parts := parts_of(cell, separator)) > 1]
        if not several:
            continue
        uses = collections.Counter(part for cell in cells for part in set(parts_of(cell, separator)))
        are_made_of_names = 2 * sum(alone.issuperset(parts) for parts in several) >= len(several)
        if separator in "/+" and not are_made_of_names:
            continue
        if all(part.isdigit() for part in uses):
            # "1,5" may be a real number, and "1 000" a thousand.
            pattern = r"[0-9]+,[0-9]+|[0-9]{1,3}([, ][0-9]{3})+|[0-9]+"
            return None if all(re.fullmatch(pattern, cell) for cell in cells) else separator
        if (
            (separator in "|;" and max(uses.values()) > 1)
            or are_made_of_names
            or (len(cells) >= 2 * len(uses) and len({len(parts) for parts in several}) > 1)
        ):
            return separator
    return None
