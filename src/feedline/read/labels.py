"""A column's values as class ids and their names, or as the ids of clients."""

import itertools
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from feedline.aliases import Array
from feedline.columns.category import CategoryColumn, MultiHotColumn
from feedline.columns.column import IGNORE, Column
from feedline.columns.dense import DenseColumn
from feedline.columns.ragged import RaggedColumn
from feedline.errors import DataError, suggestion, whole_number
from feedline.order.steps import offsets_of, runs
from feedline.read.arrow import LARGEST_EXACT, arrow_column, arrow_values, is_list, plain
from feedline.read.label_cells import (
    parts_of,
    respelt,
    separator_of,
    stray_among_numbers,
    without_point,
    written_list,
)
from feedline.read.numbers import MISSING, numbers_in

Classes: TypeAlias = Sequence[str] | Mapping[str, int]
Describe: TypeAlias = Callable[[int], str]

_LARGEST_ID = 10_000_000
_DISTINCT_IN_SETS = 0.9  # Of the names in lists. Real sets of labels do repeat one now and then.


def label_column(
    values: Any,
    *,
    classes: Classes | None = None,
    separator: str | None = None,
    describe: Describe = "row {}".format,
    shared: Callable[[list[str]], list[str]] = sorted,
    decimal: str | None = None,
    keep_missing: bool = False,
) -> Column:
    """Labels, from a Column or an Arrow array, with the names of their classes where those are known.

    Whole numbers become int64, however they are written, and other numbers stay real. Names are numbered by
    `classes`, or else by `shared(names)`. Several in a cell become multi-hot: `separator` parts them, is found
    from the cells if None, and parts nothing if empty. Lists of numbers stay as they are. A missing label is
    an error, or with `keep_missing` it is -100, or NaN among real numbers.
    """
    if isinstance(values, Column) and values.shape:
        return values if classes is None else values.changed(classes=names_by_id(class_ids(classes)))
    cells = _as_array(values) if separator == "" else _with_lists(_as_array(values))
    if _are_records(cells):
        return values if isinstance(values, Column) else arrow_column(cells)
    if is_list(cells):
        return _lists(cells, classes, describe, shared)
    if _holds_numbers(cells) and not _are_names(classes):
        return _numbered(cells.to_numpy(zero_copy_only=False), classes, describe, keep_missing)
    if classes is None and not separator and (numbers := _written_numbers(cells, decimal)) is not None:
        return _numbered(numbers, classes, describe, keep_missing)
    codes, texts = _distinct(cells)

    def place(text: str) -> str:
        return describe(int(np.argmax(codes == texts.index(text))))

    known = {} if classes is None else class_ids(classes)
    names = sorted({text for text in texts if text in known or text not in MISSING})
    names = shared(names) if classes is None else names
    if separator := separator_of(names, known) if separator is None else separator:
        return _multi_hot(codes, texts, separator, names, classes, place)
    if classes is None and (stray := stray_among_numbers(names)) in texts:
        raise DataError(
            f"{place(stray)}: the class {stray!r} is not a plain number such as 1234 or 0.5. Correct it, say "
            "what its marks mean with decimal= or separator=, or list the names with classes=."
        )
    for first, second in respelt(names) if classes is None else ():
        if second in texts:
            raise DataError(
                f"{place(second)}: the class {second!r} looks like {first!r} spelt another way. Correct it, or "
                "say with classes= whether they share an id."
            )
    ids = known or class_ids(names)
    ids = {_text(name): label for name, label in ids.items()}
    numbered = [ids.get(text, ids.get(without_point(text), IGNORE)) for text in texts]
    for text in (text for text, label in zip(texts, numbered, strict=True) if label == IGNORE):
        if text not in MISSING:
            if not isinstance(classes, Mapping) and (numbers := _written_numbers(cells, decimal)) is not None:
                return _numbered(numbers, classes, describe, keep_missing)
            raise DataError(
                f"{place(text)}: the class {text!r} is not one of the {len(ids):,} classes given."
                f"{suggestion(text, ids)}"
            )
        if not keep_missing:
            raise _missing(place(text), text)
    return DenseColumn(np.array(numbered, np.int64)[codes], names_by_id(ids))


def label_names(values: Any) -> list[str]:
    """What another split's labels add to `shared`: their distinct cells, or none if they are numbers."""
    if isinstance(values, Column) and values.shape:
        return []
    cells = _with_lists(_as_array(values))
    cells = plain(cells.flatten()) if is_list(cells) else cells
    if (
        _holds_numbers(cells)
        or is_list(cells)
        or _are_records(cells)
        or _written_numbers(cells, None) is not None
    ):
        return []
    return sorted(set(_distinct(cells)[1]) - MISSING)


def client_column(values: Any, describe: Describe = "row {}".format) -> CategoryColumn:
    """Owners, from a Column or an Arrow array, with their ids sorted. `1.0` is `1`, but `01` is not."""
    cells = _as_array(values)
    codes, texts = _distinct(cells)
    if "" in texts:
        row = int(np.argmax(codes == texts.index("")))
        raise DataError(f"{describe(row)}: the client is empty. Fill it, or remove the row.")
    owners: list[Any] = [without_point(text) for text in texts]
    if _holds_numbers(cells) and all(owner.lstrip("-").isdigit() and len(owner) < 19 for owner in owners):
        owners = list(map(int, owners))
    places = {owner: place for place, owner in enumerate(sorted(set(owners)))}
    return CategoryColumn(np.array([places[owner] for owner in owners], np.int32)[codes], list(places))


def missing_rows(values: Any, classes: Classes | None = None) -> Array:
    """Which rows have no value. A name in `classes` is a value, however it is spelt."""
    if isinstance(values, Column) and values.shape:
        return np.zeros(len(values), bool)
    cells = _as_array(values)
    if _holds_numbers(cells) or is_list(cells) or _are_records(cells):
        return np.asarray(cells.is_null(nan_is_null=True))
    codes, texts = _distinct(cells)
    marks = MISSING.difference(() if classes is None else class_ids(classes))
    return np.array([text in marks for text in texts], bool)[codes]


def class_ids(classes: Classes) -> dict[str, int]:
    """Each name's id, from a list of names or a dict."""
    if isinstance(classes, str | bytes | set | frozenset):
        raise TypeError(f"classes must be a list of names or a dict from name to id, not {classes!r}")
    if isinstance(classes, Mapping):
        return {str(name): whole_number(f"classes[{name!r}]", label) for name, label in classes.items()}
    ids: dict[str, int] = {}
    for label, name in enumerate(map(str, classes)):
        if ids.setdefault(name, label) != label:
            raise ValueError(f"classes names {name!r} twice")
    return ids


def names_by_id(ids: Mapping[str, int]) -> list[str] | None:
    """Ids that have no name are named by their number; of names that share an id, the first is kept."""
    if not ids or max(ids.values()) > _LARGEST_ID:
        return None
    names = {label: name for name, label in reversed(list(ids.items()))}
    return [names.get(label, f"<{label}>") for label in range(max(names) + 1)]


def _as_array(values: Any) -> Any:
    import pyarrow as pa

    if isinstance(values, Column):
        values = arrow_values(values)
    if isinstance(values, pa.ChunkedArray):
        return pa.concat_arrays([plain(chunk) for chunk in values.chunks] or [pa.array([], pa.int64())])
    return plain(values if isinstance(values, pa.Array) else pa.array(values))


def _with_lists(cells: Any) -> Any:
    """Text in which every cell spells a list, as those lists. An empty cell is an empty one."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if cells.type != pa.large_string() or not pc.any(pc.starts_with(cells, "[")).as_py():
        return cells
    codes, texts = _distinct(cells)
    lists = [[] if text in MISSING else written_list(text) for text in texts]
    try:
        return cells if None in lists else plain(pa.array(lists).take(codes))
    except (pa.ArrowException, OverflowError):
        return cells


def _are_records(cells: Any) -> bool:
    from pyarrow import types

    return bool(types.is_struct(cells.type) or types.is_map(cells.type))


def _holds_numbers(cells: Any) -> bool:
    from pyarrow import types

    return bool(types.is_integer(cells.type) or types.is_floating(cells.type) or types.is_boolean(cells.type))


def _written_numbers(cells: Any, decimal: str | None) -> Array | None:
    """Text as numbers. Beside "5", "1.000" may be one or a thousand, and "0,1" may be two labels."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if cells.type != pa.large_string():
        return None
    cells = cells.fill_null("")
    if decimal is None and pc.any(pc.match_substring(cells, ",")).as_py():
        return None
    numbers = numbers_in(cells, decimal, lenient=True)
    if decimal is None and numbers is not None and pa.types.is_floating(numbers.type):
        dotted = pc.match_substring(cells, ".").true_count
        if 0 < dotted < len(cells) - numbers.null_count and dotted == pc.ends_with(cells, ".000").true_count:
            return None
    return None if numbers is None else numbers.to_numpy(zero_copy_only=False)


def _are_names(classes: Classes | None) -> bool:
    """Whether `classes` lists the numbers that are stored, rather than naming them as ids."""
    return isinstance(classes, Mapping) or not all(
        isinstance(name, str) for name in ([] if classes is None else classes)
    )


def _distinct(cells: Any) -> tuple[Array, list[str]]:
    """Each row's place among the distinct values, and those as trimmed text; empty for a null."""
    encoded = cells.dictionary_encode(null_encoding="encode")
    values = encoded.dictionary.to_pylist()
    texts = ["" if value is None or value != value else _text(value).strip() for value in values]
    return encoded.indices.to_numpy(), texts


def _text(value: object) -> str:
    """An accent is the same whether it is one character or two, as macOS writes it."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return unicodedata.normalize("NFC", text)


def _missing(place: str, text: str) -> DataError:
    found = f"is missing ({text!r})" if text else "is missing"
    advice = " If that is the name of a class, list it in classes=." if text else ""
    return DataError(f"{place}: the label {found}. Fill it, or leave such rows out (missing='drop').{advice}")


def _numbered(numbers: Array, classes: Classes | None, describe: Describe, keep_missing: bool) -> Column:
    if numbers.dtype.kind in "fO":
        numbers = numbers.astype(np.float64) if numbers.dtype.kind == "O" else numbers
        absent = np.isnan(numbers)
        if absent.any() and not keep_missing:
            raise _missing(describe(int(absent.argmax())), "")
        filled = np.where(absent, IGNORE, numbers)
        if (filled != np.floor(filled)).any() or (np.abs(filled) > LARGEST_EXACT).any():
            return DenseColumn(numbers)
        numbers = filled
    names = None if classes is None else names_by_id(class_ids(classes))
    if names is not None and len(numbers) and numbers.max() >= len(names):
        raise DataError(
            f"{describe(int(numbers.argmax()))}: the class {int(numbers.max())} is not one of the "
            f"{len(names):,} classes given"
        )
    return DenseColumn(numbers.astype(np.int64), names)


def _lists(
    cells: Any, classes: Classes | None, describe: Describe, shared: Callable[[list[str]], list[str]]
) -> Column:
    """Lists of names are sets of labels, unless they often repeat a name, as the tags of a sentence's words do."""
    import pyarrow as pa
    import pyarrow.compute as pc

    items = plain(cells.flatten())
    if items.type != pa.large_string():
        return arrow_column(cells)
    offsets = offsets_of(pc.list_value_length(cells).fill_null(0).to_numpy())
    ids = label_column(
        items,
        classes=shared(sorted(set(_distinct(items)[1]))) if classes is None else classes,
        separator="",
        describe=lambda item: describe(int(np.searchsorted(offsets, item, "right")) - 1),
    )
    ragged, names = RaggedColumn(ids.whole(), offsets), ids.classes or []
    pairs = np.repeat(np.arange(len(cells)), np.diff(offsets)) * len(names) + ragged.values
    if len(np.unique(pairs)) >= _DISTINCT_IN_SETS * len(pairs):
        return MultiHotColumn(ragged, names)
    ragged.classes = names
    return ragged


def _multi_hot(
    codes: Array,
    texts: list[str],
    separator: str,
    cells_of_all_splits: list[str],
    classes: Classes | None,
    place: Callable[[str], str],
) -> Column:
    """`texts` are the distinct cells, and `codes` says which each row has. An empty cell has no labels."""
    found = sorted({part for cell in cells_of_all_splits for part in parts_of(cell, separator)})
    ids = class_ids(found if classes is None else classes)
    names = names_by_id(ids) or []
    are_ids = all(name.isdecimal() and int(name) <= _LARGEST_ID for name in found)
    if found and are_ids and (classes is None or not ids.keys() >= set(found)):
        names = names if classes is not None else list(map(str, range(max(map(int, found)) + 1)))
        ids = {name: int(name) for name in found if int(name) < len(names)}
    parts = [parts_of(text, separator) if text in ids or text not in MISSING else [] for text in texts]
    for text, cell in zip(texts, parts, strict=True):
        for part in itertools.filterfalse(ids.__contains__, cell):
            raise DataError(
                f"{place(text)}: the class {part!r} is not one of the {len(names):,} classes given."
                f"{suggestion(part, ids)}"
            )
    values = np.array([ids[part] for cell in parts for part in cell], np.int32)
    offsets = offsets_of([len(cell) for cell in parts])
    lengths = np.diff(offsets)[codes]
    return MultiHotColumn(RaggedColumn(values[runs(offsets[codes], lengths)], offsets_of(lengths)), names)
