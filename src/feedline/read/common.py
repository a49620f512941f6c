"""What the readers agree on: missing files, the order of columns, and the dtype of labels."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.columns.column import IGNORE, Column
from feedline.columns.dense import DenseColumn
from feedline.data.dataset import Dataset
from feedline.errors import DataError, suggestion
from feedline.read.second_pictures import with_masks

_INPUT_NAMES = ("image", "x")
_TARGET_NAMES = ("label", "y", "target", "targets", "labels", "class", "classes")
_BOOKKEEPING = re.compile(r"client|key|idx|split|index_column|__index_level_.*|(.*_)?id|.*_label")


def existing(path: PathLike) -> Path:
    """`path`, or an error that suggests a neighbour."""
    found = Path(path)
    if not found.exists():
        neighbours = [entry.name for entry in found.parent.glob("*")]
        raise FileNotFoundError(f"{found} does not exist.{suggestion(found.name, neighbours)}")
    return found


def existing_file(path: PathLike, what: str) -> Path:
    if existing(path).is_dir():
        raise DataError(f"{path} is a folder: give the path of {what}")
    return Path(path)


def first_bytes(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def as_labels(values: Array) -> Array:
    """Class ids as int64, which loss functions want. Real numbers keep their dtype."""
    return values.astype(np.int64, copy=False) if values.dtype.kind in "iu" else values


def dataset_of(source: PathLike, columns: Mapping[str, Column | Array]) -> Dataset:
    """The columns as inputs, label, then the rest. If they do not fit together, the error names `source`."""
    try:
        ordered = {name: columns[name] for name in inputs_first(list(columns))}
        return Dataset(with_masks({name: _as_column(values) for name, values in ordered.items()}))
    except ValueError as error:
        raise DataError(f"{source}: {error}") from None


def _as_column(values: Column | Array) -> Column:
    """Arrays that a reader made are out of the user's reach, and so not editable."""
    return values if isinstance(values, Column) else DenseColumn(values)


def without_unlabelled(dataset: Dataset) -> Dataset:
    """Without the rows whose one label is missing, and so -100 or NaN."""
    if "label" not in dataset.columns or dataset.source("label").column.shape:
        return dataset
    labels = dataset.column("label")
    return dataset.subset(~np.isnan(labels) if labels.dtype.kind == "f" else labels != IGNORE)


def inputs_first(names: list[str]) -> list[str]:
    """`names` in the order that `for x, y in loader` takes for granted."""
    targets = [name for usual in _TARGET_NAMES for name in names if name.lower() == usual]
    others = [name for name in names if name not in targets]
    inputs = [name for name in _INPUT_NAMES if name in others][:1]
    if not inputs and targets:
        inputs = [name for name in others if not _BOOKKEEPING.fullmatch(name)]
    return [*inputs, *targets, *(name for name in others if name not in inputs)]
