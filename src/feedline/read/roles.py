"""A table's columns in their roles: `image`, `x`, `label` and `client`."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import Column, Source
from feedline.columns.dense import DenseColumn
from feedline.data.dataset import Dataset
from feedline.errors import DataError, one_of
from feedline.io.address import Address
from feedline.read.arrow import arrow_values, plain
from feedline.read.common import inputs_first
from feedline.read.headings import USUAL, named_heading, usual_heading
from feedline.read.labels import Classes, client_column, label_column, missing_rows
from feedline.read.numbers import MISSING, numbers_in
from feedline.read.table_images import Pictures

Missing = Literal["raise", "drop", "keep"]

_ROWS_GATHERED = 1 << 12


@dataclass(frozen=True)
class Table:
    """Columns by their headings, before any has a role."""

    name: str
    length: int
    columns: dict[str, Column]
    describe: Callable[[int], str]
    decimal: str | None = None

    def __len__(self) -> int:
        return self.length

    def heading(self, given: str | None, *usual: str) -> str | None:
        """The heading that was asked for, or else one of the usual ones."""
        if given is None:
            return usual_heading(self.name, self.columns, usual)
        return named_heading(self.name, self.columns, given)


@dataclass(frozen=True)
class Roles:
    """The options that every way in from a table shares. `read.table` describes them."""

    image: str | None = None
    root: Path | Address | None = None
    label: str | Sequence[str] | None = None
    client: str | None = None
    features: Sequence[str] | None = None
    separator: str | None = None
    classes: Classes | None = None
    missing: Missing = "raise"

    def __post_init__(self) -> None:
        one_of("missing", self.missing, ("raise", "drop", "keep"))
        for name, headings in {"features": self.features, "label": self.label}.items():
            if headings is not None and not isinstance(headings, str | int) and not len(headings):
                raise ValueError(f"{name} is empty: list the headings of some columns")

    @property
    def one_label(self) -> str | None:
        """The heading of the labels, unless there are several."""
        if self.label is None:
            return "label"
        return str(self.label) if isinstance(self.label, str | int) else None


def dataset_from(
    table: Table,
    roles: Roles,
    pictures: Pictures,
    shared: Callable[[list[str]], list[str]] = sorted,
    extra: Mapping[str, Column] | None = None,
) -> Dataset:
    """Columns that have no role keep their headings. `shared` is as in `label_column`."""
    made: dict[str, Column] = {}
    used: set[str] = set()
    has_image = has_label = np.ones(len(table), bool)
    if heading := table.heading(roles.image, *(USUAL["image"] if roles.root else ["image"])):
        is_asked = roles.image is not None or roles.root is not None
        found = pictures.column(table.name, table.columns[heading], roles.root, roles.missing, is_asked)
        if found is not None:
            made["image"], has_image = found
            used.add(heading)
    elif roles.root:
        raise DataError(
            f"say with image= which column of {table.name} names the files: {list(table.columns)}"
        )
    if roles.features is not None:
        headings = _headings(table, roles.features)
        made["x"] = DenseColumn(_matrix(table, headings))
        used.update(headings)
    if roles.one_label is None:
        headings = _headings(table, roles.label)
        made["label"], has_label = _several_labels(table, headings, roles.missing)
        used.update(headings)
    elif heading := table.heading(None if roles.label is None else roles.one_label, "label"):
        made["label"], has_label = _labels(table, heading, roles, shared)
        used.add(heading)
    elif roles.separator or roles.classes is not None:
        raise DataError(f"say with label= which column of {table.name} has the labels: {list(table.columns)}")
    if heading := table.heading(roles.client, "client"):
        made["client"] = client_column(table.columns[heading], table.describe)
        used.add(heading)
    made.update(extra or {})
    for name, column in table.columns.items():
        if name not in used:
            free = "image_id" if name == "image" and "image" not in made else name
            while free in made or (free != name and free in table.columns):
                free += "_"
            made[free] = column
    return _kept_rows(table, made, has_image, has_label)


def _kept_rows(table: Table, columns: dict[str, Column], has_image: Array, has_label: Array) -> Dataset:
    """Classes and clients were numbered before any row is dropped, so that a missing file shifts neither."""
    kept = has_image & has_label
    if len(table) and not kept.any():
        raise DataError(f"no row of {table.name} has both an image and a label")
    rows = None if kept.all() else np.flatnonzero(kept)
    sources = {name: Source(columns[name], rows) for name in inputs_first(list(columns))}
    if not has_image.all():
        sources["image"] = Source(columns["image"], np.flatnonzero(kept[has_image]))
    try:
        return Dataset.of_sources(sources)
    except ValueError as error:
        raise DataError(f"{table.name}: {error}") from None


def _headings(table: Table, names: Any) -> list[str]:
    return [
        named_heading(table.name, table.columns, name)
        for name in ([names] if isinstance(names, str) else names)
    ]


def _labels(
    table: Table, heading: str, roles: Roles, shared: Callable[[list[str]], list[str]]
) -> tuple[Column, Array]:
    stored = table.columns[heading]
    classes = roles.classes
    if stored.classes is not None and not stored.shape:
        if classes is None or list(classes) == stored.classes:
            return stored, stored.whole() >= 0 if roles.missing == "drop" else np.ones(len(table), bool)
        stored = DenseColumn(np.array([*stored.classes, ""], object)[np.maximum(stored.whole(), -1)])
    labels = label_column(
        stored,
        classes=classes,
        separator=roles.separator,
        describe=table.describe,
        shared=shared,
        decimal=table.decimal,
        keep_missing=roles.missing != "raise",
    )
    if roles.missing != "drop" or labels.shape:
        return labels, np.ones(len(table), bool)
    return labels, ~missing_rows(stored, classes)


def _several_labels(table: Table, headings: list[str], missing: Missing) -> tuple[Column, Array]:
    values = _matrix(table, headings)
    absent = np.isnan(values)
    if missing == "raise" and absent.any():
        row, place = np.argwhere(absent)[0].tolist()
        raise DataError(
            f"{table.describe(row)}: the label {headings[place]!r} is missing. Fill it, or say missing='drop' "
            "to leave such rows out, or missing='keep' for NaN."
        )
    labels = DenseColumn(values, headings if values.shape[1] == len(headings) else None)
    return labels, np.asarray(~absent.any(axis=1) | (missing != "drop"))


def _matrix(table: Table, headings: list[str]) -> Array:
    """The columns side by side as float32, with NaN for what is missing."""
    columns = [_numbers(table, heading) for heading in headings]
    ends = np.cumsum([column.shape[1] for column in columns]).tolist()
    matrix = np.empty((len(table), ends[-1]), np.float32)
    # A few rows at a time, since a whole column of a wide matrix misses the processor's cache at every row.
    for start in range(0, len(table), _ROWS_GATHERED):
        rows = slice(start, start + _ROWS_GATHERED)
        np.concatenate([column[rows] for column in columns], axis=1, out=matrix[rows], casting="unsafe")
    return matrix


def _numbers(table: Table, heading: str) -> Array:
    """(rows, width)."""
    import pyarrow as pa

    column = table.columns[heading]
    if column.ragged:
        raise DataError(f"the lists in {heading!r} of {table.name} differ in length, so they make no matrix")
    if column.dtype.kind in "biuf":
        return column.whole().reshape(len(table), int(np.prod(column.shape)))
    cells = plain(arrow_values(column))
    if cells.type != pa.large_string():
        cells = pa.array(
            [None if value is None else str(value) for value in column.whole()], pa.large_string()
        )
    parse = functools.partial(numbers_in, decimal=table.decimal, lenient=True)
    if (numbers := parse(cells := cells.fill_null(""))) is not None:
        return numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)[:, None]
    distinct = [cell for cell in cells.unique() if cell.as_py().strip() not in MISSING]
    stray = next((cell for cell in distinct if parse(pa.array([cell])) is None), distinct[0])
    raise DataError(
        f"{table.describe(cells.index(stray).as_py())}: {heading!r} is {stray.as_py()!r}, which is not a plain "
        "number. Correct it, or name the decimal mark with decimal=. A column of words must be encoded first."
    )
