"""JSON and JSON Lines: blocks of records, as the values of each key."""

import collections
import contextlib
import io
import itertools
import json
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, TextIO

from feedline.errors import DataError

_BLOCK_CHARACTERS = 1 << 22
_LINES_SAMPLED = 16
_BETWEEN_RECORDS = re.compile(r"\s*,?\s*")
_DECODER = json.JSONDecoder()

Block = dict[str, Any]
"""A list of values for each key, or an Arrow array."""


def blocks(name: str, text: TextIO, by_arrow: Callable[[], bool] = bool) -> Iterator[Block]:
    """An object a line, an array of objects, or one object that holds such an array or whole columns.

    `by_arrow` says whether the next block may be Arrow arrays, in which 1 beside 0.5 becomes 1.0.
    """
    start = _next_lines(text)
    if start.lstrip().startswith("["):
        found = (_block_of(name, records) for records in _array(name, start.lstrip()[1:], text))
    elif _has_a_record_a_line(name, start):
        found = _lines(name, start, text, by_arrow)
    else:
        found = (_block_of(name, records) for records in [_whole(name, start + text.read())])
    return filter(None, found)


def place_of(name: str, text: TextIO, row: int) -> str:
    """The line of a row in JSON Lines, and else its number. It reads the file, so it is for errors."""
    start = _next_lines(text)
    if start.lstrip().startswith("[") or not _has_a_record_a_line(name, start):
        return f"record {row + 1}"
    lines = enumerate(itertools.chain(io.StringIO(start), text), 1)
    filled = (number for number, line in lines if line.strip())
    return f"line {collections.deque(itertools.islice(filled, row + 1), 1)[0]}"


def _next_lines(text: TextIO) -> str:
    return text.read(_BLOCK_CHARACTERS) + text.readline(_BLOCK_CHARACTERS)


def _has_a_record_a_line(name: str, start: str) -> bool:
    first, _, rest = start.strip().partition("\n")
    if re.search(r"\.(jsonl|ndjson)\b", name.lower()) and first.strip() != "{":
        return True
    return bool(rest) and first.rstrip().endswith("}")


def _block_of(name: str, records: list[Any]) -> Block:
    for record in records:
        if not isinstance(record, dict):
            raise DataError(f'{name} holds {json.dumps(record)[:60]} where a row, {{"name": ...}}, should be')
    # Records with no key at all are rows too.
    keys = dict.fromkeys(itertools.chain.from_iterable(records)) or [""] * bool(records)
    return {key: [record.get(key) for record in records] for key in keys}


def _lines(name: str, block: str, text: TextIO, by_arrow: Callable[[], bool]) -> Generator[Block, None, None]:
    above = 0
    while block:
        block = block if block.endswith("\n") else f"{block}{text.readline().rstrip()}\n"
        count = block.count("\n")
        parsed = _parsed_by_arrow(block, count) if by_arrow() else None
        yield parsed or _block_of(name, _parsed_by_python(name, block.split("\n"), above))
        above, block = above + count, text.read(_BLOCK_CHARACTERS)


def _parsed_by_arrow(block: str, lines: int) -> Block | None:
    """None unless each line has the types of the first few: text, numbers, or lists of numbers.

    Left to itself, Arrow would turn text into dates, and give every nested object all the keys of the others.
    """
    import pyarrow as pa
    from pyarrow import json as arrow_json

    first_lines = itertools.islice(re.finditer(r".+", block), _LINES_SAMPLED)
    try:
        schema = pa.schema(pa.array([json.loads(line[0]) for line in first_lines]).type)
        if any("struct" in str(field.type) or pa.types.is_null(field.type) for field in schema):
            return None
        data = block.encode()
        table = arrow_json.read_json(
            pa.py_buffer(data),
            arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)  # JSON can spell half a surrogate pair, and UTF-8 cannot.
    except (ValueError, TypeError, OverflowError, RecursionError, pa.ArrowException):
        return None
    if len(table) != lines:
        return None
    return {name: table[name].combine_chunks() for name in table.column_names}


def _parsed_by_python(name: str, lines: list[str], above: int) -> list[Any]:
    filled = [line for line in lines if line and not line.isspace()]
    with contextlib.suppress(ValueError, RecursionError):
        records = json.loads(f"[{','.join(filled)}]")  # One call is far quicker than one a line.
        if len(records) == len(filled):
            return list(records)
    return list(_one_by_one(name, lines, above))


def _one_by_one(name: str, lines: Iterable[str], above: int) -> Iterator[Any]:
    for number, line in enumerate(lines, above + 1):
        # Files that were joined end to end keep their byte order marks.
        if line := line.lstrip("\ufeff").strip():
            try:
                yield json.loads(line)
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", error)
                raise DataError(f"{name}, line {number} is not one whole JSON value: {reason}") from None


def _array(name: str, buffer: str, text: TextIO) -> Iterator[list[Any]]:
    """The items of an array whose bracket has been read, without holding them all."""
    count = 0
    while True:
        records, place, fault = [], 0, "it ends early"
        while (start := _after_gap(buffer, place)) < len(buffer) and buffer[start] != "]":
            try:
                record, place = _DECODER.raw_decode(buffer, start)
            except (ValueError, RecursionError) as error:
                fault = getattr(error, "msg", str(error))
                break
            records.append(record)
        yield records
        count += len(records)
        if buffer[start : start + 1] == "]":
            if (buffer[start + 1 :] + text.read(_BLOCK_CHARACTERS)).strip():
                raise DataError(f'{name} goes on after its array ends: each row should be {{"name": ...}}')
            return
        # Doubling keeps the work linear where one record is longer than a block.
        if not (more := text.read(max(_BLOCK_CHARACTERS, len(buffer) - place))):
            raise DataError(f"{name}, record {count + 1} is not valid JSON: {fault}")
        buffer = buffer[place:] + more


def _after_gap(buffer: str, place: int) -> int:
    gap = _BETWEEN_RECORDS.match(buffer, place)
    return gap.end() if gap else place


def _whole(name: str, content: str) -> list[Any]:
    """The records of a file that must be read at once: objects over several lines each, or a single one."""
    values, place = [], 0
    while (place := _after_gap(content, place)) < len(content):
        try:
            value, place = _DECODER.raw_decode(content, place)
        except (ValueError, RecursionError) as error:
            raise DataError(f"{name} is not valid JSON: {error}") from None
        values.append(value)
    return _unwrapped(name, values[0]) if len(values) == 1 and isinstance(values[0], dict) else values


def _unwrapped(name: str, whole: dict[str, Any]) -> list[Any]:
    """The shapes that pandas writes, and `{"data": [...]}`."""
    fields = list(whole.values())
    if {"columns", "data"} <= whole.keys() <= {"columns", "data", "index"}:
        return [dict(zip(map(str, whole["columns"]), row, strict=False)) for row in whole["data"]]
    tables = [
        key
        for key, value in whole.items()
        if value and isinstance(value, list) and isinstance(value[0], dict)
    ]
    if len(tables) > 1:
        raise DataError(
            f"{name} holds several tables, {tables}: load it with json, and pass one to from_table"
        )
    if all(isinstance(field, list) for field in fields) and len(set(map(len, fields))) == 1 < len(fields):
        return [dict(zip(whole, row, strict=True)) for row in zip(*fields, strict=True)]
    if tables:
        return list(whole[tables[0]])
    if fields and all(isinstance(field, dict) for field in fields):
        if not all(key.isdecimal() for key in fields[0]):
            return [{"key": key, **record} for key, record in whole.items()]
        return [{key: column.get(row) for key, column in whole.items()} for row in fields[0]]
    return [whole]
