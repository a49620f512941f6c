"""Text tables as columns. They are parsed once, a block at a time, into the cache."""

import bisect
import collections
import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column
from feedline.columns.dense import DenseColumn
from feedline.columns.parsed import Parsed, Writer
from feedline.columns.ragged import JsonColumn, RaggedColumn, StringColumn
from feedline.errors import DataError
from feedline.io.ranges import RandomFile
from feedline.io.text_files import COMPRESSIONS, opened_text
from feedline.read import arrow, delimited, json_records
from feedline.read.arrow import EMPTY, OBJECT, TEXT, Form
from feedline.read.csv_layout import Layout, find_layout
from feedline.read.headings import plain_heading
from feedline.read.numbers import numbers_in
from feedline.read.roles import Table
from feedline.read.shards import parsed_shards, source_name
from feedline.read.stray_rows import sample_blocks

_VERSION = 4
_JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
SUFFIXES = tuple(kind + end for kind in (".csv", ".tsv", *_JSON_SUFFIXES) for end in ("", *COMPRESSIONS))


@dataclass(frozen=True)
class Parsing:
    """How to read the files. None leaves a thing to be found from them."""

    encoding: str = "utf-8-sig"
    delimiter: str | None = None
    decimal: str | None = None
    header: tuple[str, ...] | bool | None = None
    text: tuple[str, ...] | None = ()
    """The headings of the columns that stay text in a CSV file; with None, all do."""
    expected: tuple[str, ...] = ()
    """Headings that tell the header from a title."""


def read_table(files: Sequence[RandomFile], parsing: Parsing) -> Table:
    """The rows of `files`, end to end."""
    forms: dict[str, Form] = {}
    while True:
        # A column's form is known only at the end of the files, so they may have to be read a second time.
        with contextlib.suppress(_WidenedError):
            found = parsed_shards(
                "table", files, lambda to: _write(files, parsing, forms, to), _VERSION, parsing
            )
            break
    describe = _Places(files, parsing, found.facts["ends"])
    columns = {name: _stored(found, name, *stored) for name, stored in found.facts["stored"].items()}
    columns = {name: column.changed(name_row=describe) for name, column in columns.items()}
    return Table(source_name(files), found.facts["ends"][-1], columns, describe, found.facts["decimal"])


def first_rows(file: RandomFile, parsing: Parsing) -> dict[str, Any]:
    """Each column's first values, as an Arrow array or a list, without parsing the whole file."""
    if _is_json(file, parsing.encoding):
        with opened_text(file, parsing.encoding, newline=None) as text:
            return next(json_records.blocks(file.name, text), {})
    layout = _layout(file, parsing)
    with opened_text(file, parsing.encoding) as text:
        block: list[Any] = next(delimited.blocks(text, layout), [[]] * len(layout.headings))
    return dict(zip(layout.headings, block, strict=True))


def _is_json(file: RandomFile, encoding: str) -> bool:
    suffixes = PurePosixPath(file.name.lower()).suffixes[-2:]
    if {".csv", ".tsv", *_JSON_SUFFIXES}.intersection(suffixes):
        return not {".csv", ".tsv"}.intersection(suffixes)
    with opened_text(file, encoding) as text:
        return bool(re.match(r'\s*(\[\s*)?\{\s*"', text.read(4096)))


def _layout(file: RandomFile, parsing: Parsing) -> Layout:
    with opened_text(file, parsing.encoding) as text:
        layout = find_layout(file.name, text, parsing.expected, parsing.delimiter, parsing.header)
    return replace(layout, decimal=parsing.decimal or layout.decimal)


@dataclass(frozen=True)
class _Places:
    """Names a row by its file and line."""

    files: Sequence[RandomFile]
    parsing: Parsing
    ends: list[int]

    def __call__(self, row: int) -> str:
        number = bisect.bisect_right(self.ends, row)
        file, row = self.files[number], row - ([0, *self.ends])[number]
        with opened_text(file, self.parsing.encoding, newline=None) as text:
            if _is_json(file, self.parsing.encoding):
                return f"{file.name}, {json_records.place_of(file.name, text, row)}"
            return f"{file.name}, line {delimited.line_of(text, _layout(file, self.parsing), row)}"


class _WidenedError(Exception):
    """What was written is in too narrow a form."""


class _Cells(NamedTuple):
    """One column of a block."""

    form: Form
    typed: Any
    """An Arrow array, where the form is not that of objects."""
    raw: Any
    """The text of a CSV file, or the values of a JSON file: an Arrow array or a list."""


def _write(files: Sequence[RandomFile], parsing: Parsing, forms: dict[str, Form], writer: Writer) -> None:
    """Store each column in its form from `forms`, which it fills in and widens."""
    are_json = {_is_json(file, parsing.encoding) for file in files}
    if len(are_json) > 1:
        raise DataError(
            f"{source_name(files)} are JSON and CSV files: read each kind apart, and use fl.concat"
        )
    read, widest = (_json_blocks, OBJECT) if are_json.pop() else (_csv_blocks, TEXT)
    count, is_widened = 0, False
    writer.facts.update(ends=[], decimal=None)
    for file in files:
        for block in read(file, parsing, forms, writer.facts):
            for name, cells in block.items():
                form = arrow.widest(forms.get(name, EMPTY if count else cells.form), cells.form, widest)
                is_widened |= bool(count) and form != forms.get(name)
                forms[name] = form
            if not is_widened:
                stored_forms = {
                    name: widest if form in (EMPTY, OBJECT) else form for name, form in forms.items() if name
                }
                writer.facts["stored"] = _append(writer, block, stored_forms)
            count += len(cells.raw)
        writer.facts["ends"].append(count)
    if is_widened:
        raise _WidenedError
    if not count or not forms.keys() - {""}:
        raise DataError(f"{source_name(files)} has no rows")


def _append(
    writer: Writer, block: dict[str, _Cells], forms: dict[str, Form]
) -> dict[str, tuple[str, str, int]]:
    """Returns each column's kind, and for numbers their dtype and their place in its matrix.

    Each array is an open file, so the thousands of numeric columns of a wide table share a few.
    """
    stored: dict[str, tuple[str, str, int]] = {}
    matrices = collections.defaultdict[str, list[Array]](list)
    for name, form in forms.items():
        _, typed, raw = block[name]
        stored[name] = (form.kind, form.dtype, len(matrices.get(form.dtype, ())))
        if form == OBJECT:
            values = raw if isinstance(raw, list) else raw.to_pylist()
            writer.append_strings(name, list(map(json.dumps, values)))
            continue
        column = arrow.column_in_form(raw if form == TEXT and not isinstance(raw, list) else typed, form)
        if isinstance(column, StringColumn):
            data = column.data[column.offsets[0] : column.offsets[-1]]
            writer.append_ragged(name, data, np.diff(column.offsets))
        elif isinstance(column, RaggedColumn):
            writer.append_ragged(name, column.values, np.diff(column.offsets))
        else:
            matrices[form.dtype].append(column.whole())
    for dtype, columns in matrices.items():
        writer.append(f"\0{dtype}", np.array(columns).T)
    return stored


def _stored(found: Parsed, name: str, kind: str, dtype: str, place: int) -> Column:
    if kind == "number":
        return DenseColumn(found.arrays[f"\0{dtype}"][:, place])
    if kind == "list":
        return arrow.dense_if_even(RaggedColumn(*found.ragged(name)))
    return (StringColumn if kind == "text" else JsonColumn)(*found.ragged(name))


def _json_blocks(
    file: RandomFile, parsing: Parsing, forms: dict[str, Form], facts: dict[str, Any]
) -> Iterator[dict[str, _Cells]]:
    with opened_text(file, parsing.encoding, newline=None) as text:
        for block in json_records.blocks(file.name, text, by_arrow=lambda: OBJECT not in forms.values()):
            absent = [None] * len(next(iter(block.values())))
            yield {name: _json_cells(block.get(name, absent), forms.get(name)) for name in forms | block}


def _json_cells(values: Any, known: Form | None) -> _Cells:
    import pyarrow as pa

    if not isinstance(values, list):
        return _Cells(arrow.form_of(typed := arrow.plain(values)), typed, typed)
    types = set(map(type, values)) - {type(None)}
    if known != OBJECT and (types <= {int, float} or types in ({bool}, {str}, {list})):
        # Arrow refuses lists of mixed things, whole numbers that no float holds, and half a surrogate pair.
        with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError):
            typed = arrow.plain(pa.array(values, pa.large_string() if types == {str} else None))
            return _Cells(arrow.form_of(typed), typed, values)
        if types == {str} and None not in values:
            return _json_cells([value.encode(errors="replace").decode() for value in values], known)
    return _Cells(OBJECT, None, values)


def _csv_blocks(
    file: RandomFile, parsing: Parsing, forms: dict[str, Form], facts: dict[str, Any]
) -> Iterator[dict[str, _Cells]]:
    layout = _layout(file, parsing)
    if forms and set(forms) != set(layout.headings):
        raise DataError(
            f"{file.name} has the columns {layout.headings}, but earlier files have {list(forms)}"
        )
    facts["decimal"] = facts["decimal"] or layout.decimal
    text = set(map(plain_heading, layout.headings if parsing.text is None else parsing.text))
    for block in sample_blocks(lambda: opened_text(file, parsing.encoding), layout):
        cells = {}
        for name, raw in zip(layout.headings, block, strict=True):
            is_text = forms.get(name) == TEXT or plain_heading(name) in text
            typed = None if is_text else numbers_in(raw, layout.decimal)
            cells[name] = _Cells(TEXT if typed is None else arrow.form_of(typed), typed, raw)
        yield cells
