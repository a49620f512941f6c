"""A column's values as small codes: classes, natural ids, or bins of a real number."""

from typing import NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.columns.category import CategoryColumn
from feedline.columns.column import Column, Source
from feedline.columns.ragged import StringColumn
from feedline.data.dataset import Dataset
from feedline.partition.dealing import tally
from feedline.partition.ids import plain_spelling
from feedline.partition.multilabel import LabelRows, rarest

# With more rows than this, hashing beats sorting by more than it costs to import PyArrow.
_SORTED_ROWS = 1 << 19


class Categories(NamedTuple):
    codes: Array
    """int32, one a row: a position in `values`."""
    values: Array
    """Sorted and distinct, so they do not depend on the order of the rows."""
    sizes: Array
    """How many rows have each value."""


def has_one_value(column: Column) -> bool:
    return not column.ragged and column.shape in ((), (1,))


def scalars(dataset: Dataset, name: str) -> Array:
    """A column that has one value a row, none of them missing."""
    column = dataset.source(name).column
    if not has_one_value(column):
        raise ValueError(
            f"column {name!r} has rows of shape {column.shape}, but this needs one value a row. "
            f"For one-hot labels, use dataset.with_column({name!r}, dataset.column({name!r}).argmax(1))."
        )
    values = dataset.column(name).reshape(-1)
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        row = np.flatnonzero(~np.isfinite(values))[0]
        raise ValueError(f"column {name!r} is {values[row]} in row {row}: drop such rows with dataset.subset")
    return values


def categories(dataset: Dataset, name: str, keep_empty: bool = False) -> Categories:
    """The distinct values of a column. `keep_empty` adds those that its file lists with no rows."""
    source = dataset.source(name)
    if isinstance(source.column, CategoryColumn):
        return _named(source, source.column.codes, source.column.names, keep_empty)
    if isinstance(source.column, StringColumn):
        return _named(source, *_encoded(source.column), keep_empty)
    values = scalars(dataset, name)
    if values.dtype.kind in "iu" and len(values):
        low, high = int(values.min()), int(values.max())
        if low >= 0 and high < min(4 * len(values), 1 << 30):
            return _occurring(values.astype(np.int32), np.arange(high + 1, dtype=values.dtype))
    if values.dtype.kind in "iuUS" and len(values) > _SORTED_ROWS:
        return _named(Source(source.column, None), *_hashed(values), keep_empty=False)
    try:
        distinct, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    except TypeError:
        kinds = sorted({type(value).__name__ for value in values})
        raise ValueError(
            f"column {name!r} mixes {kinds}: make its values all strings or all numbers"
        ) from None
    return Categories(codes.astype(np.int32), _decoded(distinct), sizes)


def class_categories(dataset: Dataset, name: str, keep_empty: bool = False) -> Categories:
    """`categories`, for a column that must hold classes or ids and not measurements."""
    found = categories(dataset, name, keep_empty)
    if is_real(found.values):
        raise ValueError(
            f"column {name!r} holds real numbers, not classes or ids. "
            f"To skew clients by it, use fl.partition.continuous(dataset, num_clients, by={name!r})."
        )
    if found.values.dtype.kind in "fb":
        return found._replace(values=found.values.astype(np.int64))
    return _merged(found) if found.values.dtype.kind in "OUT" else found


def row_classes(dataset: Dataset, name: str, real: bool = False) -> Categories:
    """One class a row. Of several it is the rarest, and rows with none have NO_CLASS. `real` allows measurements."""
    if has_one_value(dataset.source(name).column):
        return categories(dataset, name) if real else class_categories(dataset, name)
    values, codes, sizes = np.unique(
        rarest(LabelRows(dataset, name).whole()), return_inverse=True, return_counts=True
    )
    return Categories(codes.astype(np.int32), values, sizes)


def is_real(values: Array) -> bool:
    return values.dtype.kind == "f" and bool((values != np.rint(values)).any())


def _merged(found: Categories) -> Categories:
    """With "1.0" taken for "1" where both occur: a table that went through floats spells a number either way."""
    spelt = found.values.tolist()
    fractions = [place for place, value in enumerate(spelt) if isinstance(value, str) and ".0" in value]
    if not fractions:
        return found
    places, codes = {value: place for place, value in enumerate(spelt)}, np.arange(len(spelt), dtype=np.int32)
    codes[fractions] = [places.get(plain_spelling(spelt[place]), place) for place in fractions]
    return _occurring(codes[found.codes], found.values, kept=codes == np.arange(len(spelt)))


def _named(source: Source, codes: Array, names: Array, keep_empty: bool) -> Categories:
    names = _decoded(names)
    spelt = names.tolist()
    order = np.array(sorted(range(len(spelt)), key=spelt.__getitem__), np.int64)
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    codes = ranks[codes]
    # A view that leaves a client's rows out leaves the client out.
    kept = tally(codes, len(order)) == 0 if keep_empty else False
    codes = codes if source.rows is None else codes[source.rows]
    return _occurring(codes, names[order], kept)


def _occurring(codes: Array, values: Array, kept: Array | bool = False) -> Categories:
    sizes = tally(codes, len(values))
    present = (sizes > 0) | kept
    if not present.all():
        codes = (np.cumsum(present, dtype=np.int32) - np.int32(1))[codes]
    return Categories(codes, values[present], sizes[present])


def _decoded(values: Array) -> Array:
    return np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values


def _hashed(values: Array) -> tuple[Array, Array]:
    """Codes and names for values of a fixed width."""
    import pyarrow as pa

    buffer = pa.py_buffer(np.ascontiguousarray(values).view(np.uint8))
    encoded = pa.Array.from_buffers(
        pa.binary(values.itemsize), len(values), [None, buffer]
    ).dictionary_encode()
    names = np.frombuffer(encoded.dictionary.buffers()[1], values.dtype, len(encoded.dictionary))
    return encoded.indices.to_numpy(), names


def _encoded(column: StringColumn) -> tuple[Array, Array]:
    """Codes and names, with no Python string made for each row."""
    import pyarrow as pa

    buffers = [pa.py_buffer(np.ascontiguousarray(column.offsets, np.int64)), pa.py_buffer(column.data)]
    encoded = pa.Array.from_buffers(pa.large_string(), len(column), [None, *buffers]).dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary.to_numpy(zero_copy_only=False)
