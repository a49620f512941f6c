"""The cells of a text table as numbers, however a spreadsheet wrote them."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline.read.arrow import LARGEST_EXACT, form_of

MISSING = frozenset(
    [
        "",
        "?",
        "NA",
        "N/A",
        "n/a",
        "N.A.",
        "n.a.",
        "<NA>",
        "NaN",
        "nan",
        "NAN",
        "NaT",
        "null",
        "Null",
        "NULL",
        "\\N",
    ]
) | {"#N/A", "#NA", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
"""What tables hold in place of a value. "None" is not here, since it often names a class."""

_TRUTHS = ("true", "True", "TRUE", "false", "False", "FALSE")
_EXPONENT = r"([eE][+-]?[0-9]+)?"
_SPACES = " \u00a0\u202f'\u2019"
_SPELLINGS = {
    ".": rf"[+-]?([1-9][0-9]{{0,2}}([,{_SPACES}][0-9]{{3}})+|[0-9]*)(\.[0-9]+)?{_EXPONENT}",
    ",": rf"[+-]?([1-9][0-9]{{0,2}}([.{_SPACES}][0-9]{{3}})+|[0-9]*)(,[0-9]+)?{_EXPONENT}",
}
_EITHER = r"[+-]?([1-9][0-9]{0,2}[.,][0-9]{3}|[0-9]+)"


def numbers_in(cells: Any, decimal: str | None = None, lenient: bool = False) -> Any:
    """An Arrow array of text as int64, float64 or bool, with nulls for missing values; else None.

    `decimal` is the decimal mark. Without it, a point is one, and "1,234" is no number since it could be two.
    Codes such as "007" stay text unless `lenient`, as do whole numbers too long to be held exactly.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    if not lenient and _has_codes(cells):
        return None
    if (numbers := _cast(cells, decimal)) is not None:
        return numbers
    if (
        len(cells) > 64
        and numbers_in(cells[:64], decimal or ",", True) is None
        and numbers_in(cells[:64], ".", True) is None
    ):
        return None
    cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), "\u2212", "-")
    if not lenient and _has_codes(cells):
        return None
    cells = pc.if_else(pc.is_in(cells, pa.array(MISSING, cells.type)), None, cells)
    if (numbers := _cast(cells, decimal)) is not None:
        return numbers
    if pc.all(pc.is_in(cells.drop_null(), pa.array(_TRUTHS, cells.type))).as_py():
        return cells.cast(pa.bool_())
    if decimal is None and _all_match(cells, _EITHER):
        return None
    for mark in [decimal, "."] if decimal else [".", ","]:
        if _all_match(cells, _SPELLINGS[mark]):
            digits = pc.replace_substring_regex(cells, f"[{_SPACES}{'.' if mark == ',' else ','}]", "")
            return _cast(pc.replace_substring(digits, ",", "."), ".")
    return _cast(cells, ".")


def is_number(cell: str) -> bool:
    cell = cell.strip()
    return cell[-1:].isdigit() and any(re.fullmatch(pattern, cell) for pattern in _SPELLINGS.values())


def decimal_mark(columns: Iterable[Iterable[str]]) -> str | None:
    """The decimal mark that some columns of text show, or None if they leave it open."""
    shown = set()
    for column in columns:
        cells = {cell.strip() for cell in column if not cell.isdecimal()} - MISSING
        fitting = [
            mark for mark, pattern in _SPELLINGS.items() if all(re.fullmatch(pattern, c) for c in cells)
        ]
        if len(fitting) == 1:
            shown.update(fitting)
    return shown.pop() if len(shown) == 1 else None


def _all_match(cells: Any, pattern: str) -> bool:
    import pyarrow.compute as pc

    return bool(pc.all(pc.match_substring_regex(cells, f"^({pattern})$")).as_py())


def _has_codes(cells: Any) -> bool:
    """Whether a cell starts with a zero that says nothing of its value, as "007" and "0x1F" do."""
    _, offsets, data = cells.buffers()
    bounds = np.frombuffer(offsets, np.int64)[cells.offset :][: len(cells) + 1]
    letters, starts = np.frombuffer(data or b"", np.uint8), bounds[:-1][np.diff(bounds) > 1]
    seconds = letters[starts[letters[starts] == ord("0")] + 1]
    return bool((((seconds >= ord("0")) & (seconds <= ord("9"))) | (seconds | 32 == ord("x"))).any())


def _cast(cells: Any, decimal: str | None) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    for dtype in [pa.int64()] if decimal == "," else [pa.int64(), pa.float64()]:
        try:
            cells[:64].cast(dtype)  # Failing takes long, so most failures are found on a few cells.
            numbers = cells.cast(dtype)
        except pa.ArrowInvalid:
            continue
        if dtype == pa.int64():
            return None if numbers.null_count and form_of(numbers).kind == "object" else numbers
        large = cells.filter(pc.greater(pc.abs(numbers), float(LARGEST_EXACT)))
        # Such a cell is an id, which would be rounded or become infinite.
        is_id = pc.match_substring_regex(large, r"^[+-]?[0-9]+([eE][0-9]{3,})?$")
        return None if pc.any(is_id).as_py() else numbers
    return None
