"""Arrow arrays as columns. Each takes the narrowest form that holds all its values exactly."""

import functools
from typing import Any, Literal, NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column, Source
from feedline.columns.dense import DenseColumn
from feedline.columns.joined import JoinedColumn
from feedline.columns.ragged import RaggedColumn, StringColumn
from feedline.order.steps import offsets_of

LARGEST_EXACT = 1 << 53
"""Beyond this, float64 skips whole numbers."""
# Larger columns may be mapped from disk, and stay in their chunks.
_MOST_BYTES_COPIED = 1 << 28


class Form(NamedTuple):
    """How values are stored. `shape` is that of a list's items, and `dtype` is empty if they have none."""

    kind: Literal["empty", "number", "text", "list", "object"]
    dtype: str = ""
    shape: tuple[int, ...] = ()
    fits_float: bool = True


EMPTY, TEXT, OBJECT = Form("empty"), Form("text"), Form("object")


def arrow_column(values: Any) -> Column:
    """An Arrow array, chunked or not: numbers, strings, or lists of numbers; else Python objects."""
    import pyarrow as pa

    chunks = [plain(chunk) for chunk in (values.chunks if isinstance(values, pa.ChunkedArray) else [values])]
    chunks = [chunk for chunk in chunks if len(chunk)] or [pa.array([], values.type)]
    if len(chunks) > 1 and values.nbytes <= _MOST_BYTES_COPIED:
        chunks = [pa.concat_arrays(chunks)]
    form = functools.reduce(widest, map(form_of, chunks))
    if form.kind == "number":
        return DenseColumn(np.concatenate([_numbers(chunk, form) for chunk in chunks]))
    parts = [dense_if_even(column_in_form(chunk, form)) for chunk in chunks]
    return parts[0] if len(parts) == 1 else JoinedColumn([Source(part, None) for part in parts])


def arrow_values(column: Column) -> Any:
    """A column with one value a row as an Arrow array. Strings are not copied."""
    import pyarrow as pa

    if type(column) is StringColumn:
        buffers = [None, pa.py_buffer(np.asarray(column.offsets, np.int64)), pa.py_buffer(column.data)]
        return pa.Array.from_buffers(pa.large_string(), len(column), buffers)
    if isinstance(column, JoinedColumn) and all(type(part.column) is StringColumn for part in column.parts):
        parts = [(arrow_values(part), rows) for part, rows in column.parts]
        return pa.concat_arrays([part if rows is None else part.take(rows) for part, rows in parts])
    values = column.whole()
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Numbers in some rows, and text in others.
        return pa.array([None if value is None else str(value) for value in values])


def plain(values: Any) -> Any:
    """Without a dictionary or an extension, and with one type for all text."""
    import pyarrow as pa

    if isinstance(values, pa.FixedShapeTensorArray):
        tensors, values = values.type, values.storage.flatten()
        for length in reversed(tensors.shape):
            values = pa.FixedSizeListArray.from_arrays(values, length)
    while isinstance(values, pa.ExtensionArray):
        values = values.storage
    if isinstance(values, pa.DictionaryArray):
        values = plain(values.dictionary).take(values.indices)
    if pa.types.is_decimal(values.type):
        return values.cast(pa.float64())
    return values.cast(pa.large_string()) if str(values.type) in ("string", "string_view") else values


def is_list(values: Any) -> bool:
    import pyarrow as pa

    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    return isinstance(values.type, lists) and not pa.types.is_map(values.type)


def form_of(values: Any) -> Form:
    """The form of a `plain` array."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_floating(values.type):
        return Form("number", np.dtype(f"f{values.type.bit_width // 8}").name)
    if len(values) and values.null_count == len(values):
        return EMPTY
    if pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
        extremes = pc.min_max(values).as_py().values()
        fits_float = all(abs(value or 0) <= LARGEST_EXACT for value in extremes)
        form = Form("number", np.dtype(str(values.type)).name, (), fits_float)
        return widest(form, EMPTY) if values.null_count else form
    if values.null_count:
        return OBJECT
    if values.type == pa.large_string():
        return TEXT
    return _form_of_lists(values) if is_list(values) else OBJECT


def widest(first: Form, second: Form, otherwise: Form = OBJECT) -> Form:
    """The form that holds the values of both."""
    if first == second:
        return first
    # Gaps among numbers are NaN.
    first, second = (Form("number", "float64") if form == EMPTY else form for form in (first, second))
    if first.kind != second.kind or first.kind not in ("number", "list"):
        return otherwise
    if not first.dtype or not second.dtype:
        return first if first.dtype else second
    dtype, fits_float = np.result_type(first.dtype, second.dtype), first.fits_float and second.fits_float
    if first.shape != second.shape or (dtype.kind == "f" and not fits_float):
        return otherwise
    return Form(first.kind, dtype.name, first.shape, fits_float)


def column_in_form(values: Any, form: Form) -> Column:
    """A `plain` array in its own form or a wider one."""
    import pyarrow.compute as pc

    if form.kind == "number":
        return DenseColumn(_numbers(values, form))
    if form.kind == "text":
        _, offsets, data = values.buffers()
        bounds = np.frombuffer(offsets, np.int64)[values.offset :][: len(values) + 1]
        return StringColumn(np.frombuffer(data or b"", np.uint8), bounds)
    if form.kind != "list":
        return _ArrowObjects(values)
    items = values
    while is_list(items):
        items = plain(items.flatten())
    lengths = pc.list_value_length(values).to_numpy()
    return RaggedColumn(_numbers(items, form).reshape(-1, *form.shape), offsets_of(lengths))


def dense_if_even(column: Column) -> Column:
    """Lists that are all of one length, as one array."""
    if not isinstance(column, RaggedColumn) or not len(column.values):
        return column
    if (np.diff(column.offsets) != column.offsets[1]).any():
        return column
    return DenseColumn(column.values.reshape(len(column), -1, *column.values.shape[1:]))


def _form_of_lists(lists: Any) -> Form:
    import pyarrow.compute as pc

    items, shape = plain(lists.flatten()), []
    while is_list(items) and len(items):
        lengths = pc.list_value_length(items).unique().to_pylist()
        if len(lengths) > 1 or not lengths[0]:
            return OBJECT
        items = plain(items.flatten())
        shape.append(lengths[0])
    if not len(items):
        return Form("list")
    form = form_of(items)
    return form._replace(kind="list", shape=tuple(shape)) if form.kind == "number" else OBJECT


def _numbers(values: Any, form: Form) -> Array:
    import pyarrow as pa

    if not form.dtype:
        return np.empty(0, np.int64)
    dtype = pa.from_numpy_dtype(np.dtype(form.dtype))
    return (values if values.type == dtype else values.cast(dtype)).to_numpy(zero_copy_only=False)


class _ArrowObjects(Column):
    """Python objects, each made when it is asked for."""

    shape, dtype = (), np.dtype(object)

    def __init__(self, values: Any) -> None:
        self._values = values

    def __len__(self) -> int:
        return len(self._values)

    def take(self, rows: Array) -> Array:
        return np.fromiter(self._values.take(rows).to_pylist(), object, len(rows))
