"""What the readers agree on: missing files, the order of columns, and the dtype of labels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.data.dataset import Dataset
from feedline.errors import DataError, suggestion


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


def dataset_of(source: PathLike, columns: Mapping[str, Any]) -> Dataset:
    """The columns as image, label, then the rest. If they do not fit together, the error names `source`."""
    order = sorted(columns, key=lambda name: (name != "image", name != "label"))
    try:
        return Dataset({name: columns[name] for name in order})
    except ValueError as error:
        raise DataError(f"{source}: {error}") from None
